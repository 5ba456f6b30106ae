"""What follows from the list of metrics: their figures, and which of those lead a summary."""

from collections.abc import Callable

from voice_eval_pipeline.metrics.catalog import METRICS
from voice_eval_pipeline.metrics.metric import Figure, Flag, Latency, Quality
from voice_eval_pipeline.records.report import Cohort

QUALITIES = tuple(metric for metric in METRICS if isinstance(metric, Quality))
LATENCIES = tuple(metric for metric in METRICS if isinstance(metric, Latency))
FLAGS = tuple(metric for metric in METRICS if isinstance(metric, Flag))
QUALITY_TITLES = {metric.name: metric.title for metric in QUALITIES}
LATENCY_TITLES = {metric.name: metric.title for metric in LATENCIES}

FIGURES = {figure.name: figure for metric in METRICS for figure in metric.figures()}
HEADLINES = tuple(figure for figure in FIGURES.values() if figure.metric.headline and figure.is_main)
# The silence that a caller hears, and then the nearest to it that a suite without one can have.
WAITS = tuple(
    FIGURES[f"{name}_p95_ms"]
    for name in ("speech_end_to_audible", "eos_to_first_audio", "stt_finalization_after_speech_end")
)
PARTS_OF_THE_WAIT = tuple(
    FIGURES[f"{name}_p95_ms"]
    for name in (
        *("endpointing", "stt_finalization_after_speech_end"),
        *("llm_time_to_first_sentence", "tts_time_to_first_audible"),
    )
)
# In a call it leads too, since cutting in is what a shorter wait costs.
_CUT_IN, _OF_ANY_CALL = FIGURES["cut_in_rate"], FIGURES["no_response_rate"]
POSSIBLE_HEADLINES = tuple(figure for figure in FIGURES.values() if figure in (*HEADLINES, *WAITS, _CUT_IN))


def headlines_where(is_measured: Callable[[Figure], bool]) -> list[Figure]:
    """The headlines that were measured. A suite without a spoken reply gets the latency that it has."""
    also = (next(filter(is_measured, WAITS), None), _CUT_IN if is_measured(_OF_ANY_CALL) else None)
    return [f for f in POSSIBLE_HEADLINES if f in also or (f.metric.headline and is_measured(f))]


def headline_figures(*cohorts: Cohort) -> list[Figure]:
    return headlines_where(lambda figure: any(figure.of(cohort) is not None for cohort in cohorts))


def definitions(normalizer: int, scoring: str) -> dict[str, str]:
    """By metric, a mark that changes when its values stop being comparable. `scoring` is a digest, or ""."""
    text = "" if (normalizer, scoring) == (1, "") else f"/{normalizer}/{scoring}"
    return {metric.name: f"{metric.version}{text if metric.normalized else ''}" for metric in METRICS}


def redefined(stored: dict[str, str], current: dict[str, str]) -> list[str]:
    """The metrics whose definitions differ. The first release stored none, and all of its own were "1"."""
    return [
        metric.name for metric in METRICS if stored.get(metric.name, "1") != current.get(metric.name, "1")
    ]


def format_value(value: float | None, unit: str, *, signed: bool = False) -> str:
    """A figure as people read it, in any of the units of a figure or a regression gate."""
    if value is None:
        return "–"
    size = abs(value)
    decimals = {"ms": 0, "%": 1, "INR": 2 if size >= 1 or not size else 3}.get(unit, 3)
    sign = "" if not round(size, decimals) else "−" if value < 0 else "+" if signed else ""
    digits = f"{size:,.{decimals}f}"
    return sign + {"ms": f"{digits} ms", "INR": f"₹{digits}", "%": f"{digits}%"}.get(unit, digits)
