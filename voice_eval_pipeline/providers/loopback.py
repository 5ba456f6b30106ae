"""A server on loopback in a process of its own, so that its work never delays the measuring process."""

import os
import socket
import subprocess
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TypeVar

import msgspec
from starlette.types import ASGIApp

from voice_eval_pipeline.errors import VoiceEvalError

Settings = TypeVar("Settings")


@contextmanager
def child_server(module: str, settings: object) -> Iterator[str]:
    """Runs a module that calls `serve`, and yields its URL once it is ready."""
    # In a session of its own, Ctrl-C reaches only the parent, which then ends the child in good order.
    with subprocess.Popen(
        [sys.executable, "-P", "-m", module],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        start_new_session=True,
    ) as child:
        assert child.stdin and child.stdout
        try:
            child.stdin.write(msgspec.json.encode(settings) + b"\n")
            child.stdin.flush()
            answer = child.stdout.readline().decode().strip()
            if not answer.startswith("http://"):
                raise VoiceEvalError(answer or f"{module} ended before it was ready; its error is above")
            yield answer
        finally:
            child.kill()


def serve(build_app: Callable[[Settings], ASGIApp]) -> None:
    """The child's side: builds an ASGI app from the parent's settings, and serves while the parent lives."""
    import uvicorn

    settings = msgspec.json.decode(sys.stdin.buffer.readline())
    threading.Thread(target=_exit_with_parent, daemon=True).start()
    # Standard output carries the one line of the answer; whatever libraries print goes to standard error.
    with os.fdopen(os.dup(sys.stdout.fileno()), "w") as answer:
        os.dup2(sys.stderr.fileno(), sys.stdout.fileno())
        try:
            app = build_app(settings)
        except VoiceEvalError as error:
            print(" ".join(str(error).split()), file=answer)
            return
        listener = socket.create_server(("127.0.0.1", 0), backlog=2048)
        listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        config = uvicorn.Config(app, log_level="error", lifespan="off", timeout_keep_alive=3600)
        config.load()
        print(f"http://127.0.0.1:{listener.getsockname()[1]}", file=answer)
    uvicorn.Server(config).run([listener])


def _exit_with_parent() -> None:
    """The pipe closes however the parent dies."""
    os.read(sys.stdin.fileno(), 1)
    os._exit(0)
