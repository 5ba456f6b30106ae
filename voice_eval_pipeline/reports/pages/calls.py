"""The worst calls, each drawn as two lanes on one clock."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from heapq import nlargest

from voice_eval_pipeline.records.recordings import RecordedTurn, RecordingsSummary
from voice_eval_pipeline.records.result import Result
from voice_eval_pipeline.reports.pages import render

MAX_CALLS = 10
MAX_NOTES = 6
MAX_TICKS = 10
TICK_SECONDS = (1, 2, 5, 10, 30, 60, 120, 300, 600, 1800, 3600)
# Of the drawing, in its own units.
WIDTH = 800
# A number needs this much room.
LABEL_WIDTH = 34

CallTurn = Result | RecordedTurn


@dataclass(frozen=True, slots=True)
class Bar:
    x: float
    width: float
    label: str = ""
    alarm: bool = False


@dataclass(frozen=True, slots=True)
class DrawnCall:
    name: str
    # The variant, the line and the repetition, where there are such.
    details: list[str]
    caller: list[Bar]
    agent: list[Bar]
    waits: list[Bar]
    ticks: list[Bar]
    notes: list[str]
    more_notes: int


def badness(turns: Sequence[CallTurn]) -> tuple[int, float]:
    """The turns that went wrong, and then the longest wait."""
    waits = ((turn.latency_ms or {}).get("speech_end_to_audible") or 0 for turn in turns)
    return sum(bool(_faults(turn)) for turn in turns), max(waits, default=0)


def worst_calls(results: Iterable[Result]) -> list[DrawnCall]:
    """Each case by its worst call, of any variant on any line. Empty for a pipeline."""
    calls: defaultdict[tuple[object, ...], list[Result]] = defaultdict(list)
    for row in results:
        if row.speech_ms:
            calls[row.case_id, row.variant, row.condition, row.repetition].append(row)
    worst = {turns[0].case_id: turns for turns in sorted(calls.values(), key=badness)}
    return [_draw(turns, _details(turns[0])) for turns in nlargest(MAX_CALLS, worst.values(), key=badness)]


def render_recordings(summary: RecordingsSummary, worst: Iterable[Sequence[RecordedTurn]]) -> str:
    return render("recordings.html", mode=None, summary=summary, calls=[_draw(turns, []) for turns in worst])


def _details(row: Result) -> list[str]:
    named = [name for name in (row.variant, row.condition) if isinstance(name, str)]
    return [*named, f"repetition {row.repetition}"]


def _faults(turn: CallTurn) -> list[str]:
    faults = [flag.replace("_", " ") for flag in turn.flags]
    if isinstance(turn, Result):
        faults += [turn.error.message] if turn.error else []
        faults += [f"failed {place}" for place in turn.expectations.failed] if turn.expectations else []
    return faults


def _draw(turns: Sequence[CallTurn], details: list[str]) -> DrawnCall:
    spoken = [(turn, turn.speech_ms) for turn in turns if turn.speech_ms]
    # A reply that the caller spoke over is listed under both turns.
    agent = sorted({(start, end) for _, speech in spoken for start, end in speech.agent})
    length_ms = max(1000.0, *(end for _, end in agent), *(speech.caller[1] for _, speech in spoken))

    def bar(start_ms: float, end_ms: float, label: str = "", alarm: bool = False) -> Bar:
        width = max(1.0, (end_ms - start_ms) * WIDTH / length_ms)
        return Bar(round(start_ms * WIDTH / length_ms, 1), round(width, 1), label, alarm)

    caller, waits, notes = [], [], []
    for turn, speech in spoken:
        (start, end), faults, latencies = speech.caller, _faults(turn), turn.latency_ms or {}
        caller.append(bar(start, end, str(turn.turn or 1), bool(faults)))
        if (wait := latencies.get("speech_end_to_audible")) is not None:
            fits = wait * WIDTH / length_ms >= LABEL_WIDTH / 2
            waits.append(bar(end, end + wait, f"{wait:,.0f} ms" if fits else ""))
        if (stop := latencies.get("barge_in_stop")) is not None:
            faults.append(f"the agent spoke on for {stop:,.0f} ms")
        if faults:
            notes.append((not caller[-1].alarm, f"Turn {turn.turn or 1}: {', '.join(faults)}"))
    step = next((s for s in TICK_SECONDS if length_ms / 1000 / s <= MAX_TICKS), TICK_SECONDS[-1])
    ticks = [
        bar(s * 1000, s * 1000, f"{s // 60}:{s % 60:02}") for s in range(0, int(length_ms / 1000) + 1, step)
    ]
    shown = [note for _, note in sorted(notes, key=lambda pair: pair[0])[:MAX_NOTES]]
    lane = [bar(*span) for span in agent]
    return DrawnCall(turns[0].case_id, details, caller, lane, waits, ticks, shown, len(notes) - len(shown))
