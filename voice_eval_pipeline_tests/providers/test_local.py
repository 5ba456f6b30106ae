import pytest

from voice_eval_pipeline.suite.limits import DEFAULT_LIMITS
from voice_eval_pipeline_tests.project import CHECKOUT

pytestmark = pytest.mark.models

TINY = {"provider": "local", "model": "openai/whisper-tiny", "realtime_pacing": False}
CASE = {
    "audio": str(CHECKOUT / "suites/demo/audio/en-recharge.ogg"),
    "reference": "Recharge my phone with two hundred rupees.",
    "speech_end_ms": None,
}
NO_GATES = dict.fromkeys(DEFAULT_LIMITS)


def test_the_smallest_models_hear_answer_and_speak_without_a_key(project):
    whole = {"llm": {"provider": "local", "max_tokens": 8, "temperature": 0}, "tts": {"provider": "local"}}
    suite = project.suite(
        [CASE, CASE | {"id": "odia", "language": "od-IN"}],
        pipeline={"stt": TINY} | whole,
        variants=[{"name": "whole"}, {"name": "stt-only", "pipeline": {"llm": None, "tts": None}}],
        execution={"timeout_seconds": 300},
        gates=NO_GATES,
    )
    code, report = project.run(suite, "--include-transcripts")
    results = {(result["variant"], result["case_id"]): result for result in report["results"]}
    spoken, heard, odia = results["whole", "c0"], results["stt-only", "c0"], results["whole", "odia"]

    assert "my phone" in spoken["transcript"]["text"]
    assert spoken["billable_units"]["llm_completion_tokens"] == 8
    assert spoken["flags"] == ["reply_truncated"]
    assert spoken["latency_ms"]["tts_time_to_first_audible"] > 0
    assert spoken["cost"]["total_inr"] == 0

    assert heard["transcript"] == spoken["transcript"]
    assert heard["latency_ms"]["llm_total"] is heard["latency_ms"]["tts_total"] is None

    # Whisper has no Odia, which must fail the turn and not be scored as another language.
    assert (code, odia["status"], odia["error"]["stage"]) == (3, "failed", "stt")


def test_a_model_that_cannot_be_loaded_is_named_before_any_turn(project):
    pipeline = {"stt": TINY | {"model": str(project.suites)}, "llm": None, "tts": None}
    done = project.cli("run", project.suite(pipeline=pipeline), "--out", "out")
    assert done.returncode == 2
    assert f"the stt model {project.suites} cannot be loaded" in done.stderr
