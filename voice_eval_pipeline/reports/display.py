"""Names, numbers and figures as every page and summary shows them."""

import json
import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from voice_eval_pipeline.metrics.figures import format_value
from voice_eval_pipeline.metrics.metric import Figure
from voice_eval_pipeline.records.outcome import Cause, Outcome
from voice_eval_pipeline.records.report import Cohort, Difference, Interval, LeaderboardRow, Mode, Report
from voice_eval_pipeline.records.result import CLEAN

MAX_NAMED = 4
MODE_NOTES: dict[Mode, str] = {
    "live": "Measured against the real agent or vendors.",
    "simulated": "A fixture was served on loopback. These figures are not any vendor's performance.",
    "mock": "A fixture was replayed without a clock. These figures are not any vendor's performance.",
}
_FAILURE_TITLES: dict[Cause, str] = {
    "regression": "failed",
    "outage": "incomplete",
    "budget": "stopped by its budget",
    "invalid": "refused as invalid",
}

# What XML or UTF-8 cannot hold, and the direction overrides that would reorder the figures next to a name.
_UNPRINTABLE = re.compile("[\x00-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff\ufffe\uffff]")
_LINE_BREAK = re.compile("[\t\n\r\x85\u2028\u2029]")


def clip(text: str, most: int = 80) -> str:
    """One printable line of at most `most` characters."""
    if len(text) > most:
        text = text[: most - 1] + "…"
    return _UNPRINTABLE.sub("\ufffd", _LINE_BREAK.sub(" ", text))


def clip_middle(text: str, most: int = 80) -> str:
    """`clip` for a name. Paths and generated ids differ at their ends, so most of what is kept is the end."""
    head = most // 3
    return clip(text if len(text) <= most else f"{text[:head]}…{text[head + 1 - most :]}", most)


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def first_few(items: Sequence[str], separator: str = ", ") -> str:
    """The first items, and a count of the others."""
    more = [f"and {len(items) - MAX_NAMED:,} more"] if len(items) > MAX_NAMED else []
    return separator.join([*items[:MAX_NAMED], *more])


def sentence_case(label: str) -> str:
    return label[:1].upper() + label[1:]


def short_label(label: str) -> str:
    """A figure's label for a place where the value carries its own unit."""
    return sentence_case(label.removesuffix(" (ms)").removesuffix(" (INR)"))


def show(value: float | None, unit: str, *, signed: bool = False) -> str:
    """`format_value`, except that one failure in 10,000 turns is not rounded to a perfect score."""
    if value is not None and unit in ("ratio", "INR") and 0 < abs(abs(value) - round(abs(value))) < 0.0005:
        nearly = round(abs(value))
        if nearly == 0 or (nearly == 1 and unit == "ratio"):
            return show_exactly(value, unit, signed=signed)
    return format_value(value, unit, signed=signed)


def show_exactly(value: float, unit: str, *, signed: bool = False) -> str:
    """With the six decimals that reports keep."""
    digits = f"{abs(value):,.6f}".rstrip("0").rstrip(".")
    if digits == "0":
        return format_value(0, unit)
    sign = "−" if value < 0 else "+" if signed else ""
    return sign + {"ms": f"{digits} ms", "INR": f"₹{digits}", "%": f"{digits}%"}.get(unit, digits)


def show_interval(interval: Interval | None, unit: str, *, signed: bool = False) -> str:
    if interval is None:
        return ""
    low, high = (show(bound, unit, signed=signed) for bound in interval)
    return f"{low.removesuffix(' ms')} to {high}"


def passed_title(worse: Sequence[str]) -> str:
    return "passed, but worse than its baseline" if worse else "passed"


def outcome_title(outcome: Outcome) -> str:
    return passed_title(outcome.worse) if outcome.cause == "passed" else _FAILURE_TITLES[outcome.cause]


def show_age(hours: float) -> str:
    if hours < 1:
        return "under an hour"
    return counted(round(hours), "hour") if hours < 48 else counted(round(hours / 24), "day")


def show_clock(ms: float) -> str:
    """A moment of a call, as a player shows it."""
    return f"{int(ms // 60_000)}:{int(ms % 60_000 // 1000):02}"


def show_time(timestamp: str) -> str:
    """`2026-03-01T20:30:05.1Z` as `2026-03-01 20:30 UTC`; any other form as it is."""
    found = re.fullmatch(r"(\d{4}-\d\d-\d\d)T(\d\d:\d\d)[\d:.]*(?:Z|\+00:00)", timestamp)
    return f"{found[1]} {found[2]} UTC" if found else clip(timestamp)


def show_setting(value: object) -> str:
    return clip(value if isinstance(value, str) else json.dumps(value, ensure_ascii=False, default=str), 200)


# "failed": its own gate failed. "past": it has no gate of its own, and is past the whole suite's limit.
Alarm = Literal["failed", "past", ""]


@dataclass(frozen=True, slots=True)
class FigureReading:
    """A figure's value in one cohort, with what must be shown beside it."""

    figure: Figure
    value: float | None
    interval: Interval | None
    # Set for a P95 that rests on too few samples.
    few_samples: int | None
    alarm: Alarm = ""
    # Whether the evidence shows it to be worse than the baseline's.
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


def has_regressed(outcome: Outcome, variant: str, line: str, cohort: str) -> bool:
    """Whether a variant failed a gate against its baseline, which a report's `unbeaten` does not know."""
    failed = (scope for scope in outcome.regressed if scope.combination == (variant, line, None, None))
    return any(cohort == "suite" or scope.language in (None, cohort) for scope in failed)


def unbeaten_table(report: Report, outcome: Outcome) -> tuple[list[str], list[list[str]]]:
    """A header and rows: the unbeaten variants of each language on each line."""

    def winners(cohort: str, line: str) -> str:
        unbeaten = (row.variant for row in boards[cohort][line] if row.unbeaten)
        return (
            ", ".join(each for each in unbeaten if not has_regressed(outcome, each, line, cohort)) or "none"
        )

    boards = leaderboards(report)
    rows = [
        ["All" if name == "suite" else name, *(winners(name, line) for line in lines)]
        for name, lines in boards.items()
    ]
    return ["Language", *next(iter(boards.values()), ())], rows
