from pathlib import Path

import pytest

from voice_eval_pipeline.agents.registry import agent_of
from voice_eval_pipeline.suite import loading
from voice_eval_pipeline.suite.file import suite_key, voice_language
from voice_eval_pipeline.suite.loading import Overrides

PRICE = "{per_hour: 1, currency: USD, retrieved_at: 2026-10-22}"


def case(keys):
    return f"cases: [{{id: a, audio: a.wav, reference: x, {keys}}}]"


def test_only_cases_are_required(load):
    file = load("gates:\nexecution:\npipeline:")
    assert (file.suite.name, file.suite.mode, file.suite.execution.budget_inr) == ("support", "live", 10)
    assert [stage.model for stage in file.suite.pipeline.stages] == [
        "saaras:v3",
        "sarvam-105b-conversations",
        "bulbul:v3",
    ]
    assert agent_of(file).turns_per_minute == 30


def test_every_problem_comes_at_once_with_its_place_and_fix(problems):
    text = """
        gates: {max_normalised_wer: 0.2}
        execution: {budget_inr: .nan}
        cases:
          - {id: a, audio: gone.wav, reference: x, language: hindee}
          - {id: a, audio: a.wav}
        """
    assert problems(text, check_audio=lambda clip, _: "is gone" if clip.path == "gone.wav" else None) == [
        "execution.budget_inr: must be a plain finite number, such as 2.5",
        "gates.max_normalised_wer: unknown key; did you mean max_normalized_wer?",
        "cases[0] (a) language: 'hindee' is not a supported language; did you mean hi-IN?",
        "cases[1] (a) reference: is required; add it",
        "cases[1] (a): duplicate id, first used by cases[0] (a); give each case its own",
        "cases[0] (a): is gone",
    ]


@pytest.mark.parametrize(
    ("text", "problem"),
    [
        ("version: 2", "version: is newer than this release"),
        ("cases: []", "cases: is empty"),
        ("execution: {budget_inr: nan}", "execution.budget_inr: must be a finite number"),
        ("execution: {budget_inr: inf}", "execution.budget_inr: must be a finite number"),
        ("execution: {repetitions: 0}", "execution.repetitions: must be greater than or equal to 1"),
        ("gates: {min_success_rate: 99}", "gates.min_success_rate: must be less than or equal to 1"),
        (
            "pipeline: {stt: {vad: {signal: no}}}",
            "pipeline.stt.vad.signal: unknown key; did you mean signals?",
        ),
        ("pipeline: {llm: {max tokens: 5}}", "pipeline.llm: unknown key; did you mean max_tokens?"),
        ("pipeline: {llm: {provider: deepgram}}", "pipeline.llm.provider: unknown provider; use one of"),
        ("pipeline: {stt: {sample_rate: 44100}}", "pipeline.stt: the provider sarvam needs a sample_rate"),
        ("pipeline: {stt: {provider: openai, model: m}}", "pipeline.stt: the provider openai needs a price"),
        ("pipeline: {stt: {price: {per_hour: 1}}}", "pipeline.stt.price: add retrieved_at"),
        (f"pipeline: {{stt: {{price: {PRICE}}}}}", "pricing.exchange_rates: a price is in USD"),
        ("pricing: {retrieved_at: 01/02/2026}", "pricing.retrieved_at: must be a date"),
        ("automation: {timezone: India}", "automation.timezone: unknown time zone"),
        ("mode: simulated", "mock_events: is required in simulated mode"),
        ("mode: simulated\nmock_events: f\npipeline: {stt: {provider: local}}", "mode: the local provider"),
        ("variants: [{name: a}, {name: a}]", "variants: the name a is used 2 times"),
        ("conditions: [{name: phone}]", "conditions[0]: changes nothing"),
        ("conditions: [{name: clean, telephone: true}]", "conditions[0]: clean names the untouched line"),
        ("conditions: [{name: n, noise_file: n.wav}]", "conditions[0]: noise_file needs noise_snr_db"),
        ("intelligibility: {}\npipeline: {tts: null}", "intelligibility: there is no spoken reply"),
        ("judge: {base_url: 'http://localhost', model: m}", "judge: the judge reads transcripts"),
        ("gates: {by_language: {tamil: {}}}", "gates.by_language.ta-IN: no case is in this language"),
        ("gates: {by_language: {hi: {}, hindi: {}}}", "gates.by_language: names one language twice"),
        ("gates: {by_tag: {upi: {}}}", "gates.by_tag.upi: no case has this tag"),
        (case("tts_language: urdu"), "case a, tts_language: ur-IN has no voice on sarvam"),
        ("pipeline: {tts: {language: urdu}}", "pipeline.tts: the provider sarvam needs a language"),
        (
            "mode: simulated\nmock_events: f\npipeline: {stt: {provider: livekit, plugin: a, price: free}}",
            "mode: the livekit provider",
        ),
        (case("entities: [{aliases: [b]}]"), "cases[0] (a) entities[0].value: is required"),
        ("cases: [{id: a, audio: a.wav, reference: }]", "cases[0] (a) reference: has no value"),
    ],
)
def test_a_fault_gives_one_problem(problems, text, problem):
    (found,) = problems(text)
    assert found.startswith(problem)


