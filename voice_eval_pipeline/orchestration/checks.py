"""Gates as asset checks. They inform; the core guards the money, and `verdict` fails the run."""

import re
from collections.abc import Iterator, Sequence

import dagster as dg

from voice_eval_pipeline.analysis.gates import planned_gates
from voice_eval_pipeline.records.comparison import RegressionGate
from voice_eval_pipeline.records.plan import Plan
from voice_eval_pipeline.records.report import Gate, Report
from voice_eval_pipeline.reports import reasons
from voice_eval_pipeline.steps.checking import digest
from voice_eval_pipeline.steps.comparing import Compared
from voice_eval_pipeline.steps.judging import Judged
from voice_eval_pipeline.suite.file import SuiteFile

BUDGET = {"within_budget": "The projected cost is within the suite's budget."}
REGRESSION = {"no_regression": "No figure is worse than the baseline's by more than its limit."}
JUDGE = {"judge_gates": "Every row was judged, and the judge's figures are within their limits."}


def report_check_descriptions(file: SuiteFile) -> dict[str, str]:
    gates = (gate for gate in planned_gates(file) if gate.threshold is not None)
    return {
        "complete": "Every requested turn succeeded.",
        "instrument": "The measuring process was punctual enough for its timings to be trusted.",
    } | {_name(gate): f"{gate.name}: {gate.direction} {gate.threshold:g}" for gate in gates}


def budget_check(plan: Plan) -> dg.AssetCheckResult:
    figures = {"projected_inr": plan.projected_cost.total_inr, "budget_inr": plan.budget_inr}
    return dg.AssetCheckResult(check_name="within_budget", passed=plan.within_budget, metadata=figures)


def report_checks(loaded: SuiteFile, report: Report) -> Iterator[dg.AssetCheckResult]:
    """One result for each check of the suite as it was loaded, which may have been edited since."""
    yield _result("complete", list(reasons.failed_turns(report)))
    instrument = report.instrument
    yield dg.AssetCheckResult(
        check_name="instrument",
        passed=instrument is None or instrument.trustworthy,
        severity=dg.AssetCheckSeverity.WARN,
        metadata={name: getattr(instrument, name) for name in instrument.__struct_fields__}
        if instrument
        else {},
    )
    gates = {_name(gate): gate for gate in report.gates}
    for name in (_name(gate) for gate in planned_gates(loaded) if gate.threshold is not None):
        gate = gates.get(name)
        yield dg.AssetCheckResult(
            check_name=name,
            passed=gate is None or gate.status != "failed",
            description=reasons.describe_gate(gate) if gate else "The suite no longer has this gate.",
            metadata={"actual": gate.actual, "limit": gate.threshold} if gate else {},
        )


def regression_check(compared: Compared) -> dg.AssetCheckResult:
    if compared.comparison:
        return _result("no_regression", _failed(compared.comparison.gates))
    return _result(
        "no_regression", [compared.refusal] if compared.refusal else [], "There is no baseline yet."
    )


def judge_check(judged: Judged) -> dg.AssetCheckResult:
    if summary := judged.summary:
        return _result(
            "judge_gates", _failed(summary.gates) + ([] if summary.complete else ["rows are unjudged"])
        )
    return _result("judge_gates", [judged.refusal or "nothing was judged"])


def _result(name: str, faults: list[str], otherwise: str | None = None) -> dg.AssetCheckResult:
    return dg.AssetCheckResult(check_name=name, passed=not faults, description="\n".join(faults) or otherwise)


def _failed(gates: Sequence[Gate | RegressionGate]) -> list[str]:
    return [reasons.describe_gate(gate) for gate in gates if gate.status == "failed"]


def _name(gate: Gate) -> str:
    """A tag may be any text, so one that is no plain word is told apart by its digest."""
    scope = f"tag_{gate.tag}" if gate.tag else (gate.language or "").replace("-", "_")
    if not re.fullmatch(r"\w{0,60}", scope, re.ASCII):
        scope = f"{re.sub(r'[^A-Za-z0-9]+', '_', scope)[:40].strip('_')}_{digest(scope)[:6]}"
    return "__".join(filter(None, (f"{gate.direction}_{gate.figure}", scope)))
