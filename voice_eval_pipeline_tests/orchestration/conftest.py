import json
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, HTTPServer

import dagster as dg
import pytest

from voice_eval_pipeline.orchestration.launching import QUIET
from voice_eval_pipeline.orchestration.project import project_definitions
from voice_eval_pipeline.orchestration.tags import language_range


@contextmanager
def receiving_alerts(monkeypatch):
    received = []

    class Receiver(BaseHTTPRequestHandler):
        def do_POST(self):
            received.append(json.loads(self.rfile.read(int(self.headers["content-length"]))))
            self.send_response(200)
            self.end_headers()

        def log_message(self, *_):
            pass

    with HTTPServer(("127.0.0.1", 0), Receiver) as server:
        threading.Thread(target=server.serve_forever, args=(0.05,), daemon=True).start()
        monkeypatch.setenv("VOICE_EVAL_ALERT_URLS", f"json://127.0.0.1:{server.server_port}")
        yield received
        server.shutdown()


@pytest.fixture
def alerts(monkeypatch):
    """What a loopback receiver has been sent."""
    with receiving_alerts(monkeypatch) as received:
        yield received


@pytest.fixture
def instance():
    with dg.DagsterInstance.ephemeral() as ephemeral:
        yield ephemeral


@pytest.fixture
def execute(project, instance):
    """Runs the job of `support.yaml`, or some of its assets, as the UI would."""

    def run(languages, *assets, defs=None, tags=None, **config):
        job = (defs or project_definitions(project.suites)).resolve_job_def("support_job")
        return job.execute_in_process(
            QUIET | {"resources": {"runs": {"config": config}}},
            instance,
            raise_on_error=False,
            asset_selection=[dg.AssetKey(["support", name]) for name in assets] or None,
            tags=language_range(languages) | (tags or {}),
        )

    return run
