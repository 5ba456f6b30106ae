"""Reads a report's `config` by the suite's declarations, and hides all that is not declared public."""

import hashlib
import json
import re
from functools import cache, lru_cache
from typing import Any

from msgspec.structs import replace
from pydantic import BaseModel
from pydantic_core import PydanticUndefined

from voice_eval_pipeline.fields import Declaration, Public, Visibility, declarations
from voice_eval_pipeline.records.digests import current_key, keyed_text, masked_numbers, masked_urls, signed
from voice_eval_pipeline.records.report import Report
from voice_eval_pipeline.suite.case import Case
from voice_eval_pipeline.suite.model import Suite

JUDGE_MODEL = "judge_model"
_CLIP_PATH = re.compile(r"(?s)\A.+?(?= \((channel|start_ms|end_ms)=|\Z)")
_UNDECLARED = Declaration()

Models = tuple[type[BaseModel], ...]


class _Added(BaseModel):
    """What a config holds beside the suite's own keys."""

    judge_model: Public[str]


def case_turn(case: dict[str, Any], turn: object, answer: str | None = None) -> dict[str, Any]:
    """The part of a config's case that describes a row, given the row's `turn` and `answer`."""
    turns: list[dict[str, Any]] = case.get("turns") or []
    if answer:
        return next((each for each in case.get("answers", ()) if each["id"] == answer), {})
    return turns[turn - 1] if isinstance(turn, int) and turn <= len(turns) else case


def with_defaults(config: Any, models: Models = (Suite,)) -> Any:
    """Adds each public setting that the config lacks, as one of an earlier release does, at its default."""
    if isinstance(config, list):
        return [with_defaults(item, models) for item in config]
    if not isinstance(config, dict):
        return config
    filled = dict(config)
    for key, field in declarations(*models).items():
        # What a variant's or a line's gates leave out comes from the suite's, not from a default.
        if key == "gates" and field.default is None:
            continue
        if field.visibility is Visibility.PUBLIC and isinstance(field.default, int | float | str):
            filled.setdefault(key, field.default)
        elif (
            field.sections and not field.is_mapping and (key in config or field.default is PydanticUndefined)
        ):
            filled[key] = with_defaults(config.get(key, {}), field.sections)
    return filled


def redact_config(config: dict[str, Any], *, keep_text: bool = False) -> dict[str, Any]:
    """Puts a digest in place of each private text and possible secret. A digest stays a digest."""
    return _section((Suite, _Added), config, keep_text)


def redact_case(case: dict[str, Any], *, keep_text: bool) -> dict[str, Any]:
    return _section((Case,), case, keep_text)


def redact_settings(report: Report) -> Report:
    """Redacts all that a report says of its suite: the config, and the addresses and file names elsewhere."""
    provenance = report.provenance and replace(
        report.provenance,
        endpoints=list(map(masked_urls, report.provenance.endpoints)),
        audio_sha256=masked_clips(report.provenance.audio_sha256),
    )
    under_test = {
        variant: {title: masked_urls(part) for title, part in parts.items()}
        for variant, parts in report.under_test.items()
    }
    return replace(report, config=redact_config(report.config), provenance=provenance, under_test=under_test)


def masked_clip(clip: str) -> str:
    """Masks the file's name as a redacted config does, and keeps the stretch that follows it."""
    return _CLIP_PATH.sub(lambda path: masked_numbers(path[0]), clip)


def masked_clips(digests: dict[str, str]) -> dict[str, str]:
    return {masked_clip(clip): sha256 for clip, sha256 in digests.items()}


def _section(models: Models, section: dict[str, Any], keep_text: bool) -> dict[str, Any]:
    fields, public, shown = declarations(*models), _public_keys(models), dict(section)
    for key, value in section.items():
        if value is None or key in public:
            continue
        field = fields.get(key, _UNDECLARED)
        if isinstance(value, list):
            shown[key] = [_value(field, item, keep_text) for item in value]
        elif isinstance(value, dict) and field.is_mapping and not _is_digest(value):
            shown[key] = {name: _value(field, item, keep_text) for name, item in value.items()}
        else:
            shown[key] = _value(field, value, keep_text)
    return shown


@cache
def _public_keys(models: Models) -> set[str]:
    """Those whose whole values are public."""
    fields = declarations(*models).items()
    return {key for key, field in fields if field.visibility is Visibility.PUBLIC and not field.sections}


def _value(field: Declaration, value: Any, keep_text: bool) -> Any:
    if isinstance(value, str) and field.visibility is Visibility.PRIVATE:
        return value if keep_text else _digest(value)
    if isinstance(value, dict):
        if _is_digest(value):
            return value | _redacted(
                *keyed_text(value["sha256"], str(value.get("key_id", ""))), value["characters"]
            )
        if "value" in value and field.visibility is Visibility.PRIVATE and not field.is_mapping:
            return value if keep_text else _entity(field, value)
        if field.sections:
            return _section(field.sections, value, keep_text)
    if field.visibility is Visibility.HIDDEN:
        return _digest(_as_json(value))
    if field.visibility is Visibility.MASKED and isinstance(value, str):
        masked = masked_urls(value)
        return masked if keep_text else masked_numbers(masked)
    if keep_text or field.visibility is Visibility.PUBLIC:
        return value
    # Such as a tool's JSON Schema, whose keys reports have always shown.
    if field.is_mapping and isinstance(value, dict):
        return {name: _value(field, item, keep_text) for name, item in value.items()}
    if field.is_mapping and isinstance(value, list):
        return [_value(field, item, keep_text) for item in value]
    return _digest(value if isinstance(value, str) else _as_json(value))


def _entity(field: Declaration, entity: dict[str, Any]) -> dict[str, Any]:
    """One digest stands for its value and aliases."""
    rest = {key: value for key, value in entity.items() if key not in ("value", "aliases")}
    spellings = "|".join(map(str, [entity["value"], *(entity.get("aliases") or ())]))
    return _digest(spellings) | _section(field.sections, rest, keep_text=False)


def _is_digest(value: dict[str, Any]) -> bool:
    return (
        value.get("redacted") is True
        and isinstance(value.get("characters"), int)
        and isinstance(value.get("sha256"), str)
    )


def _as_json(value: Any) -> str:
    return json.dumps(value, ensure_ascii=False, sort_keys=True)


def _digest(text: str) -> dict[str, Any]:
    return _digest_under(current_key(), text)


# Contexts and entities repeat across cases, which then share one digest in memory.
@lru_cache(maxsize=1024)
def _digest_under(key: str, text: str) -> dict[str, Any]:
    return _redacted(*signed(hashlib.sha256(text.encode()).hexdigest(), key), len(text))


def _redacted(sha256: str, key_id: str, characters: int) -> dict[str, Any]:
    shown = {"characters": characters, "redacted": True, "sha256": sha256}
    if key_id:
        shown["key_id"] = key_id
    return shown
