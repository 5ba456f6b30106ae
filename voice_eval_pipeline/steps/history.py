"""`history`: every figure of every cohort, run after run, and the trend pages drawn from them."""

import logging
from collections.abc import Collection, Iterator
from functools import cache
from urllib.parse import quote
from zoneinfo import ZoneInfo

import pyarrow as pa
import pyarrow.compute as pc

from voice_eval_pipeline.analysis.aggregates import cohorts
from voice_eval_pipeline.analysis.expectations import has_expectations
from voice_eval_pipeline.errors import InvalidInput
from voice_eval_pipeline.metrics.figures import POSSIBLE_HEADLINES
from voice_eval_pipeline.records.outcome import HistoryRow, Outcome
from voice_eval_pipeline.records.report import Mode, Report
from voice_eval_pipeline.records.tables import from_table, to_table
from voice_eval_pipeline.reports.pages.trend import RunResult, render_trend
from voice_eval_pipeline.steps.report import stored_report
from voice_eval_pipeline.steps.run import Run
from voice_eval_pipeline.store.batches import Batch, SuiteStore
from voice_eval_pipeline.store.files import Location, children, write_atomically
from voice_eval_pipeline.store.formats import read_record, read_table, write_table
from voice_eval_pipeline.store.migrations import upgraded_history
from voice_eval_pipeline.suite.file import SuiteFile


def history(run: Run) -> int:
    """Stores the run's rows, and returns how many there are. A run that is scored again replaces its own."""
    if run.batch.manifest.subset or not run.in_history:
        return 0
    rows = list(_rows(run, stored_report(run)))
    write_table(_rows_path(run.batch), to_table(rows, HistoryRow))
    return len(rows)


def trend_page(store: SuiteStore, mode: Mode, cohort: str) -> Location:
    """`cohort` is a language's code, or "suite" for all languages together."""
    return store.trends / mode / f"{cohort}.html"


def draw_trends(file: SuiteFile, store: SuiteStore) -> dict[str, Location]:
    by_cohort: dict[str, list[HistoryRow]] = {}
    for row in read_history(store, file.suite.mode, [figure.name for figure in POSSIBLE_HEADLINES]):
        by_cohort.setdefault(row.cohort, []).append(row)
    pages = {cohort: trend_page(store, file.suite.mode, cohort) for cohort in by_cohort}

    @cache
    def result_of(run_id: str) -> RunResult:
        try:
            batch = store.batch(run_id)
            outcome = batch.outcome() if batch else kept_outcome(store, run_id)
        except InvalidInput:
            # One damaged old run must not stop tonight's verdict.
            return RunResult()
        kept = batch and (batch.artifacts / "report.html").exists()
        return RunResult(outcome, f"../../batches/{quote(run_id)}/artifacts/report.html" if kept else None)

    for cohort, rows in by_cohort.items():
        page = render_trend(
            upgraded_history(rows),
            suite=file.suite.name,
            cohort=cohort,
            cohorts=list(pages),
            zone=ZoneInfo(file.suite.automation.timezone),
            result_of=result_of,
        )
        write_atomically(pages[cohort], page.encode())
    return pages


def _rows(run: Run, report: Report) -> Iterator[HistoryRow]:
    captures = report.provenance.captures if report.provenance else {}
    suite = run.file.suite
    judge = suite.judge.model_name if suite.judge else None
    judged = ("judge", "expectations") if judge and has_expectations(suite, "judge") else ("judge",)
    # What was taken for speech is fixed when a call is made, so it is read from the rows.
    by_voice = "/voice" * any(row.speech_ms and row.speech_ms.hearing > 1 for row in report.results)
    for named in cohorts(report.aggregates):
        languages = [named.name] if named.kind == "language" else list(captures)
        configuration = run.checked.configuration(languages)
        for figure, value, count in named.values():
            low, high = named.cohort.intervals.get(figure.name) or (None, None)
            outdated = any(figure.metric.name in captures[language].outdated for language in languages)
            definition = run.definitions[figure.metric.name] + by_voice * figure.metric.by_ear
            yield HistoryRow(
                suite=run.file.key,
                run=run.batch.id,
                measured_at=run.batch.manifest.created_at,
                mode=report.mode,
                variant=named.variant,
                condition=named.condition,
                cohort_kind=named.kind,
                cohort=named.name,
                metric=figure.name,
                value=value,
                interval_low=low,
                interval_high=high,
                sample_count=count,
                configuration=configuration,
                definition=definition + " and older" * outdated,
                judge=judge if figure.metric.needs in judged else None,
                carried_over=any(captures[language].carried_over for language in languages),
            )


def has_history(batch: Batch) -> bool:
    return _rows_path(batch).exists()


def _rows_path(batch: Batch) -> Location:
    """The history is a folder with one Parquet file for each run, which pandas opens as one table."""
    return batch.store.history / f"{batch.id}.parquet"


def keep_outcome(batch: Batch) -> None:
    """Copies a run's outcome into the history, so that trends can still show it once the run is pruned."""
    if has_history(batch) and batch.outcome_path.exists():
        write_atomically(_outcome_path(batch.store, batch.id), batch.outcome_path.read_bytes())


def kept_outcome(store: SuiteStore, run_id: str) -> Outcome | None:
    return read_record(_outcome_path(store, run_id), Outcome)


def _outcome_path(store: SuiteStore, run_id: str) -> Location:
    # Readers of Parquet pass over a folder whose name starts with an underscore.
    return store.history / "_outcomes" / f"{run_id}.json"


def read_history(store: SuiteStore, mode: Mode, metrics: Collection[str]) -> list[HistoryRow]:
    """The rows of the suite and its languages, oldest first."""
    wanted = pc.field("metric").isin(pa.array(metrics)) & (pc.field("mode") == mode)
    wanted &= pc.field("cohort_kind") != "tag"
    rows: list[HistoryRow] = []
    for path in (path for path in children(store.history) if path.suffix == ".parquet"):
        try:
            rows += list(from_table(read_table(path).filter(wanted), HistoryRow))
        except (InvalidInput, OSError, pa.ArrowException, ValueError, OverflowError) as error:
            # One old file must not stop every later night's verdict.
            logging.getLogger(__name__).warning("Warning: %s is left out of the trends: %s", path.name, error)
    return sorted(rows, key=lambda row: row.measured_at)
