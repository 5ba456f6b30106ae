"""Sarvam's Saaras, chat models and Bulbul: their prices, limits and clients."""

from collections.abc import AsyncGenerator, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from datetime import date
from typing import Literal, Self

import msgspec
from msgspec import Struct

from voice_eval_pipeline.faults import Fault, refusal
from voice_eval_pipeline.fields import Amount, Public, Section
from voice_eval_pipeline.languages import LANGUAGES
from voice_eval_pipeline.providers.chat import chat_body, stream_chat
from voice_eval_pipeline.providers.http import (
    HttpVoice,
    UploadRecognizer,
    note_language,
    note_request_id,
    parse,
    post,
)
from voice_eval_pipeline.providers.protocols import (
    ChatDelta,
    ChatMessage,
    Link,
    Signal,
    SpeechToText,
    StageRequest,
    TextToSpeech,
)
from voice_eval_pipeline.providers.sockets import Reader, SocketRecognizer, SocketSynthesizer, VoiceMessage
from voice_eval_pipeline.providers.stages import (
    Currency,
    Day,
    ExchangeRate,
    LlmFields,
    Provider,
    StageFields,
    SttFields,
    TtsFields,
    Vendor,
)

# Served under /v2. The list keeps changing, so a base_url that ends in /v2 sends any model there.
V2_FAMILIES = ("gemma", "glm", "deepseek", "qwen", "kimi")
# It cannot be told not to reason.
ALWAYS_REASONS = "glm5.3"
_FAMILIES = ("stt", "saaras"), ("llm", "sarvam-"), ("tts", "bulbul")
VOICED = frozenset(code for code, language in LANGUAGES.items() if language.has_voice)


class Pricing(Section):
    """What Sarvam's stages cost, and the exchange rates for other providers' prices."""

    currency: Public[Literal["INR"]] = "INR"
    retrieved_at: Public[Day] = date(2026, 10, 22)
    source: Public[str] = "https://docs.sarvam.ai/api/getting-started/pricing"
    stt_inr_per_hour: Public[Amount] = 30.0
    llm_input_inr_per_million_tokens: Public[Amount] = 15.0
    llm_cached_input_inr_per_million_tokens: Public[Amount] = 5.0
    llm_output_inr_per_million_tokens: Public[Amount] = 60.0
    tts_inr_per_10k_characters: Public[Amount] = 30.0
    exchange_rates: dict[Currency, ExchangeRate] = {}

    def for_model(self, model: str) -> Self:
        """With the model's own list prices wherever the suite states none."""
        listed = MODEL_PRICES.get(model, {})
        return self.model_copy(update={key: listed[key] for key in listed.keys() - self.model_fields_set})


_TOKENS = [f"llm_{kind}_inr_per_million_tokens" for kind in ("input", "cached_input", "output")]
# The models that cost something else on that date.
MODEL_PRICES = {
    "bulbul:v4-flash": {"tts_inr_per_10k_characters": 20.0},
    "gemma4": dict(zip(_TOKENS, (35.0, 10.0, 90.0), strict=True)),
    "glm5.3": dict(zip(_TOKENS, (126.0, 20.0, 390.0), strict=True)),
    "glm5.3-flash": dict(zip(_TOKENS, (13.5, 2.5, 45.0), strict=True)),
    "deepseekv4.1-flash": dict(zip(_TOKENS, (25.0, 0.5, 105.0), strict=True)),
}


# Retired models, and what replaces each.
SUCCESSORS = {
    "sarvam-30b": "sarvam-105b-conversations",
    "sarvam-30b-16k": "sarvam-105b-conversations",
    "sarvam-m": "sarvam-105b",
    "sarvam-105b-32k": "sarvam-105b",
    "saarika:v2.5": "saaras:v3",
    "bulbul:v2": "bulbul:v3",
}


def _refusals(stage: StageFields, url: str, languages: Collection[str]) -> Iterator[str]:
    """What Sarvam is known to refuse in these settings. An unknown model draws no warning."""
    model = stage.model
    if model in SUCCESSORS:
        yield f"the vendor has retired {model}; its successor is {SUCCESSORS[model]}"
    elif model.startswith(tuple(prefix for name, prefix in _FAMILIES if name != stage.stage)):
        yield f"{model} is not a model for the {stage.stage} stage"
    elif stage.stage == "stt" and model in ("saaras:v3", "saaras:v3-realtime"):
        if model.endswith("realtime") != (stage.provider == "sarvam-realtime"):
            served = STT[stage.provider].default_model
            yield f"the provider {stage.provider} does not serve {model}; use {served}"
    elif stage.stage == "llm":
        on_v2 = model.startswith(V2_FAMILIES) or url.endswith("/v2")
        if on_v2 and model.endswith("-conversations"):
            yield f"{model} is not served under /v2; take that off the base_url"
        elif on_v2 and not (stage.price or model in MODEL_PRICES or model.startswith("sarvam-")):
            yield f"the price of {model} is not known, so it is costed as sarvam-105b; give the stage a price"
    if isinstance(stage, LlmFields) and model == ALWAYS_REASONS and stage.reasoning_effort in (None, "none"):
        yield f"{model} always reasons, which delays its reply and counts toward max_tokens"
    if isinstance(stage, TtsFields):
        # Each of v4-flash's speakers is named for a language and a style, as none of v3's is.
        if model == "bulbul:v4-flash" and "_" not in stage.speaker:
            yield f"{model} refuses the speaker {stage.speaker}; use one such as shubh_enhi_ads"
        if model == "bulbul:v4-flash" and (unspoken := sorted({"ml-IN", "od-IN"}.intersection(languages))):
            yield f"{model} has no voice for {' or '.join(unspoken)}; use bulbul:v3"
        if model == "bulbul:v3" and not (stage.speaker.isalpha() and stage.speaker.islower()):
            yield f"{model} refuses the speaker {stage.speaker}; use a name in lower case, such as shubh"
        for name, (least, most) in {"pace": (0.5, 2), "temperature": (0.01, 1)}.items():
            if not least <= getattr(stage, name) <= most:
                yield f"{model} refuses a {name} of {getattr(stage, name):g}; use {least} to {most}"


