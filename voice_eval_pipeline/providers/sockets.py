"""A WebSocket whose every failure is a Fault, and streaming STT and TTS over one."""

import asyncio
import re
from abc import ABC, abstractmethod
from collections import deque
from collections.abc import AsyncGenerator, AsyncIterator, Callable, Mapping
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from dataclasses import dataclass
from functools import lru_cache
from typing import ClassVar, NamedTuple
from urllib.parse import urlencode

from websockets.asyncio import client
from websockets.asyncio.client import ClientConnection
from websockets.exceptions import ConnectionClosed, InvalidStatus
from websockets.protocol import State

from voice_eval_pipeline.faults import Fault, closure, ended_early, model_forbidden, too_large
from voice_eval_pipeline.providers.http import MAX_REPLY_BYTES, error_reply, note_request_id
from voice_eval_pipeline.providers.protocols import Link, Signal, StageRequest, SttStream, Voice
from voice_eval_pipeline.providers.stages import SttFields, TtsFields
from voice_eval_pipeline.providers.transport import connection_faults, last_arrival, proxy_for, tls_context

MAX_MESSAGE_BYTES = 4 * 2**20
# A server may refuse with a close frame and keep the TCP connection; sending then blocks for this long.
CLOSE_SECONDS = 1
# The second is a close frame without a code.
NORMAL_CLOSES = (1000, 1005)
NO_CLOSE_FRAME, TOO_LARGE = 1006, 1009
# A voice waits, idle, for as long as the caller speaks.
PING_SECONDS = 10

Reader = Callable[[bytes], list[Signal]]
# Finding it reads the whole environment, which is too slow for every turn.
_proxy_for = lru_cache(proxy_for)


def socket_url(link: Link, path: str, query: Mapping[str, object]) -> str:
    """The WebSocket's address, with its query. A value of None is left out."""
    origin = re.sub(r"^\w+", lambda scheme: scheme[0].lower().replace("http", "ws"), link.url)
    stated = {
        name: str(value).lower() if isinstance(value, bool) else value
        for name, value in query.items()
        if value is not None
    }
    return f"{origin}{path}?{urlencode(stated)}"


@asynccontextmanager
async def connect(url: str, headers: Mapping[str, str]) -> AsyncIterator[ClientConnection]:
    proxy = _proxy_for(url.partition("?")[0])
    proxy_tls = {"proxy_ssl": tls_context()} if proxy and proxy.startswith("https") else {}
    with connection_faults(sent=False):
        try:
            socket = await _Connect(
                url,
                additional_headers=headers,
                ssl=tls_context() if url.startswith("wss") else None,
                proxy=proxy,
                compression=None,
                create_connection=_Timed,
                open_timeout=None,
                ping_interval=None,
                close_timeout=CLOSE_SECONDS,
                max_size=MAX_MESSAGE_BYTES,
                **proxy_tls,  # type: ignore[arg-type]
            )
        except InvalidStatus as refused:
            reply = refused.response
            wait = next(iter(reply.headers.get_all("retry-after")), "")
            raise error_reply(reply.status_code, reply.body, wait) from None
    try:
        yield socket
    finally:
        with suppress(Fault), connection_faults():
            await socket.close()


class _Timed(ClientConnection):
    arrived_at = 0.0

    def data_received(self, data: bytes) -> None:
        self.arrived_at = last_arrival(self.transport)
        super().data_received(data)


def arrived_at(socket: ClientConnection) -> float:
    """When the newest message came, by `time.perf_counter`. Unread ones came no later."""
    assert isinstance(socket, _Timed)
    return socket.arrived_at


class _Connect(client.connect):
    def process_redirect(self, exc: Exception) -> Exception | str:
        """Never followed: the key and the audio go only where the suite says."""
        return exc


async def send(socket: ClientConnection, frame: bytes | str, *, text: bool = True) -> None:
    protocol, transport = socket.protocol, socket.transport
    # With nothing to wait for, this takes half the time of `socket.send`. Each call sends 50 frames a second.
    if protocol.state is State.OPEN and not (transport.is_closing() or transport.get_write_buffer_size()):
        data = frame.encode() if isinstance(frame, str) else frame
        (protocol.send_text if text else protocol.send_binary)(data)
        transport.write(b"".join(protocol.data_to_send()))
        return
    try:
        await socket.send(frame, text=text)
    except ConnectionClosed:
        # The reason is in what is still to be received.
        raise closure(NO_CLOSE_FRAME, "") from None


async def receive(socket: ClientConnection) -> bytes | None:
    """The next message, or None once the server has closed normally."""
    try:
        return await socket.recv(decode=False)
    except ConnectionClosed as closed:
        if closed.sent and closed.sent.code == TOO_LARGE and not closed.rcvd_then_sent:
            raise too_large(f"{MAX_MESSAGE_BYTES // 2**20} MiB in one message") from None
        if closed.rcvd is None:
            raise closure(NO_CLOSE_FRAME, "") from None
        raise_if_refused(socket)
        return None


def raise_if_refused(socket: ClientConnection) -> None:
    close = socket.protocol.close_rcvd
    if close and close.code not in NORMAL_CLOSES:
        raise closure(int(close.code), close.reason)


