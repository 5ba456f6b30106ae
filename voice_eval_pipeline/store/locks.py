"""One process at a time for each language of a batch, since two would each pay for what is left."""

from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from filelock import FileLock, Timeout

from voice_eval_pipeline.errors import VoiceEvalError
from voice_eval_pipeline.store.batches import Batch
from voice_eval_pipeline.store.files import remove


@contextmanager
def measuring_alone(batch: Batch, languages: Iterable[str]) -> Iterator[None]:
    """The system frees a killed process's locks. A bucket has none to offer."""
    folder = batch.folder
    with ExitStack() as held:
        if isinstance(folder, Path):
            held.callback(_discard_if_refused, batch, folder)
            for language in languages:
                try:
                    held.enter_context(FileLock(folder / "locks" / language, blocking=False))
                except Timeout:
                    raise VoiceEvalError(
                        f"another process is measuring {language} for {batch.id}; wait for it, or stop it"
                    ) from None
        yield


def _discard_if_refused(batch: Batch, folder: Path) -> None:
    if not batch.has_begun:
        with suppress(OSError):
            remove(folder / "locks")
            folder.rmdir()
