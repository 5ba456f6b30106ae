"""How fast `voice-eval recordings` reads calls, and whether its memory grows with their number."""

import os
import tempfile
from pathlib import Path

import numpy as np
import soundfile

from benchmarks.scratch import take
from voice_eval_pipeline.audio.decoding import read_clip

RATE, CALL_SECONDS, TURN_SECONDS = 8000, 180, 10
COUNTS = (10, 50)
CLIPS = Path(__file__).parents[1] / "suites/demo/audio"


def write_call(path: Path) -> None:
    """Mu-law, with line noise and the agent's echo."""
    sides = np.random.default_rng(0).normal(0, 0.002, (CALL_SECONDS * RATE, 2))
    for side, clip in enumerate(("hi-bill.ogg", "hi-upi.ogg")):
        speech = read_clip(CLIPS / clip).at_rate(RATE).samples
        for second in range(4 * side, CALL_SECONDS - 5, TURN_SECONDS):
            sides[second * RATE :][: len(speech), side] += speech
    sides[:, 0] += 0.1 * np.roll(sides[:, 1], 960)
    soundfile.write(path, sides, RATE, "ULAW")


def main() -> None:
    print("| Calls of 3 minutes | Seconds | Times real time, by CPU time | Peak memory |\n|---|---|---|---|")
    for count in COUNTS:
        with tempfile.TemporaryDirectory() as scratch:
            folder = Path(scratch)
            write_call(first := folder / "0.wav")
            for number in range(1, count):
                os.link(first, folder / f"{number}.wav")
            before = sum(os.times()[2:4])
            taken = take(folder, "recordings", ".", "--caller-channel", "0", "--out", "out")
            speed = count * CALL_SECONDS / (sum(os.times()[2:4]) - before)
        print(f"| {count:,} | {taken.seconds:.1f} | {speed:,.0f} | {taken.peak_mib:.0f} MiB |", flush=True)
