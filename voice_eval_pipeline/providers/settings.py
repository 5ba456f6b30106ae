"""What a suite says of one stage, and what a provider declares that it can take."""

import json
import os
import re
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from functools import cache, cached_property
from typing import Annotated, Any, ClassVar, Generic, Literal, Never, Self, TypeVar

from pydantic import AfterValidator, Field, ValidationInfo, field_validator, model_validator

from voice_eval_pipeline.errors import InvalidInput
from voice_eval_pipeline.fields import (
    Count,
    Json,
    LanguageCode,
    Name,
    Ratio,
    Section,
    Url,
    VariableName,
    VoicedLanguageCode,
    Words,
    blank_is,
    check_url,
)
from voice_eval_pipeline.languages import LANGUAGES, UNKNOWN
from voice_eval_pipeline.providers.prices import LlmPrice, StagePrice, SttPrice, TtsPrice
from voice_eval_pipeline.providers.protocols import Link
from voice_eval_pipeline.records.result import Stage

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


@dataclass(frozen=True, slots=True, eq=False)
class Vendor:
    """Whose account a provider draws on. A vendor's providers share a key, a pool and a turn rate."""

    name: str
    prices: Literal["built in", "stated in the suite", "free"]
    key_variable: str | None = None
    # Whether the simulator speaks its protocol.
    simulated: bool = True
    # What is known to go wrong with a stage's settings, in these languages.
    warnings: Callable[["StageSettings", Collection[str]], Iterable[str]] = lambda *_: ()
    # The languages in which its voices can be asked to speak. None leaves that to the vendor to refuse.
    voices: Collection[str] | None = None
    # The pace of a live run, unless its suite says otherwise.
    turns_per_minute: float | None = None
    # It refuses sockets to its own servers that are opened closer together than this.
    socket_gap_seconds: float = 0.0
    # By model, where its list price is not the one in the suite's `pricing`.
    list_prices: Mapping[str, StagePrice] = field(default_factory=dict)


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

    @property
    def over_http(self) -> bool:
        """Whether its calls use the link's connections, which are then opened ahead of them."""
        return (self.default_url or "http").startswith("http")

    @property
    def streams(self) -> bool:
        """Of STT, as its client says. Replay needs it without one."""
        return bool(getattr(self.client, "streams", False))

    @property
    def confirms_end(self) -> bool:
        return bool(getattr(self.client, "confirms_end", False))


AnyProvider = Provider[Never, object]


@cache
def _providers(stage: Stage) -> Mapping[str, AnyProvider]:
    # The vendors' modules are written against this one.
    from voice_eval_pipeline.providers.registry import PROVIDERS

    return PROVIDERS[stage]


class StageSettings(Section):
    stage: ClassVar[Stage]

    provider: str = "sarvam"
    model: Name = Field("", description="The provider's own default, where it has one.")
    base_url: Url | None = None
    api_key_env: VariableName | None = Field(None, description="The variable that holds the key.")
    price: StagePrice | None = None

    @property
    def facts(self) -> AnyProvider:
        return _providers(self.stage)[self.provider]

    @property
    def title(self) -> str:
        return f"{self.provider} {self.model}"

    @property
    def endpoint(self) -> str | None:
        """Where a live call goes; None for a model that runs on this machine."""
        variable = self.facts.url_variable
        if self.base_url or not variable or not os.environ.get(variable):
            return self.base_url or self.facts.default_url
        try:
            return check_url(os.environ[variable].strip())
        except ValueError as error:
            raise InvalidInput(variable, str(error)) from None

    @property
    def key_variable(self) -> str | None:
        """A compatible server at its own URL is sent only a key that the suite names for it."""
        own_server = self.base_url and self.provider == "openai"
        return self.api_key_env or (None if own_server else self.facts.vendor.key_variable)

    def warnings(self, languages: Collection[str], *, live: bool) -> Iterator[str]:
        """Not refusals, since a vendor may have changed, and a suite's own server may differ from it."""
        for name in self.facts.ignores:
            if getattr(self, name) != type(self).model_fields[name].default:
                yield f"{self.stage}.{name} is never sent to {self.provider}, so it changes nothing"
        if live:
            yield from self.facts.vendor.warnings(self, languages)

    def sent(self) -> dict[str, object]:
        """For the fingerprint. Settings newer than the first release are null by default, and left out."""
        return self.model_dump(mode="json", exclude={"price", "api_key_env", "base_url"}, exclude_none=True)

    def __hash__(self) -> int:
        """Settings are keys, though the JSON in them cannot be hashed."""
        return hash((self.stage, self.provider, self.model))

    @model_validator(mode="before")
    @classmethod
    def _provider_defaults(cls, typed: object) -> object:
        if not isinstance(typed, dict):
            return typed
        facts = _providers(cls.stage).get(str(typed.get("provider", "sarvam")))
        defaults = {"model": facts.default_model, "speaker": facts.default_speaker} if facts else {}
        return {key: value for key, value in defaults.items() if value} | typed

    @field_validator("provider")
    @classmethod
    def _known_provider(cls, name: str) -> str:
        if name not in _providers(cls.stage):
            raise ValueError(f"unknown provider; use one of {', '.join(_providers(cls.stage))}")
        return name

    @model_validator(mode="after")
    def _suits_provider(self) -> Self:
        needs = [f"a {key}" for key in ("model", "speaker") if getattr(self, key, None) == ""]
        if self.price is None and self.facts.vendor.prices == "stated in the suite":
            needs.append("a price (or `price: free` for a server of your own)")
        for key, allowed in (("sample_rate", self.facts.sample_rates), ("codec", self.facts.codecs)):
            if allowed and getattr(self, key) not in allowed:
                needs.append(f"a {key} of {' or '.join(map(str, allowed))}")
        if isinstance(self, Tts) and self.language and not self.speaks(self.language):
            needs.append(f"a language that it has a voice for, which {self.language} is not")
        if needs:
            raise ValueError(f"the provider {self.provider} needs {' and '.join(needs)}")
        return self


