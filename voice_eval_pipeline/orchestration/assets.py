"""A suite's assets, from its file to its verdict. Each connects Dagster to one function of `steps/`."""

from collections.abc import Iterator
from contextlib import contextmanager
from datetime import timedelta
from threading import Event, Thread

import dagster as dg

from voice_eval_pipeline.analysis.frame import RESULT_SCHEMA
from voice_eval_pipeline.errors import ExitCode, VoiceEvalError
from voice_eval_pipeline.orchestration import checks, metadata, tags
from voice_eval_pipeline.orchestration.backfills import left_to_another_run
from voice_eval_pipeline.orchestration.graph import AssetResults, SuiteGraph
from voice_eval_pipeline.orchestration.outcomes import failure
from voice_eval_pipeline.orchestration.resources import RunResource, current_report, note_reported_suite
from voice_eval_pipeline.records.outcome import HistoryRow
from voice_eval_pipeline.records.tables import schema_of
from voice_eval_pipeline.records.turn import Turn
from voice_eval_pipeline.reports.exports import LLM_INTENT_ENTITY, LLM_WER
from voice_eval_pipeline.steps import budget_projection as planning
from voice_eval_pipeline.steps import (
    comparing,
    expectations,
    judging,
    reporting,
    scoring,
)
from voice_eval_pipeline.steps import raw_stage_timings as capturing
from voice_eval_pipeline.steps.history import history as add_to_history
from voice_eval_pipeline.steps.raw_stage_timings import Progress
from voice_eval_pipeline.steps.verdict import verdict as decide

EXPORTS = {"llm_wer_export": LLM_WER, "llm_intent_entity_export": LLM_INTENT_ENTITY}
PROGRESS_SECONDS = 15


def measuring_assets(graph: SuiteGraph) -> list[dg.AssetsDefinition]:
    path = graph.path

    @graph.asset(kinds={"yaml"})
    def suite_config(_: dg.AssetExecutionContext, runs: RunResource) -> AssetResults:
        """The suite file, with its audio and fixture checked."""
        yield dg.MaterializeResult(metadata=metadata.of_suite(runs.checked(path)))

    @graph.asset("suite_config", checks=checks.BUDGET, kinds={"python"})
    def budget_projection(_: dg.AssetExecutionContext, runs: RunResource) -> AssetResults:
        """The most that the suite should cost. Over budget, it fails."""
        plan = planning.budget_projection(runs.checked(path))
        yield checks.budget_check(plan)
        planning.require_within_budget(runs.checked(path).file, plan.projected_cost)
        yield dg.MaterializeResult(metadata=metadata.of_plan(plan))

    @graph.asset(
        "budget_projection",
        partitions_def=graph.partitions,
        pool=graph.outline.pool,
        paid=graph.outline.paid,
        freshness_policy=_freshness(graph),
        kinds={"parquet"},
        metadata=metadata.of_schema(schema_of(Turn)),
    )
    def raw_stage_timings(context: dg.AssetExecutionContext, runs: RunResource) -> AssetResults:
        """One row per turn: its timestamped events, usage and errors."""
        run, request, languages = runs.measuring(path), runs.request(graph.key), list(context.partition_keys)
        graph.refuse_stale(run.file)
        if (runs.resume or runs.retry_failed) and run.batch.has_begun:
            # What that run carried over is not paid for now.
            languages = run.batch.asked_for(languages)
        carried = [code for code in run.file.languages if code not in {*languages, *request.languages}]
        if carried and request.wants("report"):
            # Text that is past its time may be gone by when the report needs it.
            runs.expire_private()
            try:
                run.sources(carried)
            except VoiceEvalError as error:
                raise VoiceEvalError(f"{error}, or reload the definitions if they are new") from None
        context.log.info("Measuring %s for %s.", ", ".join(languages), run.batch.id)
        with _logged(context, runs.progress) as progress:
            capturing.raw_stage_timings(run, languages, progress, retry_failed=runs.retry_failed)
        for capture in map(run.batch.capture, languages):
            facts = metadata.of_partition(capture.timings(["error"]), capture.timings_path)
            context.add_asset_metadata(facts, partition_key=capture.language)
        yield dg.MaterializeResult(metadata={"run": run.batch.id, "mode": run.file.suite.mode})

    @graph.asset(
        "raw_stage_timings",
        partitions_def=graph.partitions,
        kinds={"parquet"},
        metadata=metadata.of_schema(RESULT_SCHEMA),
    )
    def case_records(context: dg.AssetExecutionContext, runs: RunResource) -> AssetResults:
        """One row per turn: its error rates, latencies and cost. Scoring again costs nothing."""
        graph.refuse_stale(runs.checked(path).file)
        languages = list(context.partition_keys)
        run = runs.deriving(path, languages)
        for language, source in run.sources(languages).items():
            facts = metadata.of_partition(scoring.case_records(run, source), source.capture.records_path)
            context.add_asset_metadata(facts, partition_key=language)
        request = runs.request(graph.key)
        reports_later = "report" in request.selection and not runs.includes(graph.key, "report")
        if reports_later and request.backfill_id and context.run.parent_run_id:
            context.instance.add_run_tags(context.run.run_id, {tags.REPORT_DUE: "true"})
            context.log.info("This run holds no verdict. Another will follow it, and write the report.")
        yield dg.MaterializeResult(metadata={"run": run.batch.id})

    return [suite_config, budget_projection, raw_stage_timings, case_records]


