"""The one client of the chat completions protocol, and the rule for believing its token counts."""

import asyncio
import secrets
from collections.abc import AsyncGenerator, AsyncIterator, Mapping, Sequence
from contextlib import suppress
from typing import Annotated, Any

import httpx
import msgspec
from httpx_sse import EventSource
from msgspec import Meta, Struct

from voice_eval_pipeline.faults import Fault, Kind, ended_early, too_large
from voice_eval_pipeline.languages import UNKNOWN
from voice_eval_pipeline.providers.http import error_reply, note_request_id, parse, post
from voice_eval_pipeline.providers.protocols import ChatDelta, ChatMessage, Link, StageRequest, Tokens
from voice_eval_pipeline.providers.stages import LlmFields
from voice_eval_pipeline.records.turn import ToolCall

# Reading to the end keeps the connection open, so that the next request is not timed with a handshake.
DRAIN_SECONDS = 0.25
MAX_TOOL_CALLS, MAX_TOOL_CHARACTERS = 64, 100_000
MAX_UNSTREAMED_BYTES = 4_000_000
# Some servers bill reasoning, or a prompt of their own, beyond what was asked for. Past this, it is a bug.
MAX_UNASKED_TOKENS = 65_536
# An event stream is UTF-8, whatever its label says.
EVENT_STREAM = {"content-type": "text/event-stream; charset=utf-8-sig"}

_Count = Annotated[int, Meta(ge=0)] | None


class _PromptDetails(Struct):
    cached_tokens: _Count = None


class _Usage(Struct):
    prompt_tokens: _Count = None
    completion_tokens: _Count = None
    total_tokens: _Count = None
    prompt_tokens_details: _PromptDetails | None = None


class _Part(Struct):
    type: str = "text"
    text: str | None = None


class _Function(Struct):
    name: str | None = None
    arguments: str | dict[str, object] | None = None


class _Fragment(Struct):
    index: int | None = None
    id: str | None = None
    function: _Function | None = None


class _Delta(Struct):
    content: str | list[_Part] | None = None
    reasoning_content: object = None
    tool_calls: list[msgspec.Raw] | None = None

    @property
    def text(self) -> str:
        if isinstance(self.content, list):
            return "".join(part.text or "" for part in self.content if part.type == "text")
        return self.content or ""


class _Choice(Struct):
    delta: _Delta | None = None
    # In place of `delta`, in a reply that is not streamed.
    message: _Delta | None = None
    finish_reason: str | None = None


class _Chunk(Struct):
    id: object = None
    error: object = None
    choices: list[_Choice] | None = None
    usage: object = None


def billed_tokens(stated: Tokens | None, most: Tokens, estimate: Tokens | None = None) -> Tokens:
    """What an answered request is booked at: `stated` itself, if the server's count can be believed.

    `most` is what was reserved for it. An absurd count would use up the daily cap of every suite.
    """
    if stated is None or not (stated.prompt or stated.completion):
        return estimate or most
    excess = max(stated.prompt - most.prompt, stated.completion - most.completion)
    return most if excess > MAX_UNASKED_TOKENS else stated


def _stated_tokens(sent: object) -> Tokens | None:
    """The server's token counts. None if they are zeros or unreadable, which fails no turn."""
    try:
        usage = msgspec.convert(sent, _Usage, strict=False)
    except msgspec.ValidationError:
        return None
    prompt, completion = usage.prompt_tokens or 0, usage.completion_tokens or 0
    if prompt:
        # Thinking is billed as output, and some servers count it only in the total.
        completion = max(completion, (usage.total_tokens or 0) - prompt)
    cached = usage.prompt_tokens_details.cached_tokens if usage.prompt_tokens_details else 0
    return Tokens(prompt, completion, min(cached or 0, prompt)) if prompt or completion else None


