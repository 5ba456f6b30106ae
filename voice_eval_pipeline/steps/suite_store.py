"""Which suite file a folder of the store belongs to. The folder is named after the file's stem alone."""

import os
from pathlib import Path

from voice_eval_pipeline.errors import InvalidInput, VoiceEvalError
from voice_eval_pipeline.steps.checking import suite_config
from voice_eval_pipeline.store.batches import Batch, SuiteStore
from voice_eval_pipeline.store.workspace import Workspace
from voice_eval_pipeline.suite.file import SuiteFile


def open_store(file: SuiteFile, workspace: Workspace | None = None) -> SuiteStore:
    """Refuses a second suite with the same key, which would take the first one's baseline and retention."""
    store = SuiteStore(workspace or Workspace.from_environment(), file.key)
    newest = next(iter(store.batches(subsets=True)), None)
    if newest and not _is_of(newest, file):
        raise InvalidInput(
            file.path,
            f"{store.folder} holds the runs of another suite, {newest.manifest.suite_path}; rename this "
            "file, or give it its own VOICE_EVAL_DATA. If it is that suite in a new place, remove the old "
            "file, and keep the suite's name for one run",
        )
    return store


def _is_of(batch: Batch, file: SuiteFile) -> bool:
    earlier = Path(batch.manifest.suite_path)
    if os.path.realpath(earlier) == os.path.realpath(file.path):
        return True
    if not earlier.exists():
        # The checkout has moved, unless the suite is called something else too.
        return earlier.stem != file.path.stem or batch.manifest.suite_name in (None, file.suite.name)
    return _was_copied_along(batch, earlier, file.path) or _are_alike(earlier, file.path)


def _was_copied_along(batch: Batch, earlier: Path, path: Path) -> bool:
    """Whether the earlier file has this batch in a data folder of its own."""
    if not isinstance(batch.folder, Path):
        return False
    original = earlier.parent / os.path.relpath(batch.folder, path.parent.resolve())
    return original.exists() and not original.samefile(batch.folder)


def _are_alike(earlier: Path, path: Path) -> bool:
    """As in two checkouts of one repository."""
    try:
        one, other = suite_config(earlier), suite_config(path)
    except VoiceEvalError:
        return False
    return (one.file.suite, one.fingerprints) == (other.file.suite, other.fingerprints)
