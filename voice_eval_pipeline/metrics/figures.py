"""Every number that describes a cohort, by the one name that gates, history and comparisons use for it."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal, get_args, get_type_hints

from voice_eval_pipeline.records.report import Cohort
from voice_eval_pipeline.records.result import Edits, Flag, Latencies, Quality

Unit = Literal["ratio", "ms", "INR"]
Source = Literal["quality", "latency_ms", "corpus", "flag_rates", "cohort"]
Statistic = Literal["mean", "p50", "p95"]
STATISTICS: tuple[Statistic, ...] = get_args(Statistic)


@dataclass(frozen=True, slots=True)
class Figure:
    name: str
    label: str
    unit: Unit
    source: Source
    metric: str
    statistic: Statistic = "mean"

    @property
    def higher_is_better(self) -> bool:
        return self.metric.endswith("entity_recall") or self.metric == "success_rate"

    def of(self, cohort: Cohort) -> float | None:
        """None where nothing was measured."""
        value: float | None
        if self.source == "cohort":
            value = getattr(cohort, self.metric)
        elif self.source in ("corpus", "flag_rates"):
            value = getattr(cohort, self.source).get(self.metric)
        else:
            value = getattr(getattr(cohort, self.source).get(self.metric), self.statistic, None)
        return value


def _titles(metrics: type) -> dict[str, str]:
    hints = get_type_hints(metrics, include_extras=True)
    return {name: hint.__metadata__[0].title for name, hint in hints.items()}


QUALITY_TITLES = _titles(Quality)
LATENCY_TITLES = _titles(Latencies)
FLAGS: tuple[Flag, ...] = get_args(Flag)


def _figures() -> Iterator[Figure]:
    yield Figure("success_rate", "success rate", "ratio", "cohort", "success_rate")
    yield Figure("estimated_cost_inr", "estimated cost (INR)", "INR", "cohort", "estimated_cost_inr")
    yield Figure("cost_per_turn_inr", "cost per turn (INR)", "INR", "cohort", "cost_per_turn_inr")
    for metric, title in QUALITY_TITLES.items():
        for statistic in STATISTICS:
            name = metric if statistic == "mean" else f"{metric}_{statistic}"
            yield Figure(name, f"{title} {statistic}", "ratio", "quality", metric, statistic)
    for metric in Edits.__struct_fields__:
        yield Figure(f"corpus_{metric}", f"corpus {QUALITY_TITLES[metric]}", "ratio", "corpus", metric)
    yield Figure("entity_recall", "entity recall", "ratio", "corpus", "entity_recall")
    for metric, title in LATENCY_TITLES.items():
        for statistic in STATISTICS:
            label = f"{title} {statistic} (ms)"
            yield Figure(f"{metric}_{statistic}_ms", label, "ms", "latency_ms", metric, statistic)
    for flag in FLAGS:
        yield Figure(f"{flag}_rate", f"{flag.replace('_', ' ')} rate", "ratio", "flag_rates", flag)


FIGURES = {figure.name: figure for figure in _figures()}

# What summaries show and trends plot. Each has a confidence interval.
HEADLINES = tuple(
    FIGURES[name]
    for name in (
        "normalized_wer",
        "indic_wer",
        "entity_recall",
        "eos_to_first_audio_p95_ms",
        "speech_end_to_audible_p95_ms",
        "success_rate",
        "cost_per_turn_inr",
    )
)


def format_value(value: float | None, unit: str, *, signed: bool = False) -> str:
    """A figure as people read it, in any of the units of a figure or a regression gate."""
    if value is None:
        return "–"
    sign = "−" if value < 0 else "+" if signed and value > 0 else ""
    size = abs(value)
    match unit:
        case "ms":
            return f"{sign}{size:,.0f} ms"
        case "INR":
            return f"{sign}₹{size:,.2f}" if size >= 1 or not size else f"{sign}₹{size:.3f}"
        case "%":
            return f"{sign}{size:.1f}%"
    return f"{sign}{size:.3f}"
