import shutil

import numpy as np
import pytest
import soundfile

from voice_eval_pipeline_tests.project import CHECKOUT

CASE = "cases: [{id: a, audio: a.wav, reference: hello, %s}]"


@pytest.mark.parametrize(
    ("typed", "place"),
    [
        ("pipeline:\n  llm:\n  tts: {}", "pipeline.llm"),
        ("variants: [{name: a, pipeline: {tts: }}]", "variants[0].pipeline.tts"),
        ("gates:\n  max_normalized_wer:  # 0.1", "gates.max_normalized_wer"),
        ("gates: {by_tag: {gates: {min_success_rate: }}}", "gates.by_tag.gates.min_success_rate"),
        ("gates: {each_language: }", "gates.each_language"),
        ("regression: {<<: {max_success_rate_drop: }}", "regression.<<.max_success_rate_drop"),
        ("execution: {max_turns_per_minute: }", "execution.max_turns_per_minute"),
        ("intelligibility:", "intelligibility"),
        ("agent:", "agent"),
        ("conditions:\n# - {name: noisy, noise_snr_db: 5}", "conditions"),
        ("variants:", "variants"),
        ("gates: {by_language: }", "gates.by_language"),
        ("judge: {base_url: 'http://127.0.0.1', model: m, min_entity_score: }", "judge.min_entity_score"),
        ("expect:\n  never_says:\n", "expect.never_says"),
        (CASE % "expect: {says: }", "cases[0].expect.says"),
        (CASE % "expect: {tool: {name: pay, arguments: }}", "cases[0].expect.tool.arguments"),
    ],
)
def test_a_blank_that_would_switch_a_check_off_is_refused_and_null_is_named(problems, typed, place):
    assert any(f", {place}: is blank;" in problem and "null" in problem for problem in problems(typed))


@pytest.mark.parametrize(
    "typed",
    [
        "pipeline: {llm: null, tts: ~}\ngates: {max_normalized_wer: null}\nexpect: {never_says: null}",
        "pipeline:\ngates:\nexecution:\nvariants: null\nconditions: []\nscoring:",
        "pipeline: {stt: {vad: {min_speech_frames: }}, llm: {extra_body: {max_thinking: }}}",
        CASE % "tags: , entities: [{value: a, aliases: }], context: ",
        CASE % "expect: {says: [{value: a, aliases: }], tool: {name: pay, arguments: {note: }}}",
    ],
)
def test_null_and_a_blank_that_means_the_default_are_taken(load, typed):
    assert load(typed).languages == ["unknown"]


@pytest.mark.parametrize(
    ("clip", "reference", "code"),
    [("speech.ogg", "", 2), ("speech.ogg", " ", 2), ("speech.ogg", "[No speech]", 0), ("hiss.wav", "", 0)],
)
def test_a_blank_reference_in_a_table_needs_a_clip_without_speech(project, clip, reference, code):
    shutil.copy(CHECKOUT / "suites/demo/audio/en-refund.ogg", project.suites / "speech.ogg")
    soundfile.write(project.suites / "hiss.wav", np.random.default_rng(0).normal(0, 0.01, 16_000), 16_000)
    (project.suites / "cases.csv").write_text(f"id,audio,reference\na,clip.wav,hello\nb,{clip},{reference}\n")
    (project.suites / "support.yaml").write_text("cases: cases.csv")
    done = project.cli("plan", "suites/support.yaml")
    named = "cases.csv line 3 (b) reference: is blank" in done.stderr and "[no speech]" in done.stderr
    assert (done.returncode, named) == (code, bool(code))


def test_the_mark_of_no_speech_is_an_empty_reference(load, tmp_path):
    (tmp_path / "cases.csv").write_text("id,audio,reference\na,a.wav, [No\u00a0speech]\n", "utf-8")
    (case,) = load("cases: cases.csv").suite.cases
    assert (case.reference, case.has_reference) == ("", True)
