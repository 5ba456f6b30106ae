"""Who spoke when: one turn's waits and failures, from the spans of speech on a call's two tapes.

Live, simulated, replayed and recorded calls all come through `measure_turn`.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from math import inf
from typing import Self

from voice_eval_pipeline.audio.speech_spans import Span
from voice_eval_pipeline.records.result import CallSpeech
from voice_eval_pipeline.records.turn import Event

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

    @property
    def speech(self) -> CallSpeech:
        caller, *agent = ([round(ms, 3) for ms in span] for span in (self.caller, *self.agent))
        return CallSpeech(caller, agent)

    def events(self) -> list[Event]:
        """As it is stored, so that scoring it again needs no audio."""
        start, end = self.caller
        return [
            *([Event("call_start", 0)] if self.first else []),
            Event("backchannel_start" if self.backchannel else "speech_start", start),
            *([Event("yields_by_silence", start)] if self.clears is None else []),
            Event("speech_end", end),
            Event("reply_due", end + self.reply_wait_ms),
            *(Event("agent_speech", span.start_ms, span.end_ms - span.start_ms) for span in self.agent),
            *(Event("agent_cleared", at_ms) for at_ms in self.clears or ()),
            Event("turn_end", self.until_ms),
        ]

    @classmethod
    def from_events(cls, events: Sequence[Event]) -> Self | None:
        """None for a turn that is not a call's. `events` are in time order."""
        at = {event.kind: event.at_ms for event in events}
        if "turn_end" not in at:
            return None
        backchannel = "backchannel_start" in at
        clears = [event.at_ms for event in events if event.kind == "agent_cleared"]
        return cls(
            caller=Span(at["backchannel_start" if backchannel else "speech_start"], at["speech_end"]),
            agent=[Span(e.at_ms, e.at_ms + (e.value or 0)) for e in events if e.kind == "agent_speech"],
            reply_wait_ms=at["reply_due"] - at["speech_end"],
            until_ms=at["turn_end"],
            backchannel=backchannel,
            first="call_start" in at,
            clears=None if "yields_by_silence" in at else clears,
        )


@dataclass(frozen=True, slots=True)
class TurnTaking:
    """None means that the turn put it to no test, as when the agent was not speaking to be interrupted."""

    speech_end_to_audible: float | None = None
    barge_in_stop: float | None = None
    greeting: float | None = None
    no_response: bool | None = None
    cut_in: bool | None = None
    did_not_yield: bool | None = None
    false_stop: bool | None = None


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


def recorded_exchanges(caller: Sequence[Span], agent: Sequence[Span], length_ms: float) -> list[Exchange]:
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
        exchanges.append(Exchange(turn, around, RECORDED_REPLY_WAIT_MS, until_ms, backchannel, first))
    return exchanges


def measure_turn(exchange: Exchange) -> TurnTaking:
    start, end = exchange.caller
    talk = [
        span for span in join_pauses(exchange.agent, exchange.clears) if span.start_ms < exchange.until_ms
    ]
    greeting = talk[0].start_ms if exchange.first and talk and talk[0].start_ms <= start else None
    overlapped = next((span for span in talk if span.start_ms <= start < span.end_ms), None)
    went_on_ms = overlapped.end_ms - start if overlapped else 0
    stopped = overlapped is not None and _was_stopped(overlapped, exchange)

    if exchange.backchannel:
        tested = stopped or went_on_ms > FALSE_STOP_WITHIN_MS
        # A stop after the caller's next words is the answer to those.
        too_soon = went_on_ms <= min(FALSE_STOP_WITHIN_MS, exchange.until_ms - start)
        return TurnTaking(greeting=greeting, false_stop=too_soon if tested else None)

    talked_on = went_on_ms > YIELD_WITHIN_MS
    early = [span for span in talk if start < span.start_ms < end]
    reply = next((span for span in talk if end <= span.start_ms <= end + exchange.reply_wait_ms), None)
    # An answer that began early and outlasted the caller left no silence to time.
    answered_early = bool(early) and early[-1].end_ms > end
    # A reply may have been queued behind the one that did not yield, with no pause to tell them apart.
    talked_through = talked_on and start + went_on_ms > end
    answered = bool(reply) or answered_early or talked_through
    # As when a caller says goodbye and hangs up.
    gave_no_time = exchange.until_ms < end + min(THINKING_MS, exchange.reply_wait_ms)
    return TurnTaking(
        speech_end_to_audible=_rounded(reply.start_ms - end) if reply and not answered_early else None,
        barge_in_stop=_rounded(went_on_ms) if stopped or talked_on else None,
        greeting=greeting,
        no_response=None if gave_no_time and not answered else not answered,
        cut_in=bool(early),
        did_not_yield=talked_on if stopped or talked_on else None,
    )


def _was_stopped(talk: Span, exchange: Exchange) -> bool:
    """Whether the caller's words ended this stretch of talk, which may also have ended by itself."""
    start = exchange.caller.start_ms
    if exchange.clears is None:
        return talk.end_ms - start >= REACTION_MS
    return any(start <= at <= talk.end_ms + CLEAR_AFTER_SOUND_MS for at in exchange.clears)


def _rounded(ms: float) -> float:
    return round(ms, 3)
