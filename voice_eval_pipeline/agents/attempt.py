"""A conversation to be held, and what happened in one attempt at it. Every agent and mode writes this."""

from collections.abc import Awaitable, Callable, Collection, Sequence
from functools import partial

from msgspec import Struct
from msgspec.structs import replace

from voice_eval_pipeline.audio.decoding import Sound
from voice_eval_pipeline.budget.usage import Meter
from voice_eval_pipeline.callers.caller import Caller, Utterance
from voice_eval_pipeline.faults import MAX_DETAIL_CHARACTERS, Fault
from voice_eval_pipeline.records.digests import without_secrets
from voice_eval_pipeline.records.result import RequestIds, Stage, Text, TurnError
from voice_eval_pipeline.records.turn import (
    Conversation,
    Event,
    EventKind,
    Measured,
    ReplySound,
    Turn,
    TurnKey,
    TurnText,
    Usage,
)
from voice_eval_pipeline.suite.case import Case


class Job(Struct, frozen=True, gc=False):
    """One repetition of one case, for one variant on one line: the unit of retry, budget and resume."""

    key: TurnKey
    case: Case
    # What the caller says whatever the agent replies.
    script: Sequence[Utterance]
    # Of the attempts that came before.
    earlier_errors: Sequence[TurnError] = ()
    # True when it had failed for good, and is held again on request.
    is_repair: bool = False

    def turn_key(self, number: int) -> TurnKey:
        """Of the turn with this number, counted from 1."""
        return replace(self.key, turn=number) if self.case.turns else self.key


class EventLog:
    """Timestamped events, and the private text that came with them."""

    def __init__(self, key: TurnKey) -> None:
        self.events: list[Event] = []
        self.spoken = TurnText(key, [])
        # The latest that a frame of the caller's audio left.
        self.pacing_error_ms: float | None = None

    def mark(
        self, kind: EventKind, at_ms: float, value: float | None = None, request: int | None = None
    ) -> None:
        self.events.append(Event(kind, at_ms, value, request))


class TurnLog(EventLog, Meter):
    """What happens in one turn, and what the agent uses in it."""

    def __init__(
        self, key: TurnKey, said: Utterance, cover: Callable[[], Awaitable[None]] | None = None
    ) -> None:
        EventLog.__init__(self, key)
        Meter.__init__(self, cover)
        self.key, self.said = key, said
        # What a fault is blamed on, in an agent that has stages.
        self.stage: Stage | None = None
        self.fault: Fault | None = None
        self.usage_exact = True
        self.sound: ReplySound | None = None
        # Kept, as private audio, when it is not empty.
        self.audio = b""
        self.request_ids: RequestIds | None = None
        self.notes: list[str] = []

    @property
    def error(self) -> TurnError | None:
        return self.fault.recorded(self.stage) if self.fault else None


