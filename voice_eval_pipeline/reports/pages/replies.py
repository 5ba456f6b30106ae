"""Expectations and replies on a run's page, and old replies beside new ones on a comparison's."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, TypeVar

from voice_eval_pipeline.analysis.gates import failing_expectations
from voice_eval_pipeline.records.report import Report, Scope
from voice_eval_pipeline.records.result import Expectations, Result
from voice_eval_pipeline.reports.groups import UnmetGroup, group_unmet
from voice_eval_pipeline.reports.pages.alignment import direction_of, shown_words
from voice_eval_pipeline.suite.config import case_turn

T = TypeVar("T")
MAX_UNMET_REPLIES = 40
MAX_OTHER_REPLIES = 100


@dataclass(frozen=True, slots=True)
class Miss:
    # The expectation's name, or else its place.
    label: str
    is_unchecked: bool
    # Both are empty unless transcripts are included.
    expected: str
    reasoning: str


@dataclass(frozen=True, slots=True)
class ShownReply:
    row: Result
    # None where the text is redacted, has expired or was never transcribed.
    caller: str | None
    words: str | None
    tool_calls: list[str]
    misses: list[Miss]

    @property
    def directions(self) -> tuple[str, str]:
        """Of the caller's words, and of the reply's."""
        return direction_of(self.caller or ""), direction_of(self.words or "")


@dataclass(frozen=True, slots=True)
class Replies:
    """Of one run."""

    turns_with_expectations: int
    unmet_turns: int
    failed: list[UnmetGroup]
    unchecked: list[UnmetGroup]
    # The rest is empty unless transcripts are included.
    unmet: list[ShownReply]
    unmet_count: int
    others: list[ShownReply]
    other_count: int


@dataclass(frozen=True, slots=True)
class ReplyChanges:
    newly_failing: int
    newly_holding: int
    # Old and new, those that newly fail first.
    pairs: list[tuple[ShownReply, ShownReply]]
    count: int
    has_text: bool


class _Reader:
    """A report's rows as replies, with what its `config` expected of them."""

    def __init__(self, report: Report) -> None:
        self._config = report.config
        self._cases = {case.get("id"): case for case in report.config.get("cases") or ()}

    def __call__(self, row: Result) -> ShownReply:
        case = self._cases.get(row.case_id, {})
        turn = case_turn(case, row.turn, row.answer)
        found = row.expectations or Expectations(0, [], [])
        misses = [
            Miss(
                found.label(place),
                place in found.unchecked,
                self._expected(place, case, turn),
                (found.detail or {}).get(place, ""),
            )
            for place in (*found.failed, *found.unchecked)
        ]
        said = (
            turn.get("text"),
            row.caller and row.caller.text,
            shown_words(row.transcript),
            turn.get("reference"),
        )
        caller = next((w for w in said if w and isinstance(w, str)), None)
        return ShownReply(row, caller, shown_words(row.response), row.tool_calls or [], misses)

    def _expected(self, place: str, case: dict[str, Any], turn: Mapping[str, Any]) -> str:
        owner, _, rest = place.rpartition(".")
        key, _, number = rest.removesuffix("]").partition("[")
        try:
            if owner.startswith("answers."):
                turn = case_turn(case, None, owner.removeprefix("answers."))
            item = (self._config if owner == "suite" else turn)["expect"][key]
            item = item[int(number)] if number else item
        except (LookupError, TypeError, ValueError):
            # `compare` takes any report, whose config may have another shape.
            return ""
        match item:
            case {"name": str(name), "arguments": str(arguments)}:
                return f"{name}({arguments})"
            case str(text) | {"value": str(text)} | {"name": str(text)}:
                return text
        return ""


def replies_of(report: Report) -> Replies:
    """Over every variant and line. The replies that failed a gate come first."""
    rows, read = report.results, _Reader(report)
    unmet = [row for row in rows if row.expectations and not row.expectations.held]
    groups = [
        [group for group in group_unmet(unmet, how) if not group.is_of_conversation]
        for how in ("failed", "unchecked")
    ]
    shown = _distinct(row for each in groups for group in each for row in group.rows if report.includes_text)
    failing = failing_expectations(report.gates)
    shown.sort(key=lambda row: Scope.of(row) not in failing)
    others = _distinct(
        row for row in rows if _has_reply(row) and (not row.expectations or row.expectations.held)
    )
    return Replies(
        sum(row.expectations is not None for row in rows),
        len(unmet),
        failed=groups[0],
        unchecked=groups[1],
        unmet=list(map(read, shown[:MAX_UNMET_REPLIES])),
        unmet_count=len(shown),
        others=list(map(read, others[:MAX_OTHER_REPLIES])),
        other_count=len(others),
    )


def reply_changes(
    baseline: Report, candidate: Report, pairs: Iterable[tuple[Result, Result]]
) -> ReplyChanges:
    """The turns whose expectations newly fail or hold and, with transcripts, those whose reply differs."""

    def trend(pair: Sequence[Result]) -> int:
        """-1 when an expectation newly fails, and 1 when one newly holds."""
        old, new = (row.expectations for row in pair)
        if not (old and new):
            return 0
        before, after = set(old.failed), set(new.failed)
        return -1 if after - before else 1 if before - after - set(new.unchecked) else 0

    def differs(old: Result, new: Result) -> bool:
        return _has_reply(old) and _has_reply(new) and _said(old) != _said(new)

    changed = [pair for pair in pairs if trend(pair) or differs(*pair)]
    changed.sort(key=lambda pair: (-1, 1, 0).index(trend(pair)))
    distinct = _distinct(changed, lambda pair: tuple(map(_identity, pair)))
    before, after = _Reader(baseline), _Reader(candidate)
    return ReplyChanges(
        newly_failing=sum(trend(pair) < 0 for pair in changed),
        newly_holding=sum(trend(pair) > 0 for pair in changed),
        pairs=[(before(old), after(new)) for old, new in distinct[:MAX_OTHER_REPLIES]],
        count=len(distinct),
        has_text=candidate.includes_text,
    )


def _has_reply(row: Result) -> bool:
    return bool(shown_words(row.response) or row.tool_calls)


def _said(row: Result) -> tuple[str | None, ...]:
    return shown_words(row.response), *(row.tool_calls or ())


def _identity(row: Result) -> object:
    """Repetitions that gave the same reply are shown once."""
    failed = row.expectations.failed if row.expectations else ()
    return row.case_id, row.turn, row.variant, _said(row), *failed


def _distinct(items: Iterable[T], identity: Callable[[Any], object] = _identity) -> list[T]:
    first: dict[object, T] = {}
    for item in items:
        first.setdefault(identity(item), item)
    return list(first.values())
