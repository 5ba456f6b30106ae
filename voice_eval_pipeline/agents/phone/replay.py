"""A call played from a fixture, without sockets or waiting; and a measured turn as a fixture's entry."""

from collections.abc import Callable, Sequence

from voice_eval_pipeline.agents.log import Attempt
from voice_eval_pipeline.agents.phone.call import PhoneCall, dropped, refused
from voice_eval_pipeline.agents.phone.carriers import CARRIERS, read_credentials
from voice_eval_pipeline.agents.phone.scripted import NORMAL_CLOSE, Close, ScriptedAgent
from voice_eval_pipeline.agents.phone.turns import bill, caller_of, log_turns, replies
from voice_eval_pipeline.agents.prices import billed_seconds
from voice_eval_pipeline.audio.decoding import Sound
from voice_eval_pipeline.faults import Kind, refusal
from voice_eval_pipeline.metrics.turn_taking import Exchange
from voice_eval_pipeline.records.turn import Measured
from voice_eval_pipeline.suite.case import Clip
from voice_eval_pipeline.suite.file import SuiteFile
from voice_eval_pipeline.suite.fixture import Entry, PhoneScript, ScriptedError, ScriptedSpeech

# Added to a reply that was cleared, so that its replay has something left to clear.
CLEARED_MS = 500


def replay(
    attempt: Attempt, entries: Sequence[Entry], file: SuiteFile, read: Callable[[Clip, int], Sound]
) -> None:
    settings = file.agents[attempt.job.key.variant]
    if error := entries[0].fault:
        raise refused(refusal(error.status_code or 400, error.code, error.message))
    carrier = CARRIERS[settings.protocol](settings, read_credentials(settings, live=False))
    call = PhoneCall(
        carrier, caller_of(attempt.job, file, read), file.suite.execution.timeout_seconds, cued=True
    )
    scripts = [entry.agent or PhoneScript() for entry in entries]
    try:
        _hold(call, ScriptedAgent(settings.protocol, carrier.encoding, carrier.rate, scripts))
    finally:
        bill(attempt, call)
        log_turns(attempt, call, file)
        heard_out = zip(attempt.logs[: call.finished], replies(attempt), scripts, strict=False)
        for log, reply, script in heard_out if settings.stt else ():
            log.spoken.response = script.text if reply else ""
            log.usage.reply_audio_seconds = billed_seconds((reply[1] - reply[0]) / 1000) if reply else 0


def _hold(call: PhoneCall, agent: ScriptedAgent) -> None:
    call.carrier.start()
    call.connected = True
    while not call.over:
        if (now_ms := agent.next_ms) > call.next_tick_ms:
            for message in call.tick(call.next_tick_ms):
                agent.hear(message)
            call.think()
        elif not isinstance(step := agent.take(), Close):
            call.receive(step, max(now_ms, call.now_ms))
        elif step.code == NORMAL_CLOSE:
            call.hang_up(now_ms)
        else:
            raise dropped(step.code)


def entry_of(measured: Measured, include_text: bool) -> Entry:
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
