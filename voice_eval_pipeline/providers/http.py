"""A request and its streamed reply, and the reading of what vendors send."""

import asyncio
import re
from abc import ABC, abstractmethod
from collections.abc import AsyncGenerator, AsyncIterator, Awaitable, Callable, Mapping
from contextlib import AbstractAsyncContextManager, asynccontextmanager, nullcontext, suppress
from dataclasses import dataclass
from functools import lru_cache
from typing import Self, TypeVar

import httpcore
import httpx
import msgspec

from voice_eval_pipeline.audio.decoding import wav_header
from voice_eval_pipeline.faults import Fault, Kind, refusal, seconds_to_wait, too_large
from voice_eval_pipeline.languages import resolve_language
from voice_eval_pipeline.providers.protocols import Link, Signal, StageRequest
from voice_eval_pipeline.providers.stages import SttFields, TtsFields
from voice_eval_pipeline.providers.transport import ARRIVED_AT, connection_faults

MAX_REPLY_BYTES = 64 * 2**20
WARM_UP_SECONDS = 3
# Compression would hold back the first bytes.
HEADERS = {"user-agent": "voice-eval", "accept": "*/*", "accept-encoding": "identity"}

Message = TypeVar("Message")


def bearer(link: Link) -> dict[str, str]:
    return {"authorization": f"Bearer {link.key}"} if link.key else {}


def note_request_id(request: StageRequest, request_id: object) -> None:
    if isinstance(request_id, str) and re.fullmatch(r"[A-Za-z0-9_.:-]{1,100}", request_id):
        request.request_id = request_id


def note_language(request: StageRequest, language: object) -> None:
    if isinstance(language, str):
        with suppress(ValueError):
            request.detected_language = resolve_language(language[:20])


def parse(data: bytes | str, shape: type[Message]) -> Message:
    """Decodes a JSON message. One of another shape is a Fault, which fails its turn and not the run."""
    try:
        return msgspec.json.decode(data, type=shape, strict=False)
    except (ValueError, RecursionError):
        raise Fault(Kind.PROTOCOL, "the server sent a message that is not in its protocol") from None


def error_reply(status: int | None, body: bytes | bytearray | str, retry_after: str = "") -> Fault:
    """The Fault for an error body in Sarvam's, OpenAI's, Google's or Deepgram's shape, or in none."""
    text = body if isinstance(body, str) else body.decode(errors="replace")
    try:
        document = msgspec.json.decode(body)
        error = document.get("error", document)
        # OpenAI gives this type to a missing key too, so it says less than the status does.
        vague = status and error.get("type") == "invalid_request_error"
        code = error.get("code") or error.get("err_code") or (None if vague else error.get("type"))
        detail = str(error.get("message") or error.get("err_msg") or error)
    except (ValueError, AttributeError, RecursionError):
        code, detail = None, text
    fault = refusal(status, "invalid_api_key" if '"API_KEY_INVALID"' in text else code, detail)
    fault.body, fault.retry_after_seconds = text, seconds_to_wait(retry_after)
    # Any other server error may have come after the work was done, as a gateway's time-out does.
    fault.turned_away = status is not None and (status < 500 or status == 503)
    return fault


async def warm_up(link: Link) -> None:
    """Open the connection with a request that costs nothing, so that no turn is timed with a handshake."""
    with suppress(Fault, TimeoutError):
        async with asyncio.timeout(WARM_UP_SECONDS):
            with connection_faults():
                url, headers = _target(link.url)
                await link.http.request("HEAD", url, headers=list(headers.items()))


