"""What fails against a baseline."""

import json
import shutil

import pytest

from voice_eval_pipeline_tests.project import read_json
from voice_eval_pipeline_tests.vendor import SAID, turn

LOOSE = dict.fromkeys(["max_normalized_wer", "max_normalized_cer", "min_configured_entity_recall"])
MISHEARD = turn("please book a cap")
WAIT = "max_speech_end_to_audible_p95_increase_ms"


def night(project, cases, entries, overrides=(), **sections):
    """The exit code, and the names of the regression gates that failed."""
    fixture = project.fixture(entries, overrides=list(overrides))
    suite = project.suite(cases, mode="mock", mock_events=fixture.name, **{"gates": LOOSE} | sections)
    code, compared = project.run(suite)[0], project.out / "comparison.json"
    gates = read_json(compared)["gates"] if compared.exists() else []
    return code, [gate["name"] for gate in gates if gate["status"] == "failed"]


def baseline(project, *args, **sections):
    night(project, *args, **sections)
    assert project.cli("baseline", project.suites / "support.yaml", "--promote", "latest").returncode == 0


def ending_late(ms):
    entry = turn()
    for event in entry["stt"][1:]:
        event["at_ms"] += ms
    return entry


def variants(*names, **last):
    return [*({"name": name} for name in names[:-1]), {"name": names[-1]} | last]


@pytest.mark.parametrize(
    ("later_ms", "limits", "code"),
    [(100, {}, 0), (1500, {}, 1), (1500, {WAIT: 2000}, 0), (1500, {WAIT: None}, 0)],
)
def test_a_longer_wait_fails_unless_its_limit_is_wider_or_null(project, later_ms, limits, code):
    baseline(project, [{}] * 8, [turn()] * 8)
    got, failed = night(project, [{}] * 8, [ending_late(later_ms)] * 8, regression=limits)
    assert (got, failed[:1]) == (code, ["speech end to audible p95 increase"] * code)


def test_one_language_that_got_worse_fails_though_the_others_dilute_it(project):
    said = "one morning i would like to book a cab to the old railway station"
    cases = [
        {"language": code, "reference": said} for code in ("ta", "hi", "bn", "te", "en") for _ in range(6)
    ]
    baseline(project, cases, [turn(said)] * 30)
    code, failed = night(project, cases, [turn(said.replace("cab", "cap"))] * 6 + [turn(said)] * 24)
    assert (code, failed) == (1, ["normalized WER increase [ta-IN]", "Indic WER increase [ta-IN]"])


def test_easy_new_cases_do_not_hide_a_regression_in_the_old_ones(project):
    baseline(project, [{}] * 6, [MISHEARD] * 6)
    failed = night(project, [{}] * 12, [turn("please look a cap")] * 6 + [turn()] * 6)[1]
    assert "normalized WER increase in the shared cases" in failed


@pytest.mark.parametrize(("percent", "code"), [(15, 1), (1000, 0), (None, 0)])
def test_the_limit_on_cost_also_holds_for_a_turn(project, percent, code):
    baseline(project, [{}] * 12, [turn()] * 12)
    dear = turn(llm=turn()["llm"] | {"usage": {"prompt_tokens": 3000, "completion_tokens": 10}})
    got, failed = night(project, [{}] * 5, [dear] * 5, regression={"max_cost_increase_percent": percent})
    assert (got, "cost per turn increase" in failed) == (code, bool(code))


@pytest.mark.parametrize(("gated", "code"), [(True, 1), (False, 0)])
def test_each_variant_is_held_against_its_own_rows(project, gated, code):
    poor, poorer = ([{"variant": "b", "cases": {"c0": entry}}] for entry in (MISHEARD, turn("please")))
    listed = variants("a", "b", gated=gated)
    baseline(project, [{}], [turn()], poor, variants=listed)
    assert night(project, [{}], [turn()], poor, variants=listed[::-1]) == (0, [])
    assert night(project, [{}], [turn()], poorer, variants=listed) == (
        code,
        ["normalized WER increase [b]"] * code,
    )


def test_renaming_a_variant_does_not_hide_its_regression(project):
    baseline(project, [{}], [turn()], variants=variants("a", "b"))
    worse = [{"variant": "c", "cases": {"c0": MISHEARD}}]
    assert night(project, [{}], [turn()], worse, variants=variants("a", "c"))[1] == [
        "normalized WER increase [c]"
    ]


@pytest.mark.parametrize("place", [0, 1])
@pytest.mark.parametrize(("gated", "code"), [(True, 1), (False, 0)])
def test_a_gated_variant_without_baseline_rows_is_no_pass(project, place, gated, code):
    baseline(project, [{}], [turn()], variants=variants("a"))
    listed = variants("a")
    listed.insert(place, {"name": "new", "gated": gated})
    assert night(project, [{}], [turn()], variants=listed)[0] == code
    assert ("nothing to compare" in (project.out / "summary.md").read_text("utf-8")) == gated


@pytest.mark.parametrize(
    ("case", "sections", "gate"),
    [
        ({"reference": SAID + "."}, {}, "normalized WER increase"),
        ({}, {"scoring": {"glossary": [["cab", "cap"]]}}, "Indic WER increase"),
    ],
    ids=["reference", "glossary"],
)
def test_an_edit_that_leaves_nothing_to_compare_is_no_pass(project, case, sections, gate):
    limits = {"max_indic_wer_increase": 0.02}
    baseline(project, [{}] * 2, [turn()] * 2, regression=limits)
    shutil.rmtree(project.data / "private")
    code, failed = night(project, [case] * 2, [turn()] * 2, regression=limits, **sections)
    assert (code, failed[0]) == (1, gate)


def test_a_latency_that_the_baseline_had_and_the_run_lacks_is_no_pass(project):
    baseline(project, [{}], [turn()])
    assert night(project, [{}], [turn()], pipeline={"tts": None}) == (1, ["EOS to first audio p95 increase"])


def test_a_suite_that_never_spoke_a_reply_skips_the_limits_on_its_wait(project):
    sections = {"pipeline": {"llm": None, "tts": None}, "regression": {WAIT: 250}}
    baseline(project, [{}], [turn()], **sections)
    assert night(project, [{}], [turn()], **sections) == (0, [])


def test_a_figure_that_an_old_baseline_never_had_fails_nothing(project):
    limits = {"max_reply_truncated_rate_increase": 0}
    baseline(project, [{}], [turn()], regression=limits)
    stored = read_json(path := project.data / "support/baseline/mock.json")
    del stored["aggregates"]["suite"]["flag_rates"]["reply_truncated"]
    stored["results"][0]["flags_checked"].remove("reply_truncated")
    path.write_text(json.dumps(stored))
    assert night(project, [{}], [turn()], regression=limits) == (0, [])
    assert (
        "the baseline is older than that figure" in read_json(project.out / "comparison.json")["warnings"][-1]
    )


def test_rewriting_some_cases_does_not_hide_the_breakage_of_others(project):
    def saying(word):
        return turn(llm=turn()["llm"] | {"chunks": [{"at_ms": 20, "content": word}]})

    def case(word):
        return {"context": f"Say {word}.", "expect": {"says": [word]}}

    sections = {
        "gates": LOOSE | {"min_expectation_pass_rate": 0.5},
        "regression": {"max_expectation_pass_rate_drop": 0.1},
    }
    baseline(project, [case("yes")] * 6, [saying("yes")] * 6, **sections)
    after = night(project, [case("no")] * 3 + [case("yes")] * 3, [saying("no")] * 6, **sections)
    assert after == (1, ["expectation pass rate drop"])
