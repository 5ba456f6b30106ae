"""The private page on which a person hears and reads the turns that explain a red run."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from voice_eval_pipeline.metrics.catalog import METRICS
from voice_eval_pipeline.metrics.figures import FIGURES
from voice_eval_pipeline.metrics.metric import Figure, Flag, Latency, Metric, Quality
from voice_eval_pipeline.records.report import Report
from voice_eval_pipeline.records.result import Result
from voice_eval_pipeline.records.turn import TurnKey, TurnText
from voice_eval_pipeline.reports.display import sentence_case, show
from voice_eval_pipeline.reports.pages import render
from voice_eval_pipeline.reports.pages.alignment import Alignment, direction_of


@dataclass(frozen=True, slots=True)
class Fault:
    """A turn's value that is past a failed gate's limit, or worse than in the baseline."""

    metric: Metric
    value: float
    # Whichever the value is worse than; at least one is set.
    before: float | None
    limit: float | None

    @property
    def size(self) -> float:
        """In the metric's least changes that matter, so that words and milliseconds can be ranked."""
        reference = self.limit if self.before is None else self.before
        return abs(self.value - (reference or 0)) / self.metric.least_change


@dataclass(frozen=True, slots=True)
class TurnToReview:
    result: Result
    faults: list[Fault]

    @property
    def weight(self) -> tuple[bool, bool, bool, float]:
        """A turn that has got worse explains tonight's result better than one that was always bad."""
        worsened = any(fault.before is not None for fault in self.faults)
        past_a_limit = any(fault.limit is not None for fault in self.faults)
        size = sum(fault.size for fault in self.faults)
        return self.result.status == "failed", worsened, past_a_limit, size


def turns_to_review(report: Report, baseline: Report | None) -> list[TurnToReview]:
    """The worst first."""
    earlier = {TurnKey.of(result): result for result in baseline.results} if baseline else {}
    failed_gates = [gate for gate in report.gates if gate.status == "failed"]
    gates = [(gate, _turn_metric(FIGURES.get(gate.figure or ""))) for gate in failed_gates]
    headlines = {_turn_metric(figure) for figure in FIGURES.values() if figure.metric.headline}
    watched = headlines | {metric for _, metric in gates}
    metrics = [metric for metric in METRICS if metric in watched or isinstance(metric, Flag)]
    turns = []
    for result in report.results:
        key = TurnKey.of(result)
        limits = {metric: gate.threshold for gate, metric in gates if gate.scope.covers(result)}
        faults = list(_faults(result, earlier.get(key), metrics, limits))
        if faults or result.status == "failed" or (result.expectations and result.expectations.failed):
            turns.append(TurnToReview(result, faults))
    return sorted(turns, key=lambda turn: turn.weight, reverse=True)


def _faults(
    result: Result, earlier: Result | None, metrics: list[Metric], limits: dict[Metric | None, float | None]
) -> Iterator[Fault]:
    for metric in metrics:
        if (value := _value(result, metric)) is None:
            continue
        sign = -1 if metric.higher_is_better else 1
        before, limit = _value(earlier, metric) if earlier else None, limits.get(metric)
        worsened = before is not None and sign * (value - before) >= metric.least_change
        past = limit is not None and sign * (value - limit) > 0
        if worsened or past:
            yield Fault(metric, value, before if worsened else None, limit if past else None)


def _value(result: Result, metric: Metric) -> float | None:
    if isinstance(metric, Flag):
        return float(metric.name in result.flags) if result.status == "passed" else None
    return result.value(metric.name)


def _turn_metric(figure: Figure | None) -> Metric | None:
    """The metric that a single turn has, and that the figure sums up."""
    if figure is None:
        return None
    section, _, name = figure.column.partition(".")
    name = "configured_entity_recall" if section == "entities" else name.partition(".")[0]
    return next((m for m in METRICS if m.name == name and isinstance(m, Quality | Latency | Flag)), None)


@dataclass(slots=True)
class ReviewedTurn:
    turn: TurnToReview
    # None once the text has expired, or where the baseline has no such turn.
    spoken: TurnText | None
    spoken_before: TurnText | None
    # What the suite says that the caller said, typed or pressed.
    said: str = ""
    alignment: Alignment | None = None
    missed_entities: list[str] = field(default_factory=list)
    # The names of files beside the page.
    caller_audio: str | None = None
    reply_audio: str | None = None
    # Then `reply_audio` is the whole call, with both sides.
    is_call: bool = False
    notes: list[str] = field(default_factory=list)


def render_review(
    report: Report, run: str, turns: Sequence[ReviewedTurn], total: int, notes: Sequence[str]
) -> str:
    return render(
        "review.html",
        mode=report.mode,
        plays_audio=True,
        report=report,
        run=run,
        turns=turns,
        total=total,
        notes=notes,
        describe=_describe,
        direction_of=direction_of,
    )


def _describe(fault: Fault) -> str:
    title, unit = sentence_case(fault.metric.title), fault.metric.unit
    if isinstance(fault.metric, Flag):
        return title
    against = (("was", fault.before), ("limit", fault.limit))
    others = ", ".join(f"{name} {show(value, unit)}" for name, value in against if value is not None)
    return f"{title} {show(fault.value, unit)} ({others})"
