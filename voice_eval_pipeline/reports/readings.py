"""A figure read from a cohort, with all that must be said beside it."""

from dataclasses import dataclass
from typing import Literal

from voice_eval_pipeline.metrics.metric import Figure
from voice_eval_pipeline.records.report import Cohort, Interval

# "failed": its own gate failed. "past": it has no gate of its own, and is past the whole suite's limit.
Alarm = Literal["failed", "past", ""]


@dataclass(frozen=True, slots=True)
class Reading:
    figure: Figure
    value: float | None
    interval: Interval | None
    # Set for a P95 that rests on too few samples.
    few_samples: int | None
    alarm: Alarm = ""


def read(figure: Figure, cohort: Cohort, alarm: Alarm = "") -> Reading:
    summary = figure.summary(cohort) if figure.statistic == "p95" else None
    few = summary.sample_count if summary and summary.p95_too_few_samples else None
    return Reading(figure, figure.of(cohort), cohort.intervals.get(figure.name), few, alarm)
