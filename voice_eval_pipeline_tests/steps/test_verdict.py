import re
import shutil

import numpy as np
import pytest
import soundfile

from voice_eval_pipeline_tests.project import read_json
from voice_eval_pipeline_tests.reports.samples import section, words
from voice_eval_pipeline_tests.vendor import turn

LOOSE = dict.fromkeys(["max_normalized_wer", "max_normalized_cer", "min_configured_entity_recall"])
MISHEARD = turn("please book a cap")


def night(project, cases, entries, **sections):
    done = project.cli(
        "run", project.mock_suite(cases, entries, **{"gates": LOOSE} | sections), "--out", project.out
    )
    assert done.stdout, done.stderr
    return done


def baseline(project, cases, entries, **sections):
    night(project, cases, entries, **sections)
    assert project.cli("baseline", project.suites / "support.yaml", "--promote", "latest").returncode == 0


def text(project, name):
    return (project.out / name).read_text("utf-8")


def test_what_is_worse_within_a_wider_limit_or_none_passes_and_is_on_every_surface(project):
    cases = [{"language": code, "entities": ["cab"]} for code in ("ta-IN", "hi-IN") for _ in range(8)]
    limits = dict.fromkeys(["max_indic_wer_increase", "max_entity_recall_drop"])
    unlimited = {"regression": limits | {"max_normalized_wer_increase": 0.5}}
    baseline(project, cases, [turn()] * 16, **unlimited)
    done = night(project, cases, [MISHEARD] * 8 + [turn()] * 8, **unlimited)
    assert done.returncode == 0
    pages = [words(text(project, name)) for name in ("report.html", "comparison.html")]
    for shown in (done.stderr, text(project, "summary.md").replace("\\", ""), *pages):
        assert "assed, but worse than its baseline" in shown
        assert re.search(r"Entity recall is worse than the baseline in [^A-Z]*ta-IN \(−1.000\)", shown)
        assert re.search(r"Normalized WER mean is worse than the baseline in [^A-Z]*ta-IN \(\+0.250\)", shown)
    assert "Entity recall is worse" in text(project, "junit.xml")
    assert 'href="comparison.html"' in text(project, "report.html")
    assert 'href="report.html"' in text(project, "comparison.html")


def test_a_delta_gate_that_fails_on_noise_says_so(project):
    baseline(project, [{}] * 8, [turn()] * 8)
    for misheard, doubted in ((1, True), (8, False)):
        done = night(project, [{}] * 8, [MISHEARD] * misheard + [turn()] * (8 - misheard))
        assert (done.returncode, "cannot tell that from noise" in done.stderr) == (1, doubted)


def test_edited_cases_are_configuration_changes(project):
    baseline(project, [{"entities": ["cab"]}, {"tags": ["a", "b"]}], [turn()] * 2)
    soundfile.write(project.suites / "other.wav", 0.2 * np.sin(np.arange(4800) * 0.2), 16_000)
    (project.suites / "renamed.wav").write_bytes((project.suites / "clip.wav").read_bytes())
    edited = {"audio": "other.wav", "context": "a secret", "entities": ["book"]}
    night(project, [edited, {"audio": "renamed.wav", "tags": ["b", "a"]}], [turn()] * 2)
    changes = read_json(project.out / "comparison.json")["config_diff"]
    assert {change["path"]: list(change["candidate"]) for change in changes} == {
        f"cases.{key}": ["c0"] for key in edited
    }
    assert "cases.audio changed in 1 case (c0)" in words(
        section(text(project, "comparison.html"), "configuration")
    )
    assert "secret" not in text(project, "comparison.json")


def test_a_failed_gate_lists_the_cases_of_its_own_cohort(project):
    cases = [{"language": "ta-IN"}] * 13 + [{"language": "en-IN"}]
    gates = LOOSE | {"by_language": {"en-IN": {"max_normalized_wer": 0.1}}}
    night(project, cases, [turn("nothing like it")] * 13 + [MISHEARD], gates=gates)
    assert re.findall(r"\bc\d+\b", words(section(text(project, "report.html"), "failed"))) == ["c13"]


def test_failures_are_ordered_by_weight_and_every_id_is_on_the_page(project):
    cases = [{"language": code} for code in ("bn-IN", "en-IN", "hi-IN", "ta-IN", *["te-IN"] * 12)]
    done = night(project, cases, [{"error": "down"}] * 16)
    failures = words(section(text(project, "report.html"), "failures"))
    assert "Telugu (12), Bengali (1)" in failures and "12 in te-IN, 1 in bn-IN" in done.stderr
    ids = re.findall(r"\bc(\d+)\b", failures)
    assert sorted(map(int, ids)) == list(range(16)) and int(ids[0]) >= 4


def test_a_trend_leads_to_each_language_and_each_run_and_marks_failures(project):
    night(project, [{}], [turn()], gates={})
    night(project, [{}], [turn("nothing like it")], gates={}, output={"include_transcripts": True})
    trends = project.data / "support/trends/mock"
    assert 'href="en-IN.html"' in (trends / "suite.html").read_text("utf-8")
    runs = section((trends / "en-IN.html").read_text("utf-8"), "runs")
    newest, oldest = ((trends / link).read_text("utf-8") for link in re.findall('href="(.*?)"', runs))
    assert ("<h2>Failed" in newest, "<h2>Passed" in oldest, runs.count('"pill failed"')) == (True, True, 1)
    assert "nothing like it" not in words(newest)


