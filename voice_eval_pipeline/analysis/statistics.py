"""How much of a figure is noise, by a seeded bootstrap over cases: repetitions of a case are not independent.

Intervals are percentile intervals, widened for few cases as in Hesterberg (2015), "What Teachers Should Know
About the Bootstrap". A paired difference resamples the same cases on both sides.
"""

import math
from dataclasses import dataclass
from functools import lru_cache
from statistics import NormalDist

import numpy as np
from numpy.typing import NDArray

from voice_eval_pipeline.analysis.frame import QUANTILES, Floats, Observations
from voice_eval_pipeline.audio.speech_spans import STEP_MS
from voice_eval_pipeline.metrics.metric import Figure, Latency, Metric
from voice_eval_pipeline.records.recordings import Estimate
from voice_eval_pipeline.records.report import Interval

SEED = 20260101
RESAMPLES = 1000
ALPHA = 0.05
MIN_CASES = 5
# Past this many, cases are resampled in random blocks. They are independent, so the spread is the same.
MAX_BLOCKS = 200
# A resampled quantile is looked for among this many order statistics around the observed one.
MAX_CANDIDATES = 200

# The times that a tally counts. Speech is timed in whole steps, so nothing is lost up to 4 s.
TIMES_MS = np.concatenate([np.arange(0, 4000, STEP_MS), np.arange(4000, 60_001, 20)]).astype(np.float64)
_NORMAL = NormalDist()


@dataclass(frozen=True, slots=True)
class Paired:
    """The second side minus the first, over the cases that both measured."""

    delta: float | None
    case_count: int
    interval: Interval | None = None
    standard_error: float = 0.0
    # The first side's own value.
    first: float = 0.0

    def is_significant(self, tests: int) -> bool:
        """At ALPHA over that many tests together (Bonferroni)."""
        if not self.delta or self.interval is None or self.interval[0] <= 0 <= self.interval[1]:
            return False
        return abs(self.delta) > _critical(1 - ALPHA / (2 * tests), self.case_count) * self.standard_error


def distinct_cases(cases: NDArray[np.int64]) -> NDArray[np.int64]:
    """In order. Cases are numbered from 0, so counting them is quicker than sorting."""
    return np.flatnonzero(np.bincount(cases))


def interval(observations: Observations) -> Interval | None:
    cases = distinct_cases(observations.cases)
    return _interval(_resampled(observations, cases), len(cases)) if len(cases) >= MIN_CASES else None


def proportion_interval(observations: Observations) -> Interval | None:
    """Where all turns agree the bootstrap sees no spread, so the exact binomial bound over cases is used."""
    found = interval(observations)
    if found not in ((0, 0), (1, 1)):
        return found
    bound = round((ALPHA / 2) ** (1 / len(distinct_cases(observations.cases))), 6)
    return (bound, 1.0) if found == (1, 1) else (0.0, round(1 - bound, 6))


def paired(first: Observations, second: Observations) -> Paired:
    if not (len(first.cases) and len(second.cases)):
        return Paired(None, 0)
    cases = np.intersect1d(first.cases, second.cases)
    first, second = first.among(cases), second.among(cases)
    before, after = first.estimate, second.estimate
    if before is None or after is None:
        return Paired(None, 0)
    delta = round(after - before, 6)
    if len(cases) < MIN_CASES:
        return Paired(delta, len(cases))
    deltas = _resampled(second, cases) - _resampled(first, cases)
    return Paired(delta, len(cases), _interval(deltas, len(cases)), float(deltas.std()), before)


def _interval(estimates: Floats, cases: int) -> Interval:
    tail = _NORMAL.cdf(-_critical(1 - ALPHA / 2, cases))
    low, high = np.quantile(estimates, [tail, 1 - tail])
    return round(float(low), 6), round(float(high), 6)


def _critical(probability: float, cases: int) -> float:
    """Student's t by its Cornish-Fisher series, times the bootstrap's own correction for few cases."""
    z, freedom = _NORMAL.inv_cdf(probability), cases - 1
    terms = (
        (z**3 + z) / 4,
        (5 * z**5 + 16 * z**3 + 3 * z) / 96,
        (3 * z**7 + 19 * z**5 + 17 * z**3 - 15 * z) / 384,
        (79 * z**9 + 776 * z**7 + 1482 * z**5 - 1920 * z**3 - 945 * z) / 92160,
    )
    t = z + sum(term / freedom**power for power, term in enumerate(terms, start=1))
    return float(t * math.sqrt(cases / freedom))


