"""Results as a flat pandas frame, and each figure as observations drawn from it."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any, Self, TypeAlias

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from voice_eval_pipeline.faults import Kind
from voice_eval_pipeline.metrics.figures import FLAGS, LATENCIES, QUALITIES, WAITS
from voice_eval_pipeline.metrics.metric import Figure
from voice_eval_pipeline.records.report import Scope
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
# How late the measuring process may run in a turn: a fifth of the turn's wait, but within these bounds.
# The upper one is the least change of a latency that a comparison counts.
LATENESS_SHARE, MIN_ALLOWED_LATENESS_MS, MAX_ALLOWED_LATENESS_MS = 0.2, 100.0, 250.0
DEFAULT_WAIT_LIMIT_MS = WAITS[0].metric.gate or 0.0
# What a row without `flags_checked` was checked for.
_FIRST_FLAGS = (
    *("transcript_wrong_script", "transcript_overdue"),
    *("reply_wrong_script", "reply_truncated", "reply_silent", "reply_clipped"),
)


def frame_of(results: Iterable[Result]) -> pd.DataFrame:
    """One row a turn. Every measurement is a float, and NaN where there is none or its timing is spoilt."""
    table = to_table(results, RESULT_SCHEMA)
    return frame_of_tables([table], len(table))


def frame_of_tables(tables: Iterable[pa.Table], count: int) -> pd.DataFrame:
    """The same from tables with `count` results in all. They are much larger, so one is held at a time."""
    labels, matrix, start = [], None, 0
    for table in tables:
        own_labels, numbers = _flattened(table)
        labels.append(own_labels)
        matrix = np.empty((len(numbers), count)) if matrix is None else matrix
        for column, values in zip(matrix, numbers.values(), strict=True):
            column[start : start + len(table)] = values
        start += len(table)
    assert matrix is not None
    measured = pd.DataFrame(matrix.T, columns=list(numbers), copy=False)
    return pd.concat([pa.concat_tables(labels).to_pandas(), measured], axis=1)


def _flattened(table: pa.Table) -> tuple[pa.Table, dict[str, Floats]]:
    """What tells its rows apart, and their measurements by column."""
    flat = table.flatten().flatten()
    columns = {name: flat[name] for name in ("case_id", "language", "tags")}
    columns |= {
        "variant": flat["variant"].fill_null(ONLY_VARIANT),
        "condition": flat["condition"].fill_null(CLEAN),
    }
    numbers = {
        name: flat[name] for name in flat.column_names if name.startswith((*_BY_METRIC, "breakdown_ms"))
    }
    if (spoilt := _spoilt(table)).any():
        timed = (name for name in numbers if name.startswith(("latency_ms", "breakdown_ms")))
        numbers |= {name: pc.if_else(spoilt, None, numbers[name]) for name in timed}
    passed, expected = pc.equal(flat["status"], "passed"), flat["entities.expected"]
    found = pc.subtract(expected, pc.list_value_length(flat["entities.missed"]))
    numbers |= {
        # An attempt that the simulated caller spoilt is neither the agent's success nor its failure.
        "passed": pc.if_else(pc.equal(flat["error.type"], Kind.CALLER.value).fill_null(False), None, passed),
        "spoilt": pa.array(spoilt),
        "cost": flat["cost.total_inr"],
        "usage_exact": flat["cost.llm_usage_exact"],
        "entities.expected": expected,
        "entities.found": pc.if_else(pc.greater(expected, 0), found, None),
    }
    for edits in (f"edits.{name}" for name in Edits.__struct_fields__):
        counts = [flat[f"{edits}.{kind}"] for kind in ("substitutions", "deletions", "insertions")]
        numbers[f"{edits}.errors"] = pc.add(pc.add(counts[0], counts[1]), counts[2])
        numbers[f"{edits}.reference_length"] = flat[f"{edits}.reference_length"]
    floats = {name: np.asarray(values.cast(pa.float64())) for name, values in numbers.items()}
    unlisted = pc.and_(passed, flat["flags_checked"].is_null()).to_numpy()
    for flag, raised, checked in zip(
        FLAGS, _listed(flat["flags"]), _listed(flat["flags_checked"]), strict=True
    ):
        floats[f"flags.{flag.name}"] = np.where(
            checked | (unlisted & (flag.name in _FIRST_FLAGS)), raised, np.nan
        )
    return pa.table(columns), floats


def is_spoilt(lateness_ms: float | None, latencies: Mapping[str, float | None] | None) -> bool:
    """Whether the measuring process ran so late in a turn that its latencies cannot be believed."""
    if not lateness_ms or lateness_ms <= MIN_ALLOWED_LATENESS_MS or not latencies:
        return False
    measured = {name: ms for name, ms in latencies.items() if ms is not None}
    waits = (measured[wait.metric.name] for wait in WAITS[:2] if wait.metric.name in measured)
    wait = next(waits, max(measured.values(), default=None))
    if wait is None:
        return False
    allowed = wait * LATENESS_SHARE
    # Leaving out a wait that is too long even without the lateness would hide the slowest turns.
    if wait - lateness_ms <= DEFAULT_WAIT_LIMIT_MS:
        allowed = min(allowed, MAX_ALLOWED_LATENESS_MS)
    return lateness_ms > allowed


def _spoilt(table: pa.Table) -> NDArray[np.bool_]:
    lateness, spoilt = table["lateness_ms"].fill_null(0).to_numpy(), np.zeros(len(table), bool)
    for place in np.flatnonzero(lateness > MIN_ALLOWED_LATENESS_MS):
        spoilt[place] = is_spoilt(lateness[place], table["latency_ms"][int(place)].as_py())
    return spoilt


def _listed(lists: pa.ChunkedArray) -> NDArray[np.bool_]:
    """For each flag, whether each of the lists names it."""
    whole, names = lists.combine_chunks(), pa.array([flag.name for flag in FLAGS])
    # The last row takes any name that this release does not know.
    has = np.zeros((len(FLAGS) + 1, len(lists)), bool)
    flags = pc.index_in(whole.flatten(), names).fill_null(len(FLAGS))
    has[flags.to_numpy(), whole.value_parent_indices().to_numpy()] = True
    return has[:-1]


def by_language(frame: pd.DataFrame) -> Iterator[tuple[str, pd.DataFrame]]:
    return ((str(language), rows) for language, rows in frame.groupby("language", sort=True))


def by_tag(frame: pd.DataFrame) -> Iterator[tuple[str, pd.DataFrame]]:
    tags = frame["tags"].explode().dropna()
    return ((str(tag), frame.loc[rows.index]) for tag, rows in tags.groupby(tags, sort=True))


def combination(frame: pd.DataFrame, scope: Scope) -> pd.DataFrame:
    chosen = (frame["variant"] == scope.variant) & (frame["condition"] == scope.condition)
    return frame if chosen.all() else frame[chosen]


@dataclass(frozen=True, slots=True)
class Columns:
    """A frame's numbers, or those of some of its rows. They are quicker to reach than in the frame itself."""

    whole: dict[str, NDArray[Any]]
    places: NDArray[np.int64] | None = None

    @classmethod
    def of(cls, frame: pd.DataFrame) -> Self:
        return cls({str(name): each.to_numpy() for name, each in frame.items() if each.dtype.kind in "fi"})

    def __getitem__(self, name: str) -> NDArray[Any]:
        return self.whole[name] if self.places is None else self.whole[name][self.places]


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
    numbers = (pd.Series(ids.get_indexer(pd.Index(f["case_id"])), f.index, name="case") for f in frames)
    return [pd.concat(both, axis=1) for both in zip(frames, numbers, strict=True)]


def observe(frame: pd.DataFrame | Columns, figure: Figure) -> Observations:
    """The values that a figure is computed from. `frame` must have been through `with_case_numbers`."""
    cases = np.asarray(frame["case"])
    values: Floats = np.asarray(frame[figure.column])
    seen = ~np.isnan(values)
    cases, values = cases[seen], values[seen]
    if figure.statistic == "every":
        least = pd.Series(values).groupby(cases).min()
        cases, values = least.index.to_numpy(), np.asarray(least, np.float64)
    weights = np.asarray(frame[figure.weights])[seen] if figure.weights else np.ones(len(values))
    return Observations(cases, values, weights, QUANTILES.get(figure.statistic))
