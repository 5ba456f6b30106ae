"""A call's card: its timeline, and what went wrong in it."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass

from voice_eval_pipeline.audio.speech_spans import Span
from voice_eval_pipeline.records.recordings import RecordedTurn
from voice_eval_pipeline.records.result import Expectations, Result
from voice_eval_pipeline.records.turn import TurnKey
from voice_eval_pipeline.reports.pages.timeline import DrawnTimeline, TimedTurn, draw_timeline, show_moment

MAX_NOTES = 6

CallTurn = Result | RecordedTurn


@dataclass(frozen=True, slots=True)
class DrawnCall:
    name: str
    # The variant, the line and the repetition, where there are such.
    details: list[str]
    timeline: DrawnTimeline
    notes: list[str]
    more_notes: int


def draw_call(turns: Sequence[CallTurn], blamed: Collection[TurnKey] = ()) -> DrawnCall:
    """`turns` are one call's rows, in order. Those with a fault, and the `blamed` ones, are drawn in red."""
    first, timed, faults = turns[0], [], []
    remarks: list[str] = []
    if isinstance(first, Result) and (failed := _failed(first.conversation)):
        faults.append(f"The call {', '.join(failed)}")
    for turn in turns:
        found, is_blamed = _faults(turn), isinstance(turn, Result) and TurnKey.of(turn) in blamed
        if not (timing := timed_turn(turn, went_wrong=is_blamed or bool(found))):
            continue
        timed.append(timing)
        if (stop := (turn.latency_ms or {}).get("barge_in_stop")) is not None:
            found.append(f"the agent spoke on for {stop:,.0f} ms")
        if found:
            note = f"Turn {timing.number}, at {show_moment(timing.caller.start_ms)}: {', '.join(found)}"
            (faults if timing.went_wrong else remarks).append(note)
    notes = faults + remarks
    more = max(0, len(notes) - MAX_NOTES)
    return DrawnCall(first.case_id, _details(first), draw_timeline(timed), notes[:MAX_NOTES], more)


def timed_turn(turn: CallTurn, *, went_wrong: bool = False) -> TimedTurn | None:
    """None for a turn that is not a call's, or that the call never reached."""
    if not (speech := turn.speech_ms):
        return None
    is_unanswered = "no_response" in turn.flags or (isinstance(turn, Result) and turn.status == "failed")
    agent = [Span(*span) for span in speech.agent]
    return TimedTurn(turn.turn or 1, Span(*speech.caller), agent, is_unanswered, went_wrong)


def _details(row: CallTurn) -> list[str]:
    if not isinstance(row, Result):
        return []
    named = [name for name in (row.variant, row.condition) if isinstance(name, str)]
    return [*named, f"repetition {row.repetition}"] if row.repetition > 1 else named


def _faults(turn: CallTurn) -> list[str]:
    faults = [flag.replace("_", " ") for flag in turn.flags]
    if isinstance(turn, Result):
        faults += [turn.error.message] if turn.error else []
        faults += _failed(turn.expectations)
    return faults


def _failed(expectations: Expectations | None) -> list[str]:
    names = (expectations and expectations.names) or {}
    places = expectations.failed if expectations else []
    return [f"failed “{names[place]}”" if place in names else f"failed {place}" for place in places]