def chat_body(
    settings: LlmFields,
    messages: Sequence[ChatMessage],
    own: Mapping[str, object],
    limit_field: str = "max_tokens",
) -> dict[str, object]:
    """The body of a streamed request. `own` is what one vendor's requests add."""
    system = [{"role": "system", "content": settings.system_prompt}] if settings.system_prompt else []
    body: dict[str, object] = {"model": settings.model, "messages": [*system, *messages], "stream": True}
    if settings.temperature is not None:
        body["temperature"] = settings.temperature
    if settings.tools:
        functions = (tool.model_dump(exclude_none=True) for tool in settings.tools)
        body["tools"] = [{"type": "function", "function": function} for function in functions]
    limit = {settings.max_tokens_field or limit_field: settings.max_tokens}
    return {**body, **own, **(settings.extra_body or {}), **limit}


async def complete_chat(link: Link, headers: dict[str, str], body: Mapping[str, object]) -> ChatDelta:
    """The whole reply to a request that is not streamed."""
    request, data = StageRequest(UNKNOWN, {}), bytearray()
    async with post(link, "/chat/completions", request, headers, json=body) as reply:
        async for piece in reply.aiter_raw():
            data += piece
            if len(data) > MAX_UNSTREAMED_BYTES:
                raise too_large(f"{MAX_UNSTREAMED_BYTES / 1e6:g} MB")
    text, chunk = data.decode(errors="replace"), _Chunk()
    with suppress(Fault):
        chunk = parse(text, _Chunk)
    if not chunk.choices:
        raise Fault(Kind.PROTOCOL, "the reply is not a chat completion", 200, body=text)
    choice = chunk.choices[0]
    return ChatDelta((choice.message or _Delta()).text, choice.finish_reason, _stated_tokens(chunk.usage))


async def stream_chat(
    link: Link, path: str, request: StageRequest, headers: dict[str, str], body: Mapping[str, object]
) -> AsyncGenerator[ChatDelta, None]:
    async with post(link, path, request, headers, json=body) as reply:
        if "text/event-stream" not in reply.headers.get("content-type", ""):
            raise Fault(Kind.PROTOCOL, "the server did not stream its reply")
        words, tools, complete, ended = SpokenText(), _ToolCalls(), False, False

        async def closed_properly() -> AsyncIterator[bytes]:
            nonlocal ended
            async for piece in reply.aiter_raw():
                yield piece
            # Some servers leave out the blank line that ends their last event.
            ended = True
            yield b"\n\n"

        events = EventSource(httpx.Response(200, headers=EVENT_STREAM, content=closed_properly())).aiter_sse()
        async for event in events:
            if event.data.strip() == "[DONE]":
                complete = True
                break
            if ended and not _is_whole(event.data):
                break
            if event.data:
                delta = _read(event.data, request, words, tools)
                complete = complete or delta.finish_reason is not None
                yield delta
        if not complete:
            raise ended_early()
        yield ChatDelta(words.rest(), tool_calls=tools.whole(), repeated_calls=tools.repeated())
        with suppress(TimeoutError, Fault):
            async with asyncio.timeout(DRAIN_SECONDS):
                await anext(events, None)


def _read(data: str, request: StageRequest, words: "SpokenText", tools: "_ToolCalls") -> ChatDelta:
    chunk = parse(data, _Chunk)
    if chunk.error:
        raise error_reply(None, data)
    if request.request_id is None:
        note_request_id(request, chunk.id)
    choice = chunk.choices[0] if chunk.choices else _Choice()
    delta = choice.delta or _Delta()
    for fragment in delta.tool_calls or ():
        tools.add(fragment)
    spoken, thought = words.add(delta.text)
    if isinstance(delta.reasoning_content, str):
        thought += delta.reasoning_content
    tokens = _stated_tokens(chunk.usage) if chunk.usage else None
    return ChatDelta(spoken, choice.finish_reason or None, tokens, reasoning=thought)


