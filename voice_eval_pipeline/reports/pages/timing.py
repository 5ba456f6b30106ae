"""Where the time goes in a turn, and how it is spread over turns."""

from collections.abc import Sequence
from dataclasses import dataclass

from markupsafe import Markup
from msgspec.structs import astuple

from voice_eval_pipeline.metrics.figures import LATENCIES, LATENCY_TITLES, WAITS
from voice_eval_pipeline.records.report import Aggregates, Cohort, Summary
from voice_eval_pipeline.records.result import Breakdown, Result
from voice_eval_pipeline.reports.pages.charts import histogram
from voice_eval_pipeline.reports.pages.cohort_table import MAX_ROWS

_SPAN_TITLES = {"llm": "LLM", "tts": "TTS"}
SPANS = [_SPAN_TITLES.get(name, name.capitalize()) for name in Breakdown.__struct_fields__]

# A chart for each line, of the first metric that was measured.
_CHARTED = (
    *((metric.name,) for metric in LATENCIES if metric.headline),
    ("endpointing",),
    ("stt_finalization_after_speech_end",),
    ("llm_time_to_first_token",),
    ("tts_time_to_first_audible", "tts_time_to_first_byte"),
)


@dataclass(frozen=True, slots=True)
class TimeSpent:
    # None for the whole suite.
    language: str | None
    spans: tuple[float, ...]
    total: float


@dataclass(frozen=True, slots=True)
class Distribution:
    title: str
    summary: Summary
    longest: float
    svg: Markup


def time_spent(aggregates: Aggregates) -> list[TimeSpent]:
    languages = list(aggregates.by_language.items())[:MAX_ROWS] if len(aggregates.by_language) > 1 else []
    cohorts: list[tuple[str | None, Cohort]] = [(None, aggregates.suite), *languages]
    spans = [(name, astuple(cohort.breakdown_ms)) for name, cohort in cohorts if cohort.breakdown_ms]
    return [TimeSpent(name, parts, sum(parts)) for name, parts in spans]


def callers_wait(suite: Cohort) -> str | None:
    """The measured latency that comes closest to the silence that the caller hears."""
    return _first_measured(suite, [figure.metric.name for figure in WAITS])


def distributions(suite: Cohort, results: Sequence[Result]) -> list[Distribution]:
    timed = [result.latency_ms for result in results if result.status == "passed" and result.latency_ms]
    found = []
    for metric in filter(None, (_first_measured(suite, choices) for choices in _CHARTED)):
        summary, title = suite.latency_ms[metric], LATENCY_TITLES[metric]
        values = [value for turn in timed if (value := turn.get(metric)) is not None]
        if values and summary.p50 is not None and summary.p95 is not None:
            svg = histogram(values, summary.p50, summary.p95, f"Histogram of {title}")
            found.append(Distribution(title, summary, max(values), svg))
    return found


def _first_measured(suite: Cohort, metrics: Sequence[str]) -> str | None:
    return next(
        (name for name in metrics if name in suite.latency_ms and suite.latency_ms[name].sample_count), None
    )
