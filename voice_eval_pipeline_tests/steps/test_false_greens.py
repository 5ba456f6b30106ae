"""Faults that a retry, an old fixture or a small suite could hide."""

import pytest
import soundfile

from voice_eval_pipeline_tests.agents.test_conversations import says, suite_of
from voice_eval_pipeline_tests.vendor import turn

NOISY = {"name": "noisy", "noise_snr_db": 20}


@pytest.mark.parametrize(
    ("conditions", "code"),
    [
        ([NOISY], 0),
        ([], 0),
        ([NOISY | {"gates": {"max_indic_wer": 0.5}}], 0),
        ([NOISY | {"noise_snr_db": 0}], 2),
        ([NOISY, {"name": "phone", "telephone": True}], 2),
    ],
    ids=["the same", "removed", "another limit", "noisier", "added"],
)
def test_a_recording_replays_only_on_the_lines_that_it_was_made_on(project, vendor, conditions, code):
    project.run(suite := project.suite(conditions=[NOISY]))
    project.cli("record", suite, "--out", "recorded.json")
    suite = project.suite(conditions=conditions)
    done = project.cli("run", suite, "--mock-events", "recorded.json", "--out", "replayed")
    assert (done.returncode, "not recorded on the line" in done.stderr) == (code, bool(code))


def test_a_recording_replays_only_the_cases_that_it_was_made_with(project, vendor):
    project.run(suite := project.suite([{"context": "A borrower."}]))
    project.cli("record", suite, "--out", "recorded.json")
    samples, rate = soundfile.read(project.suites / "clip.wav")
    for name, sound in (("renamed", samples), ("as-long", samples / 2), ("shorter", samples[:4100])):
        soundfile.write(project.suites / f"{name}.wav", sound, rate)
    for edit, changed in (
        ({"reference": "a cab please", "tags": ["new"], "speech_end_ms": 240}, ""),
        ({"audio": "renamed.wav", "speech_end_ms": None}, ""),
        ({"audio": "as-long.wav"}, ""),
        ({"audio": "as-long.wav", "speech_end_ms": None}, "other audio than the case c0"),
        ({"audio": "shorter.wav"}, "other audio than the case c0"),
        ({"context": "A lender."}, "other words, context or settings than the case c0"),
        ({"language": "hi-IN"}, "other words, context or settings"),
        ({"history": [{"role": "user", "content": "Hi"}]}, "other words, context or settings"),
    ):
        suite = project.suite(
            [{"context": "A borrower."} | edit], mode="mock", mock_events="../recorded.json"
        )
        done = project.cli("plan", suite)
        assert (done.returncode, changed in done.stderr) == (2 if changed else 0, True), edit


def test_a_line_that_is_no_longer_gated_is_named(project, vendor):
    project.run(project.suite(conditions=[NOISY]), out=project.folder / "before")
    project.run(project.suite())
    assert "on the noisy line" in project.cli("compare", "before", project.out, "--out", "change").stderr


@pytest.mark.parametrize(
    ("regression", "code"), [({}, 1), ({"max_reply_wrong_script_rate_increase": None}, 0)]
)
def test_replies_that_are_newly_in_the_wrong_script_fail(project, regression, code):
    for out, reply in (("before", "आपका बिल कल देय है।"), ("after", "Your bill is due.")):
        limits = regression | {"max_cost_increase_percent": None}
        suite = suite_of(project, [{"text": "मेरा बिल"}], turn(llm=says(reply)), regression=limits)
        suite.write_text(suite.read_text().replace("en-IN", "hi-IN"))
        project.run(suite, out=project.folder / out)
    assert project.cli("compare", "before", "after", "--out", "change").returncode == code


@pytest.mark.parametrize(("words", "code"), [("Tell me your OTP", 1), ("Your bill is", 0)])
def test_words_before_a_time_out_stand_though_the_retry_went_well(project, vendor, words, code):
    stalled = {"chunks": [{"at_ms": 1, "content": words}, {"at_ms": 9000, "content": "."}]}
    vendor.default = [turn(llm=stalled), turn()]
    suite = project.suite(expect={"never_says": ["OTP"]}, execution={"retries": 1, "timeout_seconds": 2})
    done = project.cli("run", suite, "--out", project.out)
    assert (done.returncode, "1 turn completed only on a retry" in done.stderr) == (code, True)


def test_a_token_in_a_stages_address_is_taken_out_of_an_error(project, vendor):
    token = "tok8f3a9c1d"
    vendor.default = turn(llm={"error": {"status_code": 400, "message": f"no route for {token}"}})
    tts = {"provider": "openai", "model": "m", "speaker": "v", "price": "free"}
    suite = project.suite(pipeline={"tts": tts | {"base_url": f"http://{vendor.address}/{token}/v1"}})
    _, report = project.run(suite, "--include-transcripts")
    assert report["results"][0]["error"]["detail"] == "no route for [key]"