class Attempt:
    """One try at a job. `cover` raises a Fault unless the budget covers all that the attempt has counted."""

    def __init__(
        self, job: Job, caller: Caller, cover: Callable[["Attempt"], Awaitable[None]] | None = None
    ) -> None:
        self.job, self.caller = job, caller
        self._cover = partial(cover, self) if cover else None
        # Of the turns that were begun.
        self.logs: list[TurnLog] = []
        # For what belongs to no one turn.
        self.meter = Meter(self._cover)
        # The words of the agent's greeting. None until they are known.
        self.greeting: str | None = ""
        # The agent's speech that is still to be transcribed, by turn. The greeting's number is 0.
        self.speech: dict[int, Sound] = {}
        # The worst delay of a timer while it ran; None in a replay.
        self.loop_lag_ms: float | None = None

    async def next_turn(self) -> TurnLog | None:
        """Begins the caller's next turn, for an agent whose replies are text. None if it is done."""
        utterance = await self.caller.next(self._last_reply)
        return self.begin_turn(utterance) if utterance else None

    def begin_turn(self, said: Utterance) -> TurnLog:
        self.logs.append(log := TurnLog(self.job.turn_key(len(self.logs) + 1), said, self._cover))
        return log

    def fail(self, fault: Fault) -> None:
        """Fails the turn that is under way, and with it those that were left."""
        (self.logs[-1] if self.logs else self.begin_turn(self.job.script[0])).fault = fault

    def hide(self, secrets: Collection[str]) -> None:
        """Takes these secrets out of each fault's detail."""
        for fault in filter(None, (log.fault for log in self.logs)):
            fault.detail = hidden(fault, secrets)

    @property
    def failed(self) -> TurnLog | None:
        return next((log for log in self.logs if log.fault), None)

    @property
    def usages(self) -> list[Usage]:
        return [meter.usage for meter in (self.meter, *self.logs)]

    def conversation(self) -> Conversation:
        """As it is stored: a row for each turn that was begun, and for each of the script's that was not."""
        failed, job = self.failed, self.job
        finished = not (failed and failed.fault and failed.fault.stops_run)
        turns = [self._row(log, finished) for log in self.logs]
        if failed and failed.error:
            turns += _unmeasured(job, len(turns), "not reached", failed.error, finished)
        return Conversation(job.key, turns, greeting=self.greeting)

    async def _last_reply(self) -> str:
        return (self.logs[-1].spoken.response if self.logs else self.greeting) or ""

    def _row(self, log: TurnLog, finished: bool) -> Measured:
        spoken, error, earlier_errors = log.spoken, log.error, list(self.job.earlier_errors)
        if log.fault and log.fault.detail:
            spoken.error_detail = log.fault.detail[:MAX_DETAIL_CHARACTERS]
        log.events.sort(key=lambda event: event.at_ms)
        turn = Turn(
            key=log.key,
            attempts=len(earlier_errors) + 1,
            finished=finished,
            repaired=self.job.is_repair,
            error=error,
            attempt_errors=[*earlier_errors, error] if error else earlier_errors,
            events=log.events,
            usage=dict(log.usage),
            usage_exact=log.usage_exact,
            # Null where no recogniser listened to the caller, as in a typed turn or a call.
            transcript=Text.digest(spoken.transcript) if _was_transcribed(log) else None,
            response=None if spoken.response is None else Text.digest(spoken.response),
            sound=log.sound,
            request_ids=log.request_ids,
            loop_lag_ms=self.loop_lag_ms,
            pacing_error_ms=log.pacing_error_ms,
            notes=log.notes,
        )
        return Measured(turn, spoken)


def hidden(fault: Fault, secrets: Collection[str]) -> str:
    """The fault's detail without these secrets. A server may repeat what it was sent."""
    return without_secrets(fault.detail, secrets)[:MAX_DETAIL_CHARACTERS]


def not_attempted(job: Job, cause: TurnError) -> Conversation:
    """A conversation whose turns all count as failed, since the run stopped before it or before its retry."""
    why = "not retried" if job.earlier_errors else "not attempted"
    return Conversation(job.key, _unmeasured(job, 0, why, cause, finished=False))


def _unmeasured(job: Job, begun: int, why: str, cause: TurnError, finished: bool) -> list[Measured]:
    """A row for each of the script's turns after the first `begun`."""
    error = TurnError(cause.type, f"{why}: {cause.message}", cause.status_code, cause.stage)
    earlier, attempts = list(job.earlier_errors), len(job.earlier_errors) + bool(begun)
    keys = (job.turn_key(number + 1) for number in range(begun, len(job.script)))
    return [
        Measured(
            Turn(key=key, attempts=attempts, finished=finished, error=error, attempt_errors=earlier),
            TurnText(key),
        )
        for key in keys
    ]


def _was_transcribed(log: TurnLog) -> bool:
    return bool(log.spoken.segments) or any(event.kind == "stt_done" for event in log.events)
