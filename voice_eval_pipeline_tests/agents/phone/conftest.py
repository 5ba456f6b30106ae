import json
import threading
from contextlib import suppress

import numpy as np
import pytest
import soundfile
from websockets.exceptions import ConnectionClosed
from websockets.sync.server import serve

from voice_eval_pipeline_tests.voices import voice

WAITS = {
    "greeting_wait_ms": 200,
    "reply_wait_ms": 1500,
    "quiet_ms": 300,
    "filler_wait_ms": 0,
    "hang_up_wait_ms": 0,
}


class Calls:
    """Suites of one call in a project, with turns of synthetic speech."""

    def __init__(self, project):
        self.project = project

    def say(self, ms=1000, **keys):
        soundfile.write(self.project.suites / f"{ms}.wav", np.pad(voice(ms), 800), 8000)
        return {"audio": f"{ms}.wav", "speech_end_ms": 100 + ms} | keys

    def suite(self, turns, scripts=None, *, agent=(), overrides=(), **sections):
        """With `scripts`, in mock mode unless another is given."""
        settings = {"protocol": "twilio", "url": "ws://127.0.0.1:9", "price": "free"} | WAITS | dict(agent)
        if scripts is not None:
            entry = scripts if isinstance(scripts, dict) else {"turns": [{"agent": each} for each in scripts]}
            fixture = self.project.fixture([entry], overrides=list(overrides))
            sections = {"mode": "mock", "mock_events": fixture.name} | sections
        cases = [{"id": "c0", "language": "hi-IN", "turns": turns}]
        path = self.project.suites / "support.yaml"
        path.write_text(json.dumps({"agent": settings, "cases": cases} | sections), "utf-8")
        return path

    def run(self, *args, **keys):
        """Returns the exit code and the rows, and keeps the report."""
        code, self.report = self.project.run(self.suite(*args, **keys))
        return code, self.report["results"]


@pytest.fixture
def calls(project):
    return Calls(project)


@pytest.fixture
def agent_at():
    """Serves a function of the socket on loopback, and gives its URL."""
    servers = []

    def start(behave, **options):
        def answer(socket):
            with suppress(ConnectionClosed):
                behave(socket)

        servers.append(server := serve(answer, "127.0.0.1", 0, max_queue=None, close_timeout=0.1, **options))
        threading.Thread(target=server.serve_forever, daemon=True).start()
        return f"ws://127.0.0.1:{server.socket.getsockname()[1]}"

    yield start
    for server in servers:
        server.shutdown()
