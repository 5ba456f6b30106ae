"""`case_records`: a row of scores for each turn of a capture. Scoring again costs nothing."""

from collections import deque
from collections.abc import Collection, Iterable, Iterator, Sequence

import msgspec
import pandas as pd
import pyarrow as pa
from msgspec.structs import replace

from voice_eval_pipeline.analysis.frame import RESULT_SCHEMA, frame_of_tables
from voice_eval_pipeline.analysis.outcomes import Verdicts
from voice_eval_pipeline.analysis.results import score_conversations
from voice_eval_pipeline.records.digests import digest
from voice_eval_pipeline.records.result import Result
from voice_eval_pipeline.records.tables import from_table, to_table
from voice_eval_pipeline.records.turn import Conversation, TurnKey
from voice_eval_pipeline.scoring.transcripts import TranscriptPair, score_transcripts
from voice_eval_pipeline.steps.judgments import Judgments, judgments_version, stored_judgments
from voice_eval_pipeline.steps.run import BeingScored, Run, records_label
from voice_eval_pipeline.store.capture import Capture
from voice_eval_pipeline.store.formats import read_parts, read_table, write_table

# Conversations go through each part of the work in groups of this many. A short loop over a group stays in
# the processor's caches, and is about a fifth quicker than taking each conversation from start to end.
AT_ONCE = 200
# A replay runs at most this many conversations ahead of their rows, which take less memory.
MAX_WAITING = 4000


def case_records(run: Run, languages: Collection[str]) -> None:
    """Scores each language's capture and stores the rows, unless those on disk are up to date."""
    captures = [source.capture for source in run.sources(languages).values()]
    stale = [each for each in captures if records_label(each, "version") != records_version(run, each)]
    for capture in stale:
        if capture.language not in run.being_scored:
            run.being_scored[capture.language] = _begin_scoring(run, list(capture.conversations()))
    for capture in stale:
        rows = _finish_scoring(run, capture, run.being_scored.pop(capture.language))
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


def records_frame(run: Run) -> pd.DataFrame:
    """The stored records of all languages as one frame. The step runs first if they are out of date."""
    case_records(run, run.file.languages)
    paths = [source.capture.records_path for source in run.sources().values()]
    parts = (_with_all_columns(part) for path in paths for part in read_parts(path))
    return frame_of_tables(parts, sum(len(read_table(path, [])) for path in paths))


def _with_all_columns(stored: pa.Table) -> pa.Table:
    """Records that outlived their text may lack the columns of newer metrics."""
    fits = stored.schema.equals(RESULT_SCHEMA)
    return stored if fits else to_table(from_table(stored, Result), RESULT_SCHEMA)


def records_rows(run: Run, capture: Capture) -> Iterable[Result]:
    """The stored records as rows, which the caller may change."""
    case_records(run, [capture.language])
    if rows := run.just_scored.pop(capture.language, None):
        return rows
    return from_table(_with_all_columns(read_table(capture.records_path)), Result)


def scored_meanwhile(run: Run, language: str, parts: Iterable[list[Conversation]]) -> Iterator[Conversation]:
    """Passes on a replay's conversations, and begins to score them while the next are being played."""
    own = BeingScored()
    begun = [*run.being_scored.values(), own]
    for part in parts:
        own.waiting.extend(_begin_scoring(run, part).waiting)
        yield from part
        # With a judge, rows must wait for its judgments.
        while not run.file.suite.judge and sum(len(each.waiting) for each in begun) > MAX_WAITING:
            _score_some(run, next(each for each in begun if each.waiting), Judgments(), {})
    run.being_scored[language] = own


def score_again(run: Run, capture: Capture, case_ids: Collection[str]) -> dict[TurnKey, Result]:
    """Scores some cases of an earlier run as the suite would now. Nothing is stored."""
    conversations = [each for each in capture.conversations() if each.key.case_id in case_ids]
    keys = [measured.turn.key for each in conversations for measured in each.turns]
    for each in conversations:
        if each.key.variant not in run.file.variants:
            each.key = replace(each.key, variant=next(iter(run.file.variants)))
            for measured in each.turns:
                measured.turn.key = replace(measured.turn.key, variant=each.key.variant)
    return dict(zip(keys, _finish_scoring(run, capture, _begin_scoring(run, conversations)), strict=True))


def release_memory() -> None:
    """Returns freed memory to the system. Python's own objects cannot use what Arrow and NumPy have freed."""
    pa.default_memory_pool().release_unused()


def _begin_scoring(run: Run, conversations: Sequence[Conversation]) -> BeingScored:
    """Starts the scoring workers on their transcripts, so that this process can do something else."""
    equivalents, pairs = run.file.suite.scoring.equivalents, []
    for conversation in conversations:
        case = run.cases[conversation.key.case_id]
        for measured in conversation.turns:
            said, heard = case.turn(measured.turn.key.turn, measured.turn.answer), measured.spoken.transcript
            spellings = [entity.spellings for entity in said.entities]
            pairs.append(
                TranscriptPair(
                    said.reference, heard, case.language, said.alternative_references, spellings, equivalents
                )
            )
    scores = score_transcripts(pairs, run.file.turn_count)
    return BeingScored(deque((each, scores) for each in conversations))


def _finish_scoring(run: Run, capture: Capture, begun: BeingScored) -> list[Result]:
    judged = stored_judgments(run, capture)
    holds = {(key, statement): found.holds for key, statement, found in judged.replies}
    while begun.waiting:
        _score_some(run, begun, judged, holds)
    return begun.rows


def _score_some(run: Run, begun: BeingScored, judged: Judgments, holds: Verdicts) -> None:
    """Turns the first of the waiting conversations into rows, which then reuse their memory."""
    part = [begun.waiting.popleft() for _ in range(min(AT_ONCE, len(begun.waiting)))]
    turns = (measured for conversation, _ in part for measured in conversation.turns)
    for row, measured in zip(score_conversations(part, run.cases, run.agent, holds), turns, strict=True):
        if row.quality and (meaning := judged.meaning(run, run.cases[row.case_id], measured)):
            row.quality |= {
                "intent_accuracy": float(meaning.intent_score),
                "entity_score": meaning.entity_score,
            }
        begun.rows.append(row)
