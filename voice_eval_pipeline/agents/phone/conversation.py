"""An attempt as a phone call, and afterwards the call as its turns' logs, live or replayed."""

import io
from collections.abc import Callable, Mapping
from functools import partial
from itertools import dropwhile
from math import ceil, inf
from typing import Protocol

import numpy as np
import soundfile

from voice_eval_pipeline.agents.attempt import Attempt
from voice_eval_pipeline.audio.decoding import Sound
from voice_eval_pipeline.audio.speech_spans import Span
from voice_eval_pipeline.callers.caller import Job, Utterance, callers_fault
from voice_eval_pipeline.calls.call import PhoneCall
from voice_eval_pipeline.calls.caller_audio import CallerAudio, prepare_audio
from voice_eval_pipeline.calls.drivers import Act
from voice_eval_pipeline.faults import Fault, Kind
from voice_eval_pipeline.metrics.turn_taking import Exchange, join_pauses
from voice_eval_pipeline.suite.agent import PhoneSettings
from voice_eval_pipeline.suite.case import Clip, Place
from voice_eval_pipeline.suite.file import SuiteFile

# Kept on both sides of a reply that is transcribed, for a soft first or last sound.
MARGIN_MS = 200

# A call ends this long before the time that was reserved for it, since hanging up takes a moment too.
HANG_UP_MARGIN_MS = 1000
# How much longer than it seemed during the call a reply may turn out to be, with no word missed.
REPLY_EDGE_MS = 300
SYNTHETIC_VOICE = "the turns with `caller.synthetic_voice` were spoken by caller.tts, and not by a person"

# Reads a clip at a sample rate.
ReadClip = Callable[[Clip, int], Sound]


class JobAudio:
    """What the caller of one job may say, as the line carries it. Making it blocks."""

    def __init__(
        self, job: Job, file: SuiteFile, settings: PhoneSettings, read: ReadClip, typed: Mapping[Place, Sound]
    ) -> None:
        """`typed` has the sound of each typed turn."""
        condition, self._rate = file.conditions[job.key.condition], settings.sample_rate
        noise = read(Clip(condition.noise_file), self._rate) if condition.noise_file else None
        identity = f"{job.key.case_id}/{job.key.repetition}"
        self._prepare = partial(
            prepare_audio, settings=settings, condition=condition, identity=identity, noise=noise
        )
        sounds = {place: sound.at_rate(self._rate) for place, sound in typed.items()}
        sounds |= {
            said.place: read(said.stated.clip, self._rate) for said in job.utterances if said.stated.audio
        }
        prepared, self.line_noise = self._prepare([(said, sounds.get(said.place)) for said in job.utterances])
        self.by_place = {audio.utterance.place: audio for audio in prepared}

    def improvised(self, said: Utterance, sound: Sound) -> CallerAudio:
        return self._prepare([(said, sound.at_rate(self._rate))])[0][0]


class CallerServices(Protocol):
    """What an adaptive caller needs during a call. Each may raise a Fault that voids the attempt."""

    async def transcribe(self, number: int, speech: Sound) -> str:
        """The words of the agent's reply in the turn with this number, or in 0 its greeting."""

    async def speak(self, said: Utterance) -> CallerAudio:
        """An improvised utterance, ready for the line."""


