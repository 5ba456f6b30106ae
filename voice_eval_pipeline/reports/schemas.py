"""JSON Schemas of what users write and read, generated from the models."""

from typing import Any

import msgspec
from pydantic.json_schema import GenerateJsonSchema, JsonSchemaValue
from pydantic_core import core_schema

from voice_eval_pipeline.metrics.figures import FLAGS, LATENCIES, QUALITIES
from voice_eval_pipeline.records.comparison import Comparison
from voice_eval_pipeline.records.plan import Plan
from voice_eval_pipeline.records.report import Report
from voice_eval_pipeline.suite.case_table import CaseTable
from voice_eval_pipeline.suite.fixture import Fixture
from voice_eval_pipeline.suite.model import Suite

DIALECT = {"$schema": "https://json-schema.org/draft/2020-12/schema"}


def schema_files() -> dict[str, bytes]:
    schemas = {"suite": _suite_schema()} | {
        record.__name__.lower(): msgspec.json.schema(record) for record in (Plan, Report, Comparison, Fixture)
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
