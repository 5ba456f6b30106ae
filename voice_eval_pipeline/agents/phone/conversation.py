"""An attempt as a phone call, and afterwards the call as its turns' logs, live or replayed."""

import io
from collections.abc import Callable
from math import ceil

import numpy as np
import soundfile

from voice_eval_pipeline.agents.attempt import Attempt, Job
from voice_eval_pipeline.audio.decoding import Sound
from voice_eval_pipeline.audio.speech_spans import Span
from voice_eval_pipeline.calls.call import PhoneCall
from voice_eval_pipeline.calls.caller_audio import prepare_audio
from voice_eval_pipeline.calls.drivers import Act
from voice_eval_pipeline.faults import Fault, Kind
from voice_eval_pipeline.metrics.turn_taking import Exchange, join_pauses
from voice_eval_pipeline.suite.agent import PhoneSettings
from voice_eval_pipeline.suite.case import Clip
from voice_eval_pipeline.suite.file import SuiteFile

# Kept on both sides of a reply that is transcribed, for a soft first or last sound.
MARGIN_MS = 200

# Reads a clip at a sample rate.
ReadClip = Callable[[Clip, int], Sound]


class JobAudio:
    """What the caller of one job may say, as the line carries it. Making it blocks."""

    def __init__(self, job: Job, file: SuiteFile, settings: PhoneSettings, read: ReadClip) -> None:
        condition, rate = file.conditions[job.key.condition], settings.sample_rate
        sounds = [(each, read(each.stated.clip, rate) if each.stated.audio else None) for each in job.script]
        noise = read(Clip(condition.noise_file), rate) if condition.noise_file else None
        identity = f"{job.key.case_id}/{job.key.repetition}"
        prepared, self.line_noise = prepare_audio(sounds, settings, condition, identity, noise)
        self.by_place = {audio.utterance.place: audio for audio in prepared}


class CallAttempt:
    """Plays an attempt's caller into a call, and afterwards writes the call into the attempt."""

    def __init__(self, attempt: Attempt, file: SuiteFile, settings: PhoneSettings, audio: JobAudio) -> None:
        self._attempt, self._suite, self._settings, self._audio = attempt, file.suite, settings, audio
        self.call = PhoneCall(settings, audio.line_noise, file.suite.execution.timeout_seconds)
        self.max_seconds = max_call_seconds(settings, len(attempt.job.script), self.call.turn_seconds)
        self.is_answered = False

    async def play_caller(self, act: Act) -> None:
        async def listen() -> str:
            await act(self.call.hear_out())
            return ""

        while utterance := await self._attempt.caller.next(listen):
            await act(self.call.say(self._audio.by_place[utterance.place]))
        await act(self.call.finish())

    def require_finished(self) -> None:
        """Raises a Fault if the agent's hang-up left a turn of the script unanswered."""
        if self.call.finished < len(self._attempt.job.script):
            raise Fault(Kind.HANG_UP, "the agent hung up before it answered this turn")

    def bill(self) -> None:
        """Begins a log for each turn up to the one that failed, and shares the call's time among them."""
        attempt, call = self._attempt, self.call
        for said in attempt.job.script[: call.finished + 1]:
            attempt.begin_turn(said)
        length_ms = call.now_ms if call.hung_up_at_ms is None else call.hung_up_at_ms
        seconds = min(max(1, length_ms / 1000), self.max_seconds) if self.is_answered else 0
        share, left_over = divmod(_billed(self._settings, seconds), len(attempt.logs))
        attempt.meter.usage.pop("call_seconds", None)
        for place, log in enumerate(attempt.logs):
            log.add(call_seconds=share + (place < left_over))

    def log_turns(self) -> None:
        """Stores who spoke when, and the audio. It takes a few milliseconds for each minute of the call."""
        attempt, call, suite = self._attempt, self.call, self._suite
        exchanges = call.exchanges()
        for log, turn, exchange in zip(attempt.logs, call.turns, exchanges, strict=False):
            log.events = exchange.events()
            if suite.mode != "mock":
                log.pacing_error_ms = round(turn.pacing_error_ms, 3)
            if call.hung_up_at_ms is not None and turn is call.turns[-1]:
                log.mark("agent_hung_up", call.hung_up_at_ms)
        by_default = suite.mode == "live" and "retain_audio" not in suite.output.model_fields_set
        if self.is_answered and (suite.output.retain_audio or by_default):
            recording, rate = io.BytesIO(), self._settings.sample_rate
            soundfile.write(recording, np.column_stack(call.tapes()), rate, "PCM_16", format="WAV")
            attempt.logs[0].audio = recording.getvalue()
        if self._settings.stt:
            spoken = agents_speech(exchanges)
            attempt.speech = {number: self._sound(span) for number, span in spoken.items()}
            attempt.greeting = None if 0 in spoken else ""
            for number, log in enumerate(attempt.logs[: len(exchanges)], 1):
                log.spoken.response = None if number in spoken else ""

    def _sound(self, speech: Span) -> Sound:
        rate = self._settings.sample_rate
        start = round(max(0, speech.start_ms - MARGIN_MS) * rate / 1000)
        heard = self.call.playout.heard(speech.end_ms + MARGIN_MS)[start:]
        return Sound(heard.astype(np.float32) / np.float32(32768), rate)


def agents_speech(exchanges: list[Exchange]) -> dict[int, Span]:
    """By the turn's number, all that the agent began to say in that turn. The greeting's number is 0.

    A reply goes on through a backchannel, so what the agent says after one belongs to the turn before.
    """
    found: dict[int, Span] = {}
    asked = 0
    for number, exchange in enumerate(exchanges, 1):
        if not exchange.backchannel or (asked not in found and not exchange.first):
            asked = number
        for span in join_pauses(exchange.agent, exchange.clears):
            is_greeting = exchange.first and span.start_ms <= exchange.caller.start_ms
            if is_greeting or exchange.caller.start_ms < span.start_ms < exchange.until_ms:
                owner = 0 if is_greeting else asked
                found[owner] = Span(found.get(owner, span).start_ms, span.end_ms)
    return found


def max_call_seconds(settings: PhoneSettings, turns: int, timeout_seconds: float) -> int:
    """The most that a call of so many turns is billed for."""
    return _billed(settings, turns * timeout_seconds)


def _billed(settings: PhoneSettings, seconds: float) -> int:
    return ceil(round(seconds, 3) / settings.increment_seconds) * settings.increment_seconds
