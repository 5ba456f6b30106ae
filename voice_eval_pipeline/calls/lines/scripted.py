"""The agent that a fixture describes. A replay plays it into a call, and the simulator on a socket."""

import heapq
from collections.abc import Callable
from itertools import count
from math import inf
from typing import Literal

import numpy as np

from voice_eval_pipeline.audio.speech_spans import Span
from voice_eval_pipeline.audio.voice_babble import babble
from voice_eval_pipeline.calls.lines.line import Pcm
from voice_eval_pipeline.suite.fixture import PhoneScript

HANG_UP_AFTER_MS = 100
# The WebSocket close code with which it crashes.
SERVER_ERROR = 1011

# Audio to play, or what else the agent does.
Step = Pcm | Literal["clear", "hang_up", "crash"]


class ScriptedAgent:
    """It is told when the caller speaks, so that a fixture's times hold whatever the clip and the line."""

    def __init__(self, rate: int, script_of: Callable[[int], PhoneScript]) -> None:
        """`script_of` is given a turn's number, counted from 1."""
        self._rate, self._scripts = rate, map(script_of, count(1))
        # What to do and when. The count keeps the order of steps that are due together.
        self._plan: list[tuple[float, int, Step]] = []
        self._order = count()
        for speech in script_of(1).greeting:
            self._add(speech.at_ms, scripted_voice(speech.for_ms, rate))

    @property
    def next_ms(self) -> float:
        return self._plan[0][0] if self._plan else inf

    def take(self) -> Step:
        """The step that is due at `next_ms`."""
        return heapq.heappop(self._plan)[2]

    def answer(self, caller: Span) -> None:
        """Plans the next turn's steps around the caller's words."""
        script = next(self._scripts)
        if script.stops_after_ms is not None:
            stop_ms = caller.start_ms + script.stops_after_ms
            self._plan = sorted(step for step in self._plan if step[0] < stop_ms)
            self._add(stop_ms, "clear")
        for speech in script.reply:
            self._add(caller.end_ms + speech.at_ms, scripted_voice(speech.for_ms, self._rate))
        if script.hangs_up or script.crashes:
            length_ms = max([0, *(speech.at_ms + speech.for_ms for speech in script.reply)])
            self._add(caller.end_ms + length_ms + HANG_UP_AFTER_MS, "crash" if script.crashes else "hang_up")

    def _add(self, at_ms: float, step: Step) -> None:
        heapq.heappush(self._plan, (at_ms, next(self._order), step))


def scripted_voice(length_ms: float, rate: int) -> Pcm:
    """Sound of that length which passes for speech."""
    return (babble(round(length_ms), rate) * 32767).astype(np.int16)
