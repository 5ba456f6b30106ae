import pyarrow as pa
import pytest
from msgspec.structs import replace

from voice_eval_pipeline.analysis.aggregates import assess_instrument
from voice_eval_pipeline.analysis.frame import frame_of, with_case_numbers
from voice_eval_pipeline.analysis.regression import weigh, weigh_combinations
from voice_eval_pipeline.records.report import Scope
from voice_eval_pipeline.suite.limits import Regression
from voice_eval_pipeline_tests.reports.samples import turn


def evidence(before, after, **limits):
    return weigh(*with_case_numbers(frame_of(before), frame_of(after)), Regression(**limits))


def night(wers):
    return [turn(f"c{n}", quality={"normalized_wer": wer}) for n, wer in enumerate(wers)]


@pytest.mark.parametrize(("risen", "verdict"), [(6, "inconclusive"), (12, "worse")])
def test_a_change_must_stand_out_among_all_that_were_tested(risen, verdict):
    change = evidence(night([0] * 40), night([0.5] * risen + [0] * (40 - risen))).suite["normalized_wer"]
    # Tested alone, even the smaller rise would count.
    assert change.interval[0] > 0 and change.delta > 0.02
    assert change.verdict == verdict


def test_all_variants_share_one_allowance_for_false_alarms():
    def verdict(variants):
        sides = night([0] * 40), night([0.5] * 9 + [0] * 31)
        frames = with_case_numbers(
            *(frame_of(replace(row, variant=v) for row in rows for v in variants) for rows in sides)
        )
        return weigh_combinations(*frames, map(Scope, variants), Regression())[Scope("a")][
            "normalized_wer"
        ].verdict

    assert (verdict("a"), verdict("abcdefghij")) == ("worse", "inconclusive")


@pytest.mark.parametrize(("slower_ms", "verdict"), [(200, "inconclusive"), (300, "worse"), (-300, "better")])
def test_a_headline_without_a_limit_is_held_to_its_least_change(slower_ms, verdict):
    before, after = ([turn(f"c{n}", wait=1200 + n + more) for n in range(30)] for more in (0, slower_ms))
    assert evidence(before, after).suite["speech_end_to_audible_p95_ms"].verdict == verdict


@pytest.mark.parametrize(
    ("lag", "pacing", "trustworthy"),
    [
        ([50] * 20, [50] * 20, True),
        ([1] * 39 + [900], [1] * 40, True),
        ([51] * 20, [1] * 20, False),
        ([1] * 20, [51] * 20, False),
    ],
)
def test_timings_are_trusted_only_while_the_instrument_keeps_up(lag, pacing, trustworthy):
    assert (
        assess_instrument(pa.table({"loop_lag_ms": lag, "pacing_error_ms": pacing})).trustworthy
        is trustworthy
    )