SAID, LOST = "मैं कल पैसे नहीं भरूँगा", "मैं कल पैसे भरूँगा"


@pytest.mark.parametrize(
    ("expired", "change", "note"),
    [
        (False, 0.06, "scored again, as the candidate was, in 1 case (c0)"),
        (True, 0.066667, "left out of raw WER"),
    ],
)
def test_correcting_a_reference_does_not_hide_a_regression(project, expired, change, note):
    cases = [{"language": "hi", "reference": SAID}] * 10
    baseline(project, [cases[0] | {"reference": "कुछ और ही लिखा था"}, *cases[1:]], [turn(SAID)] * 10)
    stored = (project.data / "support/baseline/mock.json").read_bytes()
    if expired:
        shutil.rmtree(project.data / "private")
    done = night(project, cases, [turn(SAID)] * 7 + [turn(LOST)] * 3)
    assert (done.returncode, read_json(project.out / "comparison.json")["gates"][0]["delta"]) == (1, change)
    assert note in done.stderr and note in words(text(project, "report.html"))
    assert (project.data / "support/baseline/mock.json").read_bytes() == stored


def test_an_old_transcript_is_not_scored_against_a_new_recordings_reference(project):
    baseline(project, [{}] * 3, [turn()] * 3)
    soundfile.write(project.suites / "other.wav", 0.2 * np.sin(np.arange(4800) * 0.2), 16_000)
    rerecorded = {"audio": "other.wav", "reference": "something else entirely"}
    done = night(project, [rerecorded, {}, {}], [turn(rerecorded["reference"]), MISHEARD, MISHEARD])
    assert (done.returncode, read_json(project.out / "comparison.json")["gates"][0]["delta"]) == (1, 0.25)


@pytest.mark.parametrize(("expired", "status", "delta"), [(False, "passed", 0), (True, "skipped", None)])
def test_a_new_normaliser_is_neither_a_regression_nor_an_improvement(
    project, monkeypatch, expired, status, delta
):
    limits = {"regression": {"max_indic_wer_increase": 0.02}}
    with monkeypatch.context() as older:
        older.setattr("voice_eval_pipeline.steps.run.NORMALIZER_VERSION", 1)
        baseline(project, [{}] * 6, [MISHEARD] * 6, **limits)
    # As if the older normaliser had forgiven the error.
    path = project.data / "support/baseline/mock.json"
    path.write_text(path.read_text("utf-8").replace('"indic_wer":0.25', '"indic_wer":0.0'), "utf-8")
    if expired:
        shutil.rmtree(project.data / "private")
    done = night(project, [{}] * 6, [MISHEARD] * 6, **limits)
    gate = read_json(project.out / "comparison.json")["gates"][-1]
    assert (done.returncode, gate["status"], gate["delta"], "worse" in done.stderr) == (
        0,
        status,
        delta,
        False,
    )
    assert ("max_indic_wer_increase was skipped" in done.stderr) == expired
    assert "scoring changed</span>" in (project.data / "support/trends/mock/suite.html").read_text("utf-8")


def test_a_large_change_that_too_few_cases_cannot_prove_is_a_warning(project):
    evidence = {"regression": {"gate_on": "evidence"}}
    baseline(project, [{}] * 5, [turn()] * 5, **evidence)
    done = night(project, [{}] * 5, [MISHEARD] * 4 + [turn("nothing like it")], **evidence)
    assert (
        done.returncode == 0 and "increase is +0.400, past its limit, but 5 cases are too few" in done.stderr
    )


def test_a_failed_limit_has_one_line_whose_languages_have_its_sign(project):
    cases = [{"language": code, "entities": ["cab"]} for code in ("ta-IN", "hi-IN") for _ in range(8)]
    limits = dict.fromkeys(["max_normalized_wer_increase", "max_indic_wer_increase"])
    limits |= {"gate_on": "evidence", "max_entity_recall_drop": 0.02}
    baseline(project, cases, [turn()] * 16, regression=limits)
    done = night(project, cases, [MISHEARD] * 8 + [turn()] * 8, regression=limits)
    assert re.findall("against the baseline, (.*)", done.stderr) == [
        "entity recall drop: +0.500 is above the limit of +0.020; worst in ta-IN (+1.000)"
    ]


def test_a_longer_wait_names_the_part_that_rose(project):
    cases, late = [{"speech_end_ms": 300}] * 8, turn()
    for event in late["stt"][1:]:
        event["at_ms"] += 600
    baseline(project, cases, [turn()] * 8)
    assert "the part that rose most is endpointing (+600 ms)" in night(project, cases, [late] * 8).stderr


def test_a_later_variant_that_is_past_a_limit_is_named_on_every_surface(project):
    fixture = project.fixture([turn()], overrides=[{"variant": "cheap", "cases": {"c0": MISHEARD}}])
    variants = [{"name": "best"}, {"name": "cheap", "pipeline": {"llm": {"max_tokens": 50}}}]
    gates = LOOSE | {"max_normalized_wer": 0.1}
    suite = project.suite(mode="mock", mock_events=fixture.name, variants=variants, gates=gates)
    done = project.cli("run", suite, "--out", project.out)
    assert done.returncode == 1
    for shown in (
        done.stderr,
        text(project, "summary.md").replace("\\", ""),
        words(text(project, "report.html")),
    ):
        assert "ormalized WER mean [cheap]: 0.250 is above the limit of 0.100" in shown
    assert 'name="normalized WER mean [cheap]"' in text(project, "junit.xml")
