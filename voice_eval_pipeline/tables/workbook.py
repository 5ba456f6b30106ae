"""XLSX workbooks: the one visible sheet that has the header, with each cell as a person sees it."""

import io
import re
import warnings
import zipfile
from collections import defaultdict
from datetime import date, datetime, time, timedelta
from decimal import ROUND_HALF_UP, Decimal, localcontext
from pathlib import Path

import openpyxl
from openpyxl.styles.numbers import BUILTIN_FORMATS
from openpyxl.utils.escape import unescape
from openpyxl.worksheet.worksheet import Worksheet

from voice_eval_pipeline.errors import InvalidInput
from voice_eval_pipeline.tables.grid import (
    MAX_TITLE_ROWS,
    Grid,
    MissingColumns,
    NumberedCells,
    Wanted,
    check_width,
)
from voice_eval_pipeline.text_files import ROUNDED_NUMBER

MAX_UNPACKED_BYTES = 300_000_000
# A spreadsheet keeps this many: it shows 0.1 + 0.2 as 0.3, and zeroes the last digit of a card number.
_SIGNIFICANT_DIGITS = 15
# These look different on every computer, so they are read as ISO 8601.
_LOCAL_DATE_FORMATS = (BUILTIN_FORMATS[14], BUILTIN_FORMATS[22], "General")
_LITERAL = r'"[^"]*"|\[[^\]]*\]|[\\_*].'
_DIGIT_PLACES = ("0", "#", "?")
_DATE_CODES = {"yy": "%y", "yyyy": "%Y", "mmm": "%b", "mmmm": "%B", "ddd": "%a", "dddd": "%A", "am/pm": "%p"}

# The row and column of each cell that holds something, and whether that is a formula.
_Written = dict[tuple[int, int], bool]


def read_workbook(path: Path, data: bytes, wanted: Wanted) -> Grid:
    fitting, rejected = [], []
    for sheet, written in _visible_sheets(path, data):
        rows = _rows(path, sheet, written)
        for number, cells in rows[: MAX_TITLE_ROWS + 1]:
            if wanted.is_header(cells):
                fitting.append((sheet, written, Grid(number, cells, [r for r in rows if r[0] > number])))
                break
            rejected.append(cells)
    if not fitting:
        raise MissingColumns(path, wanted.no_header(rejected))
    fitting = [(sheet, written, grid) for sheet, written, grid in fitting if grid.records] or fitting[:1]
    if len(fitting) > 1:
        titles = ", ".join(sheet.title for sheet, _, _ in fitting)
        raise InvalidInput(path, f"the sheets {titles} all have the columns; hide or remove all but one")

    [(sheet, written, grid)] = fitting
    read, problems = wanted.positions(grid.header), []
    for (row, column), is_formula in written.items():
        if row > grid.header_line and column - 1 in read:
            cell = sheet.cell(row, column)
            place = f"row {row}: cell {cell.coordinate}"
            if cell.data_type == "e":
                problems.append(f"{place} shows a spreadsheet error; type its text again after an apostrophe")
            elif isinstance(cell.value, int | float) and abs(cell.value) >= 10**_SIGNIFICANT_DIGITS:
                problems.append(f"{place} {ROUNDED_NUMBER}")
            # A formula whose result is "" is stored as text without a value.
            elif is_formula and cell.value is None and cell.data_type == "n":
                problems.append(f"{place} is a formula without a stored value; open the workbook and save it")
    if problems:
        raise InvalidInput(path, problems)
    return grid


def _visible_sheets(path: Path, data: bytes) -> list[tuple[Worksheet, _Written]]:
    """Opened twice, since openpyxl gives either the formulas or their stored results."""
    try:
        # The warnings are about styles and extensions, and some quote a cell.
        with zipfile.ZipFile(io.BytesIO(data)) as archive, warnings.catch_warnings(action="ignore"):
            if sum(member.file_size for member in archive.infolist()) <= MAX_UNPACKED_BYTES:
                results = openpyxl.load_workbook(io.BytesIO(data), data_only=True, keep_links=False)
                # To walk a loaded sheet would make every cell up to the last styled one, however far off.
                streamed = openpyxl.load_workbook(io.BytesIO(data), read_only=True, keep_links=False)
                sheets: list[tuple[Worksheet, _Written]] = []
                for sheet, stream in zip(results.worksheets, streamed.worksheets, strict=True):
                    if sheet.sheet_state == "visible":
                        stream.reset_dimensions()
                        cells = (cell for row in stream.iter_rows() for cell in row if cell.value is not None)
                        sheets.append((sheet, {(c.row, c.column): c.data_type == "f" for c in cells}))
                return sheets
    except Exception:  # A damaged file surfaces as any error of the zip, XML or openpyxl layers.
        raise InvalidInput(path, "is damaged, or not an .xlsx workbook; save it again as .xlsx") from None
    raise InvalidInput(path, f"unpacks to over the limit of {MAX_UNPACKED_BYTES / 1e6:g} MB; save it as CSV")


