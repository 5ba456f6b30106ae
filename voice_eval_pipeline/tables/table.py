"""The one reader of tables: CSV or TSV, XLSX, JSONL and Parquet, with every cell a string as it was typed."""

import csv
import io
import json
import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import islice
from pathlib import Path
from typing import Any

from voice_eval_pipeline.errors import InvalidInput
from voice_eval_pipeline.tables.grid import (
    MAX_TITLE_ROWS,
    Grid,
    MissingColumns,
    NumberedCells,
    Wanted,
    check_width,
    column_key,
)
from voice_eval_pipeline.text_files import ROUNDED_NUMBER, decode, lost_its_digits, read_bytes

MAX_TABLE_BYTES = 500_000_000
MAX_ROWS = 1_000_000
DELIMITERS = ",;\t|"
MAX_CELL_CHARACTERS = 1_000_000
_MAX_HEADER_LINES = 20

_ZIP_SIGNATURE = b"PK\x03\x04"
_OLD_OFFICE_SIGNATURE = b"\xd0\xcf\x11\xe0"
# Files that were joined end to end keep their byte-order marks.
_BETWEEN_OBJECTS = re.compile("[\\s,\ufeff]*")
_HALF_A_CHARACTER = re.compile("[\ud800-\udfff]")
# This tool's CSV files, and many others, put an apostrophe before text that would run as a formula.
_FORMULA_GUARD = re.compile(r"\A'(?=\s*[=+\-@＝＋－＠])")
_ONE_OBJECT_A_ROW = 'write one {...} for each row (in pandas, to_json with orient="records")'


@dataclass(frozen=True, slots=True)
class Row:
    # The line, or the sheet's row, on which it starts.
    line: int
    cells: list[str]
    positions: Mapping[str, int] = field(repr=False, compare=False)

    def get(self, name: str) -> str:
        """The cell under a column, however its header is cased or spaced; "" without such a column."""
        position = self.positions.get(column_key(name))
        return "" if position is None else self.cells[position]


@dataclass(frozen=True, slots=True)
class Table:
    columns: list[str]
    rows: list[Row]

    def has(self, name: str) -> bool:
        return column_key(name) in map(column_key, self.columns)


def read_table(path: Path, required: Sequence[str], optional: Sequence[str] = ()) -> Table:
    """Read a table in which each required column holds one text, and refuse one that has lost digits."""
    table = read_columns(path, Wanted(required, optional))
    rounded = [(row.line, name) for row in table.rows for name in required if lost_its_digits(row.get(name))]
    if rounded:
        raise InvalidInput(path, [f"line {line}, column {name}: {ROUNDED_NUMBER}" for line, name in rounded])
    return table


def read_columns(path: Path, wanted: Wanted) -> Table:
    """Read a table whose header, the first row that names every required column, may lie under a title.

    Raises InvalidInput for a damaged or ambiguous file. Its message never quotes a cell.
    """
    grid = _read_grid(path, wanted)
    # Files that were joined end to end repeat their header.
    records = [
        (line, cells) for line, cells in grid.records if any(map(str.strip, cells)) and cells != grid.header
    ]
    if len(records) > MAX_ROWS:
        raise InvalidInput(path, f"has more than the limit of {MAX_ROWS:,} rows; split it")

    kept = [
        position
        for position, name in enumerate(grid.header)
        if name.strip() or any(cells[position].strip() for _, cells in records)
    ]
    columns = [grid.header[position] for position in kept]
    if len(kept) < len(grid.header):
        records = [(line, [cells[position] for position in kept]) for line, cells in records]

    positions: dict[str, int] = {}
    for position, name in enumerate(columns):
        if (key := column_key(name)) and positions.setdefault(key, position) != position:
            problem = f"line {grid.header_line}: two columns are named {name.strip()}; rename or remove one"
            raise InvalidInput(path, problem)
    return Table(columns, [Row(line, cells, positions) for line, cells in records])


