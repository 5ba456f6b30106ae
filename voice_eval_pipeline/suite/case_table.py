"""Cases from a table or a public set's manifest, in the shape that they would have in the suite file."""

import json
import os
import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from decimal import Decimal
from itertools import islice
from pathlib import Path, PurePosixPath
from typing import Annotated, Any

import msgspec
from pydantic import Field, field_validator

from voice_eval_pipeline.audio.decoding import UnreadableAudio, read_clip
from voice_eval_pipeline.errors import InvalidInput
from voice_eval_pipeline.fields import MAX_NAME_CHARACTERS, FilePath, Name, Section, blank_is
from voice_eval_pipeline.records.digests import last_digits_only
from voice_eval_pipeline.scoring.list_cells import (
    BETWEEN_ENTITIES,
    BETWEEN_SENTENCES,
    split_cell,
)
from voice_eval_pipeline.suite.case import CaseTurn, Clip
from voice_eval_pipeline.suite.case_columns import (
    EXPECT_KEYS,
    IN_PLACE_OF_AUDIO,
    JSON_KEYS,
    KEYS,
    SECONDS,
    CaseColumns,
    find_columns,
)
from voice_eval_pipeline.suite.expectations import one_phrase
from voice_eval_pipeline.suite.file import SuiteFile, resolve_path
from voice_eval_pipeline.tables.grid import column_key
from voice_eval_pipeline.tables.table import Row
from voice_eval_pipeline.text_files import ROUNDED_NUMBER, lost_its_digits

# A row with one of these may describe its conversation, and have nothing to say itself.
OF_A_CONVERSATION = frozenset({"answers", "goal", "greeting", "outcome"})
SEPARATORS = {
    "tags": r"[|;,\n]",
    **dict.fromkeys(("entities", "says", "never_says", "when"), BETWEEN_ENTITIES),
    **dict.fromkeys(("alternative_references", "judge"), BETWEEN_SENTENCES),
}
AUDIOFOLDER_TABLES = ("metadata.csv", "metadata.jsonl", "metadata.parquet")

# As a reference, for a clip whose voices, if it has any, are not the caller's.
NO_SPEECH = "[no speech]"
# Each takes a while to find, and a few show the kind.
MAX_UNLABELLED_NAMED = 10

Typed = dict[str, Any]


class _Blank(str):
    """A reference that the table left blank, which may mean silence or may have been forgotten."""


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
    # For messages: where each case's turns, and then its answers, stand in the table.
    places: list[list[str]]
    warnings: tuple[str, ...]

    def unlabelled_speech(self, file: SuiteFile) -> list[str]:
        """A problem for each blank reference beside a clip in which someone speaks. It opens those clips."""
        found = (
            f"{place} ({case.id}) reference: is blank, but the clip holds speech; write what was said, or "
            f"{NO_SPEECH} if it should be heard as silence"
            for typed, case, places in zip(self.cases, file.suite.cases, self.places, strict=True)
            for cells, turn, place in zip(_spoken_rows(typed), case.all_turns, places, strict=False)
            if isinstance(cells.get("reference"), _Blank) and _holds_speech(file, turn.clip)
        )
        return list(islice(found, MAX_UNLABELLED_NAMED))


def _spoken_rows(case: Typed) -> list[Typed]:
    return [*case.get("turns", ()), *case.get("answers", ())] or [case]


def _holds_speech(file: SuiteFile, clip: Clip) -> bool:
    # The detector's model takes a while to import, and few tables need it.
    from voice_eval_pipeline.audio.speech_end import find_speech_end_ms

    try:
        return find_speech_end_ms(read_clip(file.resolve(clip.path), clip.stretch)) is not None
    except UnreadableAudio:
        return False


def read_cases(source: CaseTable, suite_folder: Path, suite: Mapping[str, Any]) -> TableCases:
    """The table's cases. `suite` is the document as typed. Raises InvalidInput with every problem."""
    path = resolve_path(suite_folder, source.table)
    path = next((path / name for name in AUDIOFOLDER_TABLES if os.path.isfile(path / name)), path)  # noqa: PTH113
    if os.path.isdir(path):  # noqa: PTH112
        raise InvalidInput(
            str(path), "has no metadata.csv; name a table, or one split's folder, such as test/"
        )
    columns = find_columns(path, source.columns, suite)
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
    rows += _listed_answers(rows, problems)
    _locate_audio(rows, columns, path, suite_folder)
    parted = list(_parted_conversations(rows, path))
    if parted and "answer" in columns.names:
        # Each part would lack the other's outcome or answers, and be refused for that.
        raise InvalidInput(path, parted)
    warnings = (*columns.warnings, *parted)
    groups = _conversations(rows)
    cases = [_case(group, problems) for group in groups]
    if problems:
        raise InvalidInput(path, problems)
    places = [[f"{path.name} line {line}" for line, _ in group] for group in groups]
    return TableCases(cases, places, warnings)


