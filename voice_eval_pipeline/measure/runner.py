"""Workers that take turns from one queue, retry what is worth retrying, and lose no finished turn."""

import asyncio
import random
from collections.abc import Coroutine, Iterator, Mapping
from contextlib import aclosing
from itertools import chain, islice

from voice_eval_pipeline.budget.budget import Budget
from voice_eval_pipeline.budget.projection import projected_usage
from voice_eval_pipeline.budget.rates import rates_for
from voice_eval_pipeline.faults import Fault
from voice_eval_pipeline.measure.attempt import Attempt
from voice_eval_pipeline.measure.clock import LagWatch
from voice_eval_pipeline.measure.job import Job, Keep
from voice_eval_pipeline.measure.log import not_attempted
from voice_eval_pipeline.measure.microphone import Microphone, Recording
from voice_eval_pipeline.providers.clients import Address, Clients
from voice_eval_pipeline.providers.settings import StageSettings
from voice_eval_pipeline.records.result import TurnError
from voice_eval_pipeline.suite.file import SuiteFile

FIRST_BACKOFF_SECONDS, LONGEST_BACKOFF_SECONDS = 0.5, 8.0
# Workers start spread over one turn, reckoned as its clip and this much more.
USUAL_REPLY_SECONDS = 0.65
# Sarvam refuses sockets that are opened closer together than this.
SARVAM_SOCKET_GAP_SECONDS = 0.3


class Runner:
    def __init__(
        self, file: SuiteFile, addresses: Mapping[StageSettings, Address], purse: Budget, keep: Keep
    ) -> None:
        # Set by a bad key, empty credit or an empty budget, which every later turn would meet too.
        self.stopped_by: TurnError | None = None
        self._file, self._addresses, self._purse, self._keep = file, addresses, purse, keep
        self._rates = {name: rates_for(file, pipeline) for name, pipeline in file.variants.items()}
        self._microphone = Microphone(file)
        self._lag = LagWatch()
        self._stopping = asyncio.Event()

    async def run(self, jobs: Iterator[Job]) -> None:
        first = list(islice(jobs, self._file.suite.execution.concurrency))
        queue = chain(first, jobs)
        crew = [Clients(self._addresses) for _ in first]
        # The first request of a process imports half of httpx, which must not happen during anyone's turn.
        await crew[0].warm_up(self._file.stages)
        gap = self._start_gap(first)
        lag = asyncio.create_task(self._lag.run())
        try:
            async with asyncio.TaskGroup() as workers:
                for place, clients in enumerate(crew):
                    workers.create_task(self._work(queue, clients, place * gap))
        except ExceptionGroup as failures:
            raise failures.exceptions[0] from None
        finally:
            lag.cancel()
            self._purse.close()

    def _start_gap(self, first: list[Job]) -> float:
        """Workers that start together stay in step, and then queue behind each other at every boundary."""
        gap = (sum(job.seconds for job in first) / len(first) + USUAL_REPLY_SECONDS) / len(first)
        at_sarvam = any(address.url.startswith("wss://api.sarvam.ai") for address in self._addresses.values())
        return max(gap, SARVAM_SOCKET_GAP_SECONDS) if at_sarvam else gap

    async def _work(self, queue: Iterator[Job], clients: Clients, delay: float) -> None:
        async with aclosing(clients):
            await self._unless_stopped(asyncio.sleep(delay))
            while not self.stopped_by and (job := next(queue, None)):
                await self._take_turn(job, clients)

    async def _take_turn(self, job: Job, clients: Clients) -> None:
        recording = await asyncio.to_thread(self._microphone.record, job, clients.stt(job.pipeline.stt))
        errors: list[TurnError] = []
        while True:
            if self._file.turns_per_minute:
                await self._unless_stopped(
                    self._purse.wait_for_slot(
                        self._file.vendor.name if self._file.suite.mode == "live" else "simulator",
                        self._file.turns_per_minute,
                    )
                )
            if self.stopped_by:
                break
            await clients.warm_up(job.pipeline.stages)
            attempt = Attempt(self._file, job, clients, self._purse, self._rates[job.key.variant])
            await self._attempt(attempt, recording, errors)
            if not attempt.ended:
                break
            if error := attempt.log.error:
                clients.forget_connections()
            if not (error and self._worth_retrying(attempt, errors)):
                return
            backoff = min(LONGEST_BACKOFF_SECONDS, FIRST_BACKOFF_SECONDS * 2 ** len(errors))
            errors.append(error)
            await self._unless_stopped(asyncio.sleep(backoff * random.uniform(1, 1.25)))
        if errors and self.stopped_by:
            await asyncio.to_thread(self._keep, job, not_attempted(job, self.stopped_by, errors), b"")

    async def _attempt(self, attempt: Attempt, recording: Recording, earlier: list[TurnError]) -> None:
        """Keeps the turn unless it is worth another attempt. Makes no call once the run has stopped."""
        job = attempt.log.job
        usage = projected_usage(self._file, job.pipeline, job.case, job.seconds)
        try:
            async with self._purse.reserved(self._rates[job.key.variant].spend(usage)) as hold:
                hold.spent_inr = 0
                if self.stopped_by:
                    return
                try:
                    await attempt.run(recording, hold, self._lag)
                finally:
                    hold.spent_inr = attempt.spent_inr()
                    # Also when an interrupt came after the last call, while the turn was being put away.
                    if attempt.ended and not self._worth_retrying(attempt, earlier):
                        await self._put_away(attempt, earlier)
        except Fault as refused:
            self._stop(refused.recorded("stt"))

    def _worth_retrying(self, attempt: Attempt, earlier: list[TurnError]) -> bool:
        fault = attempt.log.fault
        return fault is not None and fault.retryable and len(earlier) < self._file.suite.execution.retries

    async def _put_away(self, attempt: Attempt, earlier: list[TurnError]) -> None:
        log = attempt.log
        if log.fault:
            for key in filter(None, (address.key for address in self._addresses.values())):
                log.fault.detail = log.fault.detail.replace(key, "[key]")
            if log.fault.stops_run:
                self._stop(log.fault.recorded(log.stage))
        elif attempt.check_fault and attempt.check_fault.stops_run:
            self._stop(attempt.check_fault.recorded("stt"))
        await asyncio.shield(
            asyncio.to_thread(self._keep, log.job, log.measured(earlier), b"".join(attempt.audio))
        )

    def _stop(self, cause: TurnError) -> None:
        self.stopped_by = self.stopped_by or cause
        self._stopping.set()

    async def _unless_stopped(self, waiting: Coroutine[None, None, None]) -> None:
        task, stop = asyncio.create_task(waiting), asyncio.create_task(self._stopping.wait())
        try:
            await asyncio.wait((task, stop), return_when=asyncio.FIRST_COMPLETED)
            if task.done():
                task.result()
        finally:
            task.cancel()
            stop.cancel()
