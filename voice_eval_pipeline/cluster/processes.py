"""The local cluster's child processes: started one by one, and stopped in the opposite order."""

import os
import signal
import socket
import subprocess
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from voice_eval_pipeline.errors import VoiceEvalError

START_SECONDS, STOP_SECONDS, POLL_SECONDS = 300, 90, 0.1


@dataclass(frozen=True)
class Child:
    name: str
    process: subprocess.Popen[bytes]
    log: Path
    # Whether its own children are interrupted too, or are left for it to stop.
    whole_group: bool

    @property
    def has_ended(self) -> bool:
        return self.process.poll() is not None

    def failure(self, what: str) -> VoiceEvalError:
        return VoiceEvalError(f"{self.name} {what}; see {self.log}")

    def wait_until(self, ready: Callable[[], object]) -> None:
        deadline = time.monotonic() + START_SECONDS
        while not ready():
            if self.has_ended or time.monotonic() > deadline:
                raise self.failure("did not start")
            time.sleep(POLL_SECONDS)


class Processes:
    def __init__(self, logs: Path) -> None:
        self._logs = logs
        self._children: list[Child] = []

    def start(
        self, name: str, command: Sequence[object], *, whole_group: bool = False, **options: Any
    ) -> Child:
        log = self._logs / f"{name}.log"
        with log.open("wb") as output:
            # In a session of its own, so that Ctrl-C does not take the database from under a run.
            process = subprocess.Popen(
                list(map(str, command)),
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=output,
                start_new_session=True,
                **options,
            )
        self._children.append(Child(name, process, log, whole_group))
        return self._children[-1]

    def running(self) -> list[Child]:
        return [child for child in self._children if not child.has_ended]

    def stop(self) -> None:
        while self._children:
            child = self._children.pop()
            with suppress(ProcessLookupError, subprocess.TimeoutExpired):
                if not child.has_ended:
                    (os.killpg if child.whole_group else os.kill)(child.process.pid, signal.SIGINT)
                    child.process.wait(STOP_SECONDS)
            # Whatever it left behind.
            with suppress(ProcessLookupError, PermissionError):
                os.killpg(child.process.pid, signal.SIGKILL)
            child.process.wait()


def free_port(wanted: int = 0) -> int:
    """Raises OSError if `wanted` is taken."""
    with socket.create_server(("127.0.0.1", wanted)) as listener:
        return int(listener.getsockname()[1])


def is_listening(port: int) -> bool:
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0
