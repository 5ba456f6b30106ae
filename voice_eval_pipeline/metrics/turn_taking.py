"""Who spoke when: one turn's waits and failures, from the spans of speech on a call's two tapes.

Live, simulated, replayed and recorded calls all come through `measure_turn`.
"""

from bisect import bisect_left
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise
from math import inf
from typing import NamedTuple, Self

from voice_eval_pipeline.audio.speech_spans import Span
from voice_eval_pipeline.audio.voice_quality import VoiceQuality
from voice_eval_pipeline.records.result import CallSpeech
from voice_eval_pipeline.records.turn import Event, EventKind

# tau2-bench's two windows.
YIELD_WITHIN_MS, FALSE_STOP_WITHIN_MS = 2000, 1000
# Someone who is silent for less than this has not stopped, as in Full-Duplex-Bench.
PAUSE_MS = 500
# No voice detector reacts sooner, so a reply that ends within this time was ending anyway.
REACTION_MS = 100
# A `clear` may fall between two words, and so a little after the last sound.
CLEAR_AFTER_SOUND_MS = 250
# In a recording, a caller who is silent for less than this has more to say, and is not yet waiting.
THINKING_MS = 2000
LONGEST_BACKCHANNEL_MS = 700
RECORDED_REPLY_WAIT_MS = 15_000
TOO_QUIET_DBFS = -40
# Speech is choppy when it drops out this many times within this time, and loses at least this much.
CHOPPY_DROPOUTS, CHOPPY_WITHIN_MS, CHOPPY_LOST_MS = 3, 5000, 80
# An agent may close the line with this much of its speech still to play.
UNPLAYED_AT_HANG_UP_MS = 500
# A breath before the caller's first word may already stop the agent.
BREATH_MS = 250
# After a filler, a caller who has heard nothing for this long has been left without an answer.
# It is a little less than the wait before hanging up, so that a long filler in the last turn is tested too.
WAITED_OUT_MS = 2750


class Cut(NamedTuple):
    """A moment at which the agent threw away speech that it had sent, by a `clear` or by hanging up."""

    at_ms: float
    unplayed_ms: float
    by_hang_up: bool = False