def _rows(path: Path, sheet: Worksheet, written: _Written) -> list[NumberedCells]:
    texts: defaultdict[int, dict[int, str]] = defaultdict(dict)
    for row, column in written:
        if text := displayed((cell := sheet.cell(row, column)).value, cell.number_format):
            texts[row][column] = text
    # A cell that is merged downwards is seen beside each of its rows.
    for merged in sheet.merged_cells.ranges:
        if text := texts.get(merged.min_row, {}).get(merged.min_col, ""):
            for row in filter(texts.__contains__, range(merged.min_row + 1, merged.max_row + 1)):
                texts[row][merged.min_col] = text
    check_width(f"{path}, sheet {sheet.title}", width := max(map(max, texts.values()), default=0))
    return [(row, [texts[row].get(column + 1, "") for column in range(width)]) for row in sorted(texts)]


def displayed(value: object, number_format: str) -> str:
    """The number 7 under the format 000 reads 007."""
    if isinstance(value, bool):
        return str(value).upper()
    if isinstance(value, int | float):
        return _number(value, number_format)
    if isinstance(value, timedelta):
        minutes, seconds = divmod(round(value.total_seconds()), 60)
        return f"{minutes // 60}:{minutes % 60:02}" + (f":{seconds:02}" if "s" in number_format else "")
    if isinstance(value, date | time):
        return _moment(value, number_format)
    return unescape(str(value or "")).replace("\r\n", "\n")


def _number(value: float, number_format: str) -> str:
    number = Decimal(value if isinstance(value, int) else f"{value:.{_SIGNIFICANT_DIGITS}g}")
    sections = number_format.split(";")
    # Conditions choose a section by size, as the lakh and crore formats do.
    for section in sections:
        least = re.search(r"\[>=?(\d+)\]", section)
        if not least or number >= int(least[1]):
            break
    tokens = re.findall(rf"{_LITERAL}|.", section)
    # Scientific notation and fractions would hide digits that were typed.
    if not set(tokens) & set(_DIGIT_PLACES) or set(tokens) & set("Ee/") or not number.is_finite():
        return f"{number:f}"

    point = tokens.index(".") if "." in tokens else len(tokens)
    before, after = tokens[:point], tokens[point + 1 :]
    places = sum(token in _DIGIT_PLACES for token in after)
    with localcontext(rounding=ROUND_HALF_UP):
        whole, _, fraction = f"{abs(number) * 100 ** tokens.count('%'):.{places}f}".partition(".")
    whole = (f"{int(whole):,}" if "," in before else whole).lstrip("0").zfill(before.count("0"))
    fraction = fraction.rstrip("0").ljust(after.count("0"), "0")
    text = _fill(before, whole) + (f".{fraction}" if fraction else "")
    text += "".join(_literal(token) for token in after if token not in _DIGIT_PLACES)
    return ("-" if number < 0 else "") + text.strip().lstrip(",")


def _fill(tokens: list[str], digits: str) -> str:
    """Digits go into their places from the right, and the leftmost place takes all that remain."""
    leftmost = next((index for index, token in enumerate(tokens) if token in _DIGIT_PLACES), None)
    text = ""
    for index, token in reversed(list(enumerate(tokens))):
        if token in _DIGIT_PLACES:
            cut = 0 if index == leftmost else -1
            digits, text = digits[:cut], digits[cut:] + text
        elif token != "," and (digits or token != "\\,"):
            text = _literal(token) + text
    return digits + text


def _moment(value: date | time, number_format: str) -> str:
    if number_format in _LOCAL_DATE_FORMATS:
        return str(value).removesuffix(" 00:00:00")
    if isinstance(value, time):
        value = datetime.combine(date(1900, 1, 1), value)
    year, month, day, hour, minute, second, *_ = value.timetuple()
    tokens = re.findall(rf"(?i){_LITERAL}|am/pm|y+|m+|d+|h+|s+|.", number_format.split(";")[0])
    codes = [token.lower() for token in tokens]
    units = {"y": year, "d": day, "h": (hour % 12 or 12) if "am/pm" in codes else hour, "s": second}
    letters = [code[0] if code[0] in "ymdhs" else "" for code in codes]
    text = ""
    for index, (token, code) in enumerate(zip(tokens, codes, strict=True)):
        # An `m` is the month, except just after hours or just before seconds.
        before, after = "".join(letters[:index]), "".join(letters[index + 1 :])
        units["m"] = minute if before.endswith("h") or after.startswith("s") else month
        if code in _DATE_CODES:
            text += value.strftime(_DATE_CODES[code])
        else:
            text += f"{units[code[0]]:0{len(code)}}" if letters[index] else _literal(token)
    return text


def _literal(token: str) -> str:
    if token.startswith("[$"):
        return token[2:-1].partition("-")[0]
    # A colour, a condition or padding shows as nothing.
    return token if len(token) == 1 else {'"': token[1:-1], "\\": token[1:]}.get(token[0], "")
