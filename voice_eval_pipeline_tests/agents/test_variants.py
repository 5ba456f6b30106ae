"""Several stacks and lines in one run."""

import soundfile

from voice_eval_pipeline.audio.decoding import read_clip
from voice_eval_pipeline.callers.clips import Clips
from voice_eval_pipeline.steps.raw_stage_timings import jobs_of
from voice_eval_pipeline.steps.suite_config import suite_config

VARIANTS = [{"name": "a"}, {"name": "b", "pipeline": {"llm": {"temperature": 1}}}]


def test_providers_are_mixed_freely_and_each_variant_leads_in_turn(project, vendor, monkeypatch):
    monkeypatch.setenv("DEEPGRAM_API_KEY", "another-key")
    other = {"model": "m", "price": "free", "base_url": f"http://{vendor.address}"}
    mixed = {"stt": other | {"provider": "deepgram"}, "tts": other | {"provider": "openai", "speaker": "v"}}
    suite = project.suite(
        variants=[{"name": "a"}, {"name": "b", "pipeline": mixed}], execution={"repetitions": 2}
    )
    code, report = project.run(suite)
    a = ["/speech-to-text/ws", "/v1/chat/completions", "/text-to-speech/stream"]
    b = ["/v1/listen", "/v1/chat/completions", "/audio/speech"]
    assert (code, vendor.calls) == (0, a + b + b + a)
    assert {(r["variant"], r["cost"]["tts_inr"]) for r in report["results"]} == {("a", 0.051), ("b", 0)}


def test_languages_take_turns_and_a_cases_variants_run_side_by_side(project):
    cases = [{"language": "hi-IN"}, {"language": "hi-IN"}, {"language": "ta-IN"}]
    checked = suite_config(project.suite(cases, variants=VARIANTS))
    order = [job.key.case_id + job.key.variant for job in jobs_of(checked, None, checked.file.languages)]
    assert order == ["c0a", "c0b", "c2a", "c2b", "c1b", "c1a"]


def test_variants_hear_the_same_noise_and_repetitions_do_not(project):
    noisy = [{"name": "noisy", "noise_snr_db": 10}]
    checked = suite_config(project.suite(variants=VARIANTS, conditions=noisy, execution={"repetitions": 2}))
    clips, heard = Clips(checked.file, checked.clips), {}
    for job in jobs_of(checked, None, checked.file.languages):
        audio = clips.on_the_line(job.key, job.script[0], 16_000).pcm()
        heard.setdefault(audio, set()).add((job.key.condition, job.key.repetition))
    assert heard.pop(read_clip(project.suites / "clip.wav").pcm()) == {("clean", 1), ("clean", 2)}
    assert list(heard.values()) == [{("noisy", 1)}, {("noisy", 2)}]


def test_a_silent_noise_file_is_refused_before_any_call(project, vendor):
    soundfile.write(project.suites / "hush.wav", [0.0] * 1600, 16_000)
    suite = project.suite(conditions=[{"name": "noisy", "noise_snr_db": 10, "noise_file": "hush.wav"}])
    done = project.cli("run", suite, "--out", "out")
    assert (done.returncode, vendor.calls) == (2, [])
    assert "hush.wav is silent" in done.stderr
