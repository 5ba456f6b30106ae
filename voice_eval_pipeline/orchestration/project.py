"""Definitions for a folder of suites. A broken file becomes one failing asset, and harms no other."""

from pathlib import Path

import dagster as dg

from voice_eval_pipeline.errors import InvalidInput
from voice_eval_pipeline.orchestration import automation
from voice_eval_pipeline.orchestration.alerts import alert_sensor
from voice_eval_pipeline.orchestration.assets import measuring_assets, reporting_assets
from voice_eval_pipeline.orchestration.dead_runs import fail_dead_runs
from voice_eval_pipeline.orchestration.graph import SuiteGraph
from voice_eval_pipeline.orchestration.outcomes import failure
from voice_eval_pipeline.orchestration.resources import RunResource
from voice_eval_pipeline.steps.checking import digest
from voice_eval_pipeline.steps.verdict import refused
from voice_eval_pipeline.suite.file import SuiteFile, suite_key, suite_paths
from voice_eval_pipeline.suite.loading import load_suite


def project_definitions(folder: Path) -> dg.Definitions:
    by_key: dict[str, list[Path]] = {}
    for path in suite_paths(folder):
        by_key.setdefault(suite_key(path), []).append(path)
    parts, automations = [], {}
    for key, (path, *twins) in by_key.items():
        try:
            if twins:
                raise InvalidInput(path, f"and {twins[0].name} both have the key {key}; rename one")
            file = load_suite(path)
            parts.append(suite_definitions(file))
            automations[key] = file.suite.automation
        except InvalidInput as error:
            parts.append(_broken_suite(key, error))
    shared = dg.Definitions(
        sensors=[alert_sensor(automations), dead_run_sensor],
        resources={"runs": RunResource(progress=lambda *_: None)},
        # Steps are short and share a loaded suite; a process for each would take several times as long.
        executor=dg.in_process_executor,
    )
    return dg.Definitions.merge(shared, *parts)


def suite_definitions(file: SuiteFile) -> dg.Definitions:
    """They need the `runs` resource."""
    graph = SuiteGraph(file)
    assets = [*measuring_assets(graph), *reporting_assets(graph)]
    try:
        schedule = automation.nightly_schedule(file)
    except dg.DagsterInvalidDefinitionError:
        raise InvalidInput(
            file.path, "automation.cron: is no cron schedule; write one such as 0 2 * * *"
        ) from None
    job = dg.define_asset_job(
        automation.job_name(file.key), assets, description=f"Measures and gates {file.path.name}."
    )
    sensors = [automation.change_sensor(file), automation.request_sensor(file)]
    return dg.Definitions(assets=assets, jobs=[job], schedules=[schedule], sensors=sensors)


def _broken_suite(key: str, error: InvalidInput) -> dg.Definitions:
    @dg.asset(
        key=[key, "suite_config"], group_name=key, description=f"This suite cannot be loaded.\n\n{error}"
    )
    def suite_config() -> None:
        raise failure(refused(error))

    # Its schedule went with it, so without a failed run the nightly would stop in silence.
    @dg.sensor(
        name=f"{key}_is_broken",
        description="Fails one free run for each broken version of the suite file, which sends an alert.",
        job=dg.define_asset_job(automation.job_name(key), [suite_config]),
        default_status=dg.DefaultSensorStatus.RUNNING,
        minimum_interval_seconds=300,
    )
    def is_broken() -> dg.RunRequest:
        source = Path(error.source)
        return dg.RunRequest(digest(ascii(error.problems), source.exists() and source.stat().st_mtime))

    return dg.Definitions(assets=[suite_config], sensors=[is_broken])


@dg.sensor(name="fail_dead_runs", default_status=dg.DefaultSensorStatus.RUNNING)
def dead_run_sensor(context: dg.SensorEvaluationContext) -> dg.SkipReason:
    """Fails runs whose process was killed, which sends their alert and frees their pool's slot."""
    return dg.SkipReason(f"Dead runs found: {len(fail_dead_runs(context.instance))}.")
