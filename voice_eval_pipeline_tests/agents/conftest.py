import pytest

from voice_eval_pipeline import faults
from voice_eval_pipeline_tests.providers.conftest import _server, server

__all__ = ["_server", "server"]


@pytest.fixture(autouse=True)
def _short_backoff(monkeypatch):
    monkeypatch.setattr(faults, "FIRST_BACKOFF_SECONDS", 0.01)