@dataclass(frozen=True, slots=True)
class Exchange:
    """One utterance of the caller's and the agent's speech around it, in ms from the call's start."""

    caller: Span
    agent: Sequence[Span]
    reply_wait_ms: float
    # When the caller spoke again, or the call ended.
    until_ms: float = inf
    backchannel: bool = False
    first: bool = False
    # When the agent cut its own audio short. None where only the sound is known, as in a recording.
    clears: Sequence[float] | None = None
    # The caller said nothing. `caller` is then the instant at which the silence began.
    silent: bool = False
    # None for a call that was measured before speech was told from other sounds.
    quality: VoiceQuality | None = None
    # None then too, and in a recording.
    cuts: Sequence[Cut] | None = None
    # Whether an answer may have been queued right behind the speech that the caller interrupted.
    may_have_queued: bool = False
    # When an answering caller began to decide. An "are you there?" after that is not the reply.
    heard_out_ms: float | None = None
    # The agent ended the call in this turn. The event for it is stored beside `events()`.
    agent_hung_up: bool = False

    @property
    def was_waited_out(self) -> bool:
        """Whether the line stayed open, and silent, for `WAITED_OUT_MS` after the agent's last speech."""
        is_open = bool(self.agent) and not self.agent_hung_up
        return is_open and self.until_ms - self.agent[-1].end_ms >= WAITED_OUT_MS

    @property
    def speech(self) -> CallSpeech:
        caller, *agent = ([round(ms, 3) for ms in span] for span in (self.caller, *self.agent))
        return CallSpeech(caller, agent, hearing=2 if self.quality else 1)

    def events(self) -> list[Event]:
        """As it is stored, so that scoring it again needs no audio."""
        (start, end), quality = self.caller, self.quality or VoiceQuality({}, [])
        opening: EventKind = "backchannel_start" if self.backchannel else "speech_start"
        return [
            *([Event("call_start", 0)] if self.first else []),
            Event("silence_start" if self.silent else opening, start),
            *([Event("yields_by_silence", start)] if self.clears is None else []),
            *([Event("voice_checked", start)] if self.quality else []),
            Event("speech_end", end),
            *([Event("agent_queued", end)] if self.may_have_queued else []),
            Event("reply_due", end + self.reply_wait_ms),
            *(Event("agent_speech", span.start_ms, span.length_ms) for span in self.agent),
            *(Event("agent_level", at_ms, dbfs) for at_ms, dbfs in quality.levels.items()),
            *(Event("agent_dropout", gap.start_ms, gap.length_ms) for gap in quality.dropouts),
            *(Event("agent_cleared", at_ms) for at_ms in self.clears or ()),
            *(
                Event("speech_unplayed" if cut.by_hang_up else "speech_cleared", cut.at_ms, cut.unplayed_ms)
                for cut in self.cuts or ()
            ),
            *([] if self.heard_out_ms is None else [Event("heard_out", self.heard_out_ms)]),
            Event("turn_end", self.until_ms),
        ]

    @classmethod
    def from_events(cls, events: Sequence[Event]) -> Self | None:
        """None for a turn that is not a call's. `events` are in time order."""
        at = {event.kind: event.at_ms for event in events}
        if "turn_end" not in at:
            return None

        def values(kind: EventKind) -> list[tuple[float, float]]:
            return [(event.at_ms, event.value or 0) for event in events if event.kind == kind]

        def spans(kind: EventKind) -> list[Span]:
            return [Span(at_ms, at_ms + length_ms) for at_ms, length_ms in values(kind)]

        start = next(
            at[kind] for kind in ("silence_start", "backchannel_start", "speech_start") if kind in at
        )
        cuts = [Cut(*cut) for cut in values("speech_cleared")]
        cuts += [Cut(*cut, by_hang_up=True) for cut in values("speech_unplayed")]
        checked = "voice_checked" in at
        return cls(
            caller=Span(start, at["speech_end"]),
            agent=spans("agent_speech"),
            reply_wait_ms=at["reply_due"] - at["speech_end"],
            until_ms=at["turn_end"],
            backchannel="backchannel_start" in at,
            first="call_start" in at,
            clears=None if "yields_by_silence" in at else [at_ms for at_ms, _ in values("agent_cleared")],
            silent="silence_start" in at,
            quality=VoiceQuality(dict(values("agent_level")), spans("agent_dropout")) if checked else None,
            cuts=cuts if checked else None,
            may_have_queued="agent_queued" in at,
            heard_out_ms=at.get("heard_out"),
            agent_hung_up="agent_hung_up" in at,
        )


@dataclass(frozen=True, slots=True)
class TurnTaking:
    """None means that the turn put it to no test, as when the agent was not speaking to be interrupted."""

    speech_end_to_audible: float | None = None
    longest_silence: float | None = None
    reply_length: float | None = None
    barge_in_stop: float | None = None
    greeting: float | None = None
    idle_prompt: float | None = None
    no_response: bool | None = None
    cut_in: bool | None = None
    did_not_yield: bool | None = None
    false_stop: bool | None = None
    reply_choppy: bool | None = None
    reply_cut_off: bool | None = None
    reply_too_quiet: bool | None = None


def join_pauses(spans: Iterable[Span], clears: Sequence[float] | None = None) -> list[Span]:
    """Stretches of talk. A reply that was cleared is over, however soon the next one starts."""
    joined: list[Span] = []
    for span in spans:
        last_end = joined[-1].end_ms if joined else -inf
        cleared = any(last_end - REACTION_MS <= at <= span.start_ms for at in clears or ())
        if span.start_ms - last_end < PAUSE_MS and not cleared:
            joined[-1] = Span(joined[-1].start_ms, span.end_ms)
        else:
            joined.append(span)
    return joined


def speech_around(agent: Sequence[Span], from_ms: float, until_ms: float) -> list[Span]:
    """The agent's spans in every stretch of talk that reaches into that part of the call."""
    talk = [span for span in join_pauses(agent) if span.end_ms > from_ms and span.start_ms < until_ms]
    return [span for span in agent if talk and talk[0].start_ms <= span.start_ms < talk[-1].end_ms]


