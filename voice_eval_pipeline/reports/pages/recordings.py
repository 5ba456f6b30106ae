"""The page and the table of `voice-eval recordings`. Neither holds words or audio."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from heapq import nlargest
from statistics import median

from voice_eval_pipeline.records.recordings import RecordedTurn, RecordingsSummary
from voice_eval_pipeline.reports.pages import render
from voice_eval_pipeline.reports.pages.calls import draw_call
from voice_eval_pipeline.reports.pages.worst import MAX_CALLS, fault_count, wait_of, worst_calls
from voice_eval_pipeline.reports.spreadsheets import Cell

CALLS_CSV = "calls.csv"
MAX_TABLE_ROWS = 100
MAX_WAITS = 20


@dataclass(frozen=True, slots=True)
class CallRow:
    """One recording in a few figures."""

    name: str
    seconds: float
    turn_count: int
    flagged_turns: int
    median_wait_ms: float | None
    longest_wait_ms: float | None
    # When the caller stopped speaking, before the longest wait.
    longest_wait_at_ms: float | None
    flags: Counter[str]

    @classmethod
    def of(cls, name: str, seconds: float, turns: Sequence[RecordedTurn]) -> "CallRow":
        waits = [(wait, turn.speech_ms.caller[1]) for turn in turns if (wait := wait_of(turn)) is not None]
        middle = median(wait for wait, _ in waits) if waits else None
        flags = Counter(flag for turn in turns for flag in turn.flags)
        longest, at = max(waits) if waits else (None, None)
        return cls(name, seconds, len(turns), fault_count(turns), middle, longest, at, flags)

    @staticmethod
    def header(flags: Iterable[str]) -> list[str]:
        waits = ("median_wait_ms", "longest_wait_ms", "longest_wait_at_seconds")
        return ["recording", "seconds", "turns", "flagged_turns", *waits, *flags]

    def cells(self, flags: Iterable[str]) -> list[Cell]:
        at = self.longest_wait_at_ms and self.longest_wait_at_ms / 1000
        waits = [ms and round(ms, 1) for ms in (self.median_wait_ms, self.longest_wait_ms, at)]
        counts = [self.turn_count, self.flagged_turns, *waits, *(self.flags[flag] for flag in flags)]
        return [self.name, round(self.seconds, 1), *counts]


class WorstRecordings:
    """What the page shows, kept in memory that does not grow with the number of calls."""

    def __init__(self) -> None:
        self.calls: list[list[RecordedTurn]] = []
        self.waits: list[RecordedTurn] = []
        self._slowest: list[CallRow] = []
        self._most_flagged: list[CallRow] = []

    def add(self, row: CallRow, turns: list[RecordedTurn]) -> None:
        self.calls = worst_calls([*self.calls, turns] if turns else self.calls, MAX_CALLS)
        self.waits = nlargest(
            MAX_WAITS, filter(wait_of, [*self.waits, *turns]), key=lambda t: wait_of(t) or 0
        )
        self._slowest = nlargest(MAX_TABLE_ROWS, [*self._slowest, row], key=_longest_wait)
        flagged = [*self._most_flagged, row] if row.flagged_turns else self._most_flagged
        self._most_flagged = nlargest(MAX_TABLE_ROWS // 2, flagged, key=lambda each: each.flagged_turns)

    @property
    def rows(self) -> list[CallRow]:
        """The calls with most flagged turns, and the slowest of the others, by their longest wait."""
        rows = list({id(row): row for row in (*self._most_flagged, *self._slowest)}.values())
        return sorted(rows[:MAX_TABLE_ROWS], key=_longest_wait, reverse=True)


def render_recordings(summary: RecordingsSummary, worst: WorstRecordings) -> str:
    return render(
        "recordings.html",
        mode=None,
        summary=summary,
        waits=worst.waits,
        rows=worst.rows,
        csv_name=CALLS_CSV,
        calls=[draw_call(turns) for turns in worst.calls],
    )


def _longest_wait(row: CallRow) -> float:
    return row.longest_wait_ms or 0
