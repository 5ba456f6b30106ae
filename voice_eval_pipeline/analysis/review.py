"""The turns that explain a red run: failed, past a failed gate's limit, or worse than in the baseline."""

from collections.abc import Iterator
from dataclasses import dataclass

from voice_eval_pipeline.metrics.catalog import METRICS
from voice_eval_pipeline.metrics.figures import FIGURES
from voice_eval_pipeline.metrics.metric import Figure, Flag, Latency, Metric, Quality
from voice_eval_pipeline.records.report import Report
from voice_eval_pipeline.records.result import CLEAN, ONLY_VARIANT, Result
from voice_eval_pipeline.records.turn import TurnKey


@dataclass(frozen=True, slots=True)
class Finding:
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
    findings: list[Finding]

    @property
    def weight(self) -> tuple[bool, bool, bool, float]:
        """A turn that has got worse explains tonight's result better than one that was always bad."""
        worsened = any(finding.before is not None for finding in self.findings)
        past_a_limit = any(finding.limit is not None for finding in self.findings)
        size = sum(finding.size for finding in self.findings)
        return self.result.status == "failed", worsened, past_a_limit, size


def turns_to_review(report: Report, baseline: Report | None) -> list[TurnToReview]:
    """The worst first."""
    earlier = {TurnKey.of(result): result for result in baseline.results} if baseline else {}
    failed_gates = [gate for gate in report.gates if gate.status == "failed"]
    gates = [(gate, _turn_metric(FIGURES.get(gate.figure or ""))) for gate in failed_gates]
    headlines = {_turn_metric(figure) for figure in FIGURES.values() if figure.metric.headline}
    watched = headlines | {metric for _, metric in gates}
    metrics = [metric for metric in METRICS if metric in watched or isinstance(metric, Flag)]
    # Gates describe the first variant on the clean line.
    first = next(iter(report.aggregates.by_combination or ()), None)
    gated = (first.variant, first.condition) if first else (ONLY_VARIANT, CLEAN)
    turns = []
    for result in report.results:
        key = TurnKey.of(result)
        limits = {
            metric: gate.threshold
            for gate, metric in (gates if (key.variant, key.condition) == gated else ())
            if gate.language in (None, result.language) and gate.tag in (None, *result.tags)
        }
        findings = list(_findings(result, earlier.get(key), metrics, limits))
        if findings or result.status == "failed" or (result.expectations and result.expectations.failed):
            turns.append(TurnToReview(result, findings))
    return sorted(turns, key=lambda turn: turn.weight, reverse=True)


def _findings(
    result: Result, earlier: Result | None, metrics: list[Metric], limits: dict[Metric | None, float | None]
) -> Iterator[Finding]:
    for metric in metrics:
        if (value := _value(result, metric)) is None:
            continue
        sign = -1 if metric.higher_is_better else 1
        before, limit = _value(earlier, metric) if earlier else None, limits.get(metric)
        worsened = before is not None and sign * (value - before) >= metric.least_change
        past = limit is not None and sign * (value - limit) > 0
        if worsened or past:
            yield Finding(metric, value, before if worsened else None, limit if past else None)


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
