"""A run, which every step after planning works on: a checked suite, its folder in the store, and a batch."""

import hashlib
import os
from collections import deque
from collections.abc import Collection, Iterator
from dataclasses import dataclass, field
from datetime import UTC, datetime
from functools import cached_property
from itertools import takewhile
from operator import eq
from pathlib import Path
from typing import Any

import msgspec

from voice_eval_pipeline.agents.interface import Agent
from voice_eval_pipeline.errors import VoiceEvalError
from voice_eval_pipeline.metrics.figures import definitions
from voice_eval_pipeline.records.digests import digest
from voice_eval_pipeline.records.report import Projection
from voice_eval_pipeline.records.result import Result
from voice_eval_pipeline.records.turn import CaptureHeader, Conversation
from voice_eval_pipeline.scoring.equivalents import DEFAULT_EQUIVALENTS
from voice_eval_pipeline.scoring.indic import NORMALIZER_VERSION
from voice_eval_pipeline.scoring.transcripts import TranscriptScores
from voice_eval_pipeline.steps.budget_projection import project
from voice_eval_pipeline.steps.suite_config import CheckedSuite, suite_config
from voice_eval_pipeline.store.batches import Batch, Manifest, Origin, SuiteStore
from voice_eval_pipeline.store.capture import Capture
from voice_eval_pipeline.store.files import Location, children
from voice_eval_pipeline.store.formats import label_of, read_table
from voice_eval_pipeline.store.outputs import ALERT_PAGES, REPORT_JSON, Artifacts, earlier_report
from voice_eval_pipeline.store.workspace import Workspace
from voice_eval_pipeline.suite.case import Case
from voice_eval_pipeline.suite.file import SuiteFile, suite_key


def new_batch(
    file: SuiteFile,
    store: SuiteStore,
    batch_id: str,
    origin: Origin,
    out: str | None = None,
    languages: Collection[str] = (),
) -> Batch:
    """A batch for a new run. It is not on disk until its first capture begins."""
    manifest = Manifest(
        id=batch_id,
        created_at=datetime.now(UTC),
        mode=file.suite.mode,
        origin=origin,
        suite_path=str(file.path),
        suite_name=file.suite.name,
        private_days=file.suite.retention.private_days,
        out=out,
        languages=sorted(languages),
    )
    return Batch(store, manifest)


def resumption_note(batch: Batch | None, *, to_repair: bool) -> str:
    """Says what will be done with the batch. A repair without one raises, and starts no new run."""
    if batch is None and to_repair:
        raise VoiceEvalError("there is no run whose failed turns could be tried again")
    if batch is None:
        return "There is no run to resume, so a new one starts."
    if to_repair and batch.is_finished and not batch.may_have_failed_turns:
        return f"No turn of {batch.id} had failed."
    if to_repair:
        return f"Trying the failed turns of {batch.id} again."
    return (
        f"{batch.id} had finished, so it is only scored again."
        if batch.is_finished
        else f"Resuming {batch.id}."
    )


@dataclass(frozen=True, slots=True)
class Source:
    """The capture that a report takes a language from."""

    capture: Capture
    header: CaptureHeader


@dataclass(frozen=True)
class BeingScored:
    """One capture's conversations on their way to being rows."""

    # In order, each with the iterator that gives its turns' scores.
    waiting: deque[tuple[Conversation, Iterator[TranscriptScores]]] = field(default_factory=deque)
    rows: list[Result] = field(default_factory=list)


