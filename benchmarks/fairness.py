"""How many right and wrong transcripts `indic_wer` forgives, on public pairs and real tables."""

import json
import zlib
from pathlib import Path

import pandas as pd

from voice_eval_pipeline import score, score_frame

DATA = Path(__file__).parents[2] / "shared/data"


def main() -> None:
    if not DATA.is_dir():
        print("Skipped: ../shared/data is absent.")
        return
    tables = [
        pd.read_csv(path, dtype=str, keep_default_na=False) for path in sorted(DATA.glob("pairs/*.csv"))
    ]
    pairs = score_frame(pd.concat(tables, ignore_index=True))
    pairs["forgiven"] = pairs["indic_wer"] == 0
    pairs["half"] = list(map(_half, pairs["reference"], pairs["class"]))
    print(_shares(pairs, ["class"], ["expected", "half"]), end="\n\n")
    print(_shares(pairs, ["class", "language"], ["expected"]), end="\n\n")
    for table in sorted(DATA.glob("tables/stt_flywheel/*.jsonl")):
        rows = map(json.loads, table.read_text("utf-8").splitlines())
        edits = [
            score(row["text"], row["deepgram_hyp"], language=row["lang"]).edits.indic_wer for row in rows
        ]
        rate = sum(each.errors for each in edits) / sum(each.reference_length for each in edits)
        print(f"{table.stem}: corpus Indic WER {rate:.3f}")


def _half(reference: str, kind: str) -> str:
    """The rules for loanwords and romanised words were tuned on the first half. A reference has one half."""
    # The checksum of every romanised reference is even.
    bit = 1 if kind in ("romanised", "one-consonant-away") else 0
    return ("first", "second")[zlib.crc32(reference.encode()) >> bit & 1]


def _shares(pairs: pd.DataFrame, rows: list[str], columns: list[str]) -> str:
    shares = pairs.groupby([*rows, *columns])["forgiven"].agg(
        lambda f: f"{f.mean():.1%} ({f.sum()}/{len(f)})"
    )
    return shares.unstack(list(columns), fill_value="").sort_index(axis=1).to_string()
