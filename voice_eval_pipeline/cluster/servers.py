"""Postgres, Redis and S3 on free loopback ports, each with its files in the cluster's folder."""

import os
import pwd
import secrets
import shutil
import subprocess
import sys
from pathlib import Path
from typing import Any

from voice_eval_pipeline.cluster.processes import Processes, free_port, is_listening
from voice_eval_pipeline.cluster.settings import BROKER, DATABASE
from voice_eval_pipeline.errors import InvalidInput, VoiceEvalError
from voice_eval_pipeline.store.files import remove, write_atomically

BUCKET = "voice-eval"
# Debian keeps Postgres's server programs off the PATH.
DEBIAN_POSTGRES = Path("/usr/lib/postgresql")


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
    """Returns the environment that reaches them."""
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
