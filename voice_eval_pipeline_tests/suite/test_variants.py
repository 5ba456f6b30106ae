import pytest

OWN_SERVER = """{provider: openai, model: m, base_url: 'http://localhost:1', api_key_env: MY_KEY,
    price: {per_hour: 1, retrieved_at: 2026-10-22}, chunk_ms: 100, vad: {silence_ms: 300}}"""


def suite(override, base=OWN_SERVER):
    return f"pipeline: {{stt: {base}}}\nvariants: [{{name: v, pipeline: {{stt: {override}}}}}]"


def test_a_variant_changes_only_what_it_names(load):
    stt = load(suite("{vad: {signals: false}}")).variants["v"].pipeline.stt
    assert (stt.model, stt.chunk_ms, stt.vad.silence_ms, stt.vad.signals) == ("m", 100, 300, False)


@pytest.mark.parametrize("blank", ["", "{}", "{vad: }"])
def test_a_blank_override_changes_nothing(load, blank):
    file = load(suite(blank))
    assert file.variants["v"].pipeline == file.suite.pipeline


def test_another_provider_inherits_no_address_key_or_model(load):
    stt = load(suite("{provider: sarvam}")).variants["v"].pipeline.stt
    assert (stt.model, stt.base_url, stt.price, stt.chunk_ms) == ("saaras:v3", None, None, 100)
    assert stt.key_variable == "SARVAM_API_KEY"


def test_a_key_does_not_follow_a_variant_to_another_server(load):
    assert (
        load(suite("{base_url: 'http://localhost:2', price: free}")).variants["v"].pipeline.stt.key_variable
        is None
    )


def test_another_model_needs_its_own_price(problems):
    assert "needs a price" in problems(suite("{model: bigger}"))[0]


def test_a_fault_that_variants_inherit_is_named_once(problems):
    assert problems(suite("{chunk_ms: x}", base="{modell: m}")) == [
        "pipeline.stt.modell: unknown key; did you mean model?",
        "variants[0].pipeline.stt.chunk_ms: must be a whole number",
    ]


def test_a_variant_can_detect_the_language_that_cases_state(load):
    file = load("""
        variants: [{name: told}, {name: detects, pipeline: {stt: {language: unknown}}}]
        cases: [{id: a, audio: a.wav, reference: x, language: ta}]
        """)
    sent = [file.recognition_language(file.suite.cases[0], each.pipeline) for each in file.variants.values()]
    assert sent == ["ta-IN", "unknown"]


def test_the_clean_line_runs_first_and_once(load):
    file = load("conditions: [{name: phone, telephone: true}, {name: clean}]\nexecution: {repetitions: 3}")
    assert (list(file.conditions), file.runs_per_case) == (["clean", "phone"], 6)
