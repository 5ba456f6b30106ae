"""`suite_config`: a suite whose file, audio and fixture have all been found sound."""

import hashlib
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import msgspec

from voice_eval_pipeline.audio.decoding import ClipFacts, UnreadableAudio, inspect_clip, read_clip
from voice_eval_pipeline.errors import InvalidInput
from voice_eval_pipeline.providers.settings import StageSettings
from voice_eval_pipeline.suite.file import SuiteFile, resolve_path, voice_language
from voice_eval_pipeline.suite.fixture import Fixture, fixture_digest, load_fixture
from voice_eval_pipeline.suite.loading import NO_OVERRIDES, Overrides, load_suite

# An end of speech that was read off a waveform may be rounded up past the clip's last sample.
SPEECH_END_TOLERANCE_MS = 50


def digest(*parts: object) -> str:
    return hashlib.sha256(msgspec.json.encode(parts, order="sorted")).hexdigest()[:32]


@dataclass(frozen=True)
class CheckedSuite:
    file: SuiteFile
    # By path, as typed.
    clips: dict[str, ClipFacts]
    # The fixture itself is large, so it is read again when it is played.
    fixture_lacks_text: bool = False

    @cached_property
    def fingerprints(self) -> dict[str, str]:
        """By language: all that is sent to a provider. References, tags, gates and prices are outside it."""
        file, suite = self.file, self.file.suite
        shared = digest(
            suite.mode,
            suite.execution.repetitions,
            {name: list(map(self._sent, pipeline.stages)) for name, pipeline in file.variants.items()},
            self._sent(suite.intelligibility.stt) if suite.intelligibility else None,
            {
                name: line.model_dump()
                | {"noise_file": line.noise_file and self.clips[line.noise_file].sha256}
                for name, line in file.conditions.items()
            },
            fixture_digest(file.resolve(suite.mock_events or "")) if suite.mode != "live" else None,
        )
        pipelines = list(file.variants.values())
        return {
            language: digest(
                shared,
                {
                    case.id: (
                        self.clips[case.audio].sha256,
                        case.context,
                        case.speech_end_ms,
                        [
                            (file.recognition_language(case, p), voice_language(case, p.tts))
                            for p in pipelines
                        ],
                        case.reference if self.fixture_lacks_text else None,
                    )
                    for case in cases
                },
            )
            for language, cases in file.cases_by_language.items()
        }

    @property
    def endpoints(self) -> list[str]:
        if self.file.suite.mode != "live":
            return []
        return sorted({stage.endpoint or "local" for stage in self.file.stages})

    def _sent(self, stage: StageSettings) -> dict[str, Any]:
        # Without nulls, so that a later release can add an optional setting and keep every fingerprint.
        settings = stage.model_dump(
            mode="json", exclude={"price", "api_key_env", "base_url"}, exclude_none=True
        )
        return settings | {"endpoint": stage.endpoint if self.file.suite.mode == "live" else None}


def suite_config(path: Path, overrides: Overrides = NO_OVERRIDES) -> CheckedSuite:
    """Raises InvalidInput with every problem found."""
    clips: dict[str, ClipFacts] = {}

    def check_audio(typed: str, longest: float | None) -> str | None:
        try:
            if typed not in clips:
                clips[typed] = inspect_clip(resolve_path(path.parent, typed))
        except UnreadableAudio as error:
            return f"{typed} {error}"
        if longest is not None and (seconds := clips[typed].seconds) >= longest:
            return (
                f"{typed} lasts {seconds:.1f} s, but a turn times out after {longest:g} s; "
                "raise execution.timeout_seconds"
            )
        return None

    file = load_suite(path, overrides, check_audio)
    suite = file.suite
    problems = [
        f"case {case.id}, speech_end_ms: is past the clip's end at {length:.0f} ms; correct it"
        for case in suite.cases
        if case.speech_end_ms
        and case.speech_end_ms > (length := clips[case.audio].seconds * 1000) + SPEECH_END_TOLERANCE_MS
    ]
    problems += (
        f"conditions ({line.name}): {line.noise_file} is silent, so it cannot be a line's noise"
        for line in suite.conditions
        if line.noise_file and not read_clip(file.resolve(line.noise_file)).samples.any()
    )
    if problems:
        raise InvalidInput(path, problems)
    if suite.mode == "live":
        return CheckedSuite(file, clips)
    return CheckedSuite(file, clips, fixture_of(file).lacks_text)


def fixture_of(file: SuiteFile) -> Fixture:
    return load_fixture(file.resolve(file.suite.mock_events or ""), (case.id for case in file.suite.cases))
