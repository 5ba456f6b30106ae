"""A conversation drawn on one clock: the caller's lane, the agent's, and the silences between them."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from voice_eval_pipeline.audio.speech_spans import Span

# A shorter gap inside a reply is the agent drawing breath.
MIN_PAUSE_MS = 1000
# Drawn after a last turn that got no reply, since a row does not say how long the caller waited.
UNANSWERED_MS = 3000
MAX_TICKS = 8
TICK_SECONDS = (1, 2, 5, 10, 15, 30, 60, 120, 300, 600, 1800, 3600)


@dataclass(frozen=True, slots=True)
class TimedTurn:
    """In milliseconds since the conversation began. A typed turn and a written reply have no length."""

    number: int
    caller: Span
    # In a call, this includes the greeting and any reply that the caller spoke over.
    agent: Sequence[Span]
    is_unanswered: bool = False
    went_wrong: bool = False

    @property
    def waits_in_vain(self) -> bool:
        """Whether it got no reply, or the caller kept silent and the agent did too."""
        is_silent = self.caller.start_ms == self.caller.end_ms
        return self.is_unanswered or (is_silent and all(s.start_ms < self.caller.end_ms for s in self.agent))


@dataclass(frozen=True, slots=True)
class Bar:
    """`left` and `width` are percentages of the timeline."""

    left: float
    width: float
    label: str = ""
    alarm: bool = False
    # The width that its label may take, which for a silence reaches to the next one.
    room: float = 0


@dataclass(frozen=True, slots=True)
class DrawnTimeline:
    length_ms: float
    caller: list[Bar]
    agent: list[Bar]
    silences: list[Bar]
    marks: list[Bar]
    ticks: list[Bar]


class _Silence(NamedTuple):
    start_ms: float
    end_ms: float
    # The turn that began it, if the agent never broke it.
    turn: TimedTurn | None = None


def draw_timeline(
    turns: Sequence[TimedTurn], *, length_ms: float = 0, marks: Collection[float] = ()
) -> DrawnTimeline:
    """`length_ms` is that of the recording, if there is one, and `marks` are the moments that failed."""
    # A reply that the caller spoke over is listed under both turns.
    agent = sorted({span for turn in turns for span in turn.agent})
    length_ms = length_ms or max(1000, end_of(turns))

    def percent(ms: float) -> float:
        return round(100 * min(ms, length_ms) / length_ms, 2)

    def bar(start_ms: float, end_ms: float, label: str = "", alarm: bool = False, room_ms: float = 0) -> Bar:
        return Bar(percent(start_ms), percent(end_ms - start_ms), label, alarm, percent(room_ms))

    gaps, silences = list(_silences(turns, agent, length_ms)), []
    for (start, end, turn), until in zip(gaps, [*(g[0] for g in gaps[1:]), length_ms], strict=False):
        is_unanswered = bool(turn and turn.is_unanswered)
        label = "no reply" if is_unanswered else "silence" if turn else f"{end - start:,.0f} ms"
        is_marked = any(abs(mark - start) < 1 for mark in marks)
        silences.append(bar(start, end, label, is_unanswered or is_marked, until - start))
    seconds = length_ms / 1000
    step = next((each for each in TICK_SECONDS if seconds / each <= MAX_TICKS), TICK_SECONDS[-1])
    return DrawnTimeline(
        length_ms=round(length_ms, 3),
        caller=[bar(*turn.caller, str(turn.number), turn.went_wrong) for turn in turns],
        agent=[bar(*span) for span in agent],
        silences=silences,
        marks=[bar(ms, ms) for ms in sorted(set(marks))],
        ticks=[bar(s * 1000, s * 1000, f"{s // 60}:{s % 60:02}") for s in range(0, int(seconds) + 1, step)],
    )


def end_of(turns: Sequence[TimedTurn]) -> float:
    """When the last speech ends, or the silence that is drawn after a last turn without a reply."""
    waited_until = turns[-1].caller.end_ms + (UNANSWERED_MS if turns[-1].waits_in_vain else 0)
    return max([waited_until, *(span.end_ms for turn in turns for span in turn.agent)])


def show_moment(ms: float) -> str:
    """As a player shows it, with tenths of a second: `1:04.2`."""
    minutes, tenths = divmod(int(ms / 100), 600)
    return f"{minutes}:{tenths / 10:04.1f}"


def _silences(turns: Sequence[TimedTurn], agent: Sequence[Span], length_ms: float) -> Iterator[_Silence]:
    """The times when the caller was waiting for the agent. The caller's own pauses are left out."""
    speech: list[tuple[Span, TimedTurn | None]] = [(turn.caller, turn) for turn in turns]
    speech += [(span, None) for span in agent]
    # Whoever spoke last: a turn of the caller's, or None for the agent.
    quiet_since, last = 0.0, None
    for span, turn in sorted(speech, key=lambda each: each[0].start_ms):
        gap_ms = span.start_ms - quiet_since
        if turn is None and gap_ms >= (1 if last or not quiet_since else MIN_PAUSE_MS):
            yield _Silence(quiet_since, span.start_ms)
        elif turn and last and last.waits_in_vain and gap_ms > 0:
            yield _Silence(quiet_since, span.start_ms, last)
        # A silent turn begins where the last speech ended, give or take the rounding.
        if span.end_ms > quiet_since - 1:
            quiet_since, last = span.end_ms, turn
    if last and last.waits_in_vain and length_ms > quiet_since:
        yield _Silence(quiet_since, length_ms, last)
