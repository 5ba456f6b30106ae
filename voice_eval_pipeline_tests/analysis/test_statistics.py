import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from voice_eval_pipeline.analysis.aggregates import summarize
from voice_eval_pipeline.analysis.frame import Observations
from voice_eval_pipeline.analysis.statistics import interval, paired, proportion_interval


def observed(values, repetitions=1, quantile=None):
    cases = np.repeat(np.arange(len(values)), repetitions)
    return Observations(
        cases, np.repeat(np.asarray(values, float), repetitions), np.ones(len(cases)), quantile
    )


@given(st.lists(st.floats(0, 1e6), min_size=1, max_size=60), st.integers(0, 3))
def test_percentiles_agree_with_numpy_and_pass_over_missing_values(values, missing):
    summary = summarize(np.array(values + [np.nan] * missing))
    expected = [np.mean(values), *np.percentile(values, [50, 95])]
    assert [summary.mean, summary.p50, summary.p95] == pytest.approx(expected, abs=1e-6)
    assert (summary.sample_count, summary.p95_too_few_samples) == (len(values), len(values) < 20)


def test_percentiles_are_interpolated():
    assert summarize(np.array([100.0, 200.0])).p95 == 195


def test_repeating_a_case_does_not_narrow_an_interval():
    values = np.random.default_rng(1).normal(size=30)
    assert interval(observed(values, repetitions=10)) == interval(observed(values))


@pytest.mark.parametrize("cases", [8, 40, 1000])
def test_the_interval_of_a_mean_covers_the_truth_about_95_times_in_100(cases):
    samples = np.random.default_rng(2).normal(size=(300, cases))
    covered = [low <= 0 <= high for low, high in (interval(observed(values)) for values in samples)]
    assert 0.91 <= np.mean(covered) <= 0.985


def test_the_interval_of_a_p95_covers_the_truth():
    samples = np.random.default_rng(3).uniform(size=(150, 300))
    covered = [low <= 0.95 <= high for low, high in (interval(observed(v, quantile=0.95)) for v in samples)]
    assert np.mean(covered) >= 0.9


def test_four_cases_give_no_interval():
    assert interval(observed([1, 2, 3, 4], repetitions=50)) is None


def test_a_perfect_success_rate_still_has_a_lower_bound():
    assert proportion_interval(observed([1] * 20)) == (pytest.approx(0.8316, abs=1e-4), 1)


def test_pairing_finds_a_small_shift_among_very_different_cases():
    random = np.random.default_rng(4)
    before = random.normal(0, 100, 30)
    change = paired(observed(before), observed(before + random.normal(1, 0.5, 30)))
    assert change.is_significant(tests=18)
    assert 0.5 < change.interval[0] < 1 < change.interval[1] < 1.5
