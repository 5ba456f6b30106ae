"""Whether a change between two runs is more than noise."""

from collections.abc import Iterable, Iterator

import pandas as pd

from voice_eval_pipeline.analysis.frame import QUANTILES, by_language, by_tag, observe
from voice_eval_pipeline.analysis.statistics import Paired, paired
from voice_eval_pipeline.metrics.figures import FIGURES, headlines_where
from voice_eval_pipeline.metrics.metric import Figure
from voice_eval_pipeline.records.comparison import Evidence
from voice_eval_pipeline.records.report import Difference, Verdict
from voice_eval_pipeline.suite.limits import FIGURE_BY_REGRESSION_KEY, Regression

Pairs = dict[str, tuple[pd.DataFrame, pd.DataFrame]]


def difference(first: pd.DataFrame, second: pd.DataFrame, figure: Figure) -> Difference:
    change = paired(observe(first, figure), observe(second, figure))
    return Difference(change.delta, change.interval, change.case_count)


def weigh(
    baseline: pd.DataFrame, candidate: pd.DataFrame, limits: Regression, figures: Iterable[Figure] = ()
) -> Evidence:
    """The suite and its languages are tested together, and the tags apart. By default, on every metric."""
    languages = _pairs(by_language(baseline), by_language(candidate))
    family = weigh_family({"": (baseline, candidate)} | languages, limits, figures)
    tags = weigh_family(_pairs(by_tag(baseline), by_tag(candidate)), limits, figures)
    return Evidence(family.pop(""), family, tags)


def weigh_family(
    pairs: Pairs, limits: Regression, figures: Iterable[Figure] = ()
) -> dict[str, dict[str, Difference]]:
    """Figures with a limit, headlines and raised flags get a verdict.

    Those with a limit share one allowance for false alarms and the rest another, so that watching more
    figures never blunts a gate. Each allows 2.5% on the side of "worse".
    """
    limited = {
        figure: limit
        for key, limit in limits.limits.items()
        if (figure := FIGURE_BY_REGRESSION_KEY[key]).statistic != "sum"
    }
    compared = list(figures) or [
        f for f in FIGURES.values() if f in limited or ((f.is_main or f.weights) and f.statistic != "sum")
    ]
    changes = {
        name: {figure: paired(observe(baseline, figure), observe(candidate, figure)) for figure in compared}
        for name, (baseline, candidate) in pairs.items()
    }
    measured = {f for found in changes.values() for f, change in found.items() if change.delta is not None}
    raised = {
        figure
        for figure in measured
        if figure.source == "flag_rates" and any(found[figure].delta for found in changes.values())
    }
    watched = {*headlines_where(measured.__contains__), *raised} - limited.keys()
    tests = {figure: len(group) * len(pairs) for group in (limited, watched) for figure in group}
    family: dict[str, dict[str, Difference]] = {name: {} for name in pairs}
    for name, found in changes.items():
        for figure, change in found.items():
            if figure in limited or change.delta is not None:
                entry = family[name][figure.name] = Difference(
                    change.delta, change.interval, change.case_count
                )
                if figure in tests:
                    entry.verdict = _verdict(change, figure, limited.get(figure), tests[figure])
    return family


def _verdict(change: Paired, figure: Figure, limit: float | None, tests: int) -> Verdict:
    if change.delta is None or not change.is_significant(tests):
        return "inconclusive"
    # A whole night can be a little slow, which no resampling of its cases would reveal.
    least = figure.metric.least_change * (change.first if figure.unit == "INR" else 1)
    harm = figure.harm(change.delta)
    if limit is None and figure.statistic in QUANTILES and change.interval:
        # A percentile rests on few turns and is the chief source of false alarms. Where nobody has asked
        # for a limit on it, even the near end of its interval must matter.
        harm = figure.harm(min(change.interval, key=abs))
    if harm > (least if limit is None else min(least, limit)):
        return "worse"
    return "better" if harm < -least else "inconclusive"


def _pairs(
    baseline: Iterator[tuple[str, pd.DataFrame]], candidate: Iterator[tuple[str, pd.DataFrame]]
) -> Pairs:
    before = dict(baseline)
    return {name: (before[name], rows) for name, rows in candidate if name in before}
