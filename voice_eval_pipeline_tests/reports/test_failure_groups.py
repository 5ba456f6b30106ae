"""Which failed turns a verdict counts together."""

from voice_eval_pipeline.records.result import TurnError
from voice_eval_pipeline.reports.groups import group_failures
from voice_eval_pipeline_tests.reports.samples import failed_turn


def groups(*messages):
    turns = [failed_turn(f"c{n}", TurnError("ProtocolError", message)) for n, message in enumerate(messages)]
    return [(group.turns, group.message) for group in group_failures(turns)]


def test_errors_of_one_type_are_counted_by_their_cause():
    assert groups("is not JSON", "has no text", "has no text") == [(2, "has no text"), (1, "is not JSON")]


def test_turns_that_a_fault_left_out_are_counted_with_it():
    assert groups("not attempted: refused", "refused", "not reached: refused") == [(3, "refused")]


def test_a_number_makes_no_new_cause():
    assert groups("queued 301.5 s", "queued 1,200.5 s") == [(2, "queued 301.5 s")]
