"""A stand-in for the live vendor: the simulator on loopback, with a note of every call."""

import asyncio
import socket
import threading
from urllib.parse import parse_qs

import msgspec
import uvicorn

from voice_eval_pipeline.simulator.__main__ import simulator
from voice_eval_pipeline.suite.fixture import Entry

SAID = "please book a cab"
REPLY = "It is on its way."
NO_CREDIT = {"error": {"status_code": 402, "code": "insufficient_quota_error"}}


def turn(transcript=SAID, **parts):
    """A fixture entry for a 300 ms clip. Its END_SPEECH to first audio takes 90 ms."""
    return {
        "stt": [
            {"at_ms": 50, "type": "events", "signal_type": "START_SPEECH"},
            {"at_ms": 330, "type": "events", "signal_type": "END_SPEECH"},
            {"at_ms": 360, "type": "data", "transcript": transcript},
        ],
        "llm": {
            "chunks": [{"at_ms": 20, "content": REPLY[:5]}, {"at_ms": 40, "content": REPLY[5:]}],
            "usage": {"prompt_tokens": 30, "completion_tokens": 6},
        },
        "tts": {"chunks": [{"at_ms": 20, "bytes": 9600}]},
    } | parts


class Vendor:
    """Plays `default`, or for STT `by_language[code]`. A list plays in order, and repeats its last entry."""

    def __init__(self):
        self.default, self.by_language = turn(), {}
        # The language of each STT connection, and the path of every call.
        self.heard, self.calls, self._requests = [], [], []
        listener = socket.create_server(("127.0.0.1", 0))
        self.address = f"127.0.0.1:{listener.getsockname()[1]}"
        config = uvicorn.Config(
            simulator(self), log_level="critical", lifespan="off", timeout_graceful_shutdown=1
        )
        self._server = uvicorn.Server(config)
        self._thread = threading.Thread(target=self._server.run, args=([listener],), daemon=True)
        self._thread.start()

    def entry(self, connection):
        self.calls.append(connection.url.path)
        self._requests.append(connection)
        script = self.default
        if connection.scope["type"] == "websocket":
            query = parse_qs(connection.url.query)
            self.heard.append(next((value[0] for key, value in query.items() if "language" in key), None))
            script = self.by_language.get(self.heard[-1], script)
        if isinstance(script, list):
            script = script[min(self.calls.count(connection.url.path), len(script)) - 1]
        return msgspec.convert(script, Entry)

    def bodies(self, path):
        """The JSON that was posted there, in order."""
        return [asyncio.run(request.json()) for request in self._requests if request.url.path == path]

    def close(self):
        self._server.should_exit = True
        self._thread.join()
