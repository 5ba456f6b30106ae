"""A throw-away suite, and the installed command run on it with its time and memory taken."""

import json
import os
import subprocess
import sys
import time
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import soundfile
import yaml

COMMAND = str(Path(sys.executable).with_name("voice-eval"))
# From END_SPEECH to the first byte of the reply, in every entry.
SCRIPTED_MS = 550


@dataclass(frozen=True)
class Taken:
    seconds: float
    peak_mib: float


def entry(transcript: str) -> dict[str, Any]:
    """A turn on a one-second clip."""
    return {
        "stt": [
            {"at_ms": 1050, "type": "events", "signal_type": "END_SPEECH"},
            {"at_ms": 1200, "type": "data", "transcript": transcript},
        ],
        "llm": {"chunks": [{"at_ms": 150, "content": "One moment"}, {"at_ms": 250, "content": ", please."}]},
        "tts": {"chunks": [{"at_ms": 150, "bytes": 9600}]},
    }


def write_suite(
    folder: Path, cases: list[dict[str, Any]], heard: list[str], mode: str, **execution: int
) -> None:
    soundfile.write(folder / "clip.wav", 0.3 * np.sin(np.arange(16_000) * 0.1), 16_000)
    listed = [
        {"id": f"c{n}", "audio": "clip.wav", "speech_end_ms": 900} | case for n, case in enumerate(cases)
    ]
    suite = {"mode": mode, "mock_events": "events.json", "execution": {"budget_inr": 10**7} | execution}
    text = yaml.dump(suite | {"cases": listed}, Dumper=yaml.CSafeDumper, allow_unicode=True)
    (folder / "suite.yaml").write_text(text, "utf-8")
    entries = {f"c{n}": entry(transcript) for n, transcript in enumerate(heard)}
    fixture = {"schema_version": "sarvam.voice-mock/v1", "cases": entries}
    (folder / "events.json").write_text(json.dumps(fixture, ensure_ascii=False), "utf-8")


def take(folder: Path, *arguments: str) -> Taken:
    """Through a small parent, since a child's peak memory starts from its parent's."""
    parent = "import os, subprocess as s, sys; c = s.Popen(sys.argv[1:], stdout=s.DEVNULL); "
    parent += "_, status, used = os.wait4(c.pid, 0); print(os.waitstatus_to_exitcode(status), used.ru_maxrss)"
    environment = os.environ | {"VOICE_EVAL_DATA": str(folder / "data")}
    start = time.perf_counter()
    done = subprocess.run(
        [sys.executable, "-S", "-c", parent, COMMAND, *arguments],
        cwd=folder,
        env=environment,
        capture_output=True,
    )
    seconds = time.perf_counter() - start
    code, peak = map(int, done.stdout.split())
    if code not in (0, 1):
        sys.exit(done.stderr.decode())
    return Taken(seconds, peak / (2**20 if sys.platform == "darwin" else 2**10))
