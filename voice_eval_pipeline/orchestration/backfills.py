"""Which batch a Dagster run belongs to, and which of a batch's runs writes its report.

A backfill may be many runs, and a re-execution is a new run. All of them share one batch, so they share one
budget and none pays for a turn that another finished.
"""

import hashlib
from collections.abc import Collection
from dataclasses import dataclass
from datetime import UTC, datetime
from itertools import count

import dagster as dg

from voice_eval_pipeline.orchestration import tags
from voice_eval_pipeline.store.batches import Batch, SuiteStore
from voice_eval_pipeline.store.files import write_if_absent
from voice_eval_pipeline.store.workspace import Workspace


@dataclass(frozen=True, slots=True)
class Request:
    batch_id: str
    automatic: bool
    # Those that the batch's other runs measure, too. Empty when this run is the only one.
    languages: frozenset[str]
    # The names of the suite's assets that were picked. Empty for its whole job.
    selection: frozenset[str]
    backfill_id: str | None = None

    def wants(self, asset: str) -> bool:
        return not self.selection or asset in self.selection


def batch_worked_on(run: dg.DagsterRun, workspace: Workspace, suite_key: str) -> Batch | None:
    for folder, batch_id in (account.split("/") for account in run.tags.get(tags.WORKED_ON, "").split()):
        if folder.partition("-")[0] == suite_key:
            return SuiteStore(workspace, folder).batch(batch_id)
    return None


def selection_of(run: dg.DagsterRun, suite_key: str) -> frozenset[str]:
    return _names(run.asset_selection, suite_key)


def _names(assets: Collection[dg.AssetKey] | None, suite_key: str) -> frozenset[str]:
    return frozenset(key.path[-1] for key in assets or () if key.path[0] == suite_key)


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
        selection=_names(selection, suite_key),
        backfill_id=backfill_id,
    )


def left_to_another_run(
    instance: dg.DagsterInstance, run: dg.DagsterRun, request: Request, batch: Batch
) -> str | None:
    """Why this run must not write the report, or None if it is the one to."""
    if batch.id != request.batch_id:
        return None
    if waiting := sorted(code for code in request.languages if not batch.capture(code).is_sealed):
        return f"The run that finishes {', '.join(waiting)} will write the report."
    # The runs of `voice-eval materialize` name their batch, and follow one another.
    may_race = len(request.languages) > 1 and tags.BATCH not in run.tags
    if may_race and not _claim(instance, run.run_id, batch, request.languages):
        return "Another run of this backfill writes the report."
    return None


def _claim(instance: dg.DagsterInstance, run_id: str, batch: Batch, languages: Collection[str]) -> bool:
    """The first run to ask wins, for each state of the captures. A run begun after it ended may again."""
    state = hashlib.sha256()
    for language in sorted(languages):
        state.update(batch.capture(language).timings_path.read_bytes())
    claims = (batch.folder / "reported_by" / f"{state.hexdigest()[:16]}-{number}" for number in count())
    while not write_if_absent(claim := next(claims), run_id.encode()):
        # A request that was sent again finds its own claim.
        if (holder := claim.read_text()) == run_id:
            break
        # An empty claim is being written at this moment.
        if not holder or not _ended_before(instance, holder, run_id):
            return False
    return True


def _ended_before(instance: dg.DagsterInstance, earlier_id: str, later_id: str) -> bool:
    earlier, later = map(instance.get_run_record_by_id, (earlier_id, later_id))
    if earlier is None or later is None:
        return True
    return earlier.end_time is not None and earlier.end_time <= (later.start_time or 0)