SARVAM = Vendor(
    "sarvam",
    "built in",
    "SARVAM_API_KEY",
    warnings=_refusals,
    voices=VOICED,
    # The Starter plan's limit on bulbul:v3, which is the tightest.
    turns_per_minute=30.0,
    socket_gap_seconds=0.3,
)


def _key_header(link: Link) -> dict[str, str]:
    return {"api-subscription-key": link.key or ""}


class _Data(Struct):
    signal_type: str | None = None
    transcript: str | None = None
    language_code: object = None
    # Base64, on the wire.
    audio: bytes | None = None
    event_type: object = None
    request_id: object = None
    code: object = None
    error: object = None
    message: object = None

    def refusal(self) -> Fault:
        return refusal(None, self.code, self.error or self.message or "")


class _Message(Struct):
    type: str | None = None
    data: _Data | None = None


class Saaras(SocketRecognizer):
    """The socket that the vendor labels legacy. It has no partials and no end marker."""

    confirms_end = False
    path = "/speech-to-text/ws"
    flush_frame = '{"type":"flush"}'

    def query(self, language: str) -> Mapping[str, object]:
        settings, vad = self.settings, self.settings.vad
        return {
            "language-code": language,
            "model": settings.model,
            "mode": settings.mode,
            "sample_rate": settings.sample_rate,
            "input_audio_codec": "pcm_s16le",
            "high_vad_sensitivity": vad.high_sensitivity,
            "vad_signals": vad.signals,
            "flush_signal": True,
            **vad.model_dump(exclude={"high_sensitivity", "signals", "silence_ms"}),
        }

    def headers(self) -> dict[str, str]:
        return _key_header(self.link)

    def encode(self, pcm: bytes) -> bytes:
        # The server accepts no other `encoding`, even for raw PCM. Bytes are encoded as base64.
        audio = {"data": pcm, "sample_rate": self.settings.sample_rate, "encoding": "audio/wav"}
        return msgspec.json.encode({"audio": audio})

    def reader(self, request: StageRequest) -> Reader:
        def read(frame: bytes) -> list[Signal]:
            message = parse(frame, _Message)
            data = message.data or _Data()
            match message.type, data.signal_type:
                case "events", "START_SPEECH":
                    return [Signal("start")]
                case "events", "END_SPEECH":
                    return [Signal("end")]
                case "data", _:
                    note_request_id(request, data.request_id)
                    if data.transcript:
                        note_language(request, data.language_code)
                    return [Signal("transcript", (data.transcript or "").strip())]
                case "error", _:
                    raise data.refusal()
            return []

        return read


class _Event(Struct):
    event: str = ""
    text: str | None = None
    language: object = None
    request_id: object = None
    is_fatal: bool | None = True
    status_code: int | None = None
    code: object = None
    message: object = ""


class SaarasRealtime(SocketRecognizer):
    path = "/speech-to-text-realtime/ws"
    # A bad key gets a 401 here.
    forbidden_means_model = True
    flush_frame = '{"event":"end"}'
    language_codes = {"unknown": "auto", "od-IN": "or-IN"}
    signals = {
        "vad.speech_start": Signal("start"),
        "vad.speech_end": Signal("end"),
        "transcript.partial": Signal("partial"),
        "transcript.final": Signal("transcript"),
        "session.end": Signal("finished"),
    }

    def query(self, language: str) -> Mapping[str, object]:
        return {
            "language_code": self.language_codes.get(language, language),
            "model": self.settings.model,
            "mode": self.settings.mode,
            "encoding": "linear16",
            "sample_rate": self.settings.sample_rate,
            "threshold": self.settings.vad.positive_speech_threshold,
            "silence_duration_ms": self.settings.vad.silence_ms,
        }

    def headers(self) -> dict[str, str]:
        return _key_header(self.link)

    def encode(self, pcm: bytes) -> bytes:
        return msgspec.json.encode({"event": "audio_input", "audio": pcm})

    def reader(self, request: StageRequest) -> Reader:
        def read(frame: bytes) -> list[Signal]:
            event = parse(frame, _Event)
            note_request_id(request, event.request_id)
            if event.event == "error" and event.is_fatal:
                raise refusal(event.status_code, event.code, event.message)
            if event.event == "transcript.final" and event.text:
                note_language(request, event.language)
            signal = self.signals.get(event.event)
            return [Signal(signal.kind, (event.text or "").strip())] if signal else []

        return read


