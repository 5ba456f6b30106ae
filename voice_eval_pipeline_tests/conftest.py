import os
import shutil
import tomllib

import pytest
from hypothesis import settings

from voice_eval_pipeline.records.digests import use_folder_key
from voice_eval_pipeline_tests.project import KEY, Project
from voice_eval_pipeline_tests.vendor import Vendor

# The browser reaches loopback and files, and nothing else.
QUIET = [
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--no-first-run",
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
]

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(config, items):
    declared = tomllib.loads(config.inipath.read_text())["tool"]["pytest"]["ini_options"]["markers"]
    names = {line.partition(":")[0] for line in declared}
    for item in items:
        if names.intersection(marker.name for marker in item.iter_markers()):
            item.add_marker("extended")


@pytest.fixture(autouse=True)
def _isolated(monkeypatch, tmp_path):
    """No test sees a developer's keys or data, or reaches a vendor."""
    for name in list(os.environ):
        if name.startswith(("VOICE_EVAL_", "DAGSTER_")) or name.endswith("_API_KEY"):
            monkeypatch.delenv(name)
    monkeypatch.setenv("VOICE_EVAL_DATA", str(tmp_path / "data"))
    monkeypatch.setenv("VOICE_EVAL_SUITES", str(tmp_path / "suites"))
    monkeypatch.setenv("DAGSTER_DISABLE_TELEMETRY", "1")
    monkeypatch.setenv("HF_HUB_DISABLE_TELEMETRY", "1")
    # An earlier test's data folder must not key this one's digests.
    use_folder_key(str)


@pytest.fixture
def project(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return Project(tmp_path)


@pytest.fixture
def vendor(monkeypatch):
    """Live suites call this instead of Sarvam. Without it there is no key, so they are refused."""
    served = Vendor()
    monkeypatch.setenv("SARVAM_API_KEY", KEY)
    monkeypatch.setenv("SARVAM_BASE_URL", f"http://{served.address}")
    monkeypatch.setenv("SARVAM_WS_URL", f"ws://{served.address}")
    yield served
    served.close()


@pytest.fixture(scope="module")
def browser():
    from playwright.sync_api import sync_playwright

    chromium = next(filter(None, map(shutil.which, ("chromium", "chromium-browser", "google-chrome"))), None)
    if chromium is None:
        pytest.skip("Chromium is not on PATH")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium, args=QUIET)
