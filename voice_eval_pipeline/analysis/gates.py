"""Gates on a run's own figures: each cohort's value against its limit."""

from collections.abc import Iterable, Iterator, Mapping, Sequence

from voice_eval_pipeline.analysis.aggregates import too_few_timings
from voice_eval_pipeline.metrics.figures import FIGURES
from voice_eval_pipeline.metrics.metric import Figure
from voice_eval_pipeline.records.report import (
    Aggregates,
    Cohort,
    Direction,
    Gate,
    GateStatus,
    Mode,
    Scope,
    Status,
)
from voice_eval_pipeline.records.result import Result
from voice_eval_pipeline.suite.file import SuiteFile
from voice_eval_pipeline.suite.limits import (
    DEFAULT_LIMITS,
    FIGURE_BY_KEY,
    VERSION_1_GATES,
    Gates,
    stated,
    stated_for,
)


def gate_status(value: float | None, limit: float | None, direction: str = "max") -> GateStatus:
    """A limit without a value fails, and a value exactly at its limit passes."""
    if limit is None:
        return "skipped"
    within = value is not None and (value <= limit if direction == "max" else value >= limit)
    return "passed" if within else "failed"


def overall_status(gates: Iterable[Gate]) -> Status:
    return "failed" if any(gate.status == "failed" for gate in gates) else "passed"


def is_complete(mode: Mode, aggregates: Aggregates, results: Iterable[Result]) -> bool:
    """Whether the run measured and checked all that it was asked to."""
    return all(result.is_complete for result in results) and not too_few_timings(mode, aggregates)


def failing_expectations(gates: Iterable[Gate]) -> set[Scope]:
    """The variants and lines in which a limit on expectations failed."""
    failed = ((gate, FIGURES.get(gate.figure or "")) for gate in gates if gate.status == "failed")
    return {
        gate.scope.combination for gate, figure in failed if figure and figure.metric.needs == "expectations"
    }


def apply_gates(file: SuiteFile, aggregates: Aggregates, *, subset: bool = False) -> list[Gate]:
    """Holds every variant on every line to the suite's and the judge's limits.

    In a `subset` of the suite's cases, a limit that none of them can put to the test is skipped.
    """
    gates = []
    for place, each in enumerate(aggregates.combinations):
        own = file.variants[each.variant].gates, file.conditions[each.condition].gates
        sections = [section for section in (file.suite.gates, *own) if section]
        for scope, cohort in each.cohorts().items():
            whole = scope == scope.combination
            limits: dict[str, float | None] = dict.fromkeys(VERSION_1_GATES if whole else ())
            if each.gated:
                limits |= _defaults(cohort) if whole else {}
                limits |= _hidden_failures(cohort, each.suite, sections) if scope.language else {}
                limits |= stated_for(scope, sections)
                limits |= _coverage_limits(limits, cohort)
            made = [_gate(key, limit, cohort, scope, subset=subset) for key, limit in limits.items()]
            if each.gated and whole:
                made += _judge_gates(file, cohort, scope, subset=subset)
            for gate in made:
                gate.name += scope.suffix(with_combination=place > 0)
            gates += made
    return gates


def _defaults(cohort: Cohort) -> dict[str, float | None]:
    """The default limits that some turn put to the test. Version 1's fail when no turn completed."""

    def applies(key: str) -> bool:
        figure = FIGURE_BY_KEY[key]
        if not cohort.success_count:
            return key in VERSION_1_GATES
        needed = (figure, FIGURES[figure.metric.gate_with or figure.name])
        return all(each.of(cohort) is not None for each in needed)

    return {key: limit for key, limit in DEFAULT_LIMITS.items() if applies(key)}


def _hidden_failures(language: Cohort, suite: Cohort, sections: Sequence[Gates]) -> dict[str, float | None]:
    """The default limits that the suite keeps, but that one language's whole interval is past."""
    replaced = {key for section in sections for key in stated(section)}

    def is_hidden(key: str, limit: float | None) -> bool:
        figure = FIGURE_BY_KEY[key]
        direction, ends = _direction(figure), language.intervals.get(figure.name)
        if key in replaced or not ends or gate_status(figure.of(suite), limit, direction) != "passed":
            return False
        return all(gate_status(end, limit, direction) == "failed" for end in ends)

    return {key: limit for key, limit in _defaults(language).items() if is_hidden(key, limit)}


def _direction(figure: Figure) -> Direction:
    return "min" if figure.higher_is_better else "max"


def _coverage_limits(limits: Mapping[str, float | None], cohort: Cohort) -> dict[str, float]:
    """A limit on the wait for something, such as a greeting, also requires that it came every time."""
    metrics = (FIGURE_BY_KEY[key].metric for key, limit in limits.items() if limit is not None)
    rates = (FIGURES[metric.sampled_by] for metric in metrics if metric.sampled_by)
    return {
        key: 1.0
        for rate in rates
        if rate.of(cohort) is not None and (key := f"min_{rate.name}") not in limits
    }


def _judge_gates(file: SuiteFile, cohort: Cohort, scope: Scope, *, subset: bool) -> Iterator[Gate]:
    """The limits of the `judge` section. They count an unjudged turn as 0, so that it never helps to pass."""
    for key in ("min_intent_accuracy", "min_entity_score"):
        if (limit := getattr(file.suite.judge, key, None)) is None:
            continue
        gate = _gate(key, limit, cohort, scope, subset=subset)
        gate.kind, judged = "judge", FIGURE_BY_KEY[key].summary(cohort)
        if gate.actual is not None and judged:
            share = judged.sample_count / max(cohort.quality["raw_wer"].sample_count, judged.sample_count)
            gate.actual = round(gate.actual * share, 6)
            gate.status = gate_status(gate.actual, limit, "min")
        yield gate


def _gate(key: str, limit: float | None, cohort: Cohort, scope: Scope, *, subset: bool) -> Gate:
    figure = FIGURE_BY_KEY[key]
    actual = figure.of(cohort)
    direction = _direction(figure)
    # Spoilt timings are no fault of the agent. They make a live run incomplete instead.
    is_untested = (subset and cohort.success_count) or (figure.source == "latency_ms" and cohort.spoilt_count)
    # Nor is a cohort in which the simulated caller spoilt every attempt.
    is_void = not (cohort.success_count or cohort.failure_count)
    threshold = None if is_void or (actual is None and is_untested) else limit
    return Gate(
        name=figure.label,
        status=gate_status(actual, threshold, direction),
        direction=direction,
        threshold=threshold,
        actual=actual,
        unit=figure.unit,
        figure=figure.name,
        **scope._asdict(),
    )
