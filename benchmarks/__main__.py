"""`python -m benchmarks [timing] [replay] [startup] [noise] [fairness] [recordings]`, on a quiet machine."""

import sys

from benchmarks import fairness, noise, recordings, replay, startup, timing

BENCHMARKS = {
    "timing": timing.main,
    "replay": replay.main,
    "startup": startup.main,
    "noise": noise.main,
    "fairness": fairness.main,
    "recordings": recordings.main,
}

if unknown := set(sys.argv[1:]) - set(BENCHMARKS):
    sys.exit(f"unknown: {', '.join(sorted(unknown))}; choose from {', '.join(BENCHMARKS)}")
for name in sys.argv[1:] or BENCHMARKS:
    print(f"\n## {name}\n", flush=True)
    BENCHMARKS[name]()
