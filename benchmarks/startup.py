"""How soon the commands that people wait for answer."""

from pathlib import Path
from statistics import median

from benchmarks.scratch import take


def main() -> None:
    print("| Command | Median of 7 |\n|:--|--:|")
    for command in ("--help", "plan suites/demo.yaml"):
        seconds = median(take(Path(__file__).parents[1], *command.split()).seconds for _ in range(7))
        print(f"| `voice-eval {command}` | {seconds:.2f} s |")
