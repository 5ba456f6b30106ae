import multiprocessing
import os
import random
import signal
import time

import pytest

from voice_eval_pipeline.errors import InvalidInput
from voice_eval_pipeline.store.batches import SuiteStore
from voice_eval_pipeline.store.workspace import Workspace
from voice_eval_pipeline_tests.project import run_command, wait_for
from voice_eval_pipeline_tests.vendor import NO_CREDIT, turn


def turns_on_disk():
    (batch,) = SuiteStore(Workspace.from_environment(), "support").batches()
    return len(batch.capture("en-IN").kept())


@pytest.mark.slow
def test_kill_9_at_20_random_moments_loses_no_finished_turn(project, vendor):
    suite, moments = project.suite(execution={"repetitions": 50}), random.Random(7)
    processes = multiprocessing.get_context("forkserver")
    processes.set_forkserver_preload(
        ["voice_eval_pipeline.commands.run", "voice_eval_pipeline.measure.runner"]
    )
    arguments = ["run", str(suite), "--out", str(project.out), "--resume"]
    kept = 0
    for _ in range(20):
        before = len(vendor.heard)
        process = processes.Process(target=run_command, args=(arguments, dict(os.environ)))
        process.start()
        wait_for(lambda before=before: len(vendor.heard) > before)
        time.sleep(moments.uniform(0, 0.9))
        process.kill()
        process.join()
        # One worker starts a turn only once the one before is on disk.
        assert turns_on_disk() >= kept + len(vendor.heard) - before - 1
        kept = turns_on_disk()
    before = len(vendor.heard)
    code, report = project.run(suite, "--resume", "--concurrency", "8")
    assert (code, report["aggregates"]["suite"]["success_count"]) == (0, 50)
    assert len(vendor.heard) - before == 50 - kept
    assert report["spend"]["unsettled_inr"] > 0


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGTERM])
def test_an_interrupted_run_exits_130_and_says_how_to_resume(project, vendor, stop):
    process = project.start("run", project.suite(execution={"repetitions": 100}), "--out", "out")
    wait_for(lambda: len(vendor.heard) >= 2)
    process.send_signal(stop)
    _, said = process.communicate(timeout=60)
    assert process.returncode == 130
    assert "--resume" in said
    assert turns_on_disk() >= 1


@pytest.mark.parametrize("days", [14, 0])
def test_a_run_that_ran_out_of_credit_resumes_with_what_is_left(project, vendor, days):
    suite = project.suite(execution={"repetitions": 4}, retention={"private_days": days})
    vendor.by_language["en-IN"] = [turn(), NO_CREDIT, turn()]
    code, report = project.run(suite)
    assert (code, report["aggregates"]["suite"]["failure_count"]) == (3, 3)
    code, report = project.run(suite, "--resume")
    assert (code, len(vendor.heard), "nothing was measured" in str(report["warnings"])) == (0, 5, False)


def test_a_changed_fingerprint_is_never_resumed(project, vendor):
    project.run(project.suite())
    done = project.cli("run", project.suite([{"context": "new"}]), "--out", "out", "--resume")
    assert (done.returncode, len(vendor.heard)) == (2, 1)
    assert "cannot be resumed" in done.stderr


def test_a_corrected_reference_is_scored_again_for_nothing(project, vendor):
    assert project.run(project.suite([{"reference": "please look at that"}]))[0] == 1
    assert project.run(project.suite(), "--resume")[0] == 0
    assert len(vendor.heard) == 1


def test_a_full_disk_spares_the_earlier_report_and_the_paid_turns(project, vendor):
    resource = pytest.importorskip("resource")
    suite = project.suite()
    project.run(suite)
    earlier = (project.out / "report.json").read_bytes()
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (len(earlier) // 2, limits[1]))
    try:
        done = project.cli("run", suite, "--out", "out", "--resume")
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert done.returncode == 3
    assert (project.out / "report.json").read_bytes() == earlier
    assert (project.run(suite, "--resume")[0], len(vendor.heard)) == (0, 1)


def test_an_unfinished_run_is_resumed_before_a_finished_one_in_the_same_folder(project):
    suite = project.mock_suite([{}], [turn()])
    project.run(suite)
    stopped = project.run(suite, out=project.folder / "other")[1]["provenance"]["batch"]
    (project.data / "support/batches" / stopped / "outcome.json").unlink()
    assert project.run(suite, "--resume")[1]["provenance"]["batch"] == stopped


def test_a_run_that_is_still_going_is_not_resumed(project, vendor):
    suite = project.suite(execution={"repetitions": 100})
    process = project.start("run", suite, "--out", "out")
    try:
        wait_for(lambda: vendor.heard)
        done = project.cli("run", suite, "--out", "out", "--resume")
    finally:
        process.kill()
        process.communicate()
    assert (done.returncode, "another process is measuring en-IN" in done.stderr) == (2, True)


@pytest.mark.parametrize("command", [["run", "--out", "out"], ["materialize"]])
def test_resuming_a_finished_run_says_so_and_does_not_prolong_its_text(project, vendor, command):
    suite = project.suite()
    project.cli(*command, suite)
    project.age_private_files(days=10)
    done = project.cli(*command, suite, "--resume")
    assert "only scored again" in done.stderr and "nothing was measured" in done.stderr
    project.age_private_files(days=5)
    project.cli("prune")
    assert not list((project.data / "private").rglob("spoken.json"))


@pytest.mark.parametrize("command", [["run", "--out", "out"], ["materialize"]])
def test_a_refusal_after_money_was_spent_is_not_exit_2(project, vendor, command, monkeypatch):
    def damaged(*_):
        raise InvalidInput("a stored file", "is damaged")

    with monkeypatch.context() as patch:
        patch.setattr("voice_eval_pipeline.steps.aggregates.aggregate", damaged)
        done = project.cli(*command, project.suite())
    assert (done.returncode, "is damaged" in done.stderr) == (3, True)
    assert (project.cli(*command, project.suite(), "--resume").returncode, len(vendor.heard)) == (0, 1)


def test_a_repair_that_was_killed_is_resumed_as_a_repair(project, vendor):
    suite = project.suite(execution={"repetitions": 4, "concurrency": 1})
    vendor.default = turn(llm={"error": {"status_code": 503}})
    assert project.run(suite)[0] == 3
    vendor.default = turn()
    process = project.start("run", suite, "--out", "out", "--retry-failed")
    wait_for(lambda: len(vendor.heard) >= 6)
    process.kill()
    process.communicate()
    code, report = project.run(suite, "--resume")
    assert (code, [len(row["attempt_errors"]) for row in report["results"]]) == (0, [1] * 4)
    assert len(vendor.heard) <= 9
