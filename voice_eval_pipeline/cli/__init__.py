"""The `voice-eval` process: its signals and its exit codes."""

import gc
import os
import signal
import sys
import threading
import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from types import FrameType

from voice_eval_pipeline.errors import ExitCode, Unreported, VoiceEvalError

INTERRUPT_RETRY_SECONDS = 0.01


def main() -> None:
    sys.unraisablehook = _on_unraisable
    signal.signal(signal.SIGTERM, _interrupt)
    # A shell starts its background jobs with Ctrl-C ignored, and they stay so.
    if signal.getsignal(signal.SIGINT) is signal.default_int_handler:
        signal.signal(signal.SIGINT, _interrupt)
    # The matrices here are small, and idle BLAS threads spin on the core that a measurement needs.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    # Arrow's own allocator keeps what it frees, where Python cannot use it.
    os.environ.setdefault("ARROW_DEFAULT_MEMORY_POOL", "system")
    # Every digest reads this variable, and reading an unset one takes three times as long.
    os.environ.setdefault("VOICE_EVAL_DIGEST_KEY", "")
    # A large suite is millions of objects without cycles. By default, scanning them takes a fifth of a run.
    gc.set_threshold(50_000, 50, 100)
    try:
        with exit_codes():
            from voice_eval_pipeline.cli.app import app

            app()
    finally:
        # This skips the slow last collection at exit.
        gc.freeze()


def _interrupt(number: int, frame: FrameType | None) -> None:
    """Raises KeyboardInterrupt, but not during an import, which might swallow it or raise another error."""
    running = [each.f_code for each, _ in traceback.walk_stack(frame)] if frame else []
    if any("importlib._bootstrap" in code.co_filename or code is _on_unraisable.__code__ for code in running):
        _signal_again(number)
    else:
        raise KeyboardInterrupt


def _on_unraisable(unraisable: "sys.UnraisableHookArgs") -> None:
    """Repeats an interrupt that Python dropped in a finalizer, so that the run does not go on spending."""
    if unraisable.exc_type is KeyboardInterrupt:
        _signal_again(signal.SIGTERM)
    else:
        sys.__unraisablehook__(unraisable)


def _signal_again(number: int) -> None:
    again = threading.Timer(INTERRUPT_RETRY_SECONDS, os.kill, (os.getpid(), number))
    again.daemon = True
    again.start()


@contextmanager
def exit_codes() -> Iterator[None]:
    """Turns an error into its message and exit code."""
    try:
        yield
    except KeyboardInterrupt:
        raise SystemExit(ExitCode.INTERRUPTED) from None
    except (VoiceEvalError, OSError) as error:
        print(error, file=sys.stderr)
        raise SystemExit(ExitCode.INCOMPLETE if isinstance(error, Unreported) else ExitCode.REFUSED) from None
    except Exception:
        # Python's own exit code is 1, which a CI job would read as a failed gate.
        traceback.print_exc()
        raise SystemExit(ExitCode.INCOMPLETE) from None
