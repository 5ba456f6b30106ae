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


def matrix(project, variant=(), line=(), **sections):
    """Only the second variant mishears, and only on the noisy line."""
    only = {"variant": "new", "condition": "noisy", "cases": {"c0": ONE_ERROR}}
    return project.suite(
        [{"tags": ["cab"]}],
        mode="mock",
        mock_events=project.fixture([turn()], overrides=[only]).name,
        variants=[{"name": "old"}, {"name": "new", **dict(variant)}],
        conditions=[{"name": "noisy", "noise_snr_db": 5, **dict(line)}],
        **sections,
    )


STRICT = {"max_indic_wer": 0.1}


@pytest.mark.parametrize(
    ("gates", "cohort"),
    [(STRICT, ""), ({"each_language": STRICT}, " [en-IN]"), ({"by_tag": {"cab": STRICT}}, " [tag cab]")],
)
def test_every_variant_on_every_line_is_gated(project, gates, cohort):
    code, report = project.run(matrix(project, gates=gates))
    assert (code, failed(report)) == (1, [f"Indic WER mean{cohort} [new, noisy line]"])
    (gate,) = (gate for gate in report["gates"] if gate["status"] == "failed")
    assert (gate["variant"], gate["condition"]) == ("new", "noisy")
    assert report["gates"][0]["name"] == "normalized WER mean"


@pytest.mark.parametrize(
    ("variant", "line", "code"),
    [
        ({"gated": False}, {}, 0),
        ({}, {"gated": False}, 0),
        ({"gates": {"max_indic_wer": 0.3}}, {}, 0),
        ({}, {"gates": {"max_indic_wer": None}}, 0),
        ({"gates": {"max_indic_wer": 0.3}}, {"gates": {"max_indic_wer": 0.2}}, 1),
        ({"gates": {"max_indic_cer": 1}}, {}, 1),
    ],
    ids=["variant-explored", "line-explored", "wider", "waived", "the-line-wins", "the-rest-stay"],
)
def test_a_variant_or_a_line_can_have_its_own_gates_or_none(project, variant, line, code):
    assert project.run(matrix(project, variant, line, gates=STRICT))[0] == code


@pytest.mark.parametrize(
    ("variant", "problem"),
    [
        ({"gated": False}, "no run could fail"),
        ({"gated": False, "gates": STRICT}, "remove one"),
        ({"gates": {"by_tag": {"bill": STRICT}}}, "variants.only.gates.by_tag.bill: no case has this tag"),
    ],
)
def test_gates_that_could_never_fail_are_refused(project, variant, problem):
    done = project.cli("plan", project.suite(variants=[{"name": "only"} | variant]))
    assert (done.returncode, problem in done.stderr) == (2, True)


def test_changing_a_lines_gates_measures_nothing_again(project):
    def fingerprint(**own):
        report = project.run(matrix(project, own, own))[1]
        return report["provenance"]["captures"]["en-IN"]["fingerprint"]

    assert fingerprint() == fingerprint(gates=STRICT) == fingerprint(gated=False)


def test_one_case_is_not_failed_by_a_limit_that_only_another_can_test(project):
    suite = project.mock_suite(
        [{}, {"entities": ["cab"]}], [turn(), ONE_ERROR], gates={"min_entity_recall": 1}
    )
    assert [project.run(suite, "--case", case)[0] for case in ("c0", "c1")] == [0, 1]


def test_a_failed_limit_on_a_flag_names_the_cases(project):
    cut = turn(llm={"chunks": [{"at_ms": 20, "content": "It is", "finish_reason": "length"}]})
    suite = project.mock_suite([{}, {}], [turn(), cut], gates={"max_reply_truncated_rate": 0})
    assert "; raised in c1" in project.cli("run", suite, "--out", project.out).stderr


@pytest.mark.parametrize(
    ("gates", "names"),
    [
        ({}, ["normalized WER mean [ta-IN]"]),
        ({"max_normalized_wer": 0.3}, []),
        ({"by_language": {"tamil": {"max_normalized_wer": None}}}, []),
    ],
)
def test_other_languages_do_not_hide_one_that_is_surely_past_a_default_limit(project, gates, names):
    cases = [{"language": "hi-IN"}] * 45 + [{"language": "ta-IN"}] * 5
    suite = project.mock_suite(cases, [turn()] * 45 + [turn("quite other words now")] * 5, gates=gates)
    code, report = project.run(suite)
    assert (code, failed(report)) == (len(names), names)
