"""Human Hindi and Tamil recordings against the example Pipecat agent, at two turn-taking settings.

Run `make pipecat` first, and leave it running. The folder's manifest.csv has the columns file and language.
"""

import argparse
import json
import tempfile
from pathlib import Path
from typing import Any

from benchmarks.real_speech import cases_in
from benchmarks.scratch import take

# How long the agent lets a silent caller think, after its voice detector's own 200 ms.
PAUSES_MS = {"eager": 50, "patient": 800}


def suite(recordings: Path, port: int) -> dict[str, Any]:
    return {
        "agent": {"protocol": "twilio", "url": "ws://127.0.0.1", "price": "free"}
        | {"greeting_wait_ms": 1000, "quiet_ms": 700},
        "variants": [
            {"name": name, "agent": {"url": f"ws://127.0.0.1:{port}/ws/{ms}"}}
            for name, ms in PAUSES_MS.items()
        ],
        "execution": {"concurrency": 2},
        "cases": cases_in(recordings, {"hi-IN", "ta-IN"}),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("recordings", type=Path)
    parser.add_argument("--port", type=int, default=8765)
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        (folder / "suite.yaml").write_text(json.dumps(suite(arguments.recordings, arguments.port)), "utf-8")
        taken = take(folder, "run", "suite.yaml", "--out", "out")
        report = json.loads((folder / "out/report.json").read_bytes())
    print(
        "| Language | Pause allowed | Calls | Wait P50 | Wait P95 | Cut in | No response |\n"
        + "|---" * 7
        + "|"
    )
    for language in report["aggregates"]["by_language"]:
        for combination in report["aggregates"]["by_combination"]:
            cohort, pause = combination["by_language"][language], PAUSES_MS[combination["variant"]]
            calls, wait = cohort["success_count"], cohort["latency_ms"]["speech_end_to_audible"]
            waits = ("–" if wait[each] is None else f"{wait[each]:,.0f} ms" for each in ("p50", "p95"))
            counts = (round(cohort["flag_rates"][flag] * calls) for flag in ("cut_in", "no_response"))
            print(f"| {language}", f"{pause} ms", calls, *waits, *counts, sep=" | ", end=" |\n")
    late = report["instrument"]["pacing_error_p95_ms"]
    print(f"\nTook {taken.seconds:.0f} s. P95 of each call's worst pacing error: {late:.0f} ms.")


if __name__ == "__main__":
    main()
