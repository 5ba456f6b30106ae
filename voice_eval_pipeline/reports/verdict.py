"""How a run ended, and which of its languages a failure lies in."""

from collections.abc import Iterator, Sequence

from voice_eval_pipeline.analysis.aggregates import too_few_timings
from voice_eval_pipeline.analysis.gates import failing_expectations
from voice_eval_pipeline.errors import ExitCode
from voice_eval_pipeline.faults import Kind
from voice_eval_pipeline.records.comparison import Comparison
from voice_eval_pipeline.records.outcome import Cause, Outcome
from voice_eval_pipeline.records.report import Gate, Report, Scope
from voice_eval_pipeline.reports import reasons
from voice_eval_pipeline.reports.gate_lines import all_gates, figure_of, is_past


def decide(
    report: Report,
    comparison: Comparison | None = None,
    *,
    missing: Sequence[str] = (),
    over_budget: bool = False,
    baseline_refusal: str | None = None,
) -> Outcome:
    """The run's verdict. `missing` is what the judge left undone, and `over_budget` if it lacked money."""
    rows, failing = report.results, failing_expectations(report.gates)
    unmeasured = [
        *reasons.failed_turns(report),
        *reasons.untranscribed_turns(rows),
        *reasons.spoilt_timings(report),
    ]
    missing = [*unmeasured, *reasons.unchecked_expectations(rows), *missing]
    failed = [
        *reasons.failed_gates(report),
        *reasons.failed_expectations(r for r in rows if failing and Scope.of(r) in failing),
    ]
    failed += reasons.failed_regressions(comparison) if comparison else ()
    unusable = [f"the baseline cannot be used: {baseline_refusal}"] if baseline_refusal else []

    cause: Cause = "regression" if failed else "invalid" if unusable else "passed"
    code = ExitCode.PASSED if cause == "passed" else ExitCode.GATE_FAILED
    if missing:
        stopped = over_budget or any(row.error and row.error.type == Kind.BUDGET for row in report.results)
        cause, code = "budget" if stopped else "outage", ExitCode.INCOMPLETE
    outcome = Outcome(cause, code, [*missing, *failed, *unusable], gate_failed=bool(failed or unusable))
    outcome.languages = _failed_languages(report, comparison) if code else []
    if comparison:
        outcome.worse, outcome.warnings = list(reasons.worsened(comparison)), comparison.warnings
        outcome.regressed = list(dict.fromkeys(g.scope for g in comparison.gates if g.status == "failed"))
    return outcome


def _failed_languages(report: Report, comparison: Comparison | None) -> list[str]:
    """The languages with an incomplete turn or too few timings, and those behind a failed gate."""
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
    if figure is None and gate.actual:
        # The gate on newly failed expectations is the only one with a value and no figure.
        yield from (row.language for row in report.results if any(each.failed for each in row.checks))
    if figure is None or gate.scope not in scopes:
        return
    if gate.kind != "regression":
        languages = combinations[scopes.index(gate.scope)].by_language
        yield from (code for code, cohort in languages.items() if is_past(gate, figure.of(cohort)))
    elif comparison and gate.scope == scopes[0]:
        for code, changes in comparison.evidence.by_language.items():
            change = changes.get(figure.name)
            if change is None or change.delta is None:
                continue
            # A limit in percent cannot be held against a difference.
            if change.verdict == "worse" or (gate.unit != "%" and is_past(gate, figure.harm(change.delta))):
                yield code
