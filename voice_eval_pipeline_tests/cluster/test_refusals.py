"""What is refused before any server is called, so these need none."""

import os

import pytest

from voice_eval_pipeline.cluster import local, settings
from voice_eval_pipeline.errors import VoiceEvalError
from voice_eval_pipeline.orchestration.launching import prepare_home

REDIS, POSTGRES = "redis://:hunter2@redis.invalid:6379/0", "postgresql://user:hunter2@postgres.invalid/db"


@pytest.fixture
def member(monkeypatch, tmp_path):
    """The environment of a cluster's machine, on which the extra counts as installed."""
    addresses = {settings.BROKER: REDIS, settings.DATABASE: POSTGRES, "DAGSTER_HOME": str(tmp_path / "home")}
    monkeypatch.setattr(os, "environ", os.environ | addresses)
    monkeypatch.setattr(settings, "find_spec", lambda _: True)


@pytest.mark.parametrize(
    ("name", "value"),
    [
        (settings.BROKER, ""),
        (settings.BROKER, "redis://"),
        (settings.BROKER, "redis://:hunter2@:6379/0"),
        (settings.BROKER, "amqp://:hunter2@queue.invalid"),
        (settings.DATABASE, ""),
        (settings.DATABASE, "sqlite:///ledger.sqlite"),
        ("VOICE_EVAL_DATA", ""),
    ],
)
def test_an_address_that_is_missing_or_wrong_is_named_but_not_quoted(member, name, value):
    os.environ[name] = value
    with pytest.raises(VoiceEvalError, match=name) as refusal:
        settings.join()
    assert "hunter2" not in str(refusal.value)


def test_a_member_gets_the_clusters_configuration_and_no_other_broker(member):
    os.environ["CELERY_BROKER_URL"] = "amqp://queue.invalid"
    assert (prepare_home() / "dagster.yaml").read_bytes() == settings.DAGSTER_YAML.read_bytes()
    assert os.environ["VOICE_EVAL_RUN_PER_LANGUAGE"] == "1"
    assert "CELERY_BROKER_URL" not in os.environ


def test_a_home_that_was_made_for_one_machine_is_refused(member):
    del os.environ[settings.BROKER]
    prepare_home()
    os.environ[settings.BROKER] = REDIS
    with pytest.raises(VoiceEvalError, match="set DAGSTER_HOME to a new folder"):
        prepare_home()


def test_a_missing_extra_is_named(project, monkeypatch):
    monkeypatch.setattr(settings, "find_spec", lambda module: None if module == "moto" else True)
    done = project.cli("cluster")
    assert (done.returncode, "`cluster-dev`" in done.stderr) == (2, True)
    assert not (project.folder / ".cluster").exists()


@pytest.mark.parametrize(("present", "absent"), [("initdb", "redis-server"), ("redis-server", "initdb")])
def test_a_missing_program_is_named(project, monkeypatch, present, absent):
    monkeypatch.setattr(settings, "find_spec", lambda _: True)
    monkeypatch.setattr(local, "DEBIAN_POSTGRES", project.folder)
    monkeypatch.setenv("PATH", str(project.folder))
    (project.folder / present).touch(0o755)
    done = project.cli("cluster")
    assert (done.returncode, f"{absent} was not found" in done.stderr) == (2, True)
