"""The kinds of metric, and the figures that each kind gives a cohort. `catalog.py` lists the metrics."""

from collections.abc import Callable, Iterator
from dataclasses import KW_ONLY, dataclass
from typing import ClassVar, Literal

from msgspec import Struct

from voice_eval_pipeline.metrics.timeline import Timeline
from voice_eval_pipeline.records.report import Cohort, Summary
from voice_eval_pipeline.records.result import Edits, Result
from voice_eval_pipeline.records.turn import Turn, TurnText

Unit = Literal["ratio", "ms", "INR"]
Statistic = Literal["mean", "p50", "p95"]
# The field of a cohort that holds a figure.
Source = Literal["quality", "latency_ms", "corpus", "flag_rates", "cohort"]
# What a suite must have for a metric to have values. `analysis/limit_needs.py` says what each one is.
Need = Literal[
    "expectations",
    "judge",
    "entities",
    "call",
    "backchannel",
    "silent_turn",
    "text_backend",
    "pipeline",
    "stt",
    "llm",
    "tts",
    "stt_and_tts",
    "intelligibility",
    "timed_caller",
    "timed_wait",
    "spoken_reply",
    "written_reply",
    "reply_words",
]


class TurnFacts(Struct, frozen=True, gc=False):
    """A turn that succeeded, and all else that a metric may read."""

    turn: Turn
    spoken: TurnText
    timeline: Timeline
    # The row so far, with the counts that scoring its text gave.
    row: Result
    reference: str
    # The languages whose scripts the transcript and the reply should be in.
    transcript_language: str
    reply_language: str
    # Whether Latin letters are right for both too.
    either_script: bool
    # Of the spoken reply against its text, where it was transcribed.
    reply_edits: Edits | None
    # The `pace` that a real voice was asked to speak the reply at. None for a call's or a fixture's audio.
    voice_pace: float | None = None


@dataclass(frozen=True, eq=False)
class Metric:
    name: str
    title: str
    _: KW_ONLY
    unit: Unit = "ratio"
    higher_is_better: bool = False
    # A smaller change is never called better or worse. For money, a share of the baseline's value.
    least_change: float = 0.02
    # Raise it when the definition changes: stored runs are then scored again, or not compared on it.
    version: int = 1
    # Whether it also depends on the Indic normaliser and the suite's `scoring` section.
    normalized: bool = False
    # The keys of a case that it is scored against. Across an edit of one, its values are not comparable.
    against: tuple[str, ...] = ()
    # Whether summaries show it and trends plot it, with an interval and a verdict.
    headline: bool = False
    # The default limit on its main figure. It is skipped when no turn put it to the test.
    gate: float | None = None
    # Another figure that must have been measured too, for that default to apply.
    gate_with: str | None = None
    # The rate of turns that have a value. A limit on this metric also holds that rate to 1.
    sampled_by: str | None = None
    # Whether, in a call, it depends on what was taken for speech, which scoring again cannot change.
    by_ear: bool = False
    # A limit on it is refused in a suite that lacks this.
    needs: Need | None = None

    def figures(self) -> Iterator["Figure"]:
        raise NotImplementedError


@dataclass(frozen=True, slots=True)
class Figure:
    """A number that describes a cohort, by the one name that gates, history and comparisons use for it."""

    name: str
    label: str
    metric: Metric
    source: Source
    # Of the frame of turns. With `weights`, the figure is one column's sum over the other's.
    column: str
    weights: str | None = None
    statistic: Statistic | Literal["sum", "every"] = "mean"
    # The one that stands for its metric: in headlines, and under a default gate.
    is_main: bool = True

    @property
    def unit(self) -> Unit:
        return self.metric.unit

    @property
    def higher_is_better(self) -> bool:
        return self.metric.higher_is_better

    def summary(self, cohort: Cohort) -> Summary | None:
        summaries = {"quality": cohort.quality, "latency_ms": cohort.latency_ms}.get(self.source, {})
        return summaries.get(self.metric.name)

    def of(self, cohort: Cohort) -> float | None:
        """None where nothing was measured."""
        value: float | None
        if self.source == "cohort":
            value = getattr(cohort, self.name)
        elif self.source in ("corpus", "flag_rates"):
            value = getattr(cohort, self.source).get(self.metric.name)
        else:
            value = getattr(self.summary(cohort), self.statistic, None)
        return value

    def harm(self, change: float) -> float:
        """The change, with the sign that makes worse positive."""
        return 0.0 - change if self.higher_is_better else change


@dataclass(frozen=True, eq=False)
class Quality(Metric):
    """A number in a row's `quality`. Its figures are `<name>`, the mean, and `<name>_p50` and `_p95`."""

    # None for one that the judge fills in later.
    compute: Callable[[TurnFacts], float | None] | None
    percentiles: bool = True

    def figures(self) -> Iterator[Figure]:
        column, label = f"quality.{self.name}", f"{self.title} mean" if self.percentiles else self.title
        yield Figure(self.name, label, self, "quality", column)
        for each in ("p50", "p95") if self.percentiles else ():
            yield Figure(
                f"{self.name}_{each}", f"{self.title} {each}", self, "quality", column, None, each, False
            )


@dataclass(frozen=True, eq=False)
class ErrorRate(Quality):
    """A `Quality` with counts in a row's `edits`, which also give `corpus_<name>`."""

    _: KW_ONLY
    against: tuple[str, ...] = ("reference", "alternative_references")
    needs: Need | None = "stt"

    def figures(self) -> Iterator[Figure]:
        yield from super().figures()
        errors, length = f"edits.{self.name}.errors", f"edits.{self.name}.reference_length"
        yield Figure(
            f"corpus_{self.name}", f"corpus {self.title}", self, "corpus", errors, length, is_main=False
        )


@dataclass(frozen=True, eq=False)
class Latency(Metric):
    """Milliseconds in a row's `latency_ms`. Its figures are `<name>_mean_ms`, `_p50_ms` and `_p95_ms`."""

    compute: Callable[[Timeline], float | None]
    _: KW_ONLY
    unit: Unit = "ms"
    least_change: float = 250.0
    STATISTICS: ClassVar[tuple[Statistic, ...]] = ("mean", "p50", "p95")

    def figures(self) -> Iterator[Figure]:
        for each in self.STATISTICS:
            name, label = f"{self.name}_{each}_ms", f"{self.title} {each} (ms)"
            yield Figure(
                name, label, self, "latency_ms", f"latency_ms.{self.name}", None, each, each == "p95"
            )


@dataclass(frozen=True, eq=False)
class Flag(Metric):
    """A name in a row's `flags`. Its figure is `<name>_rate`, over the turns for which it is not None."""

    compute: Callable[[TurnFacts], bool | None]
    # Whether it makes a variant look quicker than it is, so that raising it more often forfeits a ranking.
    disqualifies: bool = False

    def figures(self) -> Iterator[Figure]:
        yield Figure(f"{self.name}_rate", f"{self.title} rate", self, "flag_rates", f"flags.{self.name}")


@dataclass(frozen=True, eq=False)
class Pooled(Metric):
    """One figure from a column that rows already have. It stands in a cohort's `corpus`."""

    column: str
    weights: str | None = None
    # "every" takes each case's least value, and then the mean over cases.
    statistic: Literal["mean", "sum", "every"] = "mean"
    # "cohort" for the few that are fields of their own.
    source: Literal["corpus", "cohort"] = "corpus"

    def figures(self) -> Iterator[Figure]:
        label = f"{self.title} (INR)" if self.unit == "INR" else self.title
        yield Figure(self.name, label, self, self.source, self.column, self.weights, self.statistic)