def _typed(row: Row, names: Mapping[str, str]) -> Typed:
    """One row as the keys of a case. Raises ValueError for a cell that cannot be read."""
    cells = {key: row.get(name) for key, name in names.items()}
    typed = {key: _value(key, cell, names[key]) for key, cell in cells.items() if cell.strip()}
    if "audio" in typed or not (typed.keys() & IN_PLACE_OF_AUDIO or _only_describes(typed)):
        # Here a blank says something: no speech under `reference`, and a mistake under the others.
        typed |= {key: cells[key] for key in ("audio", "reference") if key in cells}
        if "reference" in typed and not typed["reference"].strip():
            typed["reference"] = _Blank()
    if typed.get("reference", "").lower().split() == NO_SPEECH.split():
        typed["reference"] = ""
    if "id" in cells:
        typed["id"] = cells["id"].strip()
    start, end, duration = (typed.pop(key, None) for key in SECONDS)
    if duration and end is None and "end_ms" not in typed:
        end = (start or 0) + duration
    for key, seconds in (("start_ms", start), ("end_ms", end)):
        if seconds is not None:
            typed.setdefault(key, float(seconds * 1000))
    if expect := {key: typed.pop(key) for key in EXPECT_KEYS if key in typed}:
        typed["expect"] = expect
    return typed


def _only_describes(typed: Typed) -> bool:
    """Whether a row is about its conversation, and is neither a turn nor an answer."""
    own = {*CaseTurn.model_fields, *EXPECT_KEYS, "turn", "answer", "when"}
    return bool(typed.keys() & OF_A_CONVERSATION) and not typed.keys() & own


def _value(key: str, cell: str, column: str) -> Any:
    text = cell.strip()
    if key in SECONDS:
        if not re.fullmatch(r"\d+(\.\d*)?([eE][-+]?\d{1,2})?|\.\d+", text):
            raise ValueError(f"{column}: must be a plain number of seconds, such as 2.5")
        return Decimal(text)
    if key in JSON_KEYS or (key == "tool" and text.startswith("{")):
        try:
            decoded = msgspec.json.decode(text)
            return _numbers_as_text(decoded) if key in (*OF_A_CONVERSATION, "parameters") else decoded
        except (ValueError, RecursionError):
            raise ValueError(f"{column}: is not valid JSON; put double quotes around keys and text") from None
    items = split_cell(text, SEPARATORS[key]) if key in SEPARATORS else [text]
    if key not in ("id", "tags") and any(map(lost_its_digits, items)):
        raise ValueError(f"{column}: {ROUNDED_NUMBER}")
    if key not in SEPARATORS:
        return cell if key in ("context", "text") else text
    if not text.startswith(("[", "{")):
        try:
            return [one_phrase(items[0])] if key in ("never_says", "when") and len(items) == 1 else items
        except ValueError as error:
            raise ValueError(f"{column}: {error}") from None
    try:
        return json.loads(text, parse_int=str, parse_float=str)
    except (ValueError, RecursionError):
        # Not a list, so the model refuses it and names its line.
        return {}


def _numbers_as_text(value: Any) -> Any:
    """`{"says": 4500}` means the text 4500, as it does in YAML. The user's own JSON keeps its numbers."""
    if isinstance(value, dict):
        kept = ("returns", "arguments", "tool_results")
        return {key: item if key in kept else _numbers_as_text(item) for key, item in value.items()}
    if isinstance(value, list):
        return list(map(_numbers_as_text, value))
    return str(value) if type(value) is int else value


def _file_name(cell: str) -> str:
    """Hugging Face keeps a file's name in an object, beside its bytes."""
    try:
        return str(json.loads(cell).get("path") or "") if cell.startswith('{"') else cell.strip()
    except (ValueError, RecursionError):
        return cell


def _give_ids(rows: list[tuple[int, Typed]], columns: CaseColumns, table: Path) -> None:
    """Names rows without an id after their audio and stretch, which outlast adding or sorting rows.

    An id is public, and a recording is often named after the caller's number, so that is left out.
    """
    ids = {typed.get("id") for _, typed in rows}
    # Some sets number the sentence, which several speakers read.
    repeated = columns.is_manifest and len(ids) < len(rows) and not columns.names.keys() & {"turn", "answer"}
    if "id" in columns.names and not repeated:
        return
    files = [PurePosixPath(_file_name(typed.get("audio", "")).replace("\\", "/")) for _, typed in rows]
    namesakes = Counter(file.stem for file in set(files))
    used: Counter[str] = Counter()
    for file, (line, typed) in zip(files, rows, strict=True):
        name = file.stem if namesakes[file.stem] == 1 else file.as_posix().lstrip("/")
        stretch = [f"{typed[key]}".removesuffix(".0") for key in ("channel", "start_ms") if key in typed]
        name = "-".join([last_digits_only(name) or f"{table.stem}-{line}", *stretch])[
            10 - MAX_NAME_CHARACTERS :
        ]
        used[name] += 1
        typed["id"] = name if used[name] == 1 else f"{name} ({used[name]})"


