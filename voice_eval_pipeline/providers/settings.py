"""The providers that a suite may name, and a stage's settings as its provider fills and checks them."""

import os
from collections.abc import Collection, Iterator, Mapping
from typing import Never, Self

from pydantic import ValidationInfo, field_validator, model_validator

from voice_eval_pipeline.errors import InvalidInput
from voice_eval_pipeline.fields import check_url
from voice_eval_pipeline.languages import LANGUAGES
from voice_eval_pipeline.providers import deepgram, livekit, local, openai, sarvam
from voice_eval_pipeline.providers.protocols import ChatModel, SpeechToText, TextToSpeech
from voice_eval_pipeline.providers.stages import LlmFields, Provider, StageFields, SttFields, TtsFields, Vad
from voice_eval_pipeline.records.result import Stage

STT: dict[str, Provider[SttFields, SpeechToText]] = {
    **sarvam.STT,
    **deepgram.STT,
    **openai.STT,
    **local.STT,
    **livekit.STT,
}
LLM: dict[str, Provider[LlmFields, ChatModel]] = {**sarvam.LLM, **openai.LLM, **local.LLM}
TTS: dict[str, Provider[TtsFields, TextToSpeech]] = {**sarvam.TTS, **openai.TTS, **local.TTS, **livekit.TTS}
PROVIDERS: dict[Stage, Mapping[str, Provider[Never, object]]] = {"stt": STT, "llm": LLM, "tts": TTS}


class StageSettings(StageFields):
    @property
    def facts(self) -> Provider[Never, object]:
        return PROVIDERS[self.stage][self.provider]

    @property
    def endpoint(self) -> str | None:
        """Where a live request goes; None for a model that runs on this machine."""
        variable = self.facts.url_variable
        if self.base_url or not variable or not os.environ.get(variable):
            url = self.base_url or self.facts.default_url
            return url and url.replace("{plugin}", getattr(self, "plugin", None) or "")
        try:
            return check_url(os.environ[variable].strip())
        except ValueError as error:
            raise InvalidInput(variable, str(error)) from None

    @property
    def key_variable(self) -> str | None:
        """The variable with its key. An OpenAI-compatible server gets only one that the suite names."""
        own_server = self.base_url and self.provider == "openai"
        return self.api_key_env or (None if own_server else self.facts.vendor.key_variable)

    def implied(self) -> object:
        return self.endpoint

    def warnings(self, languages: Collection[str], *, live: bool) -> Iterator[str]:
        """What is likely to go wrong. It is not refused, since the vendor may have changed."""
        for name in self.facts.ignores:
            if getattr(self, name) != type(self).model_fields[name].default:
                yield f"{self.stage}.{name} is never sent to {self.provider}, so it changes nothing"
        if live:
            yield from self.facts.vendor.warnings(self, self.endpoint or "", languages)

    @model_validator(mode="before")
    @classmethod
    def _provider_defaults(cls, typed: object) -> object:
        if not isinstance(typed, dict):
            return typed
        if not (facts := PROVIDERS[cls.stage].get(str(typed.get("provider", "sarvam")))):
            return typed
        speaker = facts.speaker_by_model.get(str(typed.get("model")).strip(), facts.default_speaker)
        defaults = {"model": facts.default_model, "speaker": speaker}
        return {key: value for key, value in defaults.items() if value} | typed

    @field_validator("provider")
    @classmethod
    def _known_provider(cls, name: str) -> str:
        if name not in PROVIDERS[cls.stage]:
            raise ValueError(f"unknown provider; use one of {', '.join(PROVIDERS[cls.stage])}")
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


class Stt(SttFields, StageSettings):
    @field_validator("vad")
    @classmethod
    def _states_its_silence(cls, vad: Vad, info: ValidationInfo) -> Vad:
        """Fills in the provider's default silence here, so that the report shows what is sent."""
        facts = PROVIDERS[cls.stage].get(info.data.get("provider", ""))
        if facts and facts.default_silence_ms and vad.silence_ms is None:
            return vad.model_copy(update={"silence_ms": facts.default_silence_ms})
        return vad

    def implied(self) -> object:
        """A stated language wins over a case's own, even when it is the default."""
        return self.endpoint, "language" in self.model_fields_set


class Llm(LlmFields, StageSettings):
    pass


class Tts(TtsFields, StageSettings):
    def speaks(self, language: str) -> bool:
        voices = self.facts.vendor.voices
        return language in (LANGUAGES if voices is None else voices)
