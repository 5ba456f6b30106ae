"""What a person reads on standard error: the estimate, the progress bar and the summary."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace

from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TimeRemainingColumn

from voice_eval_pipeline.judge.client import Judge, JudgePlan
from voice_eval_pipeline.judge.intent_entity import Calibration, JudgeSummary, MeaningCohort
from voice_eval_pipeline.judge.llm_wer import WerCohort, WerSummary
from voice_eval_pipeline.judge.tables import FAILURES_FILE
from voice_eval_pipeline.reports.gate_lines import gate_lines


@contextmanager
def shown_progress(judge: Judge) -> Iterator[Judge]:
    """The same judge, reporting as it goes."""
    console = Console(stderr=True, markup=False, highlight=False, soft_wrap=True)
    columns = "Judging", BarColumn(), MofNCompleteColumn(), TimeRemainingColumn()
    hidden = not (console.is_terminal or console.is_jupyter)
    with Progress(*columns, console=console, transient=True, redirect_stdout=False, disable=hidden) as bar:
        task = bar.add_task("", total=None)

        def start(estimate: JudgePlan) -> None:
            cost = "" if estimate.ceiling_inr is None else f", costing at most ₹{estimate.ceiling_inr:.2f}"
            calls = f"Calls to {judge.endpoint.model}: {estimate.calls:,} before retries{cost}"
            console.print(f"{calls}. Verdicts in the cache: {estimate.cached:,}.")
            bar.update(task, total=estimate.calls)

        yield replace(judge, on_start=start, on_answer=lambda: bar.advance(task))


def summary_lines(summary: JudgeSummary | WerSummary) -> Iterator[str]:
    if isinstance(summary, JudgeSummary):
        header = ["", "judged", "intent accuracy", "entity mean", "median", "std"]
    else:
        header = ["", "judged", "original WER", "corrected WER", "original CER", "corrected CER"]
    languages = [_row(language, cohort) for language, cohort in summary.by_language.items()]
    yield from _aligned([header, _row("all", summary), *languages])
    if isinstance(summary, JudgeSummary):
        if summary.calibration:
            yield from _calibration(summary.calibration)
        for gate in gate_lines(gate for gate in summary.gates if gate.status != "skipped"):
            yield f"Gate {gate.status}: {gate.name}, {gate.explanation}"
    if summary.judge.spent_inr is not None:
        yield f"Spent ₹{summary.judge.spent_inr:.2f}."
    yield from (f"Warning: {warning}" for warning in summary.warnings)
    if unjudged := summary.total_samples - summary.valid_samples:
        yield f"Unjudged rows: {unjudged}; see {FAILURES_FILE}. Running again asks only for what is missing."
        yield from (f"  {count} × {problem}" for problem, count in summary.judge.problems.items())


def _row(name: str, cohort: MeaningCohort | WerCohort) -> list[str]:
    if isinstance(cohort, MeaningCohort):
        entities = cohort.entity_metrics
        figures = cohort.intent_accuracy, entities.mean, entities.median, entities.std
    else:
        figures = cohort.original_wer, cohort.corrected_wer, cohort.original_cer, cohort.corrected_cer
    return [name, f"{cohort.valid_samples}/{cohort.total_samples}", *map(_shown, figures)]


def _calibration(calibration: Calibration) -> Iterator[str]:
    raters = {
        "judge": calibration.judge,
        "majority label": calibration.majority_baseline,
        f"WER ≤ {calibration.wer_threshold:g}": calibration.wer_baseline,
    }
    rows = [["", "agreement", "kappa", "both preserved", "both broken", "missed breaks", "false alarms"]]
    for name, rater in raters.items():
        table = rater.confusion
        counts = table.both_preserved, table.both_broken, table.missed_breaks, table.false_alarms
        rows.append([name, _shown(rater.agreement), _shown(rater.kappa), *map(str, counts)])
    yield f"Calibration on {calibration.compared_samples} of {calibration.labelled_samples} labelled rows:"
    yield from _aligned(rows)


def _shown(figure: float | None) -> str:
    return "n/a" if figure is None else f"{figure:.3f}"


def _aligned(rows: Sequence[Sequence[str]]) -> Iterator[str]:
    first, *widths = (max(map(len, column)) for column in zip(*rows, strict=True))
    for name, *cells in rows:
        yield "  ".join([name.ljust(first), *map(str.rjust, cells, widths)])
