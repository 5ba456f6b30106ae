"""The template environment that every page shares."""

from functools import cache

from jinja2 import Environment, PackageLoader, StrictUndefined

from voice_eval_pipeline.languages import language_name
from voice_eval_pipeline.metrics.figures import FIGURES
from voice_eval_pipeline.reports import display
from voice_eval_pipeline.reports.pages import charts

LONGEST_TEXT = 600


def render(template: str, **context: object) -> str:
    return _environment().get_template(template).render(context)


def _bounded(value: object) -> object:
    """Whatever a template forgets to clip is still short and printable. Markup is a subclass, and passes."""
    return display.clip(value, LONGEST_TEXT) if type(value) is str else value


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
        counted=display.counted,
        grouped="{:,}".format,
        interval=display.show_interval,
        label=display.short_label,
        language=lambda code: display.clip(language_name(code), 40),
        show=display.show,
        time=display.show_time,
    )
    environment.globals.update(FIGURES=FIGURES, MODE_NOTES=display.MODE_NOTES, charts=charts)
    return environment
