"""Reports as JSON: writing one, reading anyone's, taking its text out, and the JSON Schemas."""

import re
from collections.abc import Iterator
from functools import cache
from typing import Any

import msgspec
from msgspec import UNSET
from msgspec.structs import asdict, replace
from pydantic.json_schema import GenerateJsonSchema, JsonSchemaValue
from pydantic_core import core_schema

from voice_eval_pipeline.errors import InvalidInput
from voice_eval_pipeline.metrics.figures import FLAGS, LATENCIES, QUALITIES
from voice_eval_pipeline.records.comparison import Comparison
from voice_eval_pipeline.records.recordings import Recordings
from voice_eval_pipeline.records.report import REPORT_SCHEMA, Plan, Report
from voice_eval_pipeline.records.result import Record, Result, Text
from voice_eval_pipeline.store.migrations import upgraded_config
from voice_eval_pipeline.suite.case_table import CaseTable
from voice_eval_pipeline.suite.config import redact_settings
from voice_eval_pipeline.suite.fixture import Fixture
from voice_eval_pipeline.suite.model import Suite

MAX_REPORT_BYTES = 4 * 2**30
DIALECT = {"$schema": "https://json-schema.org/draft/2020-12/schema"}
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
    """Reads a version 1 report, whether this tool wrote it or the one that it replaces."""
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
    report.config = upgraded_config(report.config)
    return report


def without_text(report: Report) -> Report:
    return replace(redact_settings(report), results=list(map(_redacted, report.results)))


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
        conversation=result.conversation and replace(result.conversation, detail=UNSET),
        caller=result.caller and replace(result.caller, text=UNSET),
        error=error,
    )


@cache
def schema_files() -> dict[str, bytes]:
    schemas = {"suite": _suite_schema()} | {
        record.__name__.lower(): msgspec.json.schema(record)
        for record in (Plan, Report, Comparison, Fixture, Recordings)
    }
    row = schemas["report"]["$defs"]["Result"]["properties"]
    for field, metrics in (("quality", QUALITIES), ("latency_ms", LATENCIES)):
        named = {metric.name: {"title": metric.title, "type": ["number", "null"]} for metric in metrics}
        row[field]["properties"] = named
    row["flags"]["items"]["examples"] = [flag.name for flag in FLAGS]
    return {
        f"{name}.schema.json": msgspec.json.encode(DIALECT | schema) + b"\n"
        for name, schema in schemas.items()
    }


class _AsTyped(GenerateJsonSchema):
    """Accepts what the loader does: unquoted text that looks like a number, and one item for a list."""

    def str_schema(self, schema: core_schema.StringSchema) -> JsonSchemaValue:
        return super().str_schema(schema) | {"type": ["string", "number", "boolean"]}

    def function_before_schema(self, schema: core_schema.BeforeValidatorFunctionSchema) -> JsonSchemaValue:
        plain = super().function_before_schema(schema)
        if plain.get("type") != "array" or "$ref" in plain["items"]:
            return plain
        return {"anyOf": [plain, plain["items"], {"type": "null"}]}


def _suite_schema() -> dict[str, Any]:
    schema = Suite.model_json_schema(schema_generator=_AsTyped)
    table = CaseTable.model_json_schema(schema_generator=_AsTyped)
    schema["properties"]["cases"] = {
        "anyOf": [schema["properties"]["cases"], table["properties"]["table"], table]
    }
    for name, part in schema["$defs"].items():
        if name.endswith("Price"):
            schema["$defs"][name] = {"anyOf": [part, {"const": "free"}]}
    return schema
