"""What one batch measured in one language.

Each conversation goes to a private file of its own the moment it ends. Sealing gathers those into the
`raw_stage_timings` table, which holds no text, and one private file, which does. Turns that went well never
change.
"""

import hashlib
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

import msgspec
import pyarrow as pa

from voice_eval_pipeline.errors import VoiceEvalError
from voice_eval_pipeline.records.result import Record
from voice_eval_pipeline.records.tables import from_table, to_table
from voice_eval_pipeline.records.turn import CaptureHeader, Measured, Turn, TurnKey, TurnText
from voice_eval_pipeline.store.files import Location, children, remove, write_atomically
from voice_eval_pipeline.store.formats import read_record, read_table, write_record, write_table


class _Conversation(Measured):
    """Its first turn, and then the rest."""

    later_turns: list[Measured] = []


class _SpokenFile(Record):
    turns: list[TurnText]


@dataclass(frozen=True)
class Capture:
    language: str
    batch_folder: Location
    private: Location

    @property
    def timings_path(self) -> Location:
        return self.batch_folder / "raw_stage_timings" / f"{self.language}.parquet"

    @property
    def records_path(self) -> Location:
        return self.batch_folder / "case_records" / f"{self.language}.parquet"

    @property
    def is_sealed(self) -> bool:
        return self.timings_path.exists()

    @property
    def is_finished(self) -> bool:
        """Sealed, with no turn that a stopped run left untried, and none that has been measured since."""
        if not self.is_sealed or children(self._journal) or self.is_under_repair:
            return False
        return all(self.timings(["finished"])["finished"].to_pylist())

    @property
    def is_under_repair(self) -> bool:
        return self._repair_mark.exists()

    @property
    def has_text(self) -> bool:
        return self._spoken_path.exists()

    def header(self) -> CaptureHeader | None:
        return read_record(self._header_path, CaptureHeader)

    def begin(self, header: CaptureHeader) -> None:
        write_record(self._header_path, header)

    def begin_repair(self) -> None:
        """It lasts until the next sealing, so that resuming a stopped repair goes on with it."""
        write_atomically(self._repair_mark, b"", private=True)

    def keep(self, turns: Sequence[Measured]) -> None:
        first, *later = turns
        path = self._journal / f"{_file_name(first.turn.key)}.json"
        write_record(path, _Conversation(first.turn, first.spoken, later), private=True)

    def audio_path(self, key: TurnKey) -> Location:
        return self.private / "audio" / _file_name(key)

    def keep_audio(self, key: TurnKey, audio: bytes) -> None:
        if audio:
            write_atomically(self.audio_path(key), audio, private=True)

    def kept(self) -> dict[TurnKey, Measured]:
        """Every turn on disk, sealed or not."""
        turns = list(self.sealed_turns() if self.is_sealed else ())
        for first in filter(None, (read_record(path, _Conversation) for path in children(self._journal))):
            turns += first, *first.later_turns
        return {measured.turn.key: measured for measured in turns}

    def seal(self, turns: Iterable[Measured]) -> None:
        """The journal goes last, so that a crash at any point loses nothing."""
        texts = _SpokenFile([])

        def without_text(measured: Measured) -> Turn:
            texts.turns.append(measured.spoken)
            return measured.turn

        timings = to_table(map(without_text, turns), Turn)
        remove(self.records_path)
        write_record(self._spoken_path, texts, private=True)
        write_table(self.timings_path, timings)
        remove(self._repair_mark)
        remove(self._journal)

    def timings(self, columns: list[str] | None = None) -> pa.Table:
        return read_table(self.timings_path, columns)

    def spoken(self) -> dict[TurnKey, TurnText]:
        stored = read_record(self._spoken_path, _SpokenFile)
        if stored is None:
            raise VoiceEvalError(
                f"the {self.language} transcripts of {self.batch_folder.name} have passed their retention, "
                "so they cannot be scored or shown again; measure that language anew"
            )
        return {spoken.key: spoken for spoken in stored.turns}

    def sealed_turns(self) -> Iterator[Measured]:
        spoken = self.spoken()
        return (Measured(turn, spoken[turn.key]) for turn in from_table(self.timings(), Turn))

    @property
    def _header_path(self) -> Location:
        return self.batch_folder / "captures" / f"{self.language}.json"

    @property
    def _journal(self) -> Location:
        return self.private / "turns"

    @property
    def _repair_mark(self) -> Location:
        return self.private / "under-repair"

    @property
    def _spoken_path(self) -> Location:
        return self.private / "spoken.json"


def _file_name(key: TurnKey) -> str:
    """A case's id may be any text, so it never becomes a name here."""
    return hashlib.sha256(msgspec.json.encode(key)).hexdigest()[:32]
