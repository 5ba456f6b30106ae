"""The `voice-eval` process: its signals and its exit codes."""

import gc
import os
import signal
import sys
import traceback
from collections.abc import Iterator
from contextlib import contextmanager

from voice_eval_pipeline.errors import ExitCode, Unreported, VoiceEvalError


def main() -> None:
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    # The matrices here are small, and idle BLAS threads spin on the core that a measurement needs.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    # Arrow's own allocator keeps what it frees, where Python cannot use it.
    os.environ.setdefault("ARROW_DEFAULT_MEMORY_POOL", "system")
    # A large suite is millions of small objects without cycles; by default, a fifth of the time goes on them.
    gc.set_threshold(50_000, 50, 100)
    try:
        with exit_codes():
            from voice_eval_pipeline.cli.app import app

            app()
    finally:
        gc.freeze()


@contextmanager
def exit_codes() -> Iterator[None]:
    try:
        yield
    except (VoiceEvalError, OSError) as error:
        print(error, file=sys.stderr)
        raise SystemExit(ExitCode.INCOMPLETE if isinstance(error, Unreported) else ExitCode.REFUSED) from None
    except Exception:
        # Python's own exit code is 1, which a CI job would read as a failed gate.
        traceback.print_exc()
        raise SystemExit(ExitCode.INCOMPLETE) from None
