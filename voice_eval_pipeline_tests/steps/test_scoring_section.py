"""A change in what is forgiven is no change in the agent."""

import shutil

import pytest

from voice_eval_pipeline_tests.project import read_json
from voice_eval_pipeline_tests.vendor import turn

CASES = [{"language": "hi-IN", "reference": "मेरा नैच लोन कब कटेगा", "entities": ["लोन"]}] * 6
HEARD = [turn("मेरा NACH loan कब कटेगा")] * 6
LOOSE = {"gates": dict.fromkeys(["max_normalized_wer", "max_normalized_cer", "min_configured_entity_recall"])}
GLOSSARY = {"glossary": [["NACH", "नैच"]]}
STRICT = {"loanwords": False}


def run(project, scoring, *flags):
    limits = {"max_indic_wer_increase": 0.02, "max_entity_recall_drop": 0.02}
    suite = project.mock_suite(CASES, HEARD, scoring=scoring, regression=limits, **LOOSE)
    return suite, *project.run(suite, *flags)


def figures(report):
    corpus = report["aggregates"]["suite"]["corpus"]
    return corpus["indic_wer"], corpus["entity_recall"]


def test_the_section_changes_scores_without_a_new_measurement_and_keeps_its_words_private(project):
    *_, first = run(project, STRICT)
    *_, second = run(project, STRICT | GLOSSARY, "--resume")
    assert (figures(first), figures(second)) == ((0.4, 0), (0.2, 0))
    assert first["provenance"]["batch"] == second["provenance"]["batch"]
    assert not [path for path in project.out.iterdir() if "NACH" in path.read_text("utf-8")]


def test_the_page_aligns_words_as_they_were_scored(project):
    run(project, STRICT | GLOSSARY, "--include-transcripts")
    page = (project.out / "report.html").read_text("utf-8")
    assert '"substitute"><bdi>लोन</bdi><bdi>loan</bdi>' in page
    assert '"equal"><bdi>नैच</bdi><bdi>नैच</bdi>' in page


@pytest.mark.parametrize(("before", "after"), [(GLOSSARY, STRICT), (STRICT, GLOSSARY)])
@pytest.mark.parametrize("has_text", [True, False])
def test_a_changed_section_is_neither_a_regression_nor_an_improvement(project, before, after, has_text):
    suite, *_ = run(project, before)
    assert project.cli("baseline", suite, "--promote", "latest").returncode == 0
    if not has_text:
        shutil.rmtree(project.data / "private")
    run(project, after)
    comparison = read_json(project.out / "comparison.json")
    deltas = {
        comparison["evidence"]["suite"].get(name, {}).get("delta") for name in ("indic_wer", "entity_recall")
    }
    assert deltas == ({0} if has_text else {None})
    assert ("scored again" if has_text else "left out") in " ".join(comparison["warnings"])
    assert "scoring.loanwords" in [change["path"] for change in comparison["config_diff"]]


def test_a_new_normaliser_is_marked_in_trends_and_not_compared_once_the_text_is_gone(project, monkeypatch):
    suite = project.mock_suite(CASES, HEARD, **LOOSE)
    with monkeypatch.context() as earlier:
        earlier.setattr("voice_eval_pipeline.steps.run.NORMALIZER_VERSION", 1)
        project.run(suite)
    project.cli("baseline", suite, "--promote", "latest")
    shutil.rmtree(project.data / "private")
    trend = project.data / "support/trends/mock/suite.html"
    assert ">scoring changed<" not in trend.read_text("utf-8")
    assert project.run(suite)[0] == 0
    assert "indic_wer" not in read_json(project.out / "comparison.json")["evidence"]["suite"]
    assert ">scoring changed<" in trend.read_text("utf-8")
