"""`materialize` and `dev`, which share one persistent Dagster instance."""

import os
import sys
from pathlib import Path
from typing import Annotated

import typer

from voice_eval_pipeline.cli.benchmark import SuitePath
from voice_eval_pipeline.errors import ExitCode


def materialize(
    suite: SuitePath,
    language: Annotated[
        list[str] | None,
        typer.Option(
            metavar="CODE", help="Measure this language alone, and carry the others over. Repeatable."
        ),
    ] = None,
    resume: Annotated[
        bool, typer.Option("--resume", help="Go on with the last run, paying only for what is left.")
    ] = False,
) -> None:
    """Run a suite's Dagster job in the instance that the UI shows."""
    from voice_eval_pipeline.cli.terminal import say, show_result, turn_progress
    from voice_eval_pipeline.orchestration.launching import launch
    from voice_eval_pipeline.steps.reporting import stored_report

    with turn_progress() as progress:
        run, outcome = launch(suite, language or [], progress, resume=resume)
    if outcome.exit_code == ExitCode.INTERRUPTED:
        say("Interrupted. Finished turns are kept: run again with --resume.")
    elif run is None:
        say(*outcome.reasons)
    else:
        report = stored_report(run)
        show_result(report, outcome, run.batch.store.latest, run.batch.id)
    raise typer.Exit(outcome.exit_code)


def dev(port: Annotated[int, typer.Option(min=1, max=65535, help="The UI's port.")] = 3000) -> None:
    """Serve the Dagster UI on loopback, with the daemon that runs schedules, sensors and backfills."""
    from voice_eval_pipeline.orchestration.home import prepare_home
    from voice_eval_pipeline.store.shipped import SHIPPED

    prepare_home()
    own = Path("workspace.yaml")
    workspace = own if own.exists() else SHIPPED / own
    # The UI has no login, so it is never offered to the network.
    options = ["--workspace", str(workspace), "--host", "127.0.0.1", "--port", str(port)]
    os.execv(sys.executable, [sys.executable, "-m", "dagster", "dev", *options])
