"""A suite's assets, from its file to its verdict. Each connects Dagster to one function of `steps/`."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import timedelta
from threading import Event, Thread

import dagster as dg

from voice_eval_pipeline.analysis.frame import RESULT_SCHEMA
from voice_eval_pipeline.errors import ExitCode, VoiceEvalError
from voice_eval_pipeline.orchestration import metadata, tags
from voice_eval_pipeline.orchestration.graph import AssetResults, SuiteGraph
from voice_eval_pipeline.orchestration.outcomes import failure
from voice_eval_pipeline.orchestration.resources import RunResource, data_version, left_to_another_run
from voice_eval_pipeline.records.digests import digest, keyed
from voice_eval_pipeline.records.outcome import HistoryRow
from voice_eval_pipeline.records.tables import schema_of
from voice_eval_pipeline.records.turn import Turn
from voice_eval_pipeline.steps.aggregates import aggregates
from voice_eval_pipeline.steps.budget_projection import budget_projection, require_within_budget
from voice_eval_pipeline.steps.case_records import case_records, records_version
from voice_eval_pipeline.steps.comparison import COMPARISON_HTML, comparison
from voice_eval_pipeline.steps.exports import llm_intent_entity_export, llm_wer_export
from voice_eval_pipeline.steps.history import history, trend_page
from voice_eval_pipeline.steps.judgments import judgments
from voice_eval_pipeline.steps.raw_stage_timings import Progress, raw_stage_timings
from voice_eval_pipeline.steps.reply_transcripts import reply_transcripts
from voice_eval_pipeline.steps.report import report
from voice_eval_pipeline.steps.run import Run, stored_run
from voice_eval_pipeline.steps.suite_config import suite_config
from voice_eval_pipeline.steps.verdict import verdict
from voice_eval_pipeline.store.batches import Batch
from voice_eval_pipeline.store.files import Location
from voice_eval_pipeline.store.formats import read_table, write_record
from voice_eval_pipeline.store.outputs import REPORT_HTML, REPORT_JSON

PROGRESS_SECONDS = 15
_SPENT_ON_OTHERS = "spent_on_other_batches_inr"


def measuring_assets(graph: SuiteGraph) -> list[dg.AssetsDefinition]:
    path = graph.path

    @graph.asset(suite_config, kinds={"yaml"})
    def check(_: dg.AssetExecutionContext, runs: RunResource) -> AssetResults:
        """The suite file, with its audio and fixture checked."""
        yield dg.MaterializeResult(metadata=metadata.of_suite(runs.checked(path)))

    @graph.asset(budget_projection, checks=metadata.BUDGET, kinds={"python"})
    def project(context: dg.AssetExecutionContext, runs: RunResource) -> AssetResults:
        """The most that the suite should cost. Over budget, it fails."""
        plan = budget_projection(runs.checked(path))
        yield metadata.budget_check(plan)
        require_within_budget(runs.checked(path).file, plan.projected_cost)
        _note_report_due(context, runs, graph.key)
        yield dg.MaterializeResult(metadata=metadata.of_plan(plan))

    @graph.asset(
        raw_stage_timings,
        pool=graph.outline.pool,
        paid=graph.outline.paid,
        freshness_policy=_freshness(graph),
        kinds={"parquet"},
        metadata=metadata.of_schema(schema_of(Turn)),
    )
    def measure(context: dg.AssetExecutionContext, runs: RunResource) -> AssetResults:
        """One row per turn: its timestamped events, usage and errors."""
        run, request, languages = runs.measuring(path), runs.request(graph.key), list(context.partition_keys)
        graph.refuse_stale(run.file)
        goes_on = (runs.resume or runs.retry_failed) and run.batch.has_begun
        if request.languages:
            languages = [code for code in languages if code in request.languages]
        elif goes_on:
            # The launchpad takes one partition, and means the whole run.
            languages = run.file.languages
        in_scope, languages = languages, run.batch.asked_for(languages) if goes_on else languages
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
            raw_stage_timings(run, languages, progress, retry_failed=runs.retry_failed)
            if runs.retry_failed:
                others = [code for code in in_scope if code not in languages]
                run.results[_SPENT_ON_OTHERS] = _repair_carried_over(run, others, progress)
        for capture in (run.batch.capture(code) for code in languages if code in context.partition_keys):
            facts = metadata.of_partition(capture.timings(["error"]), capture.timings_path)
            context.add_asset_metadata(facts, partition_key=capture.language)
        yield dg.MaterializeResult(metadata={"run": run.batch.id, "mode": run.file.suite.mode})

    @graph.asset(reply_transcripts, kinds={"json"}, paid=graph.outline.transcribes)
    def transcribe(context: dg.AssetExecutionContext, runs: RunResource) -> AssetResults:
        """The words of the agent's spoken replies, if the suite transcribes them. Each is asked for once."""
        run, languages = runs.per_language(path, list(context.partition_keys))
        reply_transcripts(run, languages)
        yield dg.MaterializeResult(metadata={"run": run.batch.id})

    @graph.asset(judgments, kinds={"json"}, paid=True)
    def judge(context: dg.AssetExecutionContext, runs: RunResource) -> AssetResults:
        """What an LLM finds of each reply and transcript. Answers that are cached cost nothing."""
        graph.refuse_stale(runs.checked(path).file)
        run, languages = runs.per_language(path, list(context.partition_keys))
        for language, found in judgments(run, languages).items():
            if language in context.partition_keys:
                facts = {"problems": "; ".join(found.problems) or "none"}
                context.add_asset_metadata(facts, partition_key=language)
        yield dg.MaterializeResult(metadata={"run": run.batch.id})

    @graph.asset(case_records, kinds={"parquet"}, metadata=metadata.of_schema(RESULT_SCHEMA))
    def score(context: dg.AssetExecutionContext, runs: RunResource) -> AssetResults:
        """One row per turn: its error rates, latencies and cost. Scoring again costs nothing."""
        graph.refuse_stale(runs.checked(path).file)
        languages = list(context.partition_keys)
        case_records(run := runs.deriving(path, languages), languages)
        captures = [source.capture for source in run.sources(languages).values()]
        for capture in captures:
            facts = metadata.of_partition(read_table(capture.records_path, ["error"]), capture.records_path)
            context.add_asset_metadata(facts, partition_key=capture.language)
        _note_report_due(context, runs, graph.key)
        version = digest([keyed(records_version(run, capture)) for capture in captures])
        yield dg.MaterializeResult(metadata={"run": run.batch.id}, data_version=dg.DataVersion(version))

    return [check, project, measure, transcribe, *([judge] if graph.outline.judged else []), score]


