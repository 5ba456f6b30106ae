"""One `voice-eval dev`, with its real webserver, daemon and run launcher. Each test has its own suite."""

import os
import re
import signal
import socket
import subprocess
from contextlib import closing, suppress

import httpx
import pytest

from voice_eval_pipeline_tests.orchestration.conftest import receiving_alerts
from voice_eval_pipeline_tests.project import KEY, Project, wait_for
from voice_eval_pipeline_tests.vendor import Vendor, turn

pytestmark = pytest.mark.daemon

CASES = [{"language": language} for language in ("bn-IN", "hi-IN", "ta-IN")]
PATIENCE = 400
REPOSITORY = {"repositoryLocationName": "voice_eval", "repositoryName": "__repository__"}
ENDED = {"SUCCESS", "FAILURE", "CANCELED"}


class Ui:
    def __init__(self, url, project, vendor, alerts):
        self.url, self.project, self.vendor, self._alerts = url, project, vendor, alerts
        self.alert_url = os.environ["VOICE_EVAL_ALERT_URLS"]

    def ask(self, query, **variables):
        answer = httpx.post(f"{self.url}/graphql", json={"query": query, "variables": variables}, timeout=120)
        assert "errors" not in answer.json(), answer.text
        return answer.json()["data"]

    def is_up(self):
        with suppress(httpx.TransportError):
            return httpx.get(f"{self.url}/server_info", timeout=120).is_success

    def runs(self, suite):
        """Newest first."""
        query = (
            """{ runsOrError { ... on Runs { results { id status jobName assetSelection { path } } } } }"""
        )
        return [
            run
            for run in self.ask(query)["runsOrError"]["results"]
            if run["jobName"] == f"{suite}_job"
            or any(key["path"][0] == suite for key in run["assetSelection"] or ())
        ]

    def statuses(self, suite):
        return [run["status"] for run in self.runs(suite)]

    def alerts(self, suite):
        return [alert for alert in self._alerts if alert["title"].startswith(f"voice-eval {suite}:")]

    def until(self, condition):
        return wait_for(condition, PATIENCE, every=1)

    def assets(self, suite):
        """The suite's assets and their checks, as the UI last loaded them."""
        query = """{ assetNodes { assetKey { path }
            assetChecksOrError { ... on AssetChecks { checks { name assetKey { path } } } } } }"""
        nodes = [node for node in self.ask(query)["assetNodes"] if node["assetKey"]["path"][0] == suite]
        checks = [check for node in nodes for check in node["assetChecksOrError"]["checks"]]
        return [node["assetKey"] for node in nodes], checks

    def launch(self, suite):
        """Like the UI, it names every asset and check that it knows. Returns how the run ended."""
        assets, checks = self.assets(suite)
        selector = {"jobName": f"{suite}_job", "assetSelection": assets, "assetCheckSelection": checks}
        ends = {"start": "bn-IN", "end": "ta-IN"}
        tags = [{"key": f"dagster/asset_partition_range_{end}", "value": code} for end, code in ends.items()]
        query = "mutation($p: ExecutionParams!) { launchRun(executionParams: $p) { __typename } }"
        launched = self.ask(query, p={"selector": REPOSITORY | selector, "executionMetadata": {"tags": tags}})
        assert launched["launchRun"]["__typename"] == "LaunchRunSuccess"
        (status,) = self.until(lambda: ENDED.intersection(self.statuses(suite)[:1]))
        return status

    def reexecute(self, run_id):
        query = """mutation($p: ReexecutionParams) {
            launchRunReexecution(reexecutionParams: $p) { __typename } }"""
        launched = self.ask(query, p={"parentRunId": run_id, "strategy": "ALL_STEPS"})
        assert launched["launchRunReexecution"]["__typename"] == "LaunchRunSuccess"

    def backfill(self, **parameters):
        query = """mutation($p: LaunchBackfillParams!) { launchPartitionBackfill(backfillParams: $p) {
            ... on LaunchBackfillSuccess { backfillId } } }"""
        return self.ask(query, p=parameters)["launchPartitionBackfill"]["backfillId"]

    def backfill_status(self, backfill):
        query = """query($id: String!) {
            partitionBackfillOrError(backfillId: $id) { ... on PartitionBackfill { status } } }"""
        return self.ask(query, id=backfill)["partitionBackfillOrError"]["status"]


