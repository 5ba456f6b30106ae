"""How a run ended, once every gate has been heard."""

from typing import Literal

from voice_eval_pipeline.records.result import Record

Cause = Literal["passed", "regression", "outage", "budget", "invalid"]


class Outcome(Record):
    cause: Cause
    exit_code: int
    # One line for each failed gate or kind of failure. No caller's text.
    reasons: list[str]
    # The suite's, the baseline's or the judge's. The exit code does not tell, since 3 wins over 1.
    gate_failed: bool = False
    # One line for each figure that is shown to be worse than the baseline's, whether or not a limit failed.
    worse: list[str] = []
    # What makes the comparison with the baseline less than whole.
    warnings: list[str] = []
    # One line for each variant or line condition that is past a limit, and that no gate judges.
    ungated: list[str] = []
