"""JSON objects, one per line. Indented objects and a single array of them are read too."""

import json
import re
from collections.abc import Iterator
from pathlib import Path

from voice_eval_pipeline.errors import InvalidInput
from voice_eval_pipeline.tables.grid import Grid, MissingColumns, Wanted, check_width, column_key

# Files that were joined end to end keep their byte-order marks.
_BETWEEN_OBJECTS = re.compile("[\\s,\ufeff]*")
_HALF_A_CHARACTER = re.compile("[\ud800-\udfff]")
_ONE_OBJECT_A_ROW = 'write one {...} for each row (in pandas, to_json with orient="records")'


class _Number(str):
    """A number's own spelling, so that 1.50 does not become 1.5."""


class _Members(list[tuple[str, object]]):
    """An object's members in order, so that a repeated key is seen."""


# Python writes a missing value as a bare NaN.
_DECODER = json.JSONDecoder(
    parse_int=_Number,
    parse_float=_Number,
    parse_constant=lambda name: None if name == "NaN" else _Number(name),
    object_pairs_hook=_Members,
    strict=False,
)


def read_json_lines(path: Path, text: str, wanted: Wanted) -> Grid:
    names: dict[str, str] = {}
    objects: list[tuple[int, dict[str, str]]] = []
    problems = []
    for line, members in _objects(path, text):
        cells: dict[str, str] = {}
        for name, cell, several in members:
            if several and column_key(name) in map(column_key, wanted.required):
                raise InvalidInput(path, f"line {line}: {name} holds several values; {_ONE_OBJECT_A_ROW}")
            if _HALF_A_CHARACTER.search(name + cell):
                raise InvalidInput(path, f"line {line}: a \\u escape is half of a character; remove it")
            if (key := column_key(name)) in cells:
                problems.append(f"line {line}: two keys are named {name}; rename or remove one")
            names.setdefault(key, name)
            cells[key] = cell
        check_width(path, len(names))
        if cells:
            objects.append((line, cells))
    if not objects:
        return Grid(1, list(wanted.required), [])

    header = list(names.values())
    if missing := wanted.missing(header):
        raise MissingColumns(path, f"has no key {', '.join(missing)}; its keys are {', '.join(header)}")
    for line, cells in objects:
        if missing := wanted.missing(header, cells):
            problems.append(f'line {line}: has no {", ".join(missing)}; give it as "" if it is empty')
    if problems:
        raise InvalidInput(path, problems)
    return Grid(1, header, [(line, [cells.get(key, "") for key in names]) for line, cells in objects])


def _objects(path: Path, text: str) -> Iterator[tuple[int, list[tuple[str, str, bool]]]]:
    """Each object's first line, and its keys with their cells and whether those are lists or objects."""
    if text.lstrip().startswith("[") and text.rstrip().endswith("]"):
        text = text.replace("[", " ", 1).rstrip()[:-1]
    line, previous, end = 1, 0, 0
    while (gap := _BETWEEN_OBJECTS.match(text, end)) and (start := gap.end()) < len(text):
        line += text.count("\n", previous, start)
        previous = start
        try:
            members, end = _DECODER.raw_decode(text, start)
            if not isinstance(members, _Members):
                raise InvalidInput(path, f"line {line}: is not a JSON object; write one {{...}} per line")
            yield line, [(name, _cell(value), isinstance(value, list)) for name, value in members]
        except (json.JSONDecodeError, RecursionError) as error:
            cause = getattr(error, "msg", "nested too deeply")
            raise InvalidInput(path, f"line {line}: is not valid JSON ({cause})") from None


def _cell(value: object) -> str:
    return "" if value is None else str(value) if isinstance(value, str) else _json_text(value)


def _json_text(value: object) -> str:
    if isinstance(value, _Members):
        return "{" + ", ".join(f"{_json_text(name)}: {_json_text(item)}" for name, item in value) + "}"
    if isinstance(value, list):
        return "[" + ", ".join(map(_json_text, value)) + "]"
    return str(value) if isinstance(value, _Number) else json.dumps(value, ensure_ascii=False)
