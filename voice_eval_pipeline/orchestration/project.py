"""The definitions for a folder of suites: their jobs, and the schedules and sensors that start them.

Whatever measures is off until the suite file or the UI turns it on. A broken file fails only its own runs.
"""

import json
import time
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import dagster as dg

from voice_eval_pipeline.errors import InvalidInput, VoiceEvalError
from voice_eval_pipeline.orchestration import tags
from voice_eval_pipeline.orchestration.alerts import alert_sensors, resend_alerts
from voice_eval_pipeline.orchestration.assets import measuring_assets, reporting_assets
from voice_eval_pipeline.orchestration.graph import Outline, SuiteGraph
from voice_eval_pipeline.orchestration.outcomes import dead_run_sensor, refusals_fail
from voice_eval_pipeline.orchestration.resources import RunResource, batch_worked_on, request_of, selection_of
from voice_eval_pipeline.records.digests import digest
from voice_eval_pipeline.reports.display import show_time
from voice_eval_pipeline.steps.baselines import LATEST, promote
from voice_eval_pipeline.steps.run import find_store, open_store
from voice_eval_pipeline.steps.suite_config import CheckedSuite, suite_config
from voice_eval_pipeline.store.batches import SuiteStore
from voice_eval_pipeline.store.files import Location, children, remove
from voice_eval_pipeline.store.formats import read_record, write_record
from voice_eval_pipeline.store.workspace import Workspace
from voice_eval_pipeline.suite.file import suite_key, suite_paths
from voice_eval_pipeline.suite.loading import load_suite

MAX_REPORTS_DUE = 10


def project_definitions(folder: Path) -> dg.Definitions:
    by_key: dict[str, list[Path]] = {}
    for path in suite_paths(folder):
        by_key.setdefault(suite_key(path), []).append(path)
    parts, graphs = [], []
    for paths in by_key.values():
        try:
            graph: SuiteGraph | None = _remembered(_load(paths))
        except InvalidInput as error:
            graph = None if len(paths) > 1 else _as_last_loaded(paths[0])
            parts.append(_broken_suite(paths, error, graph))
        if graph:
            graphs.append(graph)
    suites = [suite_definitions(graph) for graph in graphs]
    jobs = [job for suite in suites for job in suite.jobs or ()]
    shared = dg.Definitions(
        jobs=list(map(promotion_job, graphs)),
        sensors=[
            *alert_sensors({graph.key: graph.automation for graph in graphs}),
            resend_alerts,
            dead_run_sensor,
            report_sensor(graphs, jobs),
        ],
        resources={"runs": RunResource(progress=lambda *_: None)},
        # Steps are short and share a loaded suite; a process for each would take several times as long.
        executor=dg.in_process_executor,
    )
    return dg.Definitions.merge(shared, *suites, *parts)


def suite_definitions(graph: SuiteGraph) -> dg.Definitions:
    """They need the `runs` resource."""
    assets = [*measuring_assets(graph), *reporting_assets(graph)]
    cost = "It spends money." if graph.outline.paid or graph.outline.judged else "It costs nothing."
    description = f"Measures and gates {graph.path.name}, in {graph.outline.mode} mode. {cost}"
    return dg.Definitions(
        assets=assets,
        jobs=[dg.define_asset_job(graph.job_name, assets, description=description)],
        schedules=[nightly_schedule(graph)],
        sensors=[change_sensor(graph), request_sensor(graph)],
    )


def promotion_job(graph: SuiteGraph) -> dg.JobDefinition:
    which = dg.Field(str, default_value=LATEST, description="`latest`, a run's id, or a Dagster run's id.")

    @dg.op(name=f"promote_{graph.key}", config_schema={"run": which})
    def promote_run(context: dg.OpExecutionContext) -> None:
        with refusals_fail():
            store = open_store(file := load_suite(graph.path))
            report = promote(file, store, store.batch_id(context.op_config["run"]))
        context.log.info("The baseline is now the %s run of %s.", report.mode, show_time(report.created_at))
        for warning in report.warnings:
            context.log.warning("Of that run: %s", warning)

    @dg.job(
        name=f"{graph.key}_promote_baseline",
        description=f"Makes a reviewed run the baseline of {graph.path.name}. It costs nothing.",
    )
    def job() -> None:
        promote_run()

    return job


