"""Deepgram's streaming STT."""

from collections.abc import Mapping
from typing import Annotated

from msgspec import Meta, Struct

from voice_eval_pipeline.faults import refusal
from voice_eval_pipeline.languages import iso_code
from voice_eval_pipeline.providers.http import note_language, note_request_id, parse
from voice_eval_pipeline.providers.protocols import Signal, StageRequest
from voice_eval_pipeline.providers.sockets import Reader, SocketRecognizer
from voice_eval_pipeline.providers.stages import Provider, Vendor

DEEPGRAM = Vendor("deepgram", "stated in the suite", "DEEPGRAM_API_KEY")
# As on Sarvam. The vendor's own 10 ms would end a turn at any pause, and look faster for it.
ENDPOINTING_MS = 500
LANGUAGE_CODES = {"unknown": "multi", "en-IN": "en-IN"}

_Seconds = Annotated[float, Meta(ge=0, le=10**6)] | None


class _Message(Struct):
    type: str | None = None
    request_id: object = None
    variant: object = None
    description: object = ""


class _Alternative(Struct):
    transcript: str
    # With `multi`, the commonest first.
    languages: list[object] | None = None


class _Channel(Struct):
    alternatives: Annotated[list[_Alternative], Meta(min_length=1)]


class _Results(Struct):
    channel: _Channel
    is_final: bool | None = None
    speech_final: bool | None = None
    start: _Seconds = None
    duration: _Seconds = None
    metadata: _Message | None = None


class Deepgram(SocketRecognizer):
    path = "/v1/listen"
    # Unlike Finalize, this is always answered: with the remaining results, then Metadata.
    flush_frame = '{"type":"CloseStream"}'
    binary_audio = True

    def query(self, language: str) -> Mapping[str, object]:
        return {
            "model": self.settings.model,
            "language": LANGUAGE_CODES.get(language) or iso_code(language),
            "encoding": "linear16",
            "sample_rate": self.settings.sample_rate,
            "channels": 1,
            "interim_results": True,
            "punctuate": True,
            "vad_events": self.settings.vad.signals,
            "endpointing": self.settings.vad.silence_ms,
        }

    def headers(self) -> dict[str, str]:
        return {"authorization": f"Token {self.link.key}"}

    def encode(self, pcm: bytes) -> bytes:
        return pcm

    def reader(self, request: StageRequest) -> Reader:
        mid_utterance = False

        def results(message: _Results) -> list[Signal]:
            nonlocal mid_utterance
            note_request_id(request, message.metadata and message.metadata.request_id)
            best = message.channel.alternatives[0]
            text = best.transcript.strip()
            if not message.is_final:
                return [Signal("partial", text)] if text else []
            if text and best.languages:
                note_language(request, best.languages[0])
            mid_utterance = mid_utterance or bool(text)
            # Silence yields empty finals too, which end nobody's speech.
            if mid_utterance and message.speech_final:
                mid_utterance = False
                audio_ms = ((message.start or 0) + message.duration) * 1000 if message.duration else None
                return [Signal("transcript", text), Signal("end", audio_ms=audio_ms)]
            return [Signal("transcript", text)] if text else []

        def read(frame: bytes) -> list[Signal]:
            match (message := parse(frame, _Message)).type:
                case "Results":
                    return results(parse(frame, _Results))
                case "SpeechStarted":
                    return [Signal("start")]
                case "Metadata":
                    note_request_id(request, message.request_id)
                    return [Signal("finished")]
                case "Error":
                    raise refusal(None, message.variant, message.description)
            return []

        return read


STT = {
    "deepgram": Provider(
        DEEPGRAM,
        Deepgram,
        default_url="wss://api.deepgram.com",
        default_silence_ms=ENDPOINTING_MS,
        ignores=("mode",),
    )
}
