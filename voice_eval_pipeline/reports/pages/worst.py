"""What a page leads with: the turns behind each failed gate, and the calls that are worth drawing."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from heapq import nlargest
from itertools import chain, islice, zip_longest
from typing import NamedTuple, TypeVar

from voice_eval_pipeline.analysis.frame import is_spoilt
from voice_eval_pipeline.faults import Kind
from voice_eval_pipeline.metrics.metric import Figure
from voice_eval_pipeline.records.comparison import Comparison
from voice_eval_pipeline.records.recordings import RecordedTurn
from voice_eval_pipeline.records.report import Cohort, Gate, Report
from voice_eval_pipeline.records.result import Result
from voice_eval_pipeline.records.turn import TurnKey
from voice_eval_pipeline.reports.display import clip, first_few, show
from voice_eval_pipeline.reports.gate_lines import GateLine, figure_of, gate_line, is_past
from voice_eval_pipeline.reports.groups import conversation_of

MAX_GATES = 60
MAX_CASES = 5
MAX_CALLS = 10
# Against a baseline, a change too small to matter alone is listed if it is over this share of the largest.
MIN_SHARE_OF_WORST = 0.25
_REPLIES, _OUTCOMES = "quality.expectation_pass_rate", "quality.outcome_pass_rate"

T = TypeVar("T")
CallTurn = TypeVar("CallTurn", Result, RecordedTurn)


@dataclass(frozen=True, slots=True)
class WorstTurn:
    row: Result
    # The turn's value of the gate's figure, or else what went wrong in it.
    finding: str
    # Whether the finding is about the whole conversation, which its first turn stands for.
    is_of_conversation: bool = False


@dataclass(frozen=True, slots=True)
class FailedGate:
    line: GateLine
    # The worst turn of each of the worst cases.
    turns: list[WorstTurn]
    case_count: int


class _Fault(NamedTuple):
    """A turn that counts against a gate. The largest `harm` is the worst."""

    harm: float
    row: Result
    # The same turn in the baseline.
    old: Result | None = None


def failed_gates(report: Report) -> list[FailedGate]:
    """The failed limits on the run's own figures, each with the cases that are furthest past it."""
    return [_failed_gate(gate, _past_the_limit(gate, report.results)) for gate in _failed(report.gates)]


def regressed_gates(
    comparison: Comparison, candidate: Report, pairs: Iterable[tuple[Result, Result]]
) -> list[FailedGate]:
    """The failed gates against the baseline, each with the cases that got worse. `pairs` are old and new."""
    gates = _failed(comparison.gates)
    earlier = {id(new): old for old, new in pairs} if gates else {}
    return [
        _failed_gate(gate, _worsened(gate, candidate.results, earlier, comparison.baseline.summary))
        for gate in gates
    ]


def _failed(gates: Iterable[Gate]) -> list[Gate]:
    return [gate for gate in gates if gate.status == "failed"][:MAX_GATES]


def _failed_gate(gate: Gate, faults: Iterable[_Fault]) -> FailedGate:
    worst: dict[str, _Fault] = {}
    for fault in sorted(faults, key=lambda fault: -fault.harm):
        worst.setdefault(fault.row.case_id, fault)
    shown = [_describe(figure_of(gate), each.row, each.old) for each in islice(worst.values(), MAX_CASES)]
    return FailedGate(gate_line(gate), shown, len(worst))


def _past_the_limit(gate: Gate, rows: Iterable[Result]) -> Iterator[_Fault]:
    """The turns that would fail the gate alone. Under a limit on a total, that is each that adds to it."""
    if figure := figure_of(gate):
        for row in filter(gate.scope.covers, rows):
            value = _value(figure, row)
            if value is not None and (value > 0 if figure.statistic == "sum" else is_past(gate, value)):
                yield _Fault(figure.harm(value), row)


def _worsened(
    gate: Gate, rows: Iterable[Result], earlier: Mapping[int, Result], baseline: Cohort
) -> list[_Fault]:
    """The turns that got worse. One that the baseline lacks is held against the baseline's own figure."""
    figure, faults = figure_of(gate), []
    for row in filter(gate.scope.covers, rows):
        old = earlier.get(id(row))
        if figure is None:
            faults.append(_Fault(sum(map(len, _newly_failed(row, old))), row, old))
        elif (value := _value(figure, row)) is not None:
            before = _value(figure, old) if old else None
            usual = 0 if figure.statistic == "sum" else figure.of(baseline) or 0
            faults.append(_Fault(figure.harm(value - (usual if before is None else before)), row, old))
    # Nearly every timing differs a little from the baseline's, which explains nothing.
    least = max((fault.harm for fault in faults), default=0) * MIN_SHARE_OF_WORST
    if figure and figure.unit != "INR":
        least = min(least, figure.metric.least_change)
    return [fault for fault in faults if fault.harm > least]


