"""One recorded utterance, and what should be heard in it."""

from typing import Annotated, Any

from pydantic import BeforeValidator, Field, StringConstraints

from voice_eval_pipeline.fields import (
    Amount,
    FilePath,
    LanguageCode,
    Name,
    Section,
    VoicedLanguageCode,
    Words,
    blank_is,
)
from voice_eval_pipeline.languages import UNKNOWN

Spelling = Annotated[str, StringConstraints(min_length=1, max_length=1000, pattern=r"\S")]


def _as_list(typed: Any) -> Any:
    """`tags: billing` means one tag, and `tags:` none."""
    return () if typed is None else (typed,) if isinstance(typed, str) else typed


class Entity(Section):
    value: Spelling
    # None when the entity was typed as a bare string, which reports then show as one.
    aliases: Annotated[tuple[Spelling, ...] | None, BeforeValidator(_as_list)] = None

    @property
    def spellings(self) -> tuple[str, ...]:
        return (self.value, *(self.aliases or ()))


def _as_entity(typed: Any) -> Any:
    if isinstance(typed, str):
        return {"value": typed}
    return {"aliases": ()} | typed if isinstance(typed, dict) else typed


class Case(Section):
    id: Name
    audio: FilePath = Field(description="Relative to the file that lists the case.")
    reference: Words = Field(description='What was said; "" for a clip without speech.')
    alternative_references: Annotated[tuple[Words, ...], BeforeValidator(_as_list)] = ()
    language: LanguageCode = UNKNOWN
    tts_language: VoicedLanguageCode | None = None
    context: Annotated[Words, blank_is("")] = ""
    tags: Annotated[tuple[Name, ...], BeforeValidator(_as_list)] = ()
    entities: Annotated[
        tuple[Annotated[Entity, BeforeValidator(_as_entity, json_schema_input_type=str | Entity)], ...],
        BeforeValidator(_as_list),
    ] = ()
    speech_end_ms: Amount | None = Field(None, description="The true end of speech; else it is detected.")

    @property
    def sorted_tags(self) -> list[str]:
        return sorted(set(self.tags))
