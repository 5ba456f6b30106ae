"""Connections, as every provider makes them: certificates, proxies, resets and the start of the clock."""

import asyncio
import socket
import ssl
import struct
import sys
import time
from contextlib import aclosing, asynccontextmanager, suppress

import pytest
import uvloop
from websockets.asyncio.server import serve

from voice_eval_pipeline.errors import InvalidInput
from voice_eval_pipeline.faults import Fault, Kind
from voice_eval_pipeline.providers import sockets, transport
from voice_eval_pipeline.providers.http import post, warm_up
from voice_eval_pipeline.providers.protocols import Link, StageRequest
from voice_eval_pipeline.providers.transport import http_client, proxy_for, tls_context
from voice_eval_pipeline_tests.certificates import self_signed

BODY = b"x" * 300_000
# A reserved name, which only the test's own proxy can reach.
HIDDEN = "vendor.test"


@pytest.fixture
def tls(tmp_path, monkeypatch):
    """A server's context, whose certificate the clients trust through SSL_CERT_FILE."""
    for scheme in ("http", "https", "ws", "wss", "all", "no"):
        monkeypatch.delenv(f"{scheme}_proxy", raising=False)
        monkeypatch.delenv(f"{scheme.upper()}_PROXY", raising=False)
    pem = self_signed(tmp_path / "vendor.pem", "localhost", HIDDEN)
    monkeypatch.setenv("SSL_CERT_FILE", str(pem))
    context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    context.load_cert_chain(pem)
    tls_context.cache_clear()
    yield context
    tls_context.cache_clear()


@asynccontextmanager
async def listening(handle, tls=None):
    async def serve_one(reader, writer):
        with suppress(asyncio.IncompleteReadError, OSError):
            await handle(reader, writer)
        writer.close()

    async with await asyncio.start_server(serve_one, "127.0.0.1", 0, ssl=tls) as server:
        yield server.sockets[0].getsockname()[1]


async def answer(reader, writer):
    head = await reader.readuntil(b"\r\n\r\n")
    await reader.readexactly(2 if head.startswith(b"POST") else 0)
    writer.write(b"HTTP/1.1 200 OK\r\ncontent-length: %d\r\n\r\n" % len(BODY))
    writer.write(BODY if head.startswith(b"POST") else b"")


@asynccontextmanager
async def linked(url):
    async with aclosing(http_client(url)) as http:
        yield Link(url, http)


async def fetch(link, call=None):
    async with post(link, "/", call or StageRequest("hi-IN", {}), {}, json={}) as reply:
        return await reply.aread()


async def over_https(tls, host):
    async with listening(answer, tls) as port, linked(f"https://{host}:{port}") as link:
        return await fetch(link)


async def over_wss(tls, host):
    async with serve(lambda peer: peer.send(BODY), "127.0.0.1", 0, ssl=tls) as server:
        url = f"wss://{host}:{server.sockets[0].getsockname()[1]}/"
        async with sockets.connect(url, {}) as connection:
            return await sockets.receive(connection)


both = pytest.mark.parametrize("exchange", [over_https, over_wss])


@both
def test_a_private_ca_is_trusted_through_ssl_cert_file(tls, exchange):
    assert uvloop.run(exchange(tls, "localhost")) == BODY


@both
@pytest.mark.parametrize(("host", "why"), [("localhost", "self.signed"), ("127.0.0.1", "mismatch")])
def test_a_certificate_that_does_not_fit_is_named(tls, exchange, host, why, monkeypatch, tmp_path):
    if host == "localhost":
        monkeypatch.setenv("SSL_CERT_FILE", str(self_signed(tmp_path / "other.pem", "localhost")))
    with pytest.raises(Fault, match=f"certificate is not trusted .*{why}.*SSL_CERT_FILE") as raised:
        uvloop.run(exchange(tls, host))
    assert not raised.value.sent


@both
@pytest.mark.parametrize(
    ("variable", "scheme"), [("HTTPS_PROXY", "http"), ("HTTPS_PROXY", "https"), ("ALL_PROXY", "socks5")]
)
def test_http_and_sockets_go_through_the_same_proxy(tls, exchange, variable, scheme, monkeypatch):
    asked = []

    async def pipe(reader, writer):
        while data := await reader.read(65536):
            writer.write(data)
        writer.close()

    async def tunnel(reader, writer):
        if scheme == "socks5":
            await reader.readexactly(3)
            writer.write(b"\x05\x00")
            host = await reader.readexactly((await reader.readexactly(5))[4])
            port, granted = int.from_bytes(await reader.readexactly(2)), b"\x05\x00\x00\x01" + bytes(6)
        else:
            host, port = (await reader.readuntil(b"\r\n\r\n")).split()[1].split(b":")
            granted = b"HTTP/1.1 200 OK\r\n\r\n"
        asked.append(host.decode())
        far_reader, far_writer = await asyncio.open_connection("127.0.0.1", int(port))
        writer.write(granted)
        await asyncio.gather(pipe(reader, far_writer), pipe(far_reader, writer), return_exceptions=True)

    async def run():
        async with listening(tunnel, tls if scheme == "https" else None) as port:
            monkeypatch.setenv(variable, f"{scheme}://localhost:{port}")
            return await exchange(tls, HIDDEN)

    assert (uvloop.run(run()), asked) == (BODY, [HIDDEN])


