import os
import tempfile
from contextlib import contextmanager
from pathlib import Path
from uuid import uuid4

import pytest

from voice_eval_pipeline.cluster.local import FOREIGN, Processes, start_servers
from voice_eval_pipeline.store.workspace import Workspace


@contextmanager
def reachable_folder():
    """Under root, Postgres runs as another user, who cannot enter pytest's own folders."""
    with tempfile.TemporaryDirectory() as name:
        Path(name).chmod(0o711)
        yield Path(name)


@pytest.fixture
def folder():
    with reachable_folder() as parent:
        yield parent / "cluster"


@pytest.fixture(scope="module")
def servers():
    with reachable_folder() as folder:
        processes = Processes(folder)
        try:
            yield start_servers(folder, processes)
        finally:
            processes.stop()


@pytest.fixture
def point_at(monkeypatch):
    """Sets a local cluster's environment, and returns its workspace."""
    from s3fs import S3FileSystem

    def point(environment):
        for name in [name for name in os.environ if name.startswith(FOREIGN)]:
            monkeypatch.delenv(name)
        for name, value in environment.items():
            monkeypatch.setenv(name, value)
        assert os.environ["AWS_ENDPOINT_URL"].startswith("http://127.0.0.1:")
        assert os.environ["AWS_EC2_METADATA_DISABLED"] == "true"
        # A remembered client would still call an earlier test's port.
        S3FileSystem.clear_instance_cache()
        return Workspace.from_environment()

    return point


@pytest.fixture
def remote(servers, point_at, tmp_path):
    """One machine whose data folder is in S3 and whose ledger is in Postgres."""
    environment = {name: value for name, value in servers.items() if name != "VOICE_EVAL_BROKER_URL"}
    environment["VOICE_EVAL_DATA"] += f"/{uuid4().hex}"
    return point_at(environment | {"DAGSTER_HOME": str(tmp_path / "home")})
