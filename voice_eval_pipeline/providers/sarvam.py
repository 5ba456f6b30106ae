"""Sarvam: Saaras, its chat models and Bulbul."""

from collections.abc import AsyncGenerator, Mapping, Sequence
from dataclasses import dataclass

import msgspec
from msgspec import Struct

from voice_eval_pipeline.faults import refusal
from voice_eval_pipeline.providers.chat_stream import chat_body, stream_chat
from voice_eval_pipeline.providers.http import HttpVoice, note_request_id, parse
from voice_eval_pipeline.providers.protocols import Call, ChatDelta, ChatMessage, Link, Signal
from voice_eval_pipeline.providers.settings import Llm, Provider, Vendor
from voice_eval_pipeline.providers.sockets import Reader, SocketRecognizer

SARVAM = Vendor("sarvam", "built in", "SARVAM_API_KEY")
# Retired models, and what replaces each.
SUCCESSORS = {
    "sarvam-30b": "sarvam-105b-conversations",
    "sarvam-30b-16k": "sarvam-105b-conversations",
    "sarvam-m": "sarvam-105b",
    "sarvam-105b-32k": "sarvam-105b",
    "saarika:v2.5": "saaras:v3",
    "bulbul:v2": "bulbul:v3",
}


def _key_header(link: Link) -> dict[str, str]:
    return {"api-subscription-key": link.key or ""}


class _Data(Struct):
    signal_type: str | None = None
    transcript: str | None = None
    request_id: object = None
    code: object = None
    error: object = None
    message: object = None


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

    def reader(self, call: Call) -> Reader:
        def read(frame: bytes) -> list[Signal]:
            message = parse(frame, _Message)
            data = message.data or _Data()
            match message.type, data.signal_type:
                case "events", "START_SPEECH":
                    return [Signal("start")]
                case "events", "END_SPEECH":
                    return [Signal("end")]
                case "data", _:
                    note_request_id(call, data.request_id)
                    return [Signal("transcript", (data.transcript or "").strip())]
                case "error", _:
                    raise refusal(None, data.code, str(data.error or data.message or ""))
            return []

        return read


class _Event(Struct):
    event: str = ""
    text: str | None = None
    request_id: object = None
    is_fatal: bool | None = True
    status_code: int | None = None
    code: object = None
    message: object = ""


class SaarasRealtime(SocketRecognizer):
    path = "/speech-to-text-realtime/ws"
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

    def reader(self, call: Call) -> Reader:
        def read(frame: bytes) -> list[Signal]:
            event = parse(frame, _Event)
            note_request_id(call, event.request_id)
            if event.event == "error" and event.is_fatal:
                raise refusal(event.status_code, event.code, str(event.message))
            signal = self.signals.get(event.event)
            return [Signal(signal.kind, (event.text or "").strip())] if signal else []

        return read


@dataclass(frozen=True)
class Chat:
    settings: Llm
    link: Link

    def reply(self, messages: Sequence[ChatMessage], call: Call) -> AsyncGenerator[ChatDelta, None]:
        # The null must be sent: without the key, the model reasons.
        limits = {"max_tokens": self.settings.max_tokens, "reasoning_effort": self.settings.reasoning_effort}
        body = chat_body(self.settings, messages) | limits
        return stream_chat(self.link, "/v1/chat/completions", call, _key_header(self.link), body)


class Bulbul(HttpVoice):
    def speak(self, text: str, call: Call) -> AsyncGenerator[bytes, None]:
        settings = self.settings
        body = {
            "text": text,
            "language_code": call.language,
            "model": settings.model,
            "speaker": settings.speaker,
            "pace": settings.pace,
            "temperature": settings.temperature,
            "output_audio_codec": settings.codec,
            "speech_sample_rate": settings.sample_rate,
        }
        return self.stream_audio("/text-to-speech/stream", call, _key_header(self.link), body)


_SOCKET = ("wss://api.sarvam.ai", "SARVAM_WS_URL")
_HTTP = ("https://api.sarvam.ai", "SARVAM_BASE_URL")
_STT_RATES, _TTS_RATES = (8000, 16000), (8000, 16000, 22050, 24000)

STT = {
    "sarvam": Provider(SARVAM, Saaras, "saaras:v3", *_SOCKET, sample_rates=_STT_RATES),
    "sarvam-realtime": Provider(
        SARVAM, SaarasRealtime, "saaras:v3-realtime", *_SOCKET, sample_rates=_STT_RATES
    ),
}
LLM = {"sarvam": Provider(SARVAM, Chat, "sarvam-105b-conversations", *_HTTP)}
TTS = {
    "sarvam": Provider(SARVAM, Bulbul, "bulbul:v3", *_HTTP, default_speaker="shubh", sample_rates=_TTS_RATES)
}
