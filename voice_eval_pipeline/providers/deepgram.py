"""Deepgram's streaming STT."""

from collections.abc import Mapping
from typing import Any

from voice_eval_pipeline.faults import refusal
from voice_eval_pipeline.languages import iso_code
from voice_eval_pipeline.providers.http import note_request_id
from voice_eval_pipeline.providers.protocols import Call, Signal
from voice_eval_pipeline.providers.sockets import Reader, SocketRecognizer

LANGUAGE_CODES = {"unknown": "multi", "en-IN": "en-IN"}


class Deepgram(SocketRecognizer):
    confirms_end = True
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

    def reader(self, call: Call) -> Reader:
        mid_utterance = False

        def results(message: dict[str, Any]) -> list[Signal]:
            nonlocal mid_utterance
            note_request_id(call, (message.get("metadata") or {}).get("request_id"))
            text = message["channel"]["alternatives"][0]["transcript"].strip()
            if not message.get("is_final"):
                return [Signal("partial", text)] if text else []
            mid_utterance = mid_utterance or bool(text)
            # Silence yields empty finals too, which end nobody's speech.
            if mid_utterance and message.get("speech_final"):
                mid_utterance = False
                return [Signal("transcript", text), Signal("end")]
            return [Signal("transcript", text)] if text else []

        def read(message: dict[str, Any]) -> list[Signal]:
            match message.get("type"):
                case "Results":
                    return results(message)
                case "SpeechStarted":
                    return [Signal("start")]
                case "Metadata":
                    note_request_id(call, message.get("request_id"))
                    return [Signal("finished")]
                case "Error":
                    raise refusal(None, message.get("variant"), str(message.get("description", "")))
            return []

        return read
