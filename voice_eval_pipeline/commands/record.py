"""A measured run as a fixture, whose replay gives the same timings for nothing."""

from pathlib import Path

import msgspec

from voice_eval_pipeline.errors import VoiceEvalError
from voice_eval_pipeline.records.result import CLEAN
from voice_eval_pipeline.records.turn import Conversation
from voice_eval_pipeline.steps.run import Run
from voice_eval_pipeline.store.files import write_atomically
from voice_eval_pipeline.suite.case import Case
from voice_eval_pipeline.suite.fixture import FIXTURE_SCHEMA, Entry, Fixture, Override
from voice_eval_pipeline.suite.recorded import condition_digests, recorded_case, settings_digests


def record_fixture(run: Run, out: Path, *, include_text: bool) -> int:
    """Writes the run as a fixture, and returns the number of turns in it."""
    held = [each for source in run.sources().values() for each in source.capture.conversations()]
    if not all(conversation.is_finished for conversation in held):
        raise VoiceEvalError(f"{run.batch.id} stopped early; resume it, or record another run")
    by_combination: dict[tuple[str, str], dict[str, list[Entry]]] = {}
    for conversation in sorted(held, key=lambda conversation: conversation.key):
        key, entries = conversation.key, run.agent.record(conversation, include_text=include_text)
        cases = by_combination.setdefault((key.variant, key.condition), {})
        entry = Entry(turns=entries) if conversation.turns[0].turn.key.turn else entries[0]
        _add_caller_and_backend(entry, conversation, run.cases[key.case_id], include_text)
        cases.setdefault(key.case_id, []).append(entry)
    recorded = Fixture(
        FIXTURE_SCHEMA,
        dict(by_combination.pop((next(iter(run.file.variants)), CLEAN))),
        [Override(dict(cases), *combination) for combination, cases in by_combination.items()],
        redacted=not include_text,
        recorded_under=settings_digests(run.file),
        recorded_on=condition_digests(run.file),
        recorded_with={case.id: recorded_case(case, run.checked.clips) for case in run.file.suite.cases},
    )
    write_atomically(out, msgspec.json.format(msgspec.json.encode(recorded)) + b"\n")
    return sum(len(conversation.turns) for conversation in held)


def _add_caller_and_backend(entry: Entry, conversation: Conversation, case: Case, include_text: bool) -> None:
    """What an adaptive caller chose and improvised, and what the backend answered."""
    if include_text and conversation.backend and conversation.backend.body:
        entry.backend = msgspec.json.decode(conversation.backend.body)
    if case.is_adaptive:
        entry.ended_by = conversation.ended_by
        for turn, measured in zip(entry.turns, conversation.turns, strict=True):
            said, turn.answer = measured.spoken.said, measured.turn.answer
            if measured.turn.caller and measured.turn.caller.improvised:
                turn.caller_text = said if include_text else "_" * len(said)
