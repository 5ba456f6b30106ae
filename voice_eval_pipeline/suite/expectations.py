"""What a turn should hold: entities in its transcript, and expectations of its reply."""

from typing import Annotated, Any, Self

from pydantic import (
    BeforeValidator,
    Field,
    SerializerFunctionWrapHandler,
    StringConstraints,
    model_serializer,
    model_validator,
)

from voice_eval_pipeline.fields import Json, Name, Private, Public, Section, blank_is, json_text

Spelling = Annotated[str, StringConstraints(min_length=1, max_length=1000, pattern=r"\S")]


def as_list(typed: Any) -> Any:
    """`tags: billing` means one tag, and `tags:` none."""
    return () if typed is None else (typed,) if isinstance(typed, str) else typed


class Entity(Section):
    value: Private[Spelling]
    # None when the entity was typed as a bare string, which reports then show as one.
    aliases: Private[Annotated[tuple[Spelling, ...] | None, BeforeValidator(as_list)]] = None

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
    never_says: Private[Entities] = Field((), description="None is in the reply.")
    tool: Annotated[
        ExpectedTool | None, BeforeValidator(_as_tool, json_schema_input_type=str | ExpectedTool | None)
    ] = Field(None, description="The LLM called this tool.")
    no_tool: Public[bool | None] = Field(None, description="When true, the LLM called no tool.")
    judge: Private[Annotated[tuple[Spelling, ...], BeforeValidator(as_list)]] = Field(
        (), description="Sentences that the suite's judge must find true of the reply."
    )
    hangs_up: Public[bool | None] = Field(
        None, description="In a call: whether the agent closed the line after it."
    )

    @model_validator(mode="after")
    def _possible(self) -> Self:
        if self.tool and self.no_tool:
            raise ValueError("has both tool and no_tool, which cannot both hold; keep one")
        return self
