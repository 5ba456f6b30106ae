"""A case: one turn of a caller's, or a conversation of several, and what should be heard in each."""

from dataclasses import asdict
from functools import lru_cache
from typing import Annotated, Any, Literal, NamedTuple, Self

from pydantic import BeforeValidator, Field, field_validator, model_validator

from voice_eval_pipeline.audio.decoding import WHOLE, Stretch
from voice_eval_pipeline.fields import (
    Amount,
    Count,
    FilePath,
    Json,
    LanguageCode,
    Masked,
    Name,
    Parameters,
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
from voice_eval_pipeline.languages import UNKNOWN, names_either_script
from voice_eval_pipeline.suite.agent import PhoneNumber
from voice_eval_pipeline.suite.expectations import Entities, Expect, Outcome, Phrases, as_list

MAX_TURNS_IN_A_CASE = 200
_OF_AUDIO = (
    *("reference", "alternative_references", "entities"),
    *("channel", "start_ms", "end_ms", "speech_start_ms", "speech_end_ms"),
)

# Where a case states something to say: a number in `turns`, an answer's id, or None for the case itself.
Place = int | str | None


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
        "", pattern=r"\S", description="In place of audio. In a call, caller.tts speaks it."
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
    def is_said(self) -> bool:
        return bool(self.audio or self.text or self.dtmf or self.silence_ms)

    @property
    def after_ms(self) -> float | None:
        """How long after the start of the agent's reply it is said. None waits until that reply is over."""
        return self.interrupt_after_ms if self.backchannel_after_ms is None else self.backchannel_after_ms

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


class Answer(CaseTurn):
    """A turn that the caller says when the agent's last reply calls for it."""

    id: Public[Name]
    when: Private[Phrases] = Field(description="Phrases, of which any must be in the reply; [] always fits.")

    @field_validator("when", mode="before")
    @classmethod
    def _not_blank(cls, typed: Any) -> Any:
        if typed is None:
            raise ValueError("is blank; list the agent's phrases, or write [] for an answer that always fits")
        return typed

    def _check(self) -> None:
        super()._check()
        if self.after_ms is not None:
            raise ValueError("is chosen once the reply is over, so it cannot speak over it; move it to turns")


class Case(CaseTurn):
    """One turn, with that turn's keys beside its own, or a conversation of `turns`, `answers` or a goal."""

    id: Public[Name]
    language: Public[LanguageCode] = UNKNOWN
    tts_language: Public[VoicedLanguageCode | None] = None
    context: Private[Annotated[Words, blank_is("")]] = ""
    parameters: Private[Parameters] = Field({}, description="Laid over the agent's.")
    caller_number: Private[PhoneNumber | None] = Field(None, description="In place of the agent's.")
    tags: Scored[Public[Annotated[tuple[Name, ...], BeforeValidator(as_list)]]] = ()
    history: Annotated[tuple[Message, ...], blank_is(())] = Field((), description="What was said before.")
    turns: Annotated[tuple[CaseTurn, ...], blank_is(())] = Field((), max_length=MAX_TURNS_IN_A_CASE)
    answers: Annotated[tuple[Answer, ...], blank_is(())] = Field((), max_length=MAX_TURNS_IN_A_CASE)
    goal: Private[Words] = Field("", description="What caller.llm tries to achieve, where no answer fits.")
    facts: Private[Annotated[dict[Name, Json] | None, json_text(sort_keys=False)]] = Field(
        None, description="What that caller knows."
    )
    persona: Private[Words] = Field("", description="Who that caller is, and how they speak.")
    max_turns: Public[int] = Field(12, ge=1, le=MAX_TURNS_IN_A_CASE, description="More fail the outcome.")
    greeting: Scored[Expect | None] = Field(None, description="Expectations of the agent's greeting.")
    outcome: Scored[Outcome | None] = Field(None, description="Expectations of the whole conversation.")
    either_script: Scored[Public[bool]] = Field(
        False, description="Whether Latin letters are a right script too. `language: hinglish` sets it."
    )

    @model_validator(mode="before")
    @classmethod
    def _mixed_language(cls, typed: Any) -> Any:
        language = typed.get("language") if isinstance(typed, dict) else None
        is_mixed = isinstance(language, str) and names_either_script(language)
        return {"either_script": True} | typed if is_mixed else typed

    @property
    def is_adaptive(self) -> bool:
        """Whether what its caller says depends on what the agent replies."""
        return bool(self.answers or self.goal)

    @property
    def is_single_turn(self) -> bool:
        return not (self.turns or self.answers or self.goal)

    @property
    def script(self) -> list[tuple[Place, CaseTurn]]:
        """What the caller says whatever the agent replies, each after its place."""
        return [(None, self)] if self.is_single_turn else list(enumerate(self.turns, 1))

    @property
    def placed_turns(self) -> list[tuple[Place, CaseTurn]]:
        """The script and then the answers, each after its place."""
        return self.script + [(answer.id, answer) for answer in self.answers] if self.answers else self.script

    @property
    def all_turns(self) -> tuple[CaseTurn, ...]:
        """The script and then the answers."""
        return (self,) if self.is_single_turn else (*self.turns, *self.answers)

    @property
    def longest(self) -> int:
        """The most turns that its conversation can have."""
        return self.max_turns if self.answers or self.goal else len(self.turns) or 1

    def name_of(self, place: Place) -> str:
        """How a message names one of its turns."""
        kind = "answer" if isinstance(place, str) else "turn"
        return f"case {self.id}, {kind} {place}" if place else f"case {self.id}"

    def turn(self, number: int | None, answer: str | None = None) -> CaseTurn:
        """What the case states about a row, given its `turn` and `answer`. Nothing, if it was improvised."""
        if number is None:
            return self
        if number <= len(self.turns):
            return self.turns[number - 1]
        return next((each for each in self.answers if each.id == answer), _UNSTATED)

    @property
    def sorted_tags(self) -> list[str]:
        return _sorted_once(self.tags)

    def _check(self) -> None:
        if self.is_single_turn:
            super()._check()
        elif beside := sorted(self.model_fields_set & CaseTurn.model_fields.keys()):
            raise ValueError(f"is a conversation, so {beside[0]} belongs inside one of its turns")
        if not self.goal and (self.facts or self.persona):
            raise ValueError("has facts or a persona, which only a caller with a goal reads; add a goal")
        if not self.is_adaptive:
            if "max_turns" in self.model_fields_set:
                raise ValueError("has max_turns, which limits only answers and a goal; remove it")
        elif not self.outcome:
            raise ValueError("has answers or a goal, and so needs an outcome that says what must be achieved")
        elif self.max_turns <= len(self.turns):
            raise ValueError("would reach max_turns within its turns; raise max_turns")
        ids = [answer.id for answer in self.answers]
        if len(set(ids)) < len(ids):
            raise ValueError("has two answers with one id; give each its own")
        for number, rule in enumerate(self.outcome.not_before if self.outcome else ()):
            if rule.answer not in ids:
                raise ValueError(f"outcome.not_before[{number}] names {rule.answer}, which is no answer's id")


@lru_cache(maxsize=1024)
def _sorted_once(tags: tuple[str, ...]) -> list[str]:
    """The rows of all cases with these tags share the list."""
    return sorted(set(tags))


_UNSTATED = CaseTurn.model_construct()