def _note_report_due(context: dg.AssetExecutionContext, runs: RunResource, key: str) -> None:
    """Asks the sensor to follow a re-executed run of a backfill, which Dagster does not go on with."""
    request = runs.request(key)
    reports_later = "report" in request.selection and not runs.includes(key, "report")
    if reports_later and request.backfill_id and context.run.parent_run_id:
        context.instance.add_run_tags(context.run.run_id, {tags.REPORT_DUE: "true"})
        context.log.info("This run holds no verdict. Another will follow it, and write the report.")


def _repair_carried_over(run: Run, languages: list[str], progress: Progress) -> float:
    """Repairs carried-over languages in the batches that measured them, and returns what that cost."""

    def spent_by(batch: Batch) -> float:
        return 0.0 if batch.manifest.mode == "mock" else run.workspace.ledger.balance(batch.account).total_inr

    spent_inr = 0.0
    for language, source in run.sources(languages).items():
        batch = run.batch.store.batch(source.header.batch)
        if batch and source.capture.has_text and batch.may_have_failed_turns:
            outcome, before_inr = batch.outcome(), spent_by(batch)
            try:
                raw_stage_timings(stored_run(run.checked, batch), [language], progress, retry_failed=True)
            finally:
                # That batch gets no new report, so its verdict stands.
                if outcome:
                    write_record(batch.outcome_path, outcome)
            spent_inr += spent_by(batch) - before_inr
    return spent_inr


def _freshness(graph: SuiteGraph) -> dg.FreshnessPolicy:
    return dg.FreshnessPolicy.time_window(timedelta(hours=graph.automation.stale_after_hours))


