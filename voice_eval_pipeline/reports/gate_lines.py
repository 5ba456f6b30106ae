"""Absolute, regression and judge gates in the one form that pages, summaries and JUnit files show."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from voice_eval_pipeline.metrics.figures import FIGURES
from voice_eval_pipeline.metrics.metric import Figure
from voice_eval_pipeline.records.comparison import Comparison, RegressionGate
from voice_eval_pipeline.records.report import Gate, GateStatus, Report
from voice_eval_pipeline.reports.display import clip, show, show_exactly

_BY_LABEL = {figure.label: figure for figure in FIGURES.values()}
_URGENCY = {"failed": 0, "passed": 1, "skipped": 2}


@dataclass(frozen=True, slots=True)
class GateLine:
    name: str
    status: GateStatus
    actual: str
    # With its direction: "≤ 0.250".
    limit: str
    explanation: str
    may_be_noise: bool


def figure_of(gate: Gate) -> Figure | None:
    """Version 1 gates name their figure by its label only."""
    return FIGURES.get(gate.figure) if gate.figure else _BY_LABEL.get(gate.name)


def gate_line(gate: Gate | RegressionGate) -> GateLine:
    unit: str
    if isinstance(gate, Gate):
        figure = figure_of(gate)
        unit = figure.unit if figure else "ratio"
        value, bound, at_most, tag = gate.actual, gate.threshold, gate.direction == "max", gate.tag
    else:
        unit, value, bound, at_most, tag = gate.unit, gate.delta, gate.limit, True, None
    signed = isinstance(gate, RegressionGate)
    actual, limit = show(value, unit, signed=signed), show(bound, unit, signed=signed)
    if value is not None and bound is not None and value != bound and actual == limit:
        # Rounded, a failed gate would read "0.250 is above 0.250".
        actual, limit = show_exactly(value, unit, signed=signed), show_exactly(bound, unit, signed=signed)

    doubt = ""
    if bound is None:
        explanation = "no limit is set"
    elif value is None:
        explanation = f"no value to hold against the limit of {limit}"
    elif value > bound if at_most else value < bound:
        explanation = f"{actual} is {'above' if at_most else 'below'} the limit of {limit}"
        if gate.status == "passed":
            doubt = ", which may be noise"
        elif isinstance(gate, RegressionGate) and gate.may_be_noise:
            doubt = ", but the evidence cannot tell that from noise"
    else:
        explanation = f"{actual} is within the limit of {limit}"
    scope = "".join(f" [{part}]" for part in (gate.language, tag) if part and part not in gate.name)
    sign = "" if bound is None else "≤ " if at_most else "≥ "
    return GateLine(
        clip(gate.name + scope, 160), gate.status, actual, sign + limit, explanation + doubt, bool(doubt)
    )


def gate_lines(gates: Iterable[Gate | RegressionGate]) -> list[GateLine]:
    """Failed gates first, so that a capped list never hides one behind a passed one."""
    return sorted(map(gate_line, gates), key=lambda line: _URGENCY[line.status])


def gate_families(
    report: Report, comparison: Comparison | None, judge_gates: Sequence[Gate]
) -> dict[str, list[GateLine]]:
    families = {
        "run": gate_lines(report.gates),
        "regression": gate_lines(comparison.gates if comparison else ()),
        "judge": gate_lines(judge_gates),
    }
    return {family: lines for family, lines in families.items() if lines}
