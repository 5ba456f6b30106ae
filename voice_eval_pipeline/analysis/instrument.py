"""Whether the measuring process kept up well enough for its timings to be believed."""

import numpy as np
import pyarrow as pa

from voice_eval_pipeline.records.report import Instrument

COLUMNS = ["loop_lag_ms", "pacing_error_ms"]
# A fifth of the default regression limit on latency.
MAX_LATENESS_MS = 50.0


def assess_instrument(timings: pa.Table) -> Instrument | None:
    """From each turn's worst lag and worst pacing error. None when no turn ran on a clock."""
    lag, pacing = (timings[column].drop_null().to_numpy() for column in COLUMNS)
    if not len(lag):
        return None
    (lag_p95, lag_max), (pacing_p95, pacing_max) = (
        np.percentile(values if len(values) else [0], [95, 100]).round(3).tolist() for values in (lag, pacing)
    )
    return Instrument(lag_p95, lag_max, pacing_p95, pacing_max, max(lag_p95, pacing_p95) <= MAX_LATENESS_MS)
