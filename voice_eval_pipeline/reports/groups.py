"""Turns that went wrong, grouped by their error or by the expectation that they missed, and their names."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from msgspec.structs import replace

from voice_eval_pipeline.records.report import Scope
from voice_eval_pipeline.records.result import Result, TurnError
from voice_eval_pipeline.records.turn import TurnKey
from voice_eval_pipeline.reports.display import clip, clip_middle

_UNRECORDED = TurnError("Unknown", "no error was recorded")


@dataclass(frozen=True, slots=True)
class FailureGroup:
    """The turns that failed at one stage in one way."""

    # Empty for a fault of no stage, such as a call's.
    stage: str
    kind: str
    # The shortest of the turns'. Never the vendor's `detail`, which may quote the caller.
    message: str
    turns: int
    # Turns by language. The language with the most comes first, here and in `case_ids`.
    languages: dict[str, int]
    case_ids: list[str]
    # Empty in a suite without variants or conditions.
    combinations: list[str]


@dataclass(frozen=True, slots=True)
class UnmetGroup:
    """The turns of one language in which one expectation did not hold."""

    language: str
    # The expectation's name, or else its place.
    place: str
    rows: list[Result]
    # Whether it is of the greeting or the outcome, and not of one turn.
    is_of_conversation: bool

    @property
    def names(self) -> list[str]:
        """Each case's turn once, the one that it happened to most often first."""
        names = (case_and_turn(row, with_turn=not self.is_of_conversation) for row in self.rows)
        return [name for name, _ in Counter(names).most_common()]


def group_failures(results: Iterable[Result]) -> list[FailureGroup]:
    """The failed turns by stage and error, the commonest first."""
    groups: defaultdict[tuple[str, str, int | None, str], list[Result]] = defaultdict(list)
    for result in results:
        if result.status == "failed":
            error = recorded_error(result)
            groups[error.stage or "", error.type, error.status_code, _cause(error)].append(result)
    return [
        FailureGroup(
            stage=stage.upper(),
            kind=clip(kind) + (f" ({status})" if status else ""),
            message=clip(min((recorded_error(turn).message for turn in turns), key=len), 300),
            turns=len(turns),
            languages=dict(Counter(turn.language for turn in turns).most_common()),
            case_ids=cases_by_weight(turns),
            combinations=list(dict.fromkeys(filter(None, map(_combination, turns)))),
        )
        for (stage, kind, status, _), turns in sorted(groups.items(), key=lambda group: -len(group[1]))
    ]


def group_unmet(rows: Iterable[Result], how: str) -> list[UnmetGroup]:
    """The turns by language and expectation, the commonest first. `how` is "failed" or "unchecked"."""
    groups: defaultdict[tuple[str, str, bool], list[Result]] = defaultdict(list)
    weights: Counter[str] = Counter()
    for row in rows:
        for check in row.checks:
            for label in dict.fromkeys(map(check.label, getattr(check, how))):
                groups[row.language, clip(label), check is row.conversation].append(row)
                weights[row.language] += 1
    order = sorted(groups, key=lambda key: (-weights[key[0]], key[0], -len(groups[key]), key[1]))
    return [UnmetGroup(key[0], key[1], groups[key], key[2]) for key in order]


def conversation_of(row: Result) -> TurnKey:
    """The key that the turns of one conversation share."""
    return replace(TurnKey.of(row), turn=None)


def recorded_error(result: Result) -> TurnError:
    return result.error or _UNRECORDED


def cases_by_weight(turns: Sequence[Result]) -> list[str]:
    """The turns' case ids, by how many turns their language has, and then by how many they have."""
    languages, cases = Counter(turn.language for turn in turns), Counter(turn.case_id for turn in turns)
    ranked = sorted(turns, key=lambda turn: (-languages[turn.language], turn.language, -cases[turn.case_id]))
    return list(dict.fromkeys(turn.case_id for turn in ranked))


def turn_name(result: Result, *, with_turn: bool = True) -> str:
    combination = _combination(result)
    turn = f" turn {result.turn}" if result.turn and with_turn else ""
    return f"{clip_middle(result.case_id)} r{result.repetition}{turn}" + (
        f" [{combination}]" if combination else ""
    )


def case_and_turn(row: Result, *, with_turn: bool = True) -> str:
    turn = f" turn {row.turn}" if row.turn and with_turn else ""
    return clip_middle(row.case_id) + turn + Scope.of(row).suffix()


def _combination(result: Result) -> str:
    return "/".join(clip(part, 40) for part in (result.variant, result.condition) if part)


def _cause(error: TurnError) -> str:
    """The message without its numbers, and without a prefix such as "not attempted: "."""
    return re.sub(r"^(not \w+: )+|\d[\d,.]*", "", error.message)
