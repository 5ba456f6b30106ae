"""Removing private text that has passed its retention, which happens after every run."""

import time
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from voice_eval_pipeline.errors import InvalidInput
from voice_eval_pipeline.store.batches import REVIEW, Batch, SuiteStore
from voice_eval_pipeline.store.files import Location, children, remove
from voice_eval_pipeline.store.workspace import Workspace
from voice_eval_pipeline.suite.model import Retention

DAY_SECONDS = 86_400
# An unfinished batch may still be running, or about to be resumed.
UNFINISHED_GRACE_DAYS = 1


def expire_private(workspace: Workspace, current_days: dict[str, float]) -> int:
    """Over every suite; returns the files removed. `current_days`, by suite key, wins over a batch's own."""
    default_days = Retention().private_days
    removed = _expire(workspace.judge_cache, default_days)
    for suite_folder in children(workspace.private):
        if suite_folder == workspace.judge_cache:
            continue
        store = SuiteStore(workspace, suite_folder.name)
        newest_days, before = default_days, removed
        for folder in children(suite_folder):
            if folder != store.judge_cache:
                days = current_days.get(store.key, default_days)
                with suppress(InvalidInput):
                    if batch := store.batch(folder.name):
                        days = newest_days = current_days.get(store.key, batch.manifest.private_days)
                        days = with_grace(batch, days)
                removed += _expire(folder, days)
        if removed > before:
            # A review quotes its run, the baseline and any run that a language was carried over from.
            for folder in children(suite_folder):
                remove(folder / REVIEW)
        removed += _expire(store.judge_cache, current_days.get(store.key, newest_days))
    return removed


def with_grace(batch: Batch, days: float) -> float:
    """`is_finished` reads tables, so it is asked only when the answer matters."""
    return UNFINISHED_GRACE_DAYS if days < UNFINISHED_GRACE_DAYS and not batch.is_finished else days


def _expire(folder: Location, days: float) -> int:
    files, cutoff = dict(_files(folder)), time.time() - days * DAY_SECONDS
    expired = [path for path, modified in files.items() if modified <= cutoff]
    for path in [folder] if files and len(expired) == len(files) else expired:
        remove(path)
    return len(expired)


def _files(folder: Location) -> Iterator[tuple[Location, float]]:
    """With the drafts that a killed process left, which hold text too."""
    if isinstance(folder, Path):
        for path in folder.rglob("*"):
            with suppress(FileNotFoundError):
                if path.is_file():
                    yield path, path.stat().st_mtime
    else:
        for name in folder.fs.find(folder.path):
            remote = folder / name.removeprefix(folder.path).lstrip("/")
            yield remote, remote.stat().st_mtime
