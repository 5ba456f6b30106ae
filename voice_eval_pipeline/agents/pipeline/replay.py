"""A pipeline's turns played from a fixture, on a virtual clock."""

from collections.abc import AsyncGenerator, Sequence
from math import ceil, inf

from voice_eval_pipeline.agents.interface import EntryOf
from voice_eval_pipeline.agents.listening import EndOfTurn
from voice_eval_pipeline.agents.log import Attempt, TurnLog
from voice_eval_pipeline.agents.pipeline.scripted_audio import chunk_durations, scripted_audio
from voice_eval_pipeline.agents.pipeline.turn import Dialogue, no_audio, timed_out
from voice_eval_pipeline.audio.reply import UNDECODABLE_CODECS, decode_reply, join_replies
from voice_eval_pipeline.budget.usage import billed_seconds
from voice_eval_pipeline.faults import refusal
from voice_eval_pipeline.providers.chat import SpokenText
from voice_eval_pipeline.providers.protocols import ChatDelta, ChatMessage, Signal, Tokens
from voice_eval_pipeline.providers.settings import Tts
from voice_eval_pipeline.records.turn import ReplySound
from voice_eval_pipeline.suite.fixture import Entry, ScriptedError, SttEvent, TtsScript
from voice_eval_pipeline.suite.model import Suite
from voice_eval_pipeline.suite.pipeline import Pipeline

_VAD_SIGNALS = {"START_SPEECH": Signal("start"), "END_SPEECH": Signal("end")}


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
        log, turn, stt, opened = self._log, self._log.said, self._pipeline.stt, self._entry.connection_ms
        _raise(self._entry.fault)
        length_ms, paced, streams = turn.seconds * 1000, stt.realtime_pacing, stt.facts.streams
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
            log, paced=paced and streams, has_speech=has_speech, confirms_end=stt.facts.confirms_end
        )
        last_ms, speech_ended = 0.0, False
        for event in self._entry.stt:
            if event.at_ms > max(last_ms, flushed_ms) + (end.patience_seconds * 1000 if streams else inf):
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
            if not stt.facts.confirms_end:
                end.give_up(opened + last_ms)
        # A replay knows that nothing more is coming, and spends no time on making sure.
        self._advance(opened + (last_ms if speech_ended else max(last_ms, length_ms)))
        log.mark("stt_done", self._now)

    async def chat(
        self, messages: Sequence[ChatMessage], request: int, most: Tokens
    ) -> AsyncGenerator[tuple[float, ChatDelta], None]:
        script, start = self._entry.llm_script(request), self._now
        self._log.mark("llm_request", start, request=request)
        _raise(script.error)
        words = SpokenText()
        for chunk in sorted(script.chunks, key=lambda chunk: chunk.at_ms):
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
        if not (size := sum(chunk.bytes for chunk in script.chunks)):
            raise no_audio()
        log.usage["tts_bytes"] += size
        self._advance(done := start + max(chunk.at_ms for chunk in script.chunks))
        log.mark("tts_first_byte", start + min(c.at_ms for c in script.chunks if c.bytes), size, request)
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