def _listed_answers(rows: list[tuple[int, Typed]], problems: list[str]) -> list[tuple[int, Typed]]:
    """A row for each answer that an `answers` cell lists."""
    added = []
    for line, typed in rows:
        listed = typed.get("answers", [])
        for answer in listed if isinstance(listed, list) else [listed]:
            match answer:
                case {"id": str(name)} if isinstance(answer.get("audio", ""), str):
                    added.append((line, answer | {"id": typed["id"], "answer": name}))
                case _:
                    problems.append(f"line {line}, answers: must be a list of answers, each with an id")
    return added


def _locate_audio(
    rows: list[tuple[int, Typed]], columns: CaseColumns, table: Path, suite_folder: Path
) -> None:
    folder, column = Path(os.path.relpath(table.parent, suite_folder)), columns.names.get("audio")
    # Common Voice's layout.
    clips = table.parent / "clips" if column == "path" else None
    for line, typed in rows:
        cell = typed.get("audio", "").strip()
        if table.suffix.lower() == ".parquet" and column and (not cell or cell.startswith('{"')):
            if not (typed.keys() & IN_PLACE_OF_AUDIO or _only_describes(typed)):
                typed["audio"] = (folder / f"{table.name}#{column}={line}").as_posix()
        elif name := _file_name(cell):
            in_clips = clips and os.path.isfile(clips / name)  # noqa: PTH113
            typed["audio"] = (folder / "clips" / name if in_clips else folder / name).as_posix()


def _parted_conversations(rows: list[tuple[int, Typed]], table: Path) -> Iterator[str]:
    """A warning for each pair of ids that differ only in capitals or a full stop, as a spreadsheet types."""
    first: dict[str, tuple[int, str]] = {}
    for line, typed in rows:
        if typed.keys() & {"turn", "answer"}:
            loosely = unicodedata.normalize("NFKC", typed["id"]).casefold().rstrip(".,")
            earlier_line, earlier_id = first.setdefault(loosely, (line, typed["id"]))
            if typed["id"] != earlier_id:
                yield (
                    f"{table.name}: the ids on lines {earlier_line} and {line} differ only in how they are "
                    "typed, so they are two cases; for one conversation, type them alike"
                )


def _conversations(rows: list[tuple[int, Typed]]) -> list[list[tuple[int, Typed]]]:
    """The rows of each case: its turns in order, then its answers, then any that only describe it.

    Where no id is shared, `turn` is only a note of where a clip came from.
    """
    shared = len({typed["id"] for _, typed in rows}) < len(rows)
    adaptive = {typed["id"] for _, typed in rows if typed.keys() & {"answer", "goal"}}
    groups = defaultdict(list)
    for line, typed in rows:
        if not shared:
            typed.pop("turn", None)
        if typed["id"] in adaptive and "answer" not in typed and not _only_describes(typed):
            # What such a caller opens with needs no number.
            typed.setdefault("turn", "1")
        is_part = typed.keys() & {"turn", "answer"} or _only_describes(typed)
        groups[typed["id"] if is_part else line].append((line, typed))
    for group in groups.values():
        group.sort(key=lambda row: ("turn" not in row[1], "answer" not in row[1], _turn_number(row[1]) or 0))
    return list(groups.values())


def _turn_number(typed: Typed) -> int | None:
    number = re.fullmatch(r"(\d{1,9})(\.0)?", typed.get("turn", ""))
    return int(number[1]) if number else None


def _case(group: list[tuple[int, Typed]], problems: list[str]) -> Typed:
    case: Typed = {}
    turns: dict[int | None, Typed] = {}
    answers: list[Typed] = []
    for line, typed in group:
        said = {key: value for key, value in typed.items() if key in CaseTurn.model_fields}
        if "answer" in typed:
            answers.append(said | {"id": typed["answer"], "when": typed.get("when")})
            if "turn" in typed:
                problems.append(f"line {line}: is both a turn and an answer; leave one of the two blank")
        elif "when" in typed:
            problems.append(f"line {line}, answer: is blank beside a `when`; give the answer an id")
        elif "turn" in typed:
            if (number := _turn_number(typed)) is None:
                problems.append(f"line {line}, turn: must be a whole number")
            elif number in turns:
                problems.append(
                    f"line {line}, turn: another row of this id is turn {number}; number each once"
                )
            turns[number] = said
        else:
            case |= said
        problems += (
            f"line {line}, {key}: differs from an earlier turn's, but belongs to the whole conversation"
            for key, value in typed.items()
            if key not in (*said, "turn", "answer", "answers", "when")
            and case.setdefault(key, value) != value
        )
    return case | {key: rows for key, rows in (("turns", [*turns.values()]), ("answers", answers)) if rows}
