"""What a command shows: JSON on standard output for programs, and the rest on standard error for people."""

import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING

import msgspec
import typer

if TYPE_CHECKING:
    from voice_eval_pipeline.records.outcome import Outcome
    from voice_eval_pipeline.records.report import Report
    from voice_eval_pipeline.store.files import Location

MAX_REASONS = 20
# With more figures than this, as a call has, they are the rows and the languages are the columns.
MAX_COLUMNS = 10


def say(*lines: str) -> None:
    typer.echo("\n".join(lines), err=True)


def print_json(document: object, *, indent: int = 0) -> None:
    sys.stdout.buffer.write(msgspec.json.format(msgspec.json.encode(document), indent=indent) + b"\n")
    sys.stdout.flush()


def show_table(header: Sequence[str], rows: Sequence[Sequence[str]]) -> None:
    from rich import box
    from rich.console import Console
    from rich.table import Column, Table

    figures = (Column(title, justify="right", overflow="fold") for title in header[1:])
    table = Table(Column(header[0], no_wrap=True), *figures, box=box.SIMPLE_HEAD, pad_edge=False)
    for row in rows:
        table.add_row(*row)
    # A log has no width, and a figure must never be cut short there.
    Console(stderr=True, markup=False, emoji=False, width=None if sys.stderr.isatty() else 180).print(table)


@contextmanager
def turn_progress() -> Iterator[Callable[[int, int], None]]:
    if not sys.stderr.isatty():
        yield lambda *_: None
        return
    from rich.console import Console
    from rich.progress import MofNCompleteColumn, Progress

    columns = (*Progress.get_default_columns(), MofNCompleteColumn())
    # Drawing takes time from the measuring loop, so the bar is drawn only once a second.
    with Progress(*columns, console=Console(stderr=True), refresh_per_second=1, transient=True) as bar:
        task = bar.add_task("Turns", total=None)
        yield lambda done, total: bar.update(task, completed=done, total=total)


def show_result(report: "Report", outcome: "Outcome", folder: "Location", run_id: str) -> None:
    from voice_eval_pipeline.metrics.figures import headline_figures
    from voice_eval_pipeline.reports import display

    aggregates = report.aggregates
    figures = headline_figures(aggregates.suite)
    cohorts = [*aggregates.by_language.items(), ("All", aggregates.suite)]
    cohorts += ((f"{each.variant}/{each.condition}", each.suite) for each in aggregates.by_combination or ())
    table = [["", *(display.short_label(figure.label) for figure in figures)]]
    table += ([name, *(display.show(f.of(cohort), f.unit) for f in figures)] for name, cohort in cohorts)
    if len(figures) > max(MAX_COLUMNS, len(cohorts)):
        table = [list(column) for column in zip(*table, strict=True)]
    show_table(table[0], table[1:])
    if report.leaderboard:
        say("Leaderboard, within every limit and unbeaten on accuracy, latency and cost together:")
        show_table(*display.unbeaten_table(report, outcome))
    warnings = (*report.warnings, *outcome.warnings)
    say(display.MODE_NOTES[report.mode], *(f"Warning: {warning}" for warning in warnings))
    say(f"{display.clip(report.suite)}: {display.outcome_title(outcome)}")
    for reason in (*outcome.reasons[:MAX_REASONS], *outcome.worse):
        say(f"  {reason}")
    if len(outcome.reasons) > MAX_REASONS:
        say(f"  and {len(outcome.reasons) - MAX_REASONS:,} more in the report")
    say(f"Report: {folder / 'report.html'}")
    status = "failed" if outcome.gate_failed else "passed"
    path = str(folder / "report.json")
    print_json({"report": path, "gate_status": status, "outcome": outcome.cause, "run": run_id})
