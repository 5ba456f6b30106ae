"""The assets from a suite file to its scored turns."""

import dagster as dg

from voice_eval_pipeline.errors import VoiceEvalError
from voice_eval_pipeline.orchestration import checks, metadata
from voice_eval_pipeline.orchestration.graph import Results, SuiteGraph
from voice_eval_pipeline.orchestration.workbench import Workbench
from voice_eval_pipeline.records.result import Result
from voice_eval_pipeline.records.tables import schema_of
from voice_eval_pipeline.records.turn import Turn
from voice_eval_pipeline.steps import capturing, planning, scoring
from voice_eval_pipeline.suite.file import SuiteFile


def measuring_assets(graph: SuiteGraph) -> list[dg.AssetsDefinition]:
    loaded, path = graph.file, graph.file.path

    @graph.asset(kinds={"yaml"})
    def suite_config(_: dg.AssetExecutionContext, bench: Workbench) -> Results:
        """The suite file, with its audio and fixture checked."""
        yield dg.MaterializeResult(metadata=metadata.of_suite(bench.checked(path)))

    @graph.asset("suite_config", checks=checks.BUDGET, kinds={"python"})
    def budget_projection(_: dg.AssetExecutionContext, bench: Workbench) -> Results:
        """The most that the suite should cost. Over budget, it fails."""
        plan = planning.budget_projection(bench.checked(path))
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
    def raw_stage_timings(context: dg.AssetExecutionContext, bench: Workbench) -> Results:
        """One row per turn: its timestamped events, usage and errors. A live suite pays here."""
        run, request, languages = bench.measuring(path), bench.request(path), list(context.partition_keys)
        _refuse_stale_definitions(loaded, run.file)
        carried = [code for code in run.file.languages if code not in {*languages, *request.languages}]
        if carried and request.wants_report:
            # Text that is past its time may be gone by when the report needs it.
            bench.expire_private()
            run.sources(carried)
        capturing.raw_stage_timings(run, languages, bench.progress)
        for capture in map(run.batch.capture, languages):
            facts = metadata.of_partition(capture.timings(["error"]), capture.timings_path)
            context.add_asset_metadata(facts, partition_key=capture.language)
        yield dg.MaterializeResult(metadata={"run": run.batch.id, "mode": run.file.suite.mode})

    @graph.asset(
        "raw_stage_timings",
        partitions_def=graph.languages,
        kinds={"parquet"},
        metadata=metadata.of_schema(schema_of(Result)),
    )
    def case_records(context: dg.AssetExecutionContext, bench: Workbench) -> Results:
        """One row per turn: its error rates, latencies and cost. Scoring again costs nothing."""
        _refuse_stale_definitions(loaded, bench.checked(path).file)
        languages = list(context.partition_keys)
        run = bench.deriving(path, languages)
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
