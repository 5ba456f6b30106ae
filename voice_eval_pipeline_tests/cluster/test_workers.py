"""`voice-eval cluster` as a user runs it. It is slow to start, so one test follows it to its end."""

import json
import os
import signal
import time
from contextlib import contextmanager
from pathlib import Path

import psutil
import pytest
import sqlalchemy as sql

from voice_eval_pipeline.cluster.local import Processes, free_port, start_servers
from voice_eval_pipeline.orchestration.tags import PROCESS
from voice_eval_pipeline_tests.cluster.ui import Ui
from voice_eval_pipeline_tests.project import read_json, wait_for
from voice_eval_pipeline_tests.vendor import SAID, turn

pytestmark = pytest.mark.cluster

LANGUAGES = ["hi-IN", "ta-IN"]
GAP_SECONDS = 2
PATIENCE = {"seconds": 600, "every": 0.5}
ENDED = {"SUCCESS", "FAILURE", "CANCELED"}


@contextmanager
def cluster(project, folder):
    with project.start("cluster", "--folder", folder, "--port", free_port()) as process:
        try:
            line = process.stdout.readline()
            assert line, process.stderr.read()
            yield process, json.loads(line)
        finally:
            process.terminate()
            process.wait()
            for log in (folder / "logs").glob("[dw]*.log"):
                print(log.name, log.read_text()[-4000:])


def statuses(ui, suite):
    return [run["status"] for run in ui.runs(suite)]


def statuses_at_end(ui, suite, count):
    def ended():
        now = statuses(ui, suite)
        return len(now) >= count and set(now) <= ENDED and now

    return wait_for(ended, **PATIENCE)


def spreads_languages_under_one_budget_and_rate(ui, vendor, workspace, logs):
    engine = sql.create_engine(workspace.ledger_url.replace("postgresql:", "postgresql+psycopg2:"))
    assert workspace.ledger.balance("none").total_inr == 0
    before_first_turn = time.time()

    def has_begun():
        nonlocal before_first_turn
        asked_at = time.time()
        with engine.connect() as connection:
            if connection.scalar(sql.text("SELECT count(*) FROM ledger_turn_slots")):
                return True
        before_first_turn = asked_at
        return False

    ui.backfill("spread", LANGUAGES)
    wait_for(has_begun, **PATIENCE)
    wait_for(lambda: len(vendor.heard) == 12 or "FAILURE" in statuses(ui, "spread"), **PATIENCE)
    assert len(vendor.heard) == 12
    # Each worker at its own rate would take half as long. A slow machine can only take longer.
    assert time.time() - before_first_turn >= 11 * GAP_SECONDS
    assert statuses_at_end(ui, "spread", 2) == ["SUCCESS"] * 2
    assert [log.read_text().count("] received") for log in logs.glob("worker-*.log")] == [1, 1]
    assert sorted(vendor.heard) == ["hi-IN"] * 6 + ["ta-IN"] * 6

    assert ui.times_materialized("spread", "report") == 1
    report = read_json(workspace.root / "spread/latest/report.json")
    assert (len(report["results"]), report["complete"], report["mixed"]) == (12, True, False)
    with engine.connect() as connection:
        accounts = connection.execute(
            sql.text("SELECT account, count(*) FROM ledger_entries GROUP BY 1")
        ).all()
    assert accounts == [(f"spread/{report['provenance']['batch']}", 12)]
    engine.dispose()


def finishes_a_killed_workers_language(ui, vendor, workspace, workers):
    vendor.heard.clear()
    vendor.calls.clear()
    # Each language has four turns, so whichever meets the sixth reply has finished at least one.
    vendor.default = [*[turn()] * 5, turn(llm={"chunks": [{"at_ms": 590_000, "content": "late"}]}), turn()]
    ui.backfill("killed", LANGUAGES)
    wait_for(lambda: "SUCCESS" in statuses(ui, "killed"), **PATIENCE)
    wait_for(lambda: sum("chat" in path for path in vendor.calls) >= 6, **PATIENCE)
    (stalled,) = (run for run in ui.runs("killed") if run["status"] == "STARTED")
    worker = psutil.Process(json.loads(stalled["tags"][PROCESS])[1]).ppid()
    assert worker in workers
    os.killpg(worker, signal.SIGKILL)
    assert sorted(statuses_at_end(ui, "killed", 2)) == ["FAILURE", "SUCCESS"]
    assert ui.times_materialized("killed", "report") == 0

    ui.reexecute(stalled["id"])
    assert statuses_at_end(ui, "killed", 3)[-1] == "SUCCESS"
    # Only the turn that was cut off is sent again.
    assert sorted(map(vendor.heard.count, LANGUAGES)) == [4, 5]
    assert ui.times_materialized("killed", "report") == 1
    report = read_json(workspace.root / "killed/latest/report.json")
    assert (len(report["results"]), report["complete"], report["mixed"]) == (8, True, False)
    assert report["spend"]["unsettled_inr"] > 0


def test_two_workers_share_a_backfill_survive_a_kill_and_stop_in_good_order(
    project, vendor, folder, point_at
):
    cases = [{"language": code} for code in LANGUAGES]
    # On a busy machine, a latency says nothing.
    gates = {"max_eos_to_first_audio_p95_ms": 600_000}
    patient = {"concurrency": 1, "timeout_seconds": 600}
    project.suite(
        cases * 6, file="spread", gates=gates, execution=patient | {"max_turns_per_minute": 60 / GAP_SECONDS}
    )
    project.suite(cases * 4, file="killed", gates=gates, execution=patient)

    with cluster(project, folder) as (process, started):
        lines = Path(started["environment"]).read_text().splitlines()
        exported = (line.removeprefix("export ") for line in lines if line.startswith("export "))
        ui, workspace = Ui(started["ui"]), point_at(dict(line.split("=", 1) for line in exported))
        family = psutil.Process(process.pid).children(recursive=True)
        wait_for(lambda: all("ready." in log.read_text() for log in folder.glob("logs/worker-*")), **PATIENCE)

        second = project.cli("cluster", "--folder", folder)
        assert (second.returncode, "already running" in second.stderr) == (2, True)
        spreads_languages_under_one_budget_and_rate(ui, vendor, workspace, folder / "logs")
        finishes_a_killed_workers_language(ui, vendor, workspace, started["workers"])
        assert not [log for log in folder.glob("logs/*") if SAID in log.read_text()]
        report = (workspace.root / "killed/latest/report.json").read_bytes()
        written_at = (workspace.root / "killed/latest/report.json").stat().st_mtime

    assert process.returncode == 0
    wait_for(lambda: not [each for each in family if each.is_running() and each.status() != "zombie"])
    assert "database system is shut down" in (folder / "logs/postgres.log").read_text()

    # What was paid for is there when the servers start again, with its age.
    processes = Processes(folder / "logs")
    try:
        workspace = point_at(start_servers(folder, processes))
        kept = workspace.root / "killed/latest/report.json"
        assert (kept.read_bytes(), kept.stat().st_mtime) == (report, pytest.approx(written_at, abs=20))
        assert workspace.ledger.balance(f"killed/{json.loads(report)['provenance']['batch']}").settled_inr > 0
    finally:
        processes.stop()
