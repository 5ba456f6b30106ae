"""The overview: each suite's last verdict, its age and its trend."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta
from urllib.parse import quote

import pyarrow as pa
import pyarrow.compute as pc
from markupsafe import Markup

from voice_eval_pipeline.errors import InvalidInput
from voice_eval_pipeline.metrics.figures import FIGURES, WAITS
from voice_eval_pipeline.metrics.metric import Figure
from voice_eval_pipeline.records.outcome import HistoryRow, Outcome
from voice_eval_pipeline.records.report import Mode
from voice_eval_pipeline.records.tables import from_table
from voice_eval_pipeline.reports.pages import render
from voice_eval_pipeline.reports.pages.charts import sparkline
from voice_eval_pipeline.store.batches import Batch, SuiteStore
from voice_eval_pipeline.store.files import children
from voice_eval_pipeline.store.formats import read_table
from voice_eval_pipeline.store.outputs import REPORT_HTML
from voice_eval_pipeline.store.workspace import Workspace
from voice_eval_pipeline.suite.file import RESERVED_KEYS

MAX_RUNS = 14
# A small chart for each line, of the first figure that the newest run measured.
_CHARTED = (WAITS, [FIGURES[name] for name in ("outcome_pass_rate", "expectation_pass_rate", "indic_wer")])
_HOUR = timedelta(hours=1)


@dataclass(frozen=True, slots=True)
class PastRun:
    age_hours: float
    # None while it runs, and if it was stopped or its outcome is damaged.
    outcome: Outcome | None
    page: str | None


@dataclass(frozen=True, slots=True)
class Trend:
    figure: Figure
    newest: float
    svg: Markup


@dataclass(frozen=True, slots=True)
class SuiteStatus:
    """One suite in one mode, since modes never mix."""

    key: str
    name: str
    mode: Mode
    # Oldest first.
    runs: list[PastRun]
    trends: list[Trend]
    trend_page: str | None

    @property
    def decided(self) -> PastRun | None:
        """The newest run that has a verdict."""
        return next((run for run in reversed(self.runs) if run.outcome), None)

    @property
    def has_passed(self) -> bool:
        return bool((run := self.decided) and run.outcome and not run.outcome.exit_code)


def render_overview(workspace: Workspace, now: datetime) -> str:
    """Live suites come first, and among them those that did not pass. Links start at the data folder."""
    keys = (folder.name for folder in children(workspace.root) if (folder / "batches").is_dir())
    stores = (SuiteStore(workspace, key) for key in keys if key not in RESERVED_KEYS)
    suites = [status for store in stores for status in _statuses(store, now)]
    suites.sort(key=lambda suite: (suite.mode != "live", suite.has_passed, suite.key))
    return render("overview.html", mode=None, suites=suites, most_runs=MAX_RUNS)


def _statuses(store: SuiteStore, now: datetime) -> Iterator[SuiteStatus]:
    batches = store.batches()
    for mode in dict.fromkeys(batch.manifest.mode for batch in batches):
        own = [batch for batch in batches if batch.manifest.mode == mode][:MAX_RUNS][::-1]
        trend_page = f"trends/{mode}/suite.html"
        yield SuiteStatus(
            key=store.key,
            name=own[-1].manifest.suite_name or store.key,
            mode=mode,
            runs=[_past_run(batch, now) for batch in own],
            trends=list(_trends(own)),
            trend_page=quote(f"{store.key}/{trend_page}") if (store.folder / trend_page).exists() else None,
        )


def _past_run(batch: Batch, now: datetime) -> PastRun:
    try:
        outcome = batch.outcome()
    except InvalidInput:
        outcome = None
    page = quote(f"{batch.store.key}/batches/{batch.id}/artifacts/{REPORT_HTML}")
    has_page = (batch.artifacts / REPORT_HTML).exists()
    return PastRun((now - batch.manifest.created_at) / _HOUR, outcome, page if has_page else None)


def _trends(batches: Sequence[Batch]) -> Iterator[Trend]:
    """Of the first variant on the clean line, over the runs that define the figure as the newest does."""
    runs = [rows for batch in batches if (rows := _suite_rows(batch))]
    for choices in _CHARTED if runs else ():
        if figure := next((each for each in choices if each.name in runs[-1]), None):
            points = [run[figure.name] for run in runs if figure.name in run]
            values = [row.value for row in points if _series(row) == _series(points[-1])]
            yield Trend(figure, values[-1], sparkline(values) if values[1:] else Markup())


def _series(row: HistoryRow) -> tuple[str, str]:
    return row.variant, row.definition or "1"


def _suite_rows(batch: Batch) -> dict[str, HistoryRow]:
    """By figure, for the first combination. Empty where the run's history is missing or damaged."""
    try:
        table = read_table(batch.store.history / f"{batch.id}.parquet")
        rows = list(from_table(table.filter(pc.field("cohort_kind") == "suite"), HistoryRow))
    except (InvalidInput, OSError, pa.ArrowException, ValueError, OverflowError):
        return {}
    return {
        row.metric: row
        for row in rows
        if (row.variant, row.condition) == (rows[0].variant, rows[0].condition)
    }
