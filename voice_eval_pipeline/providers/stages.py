"""What a suite may say of one stage and its price, and what a provider declares that it can take.

Each vendor's module is written against these. `settings.py` then checks a stage against its provider.
"""

import json
import re
from collections.abc import Callable, Collection, Iterable, Mapping
from dataclasses import dataclass, field
from datetime import date
from functools import cached_property
from typing import Annotated, ClassVar, Generic, Literal, Self, TypeVar

from pydantic import AfterValidator, BeforeValidator, Field, WithJsonSchema, field_validator, model_validator

from voice_eval_pipeline.fields import (
    Amount,
    Count,
    Hidden,
    Json,
    LanguageCode,
    Masked,
    Name,
    Private,
    Public,
    Ratio,
    Section,
    Unsent,
    Url,
    VariableName,
    VoicedLanguageCode,
    Words,
    blank_is,
)
from voice_eval_pipeline.languages import UNKNOWN
from voice_eval_pipeline.providers.protocols import Link
from voice_eval_pipeline.records.result import Stage

Currency = Annotated[str, Field(pattern=r"^[A-Z]{3}$")]
Day = Annotated[date, BeforeValidator(lambda typed: typed[:10] if isinstance(typed, str) else typed)]
Codec = Literal["wav", "linear16", "mulaw", "alaw", "mp3", "flac", "aac", "opus"]
SampleRate = Annotated[int, Field(ge=8000, le=48000)]

DEFAULT_PROMPT = (
    "You are a support agent on a phone call. Answer in the caller's language, in one or two short "
    "sentences that sound natural when spoken."
)
_BUDGETED_KEYS = frozenset({"model", "messages", "stream", "n", "max_tokens", "max_completion_tokens"})
_EMPTY_IS_NULL = AfterValidator(lambda value: value or None)
_Settings = TypeVar("_Settings", contravariant=True)
_Client = TypeVar("_Client", covariant=True)


class ExchangeRate(Section):
    inr: Public[float] = Field(gt=0, description="Rupees for one unit of the currency.")
    retrieved_at: Public[Day]


class StagePrice(Section):
    """One stage's own price. The word `free` stands for a price of nothing."""

    currency: Public[Currency] = "INR"
    retrieved_at: Public[Day | None] = None
    source: Public[str | None] = None

    @classmethod
    def _amounts(cls) -> list[str]:
        return [name for name in cls.model_fields if name not in StagePrice.model_fields]

    @model_validator(mode="before")
    @classmethod
    def _free(cls, typed: object) -> object:
        return dict.fromkeys(cls._amounts(), 0) if typed == "free" else typed

    @model_validator(mode="after")
    def _dated(self) -> Self:
        if self.retrieved_at is None and any(getattr(self, name) for name in self._amounts()):
            raise ValueError("add retrieved_at, the date on which this price was read")
        return self


class SttPrice(StagePrice):
    per_hour: Public[Amount]


class LlmPrice(StagePrice):
    input_per_million_tokens: Public[Amount]
    cached_input_per_million_tokens: Public[Amount | None] = None
    output_per_million_tokens: Public[Amount]


class TtsPrice(StagePrice):
    per_10k_characters: Public[Amount]


class StageFields(Section):
    stage: ClassVar[Stage]

    provider: Public[str] = "sarvam"
    model: Public[Name] = Field("", description="The provider's own default, where it has one.")
    base_url: Unsent[Masked[Url | None]] = None
    api_key_env: Unsent[Public[VariableName | None]] = Field(
        None, description="The variable that holds the key."
    )
    price: Unsent[StagePrice | None] = None

    @property
    def title(self) -> str:
        return f"{self.provider} {self.model}"

    def __hash__(self) -> int:
        """Settings are keys, though the JSON in them cannot be hashed."""
        return hash((self.stage, self.provider, self.model))


