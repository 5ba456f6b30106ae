"""A whole cluster on this machine: the servers, the workers, and Dagster's UI and daemon."""

import fcntl
import os
import pwd
import secrets
import shlex
import shutil
import signal
import socket
import subprocess
import sys
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NoReturn

from voice_eval_pipeline.cluster.settings import BROKER, DATABASE, require_extra
from voice_eval_pipeline.errors import InvalidInput, VoiceEvalError
from voice_eval_pipeline.store.files import remove, write_atomically

START_SECONDS, STOP_SECONDS, POLL_SECONDS = 300, 90, 0.1
BUCKET = "voice-eval"
# Debian keeps Postgres's server programs off the PATH.
DEBIAN_POSTGRES = Path("/usr/lib/postgresql")
COMMAND = [sys.executable, "-P", "-c", "from voice_eval_pipeline.cli import main; main()"]
# A user's own settings for these must not lead a process away from the local servers.
FOREIGN = ("AWS_", "FSSPEC_S3", "DAGSTER_HOME")
STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)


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
    """Child processes, which are stopped in the opposite order to that in which they started."""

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
    """Returns `wanted`, or by default any free port. Raises OSError if it is taken."""
    with socket.create_server(("127.0.0.1", wanted)) as listener:
        return int(listener.getsockname()[1])


def is_listening(port: int) -> bool:
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


def find_programs() -> tuple[Path, Path]:
    """The folder of Postgres's programs, and Redis's server."""
    versions = sorted(DEBIAN_POSTGRES.glob("*/bin"), reverse=True)
    initdb = shutil.which("initdb") or shutil.which("initdb", path=os.pathsep.join(map(str, versions)))
    redis = shutil.which("redis-server")
    if not initdb:
        raise VoiceEvalError("initdb was not found; install PostgreSQL (on Debian, the package postgresql)")
    if not redis:
        raise VoiceEvalError(
            "redis-server was not found; install Redis (on Debian, the package redis-server)"
        )
    return Path(initdb).resolve().parent, Path(redis)


def start_servers(folder: Path, processes: Processes) -> dict[str, str]:
    """Starts Postgres, Redis and S3 on loopback, and returns the environment that reaches them."""
    postgres, redis = find_programs()
    # Loopback is open to every user of this machine.
    if not (kept := folder / "password").exists():
        write_atomically(kept, secrets.token_hex(16).encode(), private=True)
    password = kept.read_text()
    return {
        DATABASE: _postgres(postgres, folder / "postgres", password, processes),
        BROKER: _redis(redis, folder / "redis", password, processes),
        **_bucket(folder / "bucket", password, processes),
    }


def _postgres(programs: Path, folder: Path, password: str, processes: Processes) -> str:
    folder.mkdir(mode=0o700, exist_ok=True)
    data, owner, port = folder / "data", _owner(folder), free_port()
    if not data.exists():
        draft, secret = folder / "draft", folder / "password"
        remove(draft)
        secret.write_text(password)
        secret.chmod(0o644)
        options = ["--username=voice_eval", f"--pwfile={secret}", "--auth=scram-sha-256"]
        command = [programs / "initdb", *options, "--encoding=UTF8", "--no-locale", draft]
        initdb = processes.start("initdb", command, **owner)
        initdb.wait_until(lambda: initdb.process.poll() == 0)
        secret.unlink()
        draft.rename(data)
    command = [programs / "postgres", "-D", data, "-h", "127.0.0.1", "-p", str(port), "-k", ""]
    is_ready = [str(programs / "pg_isready"), "-q", "-h", "127.0.0.1", "-p", str(port)]
    processes.start("postgres", command, **owner).wait_until(lambda: subprocess.call(is_ready) == 0)
    return f"postgresql://voice_eval:{password}@127.0.0.1:{port}/postgres"


def _owner(folder: Path) -> dict[str, Any]:
    """Options for a process of Postgres, which refuses to run as root."""
    if os.geteuid() != 0:
        return {}
    try:
        user = pwd.getpwnam("postgres")
    except KeyError:
        user = pwd.getpwnam("nobody")
    os.chown(folder, user.pw_uid, user.pw_gid)
    owner: dict[str, Any] = {"user": user.pw_uid, "group": user.pw_gid, "extra_groups": [], "cwd": "/"}
    if subprocess.call(["test", "-w", str(folder)], **owner) != 0:
        raise InvalidInput(
            "--folder",
            f"Postgres runs as {user.pw_name}, who cannot reach {folder}; choose another",
        )
    return owner


def _redis(program: Path, folder: Path, password: str, processes: Processes) -> str:
    folder.mkdir(mode=0o700, exist_ok=True)
    port = free_port()
    # With the queue on disk, runs that were waiting for a worker start after a restart.
    settings = f"bind 127.0.0.1\nport {port}\nrequirepass {password}\nappendonly yes\n"
    write_atomically(folder / "redis.conf", settings.encode(), private=True)
    processes.start("redis", [program, folder / "redis.conf"], cwd=folder).wait_until(
        lambda: is_listening(port)
    )
    return f"redis://:{password}@127.0.0.1:{port}/0"


def _bucket(folder: Path, password: str, processes: Processes) -> dict[str, str]:
    folder.mkdir(mode=0o700, exist_ok=True)
    port = free_port()
    endpoint = f"http://127.0.0.1:{port}"
    # Nothing is left for a client to look up, so none can reach a real account.
    client = {
        "VOICE_EVAL_DATA": f"s3://{BUCKET}",
        "AWS_ENDPOINT_URL": endpoint,
        "FSSPEC_S3_ENDPOINT_URL": endpoint,
        "AWS_ACCESS_KEY_ID": password,
        "AWS_SECRET_ACCESS_KEY": "unused",
        "AWS_DEFAULT_REGION": "us-east-1",
        "AWS_EC2_METADATA_DISABLED": "true",
    }
    command = [sys.executable, "-P", "-m", "voice_eval_pipeline.cluster.bucket", BUCKET, folder, port]
    processes.start("bucket", command, env=os.environ | client).wait_until(lambda: is_listening(port))
    return client


@dataclass(frozen=True)
class LocalCluster:
    ui: Child
    workers: list[Child]
    servers: list[Child]
    # A shell that sources this file works on the cluster's data.
    environment_file: Path

    def watch(self) -> NoReturn:
        """Waits until interrupted. Raises when a server, the UI or the last worker has stopped."""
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

        started = [
            processes.start(f"worker-{number}", [*COMMAND, "worker"], whole_group=True, env=environment)
            for number in range(1, workers + 1)
        ]
        ui = processes.start("dagster", [*COMMAND, "dev", "--port", port], env=environment)
        ui.wait_until(lambda: is_listening(port))
        yield LocalCluster(ui, started, servers, folder / "environment")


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