@contextmanager
def _logged(context: dg.AssetExecutionContext, shown: Progress) -> Iterator[Progress]:
    """Logs the progress from another thread, since a log line writes to Dagster's database and may block."""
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
    path, judged = graph.path, graph.outline.judged

    @graph.asset(aggregates, output_required=False, kinds={"pandas"})
    def pool(context: dg.AssetExecutionContext, runs: RunResource) -> AssetResults:
        """Every figure, with its interval, for the suite, each language and each tag."""
        run = runs.deriving(path)
        if reason := left_to_another_run(context.instance, context.run, runs.request(graph.key), run.batch):
            context.log.info(reason)
            return
        figures = aggregates(run).aggregates
        facts = metadata.of_figures(figures) | metadata.of_cohorts(figures)
        yield dg.MaterializeResult(
            metadata=metadata.plotted(facts, if_new=runs.is_new(run)), data_version=data_version(run)
        )

    checks = metadata.REPORT | (metadata.JUDGE if judged else {})

    @graph.asset(report, checks=checks, freshness_policy=_freshness(graph), kinds={"json"})
    def gate(_: dg.AssetExecutionContext, runs: RunResource) -> AssetResults:
        """The gated report. `verdict` draws its page."""
        run = runs.deriving(path)
        is_new, made = runs.is_new(run), report(run)
        facts: metadata.Metadata = {
            "report": metadata.of_page(run, run.artifacts.folder / REPORT_HTML),
            "json": metadata.of_path(run.artifacts.folder / REPORT_JSON),
            "run": run.batch.id,
            "mode": made.mode,
            "gate_status": made.gate_status,
            **metadata.of_spend(made, runs.spend_reported(run), run.results.get(_SPENT_ON_OTHERS, 0.0)),
        }
        yield dg.MaterializeResult(
            metadata=facts | metadata.plotted(metadata.of_figures(made.aggregates), if_new=is_new),
            check_results=[
                *metadata.report_checks(made),
                *([metadata.judge_check(run, made)] if judged else []),
            ],
            data_version=data_version(run),
        )

    def export_asset(step: Callable[[Run], Location]) -> dg.AssetsDefinition:
        @graph.asset(step, kinds={"json"})
        def export(_: dg.AssetExecutionContext, runs: RunResource) -> AssetResults:
            """For an LLM judge: one line per transcribed turn if transcripts are included, else empty."""
            with (written := step(runs.reported(path))).open("rb") as lines:
                count = sum(1 for _ in lines)
            yield dg.MaterializeResult(
                metadata={"path": metadata.of_path(written), "dagster/row_count": count}
            )

        return export

    @graph.asset(comparison, checks=metadata.REGRESSION, kinds={"json", "html"})
    def compare(_: dg.AssetExecutionContext, runs: RunResource) -> AssetResults:
        """This run against the suite's baseline, if one has been promoted."""
        compared = comparison(run := runs.reported(path))
        facts: metadata.Metadata = {}
        if found := compared.comparison:
            facts = {f"{name}_change": change.delta for name, change in found.evidence.suite.items()}
            facts["comparison"] = metadata.of_page(run, run.artifacts.folder / COMPARISON_HTML)
        facts = metadata.plotted(facts, if_new=runs.is_new(run))
        yield dg.MaterializeResult(metadata=facts, check_results=[metadata.regression_check(compared)])

    @graph.asset(history, kinds={"parquet"}, metadata=metadata.of_schema(schema_of(HistoryRow)))
    def add_to_history(_: dg.AssetExecutionContext, runs: RunResource) -> AssetResults:
        """One row per run, cohort and figure. `verdict` draws the trend pages from them."""
        added = history(run := runs.reported(path))
        store, cohorts = run.batch.store, ["suite", *run.file.languages]
        trends = {
            f"trend {c}": metadata.of_page(run, trend_page(store, run.file.suite.mode, c)) for c in cohorts
        }
        yield dg.MaterializeResult(
            metadata={"rows_added": added, "path": metadata.of_path(store.history), **trends}
        )

    @graph.asset(verdict, kinds={"html"})
    def decide(_: dg.AssetExecutionContext, runs: RunResource) -> AssetResults:
        """Draws the pages, and then fails the run if a gate failed or a turn is missing."""
        outcome = verdict(run := runs.reported(path))
        page = metadata.of_page(run, run.artifacts.folder / REPORT_HTML)
        if outcome.exit_code != ExitCode.PASSED:
            raise failure(outcome, report=page)
        summary = (run.artifacts.folder / "summary.md").read_text("utf-8")
        yield dg.MaterializeResult(metadata={"report": page, "summary": dg.MetadataValue.md(summary)})

    exports = map(export_asset, (llm_wer_export, llm_intent_entity_export))
    return [pool, gate, *exports, compare, add_to_history, decide]
