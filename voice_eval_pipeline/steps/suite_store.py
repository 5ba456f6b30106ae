"""Which folder of the store is a suite file's.

It is named after the file's stem. A second suite with that stem gets `<key>-<digest of its path>`, so that it
takes neither the first one's baseline nor its retention.
"""

import os
from itertools import takewhile
from operator import eq
from pathlib import Path

from voice_eval_pipeline.errors import VoiceEvalError
from voice_eval_pipeline.steps.suite_config import digest, suite_config
from voice_eval_pipeline.store.batches import Batch, SuiteStore
from voice_eval_pipeline.store.files import children
from voice_eval_pipeline.store.workspace import Workspace
from voice_eval_pipeline.suite.file import SuiteFile, suite_key


def open_store(file: SuiteFile, workspace: Workspace | None = None) -> SuiteStore:
    return find_store(workspace or Workspace.from_environment(), file.path, file.suite.name)


def find_store(workspace: Workspace, path: Path, name: str | None = None) -> SuiteStore:
    """`name` is the suite's, if its file can be read."""
    key, real = suite_key(path), Path(os.path.realpath(path))
    first, apart = SuiteStore(workspace, key), SuiteStore(workspace, f"{key}-{digest(ascii(str(real)))[:6]}")
    others = (folder.name for folder in children(workspace.root) if folder.name.startswith(f"{key}-"))
    stores = [first, *(SuiteStore(workspace, other) for other in others)]
    newest = [batch for store in stores for batch in store.batches(subsets=True)[:1]]
    # The file itself comes first, and then those whose paths end most like its own.
    for batch in sorted(newest, key=lambda batch: _shared_ending(batch, real), reverse=True):
        if _is_of(batch, path, name):
            return batch.store
    return apart if apart in stores or any(batch.store == first for batch in newest) else first


def _shared_ending(batch: Batch, real: Path) -> int:
    earlier = Path(os.path.realpath(batch.manifest.suite_path))
    return sum(takewhile(bool, map(eq, reversed(earlier.parts), reversed(real.parts))))


def _is_of(batch: Batch, path: Path, name: str | None) -> bool:
    earlier, earlier_name = Path(batch.manifest.suite_path), batch.manifest.suite_name
    if os.path.realpath(earlier) == os.path.realpath(path):
        return True
    if not earlier.exists():
        # The checkout has moved, unless the suite is called something else too.
        return earlier.stem != path.stem or None in (name, earlier_name) or name == earlier_name
    return _was_copied_along(batch, earlier, path) or _are_alike(earlier, path)


def _was_copied_along(batch: Batch, earlier: Path, path: Path) -> bool:
    """Whether the earlier file has this batch in a data folder of its own."""
    if not isinstance(batch.folder, Path):
        return False
    original = earlier.parent / os.path.relpath(batch.folder, path.parent.resolve())
    return original.exists() and not original.samefile(batch.folder)


def _are_alike(earlier: Path, path: Path) -> bool:
    """As in two checkouts of one repository, of which one may be a branch that edits the suite."""
    try:
        one, other = suite_config(earlier), suite_config(path)
    except VoiceEvalError:
        return False
    if (place := _place_in_checkout(earlier)) and place == _place_in_checkout(path):
        ours, theirs = ({case.id for case in each.file.suite.cases} for each in (one, other))
        return one.file.suite.name == other.file.suite.name and bool(ours & theirs)
    return (one.file.suite, one.fingerprints) == (other.file.suite, other.fingerprints)


def _place_in_checkout(path: Path) -> Path | None:
    real = path.resolve()
    return next((real.relative_to(folder) for folder in real.parents if (folder / ".git").exists()), None)
