"""Failed turns, grouped by the stage and the way in which they failed."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from voice_eval_pipeline.records.result import Result, TurnError
from voice_eval_pipeline.reports.display import clip

_UNRECORDED = TurnError("Unknown", "no error was recorded")


@dataclass(frozen=True, slots=True)
class FailureGroup:
    # Empty for a fault of no stage, such as a call's.
    stage: str
    kind: str
    # The first turn's. Never the vendor's `detail`, which may quote the caller.
    message: str
    turns: int
    # Turns by language. The heaviest language comes first, here and among the cases.
    languages: dict[str, int]
    case_ids: list[str]
    # Empty in a suite without variants or conditions.
    combinations: list[str]


def recorded_error(result: Result) -> TurnError:
    return result.error or _UNRECORDED


def turn_name(result: Result) -> str:
    combination = _combination(result)
    turn = f" turn {result.turn}" if result.turn else ""
    return f"{clip(result.case_id)} r{result.repetition}{turn}" + (f" [{combination}]" if combination else "")


def _combination(result: Result) -> str:
    return "/".join(clip(part, 40) for part in (result.variant, result.condition) if part)


def cases_by_weight(turns: Sequence[Result]) -> list[str]:
    """Those of the language with the most turns first, and within it the cases with the most."""
    languages, cases = Counter(turn.language for turn in turns), Counter(turn.case_id for turn in turns)
    ranked = sorted(turns, key=lambda turn: (-languages[turn.language], turn.language, -cases[turn.case_id]))
    return list(dict.fromkeys(turn.case_id for turn in ranked))


def group_failures(results: Iterable[Result]) -> list[FailureGroup]:
    """The commonest first."""
    groups: defaultdict[tuple[str, str, int | None], list[Result]] = defaultdict(list)
    for result in results:
        if result.status == "failed":
            error = recorded_error(result)
            groups[error.stage or "", error.type, error.status_code].append(result)
    return [
        FailureGroup(
            stage=stage.upper(),
            kind=clip(kind) + (f" ({status})" if status else ""),
            message=clip(recorded_error(turns[0]).message, 300),
            turns=len(turns),
            languages=dict(Counter(turn.language for turn in turns).most_common()),
            case_ids=cases_by_weight(turns),
            combinations=list(dict.fromkeys(filter(None, map(_combination, turns)))),
        )
        for (stage, kind, status), turns in sorted(groups.items(), key=lambda group: -len(group[1]))
    ]
