"""The base of every section of a suite, what its fields declare, and the values that sections share.

Each field declares who may see it, and may add that it is not sent to the agent:

    model: Public[str]
    reference: Scored[Private[str]]
    price: Unsent[Price]

A field that declares nothing is private and sent. A field that only holds sections need not say who may see
it, because their own fields do. `Scored` and `Unsent` apply to everything inside the field.
"""

import json
import re
from enum import Enum, auto
from typing import Annotated, Any, TypeVar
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


class Visibility(Enum):
    PUBLIC = auto()
    MASKED = auto()
    PRIVATE = auto()
    HIDDEN = auto()


class Use(Enum):
    SENT = auto()
    SCORED = auto()
    UNSENT = auto()


T = TypeVar("T")
# Shown in every report.
Public = Annotated[T, Visibility.PUBLIC]
# An address or a file's name. It is shown without the parts that may be a token or a phone number.
Masked = Annotated[T, Visibility.MASKED]
# Shown only in a report that includes transcripts. Elsewhere a digest stands in for it.
Private = Annotated[T, Visibility.PRIVATE]
# May hold a secret, so a digest always stands in for it.
Hidden = Annotated[T, Visibility.HIDDEN]
# After a change, stored captures are scored again.
Scored = Annotated[T, Use.SCORED]
# A change touches neither captures nor their scores.
Unsent = Annotated[T, Use.UNSENT]


class Section(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False, defer_build=True)

    def implied(self) -> object:
        """What a live run sends that none of these fields holds, such as an address from the environment."""
        return None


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
