"""A pipeline's turns played from a fixture on a virtual clock, and a measured turn as a fixture's entry."""

import asyncio
from collections.abc import AsyncGenerator, Iterator, Sequence
from functools import partial
from itertools import islice, pairwise
from math import ceil
from operator import attrgetter

from voice_eval_pipeline.agents.attempt import BY_TIME, Attempt, TurnLog
from voice_eval_pipeline.agents.interface import EntryOf
from voice_eval_pipeline.agents.listening import EndOfTurn
from voice_eval_pipeline.agents.pipeline.scripted_audio import chunk_durations, scripted_audio
from voice_eval_pipeline.agents.pipeline.turn import Dialogue, first_sentence_length, no_audio, timed_out
from voice_eval_pipeline.audio.reply import UNDECODABLE_CODECS, decode_reply, join_replies
from voice_eval_pipeline.budget.usage import billed_seconds
from voice_eval_pipeline.faults import refusal
from voice_eval_pipeline.providers.chat import SpokenText
from voice_eval_pipeline.providers.protocols import ChatDelta, ChatMessage, Signal, Tokens
from voice_eval_pipeline.providers.settings import Tts
from voice_eval_pipeline.records.turn import Event, Measured, ReplySound, ToolCall, Turn, TurnText
from voice_eval_pipeline.suite import fixture
from voice_eval_pipeline.suite.fixture import (
    Entry,
    LlmChunk,
    LlmScript,
    ScriptedError,
    SttEvent,
    TtsChunk,
    TtsScript,
)
from voice_eval_pipeline.suite.model import Suite
from voice_eval_pipeline.suite.pipeline import Pipeline

_VAD_SIGNALS = {"START_SPEECH": Signal("start"), "END_SPEECH": Signal("end")}
_BYTES = attrgetter("bytes")
# Gives way between stages. Replays are quicker when each stage's code runs for many of them in a row.
_next_replay = partial(asyncio.sleep, 0)


async def replay(attempt: Attempt, entry_of: EntryOf, suite: Suite, pipeline: Pipeline) -> None:
    dialogue = Dialogue(attempt, pipeline)
    while log := await attempt.next_turn():
        entry = entry_of(log.key).with_text(log.said.stated.reference)
        await dialogue.take_turn(log, _ScriptedStages(log, entry, suite, pipeline))


