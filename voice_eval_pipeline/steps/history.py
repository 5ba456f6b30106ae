"""`history`: every figure of every cohort, run after run, and the trend pages drawn from them."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache
from urllib.parse import quote

from voice_eval_pipeline.analysis.aggregates import cohorts
from voice_eval_pipeline.analysis.expectations import has_expectations
from voice_eval_pipeline.errors import InvalidInput
from voice_eval_pipeline.metrics.figures import POSSIBLE_HEADLINES
from voice_eval_pipeline.records.outcome import HistoryRow
from voice_eval_pipeline.records.report import Report
from voice_eval_pipeline.reports.pages.trend import RunResult, render_trend
from voice_eval_pipeline.steps.run import Run
from voice_eval_pipeline.steps.suite_config import digest
from voice_eval_pipeline.store.batches import SuiteStore
from voice_eval_pipeline.store.files import Location, write_atomically
from voice_eval_pipeline.store.history import kept_outcome, read_history, write_history
from voice_eval_pipeline.suite.file import SuiteFile


@dataclass(frozen=True, slots=True)
class History:
    rows_added: int
    # By language code, and under "suite" for all languages together.
    trends: dict[str, Location]


def history(run: Run, report: Report) -> History:
    rows = list(_rows(run, report))
    write_history(run.batch, rows)
    return History(len(rows), draw_trends(run.file, run.batch.store))


def draw_trends(file: SuiteFile, store: SuiteStore) -> dict[str, Location]:
    by_cohort: dict[str, list[HistoryRow]] = {}
    for row in read_history(store, file.suite.mode, [figure.name for figure in POSSIBLE_HEADLINES]):
        by_cohort.setdefault(row.cohort, []).append(row)
    pages = {cohort: store.trends / file.suite.mode / f"{cohort}.html" for cohort in by_cohort}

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
            rows, suite=file.suite.name, cohort=cohort, cohorts=list(pages), result_of=result_of
        )
        write_atomically(pages[cohort], page.encode())
    return pages


def _rows(run: Run, report: Report) -> Iterator[HistoryRow]:
    captures = report.provenance.captures if report.provenance else {}
    suite = run.file.suite
    judge = suite.judge.model_name if suite.judge else None
    judged = ("judge", "expectations") if judge and has_expectations(suite, "judge") else ("judge",)
    for named in cohorts(report.aggregates):
        languages = [named.name] if named.kind == "language" else list(captures)
        configuration = digest(
            [(captures[language].fingerprint, run.scoring_digests.get(language)) for language in languages],
            run.file.suite.execution.concurrency,
        )
        for figure, value, count in named.values():
            low, high = named.cohort.intervals.get(figure.name) or (None, None)
            outdated = any(figure.metric.name in captures[language].outdated for language in languages)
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
                definition=run.definitions[figure.metric.name] + " and older" * outdated,
                judge=judge if figure.metric.needs in judged else None,
                carried_over=any(captures[language].carried_over for language in languages),
            )
