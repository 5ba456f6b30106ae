"""`aggregates`: every figure of every cohort, pooled from the case records."""

from msgspec import UNSET, UnsetType
from msgspec.structs import replace

from voice_eval_pipeline.analysis.aggregates import aggregate, condition_effects, leaderboard
from voice_eval_pipeline.analysis.frame import with_case_numbers
from voice_eval_pipeline.analysis.gates import apply_gates
from voice_eval_pipeline.records.digests import digest
from voice_eval_pipeline.records.report import Aggregates, ConditionEffect, LeaderboardRow
from voice_eval_pipeline.records.result import Record
from voice_eval_pipeline.steps.case_records import records_frame, records_version, release_memory
from voice_eval_pipeline.steps.run import Run
from voice_eval_pipeline.store.formats import read_record, write_record


class Analysis(Record):
    aggregates: Aggregates
    leaderboard: dict[str, list[LeaderboardRow]] | UnsetType = UNSET
    leaderboard_by_condition: dict[str, dict[str, list[LeaderboardRow]]] | UnsetType = UNSET
    condition_effects: list[ConditionEffect] | UnsetType = UNSET


class _Stored(Record):
    version: str
    analysis: Analysis


def aggregates(run: Run) -> Analysis:
    """Pools the case records of all languages, and stores the result."""
    (frame,) = with_case_numbers(records_frame(run))
    release_memory()
    analysis = Analysis(aggregate(frame, run.file))
    if combinations := analysis.aggregates.by_combination:
        # A variant that is only being explored fails no run, but it cannot win while it is past a limit.
        as_gated = replace(analysis.aggregates, by_combination=[replace(c, gated=True) for c in combinations])
        gates = apply_gates(run.file, as_gated, subset=run.batch.manifest.subset)
        if run.file.suite.variants:
            analysis.leaderboard = leaderboard(frame, combinations, gates)
        if run.file.suite.conditions:
            analysis.condition_effects = condition_effects(frame, combinations)
        if run.file.suite.variants and (lines := list(run.file.conditions)[1:]):
            analysis.leaderboard_by_condition = {
                line: leaderboard(frame, combinations, gates, line) for line in lines
            }
    write_record(run.batch.aggregates_path, _Stored(aggregates_version(run), analysis))
    return analysis


def stored_aggregates(run: Run) -> Analysis:
    """The stored aggregates. The step runs first if they are missing or out of date."""
    stored = read_record(run.batch.aggregates_path, _Stored)
    return stored.analysis if stored and stored.version == aggregates_version(run) else aggregates(run)


def aggregates_version(run: Run) -> str:
    """Changes with the case records, and with any setting that bears on a figure or a gate."""
    ignored = {"cases", "automation", "retention", "execution", "output"}
    settings = run.file.suite.model_dump(mode="json", exclude=ignored, exclude_unset=True)
    return digest(settings, [records_version(run, source.capture) for source in run.sources().values()])
