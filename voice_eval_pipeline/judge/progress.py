"""The estimate and the progress bar, on standard error."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace

from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TimeRemainingColumn

from voice_eval_pipeline.judge.panel import Estimate, Panel


@contextmanager
def shown_progress(panel: Panel) -> Iterator[Panel]:
    """The same panel, reporting as it goes."""
    console = Console(stderr=True, markup=False, highlight=False, soft_wrap=True)
    columns = "Judging", BarColumn(), MofNCompleteColumn(), TimeRemainingColumn()
    hidden = not (console.is_terminal or console.is_jupyter)
    with Progress(*columns, console=console, transient=True, redirect_stdout=False, disable=hidden) as bar:
        task = bar.add_task("", total=None)

        def start(estimate: Estimate) -> None:
            cost = "" if estimate.ceiling_inr is None else f", costing at most ₹{estimate.ceiling_inr:.2f}"
            calls = f"Calls to {panel.endpoint.model}: {estimate.calls:,} before retries{cost}"
            console.print(f"{calls}. Verdicts in the cache: {estimate.cached:,}.")
            bar.update(task, total=estimate.calls)

        yield replace(panel, on_start=start, on_answer=lambda: bar.advance(task))
