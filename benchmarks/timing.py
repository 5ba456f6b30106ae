"""How far a measured latency lies from the scripted one, as more turns run at once.

The simulator's own lateness is in the error too, so it is an upper bound on the instrument's.
"""

import json
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from benchmarks.scratch import SCRIPTED_MS, take, write_suite

LEVELS = (1, 16, 64, 128, 192, 256)
TURNS_EACH = 8


def main() -> None:
    print("| Turns at once | Error P50 | Error P95 | Loop lag P95 | `trustworthy` | Peak memory |")
    print("|--:|--:|--:|--:|:--|--:|")
    for level in LEVELS:
        with TemporaryDirectory() as name:
            folder, turns = Path(name), max(20, level * TURNS_EACH)
            write_suite(
                folder, [{"reference": "yes"}], ["yes"], "simulated", concurrency=level, repetitions=turns
            )
            taken = take(folder, "run", "suite.yaml", "--out", "out")
            report = json.loads((folder / "out/report.json").read_bytes())
        errors = [result["latency_ms"]["eos_to_first_audio"] - SCRIPTED_MS for result in report["results"]]
        (p50, p95), instrument = np.percentile(errors, [50, 95]), report["instrument"]
        print(
            f"| {level} | {p50:.0f} ms | {p95:.0f} ms | {instrument['loop_lag_p95_ms']:.0f} ms "
            f"| {str(instrument['trustworthy']).lower()} | {taken.peak_mib:.0f} MiB |",
            flush=True,
        )
