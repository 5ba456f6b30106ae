"""Transcription, chat and speech on OpenAI or any server that speaks its protocol."""

from collections.abc import AsyncGenerator, Sequence
from dataclasses import dataclass

from msgspec import Struct

from voice_eval_pipeline.languages import iso_code
from voice_eval_pipeline.providers.chat import chat_body, stream_chat
from voice_eval_pipeline.providers.http import HttpVoice, UploadRecognizer, bearer, parse, post
from voice_eval_pipeline.providers.protocols import ChatDelta, ChatMessage, Link, StageRequest
from voice_eval_pipeline.providers.stages import LlmFields, Provider, Vendor

OPENAI = Vendor("openai", "stated in the suite", "OPENAI_API_KEY")
URL = "https://api.openai.com/v1"


class _Transcript(Struct):
    text: str


class OpenAiRecognizer(UploadRecognizer):
    async def transcribe(self, wav: bytes, request: StageRequest) -> str:
        link, model = self.link, self.settings.model
        form = {"model": model, "response_format": "json"}
        if language := iso_code(request.language):
            form["languages[]" if model.startswith("gpt-transcribe") else "language"] = language
        async with post(link, "/audio/transcriptions", request, bearer(link), form=form, wav=wav) as reply:
            return parse(await reply.aread(), _Transcript).text


@dataclass(frozen=True)
class OpenAiChat:
    settings: LlmFields
    link: Link

    def reply(
        self, messages: Sequence[ChatMessage], request: StageRequest
    ) -> AsyncGenerator[ChatDelta, None]:
        own: dict[str, object] = {"stream_options": {"include_usage": True}}
        if self.settings.reasoning_effort:
            own["reasoning_effort"] = self.settings.reasoning_effort
        # OpenAI's reasoning models refuse the old name, and some compatible servers ignore the new one.
        limit_field = "max_completion_tokens" if self.link.url == URL else "max_tokens"
        body = chat_body(self.settings, messages, own, limit_field)
        return stream_chat(self.link, "/chat/completions", request, bearer(self.link), body)


class OpenAiVoice(HttpVoice):
    def speak(self, text: str, request: StageRequest) -> AsyncGenerator[bytes, None]:
        return self.stream_audio("/audio/speech", request, bearer(self.link), self.body(text, request))

    def body(self, text: str, request: StageRequest) -> dict[str, object]:
        settings = self.settings
        return {
            "model": settings.model,
            "input": text,
            "voice": settings.speaker,
            "speed": settings.pace,
            "response_format": "pcm" if settings.codec == "linear16" else settings.codec,
        }


_CODECS = ("wav", "linear16", "mp3", "flac", "aac", "opus")

STT = {"openai": Provider(OPENAI, OpenAiRecognizer, default_url=URL, ignores=("mode",))}
LLM = {"openai": Provider(OPENAI, OpenAiChat, default_url=URL)}
TTS = {"openai": Provider(OPENAI, OpenAiVoice, default_url=URL, codecs=_CODECS, ignores=("temperature",))}
