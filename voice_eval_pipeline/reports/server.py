"""The data folder's reports, served on loopback so that alerts and the UI can link to them."""

import os
import re
import socket
import threading
from datetime import UTC, datetime
from mimetypes import guess_type
from pathlib import Path
from urllib.parse import quote, urlsplit

import uvicorn
from starlette.applications import Starlette
from starlette.middleware import Middleware
from starlette.middleware.trustedhost import TrustedHostMiddleware
from starlette.requests import Request
from starlette.responses import FileResponse, HTMLResponse, PlainTextResponse, Response
from starlette.routing import Route

from voice_eval_pipeline.reports.pages.overview import render_overview
from voice_eval_pipeline.store.files import Location
from voice_eval_pipeline.store.workspace import Workspace
from voice_eval_pipeline.suite.file import RESERVED_KEYS

URL_VARIABLE = "VOICE_EVAL_REPORTS_URL"
DEFAULT_PORT = 3100

# No part starts with a dot, so none leads upwards.
_SERVED = re.compile(r"(?P<suite>[a-z0-9_-]+)/(latest|trends|batches/[\w-]+/artifacts)(/\w[\w.-]*)+")
# The overview and `latest` change under one address.
_HEADERS = {"Cache-Control": "no-store", "X-Content-Type-Options": "nosniff"}


def link(root: Location, path: Location) -> str:
    """The address of a file in the data folder."""
    base = os.environ.get(URL_VARIABLE, "").strip() or f"http://127.0.0.1:{DEFAULT_PORT}"
    return f"{base.rstrip('/')}/{quote('/'.join(path.parts[len(root.parts) :]))}"


def serve_reports(root: Location, listener: socket.socket) -> uvicorn.Server:
    """Serves the overview and the reports in a thread, until the process ends."""

    def overview(_: Request) -> Response:
        return HTMLResponse(render_overview(Workspace(root), datetime.now(UTC)), headers=_HEADERS)

    def respond(request: Request) -> Response:
        name = request.path_params["name"]
        served = _SERVED.fullmatch(name)
        if not served or served["suite"] in RESERVED_KEYS or not _is_plain_file(root, name):
            return PlainTextResponse("There is no such report. It may have been pruned.", 404)
        path = root / name
        if isinstance(path, Path):
            return FileResponse(path, headers=_HEADERS)
        return Response(path.read_bytes(), headers=_HEADERS, media_type=guess_type(name)[0] or "text/plain")

    # Otherwise any web page could read the reports, by pointing a name of its own at this machine.
    hosts = ["127.0.0.1", "localhost", urlsplit(os.environ.get(URL_VARIABLE, "")).hostname or "localhost"]
    app = Starlette(
        routes=[Route("/", overview), Route("/{name:path}", respond)],
        middleware=[Middleware(TrustedHostMiddleware, allowed_hosts=hosts)],
    )
    server = uvicorn.Server(uvicorn.Config(app, log_level="error", lifespan="off", loop="asyncio"))
    threading.Thread(target=server.run, args=([listener],), daemon=True).start()
    return server


def _is_plain_file(root: Location, name: str) -> bool:
    path = root / name
    # A symbolic link might lead into `private`.
    return path.is_file() and not (isinstance(path, Path) and path.resolve() != path)
