import pytest

from voice_eval_pipeline_tests.vendor import REPLY, SAID, turn

CASES = [{"language": "hi-IN"}, {"language": "ta-IN"}]
# What the instrument itself took is no part of a recording.
OWN_TIME = {"excluded_wait", "total_turn", "eos_to_first_audio", "speech_end_to_audible", "endpointing"}


def recorded_and_replayed(project, suite, *flags):
    _, live = project.run(suite)
    done = project.cli("record", suite, "--out", "recorded.json", *flags)
    assert done.returncode == 0, done.stderr
    _, replayed = project.run(suite, "--mock-events", "recorded.json", out=project.folder / "replayed")
    return live["results"], replayed["results"], (project.folder / "recorded.json").read_text()


def test_a_recording_replays_each_stages_timings_and_the_cost_without_the_words(project, vendor):
    live, replayed, text = recorded_and_replayed(project, project.suite(CASES, execution={"repetitions": 2}))
    assert SAID not in text and REPLY[5:] not in text
    for measured, again in zip(live, replayed, strict=True):
        assert again["cost"] == measured["cost"]
        for name in measured["latency_ms"].keys() - OWN_TIME:
            assert again["latency_ms"][name] == pytest.approx(measured["latency_ms"][name], abs=0.05), name


def test_with_text_it_replays_the_errors_of_recognition_too(project, vendor):
    vendor.by_language["ta-IN"] = turn("please book a cap")
    live, replayed, _ = recorded_and_replayed(project, project.suite(CASES), "--include-transcripts")
    assert [result["quality"]["normalized_wer"] for result in replayed] == [0, 0.25]
    assert [result["response"] for result in replayed] == [result["response"] for result in live]


def test_a_failed_turn_fails_again_in_the_same_stage(project, vendor):
    vendor.default = turn(tts={"error": {"status_code": 400}})
    _, replayed, _ = recorded_and_replayed(project, project.suite())
    assert (replayed[0]["error"]["stage"], replayed[0]["error"]["status_code"]) == ("tts", 400)


def test_each_variant_keeps_its_own_recording(project, vendor):
    vendor.by_language["unknown"] = turn("please book a cap")
    variants = [{"name": "told"}, {"name": "guessing", "pipeline": {"stt": {"language": "unknown"}}}]
    _, replayed, _ = recorded_and_replayed(project, project.suite(variants=variants), "--include-transcripts")
    assert {result["variant"]: result["quality"]["normalized_wer"] for result in replayed} == {
        "told": 0,
        "guessing": 0.25,
    }


def test_a_recogniser_that_takes_an_upload_is_recorded_too(project, vendor, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "test")
    stt = {"provider": "openai", "model": "m", "base_url": f"http://{vendor.address}", "price": "free"}
    (live,), (replayed,), _ = recorded_and_replayed(project, project.suite(pipeline={"stt": stt}))
    for name in ("stt_total", "stt_finalization_after_speech_end"):
        assert replayed["latency_ms"][name] == pytest.approx(live["latency_ms"][name], abs=0.05)