def recorded_exchanges(
    caller: Sequence[Span], agent: Sequence[Span], length_ms: float, quality: VoiceQuality | None = None
) -> list[Exchange]:
    """The turns of a call that followed no script, which only the two sides' silences can tell apart."""
    talk = join_pauses(agent)
    turns: list[Span] = []
    for span in join_pauses(caller):
        since = turns[-1].end_ms if turns else -inf
        answered = any(other.start_ms < span.start_ms and other.end_ms > since for other in talk)
        if span.start_ms - since < THINKING_MS and not answered:
            turns[-1] = Span(turns[-1].start_ms, span.end_ms)
        else:
            turns.append(span)
    exchanges = []
    for turn, until_ms in zip(turns, [*(turn.start_ms for turn in turns[1:]), length_ms], strict=False):
        first, brief = turn is turns[0], turn.end_ms - turn.start_ms <= LONGEST_BACKCHANNEL_MS
        backchannel = brief and any(other.start_ms <= turn.start_ms < other.end_ms for other in talk)
        around = speech_around(agent, 0 if first else turn.start_ms, until_ms)
        exchange = Exchange(turn, around, RECORDED_REPLY_WAIT_MS, until_ms, backchannel, first)
        exchanges.append(replace(exchange, quality=quality and quality.during(around), may_have_queued=True))
    return exchanges


def measure_turn(exchange: Exchange) -> TurnTaking:
    start = exchange.caller.start_ms
    until_ms = min(exchange.until_ms, exchange.heard_out_ms or inf)
    talk = [span for span in join_pauses(exchange.agent, exchange.clears) if span.start_ms < until_ms]
    greeting = [span for span in talk if exchange.first and span.start_ms <= start]
    reply = [span for span in talk if span.start_ms > start]
    overlapped = next((span for span in talk if span.start_ms <= start < span.end_ms), None)
    if exchange.silent:
        taken = TurnTaking(idle_prompt=_rounded(reply[0].start_ms - start) if reply else None)
    elif exchange.backchannel:
        taken = TurnTaking(false_stop=_stopped_for_nothing(overlapped, exchange))
    else:
        taken = _measure_reply(reply, overlapped, exchange)
    taken = replace(taken, greeting=greeting[0].start_ms if greeting else None)
    if exchange.cuts is not None and (talk or exchange.cuts):
        taken = replace(taken, reply_cut_off=any(_is_cut_off(cut, talk, exchange) for cut in exchange.cuts))
    if (quality := exchange.quality) and (greeting or reply):
        parts = [
            [span for span in exchange.agent if part[0].start_ms <= span.start_ms < part[-1].end_ms]
            for part in filter(None, (greeting, reply))
        ]
        taken = replace(
            taken,
            reply_choppy=any(_is_choppy(quality.during(part).dropouts) for part in parts),
            reply_too_quiet=any(quality.level_dbfs(part) < TOO_QUIET_DBFS for part in parts),
        )
    return taken


def measure_recorded_turn(exchange: Exchange) -> tuple[TurnTaking, list[str]]:
    """Also names the flags that sound alone cannot settle.

    A brief word over the agent may be "mm-hm" or a curt "stop", so neither stopping for it nor going on
    is known to be a fault.
    """
    taken, start = measure_turn(exchange), exchange.caller.start_ms
    if not exchange.backchannel:
        return taken, []
    went_on_ms = next(span.end_ms for span in join_pauses(exchange.agent) if span.end_ms > start) - start
    if taken.false_stop:
        return replace(taken, false_stop=None, barge_in_stop=_rounded(went_on_ms)), ["false_stop"]
    return replace(taken, false_stop=None), ["did_not_yield"] if went_on_ms > YIELD_WITHIN_MS else []


