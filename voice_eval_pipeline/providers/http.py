"""What every HTTP and WebSocket client here shares."""

import asyncio
import re
import ssl
from collections.abc import AsyncGenerator, AsyncIterator, Iterator
from contextlib import asynccontextmanager, contextmanager, suppress
from functools import cache
from typing import Any
from urllib.parse import urlsplit
from urllib.request import getproxies

import httpx
import msgspec

from voice_eval_pipeline.faults import Fault, Kind, refusal, too_large
from voice_eval_pipeline.providers.protocols import Call, Link
from voice_eval_pipeline.providers.transport import ARRIVED_AT, DirectTransport

MOST_REPLY_BYTES = 64 * 2**20
WARM_UP_SECONDS = 3


@cache
def tls_context() -> ssl.SSLContext:
    """One for the process, since loading the certificates takes tens of milliseconds."""
    return httpx.create_ssl_context()


def is_loopback(url: str) -> bool:
    return urlsplit(url).hostname in ("127.0.0.1", "localhost", "::1")


def http_client(url: str) -> httpx.AsyncClient:
    """The turn's deadline is the only time-out, and a connection is kept for as long as the server allows."""
    proxied = not is_loopback(url) and getproxies().keys() & {"http", "https", "all"}
    return httpx.AsyncClient(
        transport=None if proxied else DirectTransport(tls_context()),
        verify=tls_context(),
        timeout=None,
        limits=httpx.Limits(keepalive_expiry=None),
        # Compression would hold back the first bytes.
        headers={"accept-encoding": "identity"},
    )


async def warm_up(link: Link) -> None:
    """Open the connection with a request that costs nothing, so that no turn is timed with a handshake."""
    with suppress(httpx.HTTPError, TimeoutError):
        async with asyncio.timeout(WARM_UP_SECONDS):
            await link.http.head(link.url)


def bearer(link: Link) -> dict[str, str]:
    return {"authorization": f"Bearer {link.key}"} if link.key else {}


def note_request_id(call: Call, request_id: object) -> None:
    if isinstance(request_id, str) and re.fullmatch(r"[A-Za-z0-9_.:-]{1,100}", request_id):
        call.request_id = request_id


@asynccontextmanager
async def post(
    link: Link, path: str, call: Call, headers: dict[str, str], **body: Any
) -> AsyncIterator[httpx.Response]:
    """A streamed reply of bounded size. A refusal or a broken connection is raised as a Fault."""
    connected_anew = False

    async def trace(event: str, _: object) -> None:
        nonlocal connected_anew
        # A server that is slow to accept is slow, so a new connection's time stays with the call.
        connected_anew = connected_anew or event.startswith("connection.")
        if event == "http11.send_request_body.started" and not connected_anew:
            call.on_leaving()

    options = {"headers": headers | call.headers, "extensions": {"trace": trace}, **body}
    try:
        async with link.http.stream("POST", link.url + path, **options) as raw:
            # Bounded once it is decoded, since a server may compress although it was asked not to.
            reply = httpx.Response(raw.status_code, headers=raw.headers, stream=_Bounded(raw, call))
            reply.headers.pop("content-encoding", None)
            note_request_id(call, reply.headers.get("x-request-id"))
            if not reply.is_success:
                raise error_reply(reply.status_code, await reply.aread())
            yield reply
    except httpx.HTTPError as error:
        # The error's text can quote a header, and so the key.
        raise Fault(Kind.TRANSPORT, f"the connection failed ({type(error).__name__})") from None


async def stream_audio(
    link: Link, path: str, call: Call, headers: dict[str, str], body: dict[str, Any]
) -> AsyncGenerator[bytes, None]:
    async with post(link, path, call, headers, json=body) as reply:
        # Raw PCM has no signature, so an error page sent as a 200 would pass for sound.
        if re.match(r"text/|application/json", reply.headers.get("content-type", "")):
            raise error_reply(None, await reply.aread())
        async for chunk in reply.aiter_bytes():
            yield chunk


def error_reply(status: int | None, body: bytes | bytearray | str) -> Fault:
    """From an error body in Sarvam's, OpenAI's or Deepgram's shape, or in none."""
    try:
        document = msgspec.json.decode(body)
        error = document.get("error", document)
        # OpenAI gives this type to a missing key too, so it says less than the status does.
        vague = status and error.get("type") == "invalid_request_error"
        code = error.get("code") or error.get("err_code") or (None if vague else error.get("type"))
        detail = str(error.get("message") or error.get("err_msg") or error)
    except (ValueError, AttributeError, RecursionError):
        code, detail = None, body if isinstance(body, str) else body.decode(errors="replace")
    return refusal(status, code, detail)


@contextmanager
def parsing_message() -> Iterator[None]:
    """Around the reading of a vendor's message, so that one of another shape fails a turn and not the run."""
    try:
        yield
    except (ValueError, LookupError, TypeError, AttributeError, RecursionError, OverflowError):
        raise Fault(Kind.PROTOCOL, "the server sent a message that is not in its protocol") from None


class _Bounded(httpx.AsyncByteStream):
    def __init__(self, reply: httpx.Response, call: Call) -> None:
        self._reply, self._call = reply, call

    async def __aiter__(self) -> AsyncIterator[bytes]:
        size = 0
        async for chunk in self._reply.aiter_bytes():
            size += len(chunk)
            if size > MOST_REPLY_BYTES:
                raise too_large(f"{MOST_REPLY_BYTES // 2**20} MiB")
            self._call.arrived_at = self._reply.extensions["network_stream"].get_extra_info(ARRIVED_AT)
            yield chunk
