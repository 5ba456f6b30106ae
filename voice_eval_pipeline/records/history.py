"""One row of the history table: one figure of one cohort in one run."""

from datetime import datetime
from typing import Literal

from voice_eval_pipeline.records.report import Mode
from voice_eval_pipeline.records.result import Record


class HistoryRow(Record, kw_only=True):
    format_version: int = 1
    suite: str
    run: str
    measured_at: datetime
    mode: Mode
    variant: str
    condition: str
    cohort_kind: Literal["suite", "language", "tag"]
    # A language code or a tag; "suite" for the whole suite.
    cohort: str
    # A figure's name.
    metric: str
    value: float
    interval_low: float | None
    interval_high: float | None
    sample_count: int
    # Changes when what is sent for this cohort, or how it is scored, changes.
    configuration: str
    # True when the cohort holds turns that an earlier run measured.
    carried_over: bool
    # Changes with the metric's version or its normaliser. Null in a row of the first release.
    definition: str | None = None
    # The judge's model, for a figure that rests on its verdicts.
    judge: str | None = None