class CallAttempt:
    """Plays an attempt's caller into a call, and afterwards writes the call into the attempt."""

    def __init__(
        self,
        attempt: Attempt,
        file: SuiteFile,
        settings: PhoneSettings,
        audio: JobAudio,
        services: CallerServices,
    ) -> None:
        self._attempt, self._suite, self._settings = attempt, file.suite, settings
        self._audio, self._services, seconds = audio, services, file.suite.execution.timeout_seconds
        self.max_seconds = max_call_seconds(settings, attempt.job.case.longest, seconds)
        max_ms = self.max_seconds * 1000 - min(HANG_UP_MARGIN_MS, self.max_seconds * 100)
        self.call = PhoneCall(settings, audio.line_noise, seconds, max_ms)
        self.is_answered = False
        # By the turn's number: where the reply that the caller heard ended, and its words.
        self._heard: dict[int, tuple[float, str]] = {}
        # By the turn's number: how long the caller took to decide on it.
        self._decisions: dict[int, float] = {}
        self._deciding_since_ms: float | None = None
        self._is_deciding = False

    async def play_caller(self, act: Act) -> None:
        call = self.call
        while said := await self._attempt.caller.next(partial(self._listen, act)):
            audio = (
                await self._services.speak(said) if said.is_improvised else self._audio.by_place[said.place]
            )
            if self._deciding_since_ms is not None and self._suite.mode != "mock":
                self._decisions[len(call.turns) + 1] = round(call.now_ms - self._deciding_since_ms, 3)
            self._deciding_since_ms, self._is_deciding = None, False
            await act(call.say(audio))
        self._is_deciding = False
        await act(call.finish())

    def blamed(self, fault: Fault) -> Fault:
        """The fault as the caller's own, if it was the caller's deciding that used up the turn's time."""
        is_late = self._is_deciding and fault.kind == Kind.TIMEOUT
        return callers_fault("decision", fault) if is_late else fault

    def require_finished(self) -> None:
        """Raises a Fault if the agent's hang-up cut the script short. An outcome judges any other hang-up."""
        job, call = self._attempt.job, self.call
        if (len(call.turns) if job.case.outcome else call.finished) < len(job.script):
            raise Fault(Kind.HANG_UP, "the agent hung up before it answered this turn")

    def bill(self) -> None:
        """Begins a log for each turn up to the one that failed, and shares the call's time among them."""
        attempt, call = self._attempt, self.call
        begun = [turn.audio.utterance for turn in call.turns]
        for said in [*begun, *attempt.job.script[len(begun) : call.finished + 1]]:
            attempt.begin_turn(said)
        attempt.begin_first_turn()
        length_ms = call.now_ms if call.hung_up_at_ms is None else call.hung_up_at_ms
        seconds = _billed(self._settings, max(1, length_ms / 1000)) if self.is_answered else 0
        share, left_over = divmod(seconds, len(attempt.logs))
        attempt.meter.usage.pop("call_seconds", None)
        for place, log in enumerate(attempt.logs):
            log.add(call_seconds=share + (place < left_over))

    async def _listen(self, act: Act) -> str:
        """Hears the reply out, and transcribes it. If the agent goes on meanwhile, that is heard too."""
        call, words, heard_until_ms = self.call, "", -inf
        number = sum(1 for _ in dropwhile(lambda turn: turn.audio.is_backchannel, reversed(call.turns)))
        while True:
            self._is_deciding = False
            await act(call.hear_out())
            if self._deciding_since_ms is None:
                self._deciding_since_ms = call.now_ms
                for turn in call.turns[-1:]:
                    turn.heard_out_ms = call.now_ms
            self._is_deciding = True
            if not (reply := call.reply_span()) or reply.end_ms <= heard_until_ms + REPLY_EDGE_MS:
                return words
            words, heard_until_ms = await self._services.transcribe(number, self._sound(reply)), reply.end_ms
            self._heard[number] = heard_until_ms, words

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
        if call.hung_up_at_ms is not None:
            attempt.agent_ended_by = attempt.agent_ended_by or "agent"
        by_default = suite.mode != "mock" and "retain_audio" not in suite.output.model_fields_set
        if self.is_answered and (suite.output.retain_audio or by_default):
            recording, rate = io.BytesIO(), self._settings.sample_rate
            soundfile.write(recording, np.column_stack(call.tapes()), rate, "PCM_16", format="WAV")
            attempt.logs[0].audio = recording.getvalue()
        for number, log in enumerate(attempt.logs, 1):
            log.has_synthetic_voice, log.decision_ms = bool(log.said.stated.text), self._decisions.get(number)
            log.notes += [SYNTHETIC_VOICE] if log.has_synthetic_voice else []
        if self._settings.stt:
            self._log_speech(exchanges)

    def _log_speech(self, exchanges: list[Exchange]) -> None:
        """Stores the words that the caller heard, and the sound of any reply that it missed part of."""
        attempt, greeting = self._attempt, None if exchanges else self.call.reply_span()
        spoken = {0: greeting} if greeting else agents_speech(exchanges)
        words: dict[int, str | None] = dict.fromkeys(range(len(exchanges) + 1), "")
        for number, span in spoken.items():
            heard_until_ms, words[number] = self._heard.get(number, (-inf, None))
            if span.end_ms > heard_until_ms + REPLY_EDGE_MS:
                attempt.speech[number], words[number] = self._sound(span), None
        attempt.greeting = words.pop(0)
        for log, reply in zip(attempt.logs, words.values(), strict=False):
            log.spoken.response = reply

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
