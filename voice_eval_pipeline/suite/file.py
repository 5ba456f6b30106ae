"""A valid suite with its place on disk, and what follows from the two."""

import hashlib
import re
import unicodedata
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from voice_eval_pipeline.audio.conditions import Condition
from voice_eval_pipeline.languages import LANGUAGES
from voice_eval_pipeline.providers.registry import SARVAM, Vendor
from voice_eval_pipeline.providers.settings import StageSettings, Tts
from voice_eval_pipeline.records.result import CLEAN, ONLY_VARIANT
from voice_eval_pipeline.suite.case import Case
from voice_eval_pipeline.suite.model import Suite, Variant
from voice_eval_pipeline.suite.pipeline import Pipeline

FALLBACK_VOICE = "hi-IN"
SARVAM_TURNS_PER_MINUTE = 30.0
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
    """A path that was typed on Windows works everywhere."""
    return folder / typed.replace("\\", "/")


def voice_language(case: Case, tts: Tts | None) -> str:
    own = case.language if case.language in LANGUAGES and LANGUAGES[case.language].has_voice else None
    return case.tts_language or (tts.language if tts else None) or own or FALLBACK_VOICE


@dataclass(frozen=True)
class SuiteFile:
    path: Path
    suite: Suite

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
    def variants(self) -> dict[str, Pipeline]:
        listed = self.suite.variants or (Variant(name=ONLY_VARIANT, pipeline=self.suite.pipeline),)
        return {variant.name: variant.pipeline for variant in listed}

    @property
    def pipeline(self) -> Pipeline:
        """The first variant, which version 1's aggregates and gates describe."""
        return next(iter(self.variants.values()))

    @cached_property
    def conditions(self) -> dict[str, Condition]:
        """The clean line comes first, whether it is listed or not."""
        return {line.name: line for line in (Condition(name=CLEAN), *self.suite.conditions)}

    @property
    def stages(self) -> list[StageSettings]:
        """Every stage that a turn may call."""
        listener = [self.suite.intelligibility.stt] if self.suite.intelligibility else []
        return [*(stage for pipeline in self.variants.values() for stage in pipeline.stages), *listener]

    @property
    def vendor(self) -> Vendor:
        """Whose pool and turn rate a live run shares. Sarvam's limits are the tightest, so it goes first."""
        vendors = [stage.facts.vendor for stage in self.stages]
        return min(vendors, key=lambda vendor: (vendor != SARVAM, vendor.prices == "free"))

    @property
    def turns_per_minute(self) -> float | None:
        execution = self.suite.execution
        if "max_turns_per_minute" in execution.model_fields_set:
            return execution.max_turns_per_minute
        return SARVAM_TURNS_PER_MINUTE if self.suite.mode == "live" and self.vendor == SARVAM else None

    @property
    def turns_per_case(self) -> int:
        return len(self.variants) * len(self.conditions) * self.suite.execution.repetitions

    def recognition_language(self, case: Case, pipeline: Pipeline) -> str:
        """A variant that sets its own `stt.language`, such as `unknown`, uses it for every case."""
        stt, base = pipeline.stt, self.suite.pipeline.stt
        own = "language" in stt.model_fields_set and (
            stt.language != base.language or "language" not in base.model_fields_set
        )
        return stt.language if own else case.language
