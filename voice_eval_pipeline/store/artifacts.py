"""The files that a run leaves for people and programs."""

from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass

import msgspec

from voice_eval_pipeline.records.result import Record
from voice_eval_pipeline.store.files import Location, atomic_writer, children, copy_atomically, remove
from voice_eval_pipeline.store.outputs import has_signature, own_files

_REPLACED = ("report.json", "report.html")
# How the judge's table starts when its rows are a run's turns.
_JUDGED_EXPORT = r'\A[^"]*"case_id","language"'


class _Turn(Record):
    language: str
    retained_audio: str | None = None


class _Origin(Record):
    batch: str = ""


class _Provenance(_Origin):
    captures: dict[str, _Origin] = {}


class EarlierReport(Record):
    """What is needed of the report that a folder already holds."""

    results: list[_Turn]
    provenance: _Provenance = msgspec.field(default_factory=_Provenance)

    def replies(self, languages: Collection[str] | None = None) -> set[str]:
        turns = (turn for turn in self.results if languages is None or turn.language in languages)
        names = filter(None, (turn.retained_audio for turn in turns))
        return {name for name in names if name.startswith("audio/") and ".." not in name.split("/")}


def earlier_report(folder: Location) -> EarlierReport | None:
    try:
        return msgspec.json.decode((folder / "report.json").read_bytes(), type=EarlierReport)
    except (OSError, msgspec.DecodeError):
        return None


@dataclass(frozen=True)
class Artifacts:
    folder: Location
    # The suite's `latest` folder, for a run whose own folder is in the store. None for a user's `--out`.
    latest: Location | None = None

    def write(self, name: str, content: bytes | Iterable[bytes]) -> Location:
        with atomic_writer(self.folder / name) as file:
            file.writelines([content] if isinstance(content, bytes) else content)
        return self.publish(name)

    def publish(self, name: str) -> Location:
        if self.latest:
            copy_atomically(self.folder / name, self.latest / name)
        return self.folder / name

    def discard(self, *names: str) -> None:
        for folder in filter(None, (self.folder, self.latest)):
            for name in names:
                remove(folder / name)

    def discard_verdict(self) -> None:
        self.discard(*{"summary.md", "junit.xml"}.intersection(own_files(self.folder, "run")))

    def make_room(self, audio_from: Mapping[str, str]) -> set[str]:
        """For a new report. `audio_from` is the batch of each language whose replies it is to hold.

        Returns the replies that stay, being of those very batches: their private copies may have expired.
        """
        staying: set[str] = set()
        if audio_from and (earlier := earlier_report(self.folder)):
            before = earlier.provenance.captures
            staying = earlier.replies({code for code in before if before[code].batch == audio_from.get(code)})
        self.discard_earlier_run(keep={*staying, *_REPLACED})
        for path in children(self.latest) if self.latest else ():
            if path.name not in _REPLACED:
                remove(path)
        return staying

    def discard_earlier_run(self, keep: Collection[str] = ()) -> None:
        """Its files would pass for this run's, and may hold words that this one was not asked to include."""
        names = own_files(self.folder, "run")
        if "report.json" in names and (report := earlier_report(self.folder)):
            names += report.replies()
            if has_signature(self.folder / "judge/llm_intent_entity.csv", _JUDGED_EXPORT):
                names += (f"judge/{name}" for name in own_files(self.folder / "judge", "judge"))
        # The report goes last, since it names the rest.
        self.discard(*(name for name in reversed(names) if name not in keep))
