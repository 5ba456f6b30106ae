"""A figure read from a cohort, with all that must be said beside it."""

from dataclasses import dataclass
from typing import Literal

from voice_eval_pipeline.metrics.metric import Figure
from voice_eval_pipeline.records.report import Cohort, Difference, Interval, LeaderboardRow, Report
from voice_eval_pipeline.records.result import CLEAN

# "failed": its own gate failed. "past": it has no gate of its own, and is past the whole suite's limit.
Alarm = Literal["failed", "past", ""]


@dataclass(frozen=True, slots=True)
class FigureReading:
    figure: Figure
    value: float | None
    interval: Interval | None
    # Set for a P95 that rests on too few samples.
    few_samples: int | None
    alarm: Alarm = ""
    # Than the baseline, by more than noise.
    is_worse: bool = False


def read(
    figure: Figure, cohort: Cohort, alarm: Alarm = "", change: Difference | None = None
) -> FigureReading:
    summary = figure.summary(cohort) if figure.statistic == "p95" else None
    few = summary.sample_count if summary and summary.p95_too_few_samples else None
    is_worse = change is not None and change.verdict == "worse"
    return FigureReading(figure, figure.of(cohort), cohort.intervals.get(figure.name), few, alarm, is_worse)


def leaderboards(report: Report) -> dict[str, dict[str, list[LeaderboardRow]]]:
    """By language, with "suite" first, and then by line condition."""
    by_line = {CLEAN: report.leaderboard or {}} | (report.leaderboard_by_condition or {})
    cohorts = sorted(by_line[CLEAN], key=lambda name: name != "suite")
    return {
        name: {line: boards[name] for line, boards in by_line.items() if boards.get(name)} for name in cohorts
    }


def unbeaten_table(report: Report) -> tuple[list[str], list[list[str]]]:
    """A header and rows: the unbeaten variants of each language on each line."""
    boards = leaderboards(report)
    rows = [
        ["All" if name == "suite" else name]
        + [", ".join(row.variant for row in board if row.unbeaten) or "none" for board in lines.values()]
        for name, lines in boards.items()
    ]
    return ["Language", *next(iter(boards.values()), ())], rows
