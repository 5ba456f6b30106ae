"""Removing private text that has passed its retention, which happens after every run."""

import time
from collections.abc import Iterable
from contextlib import suppress

from voice_eval_pipeline.errors import InvalidInput
from voice_eval_pipeline.records.result import Record
from voice_eval_pipeline.store.batches import KEPT_SINCE, REVIEW, Batch, KeptSince, SuiteStore
from voice_eval_pipeline.store.capture import Capture
from voice_eval_pipeline.store.files import Location, children, files_under, remove
from voice_eval_pipeline.store.formats import read_record, write_record
from voice_eval_pipeline.store.workspace import Workspace
from voice_eval_pipeline.suite.model import Retention

DAY_SECONDS = 86_400
# An unfinished batch may still be running, or about to be resumed.
UNFINISHED_GRACE_DAYS = 1
_CACHED = "cached.json"


class _Cached(Record):
    """The files in the suite's judge cache that were paid for on a capture's behalf."""

    names: list[str]


def expire_with(capture: Capture, cached: Iterable[Location]) -> None:
    """Notes entries of the judge's cache that quote the capture, so that they go when its text does."""
    earlier = read_record(capture.private / _CACHED, _Cached) or _Cached([])
    names = sorted({*earlier.names, *(path.name for path in cached)})
    write_record(capture.private / _CACHED, _Cached(names), private=True)


def expire_private(workspace: Workspace, current_days: dict[str, float]) -> int:
    """Removes the expired text of every suite, and returns the number of files.

    `current_days`, by suite key, wins over the retention that a batch was stored with.
    """
    default_days = Retention().private_days
    removed = _expire(workspace.judge_cache, default_days)
    for suite_folder in children(workspace.private):
        if suite_folder == workspace.judge_cache:
            continue
        store = SuiteStore(workspace, suite_folder.name)
        newest_days, before = default_days, removed
        for folder in children(suite_folder):
            if folder != store.judge_cache:
                days, batch = current_days.get(store.key, default_days), None
                with suppress(InvalidInput):
                    if batch := store.batch(folder.name):
                        days = newest_days = current_days.get(store.key, batch.manifest.private_days)
                removed += _expire_batch(batch, days) if batch else _expire(folder, days)
        if removed > before:
            # A review quotes its run, the baseline and any run that a language was carried over from.
            for folder in children(suite_folder):
                remove(folder / REVIEW)
        removed += _expire(store.judge_cache, current_days.get(store.key, newest_days))
    return removed


def _expire_batch(batch: Batch, days: float) -> int:
    """All of a batch's text is as old as its first, however often it has been repaired or judged since."""
    files, now, marker = files_under(batch.private), time.time(), batch.private / KEPT_SINCE
    since = min(files.values(), default=now)
    with suppress(InvalidInput):
        since = min(since, (read_record(marker, KeptSince) or KeptSince(now)).timestamp)
    if since > now - days * DAY_SECONDS:
        return 0
    # What an unfinished run has just paid for stays long enough for the run to be resumed.
    cutoff = now if batch.is_finished else now - UNFINISHED_GRACE_DAYS * DAY_SECONDS
    texts = [path for path in files if path.name != KEPT_SINCE]
    expired = [path for path in texts if files[path] <= cutoff]
    for listing in (path for path in expired if path.name == _CACHED):
        with suppress(InvalidInput):
            names = set((read_record(listing, _Cached) or _Cached([])).names)
            for entry in (each for each in children(batch.store.judge_cache) if each.name in names):
                remove(entry)
    if len(expired) == len(texts) and since <= cutoff:
        remove(batch.private)
    else:
        for path in expired:
            remove(path)
    return len(expired)


def _expire(folder: Location, days: float) -> int:
    files, cutoff = files_under(folder), time.time() - days * DAY_SECONDS
    expired = [path for path, modified in files.items() if modified <= cutoff]
    for path in [folder] if files and len(expired) == len(files) else expired:
        remove(path)
    return len(expired)
