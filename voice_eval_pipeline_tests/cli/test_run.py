import json
from xml.etree import ElementTree

import pytest

from voice_eval_pipeline.store.outputs import MANIFEST
from voice_eval_pipeline_tests.project import KEY
from voice_eval_pipeline_tests.vendor import REPLY, SAID, turn

HINDI_AND_TAMIL = [{"language": "hi-IN"}, {"language": "ta-IN"}]
ARTIFACTS = {
    "report.json",
    "report.html",
    "llm-wer.jsonl",
    "llm-intent-entity.jsonl",
    "summary.md",
    "junit.xml",
}


def files_holding(folder, words):
    return {path for path in folder.rglob("*") if path.is_file() and words.encode() in path.read_bytes()}


def test_a_live_run_writes_every_artifact_and_keeps_its_words_and_its_key_out_of_them(project, vendor):
    done = project.cli("run", project.suite(HINDI_AND_TAMIL, execution={"concurrency": 2}), "--out", "out")
    assert done.returncode == 0, done.stderr
    printed = json.loads(done.stdout)
    assert (printed["report"], printed["gate_status"]) == (str(project.out / "report.json"), "passed")
    assert {path.name for path in project.out.iterdir()} == {*ARTIFACTS, MANIFEST}
    assert sorted(vendor.heard) == ["hi-IN", "ta-IN"]
    for words in (SAID, REPLY):
        holding = files_holding(project.out, words) | files_holding(project.data, words)
        assert {path.relative_to(project.data).parts[0] for path in holding} == {"private"}
        assert words not in done.stdout + done.stderr
    assert (project.data / "private").stat().st_mode & 0o077 == 0
    assert not files_holding(project.folder, KEY)


def test_a_failed_gate_exits_1_and_names_the_worst_language(project):
    suite = project.mock_suite(HINDI_AND_TAMIL, [turn(), turn("please look at that")])
    done = project.cli("run", suite, "--out", "out")
    assert done.returncode == 1
    assert "normalized WER mean: 0.375 is above the limit of 0.250; worst in ta-IN (0.750)" in done.stderr
    assert "ta-IN" in (project.out / "summary.md").read_text()
    assert ElementTree.parse(project.out / "junit.xml").findall(".//failure")


def test_a_failed_turn_exits_3_even_when_a_gate_fails_too(project):
    code, report = project.run(project.mock_suite(HINDI_AND_TAMIL, [turn("no"), {"error": "down"}]))
    assert (code, report["gate_status"], report["complete"]) == (3, "failed", False)


@pytest.mark.parametrize(
    ("execution", "out", "cause"),
    [({"budget_inr": 0.01}, "out", "budget"), ({}, "suites/clip.wav/out", "--out")],
)
def test_a_run_that_cannot_finish_is_refused_before_any_call(project, vendor, execution, out, cause):
    done = project.cli("run", project.suite(execution=execution), "--out", out)
    assert (done.returncode, done.stdout, vendor.calls) == (2, "", [])
    assert cause in done.stderr


def test_a_missing_key_is_named(project):
    done = project.cli("run", project.suite(), "--out", "out")
    assert done.returncode == 2
    assert "SARVAM_API_KEY" in done.stderr
    assert not list(project.data.glob("*/batches/*"))


def test_text_is_gone_after_a_run_whose_retention_is_zero(project, vendor):
    assert project.run(project.suite(retention={"private_days": 0}))[0] == 0
    assert not files_holding(project.data, SAID)


def test_a_folder_that_is_used_again_keeps_the_users_files_and_nothing_of_the_earlier_run(project):
    suite = project.mock_suite([{}], [turn()])
    project.run(suite)
    project.cli("baseline", suite, "--promote", "latest")
    project.run(suite, "--retain-audio", "--include-transcripts")
    (project.out / "audio/mine.wav").touch()
    (project.data / "support/baseline/mock.json").unlink()
    project.run(suite)
    assert {path.name for path in project.out.rglob("*") if path.is_file()} == {
        *ARTIFACTS,
        MANIFEST,
        "mine.wav",
    }
    assert not files_holding(project.out, SAID)


def test_promoting_a_run_repeats_its_warnings(project, vendor):
    suite = project.suite(pipeline={"llm": {"model": "sarvam-30b"}})
    warnings = project.run(suite)[1]["warnings"]
    done = project.cli("baseline", suite, "--promote", "latest")
    assert warnings and all(f"Warning: {warning}" in done.stderr for warning in warnings)
