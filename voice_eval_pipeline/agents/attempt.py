"""What happened in one attempt at a conversation. Every agent and mode writes this."""

from collections.abc import Awaitable, Callable, Collection
from functools import partial
from operator import attrgetter

from msgspec.structs import replace

from voice_eval_pipeline.audio.decoding import Sound
from voice_eval_pipeline.budget.usage import Meter
from voice_eval_pipeline.callers.caller import NOTHING, Job, Utterance
from voice_eval_pipeline.callers.callers import Callers
from voice_eval_pipeline.clock import Stopwatch
from voice_eval_pipeline.faults import MAX_DETAIL_CHARACTERS, Fault, Kind
from voice_eval_pipeline.records.digests import without_secrets
from voice_eval_pipeline.records.result import CallerFacts, EndedBy, RequestIds, Stage, Text, TurnError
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

_SCRIPTED = CallerFacts()
BY_TIME = attrgetter("at_ms")
_FAULT = attrgetter("fault")


class EventLog:
    """Timestamped events, and the private text that came with them."""

    def __init__(self, key: TurnKey) -> None:
        self.events: list[Event] = []
        self.spoken = TurnText(key, [])
        # The longest that a frame of the caller's audio was sent after it was due.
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
        self.key, self.said, self.spoken.said = key, said, said.words
        self.has_synthetic_voice = False
        # How long the caller took to decide on it, after the last reply was over.
        self.decision_ms: float | None = None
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
        self, job: Job, callers: Callers, cover: Callable[["Attempt"], Awaitable[None]] | None = None
    ) -> None:
        self.job = job
        self._cover = partial(cover, self) if cover else None
        # One for each turn that was begun.
        self.logs: list[TurnLog] = []
        # Counts what belongs to no single turn.
        self.meter = Meter(self._cover)
        self.caller = callers.for_attempt(job, self.meter)
        # The id that the agent was given for it, and how the agent ended it, if it did.
        self.call_id: str | None = None
        self.agent_ended_by: EndedBy | None = None
        # The words of the agent's greeting. None until they are known.
        self.greeting: str | None = ""
        # The agent's speech that is still to be transcribed, by turn. The greeting's number is 0.
        self.speech: dict[int, Sound] = {}
        # The worst delay of a timer while it ran; None in a replay.
        self.loop_lag_ms: float | None = None

    async def next_turn(self) -> TurnLog | None:
        """Begins the caller's next turn, for an agent whose replies are text. None if it is done."""
        watch = Stopwatch()
        if not (said := await self.caller.next(self._last_reply)):
            return None
        log = self.begin_turn(said)
        if self.job.case.is_adaptive and self.loop_lag_ms is not None:
            log.decision_ms = round(watch.now(), 3)
        return log

    def begin_turn(self, said: Utterance) -> TurnLog:
        self.logs.append(log := TurnLog(self.job.turn_key(len(self.logs) + 1), said, self._cover))
        return log

    def fail(self, fault: Fault) -> None:
        """Fails the turn that is under way, and with it those that were left. A caller's fault fails all."""
        self.begin_first_turn()
        for log in self.logs if fault.is_callers else self.logs[-1:]:
            log.fault, log.stage = fault, None if fault.is_callers else log.stage

    def begin_first_turn(self) -> None:
        """Begins a turn if none has begun, since a conversation has a row even if its caller said nothing."""
        if not self.logs:
            self.begin_turn(next(iter(self.job.script), NOTHING))

    def hide(self, secrets: Collection[str]) -> None:
        """Takes these secrets out of each fault's detail."""
        for fault in filter(None, (log.fault for log in self.logs)):
            fault.detail = hidden(fault, secrets)

    @property
    def failed(self) -> TurnLog | None:
        return next(filter(_FAULT, self.logs), None)

    @property
    def stop_cause(self) -> TurnError | None:
        """Its error, if that would fail every later conversation too, as a bad key would."""
        failed = self.failed
        return failed.error if failed and failed.fault and failed.fault.stops_run else None

    @property
    def usages(self) -> list[Usage]:
        return [meter.usage for meter in (self.meter, *self.logs)]

    @property
    def has_replies(self) -> bool:
        spoken = (log.spoken.response or log.spoken.tool_calls for log in self.logs)
        return bool(self.greeting or self.speech or any(spoken))

    def conversation(self, *, will_be_retried: bool = False) -> Conversation:
        """The attempt as it is stored, with a row for each turn that was begun or left in the script."""
        self.begin_first_turn()
        failed, job = self.failed, self.job
        finished = not will_be_retried and not self.stop_cause
        turns = [self._row(log, finished) for log in self.logs]
        if failed and failed.error:
            turns += _unmeasured(job, len(turns), "not reached", failed.error, finished)
        ended_by = self.caller.ended_by
        if self.agent_ended_by and ended_by != "max_turns":
            ended_by = self.agent_ended_by
        return Conversation(job.key, turns, self.greeting, ended_by, self.call_id, earlier=list(job.earlier))

    def next_job(self) -> Job:
        """The job for another attempt, after this one has failed."""
        job, error = self.job, self.failed and self.failed.error
        said = [replace(self.conversation(), earlier=[])] if self.has_replies else []
        return replace(
            job, earlier_errors=[*job.earlier_errors, *filter(None, [error])], earlier=[*job.earlier, *said]
        )

    async def _last_reply(self) -> str:
        return (self.logs[-1].spoken.response if self.logs else self.greeting) or ""

    def _row(self, log: TurnLog, finished: bool) -> Measured:
        spoken, error, earlier_errors = log.spoken, log.error, list(self.job.earlier_errors)
        if log.fault and log.fault.detail:
            spoken.error_detail = log.fault.detail[:MAX_DETAIL_CHARACTERS]
        log.events.sort(key=BY_TIME)
        caller = CallerFacts(log.said.is_improvised, log.has_synthetic_voice, log.decision_ms)
        turn = Turn(
            key=log.key,
            answer=log.said.answer,
            caller=None if caller == _SCRIPTED else caller,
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


class Stops(dict[str | None, TurnError]):
    """Why no more conversations start: by variant, or under None for all of them.

    A bad key or empty credit would fail all of one variant's, and an empty budget everyone's.
    """

    def of(self, job: Job) -> TurnError | None:
        return self.get(job.key.variant) or self.get(None)

    @staticmethod
    def scope(job: Job, cause: TurnError) -> str | None:
        return None if cause.type == Kind.BUDGET else job.key.variant


def hidden(fault: Fault, secrets: Collection[str]) -> str:
    """The fault's detail without these secrets. A server may repeat what it was sent."""
    return without_secrets(fault.detail, secrets)[:MAX_DETAIL_CHARACTERS]


def not_attempted(job: Job, cause: TurnError) -> Conversation:
    """A conversation whose turns all count as failed, since the run stopped before it or before its retry."""
    why = "not retried" if job.earlier_errors else "not attempted"
    return Conversation(job.key, _unmeasured(job, 0, why, cause, finished=False), earlier=list(job.earlier))


def _unmeasured(job: Job, begun: int, why: str, cause: TurnError, finished: bool) -> list[Measured]:
    """A row for each of the script's turns after the first `begun`."""
    error = TurnError(cause.type, f"{why}: {cause.message}", cause.status_code, cause.stage)
    earlier, attempts = list(job.earlier_errors), len(job.earlier_errors) + bool(begun)
    keys = (job.turn_key(number + 1) for number in range(begun, job.min_turns))
    return [
        Measured(
            Turn(key=key, attempts=attempts, finished=finished, error=error, attempt_errors=earlier),
            TurnText(key),
        )
        for key in keys
    ]


def _was_transcribed(log: TurnLog) -> bool:
    return bool(log.spoken.segments) or any(event.kind == "stt_done" for event in log.events)
