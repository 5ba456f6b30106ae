import json
import os
import pty
import signal
import time
from pathlib import Path

import dagster as dg
import httpx
import pytest

from voice_eval_pipeline.orchestration.graph import Outline, SuiteGraph
from voice_eval_pipeline.orchestration.project import request_sensor
from voice_eval_pipeline.store import retention
from voice_eval_pipeline.store.files import atomic_writer, children, write_atomically, write_if_absent
from voice_eval_pipeline.suite.loading import load_suite
from voice_eval_pipeline_tests.project import KEY, read_json, wait_for
from voice_eval_pipeline_tests.vendor import SAID, turn

pytestmark = pytest.mark.cluster

HINDI_AND_TAMIL = [{"language": "hi-IN"}, {"language": "ta-IN"}]


def names(folder):
    return [name.removeprefix(f"{folder.path}/") for name in folder.fs.find(folder.path)]


def holding(root, words):
    return [name for name in names(root) if words.encode() in (root / name).read_bytes()]


def printed(done):
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)


def test_a_run_keeps_words_under_the_private_prefix_and_nothing_on_disk(project, vendor, remote):
    code, report = project.run(project.suite(HINDI_AND_TAMIL), "--retain-audio")
    assert (code, len(report["results"])) == (0, 2)
    assert report["spend"]["ledger_inr"] > 0
    assert {name.split("/")[0] for name in holding(remote.root, SAID)} == {"private"}
    assert not holding(remote.root, KEY)
    assert not project.data.exists()


def test_a_killed_run_resumes_without_paying_for_its_finished_turns(project, vendor, remote):
    suite = project.suite([{}] * 3, execution={"concurrency": 1, "timeout_seconds": 600})
    vendor.default = [turn(), turn(), turn(llm={"chunks": [{"at_ms": 590_000, "content": "late"}]})]
    with project.start("run", suite, "--out", "out") as process:
        wait_for(lambda: len(vendor.heard) == 3 or process.poll() is not None, 300)
        process.send_signal(signal.SIGKILL)
    vendor.default = turn()
    code, report = project.run(suite, "--resume")
    assert (code, report["complete"], len(vendor.heard)) == (0, True, 4)


def test_a_promoted_baseline_gates_the_next_run_and_history_holds_both(project, vendor, remote):
    suite = project.suite(HINDI_AND_TAMIL, gates={"max_normalized_wer": 1})
    first = printed(project.cli("materialize", suite))
    assert first["report"] == str(remote.root / "support/latest/report.json")
    assert printed(project.cli("baseline", suite, "--promote", "latest"))["run"] == first["run"]

    vendor.default = turn("something else was said")
    assert project.cli("materialize", suite).returncode == 1
    assert read_json(remote.root / "support/latest/comparison.json")["gate_status"] == "failed"
    history = printed(project.cli("history", suite))
    assert [run["outcome"] for run in history["runs"]] == ["regression", "passed"]
    assert len(children(remote.root / "support/history")) == 2
    assert "hi-IN.html" in names(remote.root / "support/trends/live")


def test_prune_removes_old_runs_but_not_the_baseline_or_the_newest(project, vendor, remote):
    suite = project.suite(retention={"run_days": 0})
    runs = []
    for _ in range(3):
        runs.append(json.loads(project.cli("run", suite, "--out", f"out{len(runs)}").stdout)["run"])
    printed(project.cli("baseline", suite, "--promote", runs[0]))
    assert printed(project.cli("prune", suite))["runs_removed"] == {"support": [runs[1]]}
    for folder in ("support/batches", "private/support"):
        assert {child.name for child in children(remote.root / folder)} == {runs[0], runs[2]}


def test_words_expire_when_their_days_have_passed(project, vendor, remote, monkeypatch):
    suite = project.suite()
    project.run(suite)
    assert printed(project.cli("prune", suite))["private_files_removed"] == 0
    assert holding(remote.root, SAID)
    monkeypatch.setattr(retention, "DAY_SECONDS", 0.01)
    time.sleep(0.2)
    assert printed(project.cli("prune", suite))["private_files_removed"] == 1
    assert not holding(remote.root, SAID)


def test_words_are_gone_at_once_when_the_retention_is_zero(project, vendor, remote):
    assert project.run(project.suite(retention={"private_days": 0}))[0] == 0
    assert not holding(remote.root, SAID)


def test_a_request_file_starts_one_run_and_is_then_removed(project, remote):
    graph = SuiteGraph(suite := project.suite(), Outline.of(load_suite(suite)))
    sensor, requests = request_sensor(graph), remote.root / "requests/support"
    # An S3 console makes a folder as an empty object whose name ends in a slash.
    requests.fs.call_s3(
        "put_object", Bucket="voice-eval", Key=f"{requests.path.partition('/')[2]}/", Body=b""
    )
    cursor, runs = None, []
    for tick in range(4):
        if tick == 1:
            write_atomically(requests / "deploy [42]", b"")
        result = sensor(dg.build_sensor_context(cursor=cursor))
        cursor = result.cursor
        runs.append(len(result.run_requests or ()))
    assert runs == [0, 1, 0, 0]
    assert children(requests) == []


def test_a_write_that_fails_leaves_the_earlier_object(remote):
    write_atomically(remote.root / "report", b"earlier")
    with pytest.raises(ZeroDivisionError), atomic_writer(remote.root / "report") as file:
        file.write(b"half")
        raise ZeroDivisionError
    assert (names(remote.root), (remote.root / "report").read_bytes()) == (["report"], b"earlier")


def test_only_the_first_claim_is_written(remote):
    assert [write_if_absent(remote.root / "claim", name) for name in (b"a", b"b")] == [True, False]
    assert (remote.root / "claim").read_bytes() == b"a"


def test_a_bucket_that_does_not_exist_is_named_before_any_call(project, vendor, remote, monkeypatch):
    monkeypatch.setenv("VOICE_EVAL_DATA", "s3://absent")
    done = project.cli("run", project.suite(), "--out", "out")
    assert (done.returncode, vendor.calls) == (2, [])
    assert "VOICE_EVAL_DATA" in done.stderr


def test_the_local_bucket_answers_no_one_without_its_key(servers):
    assert httpx.get(f"{servers['AWS_ENDPOINT_URL']}/voice-eval", trust_env=False).status_code == 403


def test_a_review_is_copied_to_where_a_browser_can_open_it_until_enter_is_pressed(project, remote):
    suite = project.mock_suite([{}], [turn("please look at that")])
    project.run(suite)
    keyboard, terminal = pty.openpty()
    with project.start("review", suite, stdin=terminal) as process:
        try:
            page = Path(process.stderr.readline().split("file://")[1].strip())
            assert "look" in page.read_text() and list(page.parent.glob("*.wav"))
        finally:
            os.write(keyboard, b"\n")
    os.close(keyboard), os.close(terminal)
    assert (process.returncode, page.parent.exists()) == (0, False)