class _ScriptedStages:
    def __init__(self, log: TurnLog, entry: Entry, suite: Suite, pipeline: Pipeline) -> None:
        self._log, self._entry, self._suite, self._pipeline = log, entry, suite, pipeline
        self._now = 0.0
        # When each piece of the reply was sent to be spoken.
        self._said_at: list[float] = []

    async def commit(self, **units: int) -> None:
        self._log.add(**units)

    async def listen(self) -> None:
        await _next_replay()
        log, turn, stt, opened = self._log, self._log.said, self._pipeline.stt, self._entry.connection_ms
        _raise(self._entry.fault)
        length_ms, paced, facts = turn.seconds * 1000, stt.realtime_pacing, stt.facts
        log.usage["audio_seconds"] = billed_seconds(turn.seconds)
        log.mark("stt_connected", opened)
        log.mark("audio_end", opened + length_ms)
        # When a microphone would have sent the caller's last word, and the whole clip.
        speech_sent_ms = flushed_ms = length_ms if paced else 0.0
        if paced and turn.speech_end_ms is not None:
            log.mark("speech_end", opened + turn.speech_end_ms)
            speech_sent_ms = min(length_ms, max(1, ceil(turn.speech_end_ms / stt.chunk_ms)) * stt.chunk_ms)
        has_speech = turn.speech_end_ms is not None or bool(turn.stated.reference)
        end = EndOfTurn(
            log, paced=paced and facts.streams, has_speech=has_speech, confirms_end=facts.confirms_end
        )
        last_ms, speech_ended = 0.0, False
        for event in self._entry.stt:
            if facts.streams and event.at_ms > max(last_ms, flushed_ms) + end.patience_seconds * 1000:
                end.give_up(opened + last_ms)
                break
            end.speech_sent, end.flushed = event.at_ms >= speech_sent_ms, event.at_ms >= flushed_ms
            last_ms = event.at_ms
            if signal := _signal(event):
                end.hear(signal, opened + last_ms)
            speech_ended = event.signal_type == "END_SPEECH" if event.signal_type else speech_ended
            if end.heard_out:
                break
        else:
            if not facts.confirms_end:
                end.give_up(opened + last_ms)
        # A replay knows that nothing more is coming, and spends no time on making sure.
        self._advance(opened + (last_ms if speech_ended else max(last_ms, length_ms)))
        log.mark("stt_done", self._now)
        await _next_replay()

    async def chat(
        self, messages: Sequence[ChatMessage], request: int, most: Tokens
    ) -> AsyncGenerator[tuple[float, ChatDelta], None]:
        script, start = self._entry.llm_script(request), self._now
        self._log.mark("llm_request", start, request=request)
        _raise(script.error)
        words = SpokenText()
        for chunk in sorted(script.chunks, key=BY_TIME):
            self._advance(start + chunk.at_ms)
            spoken, thought = words.add(chunk.content or "")
            thought += chunk.reasoning_content or ""
            yield self._now, ChatDelta(spoken, chunk.finish_reason, reasoning=thought)
        tokens = None
        if usage := script.usage:
            cached = usage.prompt_tokens_details.cached_tokens if usage.prompt_tokens_details else None
            tokens = Tokens(usage.prompt_tokens, usage.completion_tokens, cached or 0)
        yield self._now, ChatDelta(words.rest(), tokens=tokens, tool_calls=script.calls(request))

    def say(self, text: str) -> None:
        self._log.mark("tts_request", self._now, request=len(self._said_at))
        self._said_at.append(self._now)

    async def finish_speaking(self) -> None:
        await _next_replay()
        log, tts = self._log, self._pipeline.tts
        assert tts
        scripts = [self._entry.tts_script(request) for request in range(len(self._said_at))]
        lead_ms, length_ms = None, 0.0
        for request, (start, script) in enumerate(zip(self._said_at, scripts, strict=True)):
            piece_ms = self._speak(script, start, request, tts)
            if lead_ms is None and script.lead_silence_ms < piece_ms:
                lead_ms = length_ms + script.lead_silence_ms
            length_ms += piece_ms
        if self._suite.output.retain_audio:
            log.audio = _as_one_file(scripts, tts)
        if length_ms:
            log.sound = ReplySound(lead_ms)
        if self._suite.intelligibility and tts.codec not in UNDECODABLE_CODECS:
            log.spoken.heard_response = self._entry.heard_reply
            log.usage["reply_audio_seconds"] = billed_seconds(length_ms / 1000)

    def _speak(self, script: TtsScript, start: float, request: int, tts: Tts) -> float:
        """Returns how long the piece plays, where its codec says."""
        log = self._log
        _raise(script.error)
        if not (size := sum(map(_BYTES, script.chunks))):
            raise no_audio()
        log.usage["tts_bytes"] += size
        self._advance(done := start + max(map(BY_TIME, script.chunks)))
        log.mark("tts_first_byte", start + min(map(BY_TIME, filter(_BYTES, script.chunks))), size, request)
        log.mark("tts_done", done, request=request)
        if tts.codec in UNDECODABLE_CODECS:
            return 0.0
        durations = chunk_durations(script, tts.codec, tts.sample_rate)
        for chunk, ms in zip(script.chunks, durations, strict=True):
            if ms:
                log.mark("tts_audio", start + chunk.at_ms, ms, request)
        return sum(durations)

    def _advance(self, to_ms: float) -> None:
        allowed = self._suite.execution.timeout_seconds
        if to_ms > allowed * 1000:
            raise timed_out(self._log.stage, allowed)
        self._now = to_ms


def _signal(event: SttEvent) -> Signal | None:
    if event.type == "error":
        raise refusal(event.status_code, None, event.message)
    if event.type == "events":
        return _VAD_SIGNALS.get(event.signal_type or "")
    return Signal("transcript" if event.type == "data" else "partial", event.transcript.strip())


def _as_one_file(scripts: Sequence[TtsScript], tts: Tts) -> bytes:
    files = [b"".join(scripted_audio(script, tts.codec, tts.sample_rate)) for script in scripts]
    pieces = [decode_reply([file], tts.codec, tts.sample_rate) for file in files] if len(files) > 1 else []
    if decoded := [piece for piece in pieces if piece]:
        return join_replies(decoded).as_one_file(files, tts.codec)
    return b"".join(files)


def _raise(scripted: ScriptedError | None) -> None:
    if scripted:
        raise refusal(scripted.status_code, scripted.code, scripted.message)


# Stands in for each character of a private reply: its length sets the cost, and it belongs to no script.
FILLER = "_"


def entry_of(measured: Measured, include_text: bool) -> Entry:
    turn, spoken = measured.turn, measured.spoken
    failed = turn.error.stage or "stt" if turn.error else None
    error = fixture.ScriptedError(turn.error.message, turn.error.status_code) if turn.error else None
    if failed == "stt":
        return Entry(error=error)
    # A recogniser that takes an upload opens no socket.
    opened_ms = next((event.at_ms for event in turn.events if event.kind == "stt_connected"), 0.0)
    entry = Entry(round(opened_ms, 3), _recognition(turn, spoken, opened_ms, include_text))
    replies = list(_replies(turn, spoken, include_text))
    if failed == "llm":
        replies.append(LlmScript(error=error))
    elif failed == "tts" and not replies:
        # The voice failed before the reply was whole.
        replies.append(LlmScript([LlmChunk(0, FILLER)]))
    speeches = [TtsScript(error=error)] if failed == "tts" else list(_speeches(turn))
    if speeches and include_text:
        speeches[0].heard = spoken.heard_response
    entry.llm = replies if len(replies) > 1 else next(iter(replies), None)
    entry.tts = speeches if len(speeches) > 1 else next(iter(speeches), None)
    return entry


