import socket
import subprocess

import pytest

from voice_eval_pipeline.cluster import settings
from voice_eval_pipeline_tests.certificates import self_signed

pytestmark = pytest.mark.cluster


@pytest.fixture
def certificate(tmp_path, monkeypatch):
    """Of a Redis that speaks only TLS, and that the environment names as the broker."""
    pem = self_signed(tmp_path / "redis.pem", "localhost")
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    options = {"bind": "127.0.0.1", "port": 0, "tls-port": port, "tls-auth-clients": "no", "save": ""}
    options |= {"tls-cert-file": pem, "tls-key-file": pem}
    command = ["redis-server", *(str(word) for name in options for word in (f"--{name}", options[name]))]
    with subprocess.Popen(command, cwd=tmp_path, stdout=subprocess.PIPE, text=True) as redis:
        try:
            assert any("Ready to accept" in line for line in redis.stdout)
            monkeypatch.setenv(settings.BROKER, f"rediss://localhost:{port}/0")
            yield pem
        finally:
            redis.terminate()


def reach_broker_and_backend():
    from celery import Celery

    with Celery(broker=settings.broker_url(), backend=settings.broker_url(), set_as_current=False) as app:
        with app.connection_for_write() as broker:
            broker.ensure_connection(max_retries=0)
        return app.backend.client.ping()


def test_a_plain_rediss_url_works_and_checks_the_certificate(certificate, monkeypatch):
    with pytest.raises(Exception, match="CERTIFICATE_VERIFY_FAILED"):
        reach_broker_and_backend()
    monkeypatch.setenv("SSL_CERT_FILE", str(certificate))
    assert reach_broker_and_backend()
