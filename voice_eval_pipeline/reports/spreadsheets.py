"""CSV files that people will open in a spreadsheet."""

import codecs
import csv
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import TypeAlias

from voice_eval_pipeline.store.files import Location, atomic_writer

Cell: TypeAlias = str | int | float | None

_FORMULA_START = re.compile(r"[\t\r]|\s*[=+\-@＝＋－＠]")
_NEGATIVE_NUMBER = re.compile(r"-[0-9]+(\.[0-9]+)?")


def write_csv(
    path: Location, header: Sequence[str], rows: Iterable[Sequence[Cell]], *, private: bool = False
) -> None:
    with csv_writer(path, header, private=private) as write_rows:
        write_rows(rows)


@contextmanager
def csv_writer(
    path: Location, header: Sequence[str], *, private: bool = False
) -> Iterator[Callable[[Iterable[Sequence[Cell]]], None]]:
    """Writes the file whole or not at all. Text that would run as a formula gets a leading apostrophe."""
    with atomic_writer(path, private=private) as file:
        # Without the byte-order mark, Excel reads Indic text in a legacy code page.
        text = codecs.getwriter("utf-8-sig")(file)
        # Quoting all text keeps it one cell where the spreadsheet also splits on semicolons or tabs.
        writer = csv.writer(text, quoting=csv.QUOTE_NONNUMERIC)
        writer.writerow(map(_inert, header))
        yield lambda rows: writer.writerows(map(_inert, row) for row in rows)


def _inert(cell: Cell) -> Cell:
    if isinstance(cell, str) and _FORMULA_START.match(cell) and not _NEGATIVE_NUMBER.fullmatch(cell):
        return f"'{cell}"
    return cell