@dataclass
class SocketRecognizer(ABC):
    """A provider supplies its address, its frames and a reader for replies."""

    settings: SttFields
    link: Link
    streams = True
    confirms_end = True
    path: ClassVar[str]
    flush_frame: ClassVar[str]
    binary_audio: ClassVar[bool] = False
    forbidden_means_model: ClassVar[bool] = False

    @abstractmethod
    def query(self, language: str) -> Mapping[str, object]: ...

    @abstractmethod
    def headers(self) -> dict[str, str]: ...

    @abstractmethod
    def encode(self, pcm: bytes) -> bytes: ...

    @abstractmethod
    def reader(self, request: StageRequest) -> Reader:
        """Turns one connection's messages into signals, and raises a Fault for an error message."""

    @asynccontextmanager
    async def open(self, request: StageRequest) -> AsyncIterator[SttStream]:
        url = socket_url(self.link, self.path, self.query(request.language))
        async with AsyncExitStack() as stack:
            try:
                socket = await stack.enter_async_context(connect(url, self.headers() | request.headers))
            except Fault as fault:
                if (
                    self.forbidden_means_model
                    and fault.status_code == 403
                    and "key" not in fault.body.lower()
                ):
                    raise model_forbidden(fault.detail) from None
                raise
            yield _Stream(socket, self, self.reader(request), request)


@dataclass
class _Stream:
    socket: ClientConnection
    provider: SocketRecognizer
    read: Reader
    request: StageRequest

    async def send(self, frame: bytes) -> None:
        await send(self.socket, frame, text=not self.provider.binary_audio)

    async def flush(self) -> None:
        await send(self.socket, self.provider.flush_frame)

    async def receive(self) -> list[Signal]:
        message = await receive(self.socket)
        self.request.arrived_at = arrived_at(self.socket)
        return [Signal("closed")] if message is None else self.read(message)

    def raise_if_refused(self) -> None:
        raise_if_refused(self.socket)


class VoiceMessage(NamedTuple):
    audio: bytes
    ends_text: bool
    request_id: object


_Arrivals = asyncio.Queue[tuple[VoiceMessage, float] | Fault]


@dataclass
class SocketSynthesizer(ABC):
    """TTS on one socket for a whole turn, which answers texts in the order in which it was sent them."""

    settings: TtsFields
    link: Link
    path: ClassVar[str]
    ping_frame: ClassVar[str]

    @abstractmethod
    def query(self) -> Mapping[str, object]: ...

    @abstractmethod
    def headers(self) -> dict[str, str]: ...

    @abstractmethod
    def configure(self, language: str) -> bytes: ...

    @abstractmethod
    def encode(self, text: str) -> list[bytes]:
        """The frames that have this text spoken now."""

    @abstractmethod
    def read(self, frame: bytes) -> VoiceMessage:
        """Raises a Fault for an error message."""

    @asynccontextmanager
    async def open(self, request: StageRequest) -> AsyncIterator[Voice]:
        url = socket_url(self.link, self.path, self.query())
        async with connect(url, self.headers() | request.headers) as socket:
            voice = _Voice(socket, self)
            await voice.send([], request.language)
            chores = [asyncio.create_task(chore) for chore in (voice.listen(), voice.keep_open())]
            try:
                yield voice
            finally:
                for chore in chores:
                    chore.cancel()


class _Voice:
    def __init__(self, socket: ClientConnection, provider: SocketSynthesizer) -> None:
        self._socket, self._provider, self._sending = socket, provider, asyncio.Lock()
        self._language = ""
        # For each text that is still owed its audio, oldest first: what has come, and when.
        self._owed: deque[_Arrivals] = deque()
        self._fault: Fault | None = None

    async def speak(self, text: str, request: StageRequest) -> AsyncGenerator[bytes, None]:
        if self._fault:
            raise self._fault
        arrivals: _Arrivals = asyncio.Queue()
        self._owed.append(arrivals)
        frames = self._provider.encode(text)
        request.on_leaving()
        await self.send(frames, request.language)
        while not isinstance(arrival := await arrivals.get(), Fault):
            message, request.arrived_at = arrival
            note_request_id(request, message.request_id)
            if message.audio:
                yield message.audio
            if message.ends_text:
                return
        raise arrival

    async def send(self, frames: list[bytes], language: str) -> None:
        # The language may be known only once the caller has been heard.
        if language != self._language:
            self._language, frames = language, [self._provider.configure(language), *frames]
        # If sending fails, `listen` meets the real cause and passes it on.
        with suppress(Fault):
            async with self._sending:
                for frame in frames:
                    await send(self._socket, frame)

    async def listen(self) -> None:
        size = 0
        try:
            while (frame := await receive(self._socket)) is not None:
                came_at, message = arrived_at(self._socket), self._provider.read(frame)
                if (size := size + len(frame)) > MAX_REPLY_BYTES:
                    raise too_large(f"{MAX_REPLY_BYTES // 2**20} MiB")
                if self._owed:
                    arrivals = self._owed.popleft() if message.ends_text else self._owed[0]
                    arrivals.put_nowait((message, came_at))
            raise ended_early()
        except Fault as fault:
            self._fault = fault
            for arrivals in self._owed:
                arrivals.put_nowait(fault)

    async def keep_open(self) -> None:
        while True:
            await asyncio.sleep(PING_SECONDS)
            await self.send([self._provider.ping_frame.encode()], self._language)
