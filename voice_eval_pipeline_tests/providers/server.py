"""A loopback server that says exactly what a test scripts, and notes what it was sent."""

import asyncio
import base64
import json
import socket
import threading
from contextlib import suppress
from dataclasses import dataclass, field

import uvicorn
from starlette.requests import Request
from starlette.responses import JSONResponse
from starlette.websockets import WebSocket, WebSocketDisconnect

END_OF_AUDIO = ({"type": "flush"}, {"event": "end"}, {"type": "CloseStream"})
# Steps of a script: wait for the client's flush, and cut the connection.
FLUSH, DROP = object(), object()
# Bulbul has spoken all of one text.
FINAL = {"type": "event", "data": {"event_type": "final"}}


@dataclass
class Close:
    code: int = 1000
    reason: str = ""


@dataclass
class Received:
    """A step that waits until this many frames have come."""

    frames: int


@dataclass
class Stream:
    """An HTTP reply in steps: bytes, seconds to wait, or DROP."""

    media_type: str
    steps: list
    headers: dict = field(default_factory=dict)

    async def __call__(self, scope, receive, send):
        headers = {"content-type": self.media_type} | self.headers
        pairs = [(name.encode(), value.encode()) for name, value in headers.items()]
        await send({"type": "http.response.start", "status": 200, "headers": pairs})
        for step in self.steps:
            if step is DROP:
                return
            if isinstance(step, bytes):
                await send({"type": "http.response.body", "body": step, "more_body": True})
            else:
                await asyncio.sleep(step)
        await send({"type": "http.response.body"})


@dataclass
class Seen:
    path: str
    query: dict
    headers: dict
    port: int
    body: bytes = b""
    frames: list = field(default_factory=list)

    @property
    def flushed(self):
        return any(
            isinstance(frame, dict) and (frame in END_OF_AUDIO or frame.get("commit"))
            for frame in self.frames
        )


def refusal(status, code=None, message="no"):
    return JSONResponse({"error": {"message": message, "code": code}}, status)


def sse(*chunks):
    texts = (chunk if isinstance(chunk, str) else json.dumps(chunk, ensure_ascii=False) for chunk in chunks)
    return [f"data: {text}\n\n".encode() for text in texts]


def delta(content, finish_reason=None):
    return {"id": "req-1", "choices": [{"delta": {"content": content}, "finish_reason": finish_reason}]}


def spoken(audio):
    return {"type": "audio", "data": {"audio": base64.b64encode(audio).decode(), "request_id": "req-1"}}


class Server:
    """`reply` is an ASGI response, or a socket's list of steps. `by_path` wins over it."""

    def __init__(self):
        self.reset()
        listener = socket.create_server(("127.0.0.1", 0))
        self.url = f"http://127.0.0.1:{listener.getsockname()[1]}"
        config = uvicorn.Config(self, log_level="critical", lifespan="off", timeout_graceful_shutdown=0)
        self._server = uvicorn.Server(config)
        self._thread = threading.Thread(target=self._server.run, args=([listener],), daemon=True)
        self._thread.start()

    def reset(self):
        self.reply, self.by_path, self.seen, self.warm_ups = None, {}, [], 0

    def close(self):
        self._server.should_exit = True
        self._thread.join()

    async def __call__(self, scope, receive, send):
        if scope.get("method") == "HEAD":
            self.warm_ups += 1
            await JSONResponse({}, 404)(scope, receive, send)
            return
        peer = (Request if scope["type"] == "http" else WebSocket)(scope, receive, send)
        seen = Seen(peer.url.path, dict(peer.query_params), dict(peer.headers), peer.client.port)
        self.seen.append(seen)
        reply = self.by_path.get(seen.path, self.reply)
        if scope["type"] == "http":
            seen.body = await peer.body()
            await reply(scope, receive, send)
        elif isinstance(reply, list):
            await _converse(peer, reply, seen)
        else:
            await peer.send_denial_response(reply)


async def _converse(peer, steps, seen):
    await peer.accept()
    player = asyncio.create_task(_play(peer, steps, seen))
    while (message := await peer.receive())["type"] != "websocket.disconnect":
        seen.frames.append(message.get("bytes") or json.loads(message["text"]))
    player.cancel()


async def _play(peer, steps, seen):
    def waiting(step):
        return not seen.flushed if step is FLUSH else len(seen.frames) < step.frames

    with suppress(WebSocketDisconnect, RuntimeError):
        for step in steps:
            if step is FLUSH or isinstance(step, Received):
                while waiting(step):  # noqa: ASYNC110
                    await asyncio.sleep(0.002)
            elif isinstance(step, Close):
                await peer.close(step.code, step.reason)
            elif isinstance(step, float):
                await asyncio.sleep(step)
            else:
                await peer.send_text(step if isinstance(step, str) else json.dumps(step))
