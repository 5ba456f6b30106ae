"""The clock that a turn is timed on."""

import asyncio
import time
from math import ceil


class Stopwatch:
    def __init__(self) -> None:
        self._start = time.perf_counter()

    def now(self) -> float:
        """Milliseconds, on a monotonic clock."""
        return (time.perf_counter() - self._start) * 1000

    def at(self, moment: float | None) -> float:
        """A reading of `time.perf_counter` on this clock; without one, now."""
        return self.now() if moment is None else (moment - self._start) * 1000

    async def until(self, at_ms: float) -> None:
        """Never early, though the loop's timers count whole milliseconds."""
        await asyncio.sleep(ceil(at_ms - self.now()) / 1000)
        if self.now() < at_ms:
            await self.until(at_ms)