def _freshness(graph: SuiteGraph) -> dg.FreshnessPolicy:
    return dg.FreshnessPolicy.time_window(timedelta(hours=graph.automation.stale_after_hours))


@contextmanager
def _logged(context: dg.AssetExecutionContext, shown: Progress) -> Iterator[Progress]:
    """From a thread of its own: a log line is a write to Dagster's database, which no turn may wait for."""
    counts, ended = None, Event()

    def note(done: int, total: int) -> None:
        nonlocal counts
        counts = done, total
        shown(done, total)

    def log() -> None:
        while not ended.wait(PROGRESS_SECONDS):
            log_once()
        log_once()

    def log_once() -> None:
        if counts:
            context.log.info("%d of %d turns are done.", *counts)

    (thread := Thread(target=log)).start()
    try:
        yield note
    finally:
        ended.set()
        thread.join()


def reporting_assets(graph: SuiteGraph) -> list[dg.AssetsDefinition]:
    path = graph.path
    judged = ["judgments"] if graph.outline.judged else []

    @graph.asset("case_records", output_required=False, kinds={"pandas"}, paid=graph.outline.judged)
    def aggregates(context: dg.AssetExecutionContext, runs: RunResource) -> AssetResults:
        """Every figure, with its interval, for the suite, each language and each tag."""
        run = runs.deriving(path)
        if reason := left_to_another_run(context.instance, context.run, runs.request(graph.key), run.batch):
            context.log.info(reason)
            return
        expectations.judge_replies(run)
        figures = scoring.aggregates(run).aggregates
        facts = metadata.of_figures(figures) | metadata.of_cohorts(figures)
        yield dg.MaterializeResult(metadata=metadata.plotted(facts, if_new=runs.is_new(run)))

    @graph.asset(
        "aggregates",
        checks=checks.REPORT,
        freshness_policy=_freshness(graph),
        kinds={"json", "html"},
    )
    def report(_: dg.AssetExecutionContext, runs: RunResource) -> AssetResults:
        """The gated report, as JSON and as a page."""
        run = runs.deriving(path)
        is_new = runs.is_new(run)
        # Aggregated again, since the stored figures may be older than the suite's references.
        made = reporting.report(run, scoring.aggregates(run))
        note_reported_suite(run)
        facts: metadata.Metadata = {
            "report": metadata.of_page(run, run.artifacts.folder / reporting.REPORT_HTML),
            "json": metadata.of_path(run.artifacts.folder / reporting.REPORT_JSON),
            "run": run.batch.id,
            "mode": made.mode,
            "gate_status": made.gate_status,
            "ledger_inr": float(made.spend.ledger_inr) if made.spend else None,
        }
        yield dg.MaterializeResult(
            metadata=metadata.plotted(facts | metadata.of_figures(made.aggregates), if_new=is_new),
            check_results=list(checks.report_checks(made)),
        )

    def export_asset(name: str) -> dg.AssetsDefinition:
        @graph.asset("report", name=name, kinds={"json"})
        def export(_: dg.AssetExecutionContext, runs: RunResource) -> AssetResults:
            """For an LLM judge: one line per transcribed turn if transcripts are included, else empty."""
            run = runs.deriving(path)
            reporting.export(run, current_report(run), EXPORTS[name])
            with (written := run.artifacts.folder / EXPORTS[name]).open("rb") as lines:
                count = sum(1 for _ in lines)
            yield dg.MaterializeResult(
                metadata={"path": metadata.of_path(written), "dagster/row_count": count}
            )

        return export

    @graph.asset("report", *judged, checks=checks.REGRESSION, kinds={"json", "html"})
    def comparison(_: dg.AssetExecutionContext, runs: RunResource) -> AssetResults:
        """This run against the suite's baseline, if one has been promoted."""
        run = runs.deriving(path)
        compared = comparing.comparison(run, current_report(run))
        facts: metadata.Metadata = {}
        if found := compared.comparison:
            facts = {f"{name}_change": change.delta for name, change in found.evidence.suite.items()}
            facts["comparison"] = metadata.of_page(run, run.artifacts.folder / "comparison.html")
        facts = metadata.plotted(facts, if_new=runs.is_new(run))
        yield dg.MaterializeResult(metadata=facts, check_results=[checks.regression_check(compared)])

    @graph.asset(*EXPORTS, checks=checks.JUDGE, kinds={"csv"}, paid=True)
    def judgments(_: dg.AssetExecutionContext, runs: RunResource) -> AssetResults:
        """One row per turn: whether an LLM finds that the caller's intent and entities survived."""
        run = runs.deriving(path)
        if not run.file.suite.judge:
            raise VoiceEvalError(f"{path}: no longer has a judge; reload the definitions")
        made = current_report(run)
        found = judging.judgments(run, made, run.file.suite.judge)
        facts: metadata.Metadata = {"path": metadata.of_path(run.artifacts.folder / "judge")}
        if summary := found.summary:
            facts |= {"intent_accuracy": summary.intent_accuracy, "entity_score": summary.entity_metrics.mean}
        facts = metadata.plotted(facts, if_new=runs.is_new(run))
        yield dg.MaterializeResult(metadata=facts, check_results=[checks.judge_check(found, made)])

    @graph.asset(
        "report", *judged, kinds={"parquet", "html"}, metadata=metadata.of_schema(schema_of(HistoryRow))
    )
    def history(_: dg.AssetExecutionContext, runs: RunResource) -> AssetResults:
        """One row per run, cohort and figure, and a trend page for each language."""
        run = runs.deriving(path)
        added = add_to_history(run, current_report(run))
        trends = {f"trend {cohort}": metadata.of_page(run, page) for cohort, page in added.trends.items()}
        table = metadata.of_path(run.batch.store.history)
        yield dg.MaterializeResult(metadata={"rows_added": added.rows_added, "path": table, **trends})

    @graph.asset(*EXPORTS, "comparison", "history")
    def verdict(_: dg.AssetExecutionContext, runs: RunResource) -> AssetResults:
        """Fails the run, once every artifact is written, if a gate failed or a turn is missing."""
        run = runs.deriving(path)
        made = current_report(run)
        # Another baseline may have been promoted since an earlier run compared.
        compare = (
            comparing.stored_comparison if runs.includes(graph.key, "comparison") else comparing.comparison
        )
        outcome = decide(run, made, compare(run, made), judging.stored_judgments(run))
        page = metadata.of_page(run, run.artifacts.folder / reporting.REPORT_HTML)
        if outcome.exit_code != ExitCode.PASSED:
            raise failure(outcome, report=page)
        summary = (run.artifacts.folder / "summary.md").read_text("utf-8")
        yield dg.MaterializeResult(metadata={"report": page, "summary": dg.MetadataValue.md(summary)})

    assets = [aggregates, report, *map(export_asset, EXPORTS), comparison, history, verdict]
    return [*assets, judgments] if judged else assets