@lru_cache(maxsize=16)
def _draws(blocks: int) -> Floats:
    """How often each resample picks each block."""
    return (
        np.random.default_rng(SEED).multinomial(blocks, np.full(blocks, 1 / blocks), RESAMPLES).astype(float)
    )


@lru_cache(maxsize=4)
def _blocks(cases: int) -> NDArray[np.int64]:
    """The block of each case."""
    return np.random.default_rng(SEED).permutation(cases) % MAX_BLOCKS


def _resampled(observations: Observations, cases: NDArray[np.int64]) -> Floats:
    blocks = min(len(cases), MAX_BLOCKS)
    block, draws = _blocks(len(cases))[np.searchsorted(cases, observations.cases)], _draws(blocks)
    totals = draws @ np.bincount(block, observations.weights, blocks)
    if observations.quantile is None:
        sums = draws @ np.bincount(block, observations.values, blocks)
        return np.where(totals > 0, sums / np.maximum(totals, 1), sums > 0)

    candidates = _candidates(observations, len(cases))
    counts = np.zeros((blocks, len(candidates)))
    np.add.at(counts, (block, np.searchsorted(candidates, observations.values)), observations.weights)
    at_or_below = draws @ counts.cumsum(axis=1)
    rank = (totals - 1) * observations.quantile
    below, above = (
        candidates[(at_or_below > r[:, None]).argmax(axis=1)] for r in (np.floor(rank), np.ceil(rank))
    )
    quantiles: Floats = below + (above - below) * (rank - np.floor(rank))
    return quantiles


def _candidates(observations: Observations, cases: int) -> Floats:
    """All distinct values if few; else a grid over five standard errors each way, and the largest."""
    values, quantile = np.unique(observations.values), observations.quantile or 0.5
    if len(values) <= MAX_CANDIDATES:
        return values
    reach = 5 * math.sqrt(quantile * (1 - quantile) / cases)
    levels = np.linspace(max(0, quantile - reach), min(1, quantile + reach), MAX_CANDIDATES)
    ranks = np.rint(levels * (observations.weights.sum() - 1))
    return np.unique(np.append(at_ranks(observations, ranks), values[-1]))


def at_ranks(observations: Observations, ranks: Floats) -> Floats:
    """The values at these places in order, from 0, where each stands as many times as its weight."""
    order = np.argsort(observations.values)
    return observations.values[order][np.searchsorted(observations.weights[order].cumsum(), ranks, "right")]


class Tally:
    """How often each value of one metric was seen, in each of the blocks of calls that are resampled.

    Values are counted and not kept, so its memory does not grow with the number of calls.
    """

    def __init__(self, metric: Metric) -> None:
        self._values: Floats = TIMES_MS if isinstance(metric, Latency) else np.array([0.0, 1.0])
        self._counts = np.zeros((MAX_BLOCKS, len(self._values)), np.uint32)

    def add(self, call_number: int, value: float) -> None:
        self._counts[call_number % MAX_BLOCKS, np.abs(self._values - value).argmin()] += 1

    def estimate(self, figure: Figure) -> Estimate:
        blocks, steps = np.nonzero(self._counts)
        values: Floats = self._values[steps]
        counts: Floats = self._counts[blocks, steps].astype(np.float64)
        if not (total := int(counts.sum())):
            return Estimate(None, None, 0)
        if (quantile := QUANTILES.get(figure.statistic)) is None:
            raised = Observations(blocks, np.where(steps, counts, 0), counts)
            return Estimate(round(raised.estimate or 0, 6), proportion_interval(raised), total)
        timed = Observations(blocks, values, counts, quantile)
        rank = quantile * (total - 1)
        below, above = at_ranks(timed, np.array([np.floor(rank), np.ceil(rank)]))
        return Estimate(round(float(below + (above - below) * (rank % 1)), 3), interval(timed), total)