class SpokenText:
    """Separates a reply's words from the thinking in `<think>` tags, and from blank space before them."""

    def __init__(self) -> None:
        self._held, self._thinking, self._begun = "", False, False

    def add(self, piece: str) -> tuple[str, str]:
        """What this piece adds to the words, and to the thinking. What may be half a tag is held back."""
        text, parts = self._held + piece, {False: "", True: ""}
        start = 0
        while (at := text.find(tag := "</think>" if self._thinking else "<think>", start)) >= 0:
            parts[self._thinking] += text[start:at]
            start, self._thinking = at + len(tag), not self._thinking
        end = text.rfind("<", start)
        if end < 0 or not tag.startswith(text[end:]):
            end = len(text)
        parts[self._thinking] += text[start:end]
        self._held = text[end:]
        spoken = parts[False] if self._begun else parts[False].lstrip()
        self._begun = self._begun or bool(spoken)
        return spoken, parts[True]

    def rest(self) -> str:
        return "" if self._thinking else self._held


class _ToolCalls:
    """Whole calls from their fragments. Servers leave out, repeat or reuse indexes, ids and names."""

    def __init__(self) -> None:
        self._calls: list[ToolCall] = []
        self._latest: dict[int | None, ToolCall] = {}
        # Every key that came with each call, and with its function, by the call's `id()`.
        self._keys: dict[int, tuple[dict[str, object], dict[str, object]]] = {}

    def add(self, data: msgspec.Raw) -> None:
        fragment, sent = parse(bytes(data), _Fragment), parse(bytes(data), dict[str, Any])
        function = fragment.function or _Function()
        name, arguments, id_ = function.name or "", function.arguments, fragment.id or ""
        text = msgspec.json.encode(arguments).decode() if isinstance(arguments, dict) else arguments or ""
        call = self._latest.get(fragment.index)
        if fragment.index is None:
            call = next((each for each in reversed(self._calls) if id_ and each.id == id_), call)
        if call is None or self._starts_another(fragment, name, text, call):
            self._calls.append(call := ToolCall("", "", ""))
        self._latest[fragment.index] = self._latest[None] = call
        for kept, new in zip(
            self._keys.setdefault(id(call), ({}, {})), (sent, sent.get("function") or {}), strict=True
        ):
            kept |= {key: value for key, value in new.items() if value is not None and key != "index"}
        call.id = call.id or id_
        call.name += "" if name == call.name else name
        call.arguments += text
        size = sum(len(each.id) + len(each.name) + len(each.arguments) for each in self._calls)
        if len(self._calls) > MAX_TOOL_CALLS or size > MAX_TOOL_CHARACTERS:
            raise too_large(f"{MAX_TOOL_CALLS} tool calls or {MAX_TOOL_CHARACTERS:,} characters in them")

    @staticmethod
    def _starts_another(fragment: _Fragment, name: str, text: str, call: ToolCall) -> bool:
        if not (name and call.name):
            return False
        if fragment.id and call.id and fragment.id != call.id:
            return True
        if _is_whole(call.arguments):
            return name != call.name or bool(text.strip())
        return fragment.index is None and name != call.name

    def whole(self) -> list[ToolCall]:
        """Each with an id of its own, by which its result is sent back."""
        if not all(call.name for call in self._calls):
            raise Fault(Kind.PROTOCOL, "the server sent a tool call without a name")
        taken = {""}
        for call in self._calls:
            call.id = f"call_{secrets.token_hex(6)}" if call.id in taken else call.id
            call.arguments = call.arguments.strip() or "{}"
            taken.add(call.id)
        return self._calls

    def repeated(self) -> list[Mapping[str, object]]:
        """The calls as the next request repeats them, with every key: Gemini needs `thought_signature`."""
        return [
            keys
            | {
                "id": call.id,
                "type": "function",
                "function": own | {"name": call.name, "arguments": call.arguments},
            }
            for call, (keys, own) in zip(self._calls, self._keys.values(), strict=True)
        ]


def _is_whole(json: str) -> bool:
    if not json.rstrip().endswith("}"):
        return False
    try:
        msgspec.json.decode(json, type=msgspec.Raw)
    except (ValueError, RecursionError):
        return False
    return True