@both
def test_a_proxy_that_talks_nonsense_fails_only_the_call(tls, exchange, monkeypatch):
    async def nonsense(reader, writer):
        writer.write(b"what?")

    async def run():
        async with listening(nonsense) as port:
            monkeypatch.setenv("ALL_PROXY", f"socks5://127.0.0.1:{port}")
            await exchange(tls, HIDDEN)

    with pytest.raises(Fault, match="the connection failed"):
        uvloop.run(run())


def test_which_addresses_take_a_proxy(tls, monkeypatch):
    monkeypatch.setenv("ALL_PROXY", "127.0.0.1:3128")
    monkeypatch.setenv("NO_PROXY", "inside.test")
    for scheme in ("https", "wss"):
        hosts = (HIDDEN, "a.inside.test:8443", "localhost:8000")
        assert [proxy_for(f"{scheme}://{host}") for host in hosts] == ["http://127.0.0.1:3128", None, None]
    monkeypatch.setenv("HTTPS_PROXY", "ftp://me:hunter2@127.0.0.1")
    with pytest.raises(InvalidInput, match="HTTPS_PROXY") as raised:
        proxy_for(f"wss://{HIDDEN}")
    assert "hunter2" not in str(raised.value)


def test_connections_that_are_reset_at_once_are_transport_faults():
    async def reset(reader, writer):
        writer.get_extra_info("socket").setsockopt(
            socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0)
        )
        writer.transport.abort()

    async def open_socket(port):
        async with sockets.connect(f"ws://127.0.0.1:{port}", {}):
            pass

    async def run():
        async with listening(reset) as port, linked(f"http://127.0.0.1:{port}") as link:
            calls = [call for _ in range(32) for call in (fetch(link), open_socket(port))]
            return await asyncio.gather(*calls, return_exceptions=True)

    assert {fault.kind for fault in uvloop.run(run())} == {Kind.TRANSPORT}


def test_the_clock_starts_before_the_first_byte_of_a_request_leaves():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        waiting, accepted = [], []

        def look():
            try:
                waiting.append(accepted[0].recv(1, socket.MSG_PEEK))
            except BlockingIOError:
                waiting.append(b"")
            accepted[0].send(b"HTTP/1.1 200 OK\r\ncontent-length: 0\r\n\r\n")

        def greet():
            connection = listener.accept()[0]
            connection.recv(4096)
            connection.send(b"HTTP/1.1 404 Not Found\r\ncontent-length: 0\r\n\r\n")
            connection.setblocking(False)
            accepted.append(connection)

        async def run():
            async with asyncio.timeout(20), linked(f"http://127.0.0.1:{listener.getsockname()[1]}") as link:
                await asyncio.gather(asyncio.to_thread(greet), warm_up(link))
                await fetch(link, StageRequest("hi-IN", {}, on_leaving=look))

        uvloop.run(run())
        with accepted[0] as connection:
            assert (waiting, connection.recv(4)) == ([b""], b"POST")


@pytest.mark.parametrize("was_warm", [True, False])
def test_a_warm_connection_that_the_server_closed_is_opened_again_off_the_clock(tls, was_warm):
    moments, idle = [], asyncio.Event()

    async def answer_once(reader, writer):
        moments.append("connected")
        await answer(reader, writer)
        await idle.wait()

    async def run():
        async with listening(answer_once, tls) as port, linked(f"https://localhost:{port}") as link:
            if was_warm:
                await warm_up(link)
                idle.set()
                while not link.http.connections[0].has_expired():  # noqa: ASYNC110
                    await asyncio.sleep(0.005)
            idle.set()
            return await fetch(link, StageRequest("hi-IN", {}, on_leaving=lambda: moments.append("clock")))

    assert uvloop.run(run()) == BODY
    assert sorted(moments) == (["clock", "connected", "connected"] if was_warm else ["connected"])


def test_calls_share_one_connection_and_only_the_first_is_timed_with_its_handshake(tls):
    connections, told = [], []

    async def keep_answering(reader, writer):
        connections.append(writer)
        while True:
            await answer(reader, writer)

    async def run():
        async with listening(keep_answering, tls) as port, linked(f"https://localhost:{port}") as link:
            for number in range(3):
                began, call = (
                    time.perf_counter(),
                    StageRequest("hi-IN", {}, on_leaving=lambda n=number: told.append(n)),
                )
                assert await fetch(link, call) == BODY
                assert began < call.arrived_at < time.perf_counter()

    uvloop.run(run())
    assert (len(connections), told) == (1, [1, 2])


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux says when data came")
def test_data_is_timed_by_its_arrival_even_when_the_loop_was_busy():
    async def late_by():
        with socket.create_server(("127.0.0.1", 0)) as listener:
            _, writer = await asyncio.open_connection(*listener.getsockname())
            with listener.accept()[0] as server:
                before = time.perf_counter()
                server.send(b"hello")
                after = time.perf_counter()
                time.sleep(0.3)  # noqa: ASYNC251
                arrived = transport.last_arrival(writer.transport)
                writer.close()
        return arrived - before, arrived - after

    at_most, at_least = uvloop.run(late_by())
    assert at_most > -0.005 and at_least < 0.1