class SpeechSettings(StageSettings):
    """STT and TTS, either of which may be a LiveKit plugin."""

    plugin: str | None = Field(None, description="A module of livekit.plugins, or module.Class.")
    options: Annotated[dict[str, Json] | None, _EMPTY_IS_NULL] = Field(
        None, description="The plugin's arguments."
    )

    @property
    def title(self) -> str:
        return f"{self.provider} {self.plugin} {self.model}" if self.plugin else super().title

    @property
    def endpoint(self) -> str | None:
        url = super().endpoint
        return url and url.replace("{plugin}", self.plugin or "")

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

    high_sensitivity: bool = False
    signals: bool = True
    positive_speech_threshold: Ratio | None = None
    negative_speech_threshold: Ratio | None = None
    start_speech_volume_threshold: float | None = None
    min_speech_frames: Count | None = None
    first_turn_min_speech_frames: Count | None = None
    negative_frames_count: Count | None = None
    negative_frames_window: Count | None = None
    interrupt_min_speech_frames: Count | None = None
    pre_speech_pad_frames: Count | None = None
    num_initial_ignored_frames: Count | None = None
    silence_ms: Count | None = Field(None, description="Silence that ends speech, for every STT but sarvam.")


class Stt(SpeechSettings):
    stage = "stt"

    price: SttPrice | None = None
    language: LanguageCode = Field(UNKNOWN, description="For cases that name none; unknown detects it.")
    mode: Literal["transcribe", "translate", "verbatim", "translit", "codemix"] = "transcribe"
    sample_rate: SampleRate = 16000
    chunk_ms: int = Field(250, ge=10, le=5000)
    realtime_pacing: bool = True
    vad: Annotated[Vad, blank_is({})] = Field(default_factory=Vad, validate_default=True)

    @field_validator("vad")
    @classmethod
    def _states_its_silence(cls, vad: Vad, info: ValidationInfo) -> Vad:
        """Here and not in the client, so that the report has what is sent."""
        facts = _providers(cls.stage).get(info.data.get("provider", ""))
        if facts and facts.default_silence_ms and vad.silence_ms is None:
            values: dict[str, Any] = dict(vad) | {"silence_ms": facts.default_silence_ms}
            return Vad.model_construct(vad.model_fields_set - {"silence_ms"}, **values)
        return vad

    def sent(self) -> dict[str, object]:
        """A silence that the suite does not state stays out, so that earlier captures still fit."""
        stated = self.vad.model_dump(mode="json", exclude_none=True)
        if "silence_ms" not in self.vad.model_fields_set:
            stated.pop("silence_ms", None)
        return super().sent() | {"vad": stated}


class Tool(Section):
    """A function that the LLM may call."""

    name: str = Field(pattern=r"^[A-Za-z0-9_.-]{1,64}$")
    description: Words | None = None
    parameters: dict[str, Json] = Field({"type": "object", "properties": {}}, description="A JSON Schema.")


class Llm(StageSettings):
    stage = "llm"

    price: LlmPrice | None = None
    system_prompt: str = Field(DEFAULT_PROMPT, max_length=500_000)
    temperature: float | None = Field(0.2, ge=0, le=2, description="A null is left out of the request.")
    reasoning_effort: Name | None = None
    max_tokens: int = Field(500, ge=1, le=128_000)
    max_tokens_field: Name | None = Field(None, description="The name under which max_tokens is sent.")
    tools: Annotated[tuple[Tool, ...] | None, _EMPTY_IS_NULL] = None
    extra_body: Annotated[dict[str, Json] | None, _EMPTY_IS_NULL] = Field(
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


class Tts(SpeechSettings):
    stage = "tts"

    price: TtsPrice | None = None
    speaker: Name = ""
    pace: float = Field(1.0, ge=0.25, le=4)
    temperature: float = Field(0.6, ge=0, le=2)
    codec: Codec = "wav"
    sample_rate: SampleRate = 24000
    language: VoicedLanguageCode | None = None

    def speaks(self, language: str) -> bool:
        voices = self.facts.vendor.voices
        return language in (LANGUAGES if voices is None else voices)
