"""Pydantic's findings, reworded so that each names a place and a fix and quotes no caller."""

import re
from collections.abc import Iterator, Sequence
from difflib import get_close_matches
from typing import Any, get_args

from pydantic import BaseModel
from pydantic_core import ErrorDetails

_FIXES = {
    "missing": "is required; add it",
    "finite_number": "must be a finite number",
    "float_parsing": "must be a plain finite number, such as 2.5",
    "float_type": "must be a number",
    "int_parsing": "must be a whole number",
    "int_type": "must be a whole number",
    "bool_parsing": "must be true or false",
    "bool_type": "must be true or false",
    "model_type": "must be a mapping of keys to values",
    "dict_type": "must be a mapping of keys to values",
    "list_type": "must be a list",
    "tuple_type": 'must be a list, such as ["a", "b"]',
    "too_short": "is empty; add at least one",
    "string_too_short": "is empty; fill it in",
    "date_from_datetime_parsing": "must be a date, such as 2026-10-22",
}
_PATTERN_FIXES = {
    "name": "must be letters, digits, dots, hyphens and underscores",
    "cron": "must be five cron fields, such as 0 2 * * *",
    "currency": "must be a three-letter code, such as USD",
}


def describe(error: ErrorDetails, root: type[BaseModel]) -> str:
    kind, location = error["type"], error["loc"]
    if kind == "extra_forbidden":
        key = str(location[-1])
        if close := get_close_matches(key.lower(), _keys_at(root, location[:-1]), n=1):
            return f"unknown key; did you mean {close[0]}?"
        if is_key_like(key):
            return "unknown key; remove it"
        return "holds text where a key belongs; put quotes around text that holds a comma"
    if kind == "value_error":
        return str(error["ctx"]["error"])
    if kind == "string_type":
        if error["input"] is None:
            return 'has no value; write the text in quotes ("null" for that word, "" for none)'
        return "must be text; put quotes around it"
    if kind == "string_pattern_mismatch":
        return _PATTERN_FIXES.get(str(location[-1]), "is blank or not in the expected form")
    if kind == "less_than_equal" and location == ("version",):
        return "is newer than this release reads; upgrade voice-eval"
    return _FIXES.get(kind) or error["msg"].replace("Input should", "must").replace("String should", "must")


def is_key_like(typed: str) -> bool:
    """In `{reference: yes, block it}`, YAML makes a key of a caller's words, which no message may quote."""
    return re.fullmatch(r"[A-Za-z][\w.-]{0,63}", typed, re.ASCII) is not None


def place_of(error: ErrorDetails) -> tuple[int | str, ...]:
    location = error["loc"]
    stray_text = error["type"] == "extra_forbidden" and not is_key_like(str(location[-1]))
    return location[:-1] if stray_text else location


def dotted(location: Sequence[int | str]) -> str:
    parts = (f"[{part}]" if isinstance(part, int) else f".{part}" for part in location if part != "[key]")
    return "".join(parts).removeprefix(".")


def _keys_at(model: type[BaseModel], location: Sequence[int | str]) -> list[str]:
    for part in location:
        if field := model.model_fields.get(str(part)):
            model = next(_models_in(field.annotation), model)
    return list(model.model_fields)


def _models_in(annotation: Any) -> Iterator[type[BaseModel]]:
    if isinstance(annotation, type) and issubclass(annotation, BaseModel):
        yield annotation
    for argument in get_args(annotation):
        yield from _models_in(argument)
