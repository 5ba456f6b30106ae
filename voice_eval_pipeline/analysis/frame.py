"""Results as a flat pandas frame, and each figure as observations drawn from it."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import TypeAlias

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from voice_eval_pipeline.metrics.figures import FLAGS, LATENCIES, QUALITIES
from voice_eval_pipeline.metrics.metric import Figure
from voice_eval_pipeline.records.result import CLEAN, ONLY_VARIANT, Edits, Result
from voice_eval_pipeline.records.tables import schema_of, to_table

Floats: TypeAlias = NDArray[np.float64]

QUANTILES = {"p50": 0.5, "p95": 0.95}
_BY_METRIC = {
    name: pa.struct((metric.name, pa.float64()) for metric in metrics)
    for name, metrics in (("quality", QUALITIES), ("latency_ms", LATENCIES))
}
# Of `case_records`: a column for each field of a row, and within those, one for each metric.
RESULT_SCHEMA = pa.schema((each.name, _BY_METRIC.get(each.name, each.type)) for each in schema_of(Result))
# What a row without `flags_checked` was checked for.
_FIRST_FLAGS = (
    *("transcript_wrong_script", "transcript_overdue"),
    *("reply_wrong_script", "reply_truncated", "reply_silent", "reply_clipped"),
)


def frame_of(results: pa.Table | Iterable[Result]) -> pd.DataFrame:
    """One row a turn. Every measurement is a float, and NaN where there is none."""
    table = results if isinstance(results, pa.Table) else to_table(results, RESULT_SCHEMA)
    flat = table.flatten().flatten()
    columns = {name: flat[name] for name in ("case_id", "language", "tags")}
    columns |= {
        "variant": flat["variant"].fill_null(ONLY_VARIANT),
        "condition": flat["condition"].fill_null(CLEAN),
    }
    numbers = {
        name: flat[name] for name in flat.column_names if name.startswith((*_BY_METRIC, "breakdown_ms"))
    }
    passed, expected = pc.equal(flat["status"], "passed"), flat["entities.expected"]
    found = pc.subtract(expected, pc.list_value_length(flat["entities.missed"]))
    numbers |= {
        "passed": passed,
        "cost": flat["cost.total_inr"],
        "usage_exact": flat["cost.llm_usage_exact"],
        "entities.expected": expected,
        "entities.found": pc.if_else(pc.greater(expected, 0), found, None),
    }
    for edits in (f"edits.{name}" for name in Edits.__struct_fields__):
        counts = [flat[f"{edits}.{kind}"] for kind in ("substitutions", "deletions", "insertions")]
        numbers[f"{edits}.errors"] = pc.add(pc.add(counts[0], counts[1]), counts[2])
        numbers[f"{edits}.reference_length"] = flat[f"{edits}.reference_length"]
    unlisted = pc.and_(passed, flat["flags_checked"].is_null()).to_numpy()
    for flag in FLAGS:
        checked = _lists_with(flat["flags_checked"], flag.name) | (unlisted & (flag.name in _FIRST_FLAGS))
        numbers[f"flags.{flag.name}"] = pa.array(_lists_with(flat["flags"], flag.name), mask=~checked)
    frame: pd.DataFrame = pa.table(
        columns | {k: v.cast(pa.float64()) for k, v in numbers.items()}
    ).to_pandas()
    return frame


def _lists_with(lists: pa.ChunkedArray, item: str) -> NDArray[np.bool_]:
    whole, has = lists.combine_chunks(), np.zeros(len(lists), bool)
    has[whole.value_parent_indices().filter(pc.equal(whole.flatten(), item)).to_numpy()] = True
    return has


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
    """The values that a figure is computed from. `frame` must have been through `with_case_numbers`."""
    cases = frame["case"].to_numpy()
    values: Floats = frame[figure.column].to_numpy()
    seen = ~np.isnan(values)
    cases, values = cases[seen], values[seen]
    if figure.statistic == "every":
        least = pd.Series(values).groupby(cases).min()
        cases, values = least.index.to_numpy(), np.asarray(least, np.float64)
    weights = frame[figure.weights].to_numpy()[seen] if figure.weights else np.ones(len(values))
    return Observations(cases, values, weights, QUANTILES.get(figure.statistic))