@asynccontextmanager
async def post(
    link: Link,
    path: str,
    request: StageRequest,
    headers: dict[str, str],
    *,
    json: object = None,
    form: Mapping[str, str] | None = None,
    wav: bytes | None = None,
) -> AsyncIterator[httpx.Response]:
    """A streamed reply of bounded size. A refusal or a broken connection is raised as a Fault."""
    connected_anew = sent = False
    # Many servers close an idle connection after 5 s. Opening it again is not counted as their latency.
    was_open = any(connection.is_idle() for connection in link.http.connections)

    async def trace(event: str, facts: dict[str, httpcore.Request]) -> None:
        nonlocal connected_anew, sent
        # A server that is slow to accept is slow, so a first connection's time stays with the request.
        connected_anew = connected_anew or event.endswith(".connect_tcp.started")
        if event == "http11.receive_response_headers.started" and facts["request"].method == b"POST":
            sent = True
            if was_open or not connected_anew:
                request.on_leaving()

    try:
        with connection_faults():
            url, usual = _target(link.url + path)
            kind, body = _multipart(form, wav) if wav else ("application/json", msgspec.json.encode(json))
            headers = (
                usual | {"content-type": kind, "content-length": str(len(body))} | headers | request.headers
            )
            outgoing = httpcore.Request("POST", url, headers=list(headers.items()), content=body)
            outgoing.extensions["trace"] = trace
            raw = await link.http.handle_async_request(outgoing)
    except Fault as fault:
        fault.sent = sent
        raise
    try:
        reply = httpx.Response(raw.status, headers=raw.headers, content=_bounded(raw, request))
        reply.headers.pop("content-encoding", None)
        note_request_id(request, reply.headers.get("x-request-id"))
        if not reply.is_success:
            raise error_reply(raw.status, await reply.aread(), reply.headers.get("retry-after", ""))
        yield reply
    finally:
        await raw.aclose()


@lru_cache
def _target(typed: str) -> tuple[httpcore.URL, dict[str, str]]:
    url = httpx.URL(typed)
    return httpcore.URL(str(url)), {"host": url.netloc.decode()} | HEADERS


def _multipart(form: Mapping[str, str] | None, wav: bytes) -> tuple[str, bytes]:
    built = httpx.Request("POST", "/", data=form, files={"file": ("clip.wav", wav, "audio/wav")})
    return built.headers["content-type"], built.read()


async def _bounded(raw: httpcore.Response, request: StageRequest) -> AsyncIterator[bytes]:
    size, chunks = 0, raw.aiter_stream()
    with connection_faults():
        # A server may compress although it was asked not to, and the bound is on what that grows to.
        if any(name.lower() == b"content-encoding" for name, _ in raw.headers):
            chunks = httpx.Response(raw.status, headers=raw.headers, content=chunks).aiter_bytes()
        async for chunk in chunks:
            size += len(chunk)
            if size > MAX_REPLY_BYTES:
                raise too_large(f"{MAX_REPLY_BYTES // 2**20} MiB")
            request.arrived_at = raw.extensions["network_stream"].get_extra_info(ARRIVED_AT)
            yield chunk


@dataclass(frozen=True)
class HttpVoice:
    """TTS that makes one request for each piece of a reply. A provider adds `speak`."""

    settings: TtsFields
    link: Link

    def open(self, request: StageRequest) -> AbstractAsyncContextManager[Self]:
        return nullcontext(self)

    async def stream_audio(
        self, path: str, request: StageRequest, headers: dict[str, str], body: Mapping[str, object]
    ) -> AsyncGenerator[bytes, None]:
        async with post(self.link, path, request, headers, json=body) as reply:
            # Raw PCM has no signature, so an error page sent as a 200 would pass for sound.
            if re.match(r"text/|application/json", reply.headers.get("content-type", "")):
                raise error_reply(None, await reply.aread())
            async for chunk in reply.aiter_raw():
                yield chunk


@dataclass
class UploadRecognizer(ABC):
    """STT that takes the whole clip in one request."""

    settings: SttFields
    link: Link
    streams = False
    confirms_end = True

    @abstractmethod
    async def transcribe(self, wav: bytes, request: StageRequest) -> str: ...

    def encode(self, pcm: bytes) -> bytes:
        return pcm

    def open(self, request: StageRequest) -> AbstractAsyncContextManager["Upload"]:
        return nullcontext(Upload(self._transcribe_pcm, request))

    def _transcribe_pcm(self, pcm: bytes, request: StageRequest) -> Awaitable[str]:
        return self.transcribe(wav_header(self.settings.sample_rate, len(pcm)) + pcm, request)


class Upload:
    """Gathers the clip, and has it transcribed on the flush."""

    def __init__(
        self, transcribe: Callable[[bytes, StageRequest], Awaitable[str]], request: StageRequest
    ) -> None:
        self._transcribe, self._request, self._pcm, self._flushed = transcribe, request, b"", asyncio.Event()

    async def send(self, frame: bytes) -> None:
        self._pcm += frame

    async def flush(self) -> None:
        self._flushed.set()

    async def receive(self) -> list[Signal]:
        await self._flushed.wait()
        text = await self._transcribe(self._pcm, self._request)
        return [Signal("transcript", text.strip()), Signal("finished")]

    def raise_if_refused(self) -> None:
        """An HTTP refusal is never silent."""
