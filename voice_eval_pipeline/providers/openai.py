"""Transcription, chat and speech on OpenAI or any server that speaks its protocol."""

import asyncio
from collections.abc import AsyncGenerator, Sequence
from contextlib import AbstractAsyncContextManager, nullcontext
from dataclasses import dataclass

import msgspec

from voice_eval_pipeline.audio.decoding import wav_header
from voice_eval_pipeline.languages import iso_code
from voice_eval_pipeline.providers.chat_stream import chat_body, stream_chat
from voice_eval_pipeline.providers.http import bearer, parsing_message, post, stream_audio
from voice_eval_pipeline.providers.protocols import (
    Call,
    ChatDelta,
    ChatMessage,
    Link,
    Signal,
    SttStream,
    Voice,
)
from voice_eval_pipeline.providers.settings import Llm, Stt, Tts


@dataclass
class Transcription:
    settings: Stt
    link: Link
    streams: bool = False
    confirms_end: bool = True

    def encode(self, pcm: bytes) -> bytes:
        return pcm

    def open(self, call: Call) -> AbstractAsyncContextManager[SttStream]:
        return nullcontext(_Upload(self.settings, self.link, call))


class _Upload:
    """Gathers the clip, and posts it on the flush."""

    def __init__(self, settings: Stt, link: Link, call: Call) -> None:
        self._settings, self._link, self._call = settings, link, call
        self._pcm = bytearray()
        self._flushed = asyncio.Event()

    async def send(self, frame: bytes) -> None:
        self._pcm += frame

    async def flush(self) -> None:
        self._flushed.set()

    async def receive(self) -> list[Signal]:
        await self._flushed.wait()
        settings, link, call = self._settings, self._link, self._call
        form = {"model": settings.model, "response_format": "json"}
        if language := iso_code(call.language):
            form["languages[]" if settings.model.startswith("gpt-transcribe") else "language"] = language
        files = {
            "file": ("clip.wav", wav_header(settings.sample_rate, len(self._pcm)) + self._pcm, "audio/wav")
        }
        async with post(link, "/audio/transcriptions", call, bearer(link), data=form, files=files) as reply:
            body = await reply.aread()
        with parsing_message():
            return [Signal("transcript", msgspec.json.decode(body)["text"].strip()), Signal("finished")]

    def raise_if_refused(self) -> None:
        """An HTTP refusal is never silent."""


@dataclass(frozen=True)
class OpenAiChat:
    settings: Llm
    link: Link

    def reply(self, messages: Sequence[ChatMessage], call: Call) -> AsyncGenerator[ChatDelta, None]:
        settings = self.settings
        # OpenAI's reasoning models refuse the old name, and some compatible servers ignore the new one.
        at_openai = self.link.url == settings.facts.default_url
        body = chat_body(settings, messages) | {
            "max_completion_tokens" if at_openai else "max_tokens": settings.max_tokens,
            "stream_options": {"include_usage": True},
        }
        if settings.reasoning_effort:
            body["reasoning_effort"] = settings.reasoning_effort
        return stream_chat(self.link, "/chat/completions", call, bearer(self.link), body)


@dataclass(frozen=True)
class Speech:
    settings: Tts
    link: Link

    def open(self, call: Call) -> AbstractAsyncContextManager[Voice]:
        return nullcontext(self)

    def speak(self, text: str, call: Call) -> AsyncGenerator[bytes, None]:
        settings = self.settings
        body = {
            "model": settings.model,
            "input": text,
            "voice": settings.speaker,
            "speed": settings.pace,
            "response_format": "pcm" if settings.codec == "linear16" else settings.codec,
        }
        return stream_audio(self.link, "/audio/speech", call, bearer(self.link), body)
