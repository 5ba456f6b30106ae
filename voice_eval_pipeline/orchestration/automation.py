"""What starts a run by itself. Whatever measures is off until the suite file or the UI turns it on."""

import json
import time
from collections.abc import Iterator, Sequence
from typing import Any

import dagster as dg

from voice_eval_pipeline.errors import InvalidInput, VoiceEvalError
from voice_eval_pipeline.orchestration import tags
from voice_eval_pipeline.orchestration.graph import SuiteGraph
from voice_eval_pipeline.orchestration.resources import batch_worked_on, request_of, selection_of
from voice_eval_pipeline.records.digests import digest
from voice_eval_pipeline.steps.run import open_store
from voice_eval_pipeline.steps.suite_config import CheckedSuite, suite_config
from voice_eval_pipeline.store.batches import SuiteStore
from voice_eval_pipeline.store.files import children, remove
from voice_eval_pipeline.store.workspace import Workspace

MAX_REPORTS_DUE = 10
_UP_TO_MEASURING = {"suite_config", "budget_projection", "raw_stage_timings"}


def nightly_schedule(graph: SuiteGraph) -> dg.ScheduleDefinition:
    automation, status = graph.automation, dg.DefaultScheduleStatus
    try:
        return dg.ScheduleDefinition(
            name=f"{graph.key}_nightly",
            description="Measures every language anew.",
            job_name=graph.job_name,
            cron_schedule=" ".join(automation.cron.split()),
            execution_timezone=automation.timezone,
            execution_fn=lambda _: _whole_suite(graph),
            default_status=status.RUNNING if automation.schedule else status.STOPPED,
        )
    except dg.DagsterInvalidDefinitionError:
        problem = "automation.cron: is no cron schedule; write one such as 0 2 * * *"
        raise InvalidInput(graph.path, problem) from None


def change_sensor(graph: SuiteGraph) -> dg.SensorDefinition:
    @dg.sensor(
        name=f"{graph.key}_on_change",
        description="Runs the suite once for each change to its audio, settings or endpoints.",
        job_name=graph.job_name,
        minimum_interval_seconds=60,
        default_status=_status(graph.automation.on_change),
    )
    def on_change(context: dg.SensorEvaluationContext) -> dg.SensorResult | dg.SkipReason:
        try:
            checked = suite_config(graph.path)
        except VoiceEvalError as error:
            return dg.SkipReason(str(error))
        # With the loaded languages, so that a run that was refused for want of a reload is asked for again.
        state = digest(checked.fingerprints, graph.outline.languages)
        if state == context.cursor or _was_just_measured(checked):
            return dg.SensorResult(
                skip_reason="Nothing that is sent to a provider has changed.", cursor=state
            )
        # The time is in the key because a change that is undone is a change too.
        return dg.SensorResult([_whole_suite(graph, f"{state}-{int(time.time())}")], cursor=state)

    return on_change


def request_sensor(graph: SuiteGraph) -> dg.SensorDefinition:
    @dg.sensor(
        name=f"{graph.key}_on_request",
        description=f"Runs the suite when a file appears in requests/{graph.key}/ in the data folder.",
        job_name=graph.job_name,
        minimum_interval_seconds=10,
        default_status=_status(graph.automation.on_request),
    )
    def on_request(context: dg.SensorEvaluationContext) -> dg.SensorResult:
        # A file goes only in the tick after its run was asked for, so a crash loses no request.
        served, waiting = json.loads(context.cursor or "[]"), []
        for path in children(SuiteStore(Workspace.from_environment(), graph.key).requests):
            if (request := digest(ascii(path.name), path.stat().st_mtime)) in served:
                remove(path)
            else:
                waiting.append(request)
        if not waiting:
            return dg.SensorResult(skip_reason="No request is waiting.", cursor="[]")
        return dg.SensorResult([_whole_suite(graph, digest(waiting))], cursor=json.dumps(waiting))

    return on_request


def report_sensor(graphs: Sequence[SuiteGraph], jobs: Sequence[Any]) -> dg.SensorDefinition:
    """From the asset graph, a backfill measures in one run and reports in the next, unless it is stopped."""

    @dg.sensor(
        name="finish_reports",
        description="Writes the report of a stopped backfill whose measuring run has been re-executed.",
        jobs=jobs or None,
        minimum_interval_seconds=10,
        default_status=dg.DefaultSensorStatus.RUNNING,
    )
    def finish_reports(context: dg.SensorEvaluationContext) -> dg.SensorResult:
        due = dg.RunsFilter(statuses=[dg.DagsterRunStatus.SUCCESS], tags={tags.REPORT_DUE: "true"})
        runs = context.instance.get_runs(due, limit=MAX_REPORTS_DUE)
        requests = [each for run in runs for each in _rest_of_backfill(context.instance, run, graphs)]
        return dg.SensorResult(requests, skip_reason=None if requests else "No report is due.")

    return finish_reports


def _rest_of_backfill(
    instance: dg.DagsterInstance, run: dg.DagsterRun, graphs: Sequence[SuiteGraph]
) -> Iterator[dg.RunRequest]:
    workspace = Workspace.from_environment()
    for graph in graphs:
        batch = batch_worked_on(run, workspace, graph.key)
        if batch is None or batch.outcome_path.exists():
            continue
        request = request_of(instance, run, graph.key)
        backfill = instance.get_backfill(request.backfill_id or "")
        if backfill and backfill.status.name == "REQUESTED":
            # It may yet go on by itself.
            return
        rest = request.selection.intersection(graph.parents) - selection_of(run, graph.key) - _UP_TO_MEASURING
        if "report" in rest:
            of_batch = {tags.BATCH: batch.id, tags.LANGUAGES: " ".join(sorted(request.languages))}
            yield dg.RunRequest(
                f"{run.run_id}/{graph.key}",
                run.run_config,
                tags=tags.language_range(graph.outline.languages) | of_batch,
                job_name=graph.job_name,
                asset_selection=[graph.asset_key(name) for name in sorted(rest)],
            )


def _whole_suite(graph: SuiteGraph, run_key: str | None = None) -> dg.RunRequest:
    return dg.RunRequest(
        run_key, tags=tags.language_range(graph.outline.languages) | {tags.AUTOMATIC: "true"}
    )


def _status(on: bool) -> dg.DefaultSensorStatus:
    return dg.DefaultSensorStatus.RUNNING if on else dg.DefaultSensorStatus.STOPPED


def _was_just_measured(checked: CheckedSuite) -> bool:
    """Whether each language's newest capture fits, as it does when someone has run the change by hand."""
    batches = open_store(checked.file).batches(checked.file.suite.mode)
    for language in checked.file.languages:
        newest = next((batch for batch in batches if batch.capture(language).header()), None)
        if newest is None or not checked.fits(newest, language):
            return False
    return True
