"""What the instrument needs of each stage. A provider speaks its wire protocol, and times nothing."""

from collections.abc import AsyncGenerator, Callable, Mapping, Sequence
from contextlib import AbstractAsyncContextManager, AsyncExitStack
from dataclasses import dataclass, field
from typing import Literal, NamedTuple, Protocol

import httpcore
from msgspec import Struct

from voice_eval_pipeline.records.turn import ToolCall

# One of a conversation's messages, as OpenAI's protocol spells it.
ChatMessage = Mapping[str, object]


@dataclass(frozen=True, slots=True)
class Link:
    """How one worker reaches one stage. A provider's class is built from its settings and this."""

    url: str
    http: httpcore.AsyncConnectionPool
    key: str | None = field(default=None, repr=False)
    # For what a client opens beside `http`, and keeps until the worker ends.
    closing: AsyncExitStack = field(default_factory=AsyncExitStack, compare=False)


@dataclass(slots=True)
class StageRequest:
    language: str
    # Extra headers, which only the simulator is ever sent.
    headers: dict[str, str]
    # Set by the provider once the vendor has named the request.
    request_id: str | None = None
    # The language that STT says it heard, as a suite's code.
    detected_language: str | None = None
    # Called just before the request's first byte leaves, unless it had to open the first connection itself.
    on_leaving: Callable[[], None] = lambda: None
    # When the newest piece of a reply came off the socket, if that is known.
    arrived_at: float | None = None


class Signal(Struct, frozen=True, gc=False):
    """`finished` is the vendor's word that nothing more will come; `closed` is a normal close without it."""

    kind: Literal["start", "end", "partial", "transcript", "finished", "closed"]
    text: str = ""
    # How far into the audio an `end` is, where the vendor says so.
    audio_ms: float | None = None


class SttStream(Protocol):
    async def send(self, frame: bytes) -> None: ...

    async def flush(self) -> None:
        """There is no more audio."""

    async def receive(self) -> list[Signal]:
        """What the vendor's next message says."""

    def raise_if_refused(self) -> None:
        """Asked before a silence is blamed on slowness, since a refusal can leave the connection open."""


class SpeechToText(Protocol):
    # False for an API that takes the whole clip at once.
    streams: bool
    # True when a flush is answered with `finished`.
    confirms_end: bool

    def encode(self, pcm: bytes) -> bytes:
        """One chunk of 16-bit mono audio as a frame for `send`. Called before the clock starts."""

    def open(self, request: StageRequest) -> AbstractAsyncContextManager[SttStream]: ...


class Tokens(NamedTuple):
    prompt: int
    completion: int
    cached: int = 0


class ChatDelta(Struct, frozen=True, gc=False):
    content: str = ""
    finish_reason: str | None = None
    tokens: Tokens | None = None
    # Whole calls, each given once, after their last fragment.
    tool_calls: Sequence[ToolCall] = ()
    # The same calls as the next request must repeat them, with every key that the server gave them.
    repeated_calls: Sequence[Mapping[str, object]] = ()
    # Thinking, which is billed but not spoken.
    reasoning: str = ""


class ChatModel(Protocol):
    def reply(
        self, messages: Sequence[ChatMessage], request: StageRequest
    ) -> AsyncGenerator[ChatDelta, None]:
        """`messages` follow the system prompt. Raises a Fault if the stream ends before the reply does."""


class Voice(Protocol):
    def speak(self, text: str, request: StageRequest) -> AsyncGenerator[bytes, None]:
        """One piece of a reply, as audio that decodes by itself. Several may be under way at once."""


class TextToSpeech(Protocol):
    def open(self, request: StageRequest) -> AbstractAsyncContextManager[Voice]:
        """For one turn, before its clock starts. An agent's voice is connected before it has to speak."""
