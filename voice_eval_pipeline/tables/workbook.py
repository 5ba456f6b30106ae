"""XLSX workbooks: the one visible sheet that has the header."""

import io
import warnings
import zipfile
from collections import defaultdict
from pathlib import Path

import openpyxl
from openpyxl.utils import get_column_letter
from openpyxl.worksheet.worksheet import Worksheet

from voice_eval_pipeline.errors import InvalidInput
from voice_eval_pipeline.tables.cell_display import displayed
from voice_eval_pipeline.tables.grid import (
    MOST_COLUMNS,
    MOST_TITLE_ROWS,
    Grid,
    MissingColumns,
    Wanted,
)

MOST_UNPACKED_BYTES = 300_000_000


def read_workbook(path: Path, data: bytes, wanted: Wanted) -> Grid:
    sheets = [sheet for sheet in _open(path, data, results=True) if sheet.sheet_state == "visible"]
    fitting = []
    rejected = []
    for sheet in sheets:
        rows = _rows(path, sheet)
        for number, cells in rows[: MOST_TITLE_ROWS + 1]:
            if wanted.is_header(cells):
                fitting.append((sheet, Grid(number, cells, [row for row in rows if row[0] > number])))
                break
            rejected.append(cells)
    if not fitting:
        raise MissingColumns(path, wanted.no_header(rejected))
    fitting = [(sheet, grid) for sheet, grid in fitting if grid.records] or fitting[:1]
    if len(fitting) > 1:
        titles = ", ".join(sheet.title for sheet, _ in fitting)
        raise InvalidInput(path, f"the sheets {titles} all have the columns; hide or remove all but one")

    sheet, grid = fitting[0]
    formulas = next(twin for twin in _open(path, data, results=False) if twin.title == sheet.title)
    if problems := _cells_without_a_value(sheet, formulas, grid, wanted):
        raise InvalidInput(path, problems)
    return grid


def _open(path: Path, data: bytes, *, results: bool) -> list[Worksheet]:
    """The sheets, with either the formulas or their stored results; openpyxl cannot give both."""
    try:
        with zipfile.ZipFile(io.BytesIO(data)) as archive:
            unpacked = sum(member.file_size for member in archive.infolist())
        if unpacked <= MOST_UNPACKED_BYTES:
            # The warnings are about styles and extensions, and some quote a cell.
            with warnings.catch_warnings(action="ignore"):
                book = openpyxl.load_workbook(io.BytesIO(data), data_only=results, keep_links=False)
            return [sheet for sheet in book.worksheets if isinstance(sheet, Worksheet)]
    except Exception:  # A damaged file surfaces as any error of the zip, XML or openpyxl layers.
        raise InvalidInput(path, "is damaged, or not an .xlsx workbook; save it again as .xlsx") from None
    raise InvalidInput(path, f"unpacks to over the limit of {MOST_UNPACKED_BYTES / 1e6:g} MB; save it as CSV")


def _rows(path: Path, sheet: Worksheet) -> list[tuple[int, list[str]]]:
    texts: defaultdict[int, dict[int, str]] = defaultdict(dict)
    # iter_rows would create every cell up to the last styled one, which may be a million rows down.
    for (row, column), cell in sheet._cells.items():
        if text := displayed(cell.value, cell.number_format):
            texts[row][column] = text
    # A cell that is merged downwards is seen beside each of its rows.
    for merged in sheet.merged_cells.ranges:
        if text := texts.get(merged.min_row, {}).get(merged.min_col, ""):
            for row in range(merged.min_row + 1, merged.max_row + 1):
                if row in texts:
                    texts[row][merged.min_col] = text
    width = max(map(max, texts.values()), default=0)
    if width > MOST_COLUMNS:
        raise InvalidInput(path, f"the sheet {sheet.title} has over the limit of {MOST_COLUMNS:,} columns")
    return [(row, [texts[row].get(column + 1, "") for column in range(width)]) for row in sorted(texts)]


def _cells_without_a_value(sheet: Worksheet, formulas: Worksheet, grid: Grid, wanted: Wanted) -> list[str]:
    columns = {position + 1 for position in wanted.positions(grid.header)}
    problems = []
    for (row, column), written in formulas._cells.items():
        if row <= grid.header_line or column not in columns:
            continue
        stored = sheet.cell(row, column)
        place = f"row {row}: cell {get_column_letter(column)}{row}"
        if stored.data_type == "e":
            problems.append(f"{place} shows a spreadsheet error; type its text again after an apostrophe")
        # A formula whose result is "" is stored as text without a value.
        elif written.data_type == "f" and stored.value is None and stored.data_type == "n":
            problems.append(f"{place} is a formula without a stored value; open the workbook and save it")
    return problems
