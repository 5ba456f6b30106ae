import pytest

from voice_eval_pipeline.agents import listening
from voice_eval_pipeline_tests.providers.server import Server


@pytest.fixture(scope="module")
def _server():
    served = Server()
    yield served
    served.close()


@pytest.fixture
def server(_server, monkeypatch):
    """The listener waits far longer than in a real run, so that a busy machine loses no message."""
    monkeypatch.setattr(listening, "OWED_SECONDS", 30)
    monkeypatch.setattr(listening, "QUIET_SECONDS", 30)
    _server.reset()
    return _server
