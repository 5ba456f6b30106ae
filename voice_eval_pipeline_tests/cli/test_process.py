import signal

import pytest

import voice_eval_pipeline
from voice_eval_pipeline_tests.vendor import turn


def test_version(project):
    done = project.cli("--version")
    assert (done.returncode, done.stdout) == (0, f"voice-eval {voice_eval_pipeline.__version__}\n")


@pytest.mark.parametrize(("importing", "stop"), [("typer.", signal.SIGINT), ("numpy.", signal.SIGTERM)])
def test_an_interrupt_while_libraries_load_ends_without_a_traceback(project, monkeypatch, importing, stop):
    monkeypatch.setenv("PYTHONPROFILEIMPORTTIME", "1")
    process = project.start("run", project.mock_suite([{}], [turn()]), "--out", project.out)
    next(line for line in process.stderr if importing in line)
    process.send_signal(stop)
    assert ("Traceback" in process.stderr.read(), process.wait(60)) == (False, 130)
