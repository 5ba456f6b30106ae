"""Dagster's UI, which refuses requests that another site's page could have made.

The UI has no login and can spend money. Binding to loopback is not enough: a page in the user's browser can
send requests to this machine, or point a name of its own at it.
"""

import os
import pkgutil
import runpy
import sys
from collections.abc import Collection, Sequence
from typing import Any
from unittest.mock import patch
from urllib.parse import urlsplit

import uvicorn
from starlette.datastructures import Headers
from starlette.responses import PlainTextResponse
from starlette.types import ASGIApp, Receive, Scope, Send
from starlette.websockets import WebSocketClose

HOSTS_VARIABLE = "VOICE_EVAL_UI_HOSTS"
_REFUSAL = f"This request is for another host, or from another site. Name a proxy's host in {HOSTS_VARIABLE}."


def run_dagster_dev(options: Sequence[str]) -> None:
    """Runs `dagster dev` in this process, with this module as its webserver.

    Dagster has no option for middleware, so the command that starts the webserver is swapped. If a release of
    Dagster moves that function, this raises, and no unguarded UI starts.
    """
    starter = "dagster._cli.dev.open_ipc_subprocess"
    open_ipc_subprocess = pkgutil.resolve_name(starter)

    def start(command: Sequence[str], **options: Any) -> object:
        return open_ipc_subprocess(
            [__name__ if each == "dagster_webserver" else each for each in command], **options
        )

    sys.argv = ["dagster", "dev", *options]
    with patch(starter, start):
        runpy.run_module("dagster", run_name="__main__")


def guarded(app: ASGIApp) -> ASGIApp:
    """The app, answering only under this machine's names and those in `VOICE_EVAL_UI_HOSTS`."""
    named = os.environ.get(HOSTS_VARIABLE, "").replace(",", " ").split()
    hosts = {"127.0.0.1", "localhost", "::1", *map(_host_name, named)} - {""}

    async def guard(scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] == "lifespan" or _is_allowed(Headers(scope=scope), scope["path"], hosts):
            await app(scope, receive, send)
        else:
            refusal = WebSocketClose() if scope["type"] == "websocket" else PlainTextResponse(_REFUSAL, 400)
            await refusal(scope, receive, send)

    return guard


def _is_allowed(headers: Headers, path: str, hosts: Collection[str]) -> bool:
    host = headers.get("host", "")
    if not all(_host_name(each) in hosts for each in (host, headers.get("origin", host))):
        return False
    # A link or an image sends no origin, and Dagster takes a mutation from the address of a GET.
    return headers.get("sec-fetch-site") != "cross-site" or "graphql" not in path


def _host_name(address: str) -> str:
    """The name in a URL or in `name:port`, or "" if there is none."""
    try:
        return urlsplit(address if "://" in address else f"//{address}").hostname or ""
    except ValueError:
        return ""


if __name__ == "__main__":
    serve = uvicorn.run
    with patch("uvicorn.run", lambda app, **options: serve(guarded(app), **options)):
        runpy.run_module("dagster_webserver", run_name="__main__")
