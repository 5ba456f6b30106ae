import json

import pytest

from voice_eval_pipeline_tests.project import read_json
from voice_eval_pipeline_tests.vendor import SAID, turn

CASES = [{"language": "hi-IN"}, {"language": "ta-IN"}]
SLIGHTLY_WORSE = [turn(), turn("please book a cap")]


def promoted(project, *flags):
    suite = project.mock_suite(CASES, [turn(), turn()])
    project.run(suite, *flags)
    assert project.cli("baseline", suite, "--promote", "latest").returncode == 0
    return suite


def test_a_run_within_its_limits_still_fails_against_its_baseline(project):
    promoted(project)
    done = project.cli("run", project.mock_suite(CASES, SLIGHTLY_WORSE), "--out", "out")
    assert done.returncode == 1
    assert json.loads(done.stdout)["gate_status"] == "failed"
    assert (
        "normalized WER increase: +0.125 is above the limit of +0.020; worst in ta-IN (+0.250)" in done.stderr
    )
    assert read_json(project.out / "report.json")["gate_status"] == "passed"
    assert read_json(project.out / "comparison.json")["gate_status"] == "failed"
    page = (project.out / "report.html").read_text()
    assert "<h2>Failed" in page and "Against the baseline, normalized WER increase" in page


def test_a_baseline_keeps_no_text_and_names_its_run(project):
    suite = promoted(project, "--include-transcripts")
    shown = json.loads(project.cli("baseline", suite).stdout)
    assert shown["run"] == read_json(project.out / "report.json")["provenance"]["batch"]
    assert SAID not in (project.data / "support/baseline/mock.json").read_text()


def test_an_incomplete_run_is_not_promoted(project):
    suite = project.mock_suite(CASES, [turn(), {"error": "down"}])
    project.run(suite)
    done = project.cli("baseline", suite, "--promote", "latest")
    assert (done.returncode, "incomplete" in done.stderr) == (2, True)
    assert json.loads(project.cli("baseline", suite).stdout)["baseline"] is None


def test_a_replay_is_never_held_against_a_live_baseline(project, vendor):
    suite = project.suite(CASES)
    project.run(suite)
    project.cli("baseline", suite, "--promote", "latest")
    assert project.run(suite, "--mock-events", project.fixture(SLIGHTLY_WORSE))[0] == 0


@pytest.mark.parametrize("content", ["{", '{"schema_version": "sarvam.voice-eval/v2"}'])
def test_a_baseline_that_cannot_be_read_fails_the_run_after_its_report(project, content):
    suite = promoted(project)
    (project.data / "support/baseline/mock.json").write_text(content)
    done = project.cli("run", suite, "--out", "second")
    assert (done.returncode, "the baseline cannot be used" in done.stderr) == (1, True)
    assert (project.folder / "second/report.json").exists()


def test_a_deepgram_baseline_from_before_its_silence_was_stated_is_warned_of(project):
    stt = {"provider": "deepgram", "model": "nova-3", "price": "free"}
    _, report = project.run(project.mock_suite([{}], [turn()], pipeline={"stt": stt}))
    report["config"]["pipeline"]["stt"]["vad"]["silence_ms"] = None
    (project.folder / "old.json").write_text(json.dumps(report))
    said = project.cli("compare", "old.json", "out", "--out", "compared").stderr
    assert "pipeline.stt.vad.silence_ms went from the vendor's default to 500 ms" in said
