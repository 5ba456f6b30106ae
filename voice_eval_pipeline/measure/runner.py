"""Workers that take conversations from one queue, retry what is worth retrying, and lose no finished one."""

import asyncio
import time
from collections.abc import Callable, Coroutine, Iterator, Sequence
from contextlib import aclosing

from msgspec.structs import replace

from voice_eval_pipeline.agents.attempt import Attempt, Job, not_attempted
from voice_eval_pipeline.agents.interface import Agent, Session
from voice_eval_pipeline.budget.ledger import Budget, Reservation
from voice_eval_pipeline.callers.caller import ScriptedCaller
from voice_eval_pipeline.faults import Fault, Kind, Retries
from voice_eval_pipeline.measure.loop import LagWatch
from voice_eval_pipeline.records.result import TurnError
from voice_eval_pipeline.records.turn import Conversation

# Workers start spread over one turn, reckoned as its clip and this much more.
USUAL_REPLY_SECONDS = 0.65
# This many faults in a row are an outage. All workers then pause, for twice as long each time.
FAULTS_IN_AN_OUTAGE = 5
FIRST_PAUSE_SECONDS, LONGEST_PAUSE_SECONDS = 1.0, 30.0
# The most that a run waits without a conversation going well, so that a dead server cannot hold it for ever.
MAX_PAUSED_SECONDS = 150.0

# Puts a conversation on disk, with its attempt's audio if it had one. It blocks, so it is called in a thread.
Keep = Callable[[Job, Conversation, Attempt | None], None]


class Runner:
    def __init__(
        self,
        agent: Agent,
        new_session: Callable[[], Session],
        budget: Budget,
        keep: Keep,
        *,
        alone: bool,
    ) -> None:
        """`alone` says that no other process shares the budget, whose last rupees it may then use."""
        self._alone = alone
        # Set by a bad key, empty credit or an empty budget, which every later conversation would meet too.
        self.stopped_by: TurnError | None = None
        self.on_stop: Callable[[TurnError], None] = lambda _: None
        self._agent, self._new_session, self._budget, self._keep = agent, new_session, budget, keep
        self._execution, self._live = agent.file.suite.execution, agent.file.suite.mode == "live"
        self._turns_per_minute = agent.turns_per_minute
        self._lag, self._outage = LagWatch(), _Outage()
        self._stopping = asyncio.Event()

    async def run(self, jobs: Sequence[Job], start_delays: Sequence[float]) -> None:
        """With one worker for each of `start_delays`."""
        queue, sessions = iter(jobs), [self._new_session() for _ in start_delays]
        lag = asyncio.create_task(self._lag.run())
        try:
            async with asyncio.TaskGroup() as workers:
                for session, delay in zip(sessions, start_delays, strict=True):
                    workers.create_task(self._work(queue, session, delay))
        except ExceptionGroup as failures:
            raise failures.exceptions[0] from None
        finally:
            lag.cancel()
            self._budget.close()

    def stop(self, cause: TurnError) -> None:
        """Conversations under way go on to their end."""
        if not self.stopped_by:
            self.stopped_by = cause
            self._stopping.set()
            self.on_stop(cause)

    async def _work(self, queue: Iterator[Job], session: Session, delay: float) -> None:
        async with aclosing(session):
            await self._unless_stopped(asyncio.sleep(delay))
            while not self.stopped_by and (job := next(queue, None)):
                await self._hold(job, session)

    async def _hold(self, job: Job, session: Session) -> None:
        try:
            await session.prepare(job)
        except Fault as fault:
            await self._store(job, not_attempted(job, fault.recorded(None)))
            return
        retries = Retries(self._execution.retries, self._stopping)
        await self._wait_to_start(job)
        while failure := await self._attempt(job, session, retries):
            job = replace(job, earlier_errors=[*job.earlier_errors, failure])
            await retries.wait()
            await self._wait_to_start(job)

    async def _wait_to_start(self, job: Job) -> None:
        while not self.stopped_by and (left := self._outage.paused_until - time.monotonic()) > 0:
            await self._unless_stopped(asyncio.sleep(left))
        if per_minute := self._turns_per_minute:
            vendor = self._agent.vendor if self._live else "simulator"
            await self._unless_stopped(self._budget.wait_for_slot(vendor, per_minute, len(job.script)))

    async def _attempt(self, job: Job, session: Session, retries: Retries) -> TurnError | None:
        """Keeps the conversation, or returns the error that is worth another attempt."""
        agent, variant = self._agent, job.key.variant
        ceiling_inr = agent.spend_inr(variant, agent.ceiling_usage(variant, job.case, job.script))
        least_inr = (
            agent.spend_inr(variant, agent.projected_usage(variant, job.case, job.script))
            if self._alone
            else None
        )
        try:
            if not self.stopped_by:
                async with self._budget.reserved(ceiling_inr, least_inr) as reservation:
                    reservation.spent_inr = 0.0
                    if not self.stopped_by:
                        return await self._converse(job, session, reservation, retries)
        except Fault as refused:
            self.stop(refused.recorded(None))
        if job.earlier_errors and self.stopped_by:
            await self._store(job, not_attempted(job, self.stopped_by))
        return None

    async def _converse(
        self, job: Job, session: Session, reservation: Reservation, retries: Retries
    ) -> TurnError | None:
        async def cover(attempt: Attempt) -> None:
            if (needed_inr := self._spent_inr(attempt)) > reservation.amount_inr + 1e-9:
                await self._budget.top_up(reservation, needed_inr)

        attempt, began_at, keep = Attempt(job, ScriptedCaller(job.script), cover), time.monotonic(), False
        try:
            with self._lag.watching(attempt):
                try:
                    await session.converse(attempt)
                except Fault as fault:
                    attempt.fail(fault)
            # What went well is kept even if an interrupt comes while its replies are being examined.
            keep = not attempt.failed
            self._note(attempt, began_at)
            await session.finish(attempt)
            failed = attempt.failed
            keep = not (failed and failed.fault and retries.allow(failed.fault))
            return failed.error if failed and not keep else None
        finally:
            reservation.spent_inr = self._spent_inr(attempt)
            if keep:
                await self._store(job, attempt.conversation(), attempt)

    def _note(self, attempt: Attempt, began_at: float) -> None:
        failed = attempt.failed
        if failed and failed.fault and failed.fault.stops_run:
            self.stop(failed.fault.recorded(failed.stage))
        # A fixture's faults are no outage.
        if self._live:
            self._outage.note(failed.fault if failed else None, began_at)

    def _spent_inr(self, attempt: Attempt) -> float:
        return self._agent.spend_inr(attempt.job.key.variant, *attempt.usages)

    async def _store(self, job: Job, conversation: Conversation, attempt: Attempt | None = None) -> None:
        await asyncio.shield(asyncio.to_thread(self._keep, job, conversation, attempt))

    async def _unless_stopped(self, waiting: Coroutine[None, None, None]) -> None:
        task, stop = asyncio.create_task(waiting), asyncio.create_task(self._stopping.wait())
        try:
            await asyncio.wait((task, stop), return_when=asyncio.FIRST_COMPLETED)
            if task.done():
                task.result()
        finally:
            task.cancel()
            stop.cancel()


