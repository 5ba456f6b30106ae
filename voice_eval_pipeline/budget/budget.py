"""One account's money as concurrent calls meet it, with every database call kept off the event loop."""

import asyncio
from collections import deque
from collections.abc import AsyncIterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import asynccontextmanager

from voice_eval_pipeline.budget.ledger import Account, Change, Ledger, Reservation
from voice_eval_pipeline.faults import Fault, Kind


class Budget:
    """Raises a Fault of the kind BUDGET only once waiting for the other calls in flight cannot help."""

    def __init__(self, ledger: Ledger, account: Account) -> None:
        self._ledger, self._account = ledger, account
        # One thread, so that changes reach the ledger in order. Those that queue up share a transaction.
        self._thread = ThreadPoolExecutor(1, "ledger")
        self._pending: deque[tuple[Change, Future[str | None]]] = deque()
        self._next_in_line, self._next_slot = asyncio.Lock(), asyncio.Lock()
        self._settled = asyncio.Event()
        # Reservations that will give back what they do not use, and are not themselves waiting for more.
        self._in_flight = 0

    @asynccontextmanager
    async def reserved(
        self, ceiling_inr: float, least_inr: float | None = None
    ) -> AsyncIterator[Reservation]:
        """Settles however the work ends: at the reservation's `spent_inr`, or else at its whole amount.

        The last of a budget may be too little for the ceiling. The work then starts alone on `least_inr`.
        """
        reservation, admitted = Reservation(self._account), False
        try:
            if await self._change(reservation, ceiling_inr):
                await self._wait_in_line(reservation, ceiling_inr, least_inr)
            admitted = True
            self._in_flight += 1
            yield reservation
        finally:
            spent_inr = reservation.amount_inr if reservation.spent_inr is None else reservation.spent_inr
            try:
                await self._change(reservation, spent_inr if admitted else 0, settles=True)
            finally:
                self._in_flight -= admitted
                self._settled.set()
                self._settled = asyncio.Event()

    async def top_up(self, reservation: Reservation, total_inr: float) -> None:
        while True:
            settled = self._settled
            if not (refusal := await self._change(reservation, total_inr)):
                return
            if self._in_flight == 1 and not settled.is_set():
                raise Fault(Kind.BUDGET, refusal)
            self._in_flight -= 1
            try:
                await settled.wait()
            finally:
                self._in_flight += 1

    async def wait_for_slot(self, vendor: str, per_minute: float, turns: int) -> None:
        """Workers claim slots one at a time, so that a killed run leaves none booked ahead."""
        async with self._next_slot:
            claim = self._thread.submit(self._ledger.take_turn_slot, vendor, turns * 60 / per_minute)
            await asyncio.sleep(await asyncio.wrap_future(claim))

    def close(self) -> None:
        self._thread.shutdown()
        self._ledger.close()

    async def _wait_in_line(
        self, reservation: Reservation, ceiling_inr: float, least_inr: float | None
    ) -> None:
        async with self._next_in_line:
            while True:
                settled = self._settled
                if not (refusal := await self._change(reservation, ceiling_inr)):
                    return
                if not (self._in_flight or settled.is_set()):
                    break
                await settled.wait()
            if least_inr is None or (refusal := await self._change(reservation, least_inr)):
                raise Fault(Kind.BUDGET, refusal)

    async def _change(self, reservation: Reservation, total_inr: float, settles: bool = False) -> str | None:
        """Why the ledger refused, if it did."""
        answer: Future[str | None] = Future()
        self._pending.append((Change(reservation, total_inr, settles), answer))
        self._thread.submit(self._write_pending)
        return await asyncio.shield(asyncio.wrap_future(answer))

    def _write_pending(self) -> None:
        waiting = [self._pending.popleft() for _ in range(len(self._pending))]
        try:
            refusals = self._ledger.apply([change for change, _ in waiting]) if waiting else []
        except Exception as error:
            for _, answer in waiting:
                answer.set_exception(error)
        else:
            for (_, answer), refusal in zip(waiting, refusals, strict=True):
                answer.set_result(refusal)
