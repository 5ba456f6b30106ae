"""The base of every section of a suite, and the kinds of value that several sections share."""

import json
import re
from typing import Annotated, Any
from urllib.parse import urlsplit

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    JsonValue,
    StringConstraints,
)

from voice_eval_pipeline.languages import LANGUAGES, resolve_language

MAX_TEXT_CHARACTERS = 20_000
MAX_NAME_CHARACTERS = 200


class Section(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False, defer_build=True)


def blank_is(default: Any) -> BeforeValidator:
    """A key with nothing after it, as when all its lines are commented out, means `default`."""
    return BeforeValidator(lambda value: default if value is None else value)


class Unquoted(str):
    """Text that YAML would have read as a number or a truth value, which only a `Json` value does."""


def _as_json(typed: Any) -> Any:
    if isinstance(typed, dict):
        return {key: _as_json(value) for key, value in typed.items()}
    if isinstance(typed, list):
        return list(map(_as_json, typed))
    return json.loads(typed.lower()) if isinstance(typed, Unquoted) else typed


def check_url(url: str) -> str:
    """Raises ValueError without quoting the URL, which may hold a key."""
    try:
        parts = urlsplit(url)
        valid = parts.scheme in ("http", "https", "ws", "wss") and parts.hostname and parts.port != 0
    except ValueError:
        valid = False
    if not valid or re.search(r"\s", url):
        raise ValueError("is not a URL; write one such as https://host/v1")
    if "@" in parts.netloc or parts.query or parts.fragment:
        raise ValueError("must hold no password or query; keys come from environment variables")
    return url.rstrip("/")


def _variable_name(name: str) -> str:
    if not re.fullmatch(r"[A-Z_][A-Z0-9_]*", name):
        raise ValueError("must name an environment variable in capitals, such as MY_KEY, not hold its value")
    return name


def _with_voice(code: str) -> str:
    if code not in LANGUAGES:
        raise ValueError(f"{code} has no voice; name a language, such as hi-IN")
    return code


Name = Annotated[str, StringConstraints(strip_whitespace=True, min_length=1, max_length=MAX_NAME_CHARACTERS)]
Label = Annotated[str, Field(pattern=r"^[A-Za-z0-9][A-Za-z0-9_.-]*$", max_length=64)]
FilePath = Annotated[str, StringConstraints(strip_whitespace=True, min_length=1, max_length=4096)]
Words = Annotated[str, Field(max_length=MAX_TEXT_CHARACTERS)]
LanguageCode = Annotated[str, AfterValidator(resolve_language)]
VoicedLanguageCode = Annotated[LanguageCode, AfterValidator(_with_voice)]
Url = Annotated[str, AfterValidator(check_url)]
VariableName = Annotated[str, AfterValidator(_variable_name)]
Amount = Annotated[float, Field(ge=0)]
Ratio = Annotated[float, Field(ge=0, le=1)]
# As it is sent on: 4500 is a number, and "4500" and 007 are text.
Json = Annotated[JsonValue, BeforeValidator(_as_json)]
Count = Annotated[int, Field(ge=0)]
