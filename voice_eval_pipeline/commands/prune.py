"""`voice-eval prune`: removes expired private text, and then old runs. Baselines and history stay."""

from collections.abc import Collection, Sequence
from datetime import UTC, datetime, timedelta
from typing import get_args

from voice_eval_pipeline.records.report import Mode
from voice_eval_pipeline.records.result import Record
from voice_eval_pipeline.steps.baselines import read_baseline
from voice_eval_pipeline.steps.history import draw_trends, keep_outcome
from voice_eval_pipeline.steps.run import open_store
from voice_eval_pipeline.store.batches import Batch, SuiteStore
from voice_eval_pipeline.store.files import remove
from voice_eval_pipeline.store.retention import UNFINISHED_GRACE_DAYS, expire_private
from voice_eval_pipeline.store.workspace import Workspace
from voice_eval_pipeline.suite.file import SuiteFile


class Pruned(Record):
    private_files_removed: int
    # By suite key.
    runs_removed: dict[str, list[str]]


def prune(workspace: Workspace, files: Sequence[SuiteFile]) -> Pruned:
    stores = [(open_store(file, workspace), file) for file in files]
    private_days = {store.key: file.suite.retention.private_days for store, file in stores}
    expired = expire_private(workspace, private_days)
    removed = {}
    for store, file in stores:
        baselines = filter(None, (read_baseline(store, mode) for mode in get_args(Mode)))
        promoted = [report.provenance.batch for report in baselines if report.provenance]
        pruned = _prune_batches(store, file.suite.retention.run_days, promoted)
        removed[store.key] = [batch.id for batch in pruned]
        if pruned:
            # Otherwise the trend pages would link to reports that are gone.
            draw_trends(file, store)
    return Pruned(expired, removed)


def _prune_batches(store: SuiteStore, days: float, keep: Collection[str]) -> list[Batch]:
    """Removes the batches older than `days`, except those in `keep` and the newest of each mode."""
    batches = store.batches(subsets=True)
    whole = (batch for batch in reversed(batches) if batch.has_captures and not batch.manifest.subset)
    newest = {batch.manifest.mode: batch.id for batch in whole}
    now = datetime.now(UTC)
    spared = {*keep, *newest.values()}
    old = []
    for batch in batches:
        limit = days if days >= UNFINISHED_GRACE_DAYS or batch.is_finished else UNFINISHED_GRACE_DAYS
        if batch.id not in spared and (now - batch.manifest.created_at) / timedelta(days=1) > limit:
            keep_outcome(batch)
            remove(batch.private)
            remove(batch.folder)
            old.append(batch)
    return old
