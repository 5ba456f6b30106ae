"""Bulbul's HTTP stream."""

from collections.abc import AsyncGenerator
from contextlib import AbstractAsyncContextManager, nullcontext
from dataclasses import dataclass

from voice_eval_pipeline.providers.http import stream_audio
from voice_eval_pipeline.providers.protocols import Call, Link, Voice
from voice_eval_pipeline.providers.sarvam.auth import key_header
from voice_eval_pipeline.providers.settings import Tts


@dataclass(frozen=True)
class Bulbul:
    settings: Tts
    link: Link

    def open(self, call: Call) -> AbstractAsyncContextManager[Voice]:
        return nullcontext(self)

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
        return stream_audio(self.link, "/text-to-speech/stream", call, key_header(self.link), body)
