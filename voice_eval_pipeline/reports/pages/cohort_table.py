"""Cohorts against figures: the table that shows a broken language behind a healthy mean."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Literal

from voice_eval_pipeline.analysis.gates import gate_status
from voice_eval_pipeline.metrics.figures import FIGURES, headline_figures
from voice_eval_pipeline.metrics.metric import Figure
from voice_eval_pipeline.records.report import Cohort, Difference, Gate
from voice_eval_pipeline.reports.gate_lines import figure_of
from voice_eval_pipeline.reports.readings import Alarm, FigureReading, read

MAX_ROWS = 30

CohortKind = Literal["language", "tag"]
# Against the baseline, by figure name.
Changes = Mapping[str, Difference]


@dataclass(frozen=True, slots=True)
class CohortRow:
    name: str
    cohort: Cohort
    readings: list[FigureReading]


@dataclass(frozen=True, slots=True)
class CohortTable:
    figures: list[Figure]
    rows: list[CohortRow]
    row_count: int
    # Each column's largest value, for its bars.
    largest: list[float]
    alarms: set[Alarm]
    has_worse: bool
    has_few_samples: bool


def headline_readings(suite: Cohort, gates: Sequence[Gate], changes: Changes) -> list[FigureReading]:
    failed = {
        figure_of(gate) for gate in gates if gate.status == "failed" and not (gate.language or gate.tag)
    }
    return [
        read(figure, suite, "failed" if figure in failed else "", changes.get(figure.name))
        for figure in headline_figures(suite)
    ]


def cohort_table(
    kind: CohortKind,
    cohorts: Mapping[str, Cohort],
    suite: Cohort,
    gates: Sequence[Gate],
    changes: Mapping[str, Changes],
) -> CohortTable:
    """In the report's order while all fit; otherwise those with alarms, then those with the most errors."""
    figures = headline_figures(suite)
    gates = [gate for gate in gates if gate.status != "skipped"]
    limits = {figure_of(gate): gate for gate in gates if not (gate.language or gate.tag)}
    own = {(getattr(gate, kind), figure_of(gate)): gate for gate in gates if getattr(gate, kind)}
    names = list(cohorts)
    if len(names) > MAX_ROWS:
        failing = {name for (name, _), gate in own.items() if gate.status == "failed"}
        failing |= {name for name in changes if any(c.verdict == "worse" for c in changes[name].values())}
        wer = FIGURES["normalized_wer"]
        names.sort(key=lambda n: (n not in failing, cohorts[n].success_rate, -(wer.of(cohorts[n]) or 0)))

    def reading(name: str, figure: Figure) -> FigureReading:
        alarm: Alarm
        if gate := own.get((name, figure)):
            alarm = "failed" if gate.status == "failed" else ""
        else:
            alarm = "past" if _is_past(figure.of(cohorts[name]), limits.get(figure)) else ""
        return read(figure, cohorts[name], alarm, changes.get(name, {}).get(figure.name))

    rows = [CohortRow(name, cohorts[name], [reading(name, f) for f in figures]) for name in names[:MAX_ROWS]]
    readings = [each for row in rows for each in row.readings]
    return CohortTable(
        figures=figures,
        rows=rows,
        row_count=len(names),
        largest=[max((row.readings[n].value or 0 for row in rows), default=0) for n in range(len(figures))],
        alarms={each.alarm for each in readings},
        has_worse=any(each.is_worse for each in readings),
        has_few_samples=any(each.few_samples for each in readings),
    )


def _is_past(value: float | None, gate: Gate | None) -> bool:
    return bool(gate and value is not None and gate_status(value, gate.threshold, gate.direction) == "failed")
