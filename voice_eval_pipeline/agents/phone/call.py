"""One call: a caller who listens and speaks, and the line between the caller and the agent.

It does no I/O and reads no clock. A socket drives it in real time, and a replay drives it at once.
"""

from collections import deque
from collections.abc import Generator, Iterator, Sequence
from dataclasses import dataclass
from math import ceil, inf

import msgspec

from voice_eval_pipeline.agents.phone.carriers import Carrier
from voice_eval_pipeline.agents.phone.encoding import Pcm, decode
from voice_eval_pipeline.agents.phone.playout import Playout
from voice_eval_pipeline.agents.phone.utterances import CallerAudio, Utterance
from voice_eval_pipeline.audio.speech_spans import Span
from voice_eval_pipeline.faults import Fault, Kind
from voice_eval_pipeline.metrics.turn_taking import (
    CLEAR_AFTER_SOUND_MS,
    PAUSE_MS,
    Exchange,
    join_pauses,
    measure_turn,
    speech_around,
)

TICK_MS = 20
# Speech is told from noise by what lies around it, so the caller listens to this much of the past.
RECENT_MS = 3000
# Speech that has only just begun is not yet known for speech.
ONSET_MS = 120
# While an interruption waits for the reply that it is timed from.
ATTENTIVE_MS = 100
# The silence that an interruption keeps before its first word. The moment stays open until then.
LONGEST_LEAD_MS = 200
# Far above what a whole reply sent at once, or any paced stream, comes to.
BURST_BYTES, BYTES_PER_SECOND = 32 * 2**20, 256 * 2**10
BURST_MESSAGES, MESSAGES_PER_SECOND = 20_000, 500


class Cue(msgspec.Struct, tag_field="event", tag="simulated_turn"):
    """Tells a scripted agent when the caller speaks. No real agent is ever sent this."""

    start_ms: float
    end_ms: float

    @staticmethod
    def is_in(message: bytes | str) -> bool:
        return message[:25] in ('{"event":"simulated_turn"', b'{"event":"simulated_turn"')


def refused(fault: Fault) -> Fault:
    """In a call's terms, since the usual advice is about a vendor's models and keys."""
    if fault.status_code:
        advice = "; check agent.url and agent.auth_env" if 400 <= fault.status_code < 429 else ""
        fault.message = f"the agent refused the call (HTTP {fault.status_code}){advice}"
    return fault


def dropped(close_code: int, reason: str = "") -> Fault:
    return Fault(Kind.TRANSPORT, f"the agent dropped the line (close code {close_code})", close_code, reason)


@dataclass(slots=True)
class CallerTurn:
    utterance: Utterance
    speech: Span
    # The latest that a frame left during this turn.
    pacing_error_ms: float = 0


