"""Processes on the machine's spare cores, which read and score a large suite beside the command itself."""

import atexit
import gc
import multiprocessing
import os
import signal
import threading
from concurrent.futures import ProcessPoolExecutor
from functools import cache

MAX_WORKERS = 3


def usable_cores() -> int:
    """How many processes can work at once. It is 1 in one that may have no children, as in Celery."""
    if multiprocessing.current_process().daemon:
        return 1
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def spare_workers() -> ProcessPoolExecutor | None:
    """None where no core is spare."""
    count = min(MAX_WORKERS, usable_cores() - 1)
    return _workers(count) if count else None


@cache
def _workers(count: int) -> ProcessPoolExecutor:
    """Kept until the process ends, since they remember the words that they have normalised."""
    return ProcessPoolExecutor(count, multiprocessing.get_context("spawn"), _follow_parent)


def _follow_parent() -> None:
    """The parent answers Ctrl-C, and a worker ends with it however it dies."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    # As in the command itself: the work makes many small objects, and hardly a cycle.
    gc.set_threshold(50_000, 50, 100)

    # It has nothing to save, and the command would wait while it freed each word that it remembers.
    atexit.register(os._exit, 0)

    def watch() -> None:
        if parent := multiprocessing.parent_process():
            parent.join()
            os._exit(0)

    threading.Thread(target=watch, daemon=True).start()