@pytest.mark.parametrize("setting", ["api_key_env: sk-secret", "base_url: 'https://me:secret@localhost'"])
def test_a_key_in_the_file_is_refused_and_not_repeated(problems, setting):
    (problem,) = problems(f"pipeline: {{llm: {{{setting}}}}}")
    assert "secret" not in problem


@pytest.mark.parametrize(("limit", "cause"), [("MAX_CASES", "1 cases"), ("MAX_TURNS", "1 turns")])
def test_sizes_over_a_limit_are_refused(problems, monkeypatch, limit, cause):
    monkeypatch.setattr(loading, limit, 0)
    assert f"{cause}, over the limit" in problems("")[0]


@pytest.mark.parametrize(
    ("typed", "code"), [("hindi", "hi-IN"), ("hi", "hi-IN"), ("HI-in", "hi-IN"), ("or-IN", "od-IN")]
)
def test_a_language_by_any_of_its_names(load, typed, code):
    assert load(case(f"language: {typed}")).languages == [code]
    assert load(f"pipeline: {{stt: {{language: {typed}}}}}").languages == [code]


@pytest.mark.parametrize(
    ("keys", "tts", "voice"),
    [
        ("language: ta, tts_language: bn", "{language: en}", "bn-IN"),
        ("language: ta", "{language: en}", "en-IN"),
        ("language: ta", "{}", "ta-IN"),
        ("language: ur", "{}", "hi-IN"),
    ],
)
def test_which_voice_answers(load, keys, tts, voice):
    file = load(f"pipeline: {{tts: {tts}}}\n{case(keys)}")
    assert voice_language(file.suite.cases[0], file.suite.pipeline.tts) == voice


def test_flags_win_over_the_file(load):
    flags = Overrides(mock_events=Path("events.json"), retries=0, retain_audio=True)
    suite = load("execution: {retries: 3, concurrency: 2}", flags).suite
    assert (suite.mode, suite.output.retain_audio) == ("mock", True)
    assert (suite.execution.retries, suite.execution.concurrency) == (0, 2)


@pytest.mark.parametrize(("paced", "code"), [(True, 2), (False, 0)])
def test_plan_catches_a_paced_clip_that_outlasts_the_time_out(project, paced, code):
    suite = project.suite(execution={"timeout_seconds": 0.2}, pipeline={"stt": {"realtime_pacing": paced}})
    done = project.cli("plan", suite)
    assert (done.returncode, "raise execution.timeout_seconds" in done.stderr) == (code, paced)


def test_suite_keys_are_slugs_that_avoid_the_data_folders_own_names():
    assert [suite_key(Path(name)) for name in ("My Calls.yaml", "private.yml")] == [
        "my_calls",
        "private_suite",
    ]
    assert suite_key(Path("हिंदी.yaml")) != suite_key(Path("தமிழ்.yaml"))


def test_a_system_prompt_may_come_from_a_file(load, problems, tmp_path):
    (tmp_path / "prompt.txt").write_bytes("\ufeffनमस्ते।\r\nBe brief.\r\n".encode())
    text = "pipeline: {llm: {system_prompt: {file: prompt.txt}}}\nvariants: [{name: a}]"
    assert load(text).variants["a"].pipeline.llm.system_prompt == "नमस्ते।\nBe brief."
    (tmp_path / "prompt.txt").write_text("\n")
    assert problems(text) == ["is empty, so it cannot be a system_prompt"]