@dataclass(frozen=True)
class Run:
    checked: CheckedSuite
    batch: Batch
    artifacts: Artifacts
    # False for a replay of another fixture, which says nothing about how the suite itself is doing.
    in_history: bool = True
    # By language: the conversations whose scoring has begun, and the rows that need not be read back.
    being_scored: dict[str, BeingScored] = field(default_factory=dict, init=False)
    just_scored: dict[str, list[Result]] = field(default_factory=dict, init=False)
    # By step: what it returned in this process, which later steps take without reading it back.
    results: dict[str, Any] = field(default_factory=dict, init=False)
    _versions: dict[Capture, str] = field(default_factory=dict, init=False)

    @property
    def file(self) -> SuiteFile:
        return self.checked.file

    @property
    def agent(self) -> Agent:
        return self.checked.agent

    @property
    def workspace(self) -> Workspace:
        return self.batch.store.workspace

    @cached_property
    def cases(self) -> dict[str, Case]:
        return {case.id: case for case in self.file.suite.cases}

    @cached_property
    def projection(self) -> Projection:
        return project(self.checked)

    @cached_property
    def definitions(self) -> dict[str, str]:
        equivalents = self.file.suite.scoring.equivalents
        scoring = "" if equivalents == DEFAULT_EQUIVALENTS else digest(equivalents)[:8]
        return definitions(NORMALIZER_VERSION, scoring)

    def capture_version(self, capture: Capture) -> str:
        """Changes when the capture is repaired or its replies are transcribed, so it is asked after both."""
        if capture not in self._versions:
            self._versions[capture] = file_version(capture.timings_path) + capture.transcripts_version
        return self._versions[capture]

    def stored_definitions(self, capture: Capture) -> dict[str, str] | None:
        """The definitions behind the capture's records. None unless it has records that fit the suite."""
        if not self.checked.scored_alike(records_label(capture, "scoring"), capture.language):
            return None
        return msgspec.json.decode(records_label(capture, "definitions") or "{}", type=dict[str, str])

    def clear_artifacts(self) -> None:
        """Makes room for a new report. Audio of the same captures stays, since it may be the last copy."""
        keep = {REPORT_JSON, ALERT_PAGES}
        if self.file.suite.output.retain_audio and (earlier := earlier_report(self.artifacts.folder)):
            before = earlier.provenance.captures
            same = (
                c
                for c, each in self.sources().items()
                if c in before and before[c].batch == each.header.batch
            )
            keep |= earlier.audio(set(same))
        self.artifacts.clear(keep)

    @property
    def has_own_source(self) -> bool:
        return any(self._source(self.batch, language) for language in self.file.languages)

    @property
    def carried_over(self) -> bool:
        """Whether some language comes from an earlier batch."""
        return any(source.header.batch != self.batch.id for source in self.sources().values())

    def sources(self, languages: Collection[str] | None = None) -> dict[str, Source]:
        """This batch's own captures or, in a manual batch, the newest finished ones that still fit the suite.

        Raises VoiceEvalError if a language has none, so it also says beforehand whether a report can result.
        """
        wanted = self.file.languages if languages is None else languages
        found = {language: self._source(self.batch, language) for language in wanted}
        if self.batch.manifest.origin == "manual" and not all(found.values()):
            for earlier in self.batch.store.batches(self.file.suite.mode):
                found = {
                    language: source or self._source(earlier, language) for language, source in found.items()
                }
        if missing := [language for language, source in found.items() if source is None]:
            raise VoiceEvalError(
                f"{self.file.suite.name}: no report can result, since {', '.join(missing)} has no finished "
                "capture that fits the suite as it is now; materialize those languages too"
            )
        return {language: source for language, source in found.items() if source}

    def _source(self, batch: Batch, language: str) -> Source | None:
        capture = batch.capture(language)
        header = capture.header()
        if not header or not self.checked.fits(batch, language) or not capture.is_sealed:
            return None
        if batch.id != self.batch.id and not capture.is_finished:
            return None
        # Once its text has expired, a capture serves only through the records that were made of it.
        needs_text = self.file.suite.output.include_transcripts
        usable = capture.has_text or (not needs_text and self.stored_definitions(capture) is not None)
        return Source(capture, header) if usable else None


def records_label(capture: Capture, name: str) -> str:
    """One of the labels of the capture's case records, or "" if there is no such table or label."""
    return label_of(read_table(capture.records_path, []), name) if capture.records_path.exists() else ""


def file_version(path: Location) -> str:
    return hashlib.sha256(path.read_bytes() if path.exists() else b"").hexdigest()[:32]


def stored_run(checked: CheckedSuite, batch: Batch) -> Run:
    """A run whose artifacts stay with its batch, and show in the suite's `latest` folder."""
    return Run(checked, batch, Artifacts(batch.artifacts, batch.store.latest))


def open_store(file: SuiteFile, workspace: Workspace | None = None) -> SuiteStore:
    return find_store(workspace or Workspace.from_environment(), file.path, file.suite.name)


def find_store(workspace: Workspace, path: Path, name: str | None = None) -> SuiteStore:
    """The suite file's folder in the store. `name` is the suite's, if its file can be read.

    The folder is named after the file's stem. A second suite with that stem gets `<key>-<path's digest>`,
    so that it takes neither the first one's baseline nor its retention.
    """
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
    """Whether two files are one suite: equal, or at the same place in two checkouts of a repository."""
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
