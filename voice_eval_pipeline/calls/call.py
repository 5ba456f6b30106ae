"""One call: two tapes on one clock, and a caller's sense of when to speak.

It does no I/O, reads no clock and knows no protocol. `calls/drivers.py` runs it in real time or at once.
"""

from collections import deque
from collections.abc import Generator, Iterator, Sequence
from copy import deepcopy
from dataclasses import dataclass, replace
from math import ceil, inf

import numpy as np

from voice_eval_pipeline.audio.speech_spans import Span
from voice_eval_pipeline.audio.voice import Tape, VoiceTracker, find_voice
from voice_eval_pipeline.audio.voice_quality import VoiceQuality
from voice_eval_pipeline.calls.caller_audio import CallerAudio
from voice_eval_pipeline.calls.lines.line import Outgoing, Pcm
from voice_eval_pipeline.calls.playout import Playout
from voice_eval_pipeline.faults import Fault, Kind
from voice_eval_pipeline.metrics.turn_taking import (
    BREATH_MS,
    CLEAR_AFTER_SOUND_MS,
    UNPLAYED_AT_HANG_UP_MS,
    Exchange,
    join_pauses,
    measure_turn,
    speech_around,
)
from voice_eval_pipeline.suite.agent import PhoneSettings

TICK_MS = 20
# Speech that has only just begun is not yet known for speech.
ONSET_MS = 200
# While an interruption waits for the reply that it is timed from.
ATTENTIVE_MS = 100
# The silence that an interruption keeps before its first word. The moment stays open until then.
LONGEST_LEAD_MS = 200
# A reply made of at most so many stretches of talk, each this short, may be only "one moment".
MAX_FILLERS, LONGEST_FILLER_MS = 3, 1550
# An agent's goodbye may end in this much silence, which has to play before it hangs up.
LONGEST_PADDING_MS = 1500
# How often an agent that speaks again puts off the caller's hang-up.
MAX_AFTERTHOUGHTS = 2
# An agent that streams in real time has at most this much queued. More is searched for the rest of a reply.
STREAMED_AHEAD_MS = 1000
# A caller that a busy process holds up for longer may draw an "are you there?", so the delay is reported.
LONGEST_HESITATION_MS = 3000

# Something that the caller does. It yields each moment at which it wants to go on.
Action = Iterator[float]


@dataclass(slots=True)
class CallerTurn:
    audio: CallerAudio
    # In a silent turn, the instant at which the last speech ended.
    speech: Span
    # When the turn before was over, and the last moment at which this one's reply may start.
    began_ms: float
    reply_due_ms: float
    # The latest that a frame left during this turn, or a long delay of the caller's.
    pacing_error_ms: float = 0
    # When an answering caller had heard the reply out, and began to decide what to say.
    heard_out_ms: float | None = None


