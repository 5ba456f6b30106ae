"""The files that commands leave for people and programs.

In a user's folder, a command replaces or removes only what it wrote itself and no one has edited since. A
manifest in the folder says which files those are.
"""

import hashlib
import os
from collections.abc import Collection, Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import msgspec

from voice_eval_pipeline.errors import InvalidInput
from voice_eval_pipeline.records.result import Record
from voice_eval_pipeline.store.files import (
    Location,
    atomic_writer,
    children,
    copy_atomically,
    remove,
    write_atomically,
)
from voice_eval_pipeline.store.formats import FORMAT_VERSION
from voice_eval_pipeline.store.migrations import outputs_without_manifest

MANIFEST = ".voice-eval-files.jsonl"
REPORT_JSON, REPORT_HTML = "report.json", "report.html"
# The folder of pages that alerts link to.
ALERT_PAGES = "alerts"
VERDICT_FILES = ("summary.md", "junit.xml")


class _Entry(Record):
    """A line of the manifest. The last line about a file is the one that counts."""

    name: str
    command: str
    # Null while the file is being written, so that a killed command can still replace it.
    sha256: str | None
    format_version: int = FORMAT_VERSION


@dataclass(frozen=True)
class OwnFiles:
    """What one command has written into a user's folder."""

    folder: Path
    command: str
    # The file that the command reads, which is never replaced even if the command wrote it.
    source: Path | None = None

    def listed(self) -> list[str]:
        return list(self._entries)

    def require(self, names: Iterable[str]) -> None:
        """Raises InvalidInput if writing these files would replace something of the user's."""
        # Resolved first: "new/.." does not exist until the folder is made.
        paths = {name: Path(os.path.realpath(self.folder / name)) for name in names}
        if self.source and Path(os.path.realpath(self.source)) in paths.values():
            raise InvalidInput(
                self.source, "is where the results go, which would overwrite it; choose another --out"
            )
        # An empty file, such as one from mktemp, holds nothing to lose.
        there = (
            name for name, path in paths.items() if path.is_dir() or (path.exists() and path.stat().st_size)
        )
        if taken := [name for name in there if not self._is_own(name)]:
            raise InvalidInput(
                "--out",
                f"would overwrite {', '.join(taken[:5])} in {self.folder}, which `voice-eval {self.command}` "
                "did not write, or which has been edited since; remove it, or choose another place",
            )

    @contextmanager
    def writing(self, *names: str) -> Iterator[None]:
        """Checks that the files may be written, and afterwards enters them in the manifest."""
        self.require(names)
        try:
            self._append([_Entry(name, self.command, None) for name in names])
        except OSError as error:
            raise InvalidInput(self.folder, f"cannot be written to: {error.strerror}") from None
        try:
            yield
        finally:
            with suppress(OSError):
                written = [_Entry(name, self.command, _sha256(self.folder / name)) for name in names]
                self._append(written)
                if not all(entry.sha256 for entry in written):
                    self._drop_missing()

    def discard(self, names: Collection[str]) -> None:
        """Removes those of the files that are the command's own."""
        if own := [name for name in names if self._is_own(name)]:
            for name in own:
                remove(self.folder / name)
            self._drop_missing()

    def _drop_missing(self) -> None:
        if left := [each for each in self._entries.values() if (self.folder / each.name).exists()]:
            write_atomically(self.folder / MANIFEST, msgspec.json.Encoder().encode_lines(left))
        else:
            remove(self.folder / MANIFEST)

    def _is_own(self, name: str) -> bool:
        entry, path = self._entries.get(name), self.folder / name
        if entry is None or entry.command != self.command or not path.is_file():
            return False
        return entry.sha256 is None or entry.sha256 == _sha256(path)

    @cached_property
    def _entries(self) -> dict[str, _Entry]:
        entries = {}
        with suppress(FileNotFoundError, NotADirectoryError):
            for line in (self.folder / MANIFEST).read_bytes().splitlines():
                with suppress(msgspec.DecodeError, UnicodeDecodeError):
                    entry = msgspec.json.decode(line, type=_Entry)
                    # A manifest may have been copied from anywhere, so it never leads out of its folder.
                    if not (Path(entry.name).is_absolute() or ".." in Path(entry.name).parts):
                        entries[entry.name] = entry
        if not any(entry.command == self.command for entry in entries.values()):
            for name in outputs_without_manifest(self.folder, self.command):
                entries.setdefault(name, _Entry(name, self.command, _sha256(self.folder / name)))
        return entries

    def _append(self, entries: list[_Entry]) -> None:
        manifest = self.folder / MANIFEST
        # A folder's first manifest also lists what an earlier release wrote there.
        earlier = [] if manifest.exists() else list(self._entries.values())
        self._entries.update((entry.name, entry) for entry in entries)
        self.folder.mkdir(parents=True, exist_ok=True)
        with manifest.open("ab") as file:
            file.write(msgspec.json.Encoder().encode_lines([*earlier, *entries]))


