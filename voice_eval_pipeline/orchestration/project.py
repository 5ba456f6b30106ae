"""Definitions for a folder of suites. A broken file fails its own runs, and harms no other."""

from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

import dagster as dg

from voice_eval_pipeline.errors import InvalidInput
from voice_eval_pipeline.orchestration import automation
from voice_eval_pipeline.orchestration.alerts import alert_sensors
from voice_eval_pipeline.orchestration.assets import measuring_assets, reporting_assets
from voice_eval_pipeline.orchestration.graph import Outline, SuiteGraph
from voice_eval_pipeline.orchestration.outcomes import dead_run_sensor, refusals_fail
from voice_eval_pipeline.orchestration.resources import RunResource
from voice_eval_pipeline.orchestration.tags import language_range
from voice_eval_pipeline.records.digests import digest
from voice_eval_pipeline.store.files import Location
from voice_eval_pipeline.store.formats import read_record, write_record
from voice_eval_pipeline.store.workspace import Workspace
from voice_eval_pipeline.suite.file import suite_key, suite_paths
from voice_eval_pipeline.suite.loading import load_suite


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
        sensors=[
            *alert_sensors({graph.key: graph.automation for graph in graphs}),
            dead_run_sensor,
            automation.report_sensor(graphs, jobs),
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
        schedules=[automation.nightly_schedule(graph)],
        sensors=[automation.change_sensor(graph), automation.request_sensor(graph)],
    )


def _load(paths: Sequence[Path]) -> SuiteGraph:
    path, *twins = paths
    if twins:
        raise InvalidInput(path, f"and {twins[0].name} both have the key {suite_key(path)}; rename one")
    graph = SuiteGraph(path, Outline.of(load_suite(path)))
    # Only Dagster knows every cron schedule that it refuses.
    automation.nightly_schedule(graph)
    return graph


def _outline_path(path: Path) -> Location:
    return Workspace.from_environment().root / suite_key(path) / "outline.json"


def _remembered(graph: SuiteGraph) -> SuiteGraph:
    """A data folder that cannot be used is for a run to report; the definitions load without it."""
    if graph != _as_last_loaded(graph.path):
        with suppress(InvalidInput, OSError):
            write_record(_outline_path(graph.path), graph.outline)
    return graph


def _as_last_loaded(path: Path) -> SuiteGraph | None:
    """After a typo the suite keeps its assets and its schedule, so its runs start, and name the typo."""
    with suppress(InvalidInput, OSError):
        if outline := read_record(_outline_path(path), Outline):
            return SuiteGraph(path, outline)
    return None


def _broken_suite(paths: list[Path], error: InvalidInput, graph: SuiteGraph | None) -> dg.Definitions:
    """A suite that has never loaded has no `graph`, and gets one asset that fails."""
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
                tags=language_range(graph.outline.languages) if graph else {},
                asset_selection=[suite_config.key],
            )
        return dg.SkipReason("The suite has been repaired; reload the definitions.")

    if graph:
        return dg.Definitions(sensors=[is_broken])
    job = dg.define_asset_job(f"{key}_job", [suite_config])
    return dg.Definitions(assets=[suite_config], jobs=[job], sensors=[is_broken])
