"""A valid suite with its place on disk, and what follows from the two."""

import hashlib
import re
import unicodedata
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from voice_eval_pipeline.providers.sarvam import VOICED
from voice_eval_pipeline.providers.settings import StageSettings, Tts
from voice_eval_pipeline.records.result import CLEAN, ONLY_VARIANT
from voice_eval_pipeline.suite.case import Case
from voice_eval_pipeline.suite.fixture import Simulation
from voice_eval_pipeline.suite.model import LineCondition, Suite, Variant
from voice_eval_pipeline.suite.pipeline import Pipeline

FALLBACK_VOICE = "hi-IN"
# The data folder's own subfolders.
RESERVED_KEYS = frozenset({"private", "dagster", "requests", "cache"})


def suite_key(path: Path) -> str:
    """The file's stem as a slug, which names its assets and its folder."""
    stem = unicodedata.normalize("NFC", path.stem)
    slug = re.sub(r"[^a-z0-9]+", "_", stem.lower()).strip("_")
    if not slug or not stem.isascii():
        slug = f"{slug or 'suite'}_{hashlib.sha256(stem.encode()).hexdigest()[:8]}"
    return f"{slug}_suite" if slug in RESERVED_KEYS else slug


def suite_paths(folder: Path) -> list[Path]:
    found = (path for path in folder.glob("*") if path.suffix.lower() in (".yaml", ".yml"))
    return sorted(path for path in found if not path.name.startswith("."))


def resolve_path(folder: Path, typed: str) -> Path:
    """A typed path from its folder. Backslashes are separators, so that a suite from Windows works too."""
    return folder / typed.replace("\\", "/")


def voice_language(case: Case, tts: Tts | None, detected: str | None = None) -> str:
    """The language of a case's spoken reply. Without a TTS, Sarvam's voices are assumed.

    `detected` is what STT heard in a case that names no language.
    """
    own = detected or case.language
    voiced = tts.speaks(own) if tts else own in VOICED
    return case.tts_language or (tts.language if tts else None) or (own if voiced else FALLBACK_VOICE)


@dataclass(frozen=True)
class SuiteFile:
    path: Path
    suite: Suite
    # What was found in its case table that refuses nothing.
    warnings: tuple[str, ...] = ()

    @cached_property
    def key(self) -> str:
        return suite_key(self.path)

    def resolve(self, typed: str) -> Path:
        return resolve_path(self.path.parent, typed)

    @cached_property
    def cases_by_language(self) -> dict[str, list[Case]]:
        grouped: dict[str, list[Case]] = {}
        for case in self.suite.cases:
            grouped.setdefault(case.language, []).append(case)
        return dict(sorted(grouped.items()))

    @property
    def languages(self) -> list[str]:
        return list(self.cases_by_language)

    @property
    def is_matrix(self) -> bool:
        return bool(self.suite.variants or self.suite.conditions)

    @cached_property
    def variants(self) -> dict[str, Variant]:
        suite = self.suite
        listed = suite.variants or (Variant(name=ONLY_VARIANT, pipeline=suite.pipeline, agent=suite.agent),)
        return {variant.name: variant for variant in listed}

    @cached_property
    def has_audio(self) -> bool:
        return any(turn.audio for case in self.suite.cases for turn in case.all_turns)

    @cached_property
    def improvises(self) -> bool:
        return any(case.goal for case in self.suite.cases)

    @cached_property
    def conditions(self) -> dict[str, LineCondition]:
        """The clean line comes first, whether it is listed or not."""
        return {line.name: line for line in (LineCondition(name=CLEAN), *self.suite.conditions)}

    def stages_of(self, pipeline: Pipeline) -> list[StageSettings]:
        """The stages that are used. A suite of typed turns needs no recogniser, and no key for one."""
        return [stage for stage in pipeline.stages if self.has_audio or stage is not pipeline.stt]

    @property
    def simulation(self) -> Simulation:
        references = {c.id: [turn.reference for _, turn in c.script] for c in self.suite.cases}
        return Simulation(str(self.resolve(self.suite.mock_events or "")), references)

    @cached_property
    def turn_count(self) -> int:
        """The most that a whole run can have."""
        return sum(case.longest for case in self.suite.cases) * self.runs_per_case

    @property
    def runs_per_case(self) -> int:
        return len(self.variants) * len(self.conditions) * self.suite.execution.repetitions

    def recognition_language(self, case: Case, pipeline: Pipeline) -> str:
        """The language that STT is told: the case's, unless the variant sets its own `stt.language`."""
        stt, base = pipeline.stt, self.suite.pipeline.stt
        own = "language" in stt.model_fields_set and (
            stt.language != base.language or "language" not in base.model_fields_set
        )
        return stt.language if own else case.language