def _recognition(turn: Turn, spoken: TurnText, opened_ms: float, include_text: bool) -> list[SttEvent]:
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


def _requests(turn: Turn, done: str) -> list[list[Event]]:
    """The events of each request that got as far as `done`. Other stages' are among them."""
    numbers = sorted(event.request or 0 for event in turn.events if event.kind == done)
    return [[event for event in turn.events if (event.request or 0) == number] for number in numbers]


def _replies(turn: Turn, spoken: TurnText, include_text: bool) -> Iterator[LlmScript]:
    requests, rest, calls = _requests(turn, "llm_done"), spoken.response or "", iter(spoken.tool_calls)
    for place, events in enumerate(requests):
        length = next(event.value for event in events if event.kind == "llm_done")
        text = rest if length is None else rest[: int(length)]
        # The texts of a turn's requests are joined by a space.
        rest = rest[len(text) + 1 :] if text else rest
        made = islice(calls, sum(event.kind == "tool_call" for event in events))
        yield LlmScript(
            _chunks(text, events, include_text),
            _share_of_usage(turn, place, len(requests)),
            tool_calls=[_scripted(call, include_text) for call in made],
        )


def _chunks(text: str, events: list[Event], include_text: bool) -> list[LlmChunk]:
    """The reply, cut where its time of arrival mattered."""
    at: dict[str, float] = {event.kind: event.at_ms for event in events}
    sentences = [(event.at_ms, int(event.value or 0)) for event in events if event.kind == "llm_sentence"]
    if not include_text:
        ends = {end - 1 for _, end in sentences}
        text = "".join("!" if place in ends else FILLER for place in range(len(text)))
    # A full stop is known to end a sentence only with the space after it.
    cuts = [(at_ms, end + (text[end - 1 : end] == ".")) for at_ms, end in sentences]
    if text:
        cuts += (at["llm_first_token"], 1), (at["llm_first_sentence"], first_sentence_length(text))
    chunks = [
        LlmChunk(_since(at["llm_request"], at_ms), text[start:end])
        for (_, start), (at_ms, end) in pairwise([(0.0, 0), *sorted(cuts), (at["llm_done"], len(text))])
    ]
    chunks[-1].finish_reason = "length" if "llm_truncated" in at else None
    return chunks


def _share_of_usage(turn: Turn, place: int, requests: int) -> fixture.TokenUsage | None:
    """Only a turn's total is stored, so its requests share it evenly."""
    if not (turn.usage and turn.usage_exact):
        return None
    totals = [turn.usage.get(f"llm_{kind}_tokens", 0) for kind in ("prompt", "completion", "cached")]
    prompt, completion, cached = (total // requests + (place < total % requests) for total in totals)
    return fixture.TokenUsage(prompt, completion, fixture.TokenDetails(cached))


def _scripted(call: ToolCall, include_text: bool) -> fixture.ScriptedCall:
    return (
        fixture.ScriptedCall(call.name, call.arguments) if include_text else fixture.ScriptedCall(call.name)
    )


def _speeches(turn: Turn) -> Iterator[TtsScript]:
    lead_ms = turn.sound.lead_silence_ms if turn.sound else 0
    for events in _requests(turn, "tts_done"):
        by_kind: dict[str, Event] = {event.kind: event for event in events}
        start, first = by_kind["tts_request"].at_ms, by_kind["tts_first_byte"]
        size = int(first.value or (turn.usage or {}).get("tts_bytes", 0))
        audio = [(event.at_ms, event.value or 0) for event in events if event.kind == "tts_audio"]
        length_ms = sum(ms for _, ms in audio)
        chunks = [
            TtsChunk(_since(start, arrived), int((size - 1) * ms / length_ms), round(ms, 3))
            for arrived, ms in audio
        ]
        # The first byte may be a header, which holds no sound.
        header = TtsChunk(_since(start, first.at_ms), size - sum(chunk.bytes for chunk in chunks), 0)
        last = TtsChunk(_since(start, by_kind["tts_done"].at_ms), 0, 0)
        yield TtsScript([header, *chunks, last], length_ms + 1 if lead_ms is None else lead_ms)
        lead_ms = lead_ms and max(0.0, lead_ms - length_ms)


def _since(start_ms: float, at_ms: float) -> float:
    return round(max(0.0, at_ms - start_ms), 3)
