"""One batch of one suite: what every step after planning works on."""

from collections.abc import Collection, Iterator
from dataclasses import dataclass, field
from datetime import UTC, datetime
from functools import cached_property

import msgspec

from voice_eval_pipeline.agents.interface import Agent
from voice_eval_pipeline.analysis.expectations import expectations_of
from voice_eval_pipeline.errors import VoiceEvalError
from voice_eval_pipeline.metrics.figures import definitions
from voice_eval_pipeline.records.plan import Projection
from voice_eval_pipeline.records.result import Result
from voice_eval_pipeline.records.turn import CaptureHeader, Measured
from voice_eval_pipeline.scoring.equivalents import DEFAULT_EQUIVALENTS
from voice_eval_pipeline.scoring.indic import NORMALIZER_VERSION
from voice_eval_pipeline.scoring.transcripts import TranscriptScores
from voice_eval_pipeline.steps.budget_projection import project
from voice_eval_pipeline.steps.suite_config import CheckedSuite, digest
from voice_eval_pipeline.store.artifacts import Artifacts
from voice_eval_pipeline.store.batches import Batch, Manifest, Origin, SuiteStore
from voice_eval_pipeline.store.capture import Capture
from voice_eval_pipeline.store.files import Location
from voice_eval_pipeline.store.formats import label_of, read_table
from voice_eval_pipeline.store.workspace import Workspace
from voice_eval_pipeline.suite.file import SuiteFile


def new_batch(
    file: SuiteFile,
    store: SuiteStore,
    batch_id: str,
    origin: Origin,
    out: str | None = None,
    languages: Collection[str] = (),
) -> Batch:
    """Not on disk until its first capture begins."""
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


def resumption_note(batch: Batch | None) -> str:
    if batch is None:
        return "There is no run to resume, so a new one starts."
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
class Run:
    checked: CheckedSuite
    batch: Batch
    artifacts: Artifacts
    # The turns of each capture whose scoring has begun, by the path of its timings.
    being_scored: dict[Location, Iterator[tuple[Measured, TranscriptScores]]] = field(
        default_factory=dict, init=False
    )
    # Rows that the report can take without reading them back, by the path of their records.
    just_scored: dict[Location, list[Result]] = field(default_factory=dict, init=False)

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
    def projection(self) -> Projection:
        return project(self.checked)

    @cached_property
    def scoring_digests(self) -> dict[str, str]:
        """By language: all that scores depend on besides the capture and the `definitions`."""
        return {
            language: digest(
                # As the first release had it, so that its records still fit once their text has expired.
                (1, 1, self.agent.rates),
                {
                    case.id: [
                        part
                        for turn in case.conversation
                        for part in (
                            turn.reference if turn.has_reference else None,
                            turn.alternative_references,
                            case.tags,
                            [entity.spellings for entity in turn.entities],
                            *(each.stated for each in expectations_of(turn, self.file.suite)),
                        )
                    ]
                    for case in cases
                },
            )
            for language, cases in self.file.cases_by_language.items()
        }

    @cached_property
    def definitions(self) -> dict[str, str]:
        equivalents = self.file.suite.scoring.equivalents
        scoring = "" if equivalents == DEFAULT_EQUIVALENTS else digest(equivalents)[:8]
        return definitions(NORMALIZER_VERSION, scoring)

    def stored_definitions(self, capture: Capture) -> dict[str, str] | None:
        """Those behind the capture's records. None unless it has records that fit the suite."""
        if not capture.records_path.exists():
            return None
        labels = read_table(capture.records_path, [])
        if label_of(labels, "scoring") != self.scoring_digests[capture.language]:
            return None
        return msgspec.json.decode(label_of(labels, "definitions") or "{}", type=dict[str, str])

    def has_current_records(self, capture: Capture) -> bool:
        """Without their text, records of older definitions are as current as they can be."""
        stored = self.stored_definitions(capture)
        return stored is not None and (stored == self.definitions or not capture.has_text)

    @property
    def has_own_source(self) -> bool:
        return any(self._source(self.batch, language) for language in self.file.languages)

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
        if not header or header.fingerprint != self.checked.fingerprints[language] or not capture.is_sealed:
            return None
        if batch.id != self.batch.id and not capture.is_finished:
            return None
        # Once its text has expired, a capture serves only through the records that were made of it.
        needs_text = self.file.suite.output.include_transcripts
        usable = capture.has_text or (not needs_text and self.has_current_records(capture))
        return Source(capture, header) if usable else None


def stored_run(checked: CheckedSuite, batch: Batch) -> Run:
    """A run whose artifacts stay with its batch, and show in the suite's `latest` folder."""
    return Run(checked, batch, Artifacts(batch.artifacts, batch.store.latest))
