"""A `str.translate` table that learns each character when it first meets it."""

from collections.abc import Callable

# Real text uses a few hundred characters; the limit keeps binary junk from growing the table.
_MOST_REMEMBERED = 8192


class CharacterTable(dict[int, str]):
    """Walking all of Unicode up front would cost a second at import."""

    def __init__(self, replace: Callable[[str], str]) -> None:
        self._replace = replace

    def __missing__(self, code_point: int) -> str:
        replacement = self._replace(chr(code_point))
        if len(self) < _MOST_REMEMBERED:
            self[code_point] = replacement
        return replacement