class PhoneCall:
    """Times are milliseconds since the carrier's `start` was sent."""

    def __init__(
        self, carrier: Carrier, audio: CallerAudio, turn_seconds: float, *, cued: bool = False
    ) -> None:
        self.carrier, self._settings = carrier, carrier.settings
        self.playout = Playout(carrier.encoding, carrier.rate)
        # The turns that were begun, of which the first `finished` were heard out.
        self.turns: list[CallerTurn] = []
        self.finished = 0
        self.connected = self.over = False
        self.now_ms = 0.0
        self.hung_up_at_ms: float | None = None
        self.objections: set[str] = set()
        self.turn_seconds, self.deadline_ms = turn_seconds, turn_seconds * 1000
        self._audio, self._cued = audio, cued
        self._bytes_per_ms = carrier.rate // 1000 * (2 if carrier.encoding == "linear16" else 1)
        # The caller's tape, as it goes on the wire. What lies beyond `_sent_ms` can still be changed.
        self._said = bytearray()
        self._sent_ms = 0
        self._digits: deque[tuple[float, str]] = deque()
        self._outbox: list[bytes] = []
        self._received_bytes = self._received_messages = 0
        self._heard: list[Span] = []
        self._listened_ms = 0.0
        self._steps, self._wake_ms = self._converse(), 0.0

    @property
    def next_tick_ms(self) -> int:
        return int(self.now_ms // TICK_MS + 1) * TICK_MS

    def tick(self, now_ms: float) -> list[bytes]:
        """The messages that are due. A frame is due at its end, which is when a microphone would have it."""
        self.now_ms, carrier = now_ms, self.carrier
        due, self._outbox = self._outbox, []
        while (end := self._sent_ms + carrier.frame_ms) <= now_ms:
            if self.turns:
                self.turns[-1].pacing_error_ms = max(self.turns[-1].pacing_error_ms, now_ms - end)
            self._reach(end)
            frame = self._said[self._sent_ms * self._bytes_per_ms : end * self._bytes_per_ms]
            due.append(carrier.media(bytes(frame), self._sent_ms))
            self._sent_ms = end
        while self._digits and self._digits[0][0] <= now_ms:
            due.append(carrier.dtmf(self._digits.popleft()[1], round(now_ms)))
        due += map(carrier.played, self.playout.played_marks(now_ms))
        return due

    def think(self) -> None:
        """Lets the caller listen and decide, once the tick's messages have left."""
        if self.now_ms >= self._wake_ms:
            self._wake_ms = next(self._steps, inf)
            self.over = self._wake_ms == inf
        if not self.over and self.now_ms >= self.deadline_ms:
            self._listen()
            talking = self._heard and self._heard[-1].end_ms > self.now_ms - self._settings.quiet_ms
            why = "the agent was still speaking" if talking else "the turn was not over"
            raise Fault(Kind.TIMEOUT, f"{why} when its {self.turn_seconds:g} s ran out")

    def receive(self, message: bytes | str, now_ms: float) -> None:
        self._received_bytes += len(message)
        self._received_messages += 1
        if (
            self._received_bytes > BURST_BYTES + BYTES_PER_SECOND * now_ms / 1000
            or self._received_messages > BURST_MESSAGES + MESSAGES_PER_SECOND * now_ms / 1000
        ):
            raise Fault(Kind.PROTOCOL, "the agent flooded the line with messages")
        command, playout = self.carrier.read(message), self.playout
        if command is None:
            return
        if command.kind == "play":
            playout.play(command.audio, now_ms)
            queued_ms = playout.queued_until_ms - now_ms
            if objection := self.carrier.objection(len(message), len(command.audio), queued_ms):
                self.objections.add(objection)
        elif command.kind == "mark":
            playout.mark(command.name)
        else:
            self._outbox += map(self.carrier.played, playout.played_marks(now_ms))
            self._outbox += self.carrier.cleared(playout.clear(now_ms))

    def hang_up(self, now_ms: float) -> None:
        """The agent closed the line in good order. Raises a Fault if that left a turn unanswered."""
        self.hung_up_at_ms, self.over = now_ms, True
        # What it had sent is still heard.
        self.now_ms = max(now_ms, self.playout.queued_until_ms) + ONSET_MS
        self._listen()
        if len(self.turns) > self.finished:
            turn = self.turns[-1]
            if turn.speech.end_ms <= now_ms and not measure_turn(self._exchange(turn)).no_response:
                self.finished += 1
        if self.finished < len(self._audio.utterances):
            raise Fault(Kind.HANG_UP, "the agent hung up before it answered this turn")

    def exchanges(self) -> list[Exchange]:
        """Each turn that was begun, from the whole tape. For after the call."""
        spans = self.playout.speech(0, self.now_ms)
        starts = [turn.speech.start_ms for turn in self.turns]
        exchanges = []
        for turn, until_ms in zip(self.turns, [*starts[1:], self.now_ms], strict=False):
            around = speech_around(spans, 0 if turn is self.turns[0] else turn.speech.start_ms, until_ms)
            exchanges.append(self._exchange(turn, around, until_ms))
        return exchanges

    def tapes(self) -> tuple[Pcm, Pcm]:
        """The caller's and the agent's, of one length."""
        heard = self.playout.heard(self.now_ms)
        del self._said[self._sent_ms * self._bytes_per_ms :]
        self._reach(ceil(self.now_ms))
        return decode(bytes(self._said), self.carrier.encoding)[: len(heard)], heard

    def _converse(self) -> Iterator[float]:
        """Yields the moment at which it wants to listen again."""
        for utterance in self._audio.utterances:
            if utterance.after_ms is None:
                yield from self._hear_out()
                speak_at_ms = self.now_ms + utterance.speech.start_ms
            else:
                speak_at_ms = yield from self._await_moment(utterance.after_ms, utterance.speech.start_ms)
            if self.turns:
                self.finished, self.deadline_ms = len(self.turns), self.now_ms + self.turn_seconds * 1000
            self._say(utterance, speak_at_ms)
            yield self.turns[-1].speech.end_ms
        yield from self._hear_out()
        self.finished = len(self.turns)

    def _hear_out(self) -> Iterator[float]:
        quiet_ms = self._settings.quiet_ms
        while True:
            yield from self._await_reply(quiet_ms)
            ends = [span.end_ms for span in (*self._heard[-1:], *(turn.speech for turn in self.turns[-1:]))]
            if ends and self.now_ms < max(ends) + quiet_ms:
                yield max(ends) + quiet_ms
            # Heard again, since what was taken for a reply may have turned out to be hiss.
            elif self._reply_has_begun() or self.now_ms >= self._patience_ms():
                return

    def _await_moment(self, after_ms: float, lead_ms: float) -> Generator[float, None, float]:
        """Returns when to speak, once it is time to start a clip that leads with `lead_ms` of silence."""
        while True:
            yield from self._await_reply(ATTENTIVE_MS)
            if (reply_ms := self._reply_start()) is None:
                return self.now_ms + lead_ms
            if self.now_ms >= (due_ms := reply_ms + after_ms - min(lead_ms, LONGEST_LEAD_MS) - TICK_MS):
                return reply_ms + after_ms
            yield due_ms

    def _await_reply(self, every_ms: float) -> Iterator[float]:
        self._listen()
        while not self._reply_has_begun() and self.now_ms < self._patience_ms():
            yield min(self.now_ms + every_ms, self._patience_ms())
            self._listen()

    def _patience_ms(self) -> float:
        if not self.turns:
            return self._settings.greeting_wait_ms + ONSET_MS
        return self.turns[-1].speech.end_ms + self._settings.reply_wait_ms + ONSET_MS

    def _reply_has_begun(self) -> bool:
        if not self.turns:
            return bool(self._heard)
        turn = self.turns[-1]
        taken = measure_turn(self._exchange(turn))
        if taken.false_stop and self._heard[-1].end_ms < self.now_ms - ONSET_MS:
            # An agent that took a backchannel for a turn is likely to answer it.
            return self._heard[-1].start_ms > turn.speech.end_ms
        return not taken.no_response

    def _reply_start(self) -> float | None:
        """When the latest reply became audible. A backchannel draws no reply of its own."""
        asked = [turn.speech for turn in self.turns if not turn.utterance.backchannel]
        talk = join_pauses(self._heard, self.playout.clears)
        ends_after = asked[-1].end_ms if asked else 0
        begins_after = asked[-1].start_ms if asked else -1
        fresh = (s.start_ms for s in talk if s.end_ms > ends_after and s.start_ms > begins_after)
        return next(fresh, None)

    def _listen(self) -> None:
        """Hears the recent past afresh, and keeps what was heard before it."""
        last_ms, self._listened_ms = self._listened_ms, self.now_ms
        if self.playout.queued_until_ms + ONSET_MS < last_ms:
            # Nothing has played since, and listening is the dearest thing that a call does.
            return
        from_ms = min(self.now_ms - RECENT_MS, last_ms - PAUSE_MS)
        earlier = [Span(s.start_ms, min(s.end_ms, from_ms)) for s in self._heard if s.start_ms < from_ms]
        self._heard = join_pauses([*earlier, *self.playout.speech(from_ms, self.now_ms)], self.playout.clears)

    def _say(self, utterance: Utterance, speak_at_ms: float) -> None:
        """As much of the clip's leading silence is left out as is needed to speak on time."""
        free_ms = ceil(self.now_ms)
        start_ms = max(free_ms, round(speak_at_ms))
        if utterance.digits:
            start_ms = ceil(start_ms / TICK_MS) * TICK_MS
        clip_ms = start_ms - round(utterance.speech.start_ms)
        audio = utterance.audio[max(0, free_ms - clip_ms) * self._bytes_per_ms :]
        at = max(free_ms, clip_ms) * self._bytes_per_ms
        self._reach(ceil((at + len(audio)) / self._bytes_per_ms))
        self._said[at : at + len(audio)] = audio
        self._digits += ((clip_ms + at_ms, digit) for at_ms, digit in utterance.digits)
        speech = Span(clip_ms + utterance.speech.start_ms, clip_ms + utterance.speech.end_ms)
        self.turns.append(CallerTurn(utterance, speech))
        if self._cued:
            self._outbox.append(msgspec.json.encode(Cue(*speech)))

    def _reach(self, ms: int) -> None:
        while len(self._said) < ms * self._bytes_per_ms:
            self._said += self._audio.line_noise

    def _exchange(
        self, turn: CallerTurn, agent: Sequence[Span] | None = None, until: float = inf
    ) -> Exchange:
        agent = self._heard if agent is None else agent
        clears = None
        if self._settings.yields_by == "clear":
            since, last = (agent[0].start_ms, agent[-1].end_ms) if agent else (inf, 0)
            clears = [at for at in self.playout.clears if since <= at <= last + CLEAR_AFTER_SOUND_MS]
        wait_ms, first = self._settings.reply_wait_ms, turn is self.turns[0]
        return Exchange(turn.speech, agent, wait_ms, until, turn.utterance.backchannel, first, clears)
