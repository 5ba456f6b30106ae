"""What the UI shows for each materialization. Numbers are plotted over time."""

import dagster as dg
import pyarrow as pa
import pyarrow.compute as pc

from voice_eval_pipeline.metrics.figures import headline_figures
from voice_eval_pipeline.records.digests import keyed
from voice_eval_pipeline.records.plan import Plan
from voice_eval_pipeline.records.report import Aggregates
from voice_eval_pipeline.reports.ci_files import markdown_table, markdown_text
from voice_eval_pipeline.reports.display import short_label, show
from voice_eval_pipeline.reports.server import link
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
