"""Reads YAML as people type it, and says what is wrong with it without quoting a caller.

Every scalar is the text that was typed, and the suite model gives it a type, so `no`, `007` and `2026-01-02`
stay text where text is wanted. Values are built from libyaml's events, not from its node tree, which would
take several times the memory and recurse without a limit.
"""

import re
import sys
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future
from contextlib import suppress
from difflib import get_close_matches
from functools import lru_cache
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

import yaml
from pydantic import BaseModel, ValidationError
from pydantic_core import ErrorDetails

from voice_eval_pipeline.errors import InvalidInput
from voice_eval_pipeline.fields import Declaration, Unquoted, Use, declarations
from voice_eval_pipeline.text_files import read_text
from voice_eval_pipeline.workers import spare_workers

M = TypeVar("M", bound=BaseModel)

MAX_BYTES = 100_000_000
MIN_BYTES_FOR_A_WORKER = 1_000_000
MAX_DEPTH = 32
MAX_ALIASED_VALUES = 2_000_000
NULLS = frozenset({"", "~", "null", "Null", "NULL"})
MERGE_KEY = "<<"
_JSON_LITERAL = re.compile(r"-?(0|[1-9][0-9]{0,99})(\.[0-9]+)?|[Tt]rue|[Ff]alse")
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

Place = tuple[int | str, ...]


class _Parsed(NamedTuple):
    document: Any
    duplicates: list[str]
    # The line and place of each key that has nothing after it.
    blanks: list[tuple[int, Place]]


_being_read: dict[Path, Future[_Parsed]] = {}


def read_ahead(path: Path) -> None:
    """Starts parsing a large file on a spare core, for the next `read_yaml` of it."""
    with suppress(OSError, ValueError):
        if path.stat().st_size >= MIN_BYTES_FOR_A_WORKER and (workers := spare_workers()):
            _being_read[path] = workers.submit(_parse, path.resolve())


def read_yaml(path: Path, model: type[BaseModel] | None = None) -> tuple[Any, list[str]]:
    """The document, and a problem for each duplicate key and each blank that would switch a check off."""
    ahead = _being_read.pop(path, None)
    # If the worker failed, the file is parsed here, so that the message names it as it was typed.
    parsed = ahead.result() if ahead and not ahead.exception() else _parse(path)
    blanks = (_blank_problem(model, line, place) for line, place in parsed.blanks if model)
    return parsed.document, [*parsed.duplicates, *filter(None, blanks)]


def _parse(path: Path) -> _Parsed:
    text = read_text(path, MAX_BYTES)
    try:
        builder = _Builder(iter(getattr(yaml, "CSafeLoader", yaml.SafeLoader)(text).get_event, None))
        return _Parsed(builder.document(), builder.duplicates, builder.blanks)
    except yaml.MarkedYAMLError as error:
        # The error's own text quotes the line, which may hold a caller's words.
        mark = error.problem_mark
        place = f"line {mark.line + 1}, column {mark.column + 1}" if mark else "YAML"
        raise InvalidInput(path, f"{place}: {error.problem}{_hint(error)}") from None
    except yaml.YAMLError:
        raise InvalidInput(path, "holds a control character, which YAML forbids; remove it") from None


def _blank_problem(model: type[BaseModel], line: int, place: Place) -> str | None:
    """A blank is often a half-finished edit, so where it would mean "off", the suite must say `null`."""
    field, is_expectation, is_name = Declaration(sections=(model,)), False, False
    for key in (part for part in place if isinstance(part, str) and part != MERGE_KEY):
        if is_name:
            is_name = False
            continue
        is_expectation |= field.use is Use.SCORED and field.default is None
        if (found := declarations(*field.sections).get(key)) is None:
            return None
        field, is_name = found, found.is_mapping
    if place in (("variants",), ("conditions",)) or (place[-1] in ("by_language", "by_tag") and is_name):
        return f"line {line}, {dotted(place)}: is blank; fill it in, or write null to have none"
    # The last key was a name of the user's own.
    if field.is_mapping and not is_name:
        return None
    is_limit = key.startswith(("max_", "min_", "budget_")) and "pipeline" not in place and "vad" not in place
    if (field.is_optional and (field.sections or is_limit)) or (is_expectation and key != "aliases"):
        defaults = ", or {} for its defaults" if key in ("llm", "tts", "stt", "intelligibility") else ""
        fix = f"fill it in, or write null to switch it off{defaults}"
        return f"line {line}, {dotted(place)}: is blank; {fix}"
    return None


def _hint(error: yaml.MarkedYAMLError) -> str:
    if isinstance(error, _Refused):
        return ""
    return "; indent with spaces, close every bracket, and put quotes around text that holds ': ' or a sign"


def _splits_a_number(left: Any, right: Any) -> bool:
    """Whether two items of a list look like one number, as in `[22,000]`, which YAML reads as 22 and 000."""
    return (
        right.start_mark.index == left.end_mark.index + 1
        and all(type(event) is yaml.ScalarEvent and not event.style for event in (left, right))
        and re.search(r"(?<!\d)\d{1,3},\d{2,3}(?!\d)", f"{left.value},{right.value}") is not None
    )


# Languages, tags and files repeat from case to case, which then share one string.
@lru_cache(maxsize=1024)
def _unquoted(typed: str) -> str | None:
    return None if typed in NULLS else Unquoted(typed) if _JSON_LITERAL.fullmatch(typed) else typed


