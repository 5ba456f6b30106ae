"""httpx on asyncio's own streams.

Its usual backend yields to the event loop before every read and write. Each yield waits behind all the other
turns, and under load that wait would be read as the vendor's latency.
"""

import asyncio
import socket
import ssl
import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import Any, SupportsIndex

import aiohappyeyeballs
import httpcore
import httpx

# A stream's extra info: when the bytes last read from it came off the socket, by `time.perf_counter`.
ARRIVED_AT = "arrived_at"


class DirectTransport(httpx.AsyncHTTPTransport):
    """Uses no proxy and no time-outs, and keeps a connection for as long as the server allows."""

    def __init__(self, tls: ssl.SSLContext) -> None:
        # httpx has no argument for the backend, and its pool is all that this class holds.
        self._pool = httpcore.AsyncConnectionPool(tls, network_backend=_Backend())


class _Backend(httpcore.AsyncNetworkBackend):
    async def connect_tcp(self, host: str, port: int, *_: Any, **__: Any) -> httpcore.AsyncNetworkStream:
        loop, reader = asyncio.get_running_loop(), _Reader()
        with _raised_as(httpcore.ConnectError):
            addresses = await loop.getaddrinfo(host, port, type=socket.SOCK_STREAM)
            # uvloop would wait out a dead IPv6 route before it tried IPv4.
            connected = await aiohappyeyeballs.start_connection(addresses, happy_eyeballs_delay=0.25)
            transport, protocol = await loop.create_connection(
                lambda: asyncio.StreamReaderProtocol(reader), sock=connected
            )
        return _Stream(reader, asyncio.StreamWriter(transport, protocol, reader, loop))


class _Reader(asyncio.StreamReader):
    fed_at = 0.0

    def feed_data(self, data: Iterable[SupportsIndex]) -> None:
        self.fed_at = time.perf_counter()
        super().feed_data(data)


class _Stream(httpcore.AsyncNetworkStream):
    def __init__(self, reader: _Reader, writer: asyncio.StreamWriter) -> None:
        self._reader, self._writer = reader, writer
        self._read_arrived_at: float | None = None

    async def read(self, max_bytes: int, *_: Any, **__: Any) -> bytes:
        with _raised_as(httpcore.ReadError):
            data = await self._reader.read(max_bytes)
        self._read_arrived_at = self._reader.fed_at if data else None
        return data

    async def write(self, buffer: bytes, *_: Any, **__: Any) -> None:
        if buffer:
            with _raised_as(httpcore.WriteError):
                self._writer.write(buffer)
                await self._writer.drain()

    async def aclose(self) -> None:
        self._writer.transport.abort()

    async def start_tls(
        self, ssl_context: ssl.SSLContext, server_hostname: str | None = None, *_: Any, **__: Any
    ) -> httpcore.AsyncNetworkStream:
        with _raised_as(httpcore.ConnectError):
            await self._writer.start_tls(ssl_context, server_hostname=server_hostname)
        return self

    def get_extra_info(self, info: str) -> Any:
        # Asked of an idle connection, to learn whether the server has closed it.
        if info == "is_readable":
            return self._reader.at_eof() or self._writer.is_closing()
        return self._read_arrived_at if info == ARRIVED_AT else self._writer.get_extra_info(info)


@contextmanager
def _raised_as(kind: type[Exception]) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise kind from error
