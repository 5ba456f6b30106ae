"""`case_records`: a row of scores for each turn of a capture. Scoring again costs nothing."""

from collections import deque
from collections.abc import Collection, Iterable, Iterator, Sequence

import msgspec
import pyarrow as pa
from msgspec.structs import replace

from voice_eval_pipeline.analysis.frame import RESULT_SCHEMA
from voice_eval_pipeline.analysis.results import score_conversations
from voice_eval_pipeline.records.digests import digest
from voice_eval_pipeline.records.result import Result
from voice_eval_pipeline.records.tables import from_table, to_table
from voice_eval_pipeline.records.turn import Conversation, Measured, TurnKey
from voice_eval_pipeline.scoring.transcripts import TranscriptPair, score_transcripts
from voice_eval_pipeline.steps.judgments import judgments_version, stored_judgments
from voice_eval_pipeline.steps.run import BeingScored, Run, records_label
from voice_eval_pipeline.store.capture import Capture
from voice_eval_pipeline.store.formats import read_table, write_table

# Conversations go through each part of the work in groups of this many. A short loop over a group stays in
# the processor's caches, and is about a fifth quicker than taking each conversation from start to end.
AT_ONCE = 200


def case_records(run: Run, languages: Collection[str]) -> None:
    """Scores each language's capture and stores the rows, unless those on disk are up to date."""
    captures = [source.capture for source in run.sources(languages).values()]
    stale = [each for each in captures if records_label(each, "version") != records_version(run, each)]
    for capture in stale:
        if capture.language not in run.being_scored:
            begin_scoring(run, capture, list(capture.conversations()))
    for capture in stale:
        rows = list(_rows(run, capture, run.being_scored.pop(capture.language)))
        write_table(
            capture.records_path,
            to_table(rows, RESULT_SCHEMA),
            version=records_version(run, capture),
            scoring=run.checked.scoring_digests[capture.language],
            definitions=msgspec.json.encode(run.definitions).decode(),
        )
        run.just_scored[capture.language] = rows
        release_memory()


def records_version(run: Run, capture: Capture) -> str:
    """Changes with all that the records are made from. Once the text has expired, they cannot change."""
    if not capture.has_text:
        return records_label(capture, "version")
    scoring = run.checked.scoring_digests[capture.language], run.definitions
    return digest(run.capture_version(capture), judgments_version(run, capture), scoring)


def records_table(run: Run, capture: Capture) -> pa.Table:
    """The stored records. The step runs first if they are missing or out of date."""
    case_records(run, [capture.language])
    stored = read_table(capture.records_path)
    # Records that outlived their text may lack the columns of newer metrics.
    fits = stored.schema.equals(RESULT_SCHEMA)
    return stored if fits else to_table(from_table(stored, Result), RESULT_SCHEMA)


def records_rows(run: Run, capture: Capture) -> Iterable[Result]:
    """The stored records as rows, which the caller may change."""
    return run.just_scored.pop(capture.language, None) or from_table(records_table(run, capture), Result)


def begin_scoring(run: Run, capture: Capture, conversations: Sequence[Conversation]) -> None:
    """Hands the scoring workers the capture's next conversations, while this process does something else."""
    scores = score_transcripts(_pairs(run, capture.language, conversations), run.file.turn_count)
    run.being_scored.setdefault(capture.language, deque()).extend((each, scores) for each in conversations)


def score_again(run: Run, capture: Capture, case_ids: Collection[str]) -> dict[TurnKey, Result]:
    """Scores some cases of an earlier run as the suite would now. Nothing is stored."""
    conversations = [each for each in capture.conversations() if each.key.case_id in case_ids]
    keys = [measured.turn.key for each in conversations for measured in each.turns]
    for each in conversations:
        if each.key.variant not in run.file.variants:
            each.key = replace(each.key, variant=next(iter(run.file.variants)))
            for measured in each.turns:
                measured.turn.key = replace(measured.turn.key, variant=each.key.variant)
    scores = score_transcripts(_pairs(run, capture.language, conversations))
    return dict(zip(keys, _rows(run, capture, deque((each, scores) for each in conversations)), strict=True))


def release_memory() -> None:
    """Returns freed memory to the system. Python's own objects cannot use what Arrow and NumPy have freed."""
    pa.default_memory_pool().release_unused()


def _pairs(run: Run, language: str, conversations: Sequence[Conversation]) -> list[TranscriptPair]:
    equivalents = run.file.suite.scoring.equivalents

    def pair(measured: Measured) -> TranscriptPair:
        turn, transcript = measured.turn, measured.spoken.transcript
        said = run.cases[turn.key.case_id].turn(turn.key.turn, turn.answer)
        spellings = [entity.spellings for entity in said.entities]
        return TranscriptPair(
            said.reference, transcript, language, said.alternative_references, spellings, equivalents
        )

    return [pair(measured) for each in conversations for measured in each.turns]


def _rows(run: Run, capture: Capture, waiting: BeingScored) -> Iterator[Result]:
    """Empties `waiting` as it goes, so that the rows reuse the conversations' memory."""
    judged = stored_judgments(run, capture)
    holds = {(key, statement): found.holds for key, statement, found in judged.replies}
    while part := [waiting.popleft() for _ in range(min(AT_ONCE, len(waiting)))]:
        turns = (measured for conversation, _ in part for measured in conversation.turns)
        for row, measured in zip(score_conversations(part, run.cases, run.agent, holds), turns, strict=True):
            if row.quality and (meaning := judged.meaning(run, run.cases[row.case_id], measured)):
                row.quality |= {
                    "intent_accuracy": float(meaning.intent_score),
                    "entity_score": meaning.entity_score,
                }
            yield row
