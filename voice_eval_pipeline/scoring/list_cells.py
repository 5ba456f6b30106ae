"""The entities and alternative references of a table's row, from the text of its cell."""

import ast
import json
import re
from typing import Any

from voice_eval_pipeline.text_files import ROUNDED_NUMBER, lost_its_digits

# Commas belong to amounts, and semicolons to sentences too.
BETWEEN_ENTITIES, BETWEEN_SENTENCES = r"[|;\n]", r"[|\n]"


def entities_in(cell: Any) -> list[tuple[str, ...]]:
    """Each entity's spellings. Raises ValueError for what is no list of entities."""
    return list(map(_spellings, _items(cell, BETWEEN_ENTITIES)))


def alternatives_in(cell: Any) -> list[str]:
    return list(map(_text, _items(cell, BETWEEN_SENTENCES)))


def split_cell(cell: str, separators: str) -> list[str]:
    return [item.strip() for item in re.split(separators, cell) if item.strip()]


def _items(cell: Any, separators: str) -> list[Any]:
    if not isinstance(cell, str):
        return [cell] if isinstance(cell, dict | int | float) else list(cell)
    if not re.match(r"""\s*(\{|\[\s*[]"'{\d-])""", cell):
        return split_cell(cell, separators)
    try:
        # As pandas saves a list, which is not quite JSON.
        is_python = re.match(r"\s*[\[{\s]+'", cell)
        items = (
            ast.literal_eval(cell.strip()) if is_python else json.loads(cell, parse_int=str, parse_float=str)
        )
    except (ValueError, TypeError, SyntaxError, RecursionError, MemoryError):
        raise ValueError("is not a well-formed list") from None
    return _items(items, separators)


def _spellings(entity: Any) -> tuple[str, ...]:
    if not isinstance(entity, dict):
        return (_text(entity),)
    aliases = entity.get("aliases") or ()
    return tuple(
        map(_text, (entity.get("value"), *(aliases if isinstance(aliases, list | tuple) else [aliases])))
    )


def _text(item: Any) -> str:
    if not isinstance(item, str | int | float) or not str(item).strip():
        raise ValueError("has an item that is no text")
    if lost_its_digits(str(item)):
        raise ValueError(ROUNDED_NUMBER)
    return str(item)
