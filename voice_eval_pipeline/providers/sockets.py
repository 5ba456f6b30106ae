"""Streaming STT over a WebSocket. A provider supplies its address, its frames and a reader for replies."""

import re
from abc import ABC, abstractmethod
from collections.abc import AsyncIterator, Callable, Mapping
from contextlib import asynccontextmanager
from typing import Any, ClassVar
from urllib.parse import urlencode

import msgspec
from websockets.asyncio.client import ClientConnection, connect
from websockets.exceptions import ConnectionClosed, InvalidStatus, WebSocketException

from voice_eval_pipeline.faults import Fault, Kind, closure, too_large
from voice_eval_pipeline.providers.http import error_reply, is_loopback, parsing_message, tls_context
from voice_eval_pipeline.providers.protocols import Call, Link, Signal, SttStream
from voice_eval_pipeline.providers.settings import Stt

MOST_MESSAGE_BYTES = 4 * 2**20
# A server may refuse with a close frame and keep the TCP connection; sending then blocks for this long.
CLOSE_SECONDS = 1
# The second is a close frame without a code.
NORMAL_CLOSES = (1000, 1005)
NO_CLOSE_FRAME, TOO_LARGE = 1006, 1009

Reader = Callable[[dict[str, Any]], list[Signal]]


class SocketRecognizer(ABC):
    streams = True
    confirms_end: bool
    path: ClassVar[str]
    flush_frame: ClassVar[str]
    binary_audio: ClassVar[bool] = False

    def __init__(self, settings: Stt, link: Link) -> None:
        self.settings, self.link = settings, link

    @abstractmethod
    def query(self, language: str) -> Mapping[str, object]:
        """A value of None is left out."""

    @abstractmethod
    def headers(self) -> dict[str, str]: ...

    @abstractmethod
    def encode(self, pcm: bytes) -> bytes: ...

    @abstractmethod
    def reader(self, call: Call) -> Reader:
        """Turns one connection's messages into signals, and raises a Fault for an error message."""

    @asynccontextmanager
    async def open(self, call: Call) -> AsyncIterator[SttStream]:
        query = {
            name: str(value).lower() if isinstance(value, bool) else value
            for name, value in self.query(call.language).items()
            if value is not None
        }
        origin = re.sub(r"^\w+", lambda scheme: scheme[0].lower().replace("http", "ws"), self.link.url)
        try:
            socket = await _Connect(
                f"{origin}{self.path}?{urlencode(query)}",
                additional_headers=self.headers() | call.headers,
                ssl=tls_context() if origin.startswith("wss") else None,
                proxy=None if is_loopback(origin) else True,
                compression=None,
                open_timeout=None,
                ping_interval=None,
                close_timeout=CLOSE_SECONDS,
                max_size=MOST_MESSAGE_BYTES,
            )
        except InvalidStatus as refused:
            raise error_reply(refused.response.status_code, refused.response.body) from None
        except (OSError, EOFError, WebSocketException) as error:
            raise Fault(Kind.TRANSPORT, f"the connection failed ({type(error).__name__})") from None
        try:
            yield _Stream(socket, self, self.reader(call))
        finally:
            await socket.close()


class _Connect(connect):
    def process_redirect(self, exc: Exception) -> Exception | str:
        """Never followed: the key and the audio go only where the suite says."""
        return exc


class _Stream:
    def __init__(self, socket: ClientConnection, provider: SocketRecognizer, read: Reader) -> None:
        self._socket, self._provider, self._read = socket, provider, read

    async def send(self, frame: bytes) -> None:
        await self._send(frame, text=not self._provider.binary_audio)

    async def flush(self) -> None:
        await self._send(self._provider.flush_frame, text=True)

    async def receive(self) -> list[Signal]:
        try:
            message = await self._socket.recv(decode=False)
        except ConnectionClosed as closed:
            if closed.sent and closed.sent.code == TOO_LARGE and not closed.rcvd_then_sent:
                raise too_large(f"{MOST_MESSAGE_BYTES // 2**20} MiB in one message") from None
            if closed.rcvd is None:
                raise closure(NO_CLOSE_FRAME, "") from None
            self.raise_if_refused()
            return [Signal("closed")]
        with parsing_message():
            return self._read(msgspec.json.decode(message, type=dict[str, Any]))

    def raise_if_refused(self) -> None:
        close = self._socket.protocol.close_rcvd
        if close and close.code not in NORMAL_CLOSES:
            raise closure(int(close.code), close.reason)

    async def _send(self, frame: bytes | str, *, text: bool) -> None:
        try:
            await self._socket.send(frame, text=text)
        except ConnectionClosed:
            # The reason is in what is still to be received.
            raise closure(NO_CLOSE_FRAME, "") from None