@pytest.fixture(scope="module")
def ui(tmp_path_factory):
    project = Project(tmp_path_factory.mktemp("dev"))
    project.mock_suite(
        CASES, [turn()] * 3, file="ticking", automation={"schedule": True, "cron": "* * * * *"}
    )
    project.mock_suite(CASES, [turn()] * 3, file="clicked")
    project.mock_suite(
        CASES, [turn()] * 3, file="edited", gates={"by_language": {"ta-IN": {"max_indic_wer": 0}}}
    )
    project.mock_suite(CASES, [turn()] * 3, file="refused", execution={"budget_inr": 0})
    project.mock_suite(CASES, [turn()] * 3, file="typed", gates={"max_eos_to_first_audio_p95_ms": 1})
    project.suite(CASES, file="stopped", execution={"repetitions": 6})
    project.suite(CASES, automation={"on_request": True}, gates={"each_language": {"max_indic_wer": 0.1}})
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    with (
        closing(Vendor()) as vendor,
        pytest.MonkeyPatch.context() as patch,
        receiving_alerts(patch) as alerts,
        (project.folder / "dev.log").open("w") as log,
    ):
        environment = {name: os.environ[name] for name in ("PATH", "HOME", "VOICE_EVAL_ALERT_URLS")} | {
            "SARVAM_API_KEY": KEY,
            "SARVAM_BASE_URL": f"http://{vendor.address}",
            "SARVAM_WS_URL": f"ws://{vendor.address}",
            "DAGSTER_DISABLE_TELEMETRY": "1",
            "VOICE_EVAL_UI_HOSTS": "proxy.example",
        }
        # Started and stopped as a script's background job is.
        streams = {"stdout": log, "stderr": subprocess.STDOUT}
        process = project.start("dev", "--port", port, sigint=signal.SIG_IGN, env=environment, **streams)
        try:
            served = Ui(f"http://127.0.0.1:{port}", project, vendor, alerts)
            served.until(served.is_up)
            yield served
        finally:
            process.terminate()
            process.wait(120)


def test_the_ui_answers_only_under_its_own_and_its_proxys_names(ui):
    def status(host):
        return httpx.get(f"{ui.url}/server_info", headers={"Host": host}, timeout=120).status_code

    assert [status(host) for host in ("localhost:3000", "proxy.example", "other.example")] == [200, 200, 400]


def test_a_tick_ends_in_a_report(ui):
    ui.until(lambda: "SUCCESS" in ui.statuses("ticking"))
    query = (
        "query($s: ScheduleSelector!) { scheduleOrError(scheduleSelector: $s) { ... on Schedule { id } } }"
    )
    found = ui.ask(query, s=REPOSITORY | {"scheduleName": "ticking_nightly"})["scheduleOrError"]
    ui.ask("mutation($id: String) { stopRunningSchedule(id: $id) { __typename } }", id=found["id"])
    report = ui.project.latest(suite="ticking")
    assert (list(report["aggregates"]["by_language"]), ui.alerts("ticking")) == (
        ["bn-IN", "hi-IN", "ta-IN"],
        [],
    )


def test_a_request_fails_with_an_alert_that_links_to_its_report_and_a_backfill_recovers(ui):
    project, vendor = ui.project, ui.vendor
    vendor.by_language["ta-IN"] = turn("please book a cap")
    (project.data / "requests/support/deploy").touch()
    (alert,) = ui.until(lambda: ui.alerts("support"))
    vendor.by_language.clear(), vendor.heard.clear()
    assert (ui.statuses("support"), alert["title"]) == (["FAILURE"], "voice-eval support: regression")
    assert "Indic WER mean [ta-IN]" in alert["message"]

    selector = {"partitionSetName": "support_job_partition_set", "repositorySelector": REPOSITORY}
    ui.backfill(selector=selector, partitionNames=["bn-IN", "ta-IN"])
    ui.until(lambda: ui.statuses("support").count("SUCCESS") == 2 and ui.alerts("support")[1:])
    report = project.latest()
    assert sorted(vendor.heard) == ["bn-IN", "ta-IN"]
    assert [each["carried_over"] for each in report["provenance"]["captures"].values()] == [
        False,
        True,
        False,
    ]
    assert [each["title"] for each in ui.alerts("support")[1:]] == ["voice-eval support: recovered"]
    pages = [httpx.get(re.search(r"http://\S+", each["message"])[0]).text for each in ui.alerts("support")]
    assert ["<h2>Failed" in page for page in pages] == [True, False]


