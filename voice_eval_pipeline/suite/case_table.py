"""Cases from a table or a public set's manifest, in the shape that they would have in the suite file."""

import json
import os
import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from decimal import Decimal
from pathlib import Path, PurePosixPath
from typing import Annotated, Any

import msgspec
from pydantic import Field, field_validator

from voice_eval_pipeline.errors import InvalidInput
from voice_eval_pipeline.fields import MAX_NAME_CHARACTERS, FilePath, Name, Section, blank_is
from voice_eval_pipeline.scoring.list_cells import BETWEEN_ENTITIES, BETWEEN_SENTENCES, split_cell
from voice_eval_pipeline.suite.case import CaseTurn
from voice_eval_pipeline.suite.case_columns import JSON_KEYS, KEYS, SECONDS, CaseColumns, read_case_columns
from voice_eval_pipeline.suite.expectations import Expect
from voice_eval_pipeline.suite.file import resolve_path
from voice_eval_pipeline.tables.grid import column_key
from voice_eval_pipeline.tables.table import Row

SEPARATORS = {
    "tags": r"[|;,\n]",
    **dict.fromkeys(("entities", "says", "never_says"), BETWEEN_ENTITIES),
    **dict.fromkeys(("alternative_references", "judge"), BETWEEN_SENTENCES),
}
AUDIOFOLDER_TABLES = ("metadata.csv", "metadata.jsonl", "metadata.parquet")

Typed = dict[str, Any]


class CaseTable(Section):
    table: FilePath = Field(description="CSV, TSV, XLSX, JSONL or Parquet, or a Hugging Face audiofolder.")
    columns: Annotated[dict[str, Name | None], blank_is({})] = Field(
        {}, description="The column that holds each key; null leaves the column of that name unread."
    )

    @field_validator("columns")
    @classmethod
    def _known_keys(cls, columns: dict[str, str | None]) -> dict[str, str | None]:
        if unknown := [key for key, column in columns.items() if column and key not in KEYS]:
            raise ValueError(f"{unknown[0]} is no key of a case; the key comes first, as in reference: said")
        return {column_key(key): column for key, column in columns.items()}


@dataclass(frozen=True, slots=True)
class TableCases:
    cases: list[Typed]
    # For messages: where each turn of each case stands in the table.
    places: list[list[str]]
    warnings: tuple[str, ...]


def read_cases(source: CaseTable, suite_folder: Path, suite: Mapping[str, Any]) -> TableCases:
    """`suite` is the document as typed."""
    path = resolve_path(suite_folder, source.table)
    path = next((path / name for name in AUDIOFOLDER_TABLES if os.path.isfile(path / name)), path)  # noqa: PTH113
    if os.path.isdir(path):  # noqa: PTH112
        raise InvalidInput(
            str(path), "has no metadata.csv; name a table, or one split's folder, such as test/"
        )
    columns = read_case_columns(path, source.columns, suite)
    rows, problems = [], []
    for row in columns.table.rows:
        try:
            rows.append((row.line, _typed(row, columns.names)))
        except ValueError as error:
            problems.append(f"line {row.line}, {error}")
    if problems:
        raise InvalidInput(path, problems)

    for _, typed in rows if columns.is_manifest else ():
        if "language" in typed:
            # A set names the region too, as in ne-NP.
            typed["language"] = re.split("[-_]", typed["language"])[0]
    _give_ids(rows, columns, path)
    _locate_audio(rows, columns, path, suite_folder)
    warnings = (*columns.warnings, *_parted_conversations(rows, path))
    groups = _conversations(rows)
    cases = [_case(group, problems) for group in groups]
    if problems:
        raise InvalidInput(path, problems)
    places = [[f"{path.name} line {line}" for line, _ in group] for group in groups]
    return TableCases(cases, places, warnings)


def _typed(row: Row, names: Mapping[str, str]) -> Typed:
    """Raises ValueError."""
    cells = {key: row.get(name) for key, name in names.items()}
    typed = {key: _value(key, cell, names[key]) for key, cell in cells.items() if cell.strip()}
    if "audio" in typed or not typed.keys() & {"text", "dtmf"}:
        # Here a blank says something: no speech under `reference`, and a mistake under the others.
        typed |= {key: cells[key] for key in ("audio", "reference") if key in cells}
    if "id" in cells:
        typed["id"] = cells["id"].strip()
    start, end, duration = (typed.pop(key, None) for key in SECONDS)
    if duration and end is None and "end_ms" not in typed:
        end = (start or 0) + duration
    for key, seconds in (("start_ms", start), ("end_ms", end)):
        if seconds is not None:
            typed.setdefault(key, float(seconds * 1000))
    if expect := {key: typed.pop(key) for key in Expect.model_fields if key in typed}:
        typed["expect"] = expect
    return typed


