"""CSV and its relatives. The header settles the delimiter, so the content of a cell never can."""

import csv
import io
import re
from contextlib import suppress
from itertools import islice
from pathlib import Path

from voice_eval_pipeline.errors import InvalidInput
from voice_eval_pipeline.tables.grid import (
    MAX_TITLE_ROWS,
    Grid,
    MissingColumns,
    NumberedCells,
    Wanted,
    check_width,
)

DELIMITERS = ",;\t|"
MAX_CELL_CHARACTERS = 1_000_000
_MAX_HEADER_LINES = 20


def read_delimited(path: Path, text: str, wanted: Wanted) -> Grid:
    csv.field_size_limit(max(csv.field_size_limit(), MAX_CELL_CHARACTERS))
    (header_line, header), *records = _records(path, text, *_find_header(path, text, wanted))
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
        cells[:] = cells[:width] + [""] * (width - len(cells))
    if problems:
        raise InvalidInput(path, problems)
    return Grid(header_line, header, records)


def _find_header(path: Path, text: str, wanted: Wanted) -> tuple[int, str, list[str]]:
    """Its line, its delimiter and its cells."""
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


def _records(path: Path, text: str, first: int, delimiter: str, header: list[str]) -> list[NumberedCells]:
    """The header and all that follows it."""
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
