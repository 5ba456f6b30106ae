"""What every format is parsed into, and how its header is recognised."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import lru_cache

from voice_eval_pipeline.errors import InvalidInput

MAX_TITLE_ROWS = 100
MAX_COLUMNS = 2_000

_INVISIBLE = re.compile("[\ufeff\u200b\u200e\u200f]")
_WORD_BREAKS = re.compile(r"[\s_-]+")
# The line on which a row starts, and as many cells as the header has.
NumberedCells = tuple[int, list[str]]


class MissingColumns(InvalidInput):
    """No header names every required column, so a caller may try the columns' other names."""


@dataclass(frozen=True, slots=True)
class Grid:
    header_line: int
    header: list[str]
    records: list[NumberedCells]


def check_width(source: object, columns: int) -> None:
    if columns > MAX_COLUMNS:
        raise InvalidInput(source, f"has more than the limit of {MAX_COLUMNS:,} columns")


@lru_cache(maxsize=4096)
def column_key(name: str) -> str:
    """Fold a column's name, so that `ground_truth`, ` Ground Truth ` and `GROUND-TRUTH` are equal."""
    return _WORD_BREAKS.sub("_", _INVISIBLE.sub("", name).strip()).casefold()


@dataclass(frozen=True, slots=True)
class Wanted:
    """The columns that the caller will read. One that is required holds a single value, never a list."""

    required: Sequence[str]
    optional: Sequence[str]

    def positions(self, header: Sequence[str]) -> list[int]:
        keys = {column_key(name) for name in (*self.required, *self.optional)}
        return [position for position, name in enumerate(header) if column_key(name) in keys]

    def missing(self, header: Sequence[str], row: Iterable[str] | None = None) -> list[str]:
        """List the required columns that the header lacks or, given a row's columns, that the row lacks."""
        keys = set(map(column_key, header if row is None else row))
        return [name for name in self.required if column_key(name) not in keys]

    def is_header(self, cells: Sequence[str]) -> bool:
        if self.required or self.optional:
            return not self.missing(cells) and bool(self.positions(cells))
        return any(map(str.strip, cells))

    def no_header(self, candidates: Iterable[Sequence[str]]) -> str:
        """Why none of these rows is the header."""
        nearest = max(candidates, key=lambda cells: len(self.positions(cells)), default=())
        missing = ", ".join(self.missing(nearest) or self.optional)
        # A row that names no known column may be a caller's words rather than a header.
        if not self.positions(nearest):
            return f"has no header row that names the columns {missing}"
        return f"has no column {missing}; its columns are {', '.join(filter(None, map(str.strip, nearest)))}"
