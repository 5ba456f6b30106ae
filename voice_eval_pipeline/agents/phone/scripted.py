"""The agent that a fixture describes. The simulator serves it on a socket, and a replay calls it directly."""

import heapq
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from itertools import count
from math import inf

import msgspec
import numpy as np

from voice_eval_pipeline.agents.phone.call import Cue
from voice_eval_pipeline.agents.phone.carriers import CARRIERS
from voice_eval_pipeline.agents.phone.encoding import Pcm, encode
from voice_eval_pipeline.suite.agent import Encoding, Protocol
from voice_eval_pipeline.suite.fixture import PhoneScript, ScriptedSpeech

CHUNK_MS = 1000
HANG_UP_AFTER_MS = 100
NORMAL_CLOSE, SERVER_ERROR = 1000, 1011


@dataclass(frozen=True, slots=True)
class Close:
    code: int


class ScriptedAgent:
    """It is told when the caller speaks, so that a fixture's times hold whatever the clip and the line."""

    def __init__(
        self, protocol: Protocol, encoding: Encoding, rate: int, turns: Sequence[PhoneScript]
    ) -> None:
        self._events, self._encoding, self._rate = CARRIERS[protocol].events, encoding, rate
        self._turns = iter(turns)
        # What to do and when; the count keeps the order of things that are due together.
        self._plan: list[tuple[float, int, bytes | Close]] = []
        self._order = count()
        for speech in turns[0].greeting:
            self._speak(0, speech)

    @property
    def next_ms(self) -> float:
        return self._plan[0][0] if self._plan else inf

    def take(self) -> bytes | Close:
        """What is due at `next_ms`."""
        return heapq.heappop(self._plan)[2]

    def hear(self, message: bytes | str) -> None:
        if Cue.is_in(message):
            self._answer(msgspec.json.decode(message, type=Cue), next(self._turns))

    def _answer(self, cue: Cue, script: PhoneScript) -> None:
        if script.stops_after_ms is not None:
            stop_ms = cue.start_ms + script.stops_after_ms
            self._plan = sorted(step for step in self._plan if step[0] < stop_ms)
            self._add(stop_ms, event=self._events[2])
        ends = [self._speak(cue.end_ms, speech) for speech in script.reply]
        if script.hangs_up or script.crashes:
            close = Close(SERVER_ERROR if script.crashes else NORMAL_CLOSE)
            at_ms = max([cue.end_ms, *ends]) + HANG_UP_AFTER_MS
            heapq.heappush(self._plan, (at_ms, next(self._order), close))

    def _speak(self, from_ms: float, speech: ScriptedSpeech) -> float:
        """All at once, and then a mark. Returns when it will have been played."""
        at_ms, voice = from_ms + speech.at_ms, _voice(self._encoding, self._rate)
        for sent_ms in range(0, round(speech.for_ms), CHUNK_MS):
            size = min(CHUNK_MS, round(speech.for_ms) - sent_ms) * len(voice) // CHUNK_MS
            self._add(at_ms, event=self._events[0], media={"payload": voice[:size]})
        self._add(at_ms, event=self._events[1], mark={"name": "reply"}, name="reply")
        return at_ms + speech.for_ms

    def _add(self, at_ms: float, **message: object) -> None:
        heapq.heappush(self._plan, (at_ms, next(self._order), msgspec.json.encode(message)))


@cache
def _voice(encoding: Encoding, rate: int) -> bytes:
    """A second of a buzz that swells four times, like syllables, and can be repeated without a seam."""
    seconds = np.arange(rate) / rate
    buzz = sum(np.sin(2 * np.pi * 150 * harmonic * seconds) / harmonic**0.5 for harmonic in range(2, 20))
    samples: Pcm = (buzz * (2400 + 700 * np.cos(2 * np.pi * 4 * seconds))).astype(np.int16)
    return encode(samples, encoding)
