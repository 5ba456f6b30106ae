"""A whole replayed run, beside a plain script that only loads the two files and calls jiwer."""

import json
import random
import time
from pathlib import Path
from tempfile import TemporaryDirectory

import jiwer
import yaml

from benchmarks.scratch import take, write_suite
from voice_eval_pipeline.suite.loading import load_suite

SIZES = (10_000, 50_000)
WORD_ERROR_PROBABILITY = 0.2
DEMO = Path(__file__).parents[1] / "suites/demo.yaml"


def main() -> None:
    print("| Cases | Whole run | Plain script | Ratio | Peak memory |\n|--:|--:|--:|--:|--:|")
    for size in SIZES:
        with TemporaryDirectory() as name:
            folder = Path(name)
            _write_cases(folder, size)
            taken, plain = take(folder, "run", "suite.yaml", "--out", "out"), _plain_script(folder)
        ratio = taken.seconds / plain
        print(
            f"| {size:,} | {taken.seconds:.1f} s | {plain:.1f} s | {ratio:.2f} | {taken.peak_mib:.0f} MiB |",
            flush=True,
        )


def _write_cases(folder: Path, size: int) -> None:
    """Sentences of 8 to 20 words, drawn from the demo's words in each language."""
    chance, by_language = random.Random(1), load_suite(DEMO).cases_by_language
    words = {code: " ".join(case.reference for case in cases).split() for code, cases in by_language.items()}
    cases, heard = [], []
    for number in range(size):
        language = chance.choice(list(words))
        said = chance.choices(words[language], k=chance.randint(8, 20))
        reference = " ".join(said)
        cases.append(
            {
                "language": language,
                "reference": reference,
                "tags": [f"t{number % 8}"],
                "entities": [reference[:20]],
            }
        )
        misheard = (
            chance.choice(words[language]) if chance.random() < WORD_ERROR_PROBABILITY else w for w in said
        )
        heard.append(" ".join(misheard))
    write_suite(folder, cases, heard, "mock")


def _plain_script(folder: Path) -> float:
    start = time.perf_counter()
    cases = yaml.safe_load((folder / "suite.yaml").read_bytes())["cases"]
    entries = json.loads((folder / "events.json").read_bytes())["cases"]
    for case in cases:
        said, heard = case["reference"], entries[case["id"]]["stt"][-1]["transcript"]
        for pair in ((said, heard), (said.casefold(), heard.casefold())):
            jiwer.wer(*pair)
            jiwer.cer(*pair)
    return time.perf_counter() - start
