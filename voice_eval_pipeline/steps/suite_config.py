"""`suite_config`: a suite whose files are all sound, with its digests and its form in a report."""

from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from pathlib import Path
from typing import Any

from voice_eval_pipeline.agents.interface import Agent
from voice_eval_pipeline.agents.registry import agent_of
from voice_eval_pipeline.analysis.expectations import uncheckable, without_words
from voice_eval_pipeline.analysis.limit_needs import limits_without_a_figure
from voice_eval_pipeline.audio.conditions import Condition
from voice_eval_pipeline.audio.decoding import ClipFacts, UnreadableAudio, inspect_clip, read_clip
from voice_eval_pipeline.errors import InvalidInput
from voice_eval_pipeline.fields import Section, Use, declared_values
from voice_eval_pipeline.records.digests import digest, keyed, masked_urls
from voice_eval_pipeline.store.batches import Batch
from voice_eval_pipeline.store.migrations import DIGEST_VERSION, fingerprints_v1, scoring_digest_v1
from voice_eval_pipeline.suite.case import Case, CaseTurn, Clip
from voice_eval_pipeline.suite.config import JUDGE_MODEL, masked_clips, redact_case, redact_config
from voice_eval_pipeline.suite.file import SuiteFile, resolve_path
from voice_eval_pipeline.suite.fixture import Fixture, fixture_digest, load_fixture
from voice_eval_pipeline.suite.limits import DEFAULT_LIMITS, VERSION_1_GATES
from voice_eval_pipeline.suite.loading import NO_OVERRIDES, Overrides, load_suite
from voice_eval_pipeline.suite.recorded import changes_since_recording

# An end of speech that was read off a waveform may be rounded up past the clip's last sample.
SPEECH_END_TOLERANCE_MS = 50
ACCURACY_UNTESTED = (
    "the fixture has no text, so references stand in for transcripts and accuracy is not tested"
)
WORDS_UNTESTED = (
    "the fixture has no text, so says, never_says, judge and a tool's arguments are not tested; "
    "to test them, record it with --include-transcripts"
)
# These go into a digest by name, so that their order does not matter. Each variant holds what it tests.
_TAKEN_APART = ("pipeline", "agent", "variants", "conditions", "cases")
# Where files lie and when runs start shape no figure, so a report's `config` leaves them out.
_NOT_REPORTED = ("mode", "mock_events", "output", "automation", "retention")
# `config` has these too, but not as the suite states them.
_REWRITTEN = ("expect", "scoring", "judge", "pricing", "gates", "regression", "cases")


@dataclass(frozen=True)
class CheckedSuite:
    file: SuiteFile
    clips: dict[Clip, ClipFacts]
    fixture_lacks_text: bool = False
    drops_expectations: bool = False
    # The fixture of a replay, until it is played. It is large, so it is kept no longer.
    unplayed: list[Fixture] = field(default_factory=list, compare=False, repr=False)

    def take_fixture(self) -> Fixture:
        """The suite's fixture, which the caller may change."""
        return self.unplayed.pop() if self.unplayed else fixture_of(self.file)

    @cached_property
    def agent(self) -> Agent:
        return agent_of(self.file)

    @cached_property
    def fingerprints(self) -> dict[str, str]:
        """By language: all that the suite's fields declare to be sent to the agent."""
        file, suite = self.file, self.file.suite
        sent = partial(declared_values, use=Use.SENT, besides=self._sent_besides)
        shared = digest(
            sent(suite, without=_TAKEN_APART),
            {
                name: sent(each, without=["pipeline"] if each.agent else ())
                for name, each in file.variants.items()
            },
            {name: sent(line) for name, line in file.conditions.items()},
            self._fixture_digest,
        )
        return {
            language: _versioned(shared, {case.id: digest(sent(case)) for case in cases})
            for language, cases in file.cases_by_language.items()
        }

    @cached_property
    def scoring_digests(self) -> dict[str, str]:
        """By language: all that scores depend on besides the capture and the metrics' definitions."""
        suite = self.file.suite
        shared = digest(self.agent.rates, declared_values(suite, Use.SCORED, without=_TAKEN_APART))
        scored = partial(
            declared_values,
            use=Use.SCORED,
            besides=lambda part: isinstance(part, CaseTurn) and part.has_reference,
        )
        return {
            language: _versioned(shared, {case.id: digest(scored(case)) for case in cases})
            for language, cases in self.file.cases_by_language.items()
        }

    def fits(self, batch: Batch, language: str) -> bool:
        """Whether the batch began this language with all that the suite would send now."""
        if (header := batch.capture(language).header()) is None:
            return False
        if header.fingerprint.startswith(DIGEST_VERSION):
            return header.fingerprint == self.fingerprints[language]
        return header.fingerprint in fingerprints_v1(
            self.file, batch.manifest, language, self.clips, self._fixture_digest, self.fixture_lacks_text
        )

    def scored_alike(self, stored: str, language: str) -> bool:
        """Whether records with this scoring digest were scored as the suite would score them now."""
        if stored.startswith(DIGEST_VERSION):
            return stored == self.scoring_digests[language]
        return stored == scoring_digest_v1(self.file, language)

    def configuration(self, languages: Iterable[str]) -> str:
        """Differs between two runs whose figures for these languages were not measured and scored alike."""
        digests = [(keyed(self.fingerprints[code]), self.scoring_digests[code]) for code in sorted(languages)]
        return _versioned(digests, self.file.suite.execution.concurrency)

    @property
    def endpoints(self) -> list[str]:
        """The addresses of a live run, as a report shows them."""
        return list(map(masked_urls, self.agent.endpoints)) if self.file.suite.mode == "live" else []

    @property
    def audio_digests(self) -> dict[str, str]:
        """By clip, as a report shows them."""
        digests = {str(clip): facts.sha256 for clip, facts in self.clips.items()}
        return digests if self.file.suite.output.include_transcripts else masked_clips(digests)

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

    @cached_property
    def _fixture_digest(self) -> str | None:
        suite = self.file.suite
        return fixture_digest(self.file.resolve(suite.mock_events or "")) if suite.mode != "live" else None

    def _sent_besides(self, section: Section) -> object:
        """A file counts by its contents, not its name. Addresses count only in a live run."""
        if isinstance(section, Case) and section.is_adaptive:
            # What its caller says depends on how it hears the agent.
            return {name: declared_values(stt, Use.SENT) for name, stt in self.agent.transcribers.items()}
        if isinstance(section, CaseTurn) and section.audio:
            return self.clips[section.clip].sha256, section.reference if self.fixture_lacks_text else None
        if isinstance(section, Condition) and section.noise_file:
            return self.clips[Clip(section.noise_file)].sha256
        return section.implied() if self.file.suite.mode == "live" else None


