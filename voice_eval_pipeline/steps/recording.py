"""A measured run as a fixture, whose replay gives the same timings for nothing."""

from pathlib import Path

import msgspec

from voice_eval_pipeline.errors import VoiceEvalError
from voice_eval_pipeline.measure.log import first_sentence_length
from voice_eval_pipeline.records.result import CLEAN
from voice_eval_pipeline.records.turn import Measured, Spoken, Turn
from voice_eval_pipeline.steps.run import Run
from voice_eval_pipeline.store.files import write_atomically
from voice_eval_pipeline.suite import fixture
from voice_eval_pipeline.suite.fixture import Entry, LlmChunk, SttEvent, TtsChunk

# Stands in for each character of a private reply: its length sets the cost, and it belongs to no script.
FILLER = "·"


def record_fixture(run: Run, out: Path, *, include_text: bool) -> int:
    """Returns the number of turns recorded."""
    turns = [measured for source in run.sources().values() for measured in source.capture.sealed_turns()]
    if not all(measured.turn.finished for measured in turns):
        raise VoiceEvalError(f"{run.batch.id} stopped early; resume it, or record another run")
    by_combination: dict[tuple[str, str], dict[str, list[Entry]]] = {}
    for measured in sorted(turns, key=lambda measured: measured.turn.key):
        key = measured.turn.key
        cases = by_combination.setdefault((key.variant, key.condition), {})
        cases.setdefault(key.case_id, []).append(_entry(measured, include_text))
    recorded = fixture.Fixture(
        fixture.FIXTURE_SCHEMA,
        dict(by_combination.pop((next(iter(run.file.variants)), CLEAN))),
        [fixture.Override(dict(cases), *combination) for combination, cases in by_combination.items()],
    )
    write_atomically(out, msgspec.json.format(msgspec.json.encode(recorded)) + b"\n")
    return len(turns)


def _entry(measured: Measured, include_text: bool) -> Entry:
    turn, spoken = measured.turn, measured.spoken
    failed = turn.error.stage or "stt" if turn.error else None
    fault = fixture.ScriptedError(turn.error.message, turn.error.status_code) if turn.error else None
    if failed == "stt":
        return Entry(error=fault)
    at: dict[str, float] = {event.kind: event.at_ms for event in turn.events}
    # A recogniser that takes an upload opens no socket.
    opened_ms = at.get("stt_connected", 0.0)
    entry = Entry(round(opened_ms, 3), _recognition(turn, spoken, opened_ms, include_text))
    if failed == "llm":
        entry.llm = fixture.LlmScript(error=fault)
    elif spoken.response:
        entry.llm = _reply(turn, spoken.response if include_text else FILLER * len(spoken.response), at)
    if failed == "tts":
        entry.tts = fixture.TtsScript(error=fault)
    elif "tts_done" in at:
        entry.tts = _speech(turn, spoken.heard_response if include_text else None, at)
    return entry


def _recognition(turn: Turn, spoken: Spoken, opened_ms: float, include_text: bool) -> list[SttEvent]:
    segments, events = iter(spoken.segments), []
    uploaded = all(event.kind != "stt_connected" for event in turn.events)
    for event in turn.events:
        at_ms = _since(opened_ms, event.at_ms)
        match event.kind:
            case "vad_start":
                events.append(SttEvent(at_ms, "events", "START_SPEECH"))
            case "vad_end":
                events.append(SttEvent(at_ms, "events", "END_SPEECH"))
            case "audio_end" if uploaded:
                # An upload may go before the clip's end, where a replay would otherwise start the clock.
                events.append(SttEvent(at_ms, "events", "END_SPEECH"))
            case "stt_partial":
                events.append(SttEvent(at_ms, "partial"))
            case "stt_transcript":
                events.append(SttEvent(at_ms, "data", transcript=next(segments)))
    if not include_text and (worded := [event for event in events if event.transcript]):
        worded[-1].redacted = True
        for each in worded:
            each.transcript = ""
    return events


def _reply(turn: Turn, reply: str, at: dict[str, float]) -> fixture.LlmScript:
    first, sentence, done = (
        _since(at["llm_request"], at[kind]) for kind in ("llm_first_token", "llm_first_sentence", "llm_done")
    )
    cut = first_sentence_length(reply)
    chunks = [
        LlmChunk(first, reply[:1]),
        LlmChunk(sentence, reply[1:cut]),
        LlmChunk(done, reply[cut:], finish_reason="length" if "llm_truncated" in at else "stop"),
    ]
    if not (turn.usage and turn.usage_exact):
        return fixture.LlmScript(chunks)
    cached = fixture.TokenDetails(turn.usage.llm_cached_tokens)
    usage = fixture.TokenUsage(turn.usage.llm_prompt_tokens, turn.usage.llm_completion_tokens, cached)
    return fixture.LlmScript(chunks, usage)


def _speech(turn: Turn, heard: str | None, at: dict[str, float]) -> fixture.TtsScript:
    start, size = at["tts_request"], turn.usage.tts_bytes if turn.usage else 0
    audio = [(event.at_ms, event.value or 0) for event in turn.events if event.kind == "tts_audio"]
    length_ms = sum(ms for _, ms in audio)
    chunks = [
        TtsChunk(_since(start, arrived), int((size - 1) * ms / length_ms), round(ms, 3))
        for arrived, ms in audio
    ]
    # The first byte may be a header, which holds no sound.
    header = TtsChunk(_since(start, at["tts_first_byte"]), size - sum(chunk.bytes for chunk in chunks), 0)
    lead = turn.sound.lead_silence_ms if turn.sound else 0
    return fixture.TtsScript(
        [header, *chunks, TtsChunk(_since(start, at["tts_done"]), 0, 0)],
        length_ms + 1 if lead is None else lead,
        heard,
    )


def _since(start_ms: float, at_ms: float) -> float:
    return round(max(0.0, at_ms - start_ms), 3)
