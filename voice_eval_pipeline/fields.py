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
from collections.abc import Callable, Collection, Iterator
from enum import Enum, IntEnum, auto
from functools import cache, lru_cache, partial
from types import NoneType
from typing import Annotated, Any, NamedTuple, TypeVar, get_args, get_origin
from urllib.parse import urlsplit

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    JsonValue,
    PlainSerializer,
    StringConstraints,
)

from voice_eval_pipeline.languages import LANGUAGES, resolve_language

MAX_TEXT_CHARACTERS = 20_000
MAX_NAME_CHARACTERS = 200


class Visibility(IntEnum):
    """From the most open to the least."""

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
# What a case is scored against. After a change, stored captures are scored again.
Scored = Annotated[T, Use.SCORED]
# Not sent to the agent, and no part of what a case is scored against.
Unsent = Annotated[T, Use.UNSENT]


class Section(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False, defer_build=True)

    def model_post_init(self, _: Any, /) -> None:
        # Thousands of cases set the same keys, and a set of its own is a quarter of a case's memory.
        object.__setattr__(
            self, "__pydantic_fields_set__", _shared_set(frozenset(self.__pydantic_fields_set__))
        )

    def implied(self) -> object:
        """What a live run sends that none of these fields holds, such as an address from the environment."""
        return None


@lru_cache(maxsize=256)
def _shared_set(keys: frozenset[str]) -> set[str]:
    return set(keys)


class Declaration(NamedTuple):
    visibility: Visibility | None = None
    use: Use = Use.SENT
    default: Any = None
    # The kinds of section that the field may hold: one, a list, or a mapping from names of the user's own.
    sections: tuple[type[BaseModel], ...] = ()
    is_mapping: bool = False
    is_optional: bool = False


@cache
def declarations(*models: type[BaseModel]) -> dict[str, Declaration]:
    """By key. Where several kinds of section share a key, the most private declaration holds."""
    found: dict[str, Declaration] = {}
    for name, field in (item for model in models for item in model.model_fields.items()):
        parts = list(_parts(field.annotation))
        sections = tuple(part for part in parts if isinstance(part, type) and issubclass(part, BaseModel))
        visibility = max((mark for mark in field.metadata if isinstance(mark, Visibility)), default=None)
        use = next((mark for mark in field.metadata if isinstance(mark, Use)), Use.SENT)
        is_optional = NoneType in get_args(field.annotation)
        if other := found.get(name):
            sections = (*other.sections, *sections)
            if visibility or other.visibility:
                visibility = max(each or Visibility.PRIVATE for each in (visibility, other.visibility))
        found[name] = Declaration(visibility, use, field.default, sections, dict in parts, is_optional)
    return found


def _parts(annotation: Any) -> Iterator[Any]:
    yield get_origin(annotation) or annotation
    for argument in get_args(annotation):
        yield from _parts(argument)


def declared_values(
    section: BaseModel,
    use: Use | None,
    besides: Callable[[Any], object] = lambda _: None,
    without: Collection[str] = (),
) -> dict[str, Any]:
    """The values that are put to this use, at any depth, or with None all of them.

    Defaults are left out, so a key that a release adds changes nothing until a suite sets it. `besides` is
    asked what each section stands for beyond its fields, such as the contents of a file that it names.
    """
    found = {"besides": more} if (more := besides(section)) else {}
    values = vars(section)
    for name, default, use_inside in _put_to(use, type(section)):
        if (value := values[name]) != default and name not in without:
            plain = value if isinstance(value, str) else _plain(value, use_inside, besides)
            # An optional section says something by being there at all.
            if plain != {} or default is None:
                found[name] = plain
    return found


@cache
def _put_to(use: Use | None, model: type[BaseModel]) -> list[tuple[str, Any, Use | None]]:
    """The fields that may hold values of this use, each with its default and the use to seek inside it."""
    return [
        (name, field.default, use if field.use is Use.SENT else None)
        for name, field in declarations(model).items()
        if use in (None, field.use) or (field.sections and field.use is Use.SENT)
    ]


def _plain(value: Any, use: Use | None, besides: Callable[[Any], object]) -> Any:
    if isinstance(value, tuple | list):
        return [_plain(item, use, besides) for item in value]
    if isinstance(value, BaseModel):
        return declared_values(value, use, besides)
    if isinstance(value, dict):
        return {key: _plain(item, use, besides) for key, item in value.items()}
    return value


def json_text(*, sort_keys: bool) -> PlainSerializer:
    """A report shows the value as one text, so that one digest also covers its keys."""
    write = partial(json.dumps, ensure_ascii=False, sort_keys=sort_keys)
    return PlainSerializer(lambda value: write(value) if value else None, when_used="json")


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


def check_url(url: str, schemes: Collection[str] = ("http", "https", "ws", "wss")) -> str:
    """The URL without a last slash. Raises ValueError without quoting it, since it may hold a key."""
    try:
        parts = urlsplit(url)
        valid = parts.scheme in schemes and (parts.hostname or "").encode("idna") and parts.port != 0
    except ValueError:
        valid = False
    if not valid or " " in url or not url.isprintable():
        raise ValueError("must be an address such as https://host/v1")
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


class Secret(Section):
    env: Public[VariableName] = Field(description="The variable that holds the value.")


def text_or_secret(typed: Any) -> Any:
    """Chooses between the two first, so that a problem is named once. Lines pass only text."""
    if isinstance(typed, dict):
        return Secret.model_validate(typed)
    return str(typed).lower() if isinstance(typed, int | float) else typed


Parameters = Annotated[dict[Name, Annotated[str | Secret, BeforeValidator(text_or_secret)]], blank_is({})]
Address = Annotated[str | Secret | None, BeforeValidator(text_or_secret)]
