"""What is kept of a run after its report is gone: how it ended, and its rows of the history table."""

from datetime import datetime
from typing import Literal

from voice_eval_pipeline.records.report import Mode, Scope
from voice_eval_pipeline.records.result import Record

Cause = Literal["passed", "regression", "outage", "budget", "invalid"]


class Outcome(Record):
    cause: Cause
    exit_code: int
    # One line for each failed gate or kind of failure. No caller's text.
    reasons: list[str]
    # Whether a gate of any kind failed. The exit code does not tell, since 3 wins over 1.
    gate_failed: bool = False
    # One line for each figure that is shown to be worse than the baseline's, whether or not a limit failed.
    worse: list[str] = []
    # The comparison's warnings.
    warnings: list[str] = []
    # The languages that the failure lies in. Empty where that is not known.
    languages: list[str] = []
    # Where a gate against the baseline failed.
    regressed: list[Scope] = []


class HistoryRow(Record, kw_only=True):
    """One figure of one cohort in one run."""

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
    # The judge's model, for a figure that rests on its judgments.
    judge: str | None = None
