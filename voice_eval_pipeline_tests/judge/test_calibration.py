import pytest

from voice_eval_pipeline.errors import InvalidInput
from voice_eval_pipeline.judge.intent_entity import Agreement, Confusion, agreement

HEADER = ["ground_truth", "asr_output", "impact"]


def test_kappa_on_a_table_worked_by_hand():
    pairs = [(True, True)] * 20 + [(True, False)] * 5 + [(False, True)] * 10 + [(False, False)] * 15
    # Observed 0.7; by chance 0.5 × 0.6 + 0.5 × 0.4 = 0.5.
    assert agreement(*zip(*pairs, strict=True)) == Agreement(0.7, 0.4, Confusion(20, 15, 10, 5))


def test_kappa_is_undefined_without_variation_or_rows():
    assert agreement([True, True], [True, True]) == Agreement(1, None, Confusion(2, 0, 0, 0))
    assert agreement([], []) == Agreement(None, None, Confusion(0, 0, 0, 0))


def test_the_judge_and_both_baselines_are_scored_on_the_same_rows(judge):
    rows = [("a b c d", "fine b c d", "0"), ("a", "fine", "1.0"), ("a", "lost", "2")]
    judge.write([*rows, ("a", "garbled", "2"), ("a", "lost", "")], HEADER)
    judge(None, "--label-column", "impact", "--preserved-label", "0", "--preserved-label", "1")
    calibration = judge.summary["calibration"]
    assert (calibration["labelled_samples"], calibration["compared_samples"]) == (4, 3)
    raters = [calibration[name] for name in ("judge", "majority_baseline", "wer_baseline")]
    assert [(rater["agreement"], rater["kappa"]) for rater in raters] == [(1, 1), (2 / 3, 0), (2 / 3, 0.4)]


def test_labels_are_never_shown_to_the_judge(judge, server):
    judge.write([("a", "fine", "Yes"), ("a", "lost", "FALSE")], HEADER)
    judge(None, "--label-column", "impact")
    assert judge.summary["calibration"]["judge"]["kappa"] == 1
    assert not any(b"FALSE" in request.body for request in server.requests)


@pytest.mark.parametrize(
    ("label", "options", "message"),
    [
        ("2", [], "line 2: the label is neither"),
        ("", [], "is empty"),
        ("2", ["--preserved-label", "ok"], "no row"),
    ],
)
def test_labels_that_cannot_be_read_are_refused_before_any_call(judge, server, label, options, message):
    judge.write([("a", "fine", label)], HEADER)
    with pytest.raises(InvalidInput, match=message):
        judge(None, "--label-column", "impact", *options)
    assert server.requests == []
