"""Expectations that did not hold, by language and place. Nothing here holds a reply or an expected text."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

from voice_eval_pipeline.records.result import Result
from voice_eval_pipeline.reports.display import clip, counted

MAX_NAMED = 4


@dataclass(frozen=True, slots=True)
class UnmetGroup:
    language: str
    place: str
    rows: list[Result]

    @property
    def names(self) -> list[str]:
        """Each case's turn once, the one that it happened to most often first."""
        return [name for name, _ in Counter(map(case_and_turn, self.rows)).most_common()]


def case_and_turn(row: Result) -> str:
    return clip(row.case_id) + (f" turn {row.turn}" if row.turn else "")


def places(row: Result, how: str) -> list[str]:
    """`how` is "failed" or "unchecked"."""
    return getattr(row.expectations, how) if row.expectations else []


def group_unmet(rows: Iterable[Result], how: str) -> list[UnmetGroup]:
    """The language with the most comes first, and within it the commonest place."""
    groups: defaultdict[tuple[str, str], list[Result]] = defaultdict(list)
    weights: Counter[str] = Counter()
    for row in rows:
        for place in places(row, how):
            groups[row.language, place].append(row)
            weights[row.language] += 1
    order = sorted(groups, key=lambda key: (-weights[key[0]], key[0], -len(groups[key]), key[1]))
    return [UnmetGroup(*key, groups[key]) for key in order]


def failed_expectations(rows: Iterable[Result]) -> Iterator[str]:
    """A line for each language."""
    return _lines(group_unmet(rows, "failed"), "failed")


def unchecked_expectations(rows: Iterable[Result]) -> Iterator[str]:
    return _lines(group_unmet(rows, "unchecked"), "could not be checked")


def _lines(groups: Sequence[UnmetGroup], outcome: str) -> Iterator[str]:
    for language in dict.fromkeys(group.language for group in groups):
        own = [group for group in groups if group.language == language]
        named = _some([f"{group.place} in {_some(group.names, ', ')}" for group in own], "; ")
        count = counted(sum(len(group.rows) for group in own), "expectation")
        yield f"{count} {outcome} in {language}: {named}"


def _some(items: Sequence[str], separator: str) -> str:
    more = [f"and {len(items) - MAX_NAMED:,} more"] if len(items) > MAX_NAMED else []
    return separator.join([*items[:MAX_NAMED], *more])
