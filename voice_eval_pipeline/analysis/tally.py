"""Figures over any number of calls in fixed memory: values are counted, not kept."""

import numpy as np

from voice_eval_pipeline.analysis.frame import QUANTILES, Floats, Observations
from voice_eval_pipeline.analysis.statistics import MAX_BLOCKS, at_ranks, interval, proportion_interval
from voice_eval_pipeline.audio.speech_spans import STEP_MS
from voice_eval_pipeline.metrics.metric import Figure, Latency, Metric
from voice_eval_pipeline.records.recordings import Estimate

LONGEST_MS = 60_000


class Tally:
    """How often each value of one metric was seen, in each of the blocks of calls that are resampled."""

    def __init__(self, metric: Metric) -> None:
        # Speech is timed in whole steps, so nothing is lost.
        self._step, most = (STEP_MS, LONGEST_MS) if isinstance(metric, Latency) else (1, 1)
        self._counts = np.zeros((MAX_BLOCKS, most // self._step + 1), np.uint32)

    def add(self, call_number: int, value: float) -> None:
        self._counts[call_number % MAX_BLOCKS, min(round(value / self._step), self._counts.shape[1] - 1)] += 1

    def estimate(self, figure: Figure) -> Estimate:
        blocks, steps = np.nonzero(self._counts)
        values: Floats = (steps * self._step).astype(np.float64)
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
