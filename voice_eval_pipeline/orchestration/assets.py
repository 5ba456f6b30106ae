"""A suite's assets, from its file to its verdict. Each connects Dagster to one function of `steps/`."""

from datetime import timedelta

import dagster as dg

from voice_eval_pipeline.analysis.frame import RESULT_SCHEMA
from voice_eval_pipeline.errors import ExitCode, VoiceEvalError
from voice_eval_pipeline.orchestration import checks, metadata
from voice_eval_pipeline.orchestration.backfills import left_to_another_run
from voice_eval_pipeline.orchestration.graph import Results, SuiteGraph
from voice_eval_pipeline.orchestration.outcomes import failure
from voice_eval_pipeline.orchestration.resources import RunResource
from voice_eval_pipeline.records.history import HistoryRow
from voice_eval_pipeline.records.tables import schema_of
from voice_eval_pipeline.records.turn import Turn
from voice_eval_pipeline.reports.exports import LLM_INTENT_ENTITY, LLM_WER
from voice_eval_pipeline.steps import capturing, comparing, judging, planning, reporting, scoring
from voice_eval_pipeline.steps.history import history as add_to_history
from voice_eval_pipeline.steps.verdict import verdict as decide
from voice_eval_pipeline.suite.file import SuiteFile


def measuring_assets(graph: SuiteGraph) -> list[dg.AssetsDefinition]:
    loaded, path = graph.file, graph.file.path

    @graph.asset(kinds={"yaml"})
    def suite_config(_: dg.AssetExecutionContext, runs: RunResource) -> Results:
        """The suite file, with its audio and fixture checked."""
        yield dg.MaterializeResult(metadata=metadata.of_suite(runs.checked(path)))

    @graph.asset("suite_config", checks=checks.BUDGET, kinds={"python"})
    def budget_projection(_: dg.AssetExecutionContext, runs: RunResource) -> Results:
        """The most that the suite should cost. Over budget, it fails."""
        plan = planning.budget_projection(runs.checked(path))
        yield checks.budget_check(plan)
        planning.require_within_budget(plan)
        yield dg.MaterializeResult(metadata=metadata.of_plan(plan))

    @graph.asset(
        "budget_projection",
        partitions_def=graph.languages,
        pool=_pool(loaded),
        kinds={"parquet"},
        metadata=metadata.of_schema(schema_of(Turn)),
    )
    def raw_stage_timings(context: dg.AssetExecutionContext, runs: RunResource) -> Results:
        """One row per turn: its timestamped events, usage and errors. A live suite pays here."""
        run, request, languages = runs.measuring(path), runs.request(path), list(context.partition_keys)
        _refuse_stale_definitions(loaded, run.file)
        carried = [code for code in run.file.languages if code not in {*languages, *request.languages}]
        if carried and request.wants_report:
            # Text that is past its time may be gone by when the report needs it.
            runs.expire_private()
            run.sources(carried)
        capturing.raw_stage_timings(run, languages, runs.progress)
        for capture in map(run.batch.capture, languages):
            facts = metadata.of_partition(capture.timings(["error"]), capture.timings_path)
            context.add_asset_metadata(facts, partition_key=capture.language)
        yield dg.MaterializeResult(metadata={"run": run.batch.id, "mode": run.file.suite.mode})

    @graph.asset(
        "raw_stage_timings",
        partitions_def=graph.languages,
        kinds={"parquet"},
        metadata=metadata.of_schema(RESULT_SCHEMA),
    )
    def case_records(context: dg.AssetExecutionContext, runs: RunResource) -> Results:
        """One row per turn: its error rates, latencies and cost. Scoring again costs nothing."""
        _refuse_stale_definitions(loaded, runs.checked(path).file)
        languages = list(context.partition_keys)
        run = runs.deriving(path, languages)
        for language, source in run.sources(languages).items():
            facts = metadata.of_partition(scoring.case_records(run, source), source.capture.records_path)
            context.add_asset_metadata(facts, partition_key=language)
        yield dg.MaterializeResult(metadata={"run": run.batch.id})

    return [suite_config, budget_projection, raw_stage_timings, case_records]


def _pool(file: SuiteFile) -> str | None:
    return file.vendor.name.lower() if file.suite.mode == "live" else None


def _refuse_stale_definitions(loaded: SuiteFile, current: SuiteFile) -> None:
    """Partitions, the pool and the judge's asset are fixed when the definitions load."""
    before, now = ((file.languages, _pool(file), bool(file.suite.judge)) for file in (loaded, current))
    if before != now:
        raise VoiceEvalError(
            f"{current.path}: its languages, mode, provider or judge have changed; reload the definitions"
        )


EXPORTS = {"llm_wer_export": LLM_WER, "llm_intent_entity_export": LLM_INTENT_ENTITY}


