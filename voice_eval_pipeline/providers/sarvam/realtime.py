"""Saaras on the realtime socket, which sends partials and marks the end of a session."""

import base64
from collections.abc import Mapping
from typing import Any

import msgspec

from voice_eval_pipeline.faults import refusal
from voice_eval_pipeline.providers.http import note_request_id
from voice_eval_pipeline.providers.protocols import Call, Signal
from voice_eval_pipeline.providers.sarvam.auth import key_header
from voice_eval_pipeline.providers.sockets import Reader, SocketRecognizer

LANGUAGE_CODES = {"unknown": "auto", "od-IN": "or-IN"}
SIGNALS = {
    "vad.speech_start": Signal("start"),
    "vad.speech_end": Signal("end"),
    "transcript.partial": Signal("partial"),
    "transcript.final": Signal("transcript"),
    "session.end": Signal("finished"),
}


class SaarasRealtime(SocketRecognizer):
    confirms_end = True
    path = "/speech-to-text-realtime/ws"
    flush_frame = '{"event":"end"}'

    def query(self, language: str) -> Mapping[str, object]:
        return {
            "language_code": LANGUAGE_CODES.get(language, language),
            "model": self.settings.model,
            "mode": self.settings.mode,
            "encoding": "linear16",
            "sample_rate": self.settings.sample_rate,
            "threshold": self.settings.vad.positive_speech_threshold,
            "silence_duration_ms": self.settings.vad.silence_ms,
        }

    def headers(self) -> dict[str, str]:
        return key_header(self.link)

    def encode(self, pcm: bytes) -> bytes:
        return msgspec.json.encode({"event": "audio_input", "audio": base64.b64encode(pcm).decode()})

    def reader(self, call: Call) -> Reader:
        def read(message: dict[str, Any]) -> list[Signal]:
            note_request_id(call, message.get("request_id"))
            event = message.get("event", "")
            if event == "error" and message.get("is_fatal", True):
                status = msgspec.convert(message.get("status_code"), int | None)
                raise refusal(status, message.get("code"), str(message.get("message", "")))
            if event not in SIGNALS:
                return []
            return [SIGNALS[event]._replace(text=(message.get("text") or "").strip())]

        return read
