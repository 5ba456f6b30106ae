"""The files that a run leaves for people and programs."""

from collections.abc import Iterable
from dataclasses import dataclass

from voice_eval_pipeline.store.files import Location, atomic_writer, copy_atomically, remove


@dataclass(frozen=True)
class Artifacts:
    folder: Location
    # The suite's `latest` folder, for a run whose own folder is in the store. None for a user's `--out`.
    latest: Location | None = None

    def shown(self, name: str) -> Location:
        return (self.latest or self.folder) / name

    def write(self, name: str, content: bytes | Iterable[bytes]) -> Location:
        with atomic_writer(self.folder / name) as file:
            file.writelines([content] if isinstance(content, bytes) else content)
        return self.publish(name)

    def publish(self, name: str) -> Location:
        if self.latest:
            copy_atomically(self.folder / name, self.latest / name)
        return self.shown(name)

    def discard(self, *names: str) -> None:
        for folder in filter(None, (self.folder, self.latest)):
            for name in names:
                remove(folder / name)
