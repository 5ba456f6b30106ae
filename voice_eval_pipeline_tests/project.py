"""A user's folder of suites and data, driven through the installed command."""

import json
import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import soundfile

from voice_eval_pipeline_tests.vendor import SAID

CHECKOUT = Path(__file__).parents[1]
COMMAND = Path(sys.executable).with_name("voice-eval")
KEY = "test-key-5c1e"


def wait_for(condition, seconds=60, every=0.02):
    deadline = time.monotonic() + seconds
    while not (found := condition()):
        assert time.monotonic() < deadline, "timed out"
        time.sleep(every)
    return found


def read_json(path):
    return json.loads(path.read_bytes())


class Project:
    def __init__(self, folder):
        self.folder, self.out = folder, folder / "out"
        self.suites, self.data = folder / "suites", folder / "data"
        self.suites.mkdir()
        tone = 0.3 * np.sin(np.arange(4800) * 0.1)
        soundfile.write(self.suites / "clip.wav", tone, 16_000)

    def suite(self, cases=({},), *, file="support", execution=None, **sections):
        """A live suite by default. Each case is `c<n>`, a 300 ms clip on which SAID is said."""
        base = {"audio": "clip.wav", "reference": SAID, "language": "en-IN", "speech_end_ms": 250}
        suite = {
            "execution": {"budget_inr": 10_000, "max_turns_per_minute": None} | (execution or {}),
            "cases": [{"id": f"c{n}"} | base | case for n, case in enumerate(cases)],
        }
        return self._write(f"{file}.yaml", suite | sections)

    def fixture(self, entries, *, file="events", **more):
        cases = {f"c{n}": entry for n, entry in enumerate(entries)}
        return self._write(f"{file}.json", {"schema_version": "sarvam.voice-mock/v1", "cases": cases} | more)

    def mock_suite(self, cases, entries, **sections):
        return self.suite(cases, mode="mock", mock_events=self.fixture(entries).name, **sections)

    def start(self, *args, command=COMMAND, sigint=signal.SIG_DFL, **options):
        """In a process of its own, in which Ctrl-C works by default, even if this one ignores it."""

        def set_signals():
            signal.signal(signal.SIGINT, sigint)
            # Dagster gives SIGTERM the handler of SIGINT, so a background job's tests would ignore both.
            signal.signal(signal.SIGTERM, signal.SIG_DFL)

        return subprocess.Popen(
            [command, *map(str, args)],
            cwd=self.folder,
            text=True,
            preexec_fn=set_signals,
            **{"stdout": subprocess.PIPE, "stderr": subprocess.PIPE} | options,
        )

    def cli(self, *args):
        """The command in this process, which is many times quicker. Returns a CompletedProcess."""
        from typer.testing import CliRunner

        from voice_eval_pipeline.cli import exit_codes
        from voice_eval_pipeline.cli.app import app

        environment = dict(os.environ)
        try:
            with CliRunner().isolation() as (stdout, stderr, _):
                try:
                    with exit_codes():
                        app([*map(str, args)], prog_name="voice-eval")
                except SystemExit as stop:
                    code = int(stop.code or 0)
                sys.stdout.flush()
                sys.stderr.flush()
                return subprocess.CompletedProcess(
                    args, code, stdout.getvalue().decode(), stderr.getvalue().decode()
                )
        finally:
            os.environ.clear()
            os.environ.update(environment)

    def run(self, suite, *flags, out=None):
        """Returns the exit code and the report."""
        out = out or self.out
        done = self.cli("run", suite, "--out", out, *flags)
        assert done.stdout, done.stderr
        return done.returncode, read_json(out / "report.json")

    def latest(self, name="report.json", suite="support"):
        return read_json(self.data / suite / "latest" / name)

    def age_private_files(self, days):
        for path in (self.data / "private").rglob("*"):
            os.utime(path, (0, path.stat().st_mtime - days * 86_400))

    def _write(self, name, document):
        path = self.suites / name
        path.write_text(json.dumps(document, ensure_ascii=False), "utf-8")
        return path


def run_command(arguments, environment):
    """The body of a forked process, which starts sooner than a new interpreter."""
    from voice_eval_pipeline.cli import main

    os.environ.update(environment)
    sys.argv = ["voice-eval", *arguments]
    main()