def _value(key: str, cell: str, column: str) -> Any:
    text = cell.strip()
    if key in SECONDS:
        if not re.fullmatch(r"\d+(\.\d*)?([eE][-+]?\d{1,2})?|\.\d+", text):
            raise ValueError(f"{column}: must be a plain number of seconds, such as 2.5")
        return Decimal(text)
    if key in JSON_KEYS or (key == "tool" and text.startswith("{")):
        try:
            return msgspec.json.decode(text)
        except (ValueError, RecursionError):
            raise ValueError(f"{column}: is not valid JSON; put double quotes around keys and text") from None
    if key not in SEPARATORS:
        return cell if key in ("context", "text") else text
    if not text.startswith(("[", "{")):
        return split_cell(text, SEPARATORS[key])
    try:
        return json.loads(text, parse_int=str, parse_float=str)
    except (ValueError, RecursionError):
        # Not a list, so the model refuses it and names its line.
        return {}


def _file_name(cell: str) -> str:
    """Hugging Face keeps a file's name in an object, beside its bytes."""
    try:
        return str(json.loads(cell).get("path") or "") if cell.startswith('{"') else cell.strip()
    except (ValueError, RecursionError):
        return cell


def _give_ids(rows: list[tuple[int, Typed]], columns: CaseColumns, table: Path) -> None:
    """From the audio's name and stretch, which stay the same when rows are added or sorted."""
    ids = {typed.get("id") for _, typed in rows}
    # Some sets number the sentence, which several speakers read.
    repeated = columns.is_manifest and len(ids) < len(rows) and "turn" not in columns.names
    if "id" in columns.names and not repeated:
        return
    files = [PurePosixPath(_file_name(typed.get("audio", "")).replace("\\", "/")) for _, typed in rows]
    namesakes = Counter(file.stem for file in set(files))
    used: Counter[str] = Counter()
    for file, (line, typed) in zip(files, rows, strict=True):
        name = file.stem if namesakes[file.stem] == 1 else file.as_posix().lstrip("/")
        stretch = [f"{typed[key]}".removesuffix(".0") for key in ("channel", "start_ms") if key in typed]
        name = "-".join([name or f"{table.stem}-{line}", *stretch])[10 - MAX_NAME_CHARACTERS :]
        used[name] += 1
        typed["id"] = name if used[name] == 1 else f"{name} ({used[name]})"


def _locate_audio(
    rows: list[tuple[int, Typed]], columns: CaseColumns, table: Path, suite_folder: Path
) -> None:
    folder, column = Path(os.path.relpath(table.parent, suite_folder)), columns.names.get("audio")
    # Common Voice's layout.
    clips = table.parent / "clips" if column == "path" else None
    for line, typed in rows:
        cell = typed.get("audio", "").strip()
        if table.suffix.lower() == ".parquet" and column and (not cell or cell.startswith('{"')):
            if not typed.keys() & {"text", "dtmf"}:
                typed["audio"] = (folder / f"{table.name}#{column}={line}").as_posix()
        elif name := _file_name(cell):
            in_clips = clips and os.path.isfile(clips / name)  # noqa: PTH113
            typed["audio"] = (folder / "clips" / name if in_clips else folder / name).as_posix()


def _parted_conversations(rows: list[tuple[int, Typed]], table: Path) -> Iterator[str]:
    """A spreadsheet capitalises an id as it is typed, and that turn would be played without the others."""
    first: dict[str, tuple[int, str]] = {}
    for line, typed in rows:
        if "turn" in typed:
            loosely = unicodedata.normalize("NFKC", typed["id"]).casefold().rstrip(".,")
            earlier_line, earlier_id = first.setdefault(loosely, (line, typed["id"]))
            if typed["id"] != earlier_id:
                yield (
                    f"{table.name}: the ids on lines {earlier_line} and {line} differ only in how they are "
                    "typed, so they are two cases; for one conversation, type them alike"
                )


def _conversations(rows: list[tuple[int, Typed]]) -> list[list[tuple[int, Typed]]]:
    """The rows of each case. Where no id is shared, `turn` is only a note of where a clip came from."""
    shared = len({typed["id"] for _, typed in rows}) < len(rows)
    groups = defaultdict(list)
    for line, typed in rows:
        if not shared:
            typed.pop("turn", None)
        groups[typed["id"] if "turn" in typed else line].append((line, typed))
    for group in groups.values():
        group.sort(key=lambda row: _turn_number(row[1]) or 0)
    return list(groups.values())


def _turn_number(typed: Typed) -> int | None:
    number = re.fullmatch(r"(\d{1,9})(\.0)?", typed.get("turn", ""))
    return int(number[1]) if number else None


def _case(group: list[tuple[int, Typed]], problems: list[str]) -> Typed:
    if "turn" not in group[0][1]:
        return group[0][1]
    case: Typed = {}
    turns: dict[int | None, Typed] = {}
    for line, typed in group:
        if (number := _turn_number(typed)) is None:
            problems.append(f"line {line}, turn: must be a whole number")
        elif number in turns:
            problems.append(f"line {line}, turn: another row of this id is turn {number}; number each once")
        turns[number] = {key: value for key, value in typed.items() if key in CaseTurn.model_fields}
        problems += (
            f"line {line}, {key}: differs from an earlier turn's, but belongs to the whole conversation"
            for key, value in typed.items()
            if key not in (*CaseTurn.model_fields, "turn") and case.setdefault(key, value) != value
        )
    return case | {"turns": list(turns.values())}
