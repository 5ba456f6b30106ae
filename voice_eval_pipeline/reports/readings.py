"""A figure read from a cohort, with all that must be said beside it."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal

from voice_eval_pipeline.metrics.figures import FIGURES, HEADLINES, Figure
from voice_eval_pipeline.records.report import Cohort, Interval

# "failed": its own gate failed. "past": it has no gate of its own, and is past the whole suite's limit.
Alarm = Literal["failed", "past", ""]

STAND_IN_LATENCY = FIGURES["stt_finalization_after_speech_end_p95_ms"]


@dataclass(frozen=True, slots=True)
class Reading:
    figure: Figure
    value: float | None
    interval: Interval | None
    # Set for a P95 that rests on too few samples.
    few_samples: int | None
    alarm: Alarm = ""


def read(figure: Figure, cohort: Cohort, alarm: Alarm = "") -> Reading:
    summary = cohort.latency_ms.get(figure.metric) if figure.statistic == "p95" else None
    few = summary.sample_count if summary and summary.p95_too_few_samples else None
    return Reading(figure, figure.of(cohort), cohort.intervals.get(figure.name), few, alarm)


def headlines_where(is_measured: Callable[[Figure], bool]) -> list[Figure]:
    """The headlines that were measured. A suite without a spoken reply gets the latency that it has."""
    figures = list(filter(is_measured, HEADLINES))
    if is_measured(STAND_IN_LATENCY) and not any(figure.unit == "ms" for figure in figures):
        after_accuracy = sum(figure.source != "cohort" for figure in figures)
        figures.insert(after_accuracy, STAND_IN_LATENCY)
    return figures


def headline_figures(*cohorts: Cohort) -> list[Figure]:
    return headlines_where(lambda figure: any(figure.of(cohort) is not None for cohort in cohorts))
