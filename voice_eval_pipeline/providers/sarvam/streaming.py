"""Saaras on the streaming socket, which the vendor labels legacy. It has no partials and no end marker."""

import base64
from collections.abc import Mapping
from typing import Any

import msgspec

from voice_eval_pipeline.faults import refusal
from voice_eval_pipeline.providers.http import note_request_id
from voice_eval_pipeline.providers.protocols import Call, Signal
from voice_eval_pipeline.providers.sarvam.auth import key_header
from voice_eval_pipeline.providers.sockets import Reader, SocketRecognizer

VAD_SIGNALS = {"START_SPEECH": [Signal("start")], "END_SPEECH": [Signal("end")]}


class Saaras(SocketRecognizer):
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
        return key_header(self.link)

    def encode(self, pcm: bytes) -> bytes:
        # The server accepts no other `encoding`, even for raw PCM.
        audio = {"data": base64.b64encode(pcm).decode(), "sample_rate": self.settings.sample_rate}
        return msgspec.json.encode({"audio": audio | {"encoding": "audio/wav"}})

    def reader(self, call: Call) -> Reader:
        def read(message: dict[str, Any]) -> list[Signal]:
            data = message.get("data") or {}
            match message.get("type"):
                case "events":
                    return VAD_SIGNALS.get(data.get("signal_type", ""), [])
                case "data":
                    note_request_id(call, data.get("request_id"))
                    return [Signal("transcript", (data.get("transcript") or "").strip())]
                case "error":
                    raise refusal(None, data.get("code"), str(data.get("error") or data.get("message") or ""))
            return []

        return read
