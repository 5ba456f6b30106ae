"""The chat completions stream, which Sarvam and OpenAI-compatible servers share."""

import asyncio
from collections.abc import AsyncGenerator, Mapping, Sequence
from contextlib import suppress
from typing import Annotated

from httpx_sse import EventSource
from msgspec import Meta, Struct

from voice_eval_pipeline.faults import Fault, Kind, ended_early
from voice_eval_pipeline.providers.http import error_reply, note_request_id, parse, post
from voice_eval_pipeline.providers.protocols import Call, ChatDelta, ChatMessage, Link, Tokens
from voice_eval_pipeline.providers.settings import Llm

# Reading to the end keeps the connection for the next call, which would otherwise be timed with a handshake.
DRAIN_SECONDS = 0.25

_Count = Annotated[int, Meta(ge=0, lt=2**31)] | None


class _PromptDetails(Struct):
    cached_tokens: _Count = None


class _Usage(Struct):
    prompt_tokens: _Count = None
    completion_tokens: _Count = None
    prompt_tokens_details: _PromptDetails | None = None

    def tokens(self) -> Tokens | None:
        prompt, completion = self.prompt_tokens or 0, self.completion_tokens or 0
        cached = self.prompt_tokens_details.cached_tokens if self.prompt_tokens_details else 0
        return Tokens(prompt, completion, cached or 0) if prompt or completion else None


class _Delta(Struct):
    content: str | None = None


class _Choice(Struct):
    delta: _Delta | None = None
    finish_reason: str | None = None


class _Chunk(Struct):
    id: object = None
    error: object = None
    choices: list[_Choice] | None = None
    usage: _Usage | None = None


def chat_body(settings: Llm, messages: Sequence[ChatMessage]) -> dict[str, object]:
    system = [{"role": "system", "content": settings.system_prompt}] if settings.system_prompt else []
    return {
        "model": settings.model,
        "messages": [*system, *messages],
        "temperature": settings.temperature,
        "stream": True,
    }


async def stream_chat(
    link: Link, path: str, call: Call, headers: dict[str, str], body: Mapping[str, object]
) -> AsyncGenerator[ChatDelta, None]:
    async with post(link, path, call, headers, json=body) as reply:
        if "text/event-stream" not in reply.headers.get("content-type", ""):
            raise Fault(Kind.PROTOCOL, "the server did not stream its reply")
        events, complete = EventSource(reply).aiter_sse(), False
        async for event in events:
            if event.data.strip() == "[DONE]":
                yield ChatDelta()
                with suppress(TimeoutError, Fault):
                    async with asyncio.timeout(DRAIN_SECONDS):
                        await anext(events, None)
                return
            if event.data:
                delta = _delta(event.data, call)
                complete = complete or delta.finish_reason is not None
                yield delta
        if not complete:
            raise ended_early()


def _delta(data: str, call: Call) -> ChatDelta:
    chunk = parse(data, _Chunk)
    if chunk.error:
        raise error_reply(None, data)
    if call.request_id is None:
        note_request_id(call, chunk.id)
    choice = chunk.choices[0] if chunk.choices else _Choice()
    content, tokens = (choice.delta or _Delta()).content, (chunk.usage or _Usage()).tokens()
    return ChatDelta(content or "", choice.finish_reason or None, tokens)