def _newly_failed(row: Result, old: Result | None) -> list[list[str]]:
    """The labels of the turn's failed expectations, and of its conversation's, that `old` did not fail."""
    before = {place for check in old.checks for place in check.failed} if old else set()
    return [
        [clip(check.label(place)) for place in check.failed if place not in before] if check else []
        for check in (row.expectations, row.conversation)
    ]


def _value(figure: Figure, row: Result) -> float | None:
    """The figure in one turn. None where the turn has none, or its timing is spoilt."""
    match figure.column.split("."):
        case ["latency_ms", _] if is_spoilt(row.lateness_ms, row.latency_ms):
            return None
        case ["latency_ms" | "quality", metric]:
            return row.value(metric)
        case ["flags", flag]:
            return float(flag in row.flags)
        case ["edits", metric, _] if row.edits:
            return float(getattr(row.edits, metric).rate)
        case ["entities", _] if row.entities:
            return row.entities.recall
        case ["cost"] if row.cost:
            return row.cost.total_inr
        case ["passed"]:
            return float(row.status == "passed")
    return None


def _describe(figure: Figure | None, row: Result, old: Result | None) -> WorstTurn:
    """What went wrong in the turn. Without a figure, that is the expectations that it newly fails."""
    column = figure.column if figure else None
    if row.error:
        is_void = row.error.type == Kind.CALLER
        finding = "void: the simulated caller's fault" if is_void else row.error.message
        return WorstTurn(row, finding, column == _OUTCOMES)
    for named, own in zip(_newly_failed(row, old), (_REPLIES, _OUTCOMES), strict=True):
        if named and column in (None, own):
            return WorstTurn(row, first_few(named), own == _OUTCOMES)
    assert figure, "a gate without a figure counts only the turns that newly fail an expectation"
    if figure.source == "flag_rates":
        return WorstTurn(row, figure.metric.title)
    values = (_value(figure, each) for each in (old, row) if each)
    shown = (show(value, figure.unit) for value in values if value is not None)
    return WorstTurn(row, " → ".join(shown), column == _OUTCOMES)


def blamed_turns(gates: Sequence[FailedGate]) -> set[TurnKey]:
    """The turns that are listed under a failed gate."""
    return {TurnKey.of(turn.row) for gate in gates for turn in gate.turns if not turn.is_of_conversation}


def ranked_calls(results: Iterable[Result], gates: Sequence[FailedGate]) -> list[list[Result]]:
    """The calls behind the failed gates, in rotation, and then the worst of the other cases."""
    calls: defaultdict[object, list[Result]] = defaultdict(list)
    for row in results:
        if row.speech_ms:
            calls[conversation_of(row)].append(row)
    blamed = (conversation_of(turn.row) for turn in _in_rotation(*(gate.turns for gate in gates)))
    first = [calls[key] for key in dict.fromkeys(blamed) if key in calls]
    cases = {turns[0].case_id for turns in first}
    others: dict[str, list[Result]] = {}
    for turns in worst_calls([each for each in calls.values() if each[0].case_id not in cases], len(calls)):
        others.setdefault(turns[0].case_id, turns)
    return [*first, *others.values()][:MAX_CALLS]


def worst_calls(calls: Sequence[list[CallTurn]], most: int = MAX_CALLS) -> list[list[CallTurn]]:
    """Alternates between the most faults and the longest wait, so that neither hides the other."""
    faulty = nlargest(most, filter(fault_count, calls), key=lambda t: (fault_count(t), longest_wait(t)))
    slow = nlargest(most, calls, key=longest_wait)
    return list({id(turns): turns for turns in _in_rotation(faulty, slow)}.values())[:most]


def wait_of(turn: Result | RecordedTurn) -> float | None:
    return (turn.latency_ms or {}).get("speech_end_to_audible")


def longest_wait(turns: Sequence[Result | RecordedTurn]) -> float:
    return max((wait_of(turn) or 0 for turn in turns), default=0)


def fault_count(turns: Sequence[Result | RecordedTurn]) -> int:
    """The turns that failed, raised a flag or missed an expectation."""
    return sum(bool(turn.flags) or (isinstance(turn, Result) and _has_failed(turn)) for turn in turns)


def _has_failed(row: Result) -> bool:
    return bool(row.error) or any(each.failed for each in row.checks)


def _in_rotation(*lists: Sequence[T]) -> Iterator[T]:
    return (each for each in chain.from_iterable(zip_longest(*lists)) if each is not None)
