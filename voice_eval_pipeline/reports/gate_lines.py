"""A gate in words, as pages, summaries, JUnit files and the terminal show it."""

from collections.abc import Iterable
from dataclasses import dataclass

from voice_eval_pipeline.analysis.gates import gate_status
from voice_eval_pipeline.metrics.figures import FIGURES
from voice_eval_pipeline.metrics.metric import Figure
from voice_eval_pipeline.records.comparison import Comparison
from voice_eval_pipeline.records.report import Gate, GateKind, GateStatus, Report
from voice_eval_pipeline.reports.display import clip, show, show_exactly

_BY_LABEL = {figure.label: figure for figure in FIGURES.values()}
_URGENCY = {"failed": 0, "passed": 1, "skipped": 2}


@dataclass(frozen=True, slots=True)
class GateLine:
    name: str
    kind: GateKind
    status: GateStatus
    actual: str
    # With its direction: "≤ 0.250".
    limit: str
    explanation: str
    may_be_noise: bool


def figure_of(gate: Gate) -> Figure | None:
    """Version 1 gates name their figure by its label only."""
    return FIGURES.get(gate.figure) if gate.figure else _BY_LABEL.get(gate.name)


def is_past(gate: Gate | None, value: float | None) -> bool:
    """Whether another value, such as one language's or one turn's, would fail the gate."""
    return bool(gate and value is not None and gate_status(value, gate.threshold, gate.direction) == "failed")


def gate_line(gate: Gate) -> GateLine:
    figure, value, bound, signed = figure_of(gate), gate.actual, gate.threshold, gate.kind == "regression"
    unit, at_most = gate.unit or (figure.unit if figure else "ratio"), gate.direction == "max"
    actual, limit = show(value, unit, signed=signed), show(bound, unit, signed=signed)
    if value is not None and bound is not None and value != bound and actual == limit:
        # Rounded, a failed gate would read "0.250 is above 0.250".
        actual, limit = show_exactly(value, unit, signed=signed), show_exactly(bound, unit, signed=signed)

    doubt = ""
    if bound is None:
        explanation = "no limit is set"
    elif value is None and signed and (figure is None or figure.statistic != "sum"):
        explanation = "there is nothing to compare; if that is meant, promote a new baseline"
    elif value is None:
        explanation = f"no value to hold against the limit of {limit}"
    elif value > bound if at_most else value < bound:
        explanation = f"{actual} is {'above' if at_most else 'below'} the limit of {limit}"
        if gate.status == "passed":
            doubt = ", which may be noise"
        elif gate.may_be_noise:
            doubt = ", but the evidence cannot tell that from noise"
    else:
        explanation = f"{actual} is within the limit of {limit}"
    label = gate.name.removesuffix(gate.scope.suffix()).removesuffix(
        gate.scope.suffix(with_combination=False)
    )
    name = clip(label + gate.scope.suffix(), 200)
    sign = "" if bound is None else "≤ " if at_most else "≥ "
    return GateLine(name, gate.kind, gate.status, actual, sign + limit, explanation + doubt, bool(doubt))


def describe_gate(gate: Gate) -> str:
    line = gate_line(gate)
    return f"{line.name}: {line.explanation}"


def gate_lines(gates: Iterable[Gate]) -> list[GateLine]:
    """Failed gates first, so that a capped list never hides one behind a passed one."""
    return sorted(map(gate_line, gates), key=lambda line: _URGENCY[line.status])


def all_gates(report: Report, comparison: Comparison | None) -> list[Gate]:
    return [*report.gates, *(comparison.gates if comparison else ())]
