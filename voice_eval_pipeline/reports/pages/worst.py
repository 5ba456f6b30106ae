"""What a page leads with: the turns behind each failed gate, and the calls that are worth drawing."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from heapq import nlargest
from itertools import chain, islice, zip_longest
from typing import TypeVar

from voice_eval_pipeline.analysis.frame import is_spoilt
from voice_eval_pipeline.analysis.gates import gate_status
from voice_eval_pipeline.faults import Kind
from voice_eval_pipeline.metrics.figures import FIGURES
from voice_eval_pipeline.metrics.metric import Figure
from voice_eval_pipeline.records.comparison import Comparison
from voice_eval_pipeline.records.recordings import RecordedTurn
from voice_eval_pipeline.records.report import Gate, Report
from voice_eval_pipeline.records.result import Result
from voice_eval_pipeline.reports.display import clip, show
from voice_eval_pipeline.reports.gate_lines import GateLine, all_gates, figure_of, gate_line

MAX_GATES = 60
MAX_CASES = 5
MAX_CALLS = 10
MAX_PLACES = 3
_REPLIES, _OUTCOMES = "quality.expectation_pass_rate", "quality.outcome_pass_rate"

T = TypeVar("T")
CallTurn = TypeVar("CallTurn", Result, RecordedTurn)


@dataclass(frozen=True, slots=True)
class WorstTurn:
    row: Result
    # The turn's value of the gate's figure, or else what went wrong in it.
    finding: str


@dataclass(frozen=True, slots=True)
class FailedGate:
    line: GateLine
    # The worst turn of each of the worst cases.
    turns: list[WorstTurn]
    case_count: int
    # Whether it is on whole conversations, which their first turns stand for.
    is_on_outcomes: bool = False


def failed_gates(report: Report, comparison: Comparison | None = None) -> list[FailedGate]:
    """Each with the worst cases of its own variant, line, language and tag."""
    gates = [gate for gate in all_gates(report, comparison) if gate.status == "failed"][:MAX_GATES]
    return [_failed_gate(gate, report.results) for gate in gates]


def _failed_gate(gate: Gate, results: Sequence[Result]) -> FailedGate:
    # That gate holds no figure, but its cases are among those that failed an expectation.
    is_on_replies = gate.name.startswith("newly failed expectations")
    figure = FIGURES["expectation_pass_rate"] if is_on_replies else figure_of(gate)
    if figure is None:
        return FailedGate(gate_line(gate), [], 0)
    values = ((row, _value(figure, row)) for row in filter(gate.scope.covers, results))
    against = [(row, v) for row, v in values if v is not None and _counts_against(gate, figure, v)]
    worst: dict[str, tuple[Result, float]] = {}
    for row, value in sorted(against, key=lambda pair: -figure.harm(pair[1])):
        worst.setdefault(row.case_id, (row, value))
    shown = [WorstTurn(row, _finding(figure, row, value)) for row, value in islice(worst.values(), MAX_CASES)]
    return FailedGate(gate_line(gate), shown, len(worst), figure.column == _OUTCOMES)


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


def _counts_against(gate: Gate, figure: Figure, value: float) -> bool:
    """Whether one turn is past the limit. For a limit on a change or a sum, whether it is imperfect."""
    if gate.kind == "regression" or figure.statistic == "sum":
        return value < 1 if figure.higher_is_better else value > 0
    return gate_status(value, gate.threshold, gate.direction) == "failed"


def _finding(figure: Figure, row: Result, value: float) -> str:
    if row.error:
        return "void: the simulated caller's fault" if row.error.type == Kind.CALLER else row.error.message
    checked = {
        _REPLIES: row.expectations,
        _OUTCOMES: row.conversation,
    }
    if (found := checked.get(figure.column)) and found.failed:
        named = [clip(found.label(place)) for place in found.failed]
        return ", ".join(named[:MAX_PLACES]) + ", …" * (len(named) > MAX_PLACES)
    return figure.metric.title if figure.source == "flag_rates" else show(value, figure.unit)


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


def conversation_of(row: Result) -> tuple[object, ...]:
    return row.case_id, row.variant, row.condition, row.repetition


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