class SpeechFields(StageFields):
    """STT and TTS, either of which may be a LiveKit plugin."""

    plugin: Public[str | None] = Field(None, description="A module of livekit.plugins, or module.Class.")
    options: Hidden[Annotated[dict[str, Json] | None, _EMPTY_IS_NULL]] = Field(
        None, description="The plugin's arguments."
    )

    @property
    def title(self) -> str:
        return f"{self.provider} {self.plugin} {self.model}" if self.plugin else super().title

    @field_validator("plugin")
    @classmethod
    def _inside_livekit(cls, plugin: str | None) -> str | None:
        if plugin is not None and not re.fullmatch(r"[a-z][a-z0-9_]*(\.[A-Z][A-Za-z0-9]*)?", plugin):
            raise ValueError("must name a module of livekit.plugins, such as elevenlabs or deepgram.STTv2")
        return plugin

    @field_validator("options")
    @classmethod
    def _holds_no_key(cls, options: dict[str, Json] | None) -> dict[str, Json] | None:
        if any(re.search(r"(key|token|secret|password|credentials_info)$", name) for name in options or ()):
            raise ValueError("must hold no key, since keys come only from the environment; use api_key_env")
        return options

    @model_validator(mode="after")
    def _names_its_plugin(self) -> Self:
        if self.provider == "livekit" and not self.plugin:
            raise ValueError("the provider livekit needs a plugin, such as elevenlabs")
        if self.provider != "livekit" and (self.plugin or self.options):
            raise ValueError("plugin and options are only for `provider: livekit`")
        return self


class Vad(Section):
    """The server's voice detector. A null leaves its default, and a provider ignores others' keys."""

    high_sensitivity: Public[bool] = False
    signals: Public[bool] = True
    positive_speech_threshold: Public[Ratio | None] = None
    negative_speech_threshold: Public[Ratio | None] = None
    start_speech_volume_threshold: Public[float | None] = None
    min_speech_frames: Public[Count | None] = None
    first_turn_min_speech_frames: Public[Count | None] = None
    negative_frames_count: Public[Count | None] = None
    negative_frames_window: Public[Count | None] = None
    interrupt_min_speech_frames: Public[Count | None] = None
    pre_speech_pad_frames: Public[Count | None] = None
    num_initial_ignored_frames: Public[Count | None] = None
    silence_ms: Public[Count | None] = Field(
        None, description="Silence that ends speech, for every STT but sarvam."
    )


class SttFields(SpeechFields):
    stage = "stt"

    price: Unsent[SttPrice | None] = None
    language: Public[LanguageCode] = Field(
        UNKNOWN, description="For cases that name none; unknown detects it."
    )
    mode: Public[Literal["transcribe", "translate", "verbatim", "translit", "codemix"]] = "transcribe"
    sample_rate: Public[SampleRate] = 16000
    chunk_ms: Public[int] = Field(250, ge=10, le=5000)
    realtime_pacing: Public[bool] = True
    vad: Annotated[Vad, blank_is({})] = Field(default_factory=Vad, validate_default=True)


class Tool(Section):
    """A function that the LLM may call."""

    name: Public[str] = Field(pattern=r"^[A-Za-z0-9_.-]{1,64}$")
    description: Private[Words | None] = None
    parameters: Private[dict[str, Json]] = Field(
        {"type": "object", "properties": {}}, description="A JSON Schema."
    )


# The loader has put the file's text in its place before a suite is validated.
_OR_A_FILE = WithJsonSchema(
    {"type": ["string", "object"], "properties": {"file": {"type": "string"}}}, mode="validation"
)