def reporting_assets(graph: SuiteGraph) -> list[dg.AssetsDefinition]:
    loaded, path = graph.file, graph.file.path
    judged = ["judgments"] if loaded.suite.judge else []
    freshness = dg.FreshnessPolicy.time_window(timedelta(hours=loaded.suite.automation.stale_after_hours))

    @graph.asset("case_records", output_required=False, kinds={"pandas"})
    def aggregates(context: dg.AssetExecutionContext, runs: RunResource) -> Results:
        """Every figure, with its interval, for the suite, each language and each tag."""
        run = runs.deriving(path)
        if reason := left_to_another_run(context.instance, context.run, runs.request(path), run.batch):
            context.log.info(reason)
            return
        figures = scoring.aggregates(run).aggregates
        yield dg.MaterializeResult(metadata=metadata.of_figures(figures) | metadata.of_cohorts(figures))

    @graph.asset(
        "aggregates",
        checks=checks.report_check_descriptions(loaded),
        freshness_policy=freshness,
        kinds={"json", "html"},
    )
    def report(_: dg.AssetExecutionContext, runs: RunResource) -> Results:
        """The gated report, as JSON and as a page."""
        run = runs.deriving(path)
        # Aggregated again, since the stored figures may be older than the suite's references.
        made = reporting.report(run, scoring.aggregates(run))
        facts: metadata.Metadata = {
            "report": metadata.of_path(run.artifacts.shown(reporting.REPORT_HTML)),
            "json": metadata.of_path(run.artifacts.shown(reporting.REPORT_JSON)),
            "run": run.batch.id,
            "mode": made.mode,
            "gate_status": made.gate_status,
            "ledger_inr": float(made.spend.ledger_inr) if made.spend else None,
        }
        yield dg.MaterializeResult(
            metadata=facts | metadata.of_figures(made.aggregates),
            check_results=list(checks.report_checks(loaded, made)),
        )

    def export_asset(name: str) -> dg.AssetsDefinition:
        @graph.asset("report", name=name, kinds={"json"})
        def export(_: dg.AssetExecutionContext, runs: RunResource) -> Results:
            """One line per successful turn, for an LLM judge. Its text is redacted unless included."""
            run = runs.deriving(path)
            written = reporting.export(run, reporting.stored_report(run), EXPORTS[name])
            yield dg.MaterializeResult(metadata={"path": metadata.of_path(written)})

        return export

    @graph.asset("report", checks=checks.REGRESSION, kinds={"json", "html"})
    def comparison(_: dg.AssetExecutionContext, runs: RunResource) -> Results:
        """This run against the suite's baseline, if one has been promoted."""
        run = runs.deriving(path)
        compared = comparing.comparison(run, reporting.stored_report(run))
        facts: metadata.Metadata = {}
        if found := compared.comparison:
            facts = {f"{name}_change": change.delta for name, change in found.evidence.suite.items()}
            facts["comparison"] = metadata.of_path(run.artifacts.shown("comparison.html"))
        yield dg.MaterializeResult(metadata=facts, check_results=[checks.regression_check(compared)])

    @graph.asset(*EXPORTS, checks=checks.JUDGE, kinds={"csv"})
    def judgments(_: dg.AssetExecutionContext, runs: RunResource) -> Results:
        """One row per turn: whether an LLM finds that the caller's intent and entities survived."""
        run = runs.deriving(path)
        if not run.file.suite.judge:
            raise VoiceEvalError(f"{path}: no longer has a judge; reload the definitions")
        found = judging.judgments(run, reporting.stored_report(run), run.file.suite.judge)
        facts: metadata.Metadata = {"path": metadata.of_path(run.artifacts.shown("judge"))}
        if summary := found.summary:
            facts |= {"intent_accuracy": summary.intent_accuracy, "entity_score": summary.entity_metrics.mean}
        yield dg.MaterializeResult(metadata=facts, check_results=[checks.judge_check(found)])

    @graph.asset(
        "report", *judged, kinds={"parquet", "html"}, metadata=metadata.of_schema(schema_of(HistoryRow))
    )
    def history(_: dg.AssetExecutionContext, runs: RunResource) -> Results:
        """One row per run, cohort and figure, and a trend page for each language."""
        run = runs.deriving(path)
        added = add_to_history(run, reporting.stored_report(run), judging.stored_judgments(run))
        trends = {f"trend {cohort}": metadata.of_path(page) for cohort, page in added.trends.items()}
        table = metadata.of_path(run.batch.store.history)
        yield dg.MaterializeResult(metadata={"rows_added": added.rows_added, "path": table, **trends})

    @graph.asset(*EXPORTS, "comparison", "history")
    def verdict(_: dg.AssetExecutionContext, runs: RunResource) -> Results:
        """Fails the run, once every artifact is written, if a gate failed or a turn is missing."""
        run = runs.deriving(path)
        made = reporting.stored_report(run)
        outcome = decide(run, made, comparing.stored_comparison(run, made), judging.stored_judgments(run))
        if outcome.exit_code != ExitCode.PASSED:
            raise failure(outcome)
        summary = (run.artifacts.folder / "summary.md").read_text("utf-8")
        yield dg.MaterializeResult(metadata={"summary": dg.MetadataValue.md(summary)})

    assets = [aggregates, report, *map(export_asset, EXPORTS), comparison, history, verdict]
    return [*assets, judgments] if judged else assets
