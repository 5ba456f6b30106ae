"""Results as a flat pandas frame, and each figure as observations drawn from it."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import TypeAlias

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from voice_eval_pipeline.metrics.figures import FLAGS, Figure
from voice_eval_pipeline.records.result import Edits

Floats: TypeAlias = NDArray[np.float64]

QUANTILES = {"p50": 0.5, "p95": 0.95}
_NUMBERS = ("quality", "latency_ms", "breakdown_ms")


def frame_of(results: pa.Table) -> pd.DataFrame:
    """One row a turn. Every measurement is a float, and NaN where there is none."""
    flat = results.flatten().flatten()
    columns = {name: flat[name] for name in ("case_id", "language", "tags", "variant", "condition")}
    numbers = {name: flat[name] for name in flat.column_names if name.startswith(_NUMBERS)}
    numbers |= {
        "passed": pc.equal(flat["status"], "passed"),
        "cost": flat["cost.total_inr"],
        "usage_exact": flat["cost.llm_usage_exact"],
        "entity_recall.of": flat["entities.expected"],
        "entity_recall.count": pc.subtract(
            flat["entities.expected"], pc.list_value_length(flat["entities.missed"])
        ),
    }
    for name in Edits.__struct_fields__:
        counts = [flat[f"edits.{name}.{kind}"] for kind in ("substitutions", "deletions", "insertions")]
        numbers[f"{name}.count"] = pc.add(pc.add(counts[0], counts[1]), counts[2])
        numbers[f"{name}.of"] = flat[f"edits.{name}.reference_length"]
    frame: pd.DataFrame = pa.table(
        columns | {k: v.cast(pa.float64()) for k, v in numbers.items()}
    ).to_pandas()
    raised = flat["flags"].to_pylist()
    flags = {flag: np.array([flag in each for each in raised], np.float64) for flag in FLAGS}
    return frame.assign(**flags).copy()


def by_language(frame: pd.DataFrame) -> Iterator[tuple[str, pd.DataFrame]]:
    return ((str(language), rows) for language, rows in frame.groupby("language", sort=True))


def by_tag(frame: pd.DataFrame) -> Iterator[tuple[str, pd.DataFrame]]:
    tags = frame["tags"].explode().dropna()
    return ((str(tag), frame.loc[rows.index]) for tag, rows in tags.groupby(tags, sort=True))


def combination(frame: pd.DataFrame, variant: str, condition: str) -> pd.DataFrame:
    chosen = (frame["variant"] == variant) & (frame["condition"] == condition)
    return frame if chosen.all() else frame[chosen]


@dataclass(frozen=True, slots=True)
class Observations:
    """A figure is the sum of `values` over the sum of `weights`, or else a `quantile` of `values`."""

    cases: NDArray[np.int64]
    values: Floats
    weights: Floats
    quantile: float | None = None

    @property
    def estimate(self) -> float | None:
        if not len(self.values):
            return None
        if self.quantile is not None:
            return float(np.quantile(self.values, self.quantile))
        total = self.weights.sum()
        # As for one turn: errors against no reference at all score 1.
        return float(self.values.sum() / total) if total else float(self.values.any())

    def among(self, cases: NDArray[np.int64]) -> "Observations":
        kept = np.isin(self.cases, cases)
        return Observations(self.cases[kept], self.values[kept], self.weights[kept], self.quantile)


def with_case_numbers(*frames: pd.DataFrame) -> list[pd.DataFrame]:
    """Numbers each case alike in every frame, and whatever the order of the rows."""
    ids = pd.Index(pd.concat([frame["case_id"] for frame in frames]).unique()).sort_values()
    return [frame.assign(case=ids.get_indexer(pd.Index(frame["case_id"]))) for frame in frames]


def observe(frame: pd.DataFrame, figure: Figure) -> Observations:
    """`frame` has case numbers."""
    weights = np.ones(len(frame))
    if figure.source == "corpus":
        values, weights = (frame[f"{figure.metric}.{part}"].to_numpy() for part in ("count", "of"))
        if figure.metric == "entity_recall":
            values = np.where(weights > 0, values, np.nan)
    elif figure.source == "flag_rates":
        values = np.where(frame["passed"], frame[figure.metric], np.nan)
    elif figure.source == "cohort":
        values = frame["passed" if figure.metric == "success_rate" else "cost"].to_numpy()
    else:
        values = frame[f"{figure.source}.{figure.metric}"].to_numpy()
    seen = ~np.isnan(values)
    return Observations(
        frame["case"].to_numpy()[seen], values[seen], weights[seen], QUANTILES.get(figure.statistic)
    )
