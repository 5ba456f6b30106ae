"""What every kind of agent needs of a caller, and the caller who follows a script."""

from abc import ABC, abstractmethod
from collections.abc import Awaitable, Callable, Sequence

from msgspec import Struct

from voice_eval_pipeline.suite.case import CaseTurn

# Waits until the agent has finished its last reply, or its greeting, and returns the words.
Listen = Callable[[], Awaitable[str]]


class Utterance(Struct, frozen=True, gc=False):
    """One thing that a caller says or does."""

    stated: CaseTurn
    # Its number in the case's `turns`. None in a case that is a single turn.
    place: int | None = None
    # Of its audio; 0 without any.
    seconds: float = 0.0
    # None when it holds no speech.
    speech_end_ms: float | None = None


class Caller(ABC):
    """Holds the caller's side of one attempt at a conversation."""

    @abstractmethod
    async def next(self, listen: Listen) -> Utterance | None:
        """What to say next, or None to end the conversation. It is asked as soon as it has spoken."""


class ScriptedCaller(Caller):
    """Says its utterances in order, whatever the agent replies."""

    def __init__(self, script: Sequence[Utterance]) -> None:
        self._left = iter(script)

    async def next(self, listen: Listen) -> Utterance | None:
        return next(self._left, None)
