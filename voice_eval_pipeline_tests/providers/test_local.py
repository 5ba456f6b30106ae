import shutil
import subprocess
import sys

import pytest

from voice_eval_pipeline.audio.decoding import decode
from voice_eval_pipeline.providers.local import ESPEAK_LANGUAGES, Espeak
from voice_eval_pipeline.suite.limits import DEFAULT_LIMITS
from voice_eval_pipeline_tests.project import CHECKOUT

needs_espeak = pytest.mark.skipif(not shutil.which("espeak-ng"), reason="espeak-ng is not on PATH")

TINY = {"provider": "local", "model": "openai/whisper-tiny", "realtime_pacing": False}
CASE = {
    "audio": str(CHECKOUT / "suites/demo/audio/en-recharge.ogg"),
    "reference": "Recharge my phone with two hundred rupees.",
    "speech_end_ms": None,
}
NO_GATES = dict.fromkeys(DEFAULT_LIMITS)


@pytest.mark.models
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


@pytest.mark.models
def test_a_model_that_cannot_be_loaded_is_named_before_any_turn(project):
    pipeline = {"stt": TINY | {"model": str(project.suites)}, "llm": None, "tts": None}
    done = project.cli("run", project.suite(pipeline=pipeline), "--out", "out")
    assert done.returncode == 2
    assert f"the stt model {project.suites} cannot be loaded" in done.stderr


@needs_espeak
def test_espeak_speaks_each_case_in_its_own_language_without_a_key(project, vendor):
    languages = ["hi-IN", "sat-IN", "ta-IN"]
    suite = project.suite(
        [{"id": code, "language": code} for code in languages],
        pipeline={"llm": None, "tts": {"provider": "local", "model": "espeak-ng"}},
        gates=NO_GATES,
    )
    hindi, santali, tamil = (report := project.run(suite)[1])["results"]
    assert (hindi["status"], tamil["status"], hindi["cost"]["tts_inr"]) == ("passed", "passed", 0)
    assert hindi["billable_units"]["tts_bytes"] != tamil["billable_units"]["tts_bytes"]
    assert (santali["error"]["type"], santali["error"]["stage"]) == ("InvalidRequestError", "tts")
    assert any("espeak-ng has no voice for sat-IN" in warning for warning in report["warnings"])


def spoken(text, language="en", speaker="default", pace=1):
    return decode(b"".join(Espeak(speaker).speak(text, pace, language)))


@needs_espeak
@pytest.mark.parametrize("language", ESPEAK_LANGUAGES)
def test_each_espeak_voice_is_audible_and_does_not_clip(language):
    assert 0.05 < abs(spoken("4500, 12", language).samples).max() < 0.99


@needs_espeak
def test_espeak_takes_a_variant_and_a_pace_and_reads_any_text_as_text():
    usual = spoken("Pay by Monday")
    assert spoken("Pay by Monday", pace=2).seconds < 0.7 * usual.seconds
    assert spoken("Pay by Monday", speaker="f3").pcm() != usual.pcm()
    assert spoken("--version").seconds > 0.3
    assert spoken("[[4500]]").seconds > 0.8 * spoken("4500").seconds
    with pytest.raises(ValueError, match="a speaker is a variant"):
        Espeak("hi")


@needs_espeak
def test_espeak_needs_none_of_the_heavy_packages():
    blocked = "sys.modules.update(dict.fromkeys(['torch', 'transformers', 'piper', 'huggingface_hub']))"
    build = (
        "from voice_eval_pipeline.providers.local import build_app; build_app([['tts', 'espeak-ng', 'f3']])"
    )
    subprocess.run([sys.executable, "-c", f"import sys; {blocked}; {build}"], check=True)
