"""An event loop that is kept clear of the process around it, and a watch on how late it runs."""

import asyncio
import gc
import sys
from collections.abc import Coroutine, Iterator
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import contextmanager, suppress

from voice_eval_pipeline.agents.attempt import Attempt
from voice_eval_pipeline.clock import Stopwatch

# uvloop leaves more of the interpreter to the turns, and has no Windows build.
if sys.platform == "win32":
    from asyncio import new_event_loop
else:
    from uvloop import new_event_loop

# How long a thread that writes to disk may keep the interpreter while the loop wants it. The default is 5 ms.
SWITCH_SECONDS = 0.0002
INTERRUPT_POLL_SECONDS = 0.2
LAG_PROBE_SECONDS = 0.01
# Frequent collections of young objects are each too short to show in a timing.
SMALL_COLLECTIONS = (700, 10, 100)


class LagWatch:
    """Gives each conversation the worst delay that a timer suffered while it ran."""

    def __init__(self) -> None:
        self._running: set[Attempt] = set()

    @contextmanager
    def watching(self, attempt: Attempt) -> Iterator[None]:
        attempt.loop_lag_ms = 0.0
        self._running.add(attempt)
        try:
            yield
        finally:
            self._running.discard(attempt)

    async def run(self) -> None:
        while True:
            watch, running = Stopwatch(), list(self._running)
            await asyncio.sleep(LAG_PROBE_SECONDS)
            lag = watch.now() - LAG_PROBE_SECONDS * 1000
            for attempt in running:
                if lag > (attempt.loop_lag_ms or 0):
                    attempt.loop_lag_ms = lag


def run_measuring(work: Coroutine[None, None, None]) -> None:
    """In a thread, so that Ctrl-C or Dagster's interrupt lands here and cancels the work in good order."""
    loop = new_event_loop()
    task = loop.create_task(work)

    def run() -> None:
        with asyncio.Runner(loop_factory=lambda: loop) as runner:
            runner.get_loop().run_until_complete(task)

    with _undisturbed(), ThreadPoolExecutor(1, "measure") as thread:
        running = thread.submit(run)
        try:
            while not running.done():
                wait([running], INTERRUPT_POLL_SECONDS)
        except BaseException:
            with suppress(RuntimeError):
                loop.call_soon_threadsafe(task.cancel)
            raise
        running.result()


@contextmanager
def _undisturbed() -> Iterator[None]:
    switch_seconds, thresholds = sys.getswitchinterval(), gc.get_threshold()
    sys.setswitchinterval(SWITCH_SECONDS)
    # A full collection walks every object imported so far, which stalls the loop for tens of milliseconds.
    gc.freeze()
    gc.set_threshold(*SMALL_COLLECTIONS)
    try:
        yield
    finally:
        gc.set_threshold(*thresholds)
        gc.unfreeze()
        sys.setswitchinterval(switch_seconds)