class PhoneCall:
    """Times are milliseconds since the call was answered."""

    def __init__(
        self, settings: PhoneSettings, line_noise: Pcm, turn_seconds: float, max_ms: float = inf
    ) -> None:
        """Each turn has `turn_seconds`, and none runs past `max_ms`."""
        self._settings, self._line_noise = settings, line_noise
        self.playout = Playout(settings.sample_rate)
        # The turns that were begun, of which the first `finished` were heard out.
        self.turns: list[CallerTurn] = []
        self.finished = 0
        self.now_ms = 0.0
        self.hung_up_at_ms: float | None = None
        self.turn_seconds, self._max_ms = turn_seconds, max_ms
        self.deadline_ms = min(turn_seconds * 1000, max_ms)
        self._per_ms = settings.sample_rate // 1000
        # The caller's tape. What lies beyond `_sent_ms` can still be changed.
        self._said = line_noise.copy()
        self._sent_ms = 0
        self._keys: deque[tuple[float, str]] = deque()
        self._cues: list[Span] = []
        self._tracker = VoiceTracker(settings.sample_rate)
        # The agent's talk so far, as well as the caller can tell while the call goes on.
        self._heard: list[Span] = []
        self._listened_ms = 0.0
        self._action: Action = iter(())
        self._wake_ms = inf
        # When this process missed a tick, and so could not read the agent's audio either.
        self._stalls: list[Span] = []

    @property
    def next_tick_ms(self) -> int:
        return int(self.now_ms // TICK_MS + 1) * TICK_MS

    @property
    def is_busy(self) -> bool:
        """Whether the action that was begun last is still under way."""
        return self._wake_ms < inf

    @property
    def has_to_think(self) -> bool:
        return self.now_ms >= min(self._wake_ms, self.deadline_ms)

    def begin(self, action: Action) -> None:
        """Starts `hear_out`, `say` or `finish`, which `think` then carries on."""
        self._action = action
        self._go_on()

    def tick(self, now_ms: float, frame_ms: int, lead_ms: int = 0) -> Outgoing:
        """What is due. A frame is due at its end, which is when a microphone would have it.

        A line that keeps its own time is given frames `lead_ms` early.
        """
        if now_ms - self.next_tick_ms >= TICK_MS:
            self._stalls.append(Span(self.now_ms, now_ms))
        self.now_ms, frames, keys = now_ms, [], ""
        while (end := self._sent_ms + frame_ms) <= now_ms + lead_ms:
            if self.turns:
                self.turns[-1].pacing_error_ms = max(self.turns[-1].pacing_error_ms, now_ms - end)
            self._reach(end)
            frames.append((self._sent_ms, self._said[self._sent_ms * self._per_ms : end * self._per_ms]))
            self._sent_ms = end
        while self._keys and self._keys[0][0] <= now_ms:
            keys += self._keys.popleft()[1]
        cues, self._cues = self._cues, []
        return Outgoing(now_ms, frames, keys, cues)

    def think(self) -> None:
        """Lets the caller listen and decide, once the tick's audio has left. Raises a Fault on time-out."""
        if (late_ms := self.now_ms - self._wake_ms) >= 0:
            if self.turns and late_ms > LONGEST_HESITATION_MS:
                self.turns[-1].pacing_error_ms = max(self.turns[-1].pacing_error_ms, late_ms)
            self._go_on()
            if not self.is_busy:
                return
        if self.now_ms >= self.deadline_ms:
            self._listen()
            talking = self._heard and self._heard[-1].end_ms > self.now_ms - self._settings.quiet_ms
            why = "the agent was still speaking" if talking else "the turn was not over"
            raise Fault(Kind.TIMEOUT, f"{why} when its {self.turn_seconds:g} s ran out")

    def agent_hung_up(self, now_ms: float) -> None:
        """The agent closed the line in good order. The turn under way is finished if it was answered."""
        self.hung_up_at_ms, self._wake_ms = now_ms, inf
        left_unplayed = self.playout.queued_until_ms - now_ms > UNPLAYED_AT_HANG_UP_MS
        self.playout.hang_up(now_ms)
        self.now_ms = now_ms + ONSET_MS
        self._listen()
        if len(self.turns) > self.finished:
            turn = self.turns[-1]
            answered = left_unplayed or not measure_turn(self._exchange(turn)).no_response
            self.finished += answered and turn.speech.end_ms <= now_ms

    def reply_span(self) -> Span | None:
        """The greeting, or all that was heard since the caller last began more than a backchannel."""
        asked = [turn.speech.start_ms for turn in self.turns if not turn.audio.is_backchannel]
        talk = [span for span in self._heard if not asked or span.start_ms > asked[-1]]
        return Span(talk[0].start_ms, talk[-1].end_ms) if talk else None

    def exchanges(self) -> list[Exchange]:
        """Each turn that was begun, from the whole tape. It is slow, and for after the call."""
        tape = Tape.of(self.playout.heard(self.now_ms), self._settings.sample_rate)
        turns = list(
            zip(self.turns, [*(turn.began_ms for turn in self.turns[1:]), self.now_ms], strict=False)
        )
        owed = [Span(turn.speech.end_ms, until_ms) for turn, until_ms in turns if turn.audio.is_owed_a_reply]
        speech = find_voice(tape, replies=owed)
        quality, cuts = VoiceQuality.of(tape, speech, self.playout.underruns), self.playout.cuts()
        quality = replace(quality, dropouts=[gap for gap in quality.dropouts if not self._is_stall(gap)])
        exchanges = []
        for turn, until_ms in turns:
            from_ms = 0 if turn is self.turns[0] else turn.began_ms
            around = speech_around(speech, from_ms, until_ms)
            exchange = self._exchange(turn, around, until_ms)
            cuts_until_ms = inf if turn is self.turns[-1] else until_ms - BREATH_MS
            own_cuts = [cut for cut in cuts if from_ms - BREATH_MS <= cut.at_ms < cuts_until_ms]
            exchanges.append(replace(exchange, quality=quality.during(around), cuts=own_cuts))
        return exchanges

    def tapes(self) -> tuple[Pcm, Pcm]:
        """The caller's and the agent's, of one length."""
        heard = self.playout.heard(self.now_ms)
        self._said = self._said[: self._sent_ms * self._per_ms]
        self._reach(ceil(self.now_ms))
        return self._said[: len(heard)], heard

    def say(self, audio: CallerAudio) -> Action:
        """Waits for the utterance's moment, and speaks it."""
        if audio.after_ms is None:
            # Waiting out a filler would use up the very silence that is being tested.
            yield from self.hear_out(wait_out_fillers=not audio.silence_ms)
            speak_at_ms = self.now_ms + audio.speech.start_ms
        else:
            speak_at_ms = yield from self._await_moment(audio.after_ms, audio.speech.start_ms)
        if self.turns:
            self.finished = len(self.turns)
            self.deadline_ms = min(self.now_ms + self.turn_seconds * 1000, self._max_ms)
        if audio.silence_ms:
            self._keep_silent(audio, audio.silence_ms)
        else:
            self._put_on_tape(audio, speak_at_ms)
        yield self.turns[-1].speech.end_ms

    def finish(self) -> Action:
        """Hears the last reply, and gives the agent time to hang up first."""
        yield from self.hear_out()
        for _ in range(MAX_AFTERTHOUGHTS + 1):
            last_ms = self._last_speech_ms()
            played_ms = min(max(last_ms, self.playout.queued_until_ms), last_ms + LONGEST_PADDING_MS)
            yield self._before_deadline(played_ms + self._settings.hang_up_wait_ms)
            self._listen()
            if self._last_speech_ms() < last_ms + ONSET_MS:
                break
            yield from self.hear_out()
        self.finished = len(self.turns)

    def hear_out(self, *, wait_out_fillers: bool = True) -> Action:
        """Waits until the agent has finished its greeting or its reply, or is not going to give one."""
        quiet_ms = self._settings.quiet_ms
        while True:
            yield from self._await_reply(quiet_ms)
            over_ms = self._last_speech_ms() + quiet_ms
            if wait_out_fillers and self._may_be_filler():
                over_ms = max(
                    over_ms, self._before_deadline(self._last_speech_ms() + self._settings.filler_wait_ms)
                )
            if (self._heard or self.turns) and self.now_ms < over_ms:
                yield min(over_ms, self.now_ms + quiet_ms)
            elif (rest_ends_ms := self._queued_speech_end_ms()) > self.now_ms:
                yield rest_ends_ms
            # Heard again, since what was taken for a reply may have turned out to be another sound.
            elif self._reply_has_begun() or self.now_ms >= self._patience_ms():
                return

    def _go_on(self) -> None:
        self._wake_ms = max(self.now_ms, next(self._action, inf))

    def _last_speech_ms(self) -> float:
        """When either side last spoke."""
        spans = (*self._heard[-1:], *(turn.speech for turn in self.turns[-1:]))
        return max((span.end_ms for span in spans), default=0)

    def _queued_speech_end_ms(self) -> float:
        """Until when a greeting or a reply that has paused is known to go on, from what is queued, or 0."""
        until_ms = min(self.playout.queued_until_ms, self._last_speech_ms() + self._settings.reply_wait_ms)
        is_streamed = self.playout.queued_until_ms < self.now_ms + STREAMED_AHEAD_MS
        if is_streamed or until_ms <= self.now_ms or not self.reply_span():
            return 0
        ahead = deepcopy(self._tracker)
        ahead.hear(self.playout.heard(until_ms))
        return max((span.end_ms for span in ahead.speech), default=0)

    def _is_stall(self, gap: Span) -> bool:
        """Whether the queue ran dry only because this process read the agent's audio late."""
        return any(start <= gap.start_ms and gap.end_ms <= end + TICK_MS for start, end in self._stalls)

    def _before_deadline(self, wanted_ms: float) -> float:
        """A wait that is only a precaution must not make the turn time out."""
        return min(wanted_ms, self.deadline_ms - ONSET_MS)

    def _may_be_filler(self) -> bool:
        asked = [turn for turn in self.turns if not turn.audio.is_backchannel]
        if not (asked and asked[-1].audio.is_owed_a_reply):
            return False
        start_ms, end_ms = asked[-1].speech
        reply = [span for span in self._heard if span.start_ms > start_ms and span.end_ms > end_ms]
        return 0 < len(reply) <= MAX_FILLERS and all(span.length_ms <= LONGEST_FILLER_MS for span in reply)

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
        turn = self.turns[-1]
        # An agent that talked through the caller's words has its time to answer once it has stopped.
        talked_on = [
            span.end_ms - turn.speech.end_ms for span in self._heard if span.start_ms <= turn.speech.start_ms
        ]
        return turn.reply_due_ms + max([0, *talked_on]) + ONSET_MS

    def _reply_has_begun(self) -> bool:
        if not self.turns:
            return bool(self._heard)
        turn = self.turns[-1]
        taken = measure_turn(self._exchange(turn))
        if taken.false_stop and self._heard[-1].end_ms < self.now_ms - ONSET_MS:
            # An agent that took a backchannel for a turn is likely to answer it.
            return self._heard[-1].start_ms > turn.speech.end_ms
        return taken.idle_prompt is not None if turn.audio.silence_ms else not taken.no_response

    def _reply_start(self) -> float | None:
        """When the latest reply became audible. A backchannel draws no reply of its own."""
        asked = [turn.speech for turn in self.turns if not turn.audio.is_backchannel]
        talk = join_pauses(self._heard, self.playout.clears)
        ends_after = asked[-1].end_ms if asked else 0
        begins_after = asked[-1].start_ms if asked else -1
        fresh = (s.start_ms for s in talk if s.end_ms > ends_after and s.start_ms > begins_after)
        return next(fresh, None)

    def _listen(self) -> None:
        last_ms, self._listened_ms = self._listened_ms, self.now_ms
        if self.playout.queued_until_ms + ONSET_MS < last_ms:
            # Nothing has played since, and listening is the dearest thing that a call does.
            return
        self._tracker.hear(self.playout.heard(self.now_ms))
        self._heard = join_pauses(self._tracker.speech, self.playout.clears)

    def _keep_silent(self, audio: CallerAudio, silence_ms: float) -> None:
        since_ms = self._last_speech_ms()
        # Time that went on waiting for a reply that never came is not part of this silence.
        due_ms = max(since_ms, self.now_ms - self._settings.quiet_ms) + silence_ms
        began_ms = max(since_ms, self.now_ms - ONSET_MS)
        self.turns.append(CallerTurn(audio, Span(since_ms, since_ms), began_ms, due_ms))
        self._cues.append(self.turns[-1].speech)

    def _put_on_tape(self, audio: CallerAudio, speak_at_ms: float) -> None:
        """Leaves out as much of the clip's leading silence as is needed to speak on time."""
        free_ms = max(ceil(self.now_ms), self._sent_ms)
        start_ms = max(free_ms, round(speak_at_ms))
        if audio.keys:
            start_ms = ceil(start_ms / TICK_MS) * TICK_MS
        clip_ms = start_ms - round(audio.speech.start_ms)
        samples = audio.samples[max(0, free_ms - clip_ms) * self._per_ms :]
        at = max(free_ms, clip_ms) * self._per_ms
        self._reach(ceil((at + len(samples)) / self._per_ms))
        self._said[at : at + len(samples)] = samples
        self._keys += ((clip_ms + at_ms, key) for at_ms, key in audio.keys)
        # A key takes no time, so its turn starts just before it. An instant answer is then a reply.
        speech = Span(clip_ms + audio.speech.start_ms - bool(audio.keys), clip_ms + audio.speech.end_ms)
        self.turns.append(
            CallerTurn(audio, speech, speech.start_ms, speech.end_ms + self._settings.reply_wait_ms)
        )
        self._cues.append(speech)

    def _reach(self, ms: int) -> None:
        """Lengthens the caller's tape with line noise, to at least this long."""
        if (needed := ms * self._per_ms) > len(self._said):
            self._said = np.concatenate([self._said, np.resize(self._line_noise, needed)])

    def _exchange(
        self, turn: CallerTurn, agent: Sequence[Span] | None = None, until: float = inf
    ) -> Exchange:
        agent = self._heard if agent is None else agent
        clears = None
        if self._settings.yields_by == "clear":
            since, last = (agent[0].start_ms, agent[-1].end_ms) if agent else (inf, 0)
            clears = [at for at in self.playout.clears if since <= at <= last + CLEAR_AFTER_SOUND_MS]
        return Exchange(
            turn.speech,
            agent,
            turn.reply_due_ms - turn.speech.end_ms,
            until,
            backchannel=turn.audio.is_backchannel,
            first=turn is self.turns[0],
            clears=clears,
            silent=bool(turn.audio.silence_ms),
            may_have_queued=any(turn.speech.end_ms < at < until for at in self.playout.queued_behind),
            heard_out_ms=turn.heard_out_ms,
            agent_hung_up=self.hung_up_at_ms is not None and turn is self.turns[-1],
        )
