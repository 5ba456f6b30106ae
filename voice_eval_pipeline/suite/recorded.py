"""What a fixture was recorded under, so that a replay never passes for a test of something else."""

from collections.abc import Iterator, Mapping

from voice_eval_pipeline.audio.decoding import ClipFacts
from voice_eval_pipeline.fields import Use, declared_values
from voice_eval_pipeline.records.digests import digest
from voice_eval_pipeline.suite.case import Case, Clip
from voice_eval_pipeline.suite.file import SuiteFile
from voice_eval_pipeline.suite.fixture import Fixture, RecordedCase, RecordedClip

# A fixture is shared, and a case may hold a PIN. So few digits miss one edit in 4,096, and cannot confirm
# a guess among many.
CASE_DIGEST_DIGITS = 3
CLIP_DIGEST_DIGITS = 16
# How far the length of a clip that stands in for a private recording may be from that recording's.
STAND_IN_TOLERANCE_MS = 20
# These say which audio is sent, or are read again in a replay.
_OF_THE_CLIP = ("channel", "start_ms", "end_ms", "speech_start_ms", "speech_end_ms")


def settings_digests(file: SuiteFile) -> dict[str, str]:
    """By variant, a digest of the prompt, models and settings under test. Addresses are left out."""
    return {
        name: digest(declared_values(variant.under_test, Use.SENT, without=("url", "answer_url")))
        for name, variant in file.variants.items()
    }


def condition_digests(file: SuiteFile) -> dict[str, str]:
    """By name, a digest of what each condition does to the line."""
    lines = (line for line in file.suite.conditions if line.degrades)
    return {line.name: digest(declared_values(line, Use.SENT, without=("name",))) for line in lines}


def recorded_case(case: Case, clips: Mapping[Clip, ClipFacts]) -> RecordedCase:
    sent = [declared_values(case, Use.SENT, without=("turns", "answers", *_OF_THE_CLIP))]
    sent += (declared_values(turn, Use.SENT, without=_OF_THE_CLIP) for turn in (*case.turns, *case.answers))
    heard = (clips[turn.clip] for turn in case.all_turns if turn.audio)
    return RecordedCase(
        digest(sent)[:CASE_DIGEST_DIGITS],
        [RecordedClip(each.sha256[:CLIP_DIGEST_DIGITS], round(each.seconds * 1000)) for each in heard],
    )


def changes_since_recording(
    fixture: Fixture, file: SuiteFile, clips: Mapping[Clip, ClipFacts]
) -> Iterator[str]:
    """A problem for each thing that the suite sends now, and did not when `record` made the fixture."""
    fix = "so a replay would not test it; run the suite live, and `voice-eval record` it again"
    now, recorded = settings_digests(file), list(fixture.recorded_under.values())
    # The first variant's entries are filed under no name, so it may have been renamed.
    expected = fixture.recorded_under | dict(zip(now, recorded[:1], strict=False))
    for name in (name for name in now if recorded and expected.get(name) != now[name]):
        what = f"the variant {name}" if file.suite.variants else "the agent"
        yield f"was recorded under another prompt, model or settings than {what} has now, {fix}"
    for name, line in condition_digests(file).items():
        if fixture.recorded_on is not None and fixture.recorded_on.get(name) != line:
            yield f"was not recorded on the line {name} as it is now, {fix}"
    for case in file.suite.cases if fixture.recorded_with else ():
        if (then := fixture.recorded_with.get(case.id)) and (what := _change(then, case, clips)):
            yield f"was recorded with other {what} than the case {case.id} has now, {fix}"


def _change(then: RecordedCase, case: Case, clips: Mapping[Clip, ClipFacts]) -> str:
    """What differs, or nothing. A clip of the same length whose end of speech is stated is a stand-in."""
    now, turns = recorded_case(case, clips), [turn for turn in case.all_turns if turn.audio]
    if now.digest != then.digest or len(now.clips) != len(then.clips):
        return "words, context or settings"
    for turn, old, new in zip(turns, then.clips, now.clips, strict=True):
        is_as_long = abs(new.length_ms - old.length_ms) <= STAND_IN_TOLERANCE_MS
        if new.sha256 != old.sha256 and not (is_as_long and turn.speech_end_ms is not None):
            return "audio"
    return ""
