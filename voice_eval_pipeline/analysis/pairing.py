"""Which of a baseline's rows stands for which of a candidate's."""

from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator
from typing import NamedTuple

from msgspec import UNSET

from voice_eval_pipeline.metrics.figures import FIGURES
from voice_eval_pipeline.metrics.metric import Metric
from voice_eval_pipeline.records.comparison import CaseChange
from voice_eval_pipeline.records.report import Report, Scope
from voice_eval_pipeline.records.result import CLEAN, ONLY_VARIANT, Expectations, Result

CasesByMetric = dict[Metric, set[str]]


class RowKey(NamedTuple):
    case_id: str
    repetition: int
    variant: str
    condition: str
    # Empty for a scripted turn.
    answer: str = ""
    # A scripted turn's number, or how often the caller has given this answer in the conversation.
    number: int = 0


KeyedRows = Iterable[tuple[RowKey, Result]]


def candidate_names(baseline: Report, candidate: Report) -> dict[str, str]:
    """The candidate's name for each of the baseline's variants that has been renamed.

    Names that only the baseline has are paired, in order, with names that only the candidate has.
    """
    before, after = (
        list(dict.fromkeys(each.variant for each in side.aggregates.combinations))
        for side in (baseline, candidate)
    )
    gone, added = [name for name in before if name not in after], [n for n in after if n not in before]
    return dict(zip(gone, added, strict=False))


def paired_rows(baseline: Report, candidate: Report) -> list[tuple[Result, Result]]:
    """Each of the candidate's turns that the baseline has too, after the baseline's."""
    before, after = _keyed(baseline, candidate, _turns)
    return [(before[key], row) for key, row in after.items() if key in before]


def paired_checks(
    baseline: Report, candidate: Report, left_out: CasesByMetric
) -> defaultdict[Scope, list[tuple[Hashable, Expectations, Expectations]]]:
    """The expectations of turns and of conversations that both sides checked alike, by variant and line."""
    pairs: defaultdict[Scope, list[tuple[Hashable, Expectations, Expectations]]] = defaultdict(list)
    for field, figure, select in (
        ("expectations", "expectation_pass_rate", _turns),
        ("conversation", "outcome_pass_rate", _conversations),
    ):
        before, after = _keyed(baseline, candidate, select)
        edited = left_out.get(FIGURES[figure].metric, ())
        for key in (key for key in after if key in before and key.case_id not in edited):
            old, new = getattr(before[key], field), getattr(after[key], field)
            if old and new:
                pairs[Scope.of(after[key])].append(((field, key._replace(repetition=0)), old, new))
    return pairs


def case_changes(baseline: Report, candidate: Report, left_out: CasesByMetric) -> Iterator[CaseChange]:
    skipped = {metric.name: cases for metric, cases in left_out.items()}

    def delta(old: Result | None, new: Result | None, metric: str) -> float | None:
        if old is None or new is None or new.case_id in skipped.get(metric, ()):
            return None
        first, second = old.value(metric), new.value(metric)
        return None if first is None or second is None else round(second - first, 6)

    before, after = _keyed(baseline, candidate, _turns)
    is_matrix = baseline.aggregates.by_combination or candidate.aggregates.by_combination
    for key in sorted(before.keys() | after.keys()):
        old, new = before.get(key), after.get(key)
        if key.answer and not (old and new):
            # The agent asked other questions, and no case is missing.
            continue
        yield CaseChange(
            case_id=key.case_id,
            repetition=key.repetition,
            turn=(new or before[key]).turn or UNSET,
            variant=key.variant if is_matrix else UNSET,
            condition=key.condition if is_matrix else UNSET,
            baseline_status=old.status if old else "missing",
            candidate_status=new.status if new else "missing",
            normalized_wer_delta=delta(old, new, "normalized_wer"),
            eos_to_first_audio_delta_ms=delta(old, new, "eos_to_first_audio"),
        )


def _keyed(
    baseline: Report, candidate: Report, select: Callable[[KeyedRows], KeyedRows]
) -> list[dict[RowKey, Result]]:
    """The rows that `select` takes from each side, keyed with the candidate's names for the variants."""
    names = candidate_names(baseline, candidate)

    def by_conversation(report: Report) -> KeyedRows:
        for row in report.results:
            variant = row.variant or ONLY_VARIANT
            yield (
                RowKey(row.case_id, row.repetition, names.get(variant, variant), row.condition or CLEAN),
                row,
            )

    return [dict(select(by_conversation(side))) for side in (baseline, candidate)]


def _turns(rows: KeyedRows) -> KeyedRows:
    """Keys each turn: an answer by its id, as the agent may ask in any order. It skips improvised ones."""
    given: Counter[tuple[RowKey, str]] = Counter()
    for key, row in rows:
        if row.answer:
            given[key, row.answer] += 1
            yield key._replace(answer=row.answer, number=given[key, row.answer]), row
        elif not (row.caller and row.caller.improvised):
            yield key._replace(number=row.turn or 0), row


def _conversations(rows: KeyedRows) -> KeyedRows:
    return ((key, row) for key, row in rows if row.conversation)
