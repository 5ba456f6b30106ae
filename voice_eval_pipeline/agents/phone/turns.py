"""A job as a call, and a call that is over as the logs of its turns. Live calls and replays share this."""

import io
from collections.abc import Callable
from math import ceil

import numpy as np
import soundfile

from voice_eval_pipeline.agents.log import Attempt, Job
from voice_eval_pipeline.agents.phone.call import PhoneCall
from voice_eval_pipeline.agents.phone.utterances import CallerAudio, Speaking, prepare_caller
from voice_eval_pipeline.audio.decoding import Sound
from voice_eval_pipeline.audio.speech_spans import Span
from voice_eval_pipeline.metrics.turn_taking import Exchange, join_pauses
from voice_eval_pipeline.suite.agent import PhoneSettings
from voice_eval_pipeline.suite.case import Clip
from voice_eval_pipeline.suite.file import SuiteFile


def caller_of(job: Job, file: SuiteFile, read: Callable[[Clip, int], Sound]) -> CallerAudio:
    settings, condition = file.agents[job.key.variant], file.conditions[job.key.condition]
    rate = settings.sample_rate
    turns = [
        Speaking(turn.stated, read(turn.stated.clip, rate) if turn.stated.audio else None, turn.speech_end_ms)
        for turn in job.turns
    ]
    noise = read(Clip(condition.noise_file), rate) if condition.noise_file else None
    return prepare_caller(turns, settings, condition, f"{job.key.case_id}/{job.key.repetition}", noise)


def most_call_seconds(settings: PhoneSettings, turns: int, timeout_seconds: float) -> int:
    return _billed(settings, turns * timeout_seconds)


def bill(attempt: Attempt, call: PhoneCall) -> None:
    """Begins a log for each turn up to the one that failed, and shares the call's time evenly among them."""
    turns = len(attempt.job.turns)
    while len(attempt.logs) < min(turns, call.finished + 1):
        attempt.begin_turn()
    length_ms = call.now_ms if call.hung_up_at_ms is None else call.hung_up_at_ms
    seconds = min(max(1, length_ms / 1000), turns * call.turn_seconds) if call.connected else 0
    share, left_over = divmod(_billed(call.carrier.settings, seconds), len(attempt.logs))
    for place, log in enumerate(attempt.logs):
        log.usage.call_seconds = share + (place < left_over)


def log_turns(attempt: Attempt, call: PhoneCall, file: SuiteFile) -> None:
    """Takes a few milliseconds for each minute of the call."""
    for log, turn, exchange in zip(attempt.logs, call.turns, call.exchanges(), strict=False):
        log.events = exchange.events()
        if file.suite.mode != "mock":
            log.pacing_error_ms = round(turn.pacing_error_ms, 3)
        if call.hung_up_at_ms is not None and turn is call.turns[-1]:
            log.mark("agent_hung_up", call.hung_up_at_ms)
    output = file.suite.output
    by_default = file.suite.mode == "live" and "retain_audio" not in output.model_fields_set
    if call.connected and (output.retain_audio or by_default):
        recording = io.BytesIO()
        soundfile.write(recording, np.column_stack(call.tapes()), call.carrier.rate, "PCM_16", format="WAV")
        attempt.logs[0].audio = recording.getvalue()


def replies(attempt: Attempt) -> list[Span | None]:
    """For each turn that was completed, when the agent answered it: all that it began to say in that turn.

    A reply goes on through a backchannel, so what the agent says after one belongs to the turn before.
    """
    exchanges = [Exchange.from_events(log.events) for log in attempt.logs if not log.fault]
    found: list[Span | None] = []
    asked = 0
    for exchange in filter(None, exchanges):
        talk = join_pauses(exchange.agent, exchange.clears)
        own = [span for span in talk if exchange.caller.start_ms < span.start_ms < exchange.until_ms]
        if not exchange.backchannel:
            asked = len(found)
        elif own and found and (begun := found[asked]):
            found[asked], own = Span(begun.start_ms, own[-1].end_ms), []
        found.append(Span(own[0].start_ms, own[-1].end_ms) if own else None)
    return found


def _billed(settings: PhoneSettings, seconds: float) -> int:
    return ceil(round(seconds, 3) / settings.increment_seconds) * settings.increment_seconds
