"""A run's most misheard and slowest cases, whether or not a gate failed."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import islice
from typing import Any

from voice_eval_pipeline.analysis.frame import is_spoilt
from voice_eval_pipeline.records.result import Result
from voice_eval_pipeline.reports.pages.alignment import Alignment, align, shown_words
from voice_eval_pipeline.scoring.equivalents import Equivalents
from voice_eval_pipeline.suite.config import case_turn
from voice_eval_pipeline.suite.scoring import configured_equivalents

MAX_MISHEARD = 12
MAX_LISTED = 10


@dataclass(frozen=True, slots=True)
class WorstCase:
    result: Result
    # Both stay empty unless the report includes text.
    alignment: Alignment | None
    missed: list[str]


@dataclass(frozen=True, slots=True)
class WorstCases:
    misheard: list[WorstCase]
    misheard_count: int
    lost_entities: list[WorstCase]
    lost_entities_count: int
    slowest: list[Result]


def find_worst(results: Sequence[Result], config: dict[str, Any], latency: str | None) -> WorstCases:
    """Each case by its worst repetition. A turn whose timing is spoilt is not among the slowest."""
    misheard, lost = _ranked(results, _error_rates), _ranked(results, _entities_lost)
    timed = [row for row in results if not is_spoilt(row.lateness_ms, row.latency_ms)]
    slowest = _ranked(timed, lambda result: (result.value(latency or "") or 0,))
    by_id = {case.get("id"): case for case in config.get("cases") or ()}
    equivalents = configured_equivalents(config)

    def said(result: Result) -> dict[str, Any]:
        return case_turn(by_id.get(result.case_id, {}), result.turn, result.answer)

    return WorstCases(
        misheard=[_explained(result, said(result), equivalents) for result in misheard[:MAX_MISHEARD]],
        misheard_count=len(misheard),
        lost_entities=[WorstCase(r, None, _missed(r, said(r))) for r in lost[:MAX_LISTED]],
        lost_entities_count=len(lost),
        slowest=slowest[:MAX_LISTED],
    )


def _ranked(results: Sequence[Result], badness: Callable[[Result], tuple[float, ...]]) -> list[Result]:
    """One turn of each case that has any badness at all, the worst first."""
    worst: dict[str, tuple[tuple[float, ...], Result]] = {}
    for result in results:
        score = badness(result)
        if any(score) and (result.case_id not in worst or score > worst[result.case_id][0]):
            worst[result.case_id] = score, result
    return [result for _, result in sorted(worst.values(), key=lambda pair: pair[0], reverse=True)]


def _error_rates(result: Result) -> tuple[float, ...]:
    normalized, indic = result.value("normalized_wer") or 0, result.value("indic_wer")
    return normalized if indic is None else indic, normalized


def _entities_lost(result: Result) -> tuple[float, ...]:
    return (len(result.entities.missed), 1 - result.entities.recall) if result.entities else ()


def _explained(result: Result, case: dict[str, Any], equivalents: Equivalents) -> WorstCase:
    heard, reference = shown_words(result.transcript), case.get("reference")
    if heard is None or not isinstance(reference, str) or result.edits is None:
        return WorstCase(result, None, [])
    alternatives = [text for text in case.get("alternative_references") or () if isinstance(text, str)]
    alignment = align(reference, heard, result.language, result.edits, alternatives, equivalents)
    return WorstCase(result, alignment, _missed(result, case))


def _missed(result: Result, case: dict[str, Any]) -> list[str]:
    if shown_words(result.transcript) is None or result.entities is None:
        return []
    entities = case.get("entities") or ()
    missed = (entities[index] for index in result.entities.missed if index < len(entities))
    values = (entity.get("value") if isinstance(entity, dict) else entity for entity in missed)
    return list(islice((value for value in values if isinstance(value, str)), MAX_LISTED))
