"""Whole conversations on the run page: their greetings and outcomes, and what the simulated caller did."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

from voice_eval_pipeline.faults import Kind
from voice_eval_pipeline.records.result import EndedBy, Result
from voice_eval_pipeline.reports.groups import UnmetGroup, case_and_turn, conversation_of, group_unmet

_ENDINGS: dict[EndedBy | None, str] = {
    "agent": "the agent hung up",
    "transfer": "transferred",
    "caller": "the caller left",
    "no_answer": "the caller had no answer",
    "max_turns": "reached max_turns",
    None: "did not complete",
}


@dataclass(frozen=True, slots=True)
class Conversations:
    # Those that completed and have a greeting or an outcome to meet, and those that met it.
    count: int
    held: int
    endings: dict[str, int]
    failed: list[UnmetGroup]
    unchecked: list[UnmetGroup]
    void_attempts: int
    void_cases: list[str]


def conversations_of(results: Sequence[Result]) -> Conversations:
    """Over every variant and line."""
    checked = [row.conversation for row in results if row.conversation]
    failed, unchecked = (
        [group for group in group_unmet(results, how) if group.is_of_conversation]
        for how in ("failed", "unchecked")
    )
    # Each of a conversation's rows repeats the errors of the earlier attempts.
    void: dict[object, list[str]] = {}
    for row in (row for row in results if row.attempt_errors):
        own = [
            case_and_turn(row, with_turn=False) for error in row.attempt_errors if error.type == Kind.CALLER
        ]
        void[conversation_of(row)] = max(own, void.get(conversation_of(row), []), key=len)
    void_cases = [case for cases in void.values() for case in cases]
    return Conversations(
        count=sum(found.held is not None for found in checked),
        held=sum(bool(found.held) for found in checked),
        endings=dict(Counter(_ENDINGS[found.ended_by] for found in checked).most_common()),
        failed=failed,
        unchecked=unchecked,
        void_attempts=len(void_cases),
        void_cases=[name for name, _ in Counter(void_cases).most_common()],
    )


def synthetic_turns(results: Sequence[Result]) -> Counter[str]:
    """By language, the completed turns that a synthetic voice spoke."""
    return Counter(
        row.language for row in results if row.caller and row.caller.synthetic_voice and not row.error
    )