class _Transcript(Struct):
    transcript: str
    request_id: object = None
    language_code: object = None


class SaarasRest(UploadRecognizer):
    async def transcribe(self, wav: bytes, request: StageRequest) -> str:
        link = self.link
        form = {"model": self.settings.model, "mode": self.settings.mode, "language_code": request.language}
        async with post(link, "/speech-to-text", request, _key_header(link), form=form, wav=wav) as reply:
            heard = parse(await reply.aread(), _Transcript)
        note_request_id(request, heard.request_id)
        note_language(request, heard.language_code)
        return heard.transcript


@dataclass(frozen=True)
class SarvamChat:
    settings: LlmFields
    link: Link

    def reply(
        self, messages: Sequence[ChatMessage], request: StageRequest
    ) -> AsyncGenerator[ChatDelta, None]:
        link, settings = self.link, self.settings
        effort = None if settings.reasoning_effort == "none" else settings.reasoning_effort
        # Without the key, the model reasons. A null turns that off under /v1, and "none" under /v2.
        own: dict[str, object] = {"reasoning_effort": effort}
        path = "/v1/chat/completions"
        if link.url.endswith("/v2") or settings.model.startswith(V2_FAMILIES):
            path = "/chat/completions" if link.url.endswith("/v2") else "/v2/chat/completions"
            own["stream_options"] = {"include_usage": True}
            own["reasoning_effort"] = effort or "none"
            if settings.model == ALWAYS_REASONS and not effort:
                del own["reasoning_effort"]
        return stream_chat(link, path, request, _key_header(link), chat_body(settings, messages, own))


def _voice(settings: TtsFields, language: str) -> dict[str, object]:
    return {
        "language_code": language,
        "speaker": settings.speaker,
        "pace": settings.pace,
        "temperature": settings.temperature,
        "output_audio_codec": settings.codec,
        "speech_sample_rate": settings.sample_rate,
    }


class Bulbul(HttpVoice):
    def speak(self, text: str, request: StageRequest) -> AsyncGenerator[bytes, None]:
        body = {"text": text, "model": self.settings.model, **_voice(self.settings, request.language)}
        return self.stream_audio("/text-to-speech/stream", request, _key_header(self.link), body)


class BulbulRealtime(SocketSynthesizer):
    path = "/text-to-speech/ws"
    ping_frame = '{"type":"ping"}'
    max_characters = 2500

    def query(self) -> Mapping[str, object]:
        return {"model": self.settings.model, "send_completion_event": True}

    def headers(self) -> dict[str, str]:
        return _key_header(self.link)

    def configure(self, language: str) -> bytes:
        return msgspec.json.encode({"type": "config", "data": _voice(self.settings, language)})

    def encode(self, text: str) -> list[bytes]:
        parts = (
            text[start : start + self.max_characters] for start in range(0, len(text), self.max_characters)
        )
        # Without the flush, a short sentence would wait in the server's buffer for the next.
        messages = [*({"type": "text", "data": {"text": part}} for part in parts), {"type": "flush"}]
        return list(map(msgspec.json.encode, messages))

    def read(self, frame: bytes) -> VoiceMessage:
        message = parse(frame, _Message)
        data = message.data or _Data()
        if message.type == "error":
            raise data.refusal()
        return VoiceMessage(data.audio or b"", data.event_type == "final", data.request_id)


_SOCKET = ("wss://api.sarvam.ai", "SARVAM_WS_URL")
_HTTP = ("https://api.sarvam.ai", "SARVAM_BASE_URL")
_STT_RATES, _TTS_RATES = (8000, 16000), (8000, 16000, 22050, 24000)
# Each sentence must decode by itself, which it would not where only the first had a header.
_SOCKET_CODECS = ("wav", "linear16", "mulaw", "alaw", "mp3")

STT: dict[str, Provider[SttFields, SpeechToText]] = {
    "sarvam": Provider(SARVAM, Saaras, "saaras:v3", *_SOCKET, sample_rates=_STT_RATES),
    "sarvam-realtime": Provider(
        SARVAM, SaarasRealtime, "saaras:v3-realtime", *_SOCKET, sample_rates=_STT_RATES
    ),
    "sarvam-rest": Provider(SARVAM, SaarasRest, "saaras:v3", *_HTTP),
}
LLM = {"sarvam": Provider(SARVAM, SarvamChat, "sarvam-105b-conversations", *_HTTP)}
TTS: dict[str, Provider[TtsFields, TextToSpeech]] = {
    "sarvam": Provider(SARVAM, Bulbul, "bulbul:v3", *_HTTP, "shubh", _TTS_RATES),
    "sarvam-realtime": Provider(
        SARVAM, BulbulRealtime, "bulbul:v3", *_SOCKET, "shubh", _TTS_RATES, _SOCKET_CODECS
    ),
}
