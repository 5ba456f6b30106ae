"""The `voice-eval` command. Each command imports what it needs only when it runs, so `--help` is quick."""

import gc
import os
import signal
import traceback
from collections.abc import Iterator
from contextlib import contextmanager

import typer

from voice_eval_pipeline.cli import benchmark, cluster, dagster_commands, judge, scaffold, score, stored
from voice_eval_pipeline.errors import ExitCode, Unreported, VoiceEvalError

app = typer.Typer(
    help="Is your voice agent less accurate, slower, dearer or less reliable in any Indian language?",
    epilog="Exit codes: 0 passed, 1 a gate failed, 2 refused, 3 incomplete, 130 interrupted.",
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
for command in (
    scaffold.init,
    benchmark.plan,
    benchmark.run,
    dagster_commands.materialize,
    dagster_commands.dev,
    cluster.worker,
    cluster.cluster,
    benchmark.compare,
    score.score,
    judge.judge,
    stored.baseline,
    stored.history,
    stored.record,
    stored.prune,
    scaffold.schemas,
):
    app.command()(command)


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
            app()
    finally:
        gc.freeze()


@contextmanager
def exit_codes() -> Iterator[None]:
    try:
        yield
    except (VoiceEvalError, OSError) as error:
        typer.echo(error, err=True)
        raise SystemExit(ExitCode.INCOMPLETE if isinstance(error, Unreported) else ExitCode.REFUSED) from None
    except Exception:
        # Python's own exit code is 1, which a CI job would read as a failed gate.
        traceback.print_exc()
        raise SystemExit(ExitCode.INCOMPLETE) from None
