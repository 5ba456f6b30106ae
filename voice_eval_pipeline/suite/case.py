"""A case: one turn of a caller's, or a conversation of several, and what should be heard in each."""

from dataclasses import asdict
from typing import Annotated, Literal, NamedTuple, Self

from pydantic import BeforeValidator, Field, model_validator

from voice_eval_pipeline.audio.decoding import WHOLE, Stretch
from voice_eval_pipeline.fields import (
    Amount,
    Count,
    FilePath,
    Json,
    LanguageCode,
    Masked,
    Name,
    Private,
    Public,
    Scored,
    Section,
    Unsent,
    VoicedLanguageCode,
    Words,
    blank_is,
    json_text,
)
from voice_eval_pipeline.languages import UNKNOWN
from voice_eval_pipeline.suite.expectations import Entities, Expect, as_list

MAX_TURNS_IN_A_CASE = 200
_OF_AUDIO = (
    *("reference", "alternative_references", "entities"),
    *("channel", "start_ms", "end_ms", "speech_start_ms", "speech_end_ms"),
)


class Clip(NamedTuple):
    # As typed.
    path: str
    stretch: Stretch = WHOLE

    def __str__(self) -> str:
        stated = [f"{key}={value:.15g}" for key, value in asdict(self.stretch).items() if value is not None]
        return f"{self.path} ({', '.join(stated)})" if stated else self.path


class Message(Section):
    role: Public[Literal["system", "user", "assistant"]]
    content: Private[Words]


class CaseTurn(Section):
    """What the caller says or does once."""

    audio: Unsent[Masked[FilePath]] = Field("", description="Relative to the file that lists the case.")
    text: Private[Words] = Field(
        "", pattern=r"\S", description="In place of audio, for a pipeline: STT is skipped."
    )
    dtmf: Private[str] = Field("", pattern=r"^[0-9*#A-D]{1,64}$", description="In place of audio, in a call.")
    silence_ms: Public[float | None] = Field(
        None, gt=0, le=600_000, description="In place of audio, in a call: say nothing for up to this long."
    )
    reference: Scored[Private[Words]] = Field("", description='What was said; "" for a clip without speech.')
    alternative_references: Scored[Private[Annotated[tuple[Words, ...], BeforeValidator(as_list)]]] = ()
    entities: Scored[Private[Entities]] = ()
    channel: Public[Count | None] = Field(None, description="Of a longer recording, counted from 0.")
    start_ms: Public[Amount | None] = Field(None, description="Where this turn starts in the recording.")
    end_ms: Public[Amount | None] = Field(None, description="Where this turn ends in the recording.")
    speech_start_ms: Public[Amount | None] = Field(
        None, description="The true start of speech; else it is detected."
    )
    speech_end_ms: Public[Amount | None] = Field(
        None, description="The true end of speech; else it is detected."
    )
    tool_results: Private[Annotated[dict[Name, Json] | None, json_text(sort_keys=False)]] = Field(
        None, description="What each tool answers, by its name."
    )
    interrupt_after_ms: Public[Amount | None] = Field(
        None, description="In a call: speak over the last reply."
    )
    backchannel_after_ms: Public[Amount | None] = Field(
        None, description="The same, but the agent should go on."
    )
    expect: Scored[Expect | None] = None

    @property
    def has_reference(self) -> bool:
        return "reference" in self.model_fields_set

    @property
    def clip(self) -> Clip:
        if self.channel is None and self.start_ms is None and self.end_ms is None:
            return Clip(self.audio)
        return Clip(self.audio, Stretch(self.channel, self.start_ms, self.end_ms))

    @model_validator(mode="after")
    def _coherent(self) -> Self:
        self._check()
        return self

    def _check(self) -> None:
        if sum(map(bool, (self.audio, self.text, self.dtmf, self.silence_ms))) != 1:
            raise ValueError("needs exactly one of audio, text, dtmf and silence_ms")
        if self.silence_ms and (self.interrupt_after_ms, self.backchannel_after_ms) != (None, None):
            raise ValueError("is silent, so it can be neither an interruption nor a backchannel")
        if not self.audio and (misplaced := [key for key in _OF_AUDIO if getattr(self, key)]):
            raise ValueError(f"{misplaced[0]} describes audio, and this turn has none; remove it")
        for start, end in (("start_ms", "end_ms"), ("speech_start_ms", "speech_end_ms")):
            first, last = getattr(self, start), getattr(self, end)
            if first is not None and last is not None and last <= first:
                raise ValueError(f"{end} must come after {start}")
        if self.interrupt_after_ms is not None and self.backchannel_after_ms is not None:
            raise ValueError("is an interruption or a backchannel, not both")


class Case(CaseTurn):
    """One turn, with that turn's keys beside its own, or a conversation with `turns`."""

    id: Public[Name]
    language: Public[LanguageCode] = UNKNOWN
    tts_language: Public[VoicedLanguageCode | None] = None
    context: Private[Annotated[Words, blank_is("")]] = ""
    tags: Scored[Public[Annotated[tuple[Name, ...], BeforeValidator(as_list)]]] = ()
    history: Annotated[tuple[Message, ...], blank_is(())] = Field((), description="What was said before.")
    turns: Annotated[tuple[CaseTurn, ...], blank_is(())] = Field((), max_length=MAX_TURNS_IN_A_CASE)

    @property
    def conversation(self) -> tuple[CaseTurn, ...]:
        return self.turns or (self,)

    @property
    def numbered(self) -> list[tuple[int | None, CaseTurn]]:
        """Each turn, after its row's `turn`."""
        return list(enumerate(self.turns, 1)) if self.turns else [(None, self)]

    def place(self, number: int | None) -> str:
        """How a message names one of its turns."""
        return f"case {self.id}, turn {number}" if number else f"case {self.id}"

    def turn(self, number: int | None) -> CaseTurn:
        """`number` is a row's `turn`."""
        return self.turns[number - 1] if number else self

    @property
    def sorted_tags(self) -> list[str]:
        return sorted(set(self.tags))

    def _check(self) -> None:
        if not self.turns:
            super()._check()
        elif beside := sorted(self.model_fields_set & CaseTurn.model_fields.keys()):
            raise ValueError(f"has turns, so {beside[0]} belongs inside one of them")
