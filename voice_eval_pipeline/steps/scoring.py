"""`case_records` and `aggregates`: scores of the stored captures, which cost nothing to make again."""

from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from itertools import starmap

import msgspec
import pyarrow as pa
from msgspec import UNSET, UnsetType
from msgspec.structs import replace

from voice_eval_pipeline.analysis.aggregates import aggregate, condition_effects, leaderboard
from voice_eval_pipeline.analysis.frame import RESULT_SCHEMA, frame_of, with_case_numbers
from voice_eval_pipeline.analysis.results import score_turn
from voice_eval_pipeline.records.report import Aggregates, ConditionEffect, LeaderboardRow
from voice_eval_pipeline.records.result import Record, Result
from voice_eval_pipeline.records.tables import from_table, to_table
from voice_eval_pipeline.records.turn import Measured, TurnKey
from voice_eval_pipeline.scoring.transcripts import TranscriptPair, TranscriptScores, score_transcripts
from voice_eval_pipeline.steps.expectations import verdicts_on
from voice_eval_pipeline.steps.run import Run, Source
from voice_eval_pipeline.store.capture import Capture
from voice_eval_pipeline.store.formats import read_table, write_table


class Analysis(Record):
    aggregates: Aggregates
    leaderboard: dict[str, list[LeaderboardRow]] | UnsetType = UNSET
    leaderboard_by_condition: dict[str, dict[str, list[LeaderboardRow]]] | UnsetType = UNSET
    condition_effects: list[ConditionEffect] | UnsetType = UNSET


def case_records(run: Run, source: Source) -> pa.Table:
    """Scores the capture, unless its stored records already fit the suite's references and prices."""
    (records,) = _records(run, [source.capture])
    return records


def case_rows(run: Run, source: Source) -> Iterable[Result]:
    """`case_records` as rows, which are the caller's to change."""
    if rows := run.just_scored.pop(source.capture.records_path, None):
        return rows
    table = case_records(run, source)
    return run.just_scored.pop(source.capture.records_path, None) or from_table(table, Result)


def begin_scoring(run: Run, capture: Capture, turns: Sequence[Measured]) -> None:
    """Sets the scoring workers going on its transcripts, while this process does something else."""
    scores = score_transcripts(_heard(run, capture.language, turns), run.file.turn_count)
    run.being_scored[capture.timings_path] = zip(turns, scores, strict=True)


def _records(run: Run, captures: Sequence[Capture]) -> Iterator[pa.Table]:
    for capture in captures:
        if capture.timings_path not in run.being_scored and not run.has_current_records(capture):
            begin_scoring(run, capture, list(capture.sealed_turns()))
    for capture in captures:
        if capture.timings_path in run.being_scored:
            yield _score(run, capture, run.being_scored.pop(capture.timings_path))
        else:
            stored = read_table(capture.records_path)
            # Records that outlived their text may lack the columns of newer metrics.
            fits = stored.schema.equals(RESULT_SCHEMA)
            yield stored if fits else to_table(from_table(stored, Result), RESULT_SCHEMA)


def score_again(run: Run, capture: Capture, case_ids: Collection[str]) -> dict[TurnKey, Result]:
    """Some cases of an earlier run, as the suite would score them now. Nothing is stored."""
    turns = [measured for measured in capture.sealed_turns() if measured.turn.key.case_id in case_ids]
    keys = [measured.turn.key for measured in turns]
    heard = _heard(run, capture.language, turns)
    for measured in turns:
        if measured.turn.key.variant not in run.file.variants:
            measured.turn.key = replace(measured.turn.key, variant=next(iter(run.file.variants)))
    return dict(zip(keys, map(_scorer(run, capture), turns, score_transcripts(heard)), strict=True))


def _heard(run: Run, language: str, turns: Sequence[Measured]) -> list[TranscriptPair]:
    cases = {case.id: case for case in run.file.cases_by_language[language]}
    equivalents = run.file.suite.scoring.equivalents

    def heard(key: TurnKey, transcript: str) -> TranscriptPair:
        said = cases[key.case_id].turn(key.turn)
        spellings = [entity.spellings for entity in said.entities]
        return TranscriptPair(
            said.reference, transcript, language, said.alternative_references, spellings, equivalents
        )

    return [heard(each.turn.key, each.spoken.transcript) for each in turns]


def _scorer(run: Run, capture: Capture) -> Callable[[Measured, TranscriptScores], Result]:
    cases = {case.id: case for case in run.file.cases_by_language[capture.language]}
    verdicts = {about: verdict.holds for about, verdict in verdicts_on(capture).items()}

    def score(measured: Measured, scored: TranscriptScores) -> Result:
        return score_turn(measured, scored, cases[measured.turn.key.case_id], run.agent, verdicts)

    return score


def _score(run: Run, capture: Capture, scored: Iterable[tuple[Measured, TranscriptScores]]) -> pa.Table:
    rows = run.just_scored[capture.records_path] = list(starmap(_scorer(run, capture), scored))
    table = to_table(rows, RESULT_SCHEMA)
    definitions = msgspec.json.encode(run.definitions).decode()
    write_table(
        capture.records_path, table, scoring=run.scoring_digests[capture.language], definitions=definitions
    )
    return table


def aggregates(run: Run) -> Analysis:
    records = pa.concat_tables(_records(run, [source.capture for source in run.sources().values()]))
    return analyze(run, records)


def analyze(run: Run, results: pa.Table | list[Result]) -> Analysis:
    (frame,) = with_case_numbers(frame_of(results))
    analysis = Analysis(aggregate(frame, run.file))
    if combinations := analysis.aggregates.by_combination:
        if run.file.suite.variants:
            analysis.leaderboard = leaderboard(frame, combinations)
        if run.file.suite.conditions:
            analysis.condition_effects = condition_effects(frame, combinations)
        if run.file.suite.variants and (lines := list(run.file.conditions)[1:]):
            analysis.leaderboard_by_condition = {
                line: leaderboard(frame, combinations, line) for line in lines
            }
    return analysis
