"""A conversation to be held, and what happened in one attempt at it. Every agent and mode writes this."""

from collections.abc import Awaitable, Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from itertools import product

from msgspec import Struct

from voice_eval_pipeline.faults import MAX_DETAIL_CHARACTERS, Fault
from voice_eval_pipeline.records.result import RequestIds, Stage, Text, TurnError, Usage
from voice_eval_pipeline.records.turn import Event, EventKind, Measured, ReplySound, Turn, TurnKey, TurnText
from voice_eval_pipeline.suite.case import Case, CaseTurn


class JobTurn(Struct, frozen=True, gc=False):
    key: TurnKey
    stated: CaseTurn
    # Of its audio; 0 without any.
    seconds: float
    # None when it holds no speech.
    speech_end_ms: float | None


class Job(Struct, frozen=True, gc=False):
    """One repetition of one case, for one variant on one line: the unit of retry, budget and resume."""

    key: TurnKey
    case: Case
    turns: Sequence[JobTurn]
    # Of the attempts that earlier processes made.
    earlier_errors: Sequence[TurnError] = ()
    # True when it had failed for good, and is held again on request.
    is_repair: bool = False

    @property
    def seconds(self) -> list[float]:
        return [turn.seconds for turn in self.turns]


class TurnLog:
    def __init__(self, turn: JobTurn) -> None:
        self.turn = turn
        # What a fault is blamed on, in an agent that has stages.
        self.stage: Stage | None = None
        self.fault: Fault | None = None
        self.events: list[Event] = []
        self.spoken = TurnText(turn.key, [])
        # A call counts at its worst from the moment it is sent, until its reply says what it really used.
        self.usage = Usage()
        self.usage_exact = True
        self.sound: ReplySound | None = None
        # Kept, as private audio, when it is not empty.
        self.audio = b""
        self.request_ids: RequestIds | None = None
        self.pacing_error_ms: float | None = None
        self.notes: list[str] = []

    def mark(
        self, kind: EventKind, at_ms: float, value: float | None = None, request: int | None = None
    ) -> None:
        self.events.append(Event(kind, at_ms, value, request))

    @contextmanager
    def free_if_unserved(self, **counted: int) -> Iterator[None]:
        """Takes back the usage of a request that never reached the vendor, or that it turned away."""
        try:
            yield
        except Fault as fault:
            if fault.turned_away or not fault.sent:
                for unit, count in counted.items():
                    setattr(self.usage, unit, getattr(self.usage, unit) - count)
            raise

    @property
    def error(self) -> TurnError | None:
        return self.fault.recorded(self.stage) if self.fault else None


async def _always_covered(_: "Attempt") -> None:
    pass


class Attempt:
    def __init__(self, job: Job, cover: Callable[["Attempt"], Awaitable[None]] = _always_covered) -> None:
        self.job = job
        # Of the turns that were begun.
        self.logs: list[TurnLog] = []
        # Why a reply could not be examined afterwards. The conversation itself went well all the same.
        self.check_fault: Fault | None = None
        # The worst delay of a timer while it ran; None in a replay.
        self.loop_lag_ms: float | None = None
        self._cover = cover

    def begin_turn(self) -> TurnLog:
        self.logs.append(log := TurnLog(self.job.turns[len(self.logs)]))
        return log

    async def commit(self, log: TurnLog, usage: Usage) -> None:
        """Before a paid call: makes `usage` the turn's, or raises a Fault if the budget cannot cover it."""
        before, log.usage = log.usage, usage
        try:
            await self._cover(self)
        except BaseException:
            log.usage = before
            raise

    def fail(self, fault: Fault) -> None:
        """Fails the turn that is under way, and with it those that were left."""
        (self.logs[-1] if self.logs else self.begin_turn()).fault = fault

    def hide(self, secrets: Iterable[str]) -> None:
        """A server may repeat what it was sent in its own wording of a fault."""
        faults = [fault for fault in (self.check_fault, *(log.fault for log in self.logs)) if fault]
        for fault, secret in product(faults, secrets):
            fault.detail = fault.detail.replace(secret, "[key]")

    @property
    def failed(self) -> TurnLog | None:
        return next((log for log in self.logs if log.fault), None)

    def measured(self, earlier_errors: Sequence[TurnError]) -> list[Measured]:
        """A row for each of the job's turns. `earlier_errors` are those of the attempts before this one."""
        failed = self.failed
        finished = not (failed and failed.fault and failed.fault.stops_run)
        rows = [self._row(log, list(earlier_errors), finished) for log in self.logs]
        for turn in self.job.turns[len(rows) :]:
            assert failed and failed.error, "an agent leaves turns out only after a fault"
            rows.append(_unmeasured(turn, "not reached", failed.error, earlier_errors, finished))
            rows[-1].turn.attempts += 1
        return rows

    def _row(self, log: TurnLog, earlier_errors: list[TurnError], finished: bool) -> Measured:
        spoken, error = log.spoken, log.error
        if log.fault and log.fault.detail:
            spoken.error_detail = log.fault.detail[:MAX_DETAIL_CHARACTERS]
        log.events.sort(key=lambda event: event.at_ms)
        turn = Turn(
            key=log.turn.key,
            attempts=len(earlier_errors) + 1,
            finished=finished,
            repaired=self.job.is_repair,
            error=error,
            attempt_errors=[*earlier_errors, error] if error else earlier_errors,
            events=log.events,
            usage=log.usage,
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


def not_attempted(job: Job, cause: TurnError, earlier: Sequence[TurnError]) -> list[Measured]:
    """A requested turn still counts as failed when the run stopped before it, or before its retry."""
    why = "not retried" if earlier else "not attempted"
    return [_unmeasured(turn, why, cause, earlier, finished=False) for turn in job.turns]


def _unmeasured(
    turn: JobTurn, why: str, cause: TurnError, earlier: Sequence[TurnError], finished: bool
) -> Measured:
    error = TurnError(cause.type, f"{why}: {cause.message}", cause.status_code, cause.stage)
    row = Turn(key=turn.key, attempts=len(earlier), finished=finished, error=error, attempt_errors=[*earlier])
    return Measured(row, TurnText(turn.key))


def _was_transcribed(log: TurnLog) -> bool:
    return bool(log.spoken.segments) or any(event.kind == "stt_done" for event in log.events)
