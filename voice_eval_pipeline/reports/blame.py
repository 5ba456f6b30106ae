"""Which of a run's languages its failure lies in."""

from collections.abc import Iterator

from voice_eval_pipeline.analysis.aggregates import too_few_timings
from voice_eval_pipeline.analysis.gates import gate_status
from voice_eval_pipeline.records.comparison import Comparison
from voice_eval_pipeline.records.report import Gate, Report, Scope
from voice_eval_pipeline.reports.gate_lines import all_gates, figure_of


def failed_languages(report: Report, comparison: Comparison | None) -> list[str]:
    """Those with an incomplete turn or too few timings, and those behind a failed gate."""
    languages = {row.language for row in report.results if not row.is_complete}
    languages.update(s.language for s in too_few_timings(report.mode, report.aggregates) if s.language)
    # One row of each kind is enough to tell which languages a gate covers.
    kinds = {(row.variant, row.condition, row.language, *row.tags): row for row in report.results}.values()
    for gate in all_gates(report, comparison):
        if gate.status == "failed":
            covered = {row.language for row in kinds if gate.scope.covers(row)}
            # A gate that no language fails alone, such as one on the total cost, is failed by them all.
            languages |= covered.intersection(_past_the_limit(gate, report, comparison)) or covered
    return sorted(languages)


def _past_the_limit(gate: Gate, report: Report, comparison: Comparison | None) -> Iterator[str]:
    """The languages that would fail the gate by themselves."""
    figure, combinations = figure_of(gate), report.aggregates.combinations
    scopes = [Scope(each.variant, each.condition) for each in combinations]
    if figure is None or gate.scope not in scopes:
        return
    if gate.kind != "regression":
        for code, cohort in combinations[scopes.index(gate.scope)].by_language.items():
            if (value := figure.of(cohort)) is not None and _fails(gate, value):
                yield code
    elif comparison and gate.scope == scopes[0]:
        for code, changes in comparison.evidence.by_language.items():
            change = changes.get(figure.name)
            if change is None or change.delta is None:
                continue
            # A limit in percent cannot be held against a difference.
            if change.verdict == "worse" or (gate.unit != "%" and _fails(gate, figure.harm(change.delta))):
                yield code


def _fails(gate: Gate, value: float) -> bool:
    return gate_status(value, gate.threshold, gate.direction) == "failed"
