import signal
import subprocess
import sys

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


INTERRUPTED_IN_A_FINALIZER = """
import signal, time
from voice_eval_pipeline import cli
from voice_eval_pipeline.cli import app

class Finalized:
    def __del__(self):
        signal.raise_signal(signal.SIGTERM)

def command():
    Finalized()
    time.sleep(20)

app.app = command
cli.main()
"""


def test_an_interrupt_that_lands_in_a_finalizer_still_stops_the_command():
    done = subprocess.run([sys.executable, "-c", INTERRUPTED_IN_A_FINALIZER], capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (130, "")
