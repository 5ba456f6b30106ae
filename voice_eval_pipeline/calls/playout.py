"""What a phone would have played: the agent's audio, queued and heard in real time."""

import numpy as np

from voice_eval_pipeline.audio.speech_spans import Span
from voice_eval_pipeline.audio.voice import Tape, find_voice
from voice_eval_pipeline.calls.lines.line import Pcm
from voice_eval_pipeline.faults import Fault, Kind
from voice_eval_pipeline.metrics.turn_taking import Cut

MAX_QUEUED_MS = 300_000
# An agent that paces its audio may leave the queue empty for a frame or two in the middle of a reply.
UNDERRUN_MS = 60
# Audio is a new reply, queued behind the last, if it comes after such a pause and has this long to wait.
NEW_REPLY_MS = 500
# To tell whether dropped audio was speech, this much of it is kept, and heard after this much of what played.
DROPPED_KEPT_MS, RUN_UP_MS = 3000, 1000


class Playout:
    """Audio is written on the tape where it will play, so the queue is the part that lies in the future."""

    def __init__(self, rate: int) -> None:
        self._rate, self._per_ms = rate, rate // 1000
        self._tape: Pcm = np.zeros(30 * rate, np.int16)
        self._queue_end, self._arrived_ms = 0, 0.0
        self._dropped: list[tuple[Cut, Pcm]] = []
        # When a new reply arrived while the last was still playing.
        self.queued_behind: list[float] = []
        # Each stretch in which the queue was empty, before more audio came.
        self.underruns: list[Span] = []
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
        if min(now_ms - self._arrived_ms, self.queued_until_ms - now_ms) > NEW_REPLY_MS:
            self.queued_behind.append(now_ms)
        if start > self._queue_end:
            self.underruns.append(Span(self.queued_until_ms, start / self._per_ms))
        self._arrived_ms = now_ms
        self._reach(end)
        self._tape[start:end] = samples
        self._queue_end = end
        return self.queued_until_ms

    def clear(self, now_ms: float) -> None:
        """Drops the audio that is still queued."""
        if self._queue_end and now_ms < self.queued_until_ms + UNDERRUN_MS:
            self.clears.append(now_ms)
        self._drop_queue(Cut(now_ms, 0))

    def hang_up(self, now_ms: float) -> None:
        """A carrier plays nothing once the line is closed."""
        self._drop_queue(Cut(now_ms, 0, by_hang_up=True))

    def heard(self, until_ms: float) -> Pcm:
        self._reach(end := round(until_ms * self._per_ms))
        return self._tape[:end]

    def cuts(self) -> list[Cut]:
        """Each time that the agent threw away speech, and not just music or padding. For after the call."""
        cuts = []
        for cut, dropped in self._dropped:
            played = self.heard(cut.at_ms)[-RUN_UP_MS * self._per_ms :]
            speech = find_voice(Tape.of(np.concatenate([played, dropped]), self._rate))
            from_ms = len(played) / self._per_ms
            if unplayed_ms := sum(max(0, end - max(start, from_ms)) for start, end in speech):
                cuts.append(cut._replace(unplayed_ms=unplayed_ms))
        return cuts

    def _drop_queue(self, cut: Cut) -> None:
        played = min(self._queue_end, round(cut.at_ms * self._per_ms))
        queue = self._tape[played : self._queue_end]
        if queue.any():
            self._dropped.append((cut, queue[: DROPPED_KEPT_MS * self._per_ms].copy()))
        queue[:] = 0
        self._queue_end = played

    def _reach(self, end: int) -> None:
        if end > len(self._tape):
            self._tape = np.pad(self._tape, (0, max(end, 2 * len(self._tape)) - len(self._tape)))
