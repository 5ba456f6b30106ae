"""`voice-eval dev`, with its real webserver, daemon and run launcher."""

import signal
import socket
import subprocess
from contextlib import contextmanager, suppress

import httpx
import pytest

from voice_eval_pipeline_tests.project import wait_for
from voice_eval_pipeline_tests.vendor import turn

CASES = [{"language": language} for language in ("bn-IN", "hi-IN", "ta-IN")]
PATIENCE = 400
REPOSITORY = {"repositoryLocationName": "voice_eval", "repositoryName": "__repository__"}


class Ui:
    def __init__(self, url):
        self.url = url

    def ask(self, query, **variables):
        answer = httpx.post(f"{self.url}/graphql", json={"query": query, "variables": variables}, timeout=120)
        assert "errors" not in answer.json(), answer.text
        return answer.json()["data"]

    def is_up(self):
        with suppress(httpx.TransportError):
            return httpx.get(f"{self.url}/server_info", timeout=120).is_success

    def statuses(self, job):
        query = """query($job: String) {
            runsOrError(filter: {pipelineName: $job}) { ... on Runs { results { status } } }
        }"""
        return [run["status"] for run in self.ask(query, job=job)["runsOrError"]["results"]]

    def until(self, condition):
        return wait_for(condition, PATIENCE, every=1)


@contextmanager
def serving(project):
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    with (project.folder / "dev.log").open("w") as log:
        process = project.start("dev", "--port", port, stdout=log, stderr=subprocess.STDOUT)
    try:
        ui = Ui(f"http://127.0.0.1:{port}")
        ui.until(ui.is_up)
        yield ui
    finally:
        process.send_signal(signal.SIGINT)
        process.wait(120)


@pytest.mark.daemon
def test_a_tick_a_request_and_a_backfill_each_end_in_their_report_and_a_failure_alerts(
    project, vendor, alerts
):
    project.mock_suite(
        CASES, [turn()] * 3, file="ticking", automation={"schedule": True, "cron": "* * * * *"}
    )
    project.suite(CASES, automation={"on_request": True}, gates={"each_language": {"max_indic_wer": 0.1}})
    with serving(project) as ui:
        ui.until(lambda: "SUCCESS" in ui.statuses("ticking_job"))
        _stop_schedule(ui)
        assert list(project.latest(suite="ticking")["aggregates"]["by_language"]) == [
            "bn-IN",
            "hi-IN",
            "ta-IN",
        ]
        assert (vendor.calls, alerts) == ([], [])

        vendor.by_language["ta-IN"] = turn("please book a cap")
        (requests := project.data / "requests/support").mkdir(parents=True)
        (requests / "deploy").touch()
        ui.until(lambda: alerts)
        assert ui.statuses("support_job") == ["FAILURE"]
        assert alerts[0]["title"] == "voice-eval support: regression"
        assert "Indic WER mean [ta-IN]" in alerts[0]["message"]
        assert (project.latest()["gate_status"], project.latest()["mixed"]) == ("failed", False)

        vendor.by_language.clear()
        _backfill(ui, ["bn-IN", "ta-IN"])
        ui.until(lambda: ui.statuses("support_job").count("SUCCESS") == 2)
        report = project.latest()
        assert sorted(vendor.heard[3:]) == ["bn-IN", "ta-IN"]
        assert [each["carried_over"] for each in report["provenance"]["captures"].values()] == [
            False,
            True,
            False,
        ]
        assert (report["gate_status"], len(alerts)) == ("passed", 1)


@pytest.mark.browser
def test_materialize_all_in_a_browser_gives_a_report(project, browser):
    project.mock_suite(CASES, [turn()] * 3)
    with serving(project) as ui:
        tab = browser.new_page(viewport={"width": 1600, "height": 900})
        tab.set_default_timeout(120_000)
        tab.goto(f"{ui.url}/locations/voice_eval/jobs/support_job")
        tab.get_by_role("button", name="Materialize all").click()
        dialog = tab.get_by_role("dialog")
        dialog.get_by_role("button", name="All", exact=True).click()
        dialog.get_by_role("button", name="Launch").click()
        ui.until(lambda: ui.statuses("support_job") == ["SUCCESS"])
        tab.close()
    assert project.latest()["aggregates"]["suite"]["success_count"] == 3


def _stop_schedule(ui):
    query = (
        "query($s: ScheduleSelector!) { scheduleOrError(scheduleSelector: $s) { ... on Schedule { id } } }"
    )
    found = ui.ask(query, s=REPOSITORY | {"scheduleName": "ticking_nightly"})["scheduleOrError"]
    ui.ask("mutation($id: String) { stopRunningSchedule(id: $id) { __typename } }", id=found["id"])


def _backfill(ui, languages):
    selector = {"partitionSetName": "support_job_partition_set", "repositorySelector": REPOSITORY}
    query = (
        "mutation($p: LaunchBackfillParams!) { launchPartitionBackfill(backfillParams: $p) { __typename } }"
    )
    launched = ui.ask(query, p={"selector": selector, "partitionNames": languages})
    assert launched["launchPartitionBackfill"]["__typename"] == "LaunchBackfillSuccess"
