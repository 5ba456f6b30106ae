import json

import soundfile

from voice_eval_pipeline_tests.project import KEY
from voice_eval_pipeline_tests.vendor import SAID, turn

STT, LLM, TTS = "/speech-to-text/ws", "/v1/chat/completions", "/text-to-speech/stream"


def check(project, suite, *flags):
    done = project.cli("check", suite, *flags)
    assert done.stdout, done.stderr
    return done, {each["name"]: each for each in json.loads(done.stdout)["checks"]}


def test_each_distinct_stage_is_tried_once_on_the_shortest_clip(project, vendor):
    soundfile.write(project.suites / "long.wav", [0.1] * 48_000, 16_000)
    cases = [{"audio": "long.wav", "language": "ta"}, {"language": "hi"}]
    variants = [{"name": "a"}, {"name": "b", "pipeline": {"llm": {"model": "sarvam-105b"}}}]
    suite = project.suite(cases, variants=variants, conditions=[{"name": "noisy", "noise_snr_db": 10}])
    done, found = check(project, suite)
    assert (done.returncode, vendor.calls, vendor.heard) == (0, [STT, LLM, TTS, LLM], ["hi-IN"])
    assert "works  LLM sarvam sarvam-105b (b)" in done.stderr
    assert found["STT sarvam saaras:v3 (a)"]["spent_inr"] == round(30 / 3600, 6)
    assert not (project.data / "support").exists()


def test_a_stage_that_fails_hides_no_other_and_quotes_no_caller(project, vendor):
    refused = {"status_code": 403, "code": "invalid_api_key_error", "message": f"{SAID} {KEY}"}
    no_voice = {"error": {"status_code": 400, "message": "speakers are: anand"}}
    vendor.default = turn(error=refused, tts=no_voice)
    done, found = check(project, suite := project.suite())
    stt, llm, tts = found.values()
    assert (done.returncode, llm["problem"], tts["detail"]) == (3, None, "speakers are: anand")
    assert stt["problem"].startswith("the key was refused")
    assert stt["fix"].startswith("check the key")
    assert SAID not in done.stdout + done.stderr
    done, _ = check(project, suite, "--include-transcripts")
    assert f"{SAID} [key]" in done.stderr


def test_hearing_nothing_a_silent_reply_and_a_failing_listener_are_problems(project, vendor):
    silent = {"chunks": [{"at_ms": 1, "bytes": 9600}], "lead_silence_ms": 10_000}
    vendor.default = turn("", tts=silent, llm={"chunks": [{"at_ms": 1, "content": "Hi"}]})
    listener = {
        "provider": "openai",
        "model": "m",
        "price": "free",
        "base_url": f"http://{vendor.address}/no",
    }
    _, found = check(project, project.suite(intelligibility={"stt": listener}))
    stt, llm, tts, heard = found.values()
    assert (stt["problem"], tts["problem"]) == ("nothing was heard in the clip", "the reply is silent")
    assert "HTTP 404" in heard["problem"]
    assert (llm["problem"], "estimates" in llm["notes"][0]) == (None, True)


def test_a_missing_key_is_named_and_nothing_is_spent(project, monkeypatch):
    at = {"base_url": "http://127.0.0.1:9"}
    done, found = check(project, project.suite(pipeline={"stt": at, "llm": at, "tts": at}))
    assert (done.returncode, [each["problem"][:14] for each in found.values()]) == (2, ["SARVAM_API_KEY"] * 3)


def test_the_budget_and_the_daily_cap_hold(project, vendor, monkeypatch):
    done = project.cli("check", project.suite(execution={"budget_inr": 0.01}))
    assert (done.returncode, "over the budget" in done.stderr) == (2, True)
    monkeypatch.setenv("VOICE_EVAL_DAILY_CAP_INR", "0.001")
    done, _ = check(project, project.suite())
    assert (done.returncode, vendor.calls) == (2, [])


def test_a_mock_suite_has_nothing_to_check(project):
    done = project.cli("check", project.mock_suite([{}], [turn()]))
    assert (done.returncode, "calls no one" in done.stderr) == (2, True)
