"""The turn's clock, and a watch on how late the event loop that reads it is running."""

import asyncio
import time
from collections.abc import Iterator
from contextlib import contextmanager
from math import ceil

from voice_eval_pipeline.measure.log import TurnLog

LAG_PROBE_SECONDS = 0.01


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


class LagWatch:
    """Gives each turn the worst delay that a timer suffered while that turn ran."""

    def __init__(self) -> None:
        self._running: set[TurnLog] = set()

    @contextmanager
    def watching(self, log: TurnLog) -> Iterator[None]:
        log.loop_lag_ms = 0.0
        self._running.add(log)
        try:
            yield
        finally:
            self._running.discard(log)

    async def run(self) -> None:
        while True:
            watch, running = Stopwatch(), list(self._running)
            await asyncio.sleep(LAG_PROBE_SECONDS)
            lag = watch.now() - LAG_PROBE_SECONDS * 1000
            for log in running:
                if lag > (log.loop_lag_ms or 0):
                    log.loop_lag_ms = lag
