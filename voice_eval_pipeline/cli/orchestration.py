"""The commands that go through Dagster: `materialize`, `dev`, `worker` and `cluster`."""

import os
import signal
import sys
from contextlib import suppress
from pathlib import Path
from typing import Annotated

import typer

from voice_eval_pipeline.cli.running import Resume, RetryFailed, SuitePath
from voice_eval_pipeline.cli.terminal import print_json, say, show_result, turn_progress
from voice_eval_pipeline.errors import HOW_TO_RESUME, ExitCode

UiPort = Annotated[int, typer.Option(min=1, max=65535, help="The UI's port.")]


def materialize(
    suite: SuitePath,
    language: Annotated[
        list[str] | None,
        typer.Option(metavar="CODE", help="Measure only this language, and reuse the others. Repeatable."),
    ] = None,
    resume: Resume = False,
    retry_failed: RetryFailed = False,
) -> None:
    """Run a suite as a Dagster job, which the UI shows. It can send alerts."""
    from voice_eval_pipeline.orchestration.launching import launch
    from voice_eval_pipeline.steps.report import stored_report

    with turn_progress() as progress:
        run, outcome = launch(suite, language or [], progress, resume=resume, retry_failed=retry_failed)
    if outcome.exit_code == ExitCode.INTERRUPTED:
        say(f"Interrupted. {HOW_TO_RESUME}")
    elif run is None:
        say(*outcome.reasons)
    else:
        report = stored_report(run)
        folder = run.batch.artifacts if run.batch.is_superseded else run.batch.store.latest
        show_result(report, outcome, folder, run.batch.id)
    raise typer.Exit(outcome.exit_code)


def dev(
    port: UiPort = 3000,
    reports_port: Annotated[
        int | None,
        typer.Option(min=1, max=65535, help="The reports' port.", show_default="3100, if it is free"),
    ] = None,
) -> None:
    """Serve the Dagster UI and the reports, and run schedules. It listens on loopback only."""
    from voice_eval_pipeline.orchestration.launching import prepare_ui
    from voice_eval_pipeline.orchestration.webserver import run_dagster_dev
    from voice_eval_pipeline.store.workspace import SHIPPED

    say(f"Links to reports start with {prepare_ui(reports_port, port)}")
    own = Path("workspace.yaml")
    workspace = own if own.exists() else SHIPPED / own
    # The UI has no login, so it is never offered to the network.
    options = ["--workspace", str(workspace), "--host", "127.0.0.1", "--port", str(port)]
    # A script's background job ignores SIGINT, and Dagster would then ignore SIGTERM too.
    if signal.getsignal(signal.SIGINT) is signal.SIG_IGN:
        signal.signal(signal.SIGINT, signal.default_int_handler)
    # Dagster runs in this process, so that the reports are served for as long as it runs.
    run_dagster_dev(options)


def worker() -> None:
    """Execute a cluster's runs on this machine, one at a time."""
    from voice_eval_pipeline.cluster.settings import broker_url
    from voice_eval_pipeline.orchestration.launching import prepare_home

    broker_url()
    prepare_home()
    celery = [sys.executable, "-P", "-m", "celery", "--app", "voice_eval_pipeline.cluster.worker"]
    options = [f"--hostname={os.getpid()}@%h", "--loglevel=INFO", "--without-mingle", "--without-gossip"]
    os.execv(sys.executable, [*celery, "worker", *options])


def cluster(
    workers: Annotated[int, typer.Option(min=1, max=16, help="How many runs go on at once.")] = 2,
    port: UiPort = 3000,
    folder: Annotated[Path, typer.Option(help="For its databases, bucket and logs.")] = Path(".cluster"),
) -> None:
    """Try a whole cluster on this machine. Starts Postgres, Redis, S3, workers and the UI, until Ctrl-C."""
    from voice_eval_pipeline.cluster.local import local_cluster

    folder, url = folder.resolve(), f"http://127.0.0.1:{port}"
    say(f"Starting the cluster in {folder}.")
    with local_cluster(folder, workers, port) as running:
        say(f"The UI is at {url}. Reports appear in {folder / 'bucket'}. Ctrl-C stops everything.")
        pids = [each.process.pid for each in running.workers]
        print_json({"ui": url, "environment": str(running.environment_file), "workers": pids})
        with suppress(KeyboardInterrupt):
            running.watch()
        say("Stopping. Finished turns are kept.")
