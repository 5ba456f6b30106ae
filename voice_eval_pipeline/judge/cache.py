"""Verdicts that have been paid for, one file each, so that a killed run loses none."""

import hashlib
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import Generic

import msgspec

from voice_eval_pipeline.judge.rubrics import Question, Rubric, VerdictT
from voice_eval_pipeline.store.files import Location, remove, write_atomically

FORMAT_VERSION = 1
REMOTE_READS_AT_ONCE = 16


class _Entry(msgspec.Struct):
    format_version: int
    verdict: msgspec.Raw


@dataclass(frozen=True)
class VerdictCache(Generic[VerdictT]):
    folder: Location
    rubric: Rubric[VerdictT]
    model: str

    def get(self, question: Question) -> VerdictT | None:
        """A damaged entry, or one in another format, is a miss."""
        try:
            entry = msgspec.json.decode(self.path(question).read_bytes(), type=_Entry)
            verdict = msgspec.json.decode(entry.verdict, type=self.rubric.verdict)
        except (FileNotFoundError, msgspec.DecodeError, UnicodeDecodeError):
            return None
        return verdict if entry.format_version == FORMAT_VERSION else None

    def get_many(self, questions: Sequence[Question]) -> dict[Question, VerdictT]:
        with ThreadPoolExecutor(REMOTE_READS_AT_ONCE) as pool:
            verdicts = (
                map(self.get, questions) if isinstance(self.folder, Path) else pool.map(self.get, questions)
            )
            return {question: found for question, found in zip(questions, verdicts, strict=True) if found}

    def put(self, question: Question, verdict: VerdictT) -> None:
        entry = _Entry(FORMAT_VERSION, msgspec.Raw(msgspec.json.encode(verdict)))
        write_atomically(self.path(question), msgspec.json.encode(entry), private=True)

    def check_writable(self) -> None:
        """Raise OSError now, rather than once a verdict has been paid for."""
        probe = self.folder / ".probe"
        write_atomically(probe, b"", private=True)
        remove(probe)

    def path(self, question: Question) -> Location:
        key = hashlib.sha256(msgspec.json.encode([self.rubric.label, self.model, question]))
        return self.folder / f"{key.hexdigest()}.json"
