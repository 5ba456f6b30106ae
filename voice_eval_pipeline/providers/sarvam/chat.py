"""Sarvam's chat completions."""

from collections.abc import AsyncGenerator, Sequence
from dataclasses import dataclass

from voice_eval_pipeline.providers.chat_stream import chat_body, stream_chat
from voice_eval_pipeline.providers.protocols import Call, ChatDelta, ChatMessage, Link
from voice_eval_pipeline.providers.sarvam.auth import key_header
from voice_eval_pipeline.providers.settings import Llm


@dataclass(frozen=True)
class SarvamChat:
    settings: Llm
    link: Link

    def reply(self, messages: Sequence[ChatMessage], call: Call) -> AsyncGenerator[ChatDelta, None]:
        # The null must be sent: without the key, the model reasons.
        limits = {"max_tokens": self.settings.max_tokens, "reasoning_effort": self.settings.reasoning_effort}
        body = chat_body(self.settings, messages) | limits
        return stream_chat(self.link, "/v1/chat/completions", call, key_header(self.link), body)