def _load(paths: Sequence[Path]) -> SuiteGraph:
    path, *twins = paths
    if twins:
        raise InvalidInput(path, f"and {twins[0].name} both have the key {suite_key(path)}; rename one")
    graph = SuiteGraph(path, Outline.of(load_suite(path)))
    # Only Dagster knows every cron schedule that it refuses.
    nightly_schedule(graph)
    return graph


def _outline_path(path: Path) -> Location:
    return Workspace.from_environment().root / suite_key(path) / "outline.json"


def _remembered(graph: SuiteGraph) -> SuiteGraph:
    """Stores the suite's outline, and makes the folder that its request sensor watches.

    The definitions load even if the data folder cannot be used, which is for a run to report.
    """
    with suppress(InvalidInput, OSError):
        if graph != _as_last_loaded(graph.path):
            write_record(_outline_path(graph.path), graph.outline)
        # A bucket needs no folders.
        if isinstance(requests := SuiteStore(Workspace.from_environment(), graph.key).requests, Path):
            requests.mkdir(parents=True, exist_ok=True)
    return graph


def _as_last_loaded(path: Path) -> SuiteGraph | None:
    """The graph from when the suite last loaded. With it, a broken suite's runs start and name the error."""
    with suppress(InvalidInput, OSError):
        if outline := read_record(_outline_path(path), Outline):
            return SuiteGraph(path, outline)
    return None


def _broken_suite(paths: list[Path], error: InvalidInput, graph: SuiteGraph | None) -> dg.Definitions:
    """A sensor that reports the error. A suite that has never loaded also gets one asset, which fails."""
    key = suite_key(paths[0])

    @dg.asset(
        key=[key, "suite_config"], group_name=key, description=f"This suite cannot be loaded.\n\n{error}"
    )
    def suite_config() -> None:
        with refusals_fail():
            _load(paths)
            raise InvalidInput(paths[0], "has been repaired; reload the definitions")

    # Otherwise no one would know before the nightly is due, or, if it has no schedule, at all.
    @dg.sensor(
        name=f"{key}_is_broken",
        description="Fails one free run for each broken version of the suite file, which sends an alert.",
        job_name=f"{key}_job",
        default_status=dg.DefaultSensorStatus.RUNNING,
        minimum_interval_seconds=300,
    )
    def is_broken() -> dg.RunRequest | dg.SkipReason:
        try:
            _load([path for path in paths if path.exists()] or paths)
        except InvalidInput as still:
            source = Path(still.source)
            return dg.RunRequest(
                digest(ascii(still.problems), source.exists() and source.stat().st_mtime),
                tags=tags.language_range(graph.outline.languages) if graph else {},
                asset_selection=[suite_config.key],
            )
        return dg.SkipReason("The suite has been repaired; reload the definitions.")

    if graph:
        return dg.Definitions(sensors=[is_broken])
    job = dg.define_asset_job(f"{key}_job", [suite_config])
    return dg.Definitions(assets=[suite_config], jobs=[job], sensors=[is_broken])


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
    """Starts the rest of a backfill of the asset graph, which takes three runs, after a re-execution."""

    @dg.sensor(
        name="finish_reports",
        description="Finishes a stopped backfill once one of its runs has been re-executed.",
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
        request = request_of(instance, run, graph.key)
        batch = batch_worked_on(run, workspace, graph.key) or find_store(workspace, graph.path).batch(
            request.batch_id
        )
        if batch and batch.outcome_path.exists():
            continue
        backfill = instance.get_backfill(request.backfill_id or "")
        if backfill and backfill.status.name == "REQUESTED":
            # It may yet go on by itself.
            return
        done = selection_of(run.asset_selection, graph.key)
        done = done.union(*(graph.ancestors(name) for name in done.intersection(graph.parents)))
        rest = request.selection.intersection(graph.parents) - done
        if "report" in rest:
            of_batch = {
                tags.BATCH: batch.id if batch else request.batch_id,
                tags.LANGUAGES: " ".join(sorted(request.languages)),
            }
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
