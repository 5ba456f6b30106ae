"""What should hold: entities in a transcript, expectations of a reply, and a conversation's outcome."""

import re
from operator import not_
from typing import Annotated, Any, Self

from pydantic import (
    BeforeValidator,
    Field,
    SerializerFunctionWrapHandler,
    StringConstraints,
    field_validator,
    model_serializer,
    model_validator,
)

from voice_eval_pipeline.fields import (
    Hidden,
    Json,
    Name,
    Parameters,
    Private,
    Public,
    Secret,
    Section,
    blank_is,
    json_text,
    text_or_secret,
)
from voice_eval_pipeline.records.result import EndedBy

Spelling = Annotated[str, StringConstraints(min_length=1, max_length=1000, pattern=r"\S")]
# Any comma but one that groups an amount's digits.
_LISTING_COMMA = re.compile(r"[،，、]|(?<!\d),|,(?!\d{2,3}(?!\d))")
_NAME = "What reports and alerts call it. It is not private."


def as_list(typed: Any) -> Any:
    """`tags: billing` means one tag, and `tags:` none."""
    return () if typed is None else (typed,) if isinstance(typed, str) else typed


class Entity(Section):
    value: Private[Spelling]
    # None when the entity was typed as a bare string, which reports then show as one.
    aliases: Private[Annotated[tuple[Spelling, ...] | None, BeforeValidator(as_list)]] = None

    name: Public[Name | None] = Field(None, description=_NAME, exclude_if=not_)

    @property
    def spellings(self) -> tuple[str, ...]:
        return (self.value, *(self.aliases or ()))

    @model_serializer(mode="wrap", when_used="json")
    def _as_typed(self, dump: SerializerFunctionWrapHandler) -> Any:
        return self.value if self.aliases is None else dump(self)


def _as_entity(typed: Any) -> Any:
    if isinstance(typed, str):
        return {"value": typed}
    return {"aliases": ()} | typed if isinstance(typed, dict) else typed


Entities = Annotated[
    tuple[Annotated[Entity, BeforeValidator(_as_entity, json_schema_input_type=str | Entity)], ...],
    BeforeValidator(as_list),
]


def one_phrase(typed: Any) -> Any:
    """Refuses `OTP, PIN` as one text. It would be looked for as one phrase, and so never be found."""
    if isinstance(typed, str) and _LISTING_COMMA.search(typed):
        raise ValueError(
            "has a comma, so it may be one phrase or several; write several as a list, or in a table with ; "
            "between them, and one without its comma"
        )
    return typed


# For keys at which a phrase that is never found would go unnoticed.
Phrases = Annotated[Entities, BeforeValidator(one_phrase)]


class ExpectedTool(Section):
    name: Public[Name]
    arguments: Private[Annotated[dict[str, Json], blank_is({}), json_text(sort_keys=True)]] = Field(
        {}, description="The call must have at least these."
    )


def _as_tool(typed: Any) -> Any:
    return {"name": typed} if isinstance(typed, str) else typed


class Expect(Section):
    """What the agent's reply must hold. It is scoring, so a change here needs no new measurement."""

    says: Private[Entities] = Field((), description="Each is in the reply, matched as an entity is.")
    never_says: Private[Phrases] = Field((), description="None is in the reply.")
    tool: Annotated[
        ExpectedTool | None, BeforeValidator(_as_tool, json_schema_input_type=str | ExpectedTool | None)
    ] = Field(None, description="The LLM called this tool.")
    no_tool: Public[bool | None] = Field(None, description="When true, the LLM called no tool.")
    judge: Private[Entities] = Field(
        (), description="Sentences that the suite's judge must find true of the reply."
    )
    hangs_up: Public[bool | None] = Field(
        None, description="In a call: whether the agent closed the line after it."
    )
    name: Public[Name | None] = Field(None, description=f"For those above without one. {_NAME}")

    @model_validator(mode="after")
    def _possible(self) -> Self:
        if self.tool and self.no_tool:
            raise ValueError("has both tool and no_tool, which cannot both hold; keep one")
        return self


class NotBefore(Section):
    says: Private[Phrases] = Field(min_length=1, description="None may be said before that answer.")
    answer: Public[Name] = Field(description="The id of one of the case's answers.")
    name: Public[Name | None] = Field(None, description=_NAME)


class Backend(Section):
    """The team's own system, which is asked by GET what the conversation achieved."""

    url: Hidden[Annotated[str | Secret, BeforeValidator(text_or_secret)]] = Field(
        description="`{call_id}`, `{case_id}`, `{variant}` and each of the case's parameters are filled in."
    )
    headers: Hidden[Parameters] = {}
    returns: Private[Annotated[dict[str, Json] | list[Json], json_text(sort_keys=True)]] = Field(
        min_length=1, description="Its JSON must hold at least this."
    )
    wait_seconds: Public[float] = Field(5, ge=0, le=300, description="How long it is polled for that.")
    name: Public[Name | None] = Field(None, description=_NAME)

    @field_validator("url")
    @classmethod
    def _web_address(cls, url: str | Secret) -> str | Secret:
        if isinstance(url, str) and not re.match(r"https?://[^\s/]+(/\S*)?$", url):
            raise ValueError("is not a URL; write one such as https://host/promises?call={call_id}")
        return url

    @property
    def slots(self) -> set[str]:
        """The names that its URL has in braces. None are known of one from the environment."""
        return set(re.findall(r"\{([\w.-]*)\}", self.url)) if isinstance(self.url, str) else set()


class Outcome(Expect):
    """What the whole conversation must hold, its greeting included."""

    not_before: Annotated[tuple[NotBefore, ...], BeforeValidator(as_list)] = ()
    backend: Backend | None = None
    ended_by: Public[EndedBy | None] = Field(None, description="How the conversation must end.")

    @model_validator(mode="after")
    def _expects_something(self) -> Self:
        if not self.model_dump(exclude_defaults=True, exclude={"name"}):
            raise ValueError("expects nothing; add says, never_says, judge, backend or another key")
        return self
