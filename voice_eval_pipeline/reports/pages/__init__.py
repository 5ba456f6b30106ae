"""The HTML pages, and the template environment that they share."""

import math
from collections.abc import Sequence
from functools import cache
from itertools import accumulate, takewhile
from typing import TypeVar

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import escape

from voice_eval_pipeline.faults import Kind
from voice_eval_pipeline.languages import language_name
from voice_eval_pipeline.metrics.figures import FIGURES
from voice_eval_pipeline.reports import display
from voice_eval_pipeline.reports.pages import charts

# Of a table of cohorts.
MAX_ROWS = 30
# More figures than this do not fit side by side on paper.
MAX_FIGURES_ACROSS = 10
MAX_TILES_ACROSS = 7
MAX_TEXT_CHARACTERS = 600
MAX_LIST_BYTES = 40_000

T = TypeVar("T")


def render(template: str, **context: object) -> str:
    return _environment().get_template(template).render(context)


def _bounded(value: object) -> object:
    """Clips any plain text that a template did not. Markup is a subclass of str, and is left whole."""
    return display.clip(value, MAX_TEXT_CHARACTERS) if type(value) is str else value


def _fitting(names: Sequence[str]) -> Sequence[str]:
    """The first names, up to MAX_LIST_BYTES of markup. That is thousands of usual ids."""
    sizes = accumulate(len(escape(display.clip_middle(name)).encode()) + 13 for name in names)
    return names[: sum(1 for _ in takewhile(lambda size: size <= MAX_LIST_BYTES, sizes))]


def _per_row(count: int, most: int = MAX_TILES_ACROSS) -> int:
    """How many items to put in a row, so that the fewest rows share them evenly."""
    return math.ceil(count / math.ceil(count / most)) if count else 1


def _in_tables(figures: Sequence[T]) -> list[Sequence[T]]:
    """Shares the figures evenly among as few tables as fit on paper."""
    size = _per_row(len(figures), MAX_FIGURES_ACROSS)
    return [figures[start : start + size] for start in range(0, len(figures) or 1, size)]


@cache
def _environment() -> Environment:
    environment = Environment(
        loader=PackageLoader(__package__),
        autoescape=True,
        undefined=StrictUndefined,
        finalize=_bounded,
        trim_blocks=True,
        lstrip_blocks=True,
        auto_reload=False,
        # Compiling takes longer than rendering, and each page is rendered once.
        optimized=False,
    )
    environment.filters.update(
        age=display.show_age,
        clip=display.clip,
        clip_middle=display.clip_middle,
        clock=display.show_clock,
        first_few=display.first_few,
        fitting=_fitting,
        counted=display.counted,
        grouped="{:,}".format,
        in_tables=_in_tables,
        interval=display.show_interval,
        label=display.short_label,
        language=lambda code: display.clip(language_name(code), 40),
        per_row=_per_row,
        show=display.show,
        time=display.show_time,
    )
    environment.globals.update(
        CALLER_ERROR=Kind.CALLER,
        FIGURES=FIGURES,
        MODE_NOTES=display.MODE_NOTES,
        charts=charts,
        has_regressed=display.has_regressed,
        outcome_title=display.outcome_title,
        passed_title=display.passed_title,
    )
    return environment