def _read_grid(path: Path, wanted: Wanted) -> Grid:
    """Choose the parser by content, since files get renamed. Parquet, which may be huge, goes by name."""
    if path.suffix.lower() == ".parquet" and path.is_file():
        return _read_parquet(path, wanted)
    data = read_bytes(path, MAX_TABLE_BYTES)
    if data.startswith(_OLD_OFFICE_SIGNATURE):
        raise InvalidInput(path, "is an .xls or password-protected workbook; save it as plain .xlsx or CSV")
    if data.startswith(_ZIP_SIGNATURE):
        # openpyxl takes a while to import.
        from voice_eval_pipeline.tables.workbook import read_workbook

        return read_workbook(path, data, wanted)
    text = decode(data, path).replace("\r\n", "\n").replace("\r", "\n")
    if path.suffix.lower() in (".jsonl", ".ndjson", ".json") or text[:1000].lstrip().startswith('{"'):
        return _read_json_lines(path, text, wanted)
    return _read_delimited(path, text, wanted)


def _read_parquet(path: Path, wanted: Wanted) -> Grid:
    """Read every column but audio, which may be far larger than the text. Rows count from 1."""
    import pyarrow as pa
    import pyarrow.parquet as pq

    try:
        with pq.ParquetFile(path) as file:
            if wanted.missing(header := file.schema_arrow.names):
                raise MissingColumns(path, wanted.no_header([header]))
            leaves = [leaf.path for leaf in file.schema if not _holds_audio(leaf)]
            rows = file.read(leaves).slice(0, MAX_ROWS + 1).to_pylist()
    except (pa.ArrowException, OSError):
        raise InvalidInput(path, "is damaged, or not a Parquet file; download or write it again") from None
    for name in (header[position] for position in Wanted(wanted.required, ()).positions(header)):
        if any(name not in row or isinstance(row[name], list | dict) for row in rows):
            raise InvalidInput(path, f"has lists or bytes under {name}; give each row one text or number")
    return Grid(0, header, list(enumerate(([_arrow_cell(r.get(name)) for name in header] for r in rows), 1)))


def _holds_audio(leaf: Any) -> bool:
    is_bytes = leaf.physical_type == "BYTE_ARRAY" and leaf.logical_type.type == "NONE"
    return is_bytes or (leaf.max_repetition_level > 0 and leaf.physical_type in ("FLOAT", "DOUBLE"))


def _arrow_cell(value: object) -> str:
    if isinstance(value, list | dict):
        return json.dumps(value, ensure_ascii=False, default=str)
    return "" if value is None or value != value else str(value)


def _read_delimited(path: Path, text: str, wanted: Wanted) -> Grid:
    """Read CSV or a relative. Only the header decides the delimiter, so no cell's content can."""
    csv.field_size_limit(max(csv.field_size_limit(), MAX_CELL_CHARACTERS))
    (header_line, header), *records = _csv_records(path, text, *_csv_header(path, text, wanted))
    check_width(path, len(header))
    records = [(line, cells) for line, cells in records if any(map(str.strip, cells))]
    width = len(header)
    # Empty cells past the header are padding only if every row has them: in a single row, they
    # are what an unquoted delimiter pushed out.
    evenly_padded = len({len(cells) for _, cells in records}) == 1
    problems = []
    for line, cells in records:
        counted = f"line {line}: the header has {width} cells and this row {len(cells)}"
        if len(cells) > width and (not evenly_padded or any(map(str.strip, cells[width:]))):
            problems.append(f"{counted}; put double quotes around a cell that holds the delimiter")
        elif len(cells) < width and (absent := wanted.missing(header, header[: len(cells)])):
            problems.append(f"{counted}, so no {', '.join(absent)}; complete the row or remove it")
        cells[:] = [_FORMULA_GUARD.sub("", cell) for cell in cells[:width]] + [""] * (width - len(cells))
    if problems:
        raise InvalidInput(path, problems)
    return Grid(header_line, header, records)


