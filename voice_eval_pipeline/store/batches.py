"""A suite's folder: its batches, its newest artifacts, its baseline and its history."""

import logging
import re
import secrets
import time
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path
from typing import Literal

from voice_eval_pipeline.errors import VoiceEvalError
from voice_eval_pipeline.records.outcome import Outcome
from voice_eval_pipeline.records.report import Mode
from voice_eval_pipeline.records.result import Record
from voice_eval_pipeline.store.capture import Capture
from voice_eval_pipeline.store.files import Location, children, files_under, remove
from voice_eval_pipeline.store.formats import DamagedFile, read_record, read_table, write_record
from voice_eval_pipeline.store.workspace import Workspace

Origin = Literal["run", "manual", "automatic"]
REVIEW = "review"
KEPT_SINCE = "kept_since.json"


class Manifest(Record, kw_only=True):
    id: str
    created_at: datetime
    mode: Mode
    # Only a manual batch may carry languages over from earlier ones.
    origin: Origin
    suite_path: str
    # Kept here so that text expires on time even after its suite file is gone.
    private_days: float
    # Where `voice-eval run` wrote the artifacts.
    out: str | None = None
    # What was asked for, when that takes several Dagster runs: a later one may never have begun.
    languages: list[str] = []
    suite_name: str | None = None
    # Of a few cases only, so it says nothing about the suite as a whole.
    subset: bool = False


class KeptSince(Record):
    """When a batch's oldest private file was written. A repair rewrites files, and so hides their age."""

    timestamp: float


def new_batch_id() -> str:
    return f"{datetime.now(UTC):%Y%m%dT%H%M%SZ}-{secrets.token_hex(3)}"


@dataclass(frozen=True)
class Batch:
    """One request to measure, however many processes, resumptions and re-executions it takes."""

    store: "SuiteStore"
    manifest: Manifest

    @property
    def id(self) -> str:
        return self.manifest.id

    @property
    def folder(self) -> Location:
        return self.store.folder / "batches" / self.id

    @property
    def private(self) -> Location:
        return self.store.private / self.id

    @property
    def review(self) -> Location:
        return self.private / REVIEW

    @property
    def artifacts(self) -> Location:
        return self.folder / "artifacts"

    @property
    def outcome_path(self) -> Location:
        return self.folder / "outcome.json"

    @property
    def dagster_runs(self) -> Location:
        """A folder with an empty file for each Dagster run that worked on the batch."""
        return self.folder / "dagster_runs"

    @property
    def aggregates_path(self) -> Location:
        return self.folder / "aggregates.json"

    @property
    def account(self) -> str:
        return f"{self.store.key}/{self.id}"

    @property
    def has_captures(self) -> bool:
        return bool(self._sealed())

    @property
    def has_begun(self) -> bool:
        return (self.folder / "batch.json").exists()

    @property
    def is_finished(self) -> bool:
        """Whether it has a verdict, and resuming it would measure nothing."""
        return self.outcome_path.exists() and all(capture.is_finished for capture in self._sealed())

    @property
    def may_have_failed_turns(self) -> bool:
        """Some failures are found only in scoring, so a capture without records may hide one."""
        return any(
            not path.exists() or "failed" in read_table(path, ["status"])["status"].to_pylist()
            for path in (capture.records_path for capture in self._sealed())
        )

    @property
    def is_superseded(self) -> bool:
        """Whether Dagster has written the report of a later batch."""
        later = (each for each in self.store.batches() if each.manifest.created_at > self.manifest.created_at)
        return any(
            each.manifest.origin != "run" and (each.artifacts / "report.json").exists() for each in later
        )

    def asked_for(self, languages: Iterable[str]) -> list[str]:
        """Those of the languages that it has measured, or was to."""
        return [code for code in languages if code in self.manifest.languages or self.capture(code).header()]

    def outcome(self) -> Outcome | None:
        return read_record(self.outcome_path, Outcome)

    def capture(self, language: str) -> Capture:
        return Capture(language, self.folder, self.private / language)

    def save(self) -> None:
        write_record(self.folder / "batch.json", self.manifest)
        if not (self.private / KEPT_SINCE).exists():
            oldest = min(files_under(self.private).values(), default=time.time())
            write_record(self.private / KEPT_SINCE, KeptSince(oldest), private=True)

    def _sealed(self) -> list[Capture]:
        return [self.capture(path.stem) for path in children(self.folder / "raw_stage_timings")]


@dataclass(frozen=True)
class SuiteStore:
    workspace: Workspace
    key: str

    @property
    def folder(self) -> Location:
        return self.workspace.root / self.key

    @property
    def private(self) -> Location:
        return self.workspace.private / self.key

    @property
    def judge_cache(self) -> Location:
        """The suite's own, so that it expires with the suite's text."""
        return self.private / "cache"

    @property
    def latest(self) -> Location:
        return self.folder / "latest"

    @property
    def history(self) -> Location:
        return self.folder / "history"

    @property
    def trends(self) -> Location:
        return self.folder / "trends"

    @property
    def requests(self) -> Location:
        return self.workspace.root / "requests" / self.key

    def baseline_path(self, mode: Mode) -> Location:
        return self.folder / "baseline" / f"{mode}.json"

    def batch(self, batch_id: str) -> Batch | None:
        manifest = read_record(self.folder / "batches" / batch_id / "batch.json", Manifest)
        return Batch(self, manifest) if manifest else None

    def batch_id(self, name: str) -> str:
        """The batch of the Dagster run whose id starts with `name`. Any other name is unchanged."""
        for batch in self.batches() if re.fullmatch(r"[0-9a-f]{8}[0-9a-f-]*", name) else ():
            if any(run.name.startswith(name) for run in children(batch.dagster_runs)):
                return batch.id
        return name

    def batches(self, mode: Mode | None = None, *, subsets: bool = False) -> list[Batch]:
        """Newest first."""
        found = filter(None, (self._readable(folder.name) for folder in children(self.folder / "batches")))
        in_mode = (batch for batch in found if mode in (None, batch.manifest.mode))
        wanted = (batch for batch in in_mode if subsets or not batch.manifest.subset)
        return sorted(wanted, key=lambda batch: batch.manifest.created_at, reverse=True)

    def dagster_batches(self, mode: Mode) -> list[Batch]:
        """Without those of `voice-eval run`, whose flags the suite file does not show."""
        return [batch for batch in self.batches(mode) if batch.manifest.origin != "run"]

    def _readable(self, batch_id: str) -> Batch | None:
        try:
            return self.batch(batch_id)
        except DamagedFile as error:
            # One old file must not stop every later run.
            logging.getLogger(__name__).warning("Warning: a run is left out: %s", error)
            return None


@contextmanager
def measuring_alone(batch: Batch, languages: Iterable[str]) -> Iterator[None]:
    """Locks the batch's languages, since two processes would each pay for what is left.

    The system frees a killed process's locks. A bucket has none.
    """
    from filelock import FileLock, Timeout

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