class _Refused(yaml.MarkedYAMLError):
    def __init__(self, event: Any, problem: str) -> None:
        super().__init__(problem=problem, problem_mark=event.start_mark)


class _Builder:
    def __init__(self, events: Iterator[Any]) -> None:
        self.duplicates: list[str] = []
        self.blanks: list[tuple[int, Place]] = []
        self._place: list[int | str] = []
        self._events = events
        self._anchors: dict[str, tuple[Any, int]] = {}
        self._built = 0
        self._aliased = 0

    def document(self) -> Any:
        document = None
        for event in self._events:
            if isinstance(event, yaml.DocumentStartEvent):
                value = self._value(next(self._events), 0)
                if value is not None and document is not None:
                    raise _Refused(event, "a second document starts here; keep one suite in a file")
                document = document if value is None else value
        return document

    def _value(self, event: Any, depth: int) -> Any:
        kind, before = type(event), self._built
        self._built += 1
        value: Any
        if kind is yaml.AliasEvent:
            return self._alias(event)
        if event.tag and not event.tag.startswith("tag:yaml.org,2002:"):
            raise _Refused(event, "YAML reads a value that starts with ! as a tag; put quotes around it")
        if kind is yaml.ScalarEvent:
            value = _unquoted(event.value) if event.implicit[0] else event.value
        elif depth >= MAX_DEPTH:
            raise _Refused(event, f"nested more than {MAX_DEPTH} deep, which no suite needs")
        elif kind is yaml.MappingStartEvent:
            value = self._mapping(depth + 1)
        else:
            value = self._sequence(depth + 1)
        if event.anchor:
            self._anchors[event.anchor] = value, self._built - before
        return value

    def _sequence(self, depth: int) -> list[Any]:
        items: list[Any] = []
        previous = None
        while type(event := next(self._events)) is not yaml.SequenceEndEvent:
            if previous and _splits_a_number(previous, event):
                raise _Refused(event, 'one number or two? Write "1,500" in quotes, or 1, 500 with a space')
            self._place.append(len(items))
            items.append(self._value(event, depth))
            self._place.pop()
            previous = event
        return items

    def _mapping(self, depth: int) -> dict[str, Any]:
        mapping: dict[str, Any] = {}
        while type(event := next(self._events)) is not yaml.MappingEndEvent:
            if type(event) is not yaml.ScalarEvent:
                raise _Refused(event, "a key must be plain text; put quotes around text that holds { or [")
            key = sys.intern(event.value)
            if key in mapping:
                line = event.start_mark.line + 1 if event.start_mark else 1
                shown = f"the key {key}" if is_key_like(key) else "a key"
                self.duplicates.append(f"line {line}: {shown} appears twice; keep one")
            self._place.append(key)
            mapping[key] = self._value(value := next(self._events), depth)
            if mapping[key] is None and getattr(value, "value", None) == "":
                self.blanks.append((value.start_mark.line + 1, tuple(self._place)))
            self._place.pop()
        if MERGE_KEY in mapping:
            merged = mapping.pop(MERGE_KEY)
            for defaults in merged if isinstance(merged, list) else [merged]:
                if not isinstance(defaults, dict):
                    raise _Refused(event, "<< merges mappings only")
                mapping = defaults | mapping
        return mapping

    def _alias(self, event: Any) -> Any:
        if event.anchor not in self._anchors:
            raise _Refused(
                event, "this alias has no anchor above it; put quotes around text that starts with *"
            )
        value, size = self._anchors[event.anchor]
        self._built += size
        self._aliased += size
        if self._aliased > MAX_ALIASED_VALUES:
            raise _Refused(event, f"aliases expand to over {MAX_ALIASED_VALUES:,} values; use fewer")
        return value


def validated(
    model: type[M], typed: Any, source: object, *inside: str, spelled: Callable[[str], str] = str
) -> M:
    """Raises InvalidInput, naming each place from `inside` on. `spelled` rewrites each problem."""
    try:
        return model.model_validate(typed)
    except ValidationError as failure:
        found = ((dotted((*inside, *place_of(error))), describe(error, model)) for error in failure.errors())
        raise InvalidInput(source, [spelled(": ".join(filter(None, each))) for each in found]) from None


def describe(error: ErrorDetails, root: type[BaseModel]) -> str:
    """One of Pydantic's findings, reworded so that it names the fix."""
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
    """Whether a message may quote the key. In `{reference: yes, block it}`, one is a caller's words."""
    return re.fullmatch(r"[A-Za-z][\w.-]{0,63}", typed, re.ASCII) is not None


def place_of(error: ErrorDetails) -> tuple[int | str, ...]:
    location = error["loc"]
    stray_text = error["type"] == "extra_forbidden" and not is_key_like(str(location[-1]))
    return location[:-1] if stray_text else location


def dotted(location: Sequence[int | str]) -> str:
    parts = (f"[{part}]" if isinstance(part, int) else f".{part}" for part in location if part != "[key]")
    return "".join(parts).removeprefix(".")


def _keys_at(root: type[BaseModel], location: Sequence[int | str]) -> list[str]:
    fields = declarations(root)
    for part in location:
        if (field := fields.get(str(part))) and field.sections:
            fields = declarations(*field.sections)
    return list(fields)