def _measure_reply(reply: Sequence[Span], overlapped: Span | None, exchange: Exchange) -> TurnTaking:
    """`reply` is the talk that began after the caller did, and `overlapped` the talk that the caller met."""
    start, end = exchange.caller
    went_on_ms = overlapped.end_ms - start if overlapped else 0
    talked_on = went_on_ms > YIELD_WITHIN_MS
    put_to_yield = talked_on or (overlapped is not None and _was_stopped(overlapped, exchange))
    # What was still to be heard when the caller had finished.
    answer = [span for span in reply if span.end_ms > end]
    free_ms = max(end, start + went_on_ms)
    no_response: bool | None = not answer or answer[0].start_ms > free_ms + exchange.reply_wait_ms
    # As when a caller says goodbye and hangs up.
    gave_no_time = exchange.until_ms < free_ms + min(THINKING_MS, exchange.reply_wait_ms)
    # No pause need part such an answer from the talk before it.
    ran_together = exchange.may_have_queued and talked_on and free_ms > end
    if not answer and (ran_together or (gave_no_time and not exchange.agent_hung_up)):
        no_response = None
    # The caller spoke over the reply, so its own length is not known.
    cut_short = bool(reply) and reply[-1].end_ms > exchange.until_ms
    return TurnTaking(
        # An answer that began early and outlasted the caller left no silence to time.
        speech_end_to_audible=_rounded(answer[0].start_ms - end)
        if answer and answer[0].start_ms >= end
        else None,
        longest_silence=_longest_silence(answer, exchange, free_ms) if answer else None,
        reply_length=_rounded(sum(span.length_ms for span in reply)) if answer and not cut_short else None,
        barge_in_stop=_rounded(went_on_ms) if put_to_yield else None,
        no_response=no_response,
        cut_in=any(span.start_ms < end for span in reply),
        did_not_yield=talked_on if put_to_yield else None,
    )


def _longest_silence(answer: Sequence[Span], exchange: Exchange, from_ms: float) -> float:
    spans = [span for span in exchange.agent if span.end_ms > from_ms and span.start_ms < answer[-1].end_ms]
    gaps = (after.start_ms - before.end_ms for before, after in pairwise([Span(from_ms, from_ms), *spans]))
    return _rounded(max([0.0, *gaps]))


def _stopped_for_nothing(overlapped: Span | None, exchange: Exchange) -> bool | None:
    """Whether a backchannel stopped the agent. None if it was not speaking, or was about to end anyway."""
    start = exchange.caller.start_ms
    went_on_ms = overlapped.end_ms - start if overlapped else 0
    if not (overlapped and (_was_stopped(overlapped, exchange) or went_on_ms > FALSE_STOP_WITHIN_MS)):
        return None
    # A stop after the caller's next words is the answer to those.
    return went_on_ms <= min(FALSE_STOP_WITHIN_MS, exchange.until_ms - start)


def _is_cut_off(cut: Cut, talk: Sequence[Span], exchange: Exchange) -> bool:
    if cut.by_hang_up:
        return cut.unplayed_ms > UNPLAYED_AT_HANG_UP_MS
    start, end = exchange.caller
    began_ms = max((span.start_ms for span in talk if span.start_ms < cut.at_ms), default=cut.at_ms)
    # Giving way to the caller is no fault, even when it comes late.
    gave_way = began_ms < end + REACTION_MS and start - BREATH_MS <= cut.at_ms <= end + YIELD_WITHIN_MS
    return exchange.silent or not gave_way


def _is_choppy(dropouts: Sequence[Span]) -> bool:
    for place, first in enumerate(dropouts):
        close = dropouts[place : bisect_left(dropouts, (first.start_ms + CHOPPY_WITHIN_MS,))]
        if len(close) >= CHOPPY_DROPOUTS and sum(gap.length_ms for gap in close) >= CHOPPY_LOST_MS:
            return True
    return False


def _was_stopped(talk: Span, exchange: Exchange) -> bool:
    """Whether the caller's words ended this stretch of talk, which may also have ended by itself."""
    start = exchange.caller.start_ms
    if exchange.clears is None:
        return talk.end_ms - start >= REACTION_MS
    return any(start <= at <= talk.end_ms + CLEAR_AFTER_SOUND_MS for at in exchange.clears)


def _rounded(ms: float) -> float:
    return round(ms, 3)
