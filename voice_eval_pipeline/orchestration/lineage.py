"""Which batch a Dagster run belongs to, and what was asked of that batch as a whole.

A backfill may be many runs, and a re-execution is a new run. All of them share one batch, so they share one
budget and none pays for a turn that another finished.
"""

import hashlib
from dataclasses import dataclass
from datetime import UTC, datetime

import dagster as dg

from voice_eval_pipeline.orchestration import tags


@dataclass(frozen=True, slots=True)
class Request:
    batch_id: str
    automatic: bool
    # Those that the batch's other runs measure, too. Empty when this run is the only one.
    languages: frozenset[str]
    # The names of the suite's assets that were picked. Empty for its whole job.
    selection: frozenset[str]

    @property
    def wants_report(self) -> bool:
        return not self.selection or "report" in self.selection


def request_of(instance: dg.DagsterInstance, run: dg.DagsterRun, suite_key: str) -> Request:
    # A re-execution loses its backfill's tag, so the first run is asked.
    record = instance.get_run_record_by_id(run.root_run_id or run.run_id)
    root = record.dagster_run if record else run
    asked, selection = set(root.tags.get(tags.LANGUAGES, "").split()), root.asset_selection
    origin, started = root.run_id, record.create_timestamp if record else None
    if (backfill_id := root.tags.get(tags.BACKFILL)) and (backfill := instance.get_backfill(backfill_id)):
        first = instance.get_backfill(backfill.tags.get(tags.ROOT_BACKFILL, backfill_id)) or backfill
        origin, started = first.backfill_id, datetime.fromtimestamp(first.backfill_timestamp, UTC)
        asked, selection = set(first.partition_names or ()), frozenset(first.asset_selection or ())
        if first.asset_backfill_data:
            subsets = first.asset_backfill_data.target_subset.partitions_subsets_by_asset_key
            raw = subsets.get(dg.AssetKey([suite_key, "raw_stage_timings"]))
            asked = set(raw.get_partition_keys() if raw else ())
    stamp = f"{started:%Y%m%dT%H%M%SZ}" if started else "run"
    return Request(
        batch_id=root.tags.get(tags.BATCH) or f"{stamp}-{hashlib.sha256(origin.encode()).hexdigest()[:6]}",
        automatic=tags.AUTOMATIC in root.tags,
        languages=frozenset(asked),
        selection=frozenset(key.path[-1] for key in selection or () if key.path[0] == suite_key),
    )
