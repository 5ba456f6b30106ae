"""What the UI shows for each materialization: metadata, whose numbers it plots, and checks.

The checks only inform. The steps guard the money, and `verdict` fails the run.
"""

from collections.abc import Iterable, Iterator, Sequence

import dagster as dg
import pyarrow as pa
import pyarrow.compute as pc
from msgspec.structs import asdict

from voice_eval_pipeline.metrics.figures import FIGURES, headline_figures
from voice_eval_pipeline.records.digests import keyed
from voice_eval_pipeline.records.report import Aggregates, Gate, Plan, Report
from voice_eval_pipeline.reports import reasons
from voice_eval_pipeline.reports.ci_files import markdown_table, markdown_text
from voice_eval_pipeline.reports.display import short_label, show
from voice_eval_pipeline.reports.gate_lines import describe_gate, gate_lines
from voice_eval_pipeline.reports.server import link
from voice_eval_pipeline.steps.comparison import Compared
from voice_eval_pipeline.steps.report import judged_results
from voice_eval_pipeline.steps.run import Run
from voice_eval_pipeline.steps.suite_config import CheckedSuite
from voice_eval_pipeline.store.files import Location

Metadata = dict[str, dg.MetadataValue | str | int | float | bool | None]
MAX_TAGS = 50


def of_path(path: Location) -> dg.MetadataValue:
    return dg.MetadataValue.path(str(path))


def of_page(run: Run, page: Location) -> dg.MetadataValue:
    return dg.MetadataValue.url(link(run.workspace.root, page))


def plotted(facts: Metadata, *, if_new: bool) -> Metadata:
    """Dagster plots each number at the time of its run, so those of an old measurement go as text."""
    return {
        name: value if if_new or not isinstance(value, float) else f"{value:g}"
        for name, value in facts.items()
    }


def of_suite(checked: CheckedSuite) -> Metadata:
    file = checked.file
    return {
        "path": of_path(file.path),
        "mode": file.suite.mode,
        "cases": len(file.suite.cases),
        "stack": ", ".join(checked.agent.describe(next(iter(file.variants))).values()),
        "fingerprints": dg.MetadataValue.json(
            {code: keyed(each) for code, each in checked.fingerprints.items()}
        ),
    }


def of_plan(plan: Plan) -> Metadata:
    return {
        "projected_inr": float(plan.projected_cost.total_inr),
        "budget_inr": float(plan.budget_inr),
        "planned_turns": plan.planned_runs,
        "warnings": "; ".join(plan.warnings) or "none",
    }


def of_schema(schema: pa.Schema) -> Metadata:
    columns = [dg.TableColumn(field.name, str(field.type)) for field in schema]
    return {"dagster/column_schema": dg.MetadataValue.table_schema(dg.TableSchema(columns))}


def of_partition(table: pa.Table, path: Location) -> Metadata:
    return {
        "dagster/partition_row_count": table.num_rows,
        "failed_turns": pc.count(table["error"]).as_py(),
        "path": of_path(path),
    }


def of_spend(report: Report, reported_before: float | None, on_others: float) -> Metadata:
    """`ledger_inr` is what was spent since the batch's last report, so that a plot counts each rupee once.

    `on_others` was spent to repair carried-over languages, whose own batches get no new report.
    """
    total = report.spend.ledger_inr if report.spend else 0.0
    added = round(total - (reported_before or 0.0) + on_others, 6)
    is_news = reported_before is None or added > 0
    return {"run_total_inr": str(total), "ledger_inr": float(added) if is_news else None}


def of_figures(aggregates: Aggregates) -> Metadata:
    suite = aggregates.suite
    return {figure.name: float(figure.of(suite) or 0) for figure in headline_figures(suite)}


def of_cohorts(aggregates: Aggregates) -> Metadata:
    figures = headline_figures(aggregates.suite)
    tags = [(f"tag {tag}", cohort) for tag, cohort in aggregates.by_tag.items()]
    cohorts = [("suite", aggregates.suite), *aggregates.by_language.items(), *tags[:MAX_TAGS]]
    cohorts += ((f"{each.variant}/{each.condition}", each.suite) for each in aggregates.by_combination or ())
    table = markdown_table(
        ["Cohort", *(short_label(figure.label) for figure in figures)],
        [[markdown_text(name), *(show(f.of(cohort), f.unit) for f in figures)] for name, cohort in cohorts],
    )
    return {"cohorts": dg.MetadataValue.md(table)}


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
    yield _result("gates", _failed([gate for gate in report.gates if not _is_judges(gate)]), gates=table)


def regression_check(compared: Compared) -> dg.AssetCheckResult:
    if comparison := compared.comparison:
        return _result("no_regression", _failed(comparison.gates), reasons.worsened(comparison))
    if compared.refusal:
        return _result("no_regression", [compared.refusal])
    return _result("no_regression", [], ["There is no baseline yet."])


def judge_check(run: Run, report: Report) -> dg.AssetCheckResult:
    gates = [gate for gate in report.gates if _is_judges(gate)]
    unjudged = any(row.value("intent_accuracy") is None for row in judged_results(run, report.results))
    return _result("judge_gates", _failed(gates) + ["rows are unjudged"] * unjudged)


def _result(
    name: str, faults: list[str], notes: Iterable[str] = (), **metadata: dg.MetadataValue
) -> dg.AssetCheckResult:
    description = "\n".join([*faults, *notes]) or None
    return dg.AssetCheckResult(check_name=name, passed=not faults, description=description, metadata=metadata)


def _is_judges(gate: Gate) -> bool:
    return FIGURES[gate.figure or ""].metric.needs == "judge"


def _failed(gates: Sequence[Gate]) -> list[str]:
    return [describe_gate(gate) for gate in gates if gate.status == "failed"]
