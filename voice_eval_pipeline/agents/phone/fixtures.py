"""A call played from a fixture, and a measured call as a fixture's entries."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from voice_eval_pipeline.agents.attempt import Attempt
from voice_eval_pipeline.agents.interface import EntryOf
from voice_eval_pipeline.agents.phone.conversation import MARGIN_MS, CallAttempt, JobAudio, ReadClip
from voice_eval_pipeline.audio.decoding import Sound
from voice_eval_pipeline.budget.usage import billed_seconds
from voice_eval_pipeline.callers.caller import Utterance, callers_fault
from voice_eval_pipeline.calls.caller_audio import CallerAudio
from voice_eval_pipeline.calls.drivers import run_scripted
from voice_eval_pipeline.calls.lines.line import refused
from voice_eval_pipeline.calls.lines.scripted import ScriptedAgent, scripted_voice
from voice_eval_pipeline.faults import Fault, Kind, refusal
from voice_eval_pipeline.metrics.turn_taking import Exchange
from voice_eval_pipeline.records.turn import Conversation, Measured
from voice_eval_pipeline.suite.agent import PhoneSettings
from voice_eval_pipeline.suite.file import SuiteFile
from voice_eval_pipeline.suite.fixture import Entry, PhoneScript, ScriptedError, ScriptedSpeech

# Added to a reply that was cleared, so that its replay has something left to clear.
CLEARED_MS = 500
STAND_IN_MS_PER_CHARACTER, MAX_STAND_IN_MS = 60, 10_000


@dataclass(frozen=True)
class _ScriptedServices:
    """The fixture says what a recogniser would make of the agent's speech."""

    script_of: Callable[[int], PhoneScript]
    audio: JobAudio

    def words(self, number: int) -> str | None:
        return self.script_of(number).text if number else self.script_of(1).greeting_text

    async def transcribe(self, number: int, speech: Sound) -> str:
        if (words := self.words(number)) is None:
            raise callers_fault("recogniser", Fault(Kind.EMPTY, "the fixture has no text for a reply"))
        return words

    async def speak(self, said: Utterance) -> CallerAudio:
        return self.audio.improvised(said, stand_in_voice(said))


async def replay(
    attempt: Attempt, entry_of: EntryOf, file: SuiteFile, settings: PhoneSettings, read: ReadClip
) -> None:
    def script_of(number: int) -> PhoneScript:
        return entry_of(attempt.job.turn_key(number)).agent or PhoneScript()

    if error := entry_of(attempt.job.turn_key(1)).fault:
        raise refused(refusal(error.status_code or 400, error.code, error.message))
    typed = {said.place: stand_in_voice(said) for said in attempt.job.utterances if said.stated.text}
    services = _ScriptedServices(script_of, JobAudio(attempt.job, file, settings, read, typed))
    held = CallAttempt(attempt, file, settings, services.audio, services)
    held.is_answered = True
    try:
        await run_scripted(held.call, ScriptedAgent(settings.sample_rate, script_of), held.play_caller)
        held.require_finished()
    finally:
        held.bill()
        held.log_turns()
        speech, attempt.speech = attempt.speech, {}
        for number, sound in speech.items():
            log = attempt.logs[max(0, number - 1)]
            log.add(reply_audio_seconds=billed_seconds(sound.seconds - 2 * MARGIN_MS / 1000))
            if number:
                log.spoken.response = services.words(number)
            else:
                attempt.greeting = services.words(0)


def stand_in_voice(said: Utterance) -> Sound:
    """Sound that passes for speech, about as long as the typed words would take to say."""
    samples = scripted_voice(
        min(MAX_STAND_IN_MS, 400 + STAND_IN_MS_PER_CHARACTER * len(said.stated.text)), 8000
    )
    return Sound(samples.astype(np.float32) / np.float32(32768), 8000)


def entries_of(conversation: Conversation, include_text: bool) -> list[Entry]:
    entries = [_entry_of(measured, include_text) for measured in conversation.turns]
    if include_text and (first := entries[0].agent):
        first.greeting_text = conversation.greeting
    return entries


def _entry_of(measured: Measured, include_text: bool) -> Entry:
    turn, script = measured.turn, PhoneScript()
    exchange = Exchange.from_events(turn.events)
    if exchange:
        (start, end), clears = exchange.caller, exchange.clears
        for span in exchange.agent:
            cleared = any(
                span.start_ms < at and abs(at - span.end_ms) < CLEARED_MS / 10 for at in clears or ()
            )
            for_ms = round(span.end_ms - span.start_ms + (CLEARED_MS if cleared else 0), 3)
            if start < span.start_ms <= exchange.until_ms:
                script.reply.append(ScriptedSpeech(round(span.start_ms - end, 3), for_ms))
            elif exchange.first and span.start_ms <= start:
                script.greeting.append(ScriptedSpeech(round(span.start_ms, 3), for_ms))
        stops = (round(at - start, 3) for at in clears or () if start <= at < exchange.until_ms)
        script.stops_after_ms = next(stops, None)
    script.hangs_up = any(event.kind == "agent_hung_up" for event in turn.events)
    script.text = measured.spoken.response if include_text else None
    if error := turn.error:
        if not exchange and (turn.key.turn or 1) == 1:
            status = error.status_code if 400 <= (error.status_code or 0) < 600 else 503
            return Entry(error=ScriptedError(error.message, status))
        script.crashes = error.type != Kind.HANG_UP
    return Entry(agent=script)
