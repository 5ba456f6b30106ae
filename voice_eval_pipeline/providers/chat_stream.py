"""The chat completions stream, which Sarvam and OpenAI-compatible servers share."""

import asyncio
from collections.abc import AsyncGenerator, Sequence
from contextlib import suppress
from typing import Any

import httpx
import msgspec
from httpx_sse import EventSource

from voice_eval_pipeline.faults import Fault, Kind, ended_early
from voice_eval_pipeline.providers.http import error_reply, note_request_id, parsing_message, post
from voice_eval_pipeline.providers.protocols import Call, ChatDelta, ChatMessage, Link, Tokens
from voice_eval_pipeline.providers.settings import Llm

# Reading to the end keeps the connection for the next call, which would otherwise be timed with a handshake.
DRAIN_SECONDS = 0.25


def chat_body(settings: Llm, messages: Sequence[ChatMessage]) -> dict[str, Any]:
    system = [{"role": "system", "content": settings.system_prompt}] if settings.system_prompt else []
    return {
        "model": settings.model,
        "messages": [*system, *messages],
        "temperature": settings.temperature,
        "stream": True,
    }


async def stream_chat(
    link: Link, path: str, call: Call, headers: dict[str, str], body: dict[str, Any]
) -> AsyncGenerator[ChatDelta, None]:
    async with post(link, path, call, headers, json=body) as reply:
        if "text/event-stream" not in reply.headers.get("content-type", ""):
            raise Fault(Kind.PROTOCOL, "the server did not stream its reply")
        events, complete = EventSource(reply).aiter_sse(), False
        async for event in events:
            if event.data.strip() == "[DONE]":
                yield ChatDelta()
                with suppress(TimeoutError, httpx.HTTPError):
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
    with parsing_message():
        chunk = msgspec.json.decode(data)
        if chunk.get("error"):
            raise error_reply(None, data)
        if call.request_id is None:
            note_request_id(call, chunk.get("id"))
        choice = (chunk.get("choices") or [{}])[0]
        content = (choice.get("delta") or {}).get("content") or ""
        return ChatDelta(
            msgspec.convert(content, str), choice.get("finish_reason") or None, _tokens(chunk.get("usage"))
        )


def _tokens(usage: Any) -> Tokens | None:
    if not usage:
        return None
    cached = (usage.get("prompt_tokens_details") or {}).get("cached_tokens")
    counts = usage.get("prompt_tokens"), usage.get("completion_tokens"), cached
    tokens = Tokens(*(int(count or 0) for count in counts))
    if not 0 <= min(tokens) <= max(tokens) < 2**31:
        raise ValueError
    return tokens
