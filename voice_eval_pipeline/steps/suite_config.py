"""`suite_config`: a suite whose file, audio and fixture have all been found sound."""

import hashlib
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

import msgspec

from voice_eval_pipeline.agents.interface import Agent
from voice_eval_pipeline.agents.registry import agent_of
from voice_eval_pipeline.analysis.expectations import uncheckable, without_words
from voice_eval_pipeline.analysis.gates import limits_without_a_figure
from voice_eval_pipeline.audio.decoding import ClipFacts, UnreadableAudio, inspect_clip, read_clip
from voice_eval_pipeline.errors import InvalidInput
from voice_eval_pipeline.suite.case import Case, Clip
from voice_eval_pipeline.suite.file import SuiteFile, resolve_path
from voice_eval_pipeline.suite.fixture import Fixture, fixture_digest, load_fixture
from voice_eval_pipeline.suite.loading import NO_OVERRIDES, Overrides, load_suite

# An end of speech that was read off a waveform may be rounded up past the clip's last sample.
SPEECH_END_TOLERANCE_MS = 50
ACCURACY_UNTESTED = (
    "the fixture has no text, so references stand in for transcripts and accuracy is not tested"
)
WORDS_UNTESTED = (
    "the fixture has no text, so says, never_says, judge and a tool's arguments are not tested; "
    "to test them, record it with --include-transcripts"
)
# A turn's keys that reach the agent. Its stretch is part of its clip's digest.
_LATER_KEYS = (
    "text",
    "dtmf",
    "speech_start_ms",
    "tool_results",
    "interrupt_after_ms",
    "backchannel_after_ms",
)


def digest(*parts: object) -> str:
    return hashlib.sha256(msgspec.json.encode(parts, order="sorted")).hexdigest()[:32]


@dataclass(frozen=True)
class CheckedSuite:
    file: SuiteFile
    clips: dict[Clip, ClipFacts]
    # The fixture itself is large, so it is read again when it is played.
    fixture_lacks_text: bool = False
    drops_expectations: bool = False

    @cached_property
    def agent(self) -> Agent:
        return agent_of(self.file)

    @cached_property
    def fingerprints(self) -> dict[str, str]:
        """By language: all that is sent to the agent. References, tags, gates and prices are outside it."""
        file, suite = self.file, self.file.suite
        shared = digest(
            suite.mode,
            suite.execution.repetitions,
            *self.agent.sent(),
            {
                name: line.model_dump()
                | {"noise_file": line.noise_file and self.clips[Clip(line.noise_file)].sha256}
                for name, line in file.conditions.items()
            },
            fixture_digest(file.resolve(suite.mock_events or "")) if suite.mode != "live" else None,
        )
        return {
            language: digest(shared, {case.id: self._sent(case) for case in cases})
            for language, cases in file.cases_by_language.items()
        }

    @property
    def endpoints(self) -> list[str]:
        return self.agent.endpoints if self.file.suite.mode == "live" else []

    @property
    def warnings(self) -> list[str]:
        """What is worth knowing both before a run and in its report."""
        untested = {
            ACCURACY_UNTESTED: self.fixture_lacks_text and self.file.has_audio,
            WORDS_UNTESTED: self.drops_expectations,
        }
        return [
            *dict.fromkeys(self.agent.warnings()),
            *filter(untested.get, untested),
            *limits_without_a_figure(self.agent),
        ]

    def seconds(self, case: Case) -> list[float]:
        """Of each turn's audio."""
        return [self.clips[turn.clip].seconds if turn.audio else 0.0 for turn in case.conversation]

    def _sent(self, case: Case) -> list[object]:
        """The first release's five parts for each turn, and later keys only where they are stated."""
        parts: list[object] = []
        for turn in case.conversation:
            parts += (
                self.clips[turn.clip].sha256 if turn.audio else None,
                case.context,
                turn.speech_end_ms,
                self.agent.sent_for(case),
                turn.reference if self.fixture_lacks_text else None,
            )
            if later := {
                key: value for key in _LATER_KEYS if (value := getattr(turn, key)) not in (None, "")
            }:
                parts.append(later)
        if case.history or case.turns:
            parts.append([message.model_dump() for message in case.history])
        return parts


def suite_config(path: Path, overrides: Overrides = NO_OVERRIDES) -> CheckedSuite:
    """Raises InvalidInput with every problem found."""
    clips: dict[Clip, ClipFacts] = {}

    def check_audio(clip: Clip, longest: float | None) -> str | None:
        try:
            if clip not in clips:
                clips[clip] = inspect_clip(resolve_path(path.parent, clip.path), clip.stretch)
        except UnreadableAudio as error:
            return f"{clip.path} {error}"
        if longest is not None and (seconds := clips[clip].seconds) >= longest:
            return (
                f"{clip.path} lasts {seconds:.1f} s, but a turn times out after {longest:g} s; "
                "raise execution.timeout_seconds"
            )
        return None

    file = load_suite(path, overrides, check_audio)
    suite = file.suite
    problems = [
        f"{case.place(number)}, {key}: is past the clip's end at {length:.0f} ms; correct it"
        for case in suite.cases
        for number, turn in case.numbered
        for key, at_ms in (("speech_start_ms", turn.speech_start_ms), ("speech_end_ms", turn.speech_end_ms))
        if at_ms and at_ms > (length := clips[turn.clip].seconds * 1000) + SPEECH_END_TOLERANCE_MS
    ]
    problems += (
        f"conditions ({line.name}): {line.noise_file} is silent, so it cannot be a line's noise"
        for line in suite.conditions
        if line.noise_file and not read_clip(file.resolve(line.noise_file)).samples.any()
    )
    if problems := problems + uncheckable(agent_of(file)):
        raise InvalidInput(path, problems)
    lacks_text = suite.mode != "live" and fixture_of(file).lacks_text
    if lacks_text:
        file = replace(file, suite=without_words(suite))
    return CheckedSuite(file, clips, lacks_text, drops_expectations=file.suite != suite)


def fixture_of(file: SuiteFile) -> Fixture:
    turn_counts = {case.id: len(case.conversation) for case in file.suite.cases}
    return load_fixture(file.resolve(file.suite.mock_events or ""), turn_counts)
