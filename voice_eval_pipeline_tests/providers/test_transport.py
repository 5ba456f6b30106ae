import asyncio
import ssl
import time
from datetime import UTC, datetime, timedelta

import httpx
import pytest
import uvloop
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

from voice_eval_pipeline.faults import Fault
from voice_eval_pipeline.providers.http import post
from voice_eval_pipeline.providers.protocols import Call, Link
from voice_eval_pipeline.providers.transport import DirectTransport

BODY = b"x" * 300_000


@pytest.fixture
def certificate(tmp_path):
    key, name = ec.generate_private_key(ec.SECP256R1()), x509.Name.from_rfc4514_string("CN=localhost")
    now = datetime.now(UTC)
    signed = (
        x509.CertificateBuilder(name, name, key.public_key(), 1, now - timedelta(1), now + timedelta(1))
        .add_extension(x509.SubjectAlternativeName([x509.DNSName("localhost")]), critical=False)
        .sign(key, hashes.SHA256())
    )
    pem, path = serialization.Encoding.PEM, tmp_path / "localhost.pem"
    secret = key.private_bytes(pem, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())
    path.write_bytes(secret + signed.public_bytes(pem))
    return path


def exchange(certificate, *, trusted=True, host="localhost", replies_each=9):
    """Three calls over TLS. Returns the connections made, and which calls were told of leaving."""
    connections, told = [], []

    async def serve(reader, writer):
        connections.append(writer)
        try:
            for _ in range(replies_each):
                await reader.readuntil(b"\r\n\r\n{}")
                writer.write(b"HTTP/1.1 200 OK\r\ncontent-length: %d\r\n\r\n%s" % (len(BODY), BODY))
        except (asyncio.IncompleteReadError, OSError):
            pass
        finally:
            writer.close()

    async def run():
        serving = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
        serving.load_cert_chain(certificate)
        transport = DirectTransport(ssl.create_default_context(cafile=certificate if trusted else None))
        async with (
            await asyncio.start_server(serve, "127.0.0.1", 0, ssl=serving) as server,
            httpx.AsyncClient(transport=transport) as client,
        ):
            link = Link(f"https://{host}:{server.sockets[0].getsockname()[1]}", client)
            for _ in range(3):
                left, began = [], time.perf_counter()
                call = Call("hi-IN", {}, on_leaving=lambda left=left: left.append(True))
                async with post(link, "/", call, {}, json={}) as reply:
                    assert await reply.aread() == BODY
                assert began < call.arrived_at < time.perf_counter()
                told.append(bool(left))
                if replies_each == 1:
                    await connections[-1].wait_closed()
                    await asyncio.sleep(0.05)

    uvloop.run(run())
    return len(connections), told


def test_calls_share_one_connection_and_only_the_first_is_timed_with_its_handshake(certificate):
    assert exchange(certificate) == (1, [False, True, True])


def test_a_connection_that_the_server_closed_while_idle_is_opened_again(certificate):
    assert exchange(certificate, replies_each=1) == (3, [False, False, False])


@pytest.mark.parametrize("fault", [{"trusted": False}, {"host": "127.0.0.1"}])
def test_a_certificate_that_does_not_fit_fails_the_call(certificate, fault):
    with pytest.raises(Fault, match="ConnectError"):
        exchange(certificate, **fault)
