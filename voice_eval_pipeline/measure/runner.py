"""Workers that take conversations from one queue, retry what is worth retrying, and lose no finished one."""

import asyncio
import time
from collections.abc import Callable, Coroutine, Iterator, Sequence
from contextlib import aclosing

from voice_eval_pipeline.agents.attempt import Attempt, Stops, not_attempted
from voice_eval_pipeline.agents.interface import Agent, Session
from voice_eval_pipeline.budget.ledger import Budget, Reservation
from voice_eval_pipeline.callers.caller import Job
from voice_eval_pipeline.callers.callers import Callers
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
        callers: Callers,
        budget: Budget,
        keep: Keep,
        *,
        alone: bool,
    ) -> None:
        """`alone` says that no other process shares the budget, whose last rupees it may then use."""
        self._alone, self._callers = alone, callers
        self.stops = Stops()
        self.on_stop: Callable[[tuple[str | None, TurnError]], None] = lambda _: None
        self._agent, self._new_session, self._budget, self._keep = agent, new_session, budget, keep
        self._execution, self._live = agent.file.suite.execution, agent.file.suite.mode == "live"
        self._turns_per_minute = agent.turns_per_minute
        self._lag, self._outage = LagWatch(), _Outage()
        self._stopping = asyncio.Event()

    async def run(self, jobs: Sequence[Job], start_delays: Sequence[float]) -> None:
        """Holds the jobs, with one worker for each of `start_delays`."""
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

    def stop(self, variant: str | None, cause: TurnError) -> None:
        """Starts no more of a variant's conversations, or with None of anyone's. Those under way go on."""
        if variant not in self.stops:
            self.stops[variant] = cause
            self.on_stop((variant, cause))
        if variant is None or self.stops.keys() >= self._agent.settings.keys():
            self._stopping.set()

    async def _work(self, queue: Iterator[Job], session: Session, delay: float) -> None:
        async with aclosing(session):
            await self._unless_stopped(asyncio.sleep(delay))
            while not self._stopping.is_set() and (job := next(queue, None)):
                if not self.stops.of(job):
                    await self._hold(job, session)

    async def _hold(self, job: Job, session: Session) -> None:
        try:
            await session.prepare(job)
        except Fault as fault:
            await self._store(job, not_attempted(job, fault.recorded(None)))
            return
        retries = Retries(self._execution.retries, self._stopping)
        await self._wait_to_start(job)
        while again := await self._attempt(job, session, retries):
            await retries.wait()
            await self._wait_to_start(job := again)

    async def _wait_to_start(self, job: Job) -> None:
        while not self._stopping.is_set() and (left := self._outage.paused_until - time.monotonic()) > 0:
            await self._unless_stopped(asyncio.sleep(left))
        if per_minute := self._turns_per_minute:
            vendor = self._agent.vendor if self._live else "simulator"
            await self._unless_stopped(self._budget.wait_for_slot(vendor, per_minute, job.case.longest))

    async def _attempt(self, job: Job, session: Session, retries: Retries) -> Job | None:
        """Makes one attempt, and keeps it. Returns the job for the next one, if another is worth making."""
        agent, variant = self._agent, job.key.variant
        ceiling_inr = agent.spend_inr(variant, agent.usage_of(job, at_most=True))
        least_inr = agent.spend_inr(variant, agent.usage_of(job)) if self._alone else None
        try:
            if not self.stops.of(job):
                async with self._budget.reserved(ceiling_inr, least_inr) as reservation:
                    reservation.spent_inr = 0.0
                    if not self.stops.of(job):
                        return await self._converse(job, session, reservation, retries)
        except Fault as refused:
            self.stop(None, refused.recorded(None))
        if job.earlier_errors and (cause := self.stops.of(job)):
            await self._store(job, not_attempted(job, cause))
        return None

    async def _converse(
        self, job: Job, session: Session, reservation: Reservation, retries: Retries
    ) -> Job | None:
        async def cover(attempt: Attempt) -> None:
            if (needed_inr := self._spent_inr(attempt)) > reservation.amount_inr + 1e-9:
                await self._budget.top_up(reservation, needed_inr)

        attempt, began_at = Attempt(job, self._callers, cover), time.monotonic()
        keep = is_retried = False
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
            attempt.hide(self._callers.keys)
            is_retried = bool((failed := attempt.failed) and failed.fault and retries.allow(failed.fault))
            keep = not is_retried or attempt.has_replies
        finally:
            reservation.spent_inr = self._spent_inr(attempt)
            if keep:
                await self._store(job, attempt.conversation(will_be_retried=is_retried), attempt)
        return attempt.next_job() if is_retried else None

    def _note(self, attempt: Attempt, began_at: float) -> None:
        failed = attempt.failed
        if cause := attempt.stop_cause:
            self.stop(Stops.scope(attempt.job, cause), cause)
        # A fixture's faults are no outage, and neither are the caller's own.
        if self._live and not (failed and failed.fault and failed.fault.is_callers):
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
    """Spreads the workers' starts, since workers in step would queue behind each other at every stage."""
    first = jobs[: agent.file.suite.execution.concurrency]
    turn_seconds = (
        sum(said.seconds for job in first for said in job.script[:1]) / len(first) + USUAL_REPLY_SECONDS
    )
    gap = max(turn_seconds / len(first), agent.least_start_gap_seconds)
    return [place * gap for place in range(len(first))]