def _versioned(*parts: object) -> str:
    return DIGEST_VERSION + digest(*parts)


def suite_config(path: Path, overrides: Overrides = NO_OVERRIDES) -> CheckedSuite:
    """Loads a suite, and checks its audio, expectations and fixture. Raises InvalidInput for problems."""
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

    file = load_suite(path, overrides, check_audio, lambda loaded: agent_of(loaded).problems())
    suite = file.suite
    problems = [
        f"{case.name_of(place)}, {key}: is past the clip's end at {length:.0f} ms; correct it"
        for case in suite.cases
        for place, turn in case.placed_turns
        if turn.speech_start_ms or turn.speech_end_ms
        for key, at_ms in (("speech_start_ms", turn.speech_start_ms), ("speech_end_ms", turn.speech_end_ms))
        if at_ms and at_ms > (length := clips[turn.clip].seconds * 1000) + SPEECH_END_TOLERANCE_MS
    ]
    problems += (
        f"conditions ({line.name}): {line.noise_file} is silent, so it cannot be a line's noise"
        for line in suite.conditions
        if line.noise_file and not read_clip(file.resolve(line.noise_file)).samples.any()
    )
    problems += uncheckable(agent := agent_of(file))
    # A replay costs nothing, so there such a limit is a warning, and then fails its gate.
    problems += limits_without_a_figure(agent) if suite.mode != "mock" else ()
    if problems:
        raise InvalidInput(path, problems)
    fixture = fixture_of(file) if suite.mode != "live" else None
    if fixture and (changes := list(changes_since_recording(fixture, file, clips))):
        raise InvalidInput(file.resolve(suite.mock_events or ""), changes)
    lacks_text = bool(fixture and fixture.lacks_text)
    if lacks_text:
        file = replace(file, suite=without_words(suite))
    unplayed = [fixture] if fixture and suite.mode == "mock" else []
    return CheckedSuite(file, clips, lacks_text, file.suite != suite, unplayed)


def fixture_of(file: SuiteFile) -> Fixture:
    turn_counts = {case.id: None if case.is_adaptive else case.longest for case in file.suite.cases}
    return load_fixture(file.resolve(file.suite.mock_events or ""), turn_counts)


def resolved_config(agent: Agent) -> dict[str, Any]:
    """A report's `config`: all of the suite that shapes the figures."""
    suite, keep_text = agent.file.suite, agent.file.suite.output.include_transcripts
    first = next(iter(agent.file.variants.values()))
    tested, unused = ("agent", "pipeline") if suite.agent else ("pipeline", "agent")
    left_out = dict.fromkeys([*_NOT_REPORTED, *_REWRITTEN, unused], True)
    dumped = suite.model_dump(mode="json", exclude=left_out | {"variants": {"__all__": {unused}}})
    settings = {
        **{key: value for key, value in dumped.items() if value},
        **first.model_dump(mode="json", include={tested}),
        **suite.model_dump(mode="json", include={"expect"}, exclude_defaults=True),
        **suite.scoring.config(),
        **({JUDGE_MODEL: suite.judge.model_name} if suite.judge else {}),
        "execution": dumped["execution"] | {"max_turns_per_minute": agent.turns_per_minute},
        "pricing": agent.price_snapshot(),
        "gates": {key: DEFAULT_LIMITS[key] for key in VERSION_1_GATES}
        | suite.gates.model_dump(exclude_unset=True),
        "regression": suite.regression.config(),
    }
    cases = [_case_config(case, agent, first.name) for case in suite.cases]
    for place, case in enumerate(cases):
        cases[place] = redact_case(case, keep_text=keep_text)
    return redact_config(settings, keep_text=keep_text) | {"cases": cases}


def _case_config(case: Case, agent: Agent, variant: str) -> dict[str, Any]:
    """Version 1's keys are always there, and the others where the case sets them."""
    stated = case.model_dump(mode="json", exclude_defaults=True)
    said = {"audio": "", "reference": "", "entities": []}
    for key in {"turns", "answers"} & stated.keys():
        stated[key] = [said | turn for turn in stated[key]]
    said = said if case.is_single_turn else {}
    voice = agent.languages(variant, case).voice
    always = {"id": case.id, **said, "language": case.language, "context": "", "tags": []}
    return always | stated | {"tts_language": voice}
