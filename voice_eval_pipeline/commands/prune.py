"""Retention on request: private text first, then old runs. Baselines and history stay."""

from collections.abc import Sequence
from typing import get_args

from voice_eval_pipeline.records.report import Mode
from voice_eval_pipeline.records.result import Record
from voice_eval_pipeline.steps.baselines import read_baseline
from voice_eval_pipeline.steps.history import draw_trends
from voice_eval_pipeline.steps.suite_store import open_store
from voice_eval_pipeline.store.retention import expire_private, prune_batches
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
        pruned = prune_batches(store, file.suite.retention.run_days, promoted)
        removed[store.key] = [batch.id for batch in pruned]
        if pruned:
            # Or they would link to reports that are gone.
            draw_trends(file, store)
    return Pruned(expired, removed)
