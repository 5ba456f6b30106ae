"""HTTP connections on asyncio's own streams, and the certificates and proxies that sockets use too.

httpx's usual backend yields to the event loop before every read and write. Each yield waits behind all the
other turns, and under load that wait would be read as the vendor's latency.
"""

import asyncio
import socket
import ssl
import struct
import sys
import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from functools import cache
from typing import SupportsIndex
from urllib.parse import urlsplit
from urllib.request import getproxies, proxy_bypass

import aiohappyeyeballs
import httpcore
import httpx

from voice_eval_pipeline.errors import InvalidInput
from voice_eval_pipeline.faults import Fault, Kind

# A stream's extra info: when the bytes last read from it came off the socket, by `time.perf_counter`.
ARRIVED_AT = "arrived_at"
# Where Linux's `tcp_info` has `tcpi_last_data_recv`, and the clock whose ticks that is counted in.
_SINCE_LAST_DATA = struct.Struct("52xI")
_CLOCK_MONOTONIC_COARSE = 6


def last_arrival(transport: asyncio.BaseTransport) -> float:
    """When the connection last received data, by `time.perf_counter`. Never too early.

    Linux knows how long ago that was, to within a tick, so a busy loop does not make a vendor look slow.
    """
    if sys.platform == "linux":
        with suppress(OSError, AttributeError, struct.error):
            connection = transport.get_extra_info("socket")
            info = connection.getsockopt(socket.IPPROTO_TCP, socket.TCP_INFO, _SINCE_LAST_DATA.size)
            waited = float(_SINCE_LAST_DATA.unpack(info)[0]) / 1000 - time.clock_getres(
                _CLOCK_MONOTONIC_COARSE
            )
            return time.perf_counter() - max(0.0, waited)
    return time.perf_counter()


@cache
def tls_context() -> ssl.SSLContext:
    """One for the process, since loading the certificates takes tens of milliseconds."""
    try:
        return httpx.create_ssl_context()
    except OSError:
        raise InvalidInput("SSL_CERT_FILE", "must name a file of PEM certificates") from None


def is_loopback(url: str) -> bool:
    return urlsplit(url).hostname in ("127.0.0.1", "localhost", "::1")


def proxy_for(url: str) -> str | None:
    """The proxy that the usual variables name for this URL. Loopback never goes through one."""
    parts = urlsplit(url)
    if is_loopback(url) or proxy_bypass(parts.netloc):
        return None
    proxies = getproxies()
    for scheme in (parts.scheme, parts.scheme.replace("ws", "http"), "all"):
        if typed := proxies.get(scheme):
            proxy = typed if "://" in typed else f"http://{typed}"
            try:
                httpx.Proxy(proxy)
            except (ValueError, httpx.InvalidURL):
                problem = "must be an http://, https:// or socks5:// address"
                raise InvalidInput(f"{scheme.upper()}_PROXY", problem) from None
            # The proxy looks the name up, for sockets as for HTTP.
            return proxy.replace("socks5://", "socks5h://")
    return None


def http_client(url: str) -> httpcore.AsyncConnectionPool:
    """A pool with no time-outs of its own, which keeps a connection for as long as the server allows."""
    proxy = None
    if address := proxy_for(url):
        parsed = httpx.Proxy(address)
        tls = tls_context() if parsed.url.scheme == "https" else None
        proxy = httpcore.Proxy(str(parsed.url), parsed.raw_auth, ssl_context=tls)
    return httpcore.AsyncConnectionPool(tls_context(), proxy, None, network_backend=_Backend())


@contextmanager
def connection_faults(*, sent: bool = True) -> Iterator[None]:
    """Turns whatever a library raises on a connection into a Fault. It varies by loop and proxy."""
    try:
        yield
    except (Fault, InvalidInput):
        raise
    except ssl.SSLCertVerificationError as error:
        why = f"the server's certificate is not trusted ({error.verify_message.rstrip('.')})"
        raise Fault(Kind.TRANSPORT, f"{why}; for a private CA, set SSL_CERT_FILE", sent=False) from None
    except Exception as error:
        # The error's text can quote a header, and so the key.
        raise Fault(Kind.TRANSPORT, f"the connection failed ({type(error).__name__})", sent=sent) from None


class _Backend(httpcore.AsyncNetworkBackend):
    async def connect_tcp(self, host: str, port: int, *_: object, **__: object) -> "_Stream":
        loop, reader = asyncio.get_running_loop(), _Reader()
        addresses = await loop.getaddrinfo(host, port, type=socket.SOCK_STREAM)
        # uvloop would wait out a dead IPv6 route before it tried IPv4.
        connected = await aiohappyeyeballs.start_connection(addresses, happy_eyeballs_delay=0.25)
        transport, protocol = await loop.create_connection(
            lambda: asyncio.StreamReaderProtocol(reader), sock=connected
        )
        return _Stream(reader, asyncio.StreamWriter(transport, protocol, reader, loop))


class _Reader(asyncio.StreamReader):
    fed_at = 0.0

    def set_transport(self, transport: asyncio.BaseTransport) -> None:
        self.connection = transport
        super().set_transport(transport)

    def feed_data(self, data: Iterable[SupportsIndex]) -> None:
        self.fed_at = last_arrival(self.connection)
        super().feed_data(data)


class _Stream(httpcore.AsyncNetworkStream):
    """Holds a request back until its reply is asked for, so that all of it leaves at one known instant."""

    def __init__(self, reader: _Reader, writer: asyncio.StreamWriter) -> None:
        self._reader, self._writer = reader, writer
        self._unsent = b""
        self._read_arrived_at: float | None = None

    async def write(self, buffer: bytes, *_: object, **__: object) -> None:
        self._unsent += buffer

    async def read(self, max_bytes: int, *_: object, **__: object) -> bytes:
        if self._unsent:
            self._writer.write(self._unsent)
            self._unsent = b""
        data = await self._reader.read(max_bytes)
        self._read_arrived_at = self._reader.fed_at if data else None
        return data

    async def aclose(self) -> None:
        self._writer.transport.abort()

    async def start_tls(
        self, ssl_context: ssl.SSLContext, server_hostname: str | None = None, *_: object, **__: object
    ) -> "_Stream":
        await self._writer.start_tls(ssl_context, server_hostname=server_hostname)
        return self

    def get_extra_info(self, info: str) -> object:
        # Asked of an idle connection, to learn whether the server has closed it.
        if info == "is_readable":
            return self._reader.at_eof() or self._writer.is_closing()
        return self._read_arrived_at if info == ARRIVED_AT else self._writer.get_extra_info(info)
