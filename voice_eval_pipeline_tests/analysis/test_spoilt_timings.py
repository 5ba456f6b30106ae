"""Turns in which the measuring process ran late."""

import json
import signal
import time

import pytest

from voice_eval_pipeline.analysis.aggregates import describe, too_few_timings
from voice_eval_pipeline.analysis.frame import frame_of, is_spoilt, with_case_numbers
from voice_eval_pipeline.records.report import Aggregates
from voice_eval_pipeline_tests.project import read_json, wait_for
from voice_eval_pipeline_tests.reports.samples import turn


def cohort_of(on_time, late):
    rows = [turn(f"c{n}", wait=1000, lateness_ms=5) for n in range(on_time)]
    rows += (turn(f"late{n}", wait=4000, lateness_ms=3000) for n in range(late))
    return describe(*with_case_numbers(frame_of(rows)))


@pytest.mark.parametrize(
    ("lateness", "wait", "spoilt"),
    [
        (None, 900, False),
        (90, 50, False),
        (150, 900, False),
        (150, 500, True),
        (300, 3000, True),
        (300, 4500, False),
        (3000, 9000, True),
    ],
)
def test_lateness_spoils_a_turn_only_when_it_matters_beside_the_wait(lateness, wait, spoilt):
    assert is_spoilt(lateness, {"speech_end_to_audible": wait, "total_turn": 20_000}) is spoilt


def test_a_spoilt_turn_is_counted_and_is_in_every_figure_but_the_latencies():
    cohort = cohort_of(on_time=3, late=1)
    wait = cohort.latency_ms["speech_end_to_audible"]
    assert (cohort.spoilt_count, wait.sample_count, wait.p95) == (1, 3, 1000)
    assert (cohort.success_count, cohort.quality["normalized_wer"].sample_count) == (4, 4)


@pytest.mark.parametrize(
    ("mode", "late", "too_few"), [("live", 2, False), ("live", 3, True), ("simulated", 3, False)]
)
def test_a_live_run_needs_half_of_each_languages_timings(mode, late, too_few):
    aggregates = Aggregates(cohort_of(20, late), {"hi-IN": cohort_of(18, 0), "ta-IN": cohort_of(2, late)}, {})
    assert [scope.language for scope in too_few_timings(mode, aggregates)] == ["ta-IN"] * too_few


def test_a_stalled_live_run_is_incomplete_and_is_not_promoted(project, vendor):
    vendor.default["tts"]["chunks"][0]["at_ms"] = 1000
    suite = project.suite(gates={"max_speech_end_to_audible_p95_ms": 1500})
    process = project.start("run", suite, "--out", project.out)
    wait_for(lambda: any("speech" in path for path in vendor.calls[1:]))
    process.send_signal(signal.SIGSTOP)
    time.sleep(1.5)
    process.send_signal(signal.SIGCONT)
    said = process.communicate()[1]
    report = read_json(project.out / "report.json")
    assert (process.returncode, report["complete"], report["gate_status"]) == (3, False, "passed")
    assert "too few timings are left: the measuring process ran late in 1 of 1 turn [en-IN]" in said
    assert report["results"][0]["latency_ms"]["speech_end_to_audible"] > 1000
    assert "TimingsSpoilt" in (project.out / "junit.xml").read_text("utf-8")
    done = project.cli("baseline", suite, "--promote", "latest")
    assert (done.returncode, "spoilt" in done.stderr) == (2, True)


def test_an_earlier_releases_run_on_an_overloaded_machine_is_no_baseline(project, vendor):
    _, report = project.run(suite := project.suite())
    report["instrument"] |= {"loop_lag_p95_ms": 900, "trustworthy": False}
    del report["results"][0]["lateness_ms"]
    (old := project.folder / "old.json").write_text(json.dumps(report))
    for command in (
        ("baseline", suite, "--promote", old),
        ("compare", old, project.out, "--out", "compared"),
    ):
        done = project.cli(*command)
        assert (done.returncode, "spoilt" in done.stderr) == (2, True)
