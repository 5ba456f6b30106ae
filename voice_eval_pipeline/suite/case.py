"""One recorded utterance, and what should be heard in it."""

from typing import Annotated

from pydantic import BeforeValidator, Field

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
from voice_eval_pipeline.suite.expectations import Entities, Expect, as_list


class Case(Section):
    id: Name
    audio: FilePath = Field(description="Relative to the file that lists the case.")
    reference: Words = Field(description='What was said; "" for a clip without speech.')
    alternative_references: Annotated[tuple[Words, ...], BeforeValidator(as_list)] = ()
    language: LanguageCode = UNKNOWN
    tts_language: VoicedLanguageCode | None = None
    context: Annotated[Words, blank_is("")] = ""
    tags: Annotated[tuple[Name, ...], BeforeValidator(as_list)] = ()
    entities: Entities = ()
    speech_end_ms: Amount | None = Field(None, description="The true end of speech; else it is detected.")
    expect: Expect | None = None

    @property
    def sorted_tags(self) -> list[str]:
        return sorted(set(self.tags))
