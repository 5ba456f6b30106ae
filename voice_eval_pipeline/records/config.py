"""Which parts of a report's `config` are private text."""

import json
from functools import lru_cache
from typing import Any

from voice_eval_pipeline.records.digests import keyed, text_digest

JUDGE_MODEL = "judge_model"

_PRIVATE_KEYS = frozenset(
    {"system_prompt", "reference", "alternative_references", "context", "entities", "glossary"}
    | {"text", "dtmf", "content", "tool_results", "says", "never_says", "judge", "arguments"}
)
# What an agent is told of its caller.
_CALL_KEYS = ("parameters", "query", "caller_number")
# Passed on to a vendor unread, so they may hold a secret as well as private text.
_OPAQUE_KEYS = frozenset({"extra_body", "options"})
# Keys under these are users' own names, such as a tag called "context".
_PUBLIC_SECTIONS = frozenset({"gates", "tags"})


def case_turn(case: dict[str, Any], turn: object) -> dict[str, Any]:
    """The part of a config's case that describes a row, given the row's `turn`."""
    turns = case.get("turns") or ()
    return turns[turn - 1] if isinstance(turn, int) and turn <= len(turns) else case


def redact_config(config: dict[str, Any], *, keep_text: bool = False) -> dict[str, Any]:
    """With a digest in place of each private text and possible secret. What is already a digest stays one."""
    redacted = {}
    for key, value in config.items():
        if key in _OPAQUE_KEYS and isinstance(value, dict):
            value = {name: _digest(_as_text(item)) for name, item in value.items()}
        elif key in _PRIVATE_KEYS and not keep_text:
            value = [_digest(item) for item in value] if isinstance(value, list) else _digest(value)
        elif key == "agent" and isinstance(value, dict):
            told = {name: value[name] for name in _CALL_KEYS if name in value}
            told = told if keep_text else {name: _private_values(item) for name, item in told.items()}
            value = redact_config(value, keep_text=keep_text) | told
        elif key in _PUBLIC_SECTIONS:
            pass
        elif isinstance(value, dict):
            value = redact_config(value, keep_text=keep_text)
        elif isinstance(value, list):
            value = [redact_config(v, keep_text=keep_text) if isinstance(v, dict) else v for v in value]
        redacted[key] = value
    return redacted


def _as_text(value: Any) -> Any:
    is_digest = isinstance(value, dict) and value.keys() == {"characters", "redacted", "sha256"}
    return value if is_digest else json.dumps(value, ensure_ascii=False, sort_keys=True)


def _private_values(value: Any) -> Any:
    if isinstance(value, dict) and value.get("redacted") is not True:
        return {name: _digest(item) for name, item in value.items()}
    return _digest(value)


def _digest(value: Any) -> Any:
    if isinstance(value, dict) and "value" in value:
        value = "|".join(map(str, [value["value"], *(value.get("aliases") or ())]))
    if isinstance(value, dict) and isinstance(value.get("sha256"), str):
        return value | {"sha256": keyed(value["sha256"])}
    return _redacted(text_digest(value), len(value)) if isinstance(value, str) else value


# Contexts and entities repeat across cases, which then share one digest in memory.
@lru_cache(maxsize=1024)
def _redacted(digest: str, characters: int) -> dict[str, Any]:
    return {"characters": characters, "redacted": True, "sha256": digest}
