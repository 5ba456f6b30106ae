"""Reports as JSON files: writing them, reading anyone's, and taking the text out of one."""

import re
from collections.abc import Iterator
from typing import Any

import msgspec
from msgspec import UNSET
from msgspec.structs import asdict, replace

from voice_eval_pipeline.errors import InvalidInput
from voice_eval_pipeline.records.config import redact_config
from voice_eval_pipeline.records.report import REPORT_SCHEMA, Report
from voice_eval_pipeline.records.result import Record, Result, Text

MAX_REPORT_BYTES = 4 * 2**30
# Lists that grow with the run. Each item takes one line, and the whole is never in memory as text.
_LONG_LISTS = ("results", "cases")


class _Versioned(Record):
    schema_version: str = ""


def json_chunks(document: Record) -> Iterator[bytes]:
    yield from _members(asdict(document), b"\n")
    yield b"\n"


def _members(members: dict[str, Any], outer: bytes) -> Iterator[bytes]:
    """`outer` starts a line at the object's own depth."""
    encode, inner, opening = msgspec.json.Encoder().encode, outer + b"  ", b"{"
    for name, value in members.items():
        if value is UNSET:
            continue
        yield opening + inner + encode(name) + b": "
        opening = b","
        if name == "config" and value and isinstance(value, dict):
            yield from _members(value, inner)
        elif name in _LONG_LISTS and value:
            for place, item in enumerate(value):
                yield (b"," if place else b"[") + inner + b"  " + encode(item)
            yield inner + b"]"
        else:
            yield msgspec.json.format(encode(value), indent=2).replace(b"\n", inner)
    yield outer + b"}"


def parse_report(data: str | bytes, source: object) -> Report:
    """Also one that the replaced tool wrote."""
    try:
        version = msgspec.json.decode(data, type=_Versioned).schema_version
        if not re.fullmatch(re.escape(REPORT_SCHEMA) + r"(\.\d+)*", version):
            raise InvalidInput(
                source, f"has schema_version {version[:40]!r}; only {REPORT_SCHEMA} can be read"
            )
        report = msgspec.json.decode(data, type=Report)
    except (msgspec.DecodeError, RecursionError) as error:
        raise InvalidInput(source, f"is not a run's report.json: {error}") from None
    cases, pipeline = report.config.get("cases", []), report.config.get("pipeline", {})
    if not (isinstance(cases, list) and all(isinstance(part, dict) for part in (pipeline, *cases))):
        raise InvalidInput(source, "is not a run's report.json: its config is not a suite's")
    return report


def without_text(report: Report) -> Report:
    return replace(report, config=redact_config(report.config), results=list(map(_redacted, report.results)))


def _redacted(result: Result) -> Result:
    def digest(text: Text | None) -> Text | None:
        return replace(text, redacted=True, text=UNSET) if text else None

    error = replace(result.error, detail=UNSET) if result.error else None
    return replace(
        result,
        transcript=digest(result.transcript),
        response=digest(result.response),
        tool_calls=UNSET,
        expectations=result.expectations and replace(result.expectations, detail=UNSET),
        error=error,
    )
