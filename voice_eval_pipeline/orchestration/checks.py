"""Gates as asset checks. They inform; the core guards the money, and `verdict` fails the run."""

from collections.abc import Iterable, Iterator, Sequence

import dagster as dg
from msgspec.structs import asdict

from voice_eval_pipeline.analysis.gates import is_judged
from voice_eval_pipeline.metrics.figures import FIGURES
from voice_eval_pipeline.records.plan import Plan
from voice_eval_pipeline.records.report import Gate, Report
from voice_eval_pipeline.reports import reasons
from voice_eval_pipeline.reports.ci_files import markdown_table, markdown_text
from voice_eval_pipeline.reports.gate_lines import describe_gate, gate_lines
from voice_eval_pipeline.steps.comparing import Compared
from voice_eval_pipeline.steps.judging import Judged

MAX_GATES = 200
RAN_LATE = "The measuring process ran late, so timings may be too long. Lower execution.concurrency."

BUDGET = {"within_budget": "The projected cost is within the suite's budget."}
REGRESSION = {"no_regression": "No figure is worse than the baseline's by more than its limit."}
JUDGE = {"judge_gates": "Every row was judged, and the judge's figures are within their limits."}
# The gates share one check, so that adding or deleting one needs no reload.
REPORT = {
    "complete": "Every requested turn succeeded.",
    "instrument": "The measuring process kept time well enough for its timings to be trusted.",
    "gates": "Every figure is within the suite's limits.",
}


def budget_check(plan: Plan) -> dg.AssetCheckResult:
    figures = {"projected_inr": plan.projected_cost.total_inr, "budget_inr": plan.budget_inr}
    return dg.AssetCheckResult(check_name="within_budget", passed=plan.within_budget, metadata=figures)


def report_checks(report: Report) -> Iterator[dg.AssetCheckResult]:
    yield _result("complete", list(reasons.failed_turns(report)))
    instrument = report.instrument
    late = instrument is not None and not instrument.trustworthy
    yield dg.AssetCheckResult(
        check_name="instrument",
        passed=not late,
        severity=dg.AssetCheckSeverity.WARN,
        description=RAN_LATE if late else None,
        metadata=asdict(instrument) if instrument else {},
    )
    lines = gate_lines(report.gates)[:MAX_GATES]
    rows = [[markdown_text(line.name), line.actual, line.limit, line.status] for line in lines]
    table = dg.MetadataValue.md(markdown_table(["Gate", "Actual", "Limit", "Status"], rows))
    yield _result(
        "gates",
        _failed([each for each in report.gates if not is_judged(FIGURES[each.figure or ""].metric)]),
        gates=table,
    )


def regression_check(compared: Compared) -> dg.AssetCheckResult:
    if comparison := compared.comparison:
        return _result("no_regression", _failed(comparison.gates), reasons.worsened(comparison))
    if compared.refusal:
        return _result("no_regression", [compared.refusal])
    return _result("no_regression", [], ["There is no baseline yet."])


def judge_check(judged: Judged, report: Report) -> dg.AssetCheckResult:
    """With the suite's gates on the judge's figures, which the `gates` check came too early for."""
    if not (summary := judged.summary):
        return _result("judge_gates", [judged.refusal or "nothing was judged"])
    late = [gate for gate in report.gates if is_judged(FIGURES[gate.figure or ""].metric)]
    unjudged = [] if summary.complete else ["rows are unjudged"]
    return _result("judge_gates", _failed(late) + unjudged)


def _result(
    name: str, faults: list[str], notes: Iterable[str] = (), **metadata: dg.MetadataValue
) -> dg.AssetCheckResult:
    description = "\n".join([*faults, *notes]) or None
    return dg.AssetCheckResult(check_name=name, passed=not faults, description=description, metadata=metadata)


def _failed(gates: Sequence[Gate]) -> list[str]:
    return [describe_gate(gate) for gate in gates if gate.status == "failed"]
