"""The one reader of tables: CSV or TSV, XLSX, JSONL and Parquet, with every cell a string as it was typed."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from voice_eval_pipeline.errors import InvalidInput
from voice_eval_pipeline.tables.delimited import read_delimited
from voice_eval_pipeline.tables.grid import Grid, MissingColumns, Wanted, column_key
from voice_eval_pipeline.tables.json_lines import read_json_lines
from voice_eval_pipeline.text_files import decode, read_bytes

MAX_TABLE_BYTES = 500_000_000
MAX_ROWS = 1_000_000

_ZIP_SIGNATURE = b"PK\x03\x04"
_OLD_OFFICE_SIGNATURE = b"\xd0\xcf\x11\xe0"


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
    return read_columns(path, Wanted(required, optional))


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
    """The content decides the format, since files get renamed. Parquet is too large to be read first."""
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
        return read_json_lines(path, text, wanted)
    return read_delimited(path, text, wanted)


def _read_parquet(path: Path, wanted: Wanted) -> Grid:
    """Rows count from 1. Audio is left in the file, which may be far larger than its text."""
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
    return Grid(0, header, [(n, [_text(row.get(name)) for name in header]) for n, row in enumerate(rows, 1)])


def _holds_audio(leaf: Any) -> bool:
    is_bytes = leaf.physical_type == "BYTE_ARRAY" and leaf.logical_type.type == "NONE"
    return is_bytes or (leaf.max_repetition_level > 0 and leaf.physical_type in ("FLOAT", "DOUBLE"))


def _text(value: object) -> str:
    if isinstance(value, list | dict):
        return json.dumps(value, ensure_ascii=False, default=str)
    return "" if value is None or value != value else str(value)
