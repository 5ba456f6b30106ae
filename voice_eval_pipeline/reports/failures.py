"""Failed turns, grouped by the stage and the way in which they failed."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass

from voice_eval_pipeline.records.result import Result, TurnError
from voice_eval_pipeline.reports.display import clip

_STAGE_ORDER = ("stt", "llm", "tts", None)
_UNRECORDED = TurnError("Unknown", "no error was recorded")


@dataclass(frozen=True, slots=True)
class FailureGroup:
    stage: str
    kind: str
    # The first turn's. Never the vendor's `detail`, which may quote the caller.
    message: str
    turns: int
    languages: list[str]
    case_ids: list[str]
    # Empty in a suite without variants or conditions.
    combinations: list[str]


def error_of(result: Result) -> TurnError:
    return result.error or _UNRECORDED


def turn_name(result: Result) -> str:
    combination = _combination(result)
    turn = f" turn {result.turn}" if result.turn else ""
    return f"{clip(result.case_id)} r{result.repetition}{turn}" + (f" [{combination}]" if combination else "")


def _combination(result: Result) -> str:
    return "/".join(clip(part, 40) for part in (result.variant, result.condition) if part)


def group_failures(results: Iterable[Result]) -> list[FailureGroup]:
    """In the order of a turn's stages, and within a stage the commonest first."""
    groups: defaultdict[tuple[int, str, int | None], list[Result]] = defaultdict(list)
    for result in results:
        if result.status == "failed":
            error = error_of(result)
            groups[_STAGE_ORDER.index(error.stage), error.type, error.status_code].append(result)
    return [
        FailureGroup(
            stage=(_STAGE_ORDER[stage] or "").upper() or "No stage",
            kind=clip(kind) + (f" ({status})" if status else ""),
            message=clip(error_of(turns[0]).message, 300),
            turns=len(turns),
            languages=sorted({turn.language for turn in turns}),
            case_ids=list(dict.fromkeys(turn.case_id for turn in turns)),
            combinations=list(dict.fromkeys(filter(None, map(_combination, turns)))),
        )
        for (stage, kind, status), turns in sorted(groups.items(), key=lambda g: (g[0][0], -len(g[1])))
    ]
