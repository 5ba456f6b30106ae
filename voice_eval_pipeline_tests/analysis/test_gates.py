import pytest

from voice_eval_pipeline_tests.project import read_json
from voice_eval_pipeline_tests.vendor import turn

ONE_ERROR = turn("please book a cap")


def failed(document):
    return [gate["name"] for gate in document["gates"] if gate["status"] == "failed"]


def test_any_figure_can_be_gated_for_a_language_or_a_tag(project):
    gates = {
        "each_language": {"max_indic_wer": 0.2},
        "by_language": {"hindi": {"max_llm_time_to_first_token_p95_ms": 19}},
        "by_tag": {"billing": {"max_corpus_raw_wer": 0.25}},
    }
    cases = [{"language": "hi-IN"}, {"language": "ta-IN", "tags": ["billing"]}]
    code, report = project.run(project.mock_suite(cases, [turn(), ONE_ERROR], gates=gates))
    assert (code, failed(report)) == (1, ["LLM first token p95 (ms) [hi-IN]", "Indic WER mean [ta-IN]"])


def test_a_limit_without_a_value_fails(project):
    assert project.run(project.mock_suite([{}], [turn()], gates={"max_reply_wer": 1}))[0] == 1


def test_a_suite_without_a_reply_skips_the_default_latency_gate(project):
    code, report = project.run(project.mock_suite([{}], [turn()], pipeline={"llm": None, "tts": None}))
    assert (code, report["gates"][3]["status"]) == (0, "skipped")


def test_cases_without_entities_do_not_pad_the_recall_over_entities(project):
    _, report = project.run(project.mock_suite([{"entities": ["cab", "book"]}, {}], [ONE_ERROR, turn()]))
    suite = report["aggregates"]["suite"]
    assert (suite["quality"]["configured_entity_recall"]["mean"], suite["corpus"]["entity_recall"]) == (
        0.75,
        0.5,
    )


def test_gating_on_evidence_forgives_one_case_and_catches_one_language(project):
    cases = [{"language": language} for language in ("hi-IN", "ta-IN") for _ in range(10)]

    def against_baseline(entries, gate_on):
        suite = project.mock_suite(cases, entries, regression={"gate_on": gate_on})
        project.run(suite)
        return failed(read_json(project.out / "comparison.json"))

    project.run(suite := project.mock_suite(cases, [turn()] * 20))
    project.cli("baseline", suite, "--promote", "latest")
    one_case = [turn("police look the cap"), *[turn()] * 19]
    assert against_baseline(one_case, "delta") == ["normalized WER increase"]
    assert against_baseline(one_case, "evidence") == []
    assert "normalized WER increase [ta-IN]" in against_baseline([turn()] * 10 + [ONE_ERROR] * 10, "evidence")


@pytest.mark.parametrize("key", ["max_tts_total_p50_increase_ms", "max_tts_total_p50_ms_increase"])
def test_any_figure_can_be_a_regression_limit(project, key):
    project.run(suite := project.mock_suite([{}], [turn()]))
    project.cli("baseline", suite, "--promote", "latest")
    slower = turn(tts={"chunks": [{"at_ms": 120, "bytes": 9600}]})
    project.run(project.mock_suite([{}], [slower], regression={key: 50, "max_entity_recall_drop": 0.1}))
    # No case has an entity, so that limit has no value.
    assert failed(read_json(project.out / "comparison.json")) == [
        "entity recall drop",
        "TTS total p50 increase",
    ]
