"""What a phone would have played: the agent's audio, queued and heard in real time."""

import numpy as np

from voice_eval_pipeline.audio.speech_spans import FRAME_MS, LevelMeter, Span, find_speech
from voice_eval_pipeline.calls.lines.line import Pcm
from voice_eval_pipeline.faults import Fault, Kind

MAX_QUEUED_MS = 300_000
# An agent that paces its audio may leave the queue empty for a frame or two in the middle of a reply.
UNDERRUN_MS = 60


class Playout:
    """Audio is written on the tape where it will play, so the queue is the part that lies in the future."""

    def __init__(self, rate: int) -> None:
        self._per_ms = rate // 1000
        self._tape: Pcm = np.zeros(30 * rate, np.int16)
        self._queue_end = self._metered = 0
        self._meter = LevelMeter(rate)
        # When a `clear` cut audio short. Some agents also send one at every turn, into silence.
        self.clears: list[float] = []

    @property
    def queued_until_ms(self) -> float:
        return self._queue_end / self._per_ms

    def play(self, samples: Pcm, now_ms: float) -> float:
        """Queues audio, and returns when it will have been played."""
        start = max(self._queue_end, round(now_ms * self._per_ms))
        end = start + len(samples)
        if end / self._per_ms - now_ms > MAX_QUEUED_MS:
            raise Fault(Kind.PROTOCOL, f"the agent queued more than {MAX_QUEUED_MS // 1000} s of audio")
        self._reach(end)
        self._tape[start:end] = samples
        self._queue_end = end
        return self.queued_until_ms

    def clear(self, now_ms: float) -> None:
        """Drops the audio that is still queued."""
        if self._queue_end and now_ms < self.queued_until_ms + UNDERRUN_MS:
            self.clears.append(now_ms)
        cut = min(self._queue_end, round(now_ms * self._per_ms))
        self._tape[cut : self._queue_end] = 0
        self._queue_end = cut

    def heard(self, until_ms: float) -> Pcm:
        self._reach(end := round(until_ms * self._per_ms))
        return self._tape[:end]

    def speech(self, from_ms: float, until_ms: float) -> list[Span]:
        """The speech in that part of the tape. `until_ms` never goes back."""
        if self.queued_until_ms <= max(0, from_ms):
            return []
        new = self.heard(until_ms)[self._metered :]
        self._metered += len(new)
        self._meter.add(new.astype(np.float32) / np.float32(32768))
        offset = int(max(0, from_ms) // FRAME_MS * FRAME_MS)
        return [Span(start + offset, end + offset) for start, end in find_speech(self._meter.levels(offset))]

    def _reach(self, end: int) -> None:
        if end > len(self._tape):
            self._tape = np.pad(self._tape, (0, max(end, 2 * len(self._tape)) - len(self._tape)))
