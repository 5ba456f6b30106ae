import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from types import SimpleNamespace
from urllib.parse import parse_qsl, urlsplit

import pytest

from voice_eval_pipeline_tests.agents.conftest import _short_backoff
from voice_eval_pipeline_tests.agents.phone.conftest import agent_at, calls

__all__ = ["_short_backoff", "agent_at", "calls"]


class Web:
    """A server on loopback. Each route is a function of the request, and gives a body or (status, body)."""

    def __init__(self):
        self.routes, self.requests, self.url = {}, [], ""

    def seen(self, path):
        return [request for request in self.requests if request.path == path]

    def stage(self, **keys):
        return {"provider": "openai", "model": "m", "base_url": f"{self.url}/v1", "price": "free"} | keys

    def chat_suite(self, project, cases, *, agent=(), **sections):
        settings = {
            "protocol": "chat",
            "url": f"{self.url}/chat",
            "price": "free",
            "request": {"session": "{call_id}", "message": "{text}"},
            "reply": "text",
        }
        cases = [{"id": f"c{n}", "language": "en-IN"} | case for n, case in enumerate(cases)]
        path = project.suites / "support.yaml"
        path.write_text(json.dumps({"agent": settings | dict(agent), "cases": cases} | sections), "utf-8")
        return path


def streamed(text=None, tool=None):
    """An LLM's reply as server-sent events."""
    call = {"index": 0, "id": "t", "type": "function", "function": {"name": tool, "arguments": "{}"}}
    delta = {"content": text} | ({"tool_calls": [call]} if tool else {})
    return f"data: {json.dumps({'choices': [{'delta': delta, 'finish_reason': 'stop'}]})}\n\ndata: [DONE]\n\n"


@pytest.fixture
def web():
    served = Web()

    class Handler(BaseHTTPRequestHandler):
        protocol_version = "HTTP/1.1"

        def respond(self):
            url, body = urlsplit(self.path), self.rfile.read(int(self.headers.get("content-length", 0)))
            sent = json.loads(body) if self.headers.get("content-type") == "application/json" else None
            request = SimpleNamespace(
                path=url.path, query=dict(parse_qsl(url.query)), headers=self.headers, json=sent
            )
            served.requests.append(request)
            reply = served.routes.get(url.path, lambda _: (404, {}))(request)
            status, reply = reply if isinstance(reply, tuple) else (200, reply)
            kind = {bytes: "audio/wav", str: "text/event-stream"}.get(type(reply), "application/json")
            data = (
                reply
                if kind == "audio/wav"
                else (reply if isinstance(reply, str) else json.dumps(reply)).encode()
            )
            self.send_response(status)
            for header in (("content-type", kind), ("content-length", len(data)), ("location", "/elsewhere")):
                self.send_header(*header)
            self.end_headers()
            self.wfile.write(data)

        do_GET = do_POST = respond

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        served.url = f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, kwargs={"poll_interval": 0.02}, daemon=True).start()
        yield served
        server.shutdown()
