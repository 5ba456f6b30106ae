"""Whether a change between two runs is more than noise."""

from collections.abc import Iterable, Iterator

import pandas as pd

from voice_eval_pipeline.analysis.frame import by_language, by_tag, observe
from voice_eval_pipeline.analysis.statistics import Paired, paired
from voice_eval_pipeline.metrics.figures import FIGURES, Figure
from voice_eval_pipeline.records.comparison import Evidence
from voice_eval_pipeline.records.report import Difference, Verdict
from voice_eval_pipeline.suite.limits import Regression

# The figures that get a verdict, and the key of the regression limit that `worse` must pass.
PRIMARY = {
    "normalized_wer": "max_normalized_wer_increase",
    "eos_to_first_audio_p95_ms": "max_eos_to_first_audio_p95_increase_ms",
    "success_rate": "max_success_rate_drop",
}
COMPARED = tuple(
    figure
    for figure in FIGURES.values()
    if figure.statistic == ("p95" if figure.source == "latency_ms" else "mean")
    and figure.name != "estimated_cost_inr"
    and figure.source != "flag_rates"
)

Pairs = dict[str, tuple[pd.DataFrame, pd.DataFrame]]


def difference(first: pd.DataFrame, second: pd.DataFrame, figure: Figure) -> Difference:
    change = paired(observe(first, figure), observe(second, figure))
    return Difference(change.delta, change.interval, change.case_count)


def weigh(
    baseline: pd.DataFrame, candidate: pd.DataFrame, limits: Regression, figures: Iterable[Figure] = COMPARED
) -> Evidence:
    """The suite and its languages are one family of tests, and the tags another."""
    languages = _pairs(by_language(baseline), by_language(candidate))
    family = weigh_family({"": (baseline, candidate)} | languages, limits, figures)
    tags = weigh_family(_pairs(by_tag(baseline), by_tag(candidate)), limits, figures)
    return Evidence(family.pop(""), family, tags)


def weigh_family(
    pairs: Pairs, limits: Regression, figures: Iterable[Figure] = COMPARED
) -> dict[str, dict[str, Difference]]:
    tests = len(PRIMARY) * len(pairs)
    family: dict[str, dict[str, Difference]] = {name: {} for name in pairs}
    for name, (baseline, candidate) in pairs.items():
        for figure in figures:
            change = paired(observe(baseline, figure), observe(candidate, figure))
            found = Difference(change.delta, change.interval, change.case_count)
            if figure.name in PRIMARY:
                found.verdict = _verdict(change, figure, getattr(limits, PRIMARY[figure.name]) or 0, tests)
            if figure.name in PRIMARY or change.delta is not None:
                family[name][figure.name] = found
    return family


def _verdict(change: Paired, figure: Figure, limit: float, tests: int) -> Verdict:
    if change.delta is None or not change.is_significant(tests):
        return "inconclusive"
    harm = -change.delta if figure.higher_is_better else change.delta
    if harm < 0:
        return "better"
    # A whole night can be a little slow, which no resampling of its cases would reveal.
    return "worse" if harm > limit else "inconclusive"


def _pairs(
    baseline: Iterator[tuple[str, pd.DataFrame]], candidate: Iterator[tuple[str, pd.DataFrame]]
) -> Pairs:
    before = dict(baseline)
    return {name: (before[name], rows) for name, rows in candidate if name in before}