class LlmFields(StageFields):
    stage = "llm"

    price: Unsent[LlmPrice | None] = None
    system_prompt: Private[Annotated[str, _OR_A_FILE]] = Field(
        DEFAULT_PROMPT, max_length=500_000, description="The text, or {file: <its path from the suite>}."
    )
    temperature: Public[float | None] = Field(
        0.2, ge=0, le=2, description="A null is left out of the request."
    )
    reasoning_effort: Public[Name | None] = None
    max_tokens: Public[int] = Field(500, ge=1, le=128_000)
    max_tokens_field: Public[Name | None] = Field(
        None, description="The name under which max_tokens is sent."
    )
    tools: Annotated[tuple[Tool, ...] | None, _EMPTY_IS_NULL] = None
    extra_body: Hidden[Annotated[dict[str, Json] | None, _EMPTY_IS_NULL]] = Field(
        None, description="Laid over the request."
    )

    @cached_property
    def preamble(self) -> str:
        """What every request carries beside the conversation, and may be billed for as its prompt."""
        parts = [tool.model_dump() for tool in self.tools or ()], self.extra_body
        return self.system_prompt + "".join(json.dumps(part, ensure_ascii=False) for part in parts if part)

    @field_validator("tools")
    @classmethod
    def _named_once(cls, tools: tuple[Tool, ...] | None) -> tuple[Tool, ...] | None:
        if tools and len({tool.name for tool in tools}) < len(tools):
            raise ValueError("two tools have one name; give each its own")
        return tools

    @field_validator("extra_body")
    @classmethod
    def _leaves_the_budget_alone(cls, body: dict[str, Json] | None) -> dict[str, Json] | None:
        if taken := sorted(_BUDGETED_KEYS.intersection(body or ())):
            raise ValueError(f"cannot set {', '.join(taken)}, on which the budget and the timings rest")
        return body


class TtsFields(SpeechFields):
    stage = "tts"

    price: Unsent[TtsPrice | None] = None
    speaker: Public[Name] = ""
    pace: Public[float] = Field(1.0, ge=0.25, le=4)
    temperature: Public[float] = Field(0.6, ge=0, le=2)
    codec: Public[Codec] = "wav"
    sample_rate: Public[SampleRate] = 24000
    language: Public[VoicedLanguageCode | None] = None


@dataclass(frozen=True, slots=True, eq=False)
class Vendor:
    """Whose account a provider draws on. A vendor's providers share a key, a pool and a turn rate."""

    name: str
    prices: Literal["built in", "stated in the suite", "free"]
    key_variable: str | None = None
    # Whether the simulator speaks its protocol.
    simulated: bool = True
    # What is known to go wrong with a stage's settings, at this URL and in these languages.
    warnings: Callable[[StageFields, str, Collection[str]], Iterable[str]] = lambda *_: ()
    # The languages in which its voices can be asked to speak. None leaves that to the vendor to refuse.
    voices: Collection[str] | None = None
    # The pace of a live run, unless its suite says otherwise.
    turns_per_minute: float | None = None
    # It refuses sockets to its own servers that are opened closer together than this.
    socket_gap_seconds: float = 0.0


@dataclass(frozen=True)
class Provider(Generic[_Settings, _Client]):
    vendor: Vendor
    client: Callable[[_Settings, Link], _Client]
    default_model: str | None = None
    default_url: str | None = None
    url_variable: str | None = None
    default_speaker: str | None = None
    # None means any that the suite model allows.
    sample_rates: tuple[int, ...] | None = None
    codecs: tuple[str, ...] | None = None
    # Settings that it is never sent.
    ignores: tuple[str, ...] = ()
    default_silence_ms: int | None = None
    # For the models that do not have `default_speaker`.
    speaker_by_model: Mapping[str, str] = field(default_factory=dict)

    @property
    def over_http(self) -> bool:
        """Whether its requests use the link's connections, which are then opened ahead of them."""
        return (self.default_url or "http").startswith("http")

    @property
    def streams(self) -> bool:
        """Whether its STT client streams. Replay asks here, since it builds no client."""
        return bool(getattr(self.client, "streams", False))

    @property
    def confirms_end(self) -> bool:
        return bool(getattr(self.client, "confirms_end", False))
