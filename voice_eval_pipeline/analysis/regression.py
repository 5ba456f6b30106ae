"""Regression gates: candidate minus baseline against a limit."""

from collections.abc import Collection, Iterable, Iterator

from msgspec.structs import replace

from voice_eval_pipeline.analysis.gates import gate_status
from voice_eval_pipeline.metrics.figures import FIGURES, WAITS, format_value
from voice_eval_pipeline.metrics.metric import Figure, Metric
from voice_eval_pipeline.records.comparison import Evidence, RegressionGate
from voice_eval_pipeline.records.report import Cohort, Difference
from voice_eval_pipeline.suite.limits import DEFAULT_REGRESSION_LIMITS, FIGURE_BY_REGRESSION_KEY, Regression

# Version 1 spelt these its own way.
_NAMES = {"max_success_rate_drop": "success-rate drop"}


def regression_gates(
    baseline: Cohort,
    candidate: Cohort,
    limits: Regression,
    evidence: Evidence,
    left_out: Collection[Metric],
    warnings: list[str],
) -> Iterator[RegressionGate]:
    """Adds to `warnings` each limit that the suite states and that has to be skipped."""
    for key, limit in limits.limits.items():
        figure = FIGURE_BY_REGRESSION_KEY[key]
        in_percent = key.endswith("_percent")
        delta = _harm(figure, baseline, candidate, in_percent=in_percent)
        is_default = limit == DEFAULT_REGRESSION_LIMITS.get(key)
        if limit is not None and _has_no_meaning(figure, baseline, candidate, is_default=is_default):
            if not is_default:
                warnings.append(f"regression.{key} was skipped, since this suite has no spoken reply")
            limit = None
        elif limit is not None and delta is None and figure.metric in left_out:
            warnings.append(f"regression.{key} was skipped, since no case can be compared on it")
            limit = None
        gate = RegressionGate(
            name=_NAMES.get(key) or _name(figure),
            status=gate_status(delta, limit),
            delta=delta,
            limit=limit,
            unit="%" if in_percent else figure.unit,
            figure=figure.name,
        )
        found = evidence.suite.get(figure.name)
        if limits.gate_on == "delta" or found is None or limit is None:
            if gate.status == "failed" and delta is not None and found and found.interval:
                cohorts = (evidence.suite, *evidence.by_language.values())
                gate.may_be_noise = all(each[figure.name].verdict != "worse" for each in cohorts)
            yield gate
            continue
        # With too few cases there is no evidence either way, so the plain delta stands.
        yield _on_evidence(gate, figure, found, None) if found.interval else gate
        for language, differences in evidence.by_language.items():
            if differences[figure.name].interval:
                yield _on_evidence(gate, figure, differences[figure.name], language)


def unproven(gates: Iterable[RegressionGate], evidence: Evidence) -> Iterator[str]:
    """A warning for each gate on evidence that passed, though its whole 95% interval is past its limit."""
    for gate in gates:
        changes = evidence.by_language[gate.language] if gate.language else evidence.suite
        found = changes.get(gate.figure or "")
        if gate.status != "passed" or gate.limit is None or not (found and found.interval):
            continue
        if (gate.delta or 0) > gate.limit and min(
            map(FIGURES[gate.figure or ""].harm, found.interval)
        ) > gate.limit:
            yield (
                f"{gate.name} is {format_value(gate.delta, gate.unit, signed=True)}, past its limit, but "
                f"{found.case_count} cases are too few to be sure of it among so many tests"
            )


def _name(figure: Figure) -> str:
    label = figure.label.removesuffix(f" ({figure.unit})")
    if figure.source == "quality":
        label = label.removesuffix(" mean")
    return f"{label} {'drop' if figure.higher_is_better else 'increase'}"


def _has_no_meaning(figure: Figure, baseline: Cohort, candidate: Cohort, *, is_default: bool) -> bool:
    """Any other limit without a value fails."""
    if figure.of(candidate) is not None or not candidate.success_count:
        return False
    if is_default and figure.of(baseline) is None:
        return True
    if FIGURES["no_response_rate"].of(candidate):
        # The agent should have spoken, and did not.
        return False
    replies = [wait for wait in WAITS if wait.metric.headline]
    return figure in replies and all(wait.of(candidate) is None for wait in replies)


def _on_evidence(
    gate: RegressionGate, figure: Figure, found: Difference, language: str | None
) -> RegressionGate:
    harm = figure.harm(found.delta or 0.0)
    return replace(
        gate,
        name=f"{gate.name} [{language}]" if language else gate.name,
        status=gate_status(harm, gate.limit) if found.verdict == "worse" else "passed",
        delta=harm,
        language=language,
    )


def _harm(figure: Figure, baseline: Cohort, candidate: Cohort, *, in_percent: bool) -> float | None:
    before, after = figure.of(baseline), figure.of(candidate)
    if before is None or after is None:
        return None
    harm = figure.harm(after - before)
    if in_percent and harm:
        # A rise from nothing has no percentage, and fails as a gate without a value does.
        return round(harm / before * 100, 6) if before else None
    return round(harm, 6)
