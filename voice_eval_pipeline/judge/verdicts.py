"""What a judge may answer. A reply that is anything else leaves its row unjudged."""

import re
from typing import Annotated, Any, TypeVar

import msgspec
from msgspec import Meta, Struct


class MeaningVerdict(Struct, frozen=True):
    """A model writes the fields in this order, so each score comes after its reasons."""

    intent_explanation: str
    intent_score: Annotated[int, Meta(ge=0, le=1)]
    ground_truth_entities: str
    preserved_entities: str
    missing_entities: str
    entity_explanation: str
    entity_score: Annotated[float, Meta(ge=0, le=1)]


class SpanVerdict(Struct, frozen=True):
    reasoning: str
    equivalent: bool


Verdict = TypeVar("Verdict", bound=Struct)

_REASONING = re.compile(r"\s*<think>.*?</think>", re.DOTALL)
_FENCE = "```"


class MalformedVerdict(ValueError):
    """Its message names a field at most, never a value."""


def reply_schema(kind: type[Struct]) -> dict[str, Any]:
    """Flat, without references or titles, since servers differ in the keywords that they accept."""
    properties = msgspec.json.schema(kind)["$defs"][kind.__name__]["properties"]
    return {
        "type": "object",
        "properties": properties,
        "required": list(properties),
        "additionalProperties": False,
    }


def parse_verdict(reply: str, kind: type[Verdict]) -> Verdict:
    """The whole reply, or its one fenced block. An object amid prose may be a transcript being quoted."""
    if reasoning := _REASONING.match(reply):
        reply = reply[reasoning.end() :]
    if not reply.lstrip().startswith("{") and reply.count(_FENCE) == 2:
        reply = reply.split(_FENCE)[1].removeprefix("json").removeprefix("JSON")
    try:
        given = msgspec.json.decode(reply, type=dict[str, Any])
    except (msgspec.DecodeError, RecursionError):
        raise MalformedVerdict("the reply is not one JSON object") from None
    fields = [field for field in msgspec.structs.fields(kind) if field.name in given]
    try:
        return msgspec.convert({field.name: _tidy(given[field.name], field.type) for field in fields}, kind)
    except msgspec.ValidationError as error:
        raise MalformedVerdict(f"the verdict is not valid: {error}") from None


def _tidy(value: object, expected: object) -> object:
    """Forgive the form where the meaning is beyond doubt: a list or null for text, and 1.0 for 1."""
    if expected is str and value is None:
        return ""
    if expected is str and isinstance(value, list):
        return ", ".join(map(str, value))
    return int(value) if isinstance(value, float) and value.is_integer() else value
