"""A measured run as a fixture, whose replay gives the same timings for nothing."""

from itertools import groupby
from pathlib import Path

import msgspec
from msgspec.structs import replace

from voice_eval_pipeline.errors import VoiceEvalError
from voice_eval_pipeline.records.result import CLEAN
from voice_eval_pipeline.steps.run import Run
from voice_eval_pipeline.store.files import write_atomically
from voice_eval_pipeline.suite.fixture import FIXTURE_SCHEMA, Entry, Fixture, Override


def record_fixture(run: Run, out: Path, *, include_text: bool) -> int:
    """Returns the number of turns recorded."""
    turns = [measured for source in run.sources().values() for measured in source.capture.sealed_turns()]
    if not all(measured.turn.finished for measured in turns):
        raise VoiceEvalError(f"{run.batch.id} stopped early; resume it, or record another run")
    by_combination: dict[tuple[str, str], dict[str, list[Entry]]] = {}
    turns.sort(key=lambda measured: measured.turn.key)
    for key, group in groupby(turns, lambda measured: replace(measured.turn.key, turn=None)):
        conversation = list(group)
        entries = [run.agent.record(measured, include_text=include_text) for measured in conversation]
        cases = by_combination.setdefault((key.variant, key.condition), {})
        entry = Entry(turns=entries) if conversation[0].turn.key.turn else entries[0]
        cases.setdefault(key.case_id, []).append(entry)
    recorded = Fixture(
        FIXTURE_SCHEMA,
        dict(by_combination.pop((next(iter(run.file.variants)), CLEAN))),
        [Override(dict(cases), *combination) for combination, cases in by_combination.items()],
        redacted=not include_text,
    )
    write_atomically(out, msgspec.json.format(msgspec.json.encode(recorded)) + b"\n")
    return len(turns)
