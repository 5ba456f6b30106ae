"""Absolute gates: a cohort's figure against its limit."""

from collections.abc import Iterator

from voice_eval_pipeline.agents.interface import Agent
from voice_eval_pipeline.analysis.expectations import has_expectations
from voice_eval_pipeline.metrics.figures import FIGURES
from voice_eval_pipeline.metrics.metric import Need
from voice_eval_pipeline.records.report import Aggregates, Gate, GateStatus
from voice_eval_pipeline.suite.limits import (
    DEFAULT_LIMITS,
    FIGURE_BY_KEY,
    FIGURE_BY_REGRESSION_KEY,
    VERSION_1_GATES,
    stated,
)

_WHAT_GIVES: dict[Need | None, str] = {
    "call": "an agent to call",
    "expectations": "an expectation that the run can check",
    "judge": "a judge, and output.include_transcripts",
}


def gate_status(value: float | None, limit: float | None, direction: str = "max") -> GateStatus:
    """A limit without a value fails, and a value exactly at its limit passes."""
    if limit is None:
        return "skipped"
    return (
        "passed"
        if value is not None and (value <= limit if direction == "max" else value >= limit)
        else "failed"
    )


def needs_met(agent: Agent) -> set[Need | None]:
    """What the suite has, of all that a metric may need."""
    file = agent.file
    met: dict[Need | None, object] = {
        None: True,
        **dict.fromkeys(agent.gives(next(iter(file.variants))), True),
        "expectations": has_expectations(file.suite),
        "judge": file.suite.judge,
    }
    return {need for need, has in met.items() if has}


def planned_gates(agent: Agent) -> list[Gate]:
    """Before anything is measured. A default that has no meaning here is skipped; a stated limit never is."""
    file, gates, met = agent.file, agent.file.suite.gates, needs_met(agent)
    defaults = {key: limit for key, limit in DEFAULT_LIMITS.items() if FIGURE_BY_KEY[key].metric.needs in met}
    planned = list(_gates(dict.fromkeys(VERSION_1_GATES) | defaults | stated(gates)))
    for language in file.languages:
        planned += _gates(
            stated(gates.each_language) | stated(gates.by_language.get(language)), language=language
        )
    for tag, limits in sorted(gates.by_tag.items()):
        planned += _gates(stated(limits), tag=tag)
    return planned


def limits_without_a_figure(agent: Agent) -> Iterator[str]:
    """A warning for each. A regression limit would otherwise first fail on the night after a promotion."""
    suite, met = agent.file.suite, needs_met(agent)
    if not suite.output.include_transcripts:
        # The judge then reads only replies.
        met.discard("judge")
    limited = [FIGURES[gate.figure or ""] for gate in planned_gates(agent) if gate.threshold is not None]
    limited += (
        FIGURE_BY_REGRESSION_KEY[k] for k, limit in suite.regression.limits.items() if limit is not None
    )
    for name, need in {figure.name: figure.metric.needs for figure in limited}.items():
        if need in _WHAT_GIVES and need not in met:
            yield f"the limit on {name} cannot be met: that figure needs {_WHAT_GIVES[need]}"


def apply_gates(agent: Agent, aggregates: Aggregates, *, judged: bool = False) -> list[Gate]:
    """Gates on the judge's figures stay skipped until the turns have been `judged`."""
    gates = planned_gates(agent)
    for gate in gates:
        figure = FIGURES[gate.figure or ""]
        cohort = aggregates.by_language[gate.language] if gate.language else aggregates.suite
        gate.actual = figure.of(aggregates.by_tag[gate.tag] if gate.tag else cohort)
        if judged or not (figure.metric.needs == "judge" and agent.file.suite.judge):
            gate.status = gate_status(gate.actual, gate.threshold, gate.direction)
    return gates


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
            yield (
                f"{other.variant} on the {other.condition} line is past the limit on {', '.join(past)}; "
                "gates judge only the first variant on the clean line"
            )


def _gates(
    limits: dict[str, float | None], language: str | None = None, tag: str | None = None
) -> Iterator[Gate]:
    scope = f" [{language}]" if language else f" [tag {tag}]" if tag else ""
    for key, threshold in limits.items():
        figure = FIGURE_BY_KEY[key]
        yield Gate(
            name=figure.label + scope,
            status="skipped",
            direction="min" if figure.higher_is_better else "max",
            threshold=threshold,
            actual=None,
            figure=figure.name,
            language=language,
            tag=tag,
        )
