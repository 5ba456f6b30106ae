"""The package as a user gets it: built, and installed far from the checkout."""

import shutil
import signal
import subprocess
import sys
import tarfile
import zipfile
from pathlib import Path

import pytest

from voice_eval_pipeline.cluster.local import free_port, is_listening
from voice_eval_pipeline_tests.cluster.ui import Ui
from voice_eval_pipeline_tests.project import CHECKOUT, read_json, wait_for

pytestmark = pytest.mark.wheel

UV = Path(sys.executable).with_name("uv")
# What may lie in a checkout that has been worked in.
STRAYS = (
    "data/private/stray.json",
    ".venv/stray.py",
    ".cluster/stray",
    "stray.env",
    "suites/stray.yaml",
    "suites/calls/stray.wav",
)


@pytest.fixture(scope="module")
def dist(tmp_path_factory):
    folder = tmp_path_factory.mktemp("build")
    source = folder / "source"
    local = shutil.ignore_patterns(".venv", ".git", ".cluster", ".*_cache", "__pycache__", "private")
    shutil.copytree(CHECKOUT, source, ignore=local)
    for name in STRAYS:
        (source / name).parent.mkdir(parents=True, exist_ok=True)
        (source / name).write_text("")
    # The wheel is built from the sdist, so this shows both complete.
    subprocess.run([UV, "build", "-q", "--python", sys.executable, "-o", folder / "dist", source], check=True)
    shutil.rmtree(source)
    return folder / "dist"


def test_neither_archive_holds_data_or_a_users_own_files(dist):
    with tarfile.open(*dist.glob("*.tar.gz")) as sdist, zipfile.ZipFile(*dist.glob("*.whl")) as wheel:
        sources, installed = [name.partition("/")[2] for name in sdist.getnames()], wheel.namelist()
    assert [name for name in sources if name.startswith(("data/", ".venv/"))] == ["data/.gitignore"]
    assert not [name for name in sources + installed if "stray" in name]
    assert "voice_eval_pipeline/cluster/dagster.yaml" in installed


def test_the_installed_command_starts_a_workspace_runs_the_demo_and_serves_it(dist, project, monkeypatch):
    for name in ("VOICE_EVAL_DATA", "VOICE_EVAL_SUITES", "PYTHONPATH"):
        monkeypatch.delenv(name, raising=False)
    environment, pinned = project.folder / "environment", CHECKOUT / "constraints.txt"
    subprocess.run([UV, "venv", "-q", "--python", sys.executable, environment], check=True)
    install = [UV, "pip", "install", "-q", "--python", environment, "-c", pinned, *dist.glob("*.whl")]
    subprocess.run(install, check=True)
    command = environment / "bin/voice-eval"
    project.folder /= "voice evals"
    project.folder.mkdir()

    def run(*args):
        return subprocess.run([command, *args], cwd=project.folder, capture_output=True, text=True)

    assert run("init").returncode == 0
    done = run("materialize", "suites/demo.yaml")
    assert done.stdout, done.stderr
    report = read_json(project.folder / "data/demo/latest/report.json")
    assert (report["mode"], report["complete"]) == ("simulated", True)
    # On a busy machine, a latency says nothing.
    failed = [gate["name"] for gate in report["gates"] if gate["status"] == "failed"]
    assert all("audio" in name for name in failed), failed
    assert done.returncode == bool(failed)
    assert "`cluster-dev`" in run("cluster").stderr

    port = free_port()
    with project.start("dev", "--port", port, command=command, stdout=None, stderr=None) as server:
        try:
            wait_for(lambda: is_listening(port) or server.poll() is not None, 600)
            ui = Ui(f"http://127.0.0.1:{port}")
            assert {"demo/raw_stage_timings", "demo/report", "demo/verdict"} <= ui.assets()
            assert len(ui.runs("demo")) == ui.times_materialized("demo", "report") == 1
        finally:
            server.send_signal(signal.SIGINT)
