"""`worker` and `cluster`: runs on more than one machine, and a trial of that on this one."""

import os
import sys
from contextlib import suppress
from pathlib import Path
from typing import Annotated

import typer


def worker() -> None:
    """Execute a cluster's runs on this machine, one at a time."""
    from voice_eval_pipeline.cluster.settings import broker_url
    from voice_eval_pipeline.orchestration.home import prepare_home

    broker_url()
    prepare_home()
    celery = [sys.executable, "-P", "-m", "celery", "--app", "voice_eval_pipeline.cluster.worker"]
    options = [
        "--hostname",
        f"{os.getpid()}@%h",
        "--loglevel",
        "INFO",
        "--without-mingle",
        "--without-gossip",
    ]
    os.execv(sys.executable, [*celery, "worker", *options])


def cluster(
    workers: Annotated[int, typer.Option(min=1, max=16, help="How many runs go on at once.")] = 2,
    port: Annotated[int, typer.Option(min=1, max=65535, help="The UI's port.")] = 3000,
    folder: Annotated[Path, typer.Option(help="Where its databases, bucket and logs stay.")] = Path(
        ".cluster"
    ),
) -> None:
    """Start Postgres, Redis, an S3 bucket, workers and the UI on loopback, until Ctrl-C."""
    from voice_eval_pipeline.cli.terminal import print_json, say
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
