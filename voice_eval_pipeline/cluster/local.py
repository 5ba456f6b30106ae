"""A whole cluster on this machine: the servers, the workers, and Dagster's UI and daemon."""

import fcntl
import os
import shlex
import signal
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import NoReturn

from voice_eval_pipeline.cluster.processes import Child, Processes, free_port, is_listening
from voice_eval_pipeline.cluster.servers import find_programs, start_servers
from voice_eval_pipeline.cluster.settings import require_extra
from voice_eval_pipeline.errors import InvalidInput
from voice_eval_pipeline.store.files import remove, write_atomically

COMMAND = [sys.executable, "-P", "-c", "from voice_eval_pipeline.cli import main; main()"]
# A user's own settings for these must not lead a process away from the local servers.
FOREIGN = ("AWS_", "FSSPEC_S3", "DAGSTER_HOME")
STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)


@dataclass(frozen=True)
class LocalCluster:
    ui: Child
    workers: list[Child]
    servers: list[Child]
    # A shell that sources this file works on the cluster's data.
    environment_file: Path

    def watch(self) -> NoReturn:
        """Until interrupted, or until it can do no more. One worker's death is no such reason."""
        while True:
            for child in (self.ui, *self.servers):
                if child.has_ended:
                    raise child.failure("has stopped")
            if all(worker.has_ended for worker in self.workers):
                raise self.workers[-1].failure("has stopped, and no worker is left")
            time.sleep(1)


@contextmanager
def local_cluster(folder: Path, workers: int, port: int) -> Iterator[LocalCluster]:
    require_extra("cluster-dev")
    find_programs()
    with _claimed(folder), _supervised(folder / "logs") as processes:
        try:
            free_port(port)
        except OSError:
            raise InvalidInput("--port", f"{port} is taken; choose another") from None
        shared = start_servers(folder, processes) | {"DAGSTER_HOME": str(folder / "dagster")}
        servers = processes.running()
        foreign = [name for name in os.environ if name.startswith(FOREIGN)]
        environment = {name: value for name, value in os.environ.items() if name not in foreign} | shared
        lines = [f"unset {shlex.quote(name)}\n" for name in foreign]
        lines += (f"export {name}={shlex.quote(value)}\n" for name, value in shared.items())
        write_atomically(folder / "environment", "".join(lines).encode(), private=True)

        crew = [
            processes.start(f"worker-{number}", [*COMMAND, "worker"], whole_group=True, env=environment)
            for number in range(1, workers + 1)
        ]
        ui = processes.start("dagster", [*COMMAND, "dev", "--port", port], env=environment)
        ui.wait_until(lambda: is_listening(port))
        yield LocalCluster(ui, crew, servers, folder / "environment")


@contextmanager
def _claimed(folder: Path) -> Iterator[None]:
    if not (folder / "lock").exists() and folder.exists() and any(folder.iterdir()):
        raise InvalidInput("--folder", f"{folder} holds other files; choose a new or empty folder")
    (folder / "logs").mkdir(mode=0o700, parents=True, exist_ok=True)
    with (folder / "lock").open("w") as lock:
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise InvalidInput("--folder", f"a cluster is already running in {folder}") from None
        write_atomically(folder / ".gitignore", b"*\n")
        try:
            yield
        finally:
            # Its ports are free for anyone now.
            remove(folder / "environment")


@contextmanager
def _supervised(logs: Path) -> Iterator[Processes]:
    # Also when a shell started this with Ctrl-C ignored, which the children would inherit.
    before = {number: signal.signal(number, signal.default_int_handler) for number in STOP_SIGNALS}
    processes = Processes(logs)
    try:
        yield processes
    finally:
        # A second Ctrl-C would leave servers running.
        for number in STOP_SIGNALS:
            signal.signal(number, signal.SIG_IGN)
        processes.stop()
        for number, handler in before.items():
            signal.signal(number, handler)
