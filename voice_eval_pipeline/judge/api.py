"""Judging a table from Python or from the command line, and what a person reads while it runs."""

import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

import msgspec
import pandas as pd
from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TimeRemainingColumn

from voice_eval_pipeline.judge.client import Judge, JudgePlan
from voice_eval_pipeline.judge.endpoints import open_endpoint
from voice_eval_pipeline.judge.intent_entity import Calibration, JudgeSummary, MeaningCohort, judge_meaning
from voice_eval_pipeline.judge.llm_wer import WerCohort, WerSummary
from voice_eval_pipeline.judge.sheets import SheetUpload, UploadFailed
from voice_eval_pipeline.judge.tables import FAILURES_FILE, Columns, Results, read_dataset
from voice_eval_pipeline.reports.gate_lines import gate_lines
from voice_eval_pipeline.store.workspace import Workspace
from voice_eval_pipeline.suite.judge import JudgeSettings, settings_from


def process_dataset_for_intent_entity_evaluation(
    dataset_path: str | Path,
    reference_col_name: str = "ground_truth",
    predicted_col_name: str = "asr_output",
    audio_filepath_col_name: str = "audio_file",
    creds_path: str | Path | None = None,
    language_col_name: str = "language",
    context_col_name: str | None = "context",
    output_sheet_name: str | None = None,
    output_worksheet_name: str = "Results",
    ignore_cache: bool = False,
    gemini_location: str = "",
    *,
    output_dir: str | Path | None = None,
    sheets_creds_path: str | Path | None = None,
    **settings: object,
) -> tuple[pd.DataFrame, dict[str, Any]]:
    """Judge a table, and return its rows with their scores, and the contents of `summary.json`.

    `creds_path` selects Vertex AI. Further keywords are those of a suite's `judge` section, such as
    `base_url` and `model`. The files go to `output_dir`, by default `<name>_judged` beside the dataset. No
    audio is read, so `audio_filepath_col_name` is carried along like any other column. Unjudged rows and a
    failed upload are warnings; bad input raises VoiceEvalError before any request.
    """
    path = Path(dataset_path).expanduser()
    out = Path(output_dir).expanduser() if output_dir else path.with_name(f"{path.stem}_judged")
    chosen = settings_from(**{"credentials": creds_path or None, "location": gemini_location, **settings})
    # Under their usual names, these two columns may be absent.
    language = None if language_col_name == "language" else language_col_name
    context = None if context_col_name == "context" else context_col_name
    dataset = read_dataset(path, Columns(reference_col_name, predicted_col_name, language, context))
    judge = table_judge(chosen, ignore_cache=ignore_cache)
    upload = None
    if output_sheet_name:
        key_file = sheets_creds_path or chosen.credentials
        upload = SheetUpload(Path(key_file) if key_file else None, output_sheet_name, output_worksheet_name)

    with shown_progress(judge) as watched:
        results, summary = judge_meaning(dataset, watched, out)
    metrics, problems = summary_with_upload(results, summary, upload), list(summary.warnings)
    if unjudged := summary.total_samples - summary.valid_samples:
        problems.append(f"{unjudged} of {summary.total_samples} rows are unjudged; see {out / FAILURES_FILE}")
    if error := metrics.get("sheet_error"):
        problems.append(f"the results are in {out}, but were not uploaded: {error}")
    for problem in problems:
        warnings.warn(problem, stacklevel=2)
    return pd.DataFrame(results.rows, columns=results.header), metrics


def table_judge(settings: JudgeSettings, *, ignore_cache: bool) -> Judge:
    """The judge of a table that belongs to no suite. On loopback it needs no key."""
    endpoint = open_endpoint(settings, Path(), keyless_loopback=True)
    return Judge(endpoint, settings, Workspace.from_environment(), ignore_cache=ignore_cache)


def summary_with_upload(
    results: Results, summary: msgspec.Struct, upload: SheetUpload | None
) -> dict[str, Any]:
    """Uploads the results if asked to, and returns the summary with `sheet` or `sheet_error` added."""
    plain: dict[str, Any] = msgspec.to_builtins(summary)
    try:
        return plain | ({"sheet": upload.send(results)} if upload else {})
    except UploadFailed as error:
        return plain | {"sheet_error": str(error)}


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
            requests = f"Requests to {judge.endpoint.model}: {estimate.requests:,} before retries{cost}"
            console.print(f"{requests}. Judgments in the cache: {estimate.cached:,}.")
            bar.update(task, total=estimate.requests)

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