def test_a_backfill_of_the_asset_graph_that_is_terminated_and_reexecuted_gets_its_report(ui):
    vendor = ui.vendor
    vendor.heard.clear()
    backfill = ui.backfill(assetSelection=ui.assets("stopped")[0], allPartitions=True)
    ui.until(lambda: len(vendor.heard) >= 2)
    measuring = ui.runs("stopped")[0]["id"]
    ui.ask("mutation($id: String!) { terminateRun(runId: $id) { __typename } }", id=measuring)
    ui.until(lambda: ui.backfill_status(backfill) != "REQUESTED")
    assert (ui.statuses("stopped")[0], len(vendor.heard) < 18) == ("CANCELED", True)

    ui.reexecute(measuring)
    ui.until(lambda: ui.statuses("stopped")[:3] == ["SUCCESS", "SUCCESS", "CANCELED"])
    assert ui.project.latest(suite="stopped")["aggregates"]["suite"]["success_count"] == 18
    assert (ui.project.data / "stopped/latest/junit.xml").exists() and len(vendor.heard) <= 19


def test_reexecuting_the_run_that_refused_a_backfill_goes_on_to_its_report(ui):
    backfill = ui.backfill(assetSelection=ui.assets("refused")[0], allPartitions=True)
    ui.until(lambda: ui.backfill_status(backfill) != "REQUESTED")
    (first,) = ui.runs("refused")
    ui.project.mock_suite(CASES, [turn()] * 3, file="refused")
    ui.reexecute(first["id"])
    ui.until(lambda: ui.statuses("refused") == ["SUCCESS", "SUCCESS", "FAILURE"])
    assert ui.project.latest(suite="refused")["aggregates"]["suite"]["success_count"] == 3


def test_a_run_of_the_command_alerts_once_and_can_be_reexecuted_in_the_ui(ui):
    environment = {name: os.environ[name] for name in ("PATH", "HOME")} | {
        "VOICE_EVAL_ALERT_URLS": ui.alert_url
    }
    ui.project.start("materialize", "suites/typed.yaml", env=environment).communicate(timeout=PATIENCE)
    (first,) = ui.runs("typed")
    ui.project.mock_suite(CASES, [turn()] * 3, file="typed")
    ui.reexecute(first["id"])
    ui.until(lambda: ui.alerts("typed")[1:])
    assert ui.statuses("typed") == ["SUCCESS", "FAILURE"]
    assert [alert["title"].split(": ")[1] for alert in ui.alerts("typed")] == ["regression", "recovered"]


def test_ordinary_edits_need_no_reload_and_the_others_ask_for_one(ui):
    def outcome_after(cases=CASES, **sections):
        ui.project.mock_suite(cases, [turn()] * 3, file="edited", **sections)
        told = len(ui.alerts("edited"))
        assert ui.launch("edited") == "FAILURE"
        return " ".join(map(ui.until(lambda: ui.alerts("edited")[told:])[0].get, ("title", "message")))

    typo = outcome_after(gatez={})
    assert "needs fixing" in typo and "gatez" in typo
    # One gate is deleted, and one that fails is added.
    assert "regression" in outcome_after(
        gates={"by_language": {"hi-IN": {"max_eos_to_first_audio_p95_ms": 1}}}
    )
    query = """{ assetCheckExecutions(assetKey: {path: ["edited", "report"]}, checkName: "gates", limit: 1) {
        status } }"""
    assert ui.ask(query)["assetCheckExecutions"] == [{"status": "FAILED"}]
    assert "reload the definitions" in outcome_after(CASES[:2])


@pytest.mark.browser
def test_materialize_all_in_a_browser_gives_a_report(ui, browser):
    tab = browser.new_page(viewport={"width": 1600, "height": 900})
    tab.set_default_timeout(120_000)
    tab.goto(f"{ui.url}/locations/voice_eval/jobs/clicked_job")
    tab.get_by_role("button", name="Materialize all").click()
    dialog = tab.get_by_role("dialog")
    dialog.get_by_role("button", name="All", exact=True).click()
    dialog.get_by_role("button", name="Launch").click()
    ui.until(lambda: ui.statuses("clicked") == ["SUCCESS"])
    tab.close()
    assert ui.project.latest(suite="clicked")["aggregates"]["suite"]["success_count"] == 3
