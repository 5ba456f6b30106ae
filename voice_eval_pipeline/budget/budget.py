"""The ledger as a turn meets it, with every database call kept off the event loop."""

import asyncio
from collections.abc import AsyncIterator, Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import asynccontextmanager
from dataclasses import dataclass
from typing import TypeVar

from voice_eval_pipeline.budget.ledger import Account, Ledger, Reservation
from voice_eval_pipeline.errors import BudgetRefused
from voice_eval_pipeline.faults import Fault, Kind

T = TypeVar("T")


@dataclass
class Hold:
    """Money set aside for one attempt."""

    reservation: Reservation | None = None

    def covers(self, amount_inr: float) -> bool:
        return self.reservation is not None and amount_inr <= self.reservation.amount_inr


class Purse:
    def __init__(self, ledger: Ledger, account: Account, vendor: str, turns_per_minute: float | None) -> None:
        self._ledger, self._account = ledger, account
        self._vendor, self._turns_per_minute = vendor, turns_per_minute
        # One thread, so that calls reach the ledger in order and workers never poll for SQLite's lock.
        self._thread = ThreadPoolExecutor(1, "ledger")
        self._slot = asyncio.Lock()
        self._holds = 0
        self._released = asyncio.Event()

    async def wait_for_slot(self) -> None:
        """Workers claim slots one at a time, so that a killed run leaves none booked ahead."""
        if self._turns_per_minute:
            gap = 60 / self._turns_per_minute
            async with self._slot:
                await asyncio.sleep(await self._call(lambda: self._ledger.take_turn_slot(self._vendor, gap)))

    @asynccontextmanager
    async def holding(self, amount_inr: float, spent_inr: Callable[[], float]) -> AsyncIterator[Hold]:
        """Reserves, or raises a Fault; settles however the attempt ends, an interrupt included."""
        hold = Hold()

        def reserve() -> None:
            hold.reservation = self._ledger.reserve(self._account, amount_inr)

        def settle() -> None:
            if hold.reservation:
                self._ledger.settle(hold.reservation, spent_inr())

        try:
            await self._reserve_when_free(reserve)
            yield hold
        finally:
            await self._call(settle)
            if hold.reservation:
                self._holds -= 1
                self._released.set()
                self._released = asyncio.Event()

    async def top_up(self, hold: Hold, amount_inr: float) -> None:
        def top_up() -> None:
            assert hold.reservation
            hold.reservation = self._ledger.top_up(hold.reservation, amount_inr)

        await self._call(top_up)

    def close(self) -> None:
        self._thread.shutdown()

    async def _reserve_when_free(self, reserve: Callable[[], None]) -> None:
        """Turns in flight hold more than they will spend, so a refusal is final only when there are none."""
        while True:
            released = self._released
            try:
                await self._call(reserve)
            except Fault:
                if not self._holds and not released.is_set():
                    raise
                await released.wait()
            else:
                self._holds += 1
                return

    async def _call(self, work: Callable[[], T]) -> T:
        try:
            return await asyncio.shield(asyncio.wrap_future(self._thread.submit(work)))
        except BudgetRefused as refused:
            raise Fault(Kind.BUDGET, str(refused)) from None
