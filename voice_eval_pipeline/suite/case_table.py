"""Cases from a CSV, XLSX or JSONL table, in the shape that they would have in the suite file."""

import json
import os
import re
from difflib import get_close_matches
from pathlib import Path
from typing import Any

from voice_eval_pipeline.errors import InvalidInput
from voice_eval_pipeline.tables.grid import column_key
from voice_eval_pipeline.tables.table import Row, read_table

REQUIRED = ["id", "audio", "reference"]
OPTIONAL = [
    "alternative_references",
    "language",
    "tts_language",
    "context",
    "tags",
    "entities",
    "speech_end_ms",
]
# Commas belong to amounts and sentences, so they part tags alone.
SEPARATORS = {"tags": r"[|;,\n]", "entities": r"[|;\n]", "alternative_references": r"[|\n]"}
NEAR_MISSES = {"entity": "entities", "lang": "language", "language_code": "language", "locale": "language"}


def read_cases(path: Path, suite_folder: Path) -> tuple[list[dict[str, Any]], list[str]]:
    """The cases, and the place of each for messages."""
    table = read_table(path, REQUIRED, OPTIONAL)
    absent = [name for name in OPTIONAL if not table.has(name)]
    problems = [
        f"column {column}: unknown; did you mean {meant}?"
        for column in table.columns
        if (meant := _nearest_key(column)) in absent
    ]
    if problems:
        raise InvalidInput(path, problems)
    folder = os.path.relpath(path.parent, suite_folder)
    cases = [_case(row, Path(folder)) for row in table.rows]
    return cases, [f"{path.name} line {row.line}" for row in table.rows]


def _nearest_key(column: str) -> str | None:
    """Other columns are the user's own notes, but a near miss would silently lose its tags or entities."""
    known = {column_key(name): name for name in (*REQUIRED, *OPTIONAL, *NEAR_MISSES)}
    close = get_close_matches(column_key(column), known, n=1, cutoff=0.85)
    return NEAR_MISSES.get(known[close[0]], known[close[0]]) if close else None


def _case(row: Row, folder: Path) -> dict[str, Any]:
    case: dict[str, Any] = {name: row.get(name) for name in REQUIRED}
    if audio := case["audio"].strip():
        case["audio"] = (folder / audio).as_posix()
    for name in OPTIONAL:
        if (cell := row.get(name)).strip():
            case[name] = _items(cell.strip(), SEPARATORS[name]) if name in SEPARATORS else cell
    return case


def _items(cell: str, separators: str) -> Any:
    if not cell.startswith(("[", "{")):
        return [item.strip() for item in re.split(separators, cell) if item.strip()]
    try:
        return json.loads(cell, parse_int=str, parse_float=str)
    except (ValueError, RecursionError):
        # Not a list, so the model refuses it and names its line.
        return {}