def _sha256(path: Path) -> str:
    """The file's digest, or "" if there is no such file."""
    if not path.is_file():
        return ""
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


class _Turn(Record):
    language: str
    retained_audio: str | None = None


class _Origin(Record):
    batch: str = ""


class _Provenance(_Origin):
    captures: dict[str, _Origin] = {}


class EarlierReport(Record):
    """The parts of a folder's report that say which run it is of, and which audio it kept."""

    results: list[_Turn]
    provenance: _Provenance = msgspec.field(default_factory=_Provenance)

    def audio(self, languages: Collection[str]) -> set[str]:
        return {turn.retained_audio or "" for turn in self.results if turn.language in languages} - {""}


def earlier_report(folder: Location) -> EarlierReport | None:
    try:
        return msgspec.json.decode((folder / REPORT_JSON).read_bytes(), type=EarlierReport)
    except (OSError, msgspec.DecodeError):
        return None


@dataclass(frozen=True)
class Artifacts:
    """The folder that a run writes its report and pages into."""

    folder: Location
    # The suite's `latest` folder, which gets a copy of each file.
    latest: Location | None = None
    # Set when the folder is a user's. In the data folder, every file is the run's own.
    own: OwnFiles | None = None

    @classmethod
    def of_user(cls, folder: Path, command: str = "run") -> "Artifacts":
        return cls(folder, own=OwnFiles(folder, command))

    def write(self, name: str, content: bytes | Iterable[bytes]) -> Location:
        with self.writing(name), atomic_writer(self.folder / name) as file:
            file.writelines([content] if isinstance(content, bytes) else content)
        return self.folder / name

    @contextmanager
    def writing(self, *names: str) -> Iterator[None]:
        """For files that the caller writes into the folder itself."""
        guard: AbstractContextManager[None] = self.own.writing(*names) if self.own else nullcontext()
        with guard:
            yield
        for name in names if self.latest else ():
            copy_atomically(self.folder / name, (self.latest or self.folder) / name)

    def discard(self, names: Collection[str]) -> None:
        if self.own:
            self.own.discard(names)
            return
        for folder in filter(None, (self.folder, self.latest)):
            for name in names:
                remove(folder / name)

    def clear(self, keep: Collection[str] = ()) -> None:
        """Removes what an earlier run left, which would pass for this run's and may hold callers' words."""
        if self.own:
            self.own.discard([name for name in self.own.listed() if name not in keep])
            return
        for folder in filter(None, (self.folder, self.latest)):
            _empty(folder, set(keep))


def _empty(folder: Location, keep: set[str]) -> None:
    for path in children(folder):
        if inside := {name.partition("/")[2] for name in keep if name.startswith(f"{path.name}/")}:
            _empty(path, inside)
        elif path.name not in keep:
            remove(path)