def _csv_header(path: Path, text: str, wanted: Wanted) -> tuple[int, str, list[str]]:
    """Return the header's line, delimiter and cells."""
    lines = list(islice(io.StringIO(text), MAX_TITLE_ROWS + _MAX_HEADER_LINES))
    fitting, rejected = [], []
    # Each line is tried afresh, since a title need not be valid CSV.
    for start in range(min(len(lines), MAX_TITLE_ROWS + 1)):
        window = lines[start : start + _MAX_HEADER_LINES]
        for delimiter in DELIMITERS:
            with suppress(csv.Error):
                cells = next(csv.reader(window, delimiter=delimiter, skipinitialspace=True))
                if wanted.is_header(cells):
                    fitting.append((start + 1, delimiter, next(csv.reader(window, delimiter=delimiter))))
                rejected.append(cells)
        if fitting:
            return max(fitting, key=lambda header: len(header[2]))
    raise MissingColumns(path, wanted.no_header(rejected)) if text.strip() else InvalidInput(path, "is empty")


def _csv_records(path: Path, text: str, first: int, delimiter: str, header: list[str]) -> list[NumberedCells]:
    """Parse the header and the rows below it, refusing a stray quote that would join rows."""
    # In a file that is typed as `a, b, c`, the space belongs to the delimiter.
    spaced = {cell[0] for cell in header[1:] if cell} == {" "}
    lines = io.StringIO(text).readlines()[first - 1 :]
    # A comma in a sentence has a space after it, and one between cells has none.
    between = re.compile(re.escape(delimiter) + ("" if spaced or delimiter == "\t" else "(?! )"))
    reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=spaced, strict=True)
    # Many programs write TSV without quoting, and then each line has all its tabs and a quote is just text.
    rows = [(n, line.rstrip("\n").split("\t")) for n, line in enumerate(lines, first) if line.strip()]
    unquoted = delimiter == "\t" and rows[0][1] == header and {len(row) for _, row in rows} == {len(header)}
    records, done = [], 0
    cause = 'a quote is not closed where its cell ends; write a quote inside a quoted cell as ""'
    try:
        for cells in reader:
            own = list(filter(str.strip, lines[done : reader.line_num]))
            if len(own) > 1 and all(len(between.findall(line)) >= len(header) - 1 > 0 for line in own):
                cause = f"a quote joins {len(own)} rows into one; remove it, or the line breaks in its cell"
                break
            if unquoted and own and len(cells) != len(header):
                break
            records.append((first + done, cells))
            done = reader.line_num
        else:
            return records
    except csv.Error as error:
        if "field limit" in str(error):
            cause = f"a quote is not closed, or a cell has over {MAX_CELL_CHARACTERS:,} characters"
    if unquoted:
        return rows
    raise InvalidInput(path, f"line {first + done}: {cause}")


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


def _read_json_lines(path: Path, text: str, wanted: Wanted) -> Grid:
    """Read JSON objects: one a line, indented, or in a single array."""
    names: dict[str, str] = {}
    objects: list[tuple[int, dict[str, str]]] = []
    problems = []
    for line, members in _json_objects(path, text):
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


def _json_objects(path: Path, text: str) -> Iterator[tuple[int, list[tuple[str, str, bool]]]]:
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
            yield line, [(name, _json_cell(value), isinstance(value, list)) for name, value in members]
        except (json.JSONDecodeError, RecursionError) as error:
            cause = getattr(error, "msg", "nested too deeply")
            raise InvalidInput(path, f"line {line}: is not valid JSON ({cause})") from None


def _json_cell(value: object) -> str:
    return "" if value is None else str(value) if isinstance(value, str) else _json_text(value)


def _json_text(value: object) -> str:
    if isinstance(value, _Members):
        return "{" + ", ".join(f"{_json_text(name)}: {_json_text(item)}" for name, item in value) + "}"
    if isinstance(value, list):
        return "[" + ", ".join(map(_json_text, value)) + "]"
    return str(value) if isinstance(value, _Number) else json.dumps(value, ensure_ascii=False)
