"""A turn played from a fixture, without sockets or waiting."""

from voice_eval_pipeline.agents.pipeline.scripted_audio import chunk_durations
from voice_eval_pipeline.audio.reply import UNDECODABLE_CODECS
from voice_eval_pipeline.budget.projection import billed_seconds
from voice_eval_pipeline.faults import Fault, refusal
from voice_eval_pipeline.measure.job import Job
from voice_eval_pipeline.measure.log import TurnLog, no_audio, timed_out
from voice_eval_pipeline.providers.protocols import Signal, Tokens
from voice_eval_pipeline.providers.settings import Llm, Tts
from voice_eval_pipeline.records.result import TurnError
from voice_eval_pipeline.records.turn import Measured, ReplySound
from voice_eval_pipeline.suite import fixture
from voice_eval_pipeline.suite.model import Suite

_VAD_SIGNALS = {"START_SPEECH": Signal("start"), "END_SPEECH": Signal("end")}


def replay_turn(job: Job, entry: fixture.Entry, suite: Suite) -> Measured:
    entry = entry.with_text(job.case.reference)
    errors: list[TurnError] = []
    while True:
        log = _Replay(job, entry, suite).attempt()
        if not (log.fault and log.fault.retryable and len(errors) < suite.execution.retries):
            return log.measured(errors)
        errors.append(log.fault.recorded(log.stage))


class _Replay:
    def __init__(self, job: Job, entry: fixture.Entry, suite: Suite) -> None:
        self._job, self._entry, self._suite = job, entry, suite
        self._log = TurnLog(job)
        self._now = 0.0

    def attempt(self) -> TurnLog:
        log, pipeline = self._log, self._job.pipeline
        try:
            text = self._listen()
            if text and pipeline.llm:
                text = self._think(pipeline.llm, self._entry.llm or fixture.LlmScript())
            if text and pipeline.tts:
                self._speak(text, pipeline.tts, self._entry.tts or fixture.TtsScript())
        except Fault as fault:
            log.fault = fault
        return log

    def _listen(self) -> str:
        log, job, opened = self._log, self._job, self._entry.connection_ms
        _raise(self._entry.fault)
        log.mark("stt_connected", opened)
        log.usage.audio_seconds = billed_seconds(job.seconds)
        audio_end = opened + job.seconds * 1000
        log.mark("audio_end", audio_end)
        if job.speech_end_ms is not None and job.pipeline.stt.realtime_pacing:
            log.mark("speech_end", opened + job.speech_end_ms)
        last, speech_ended = opened, False
        for event in self._entry.stt:
            last = opened + event.at_ms
            if event.type == "error":
                raise refusal(event.status_code, None, event.message)
            if event.type != "events":
                log.hear(
                    Signal("transcript" if event.type == "data" else "partial", event.transcript.strip()),
                    last,
                )
            elif event.signal_type:
                log.hear(_VAD_SIGNALS[event.signal_type], last)
                speech_ended = event.signal_type == "END_SPEECH"
        self._advance(last if speech_ended else max(last, audio_end))
        log.mark("stt_done", self._now)
        return log.spoken.transcript

    def _think(self, llm: Llm, script: fixture.LlmScript) -> str:
        log, start = self._log, self._now
        log.stage = "llm"
        log.mark("llm_request", start)
        _raise(script.error)
        chunks = sorted(script.chunks, key=lambda chunk: chunk.at_ms)
        self._advance(start + (chunks[-1].at_ms if chunks else 0))
        tokens = None
        if usage := script.usage:
            cached = usage.prompt_tokens_details.cached_tokens if usage.prompt_tokens_details else None
            tokens = Tokens(usage.prompt_tokens, usage.completion_tokens, cached or 0)
        pieces = [(start + chunk.at_ms, chunk.content) for chunk in chunks if chunk.content]
        finish_reason = next((chunk.finish_reason for chunk in reversed(chunks) if chunk.finish_reason), None)
        reply = log.read_reply(llm, pieces, finish_reason, tokens)
        log.mark("llm_done", self._now)
        return reply

    def _speak(self, text: str, tts: Tts, script: fixture.TtsScript) -> None:
        log, start = self._log, self._now
        log.stage = "tts"
        log.mark("tts_request", start)
        log.usage.tts_characters = len(text)
        _raise(script.error)
        log.usage.tts_bytes = sum(chunk.bytes for chunk in script.chunks)
        if not log.usage.tts_bytes:
            raise no_audio()
        arrivals = [start + chunk.at_ms for chunk in script.chunks]
        self._advance(max(arrivals))
        log.mark("tts_first_byte", start + min(chunk.at_ms for chunk in script.chunks if chunk.bytes))
        log.mark("tts_done", self._now)
        if tts.codec in UNDECODABLE_CODECS:
            return
        durations = chunk_durations(script, tts.codec, tts.sample_rate)
        silent = script.lead_silence_ms >= sum(durations)
        if any(durations):
            log.play(arrivals, durations, ReplySound(None if silent else script.lead_silence_ms))
        if self._suite.intelligibility:
            log.spoken.heard_response = self._entry.heard_reply
            log.usage.reply_audio_seconds = billed_seconds(sum(durations) / 1000)

    def _advance(self, to_ms: float) -> None:
        allowed = self._suite.execution.timeout_seconds
        if to_ms > allowed * 1000:
            raise timed_out(self._log.stage, allowed)
        self._now = to_ms


def _raise(scripted: fixture.ScriptedError | None) -> None:
    if scripted:
        raise refusal(scripted.status_code, scripted.code, scripted.message)
