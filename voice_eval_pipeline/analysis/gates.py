"""Gates on a run's own figures: each cohort's value against its limit."""

from collections.abc import Iterable, Iterator, Mapping

from voice_eval_pipeline.agents.interface import Agent
from voice_eval_pipeline.analysis.expectations import has_expectations
from voice_eval_pipeline.metrics.figures import FIGURES
from voice_eval_pipeline.metrics.metric import Metric, Quality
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
    FIGURE_BY_REGRESSION_KEY,
    VERSION_1_GATES,
    stated,
)

LimitByKey = Mapping[str, float | None]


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
    return all(result.is_complete for result in results)


def is_judged(metric: Metric) -> bool:
    return isinstance(metric, Quality) and metric.compute is None


def is_of_expectations(metric: Metric) -> bool:
    return "expect" in metric.against


def expectations_failed(gates: Iterable[Gate]) -> bool:
    """Whether a limit on expectations is among the gates that failed."""
    failed = (FIGURES.get(gate.figure or "") for gate in gates if gate.status == "failed")
    return any(figure and is_of_expectations(figure.metric) for figure in failed)


def apply_gates(file: SuiteFile, aggregates: Aggregates, *, subset: bool = False) -> list[Gate]:
    """The suite's and the judge's limits, held against the first variant on the clean line."""
    main, limits = aggregates.combinations[0], file.suite.gates
    scope = Scope(main.variant, main.condition)
    gates = list(_gates(_defaults(main.suite) | stated(limits), main.suite, scope))
    for language, cohort in main.by_language.items():
        own = stated(limits.each_language) | stated(limits.by_language.get(language))
        gates += _gates(own, cohort, scope._replace(language=language))
    for tag, cohort in aggregates.by_tag.items():
        gates += _gates(stated(limits.by_tag.get(tag)), cohort, scope._replace(tag=tag))
    for gate in _gates(_judge_limits(file), main.suite, scope):
        gate.kind = "judge"
        gates.append(gate)
    return gates


def _defaults(cohort: Cohort) -> dict[str, float | None]:
    """The default limits that some turn put to the test. Version 1's six are listed even when skipped."""

    def applies(key: str) -> bool:
        figure = FIGURE_BY_KEY[key]
        if not cohort.success_count:
            return key in VERSION_1_GATES
        needed = (figure, FIGURES[getattr(figure.metric, "gate_with", None) or figure.name])
        return all(each.of(cohort) is not None for each in needed)

    return dict.fromkeys(VERSION_1_GATES) | {k: limit for k, limit in DEFAULT_LIMITS.items() if applies(k)}


def _judge_limits(file: SuiteFile) -> LimitByKey:
    keys = ("min_intent_accuracy", "min_entity_score")
    return {key: limit for key in keys if (limit := getattr(file.suite.judge, key, None)) is not None}


def _gates(limits: LimitByKey, cohort: Cohort, scope: Scope) -> Iterator[Gate]:
    for key, threshold in limits.items():
        figure = FIGURE_BY_KEY[key]
        actual = figure.of(cohort)
        direction: Direction = "min" if figure.higher_is_better else "max"
        yield Gate(
            name=figure.label + scope.suffix(),
            status=gate_status(actual, threshold, direction),
            direction=direction,
            threshold=threshold,
            actual=actual,
            unit=figure.unit,
            figure=figure.name,
            **scope._asdict(),
        )


def limits_without_a_figure(agent: Agent) -> Iterator[str]:
    """A warning, before anything is spent, for each limit on a figure that the suite cannot have."""
    suite, gates = agent.file.suite, agent.file.suite.gates
    sections = (gates, gates.each_language, *gates.by_language.values(), *gates.by_tag.values())
    limits = [(FIGURE_BY_KEY[key], limit) for each in sections for key, limit in stated(each).items()]
    limits += ((FIGURE_BY_REGRESSION_KEY[key], limit) for key, limit in suite.regression.limits.items())
    for figure in dict.fromkeys(figure for figure, limit in limits if limit is not None):
        problem = f"the limit on {figure.name} cannot be met: that figure needs"
        if is_judged(figure.metric) and not (suite.judge and suite.output.include_transcripts):
            yield f"{problem} a judge, and output.include_transcripts"
        elif is_of_expectations(figure.metric) and not has_expectations(suite):
            yield f"{problem} an expectation that the run can check"


def ungated_failures(gates: list[Gate], aggregates: Aggregates) -> Iterator[str]:
    """A line for each other variant or line that is past a limit which the gated one keeps."""
    for other in aggregates.by_combination or ():
        past = []
        for gate in gates:
            if gate.status != "passed" or gate.tag or gate.figure not in FIGURES:
                continue
            cohort = other.by_language.get(gate.language) if gate.language else other.suite
            value = FIGURES[gate.figure].of(cohort) if cohort else None
            if value is not None and gate_status(value, gate.threshold, gate.direction) == "failed":
                past.append(gate.name)
        if past:
            yield f"{other.variant} on the {other.condition} line is past the limit on {', '.join(past)}"