class _Outage:
    """Holds every worker back while a server asks for it, or keeps failing. It retries nothing itself."""

    def __init__(self) -> None:
        self.paused_until = 0.0
        self._faults = 0
        self._paused_seconds = 0.0

    def note(self, fault: Fault | None, began_at: float) -> None:
        if fault is None:
            self._faults, self._paused_seconds = 0, 0.0
        elif fault.retryable or fault.kind == Kind.RATE_LIMIT:
            self._faults += 1
            pause = fault.retry_after_seconds
            # A conversation that began before the last pause ended says nothing new.
            if self._faults >= FAULTS_IN_AN_OUTAGE and began_at >= self.paused_until:
                pause = max(pause, min(LONGEST_PAUSE_SECONDS, FIRST_PAUSE_SECONDS + self._paused_seconds))
            now = time.monotonic()
            start = max(now, self.paused_until)
            if (more := min(now + pause - start, MAX_PAUSED_SECONDS - self._paused_seconds)) > 0:
                self.paused_until, self._paused_seconds = start + more, self._paused_seconds + more


def start_delays(agent: Agent, jobs: Sequence[Job]) -> list[float]:
    """Workers that start together stay in step, and then queue behind each other at every boundary."""
    first = jobs[: agent.file.suite.execution.concurrency]
    turn_seconds = sum(job.script[0].seconds for job in first) / len(first) + USUAL_REPLY_SECONDS
    gap = max(turn_seconds / len(first), agent.least_start_gap_seconds)
    return [place * gap for place in range(len(first))]
