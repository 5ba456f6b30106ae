import json
import os
import re
import shlex
import signal

import pytest

from voice_eval_pipeline.orchestration.alerts import resend_alerts
from voice_eval_pipeline_tests.project import wait_for
from voice_eval_pipeline_tests.vendor import SAID, turn

pytestmark = pytest.mark.slow

CASES = [{"language": language} for language in ("bn-IN", "hi-IN", "ta-IN")]
MISHEARD = turn("please look at that")


def test_the_command_and_dagster_give_the_same_report(project):
    suite = project.mock_suite(CASES, [turn(), MISHEARD, {"error": "down"}])
    code, by_command = project.run(suite)
    done = project.cli("materialize", suite)
    assert (done.returncode, json.loads(done.stdout)["outcome"]) == (code, "outage")
    varying = {"created_at": None, "provenance": None}
    assert project.latest() | varying == by_command | varying


def test_languages_that_are_not_neighbours_make_one_batch_and_one_report(project, vendor):
    project.run(project.suite(CASES))
    changed = project.suite([CASES[0] | {"context": "new"}, CASES[1], CASES[2] | {"context": "new"}])
    assert project.cli("materialize", changed, "--language", "bengali", "--language", "ta").returncode == 0
    assert vendor.heard[3:] == ["bn-IN", "ta-IN"]
    captures = project.latest()["provenance"]["captures"]
    assert [capture["carried_over"] for capture in captures.values()] == [False, True, False]
    refused = project.cli("baseline", changed, "--promote", "latest")
    assert (refused.returncode, "mixes" in refused.stderr) == (2, True)


@pytest.mark.parametrize(("language", "cause"), [("hi", "no report can result"), ("urdu", "has no ur-IN")])
def test_a_backfill_that_cannot_give_a_report_pays_nothing(project, vendor, language, cause):
    done = project.cli("materialize", project.suite(CASES), "--language", language)
    assert (done.returncode, cause in done.stderr, vendor.calls) == (2, True, [])


@pytest.mark.parametrize(
    ("entry", "execution", "code", "title", "named"),
    [
        (MISHEARD, {}, 1, "regression", "normalized CER mean"),
        ({"error": f"cannot hear {SAID}"}, {}, 3, "outage", "(STT, hi-IN)"),
        (turn(), {"budget_inr": 0}, 2, "budget refused", "execution.budget_inr"),
    ],
)
def test_a_failed_run_sends_one_alert_that_names_its_cause(
    project, alerts, entry, execution, code, title, named
):
    done = project.cli("materialize", project.mock_suite([CASES[1]], [entry], execution=execution))
    (alert,) = alerts
    assert (done.returncode, alert["title"]) == (code, f"voice-eval support: {title}")
    assert named in alert["message"] and "please" not in alert["message"]


def test_an_outage_alert_gives_the_command_that_repairs_the_run(project, vendor, alerts):
    vendor.default = turn(tts={"error": {"status_code": 503}})
    project.cli("materialize", project.suite())
    vendor.default = turn()
    _, *arguments = shlex.split(re.search(r"voice-eval materialize .*", alerts[0]["message"])[0])
    assert (arguments[-1], project.cli(*arguments).returncode) == ("--retry-failed", 0)


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGKILL])
def test_a_stopped_run_gives_up_its_pool_and_resumes_without_paying_twice(project, vendor, alerts, stop):
    suite = project.suite(execution={"repetitions": 8})
    process = project.start("materialize", suite)
    wait_for(lambda: len(vendor.heard) >= 2, 120)
    process.send_signal(stop)
    process.communicate(timeout=60)
    assert process.returncode == (130 if stop == signal.SIGINT else -stop)
    project.suite(execution={"repetitions": 8, "concurrency": 8})
    assert project.cli("materialize", suite, "--resume").returncode == 0
    assert (len(vendor.heard) <= 9, alerts) == (True, [])


def test_resuming_takes_up_a_language_that_was_asked_for_and_never_begun(project, vendor):
    quick = {"repetitions": 4, "concurrency": 12}
    project.run(suite := project.suite(CASES, execution=quick))
    vendor.heard.clear()
    process = project.start(
        "materialize", project.suite(CASES, execution={"repetitions": 4}), "--language", "bn,ta"
    )
    wait_for(lambda: vendor.heard, 120)
    process.kill()
    process.communicate()
    project.suite(CASES, execution=quick)
    assert project.cli("materialize", suite, "--resume").returncode == 0
    assert (vendor.heard.count("ta-IN"), vendor.heard.count("hi-IN")) == (4, 0)


def test_a_failure_is_told_once_with_its_own_report_and_so_is_the_recovery(project, alerts, monkeypatch):
    monkeypatch.setenv("VOICE_EVAL_REPORTS_URL", "https://reports.example/voice/")
    suite = project.mock_suite([CASES[1]], [MISHEARD])
    red = json.loads(project.cli("materialize", suite).stdout)["run"]
    assert project.cli("materialize", suite, "--resume").returncode == 1
    project.mock_suite([CASES[1]], [turn()])
    green, _ = (json.loads(project.cli("materialize", suite).stdout)["run"] for _ in range(2))
    assert [alert["title"] for alert in alerts] == [
        "voice-eval support: regression",
        "voice-eval support: recovered",
    ]
    for alert, run in zip(alerts, (red, green), strict=True):
        assert (
            f"https://reports.example/voice/support/batches/{run}/artifacts/alerts/1/report.html"
            in alert["message"]
        )


@pytest.mark.parametrize("command", [["run", "--out", "out"], ["materialize"]])
def test_retry_failed_pays_for_the_failed_turns_alone_and_never_for_a_new_run(project, vendor, command):
    command = [*command, project.suite(CASES)]
    assert (project.cli(*command, "--retry-failed").returncode, vendor.calls) == (2, [])
    vendor.by_language["hi-IN"] = {"error": "down"}
    failed = json.loads(project.cli(*command).stdout)
    vendor.by_language.clear()
    done = project.cli(*command, "--retry-failed")
    repaired = json.loads(done.stdout)
    assert done.stderr.startswith(f"Trying the failed turns of {failed['run']} again.")
    assert (failed["outcome"], repaired["outcome"], repaired["run"]) == ("outage", "passed", failed["run"])
    assert vendor.heard[3:] == ["hi-IN"]


def test_retry_failed_says_when_no_turn_had_failed(project, vendor):
    command = ["run", project.suite(), "--out", "out"]
    run = json.loads(project.cli(*command).stdout)["run"]
    done = project.cli(*command, "--retry-failed")
    assert (done.stderr.splitlines()[0], vendor.heard) == (f"No turn of {run} had failed.", ["en-IN"])


def test_an_alert_that_did_not_arrive_is_not_counted_as_sent(project, alerts, monkeypatch):
    suite = project.mock_suite([CASES[1]], [MISHEARD])
    with monkeypatch.context() as mistyped:
        mistyped.setenv("VOICE_EVAL_ALERT_URLS", "no-address")
        assert "the alert did not reach every address" in project.cli("materialize", suite).stderr
    project.cli("materialize", suite, "--resume")
    assert [alert["title"] for alert in alerts] == ["voice-eval support: regression"]


def test_an_alert_keeps_its_page_and_a_failure_after_recovery_is_told(project, alerts):
    lenient = {"max_normalized_wer": 9, "max_normalized_cer": 9, "max_indic_wer": None}
    for gates in ({}, lenient, {}):
        project.cli("materialize", project.mock_suite([CASES[1]], [MISHEARD], gates=gates), "--resume")
    assert [alert["title"].split(": ")[1] for alert in alerts] == ["regression", "recovered", "regression"]
    pages = [project.data / re.search(r"http://[^/]+/(\S+)", alert["message"])[1] for alert in alerts]
    assert ["<h2>Failed" in page.read_text() for page in pages] == [True, False, True]


def test_the_sensor_sends_an_alert_again_only_where_it_did_not_arrive(project, alerts, monkeypatch):
    working = os.environ["VOICE_EVAL_ALERT_URLS"]
    monkeypatch.setenv("VOICE_EVAL_ALERT_URLS", f"{working} no-address")
    project.cli("materialize", project.mock_suite([CASES[1]], [MISHEARD]))
    resend_alerts()
    assert len(alerts) == 1
    monkeypatch.setenv("VOICE_EVAL_ALERT_URLS", f"{working} {working}/second")
    resend_alerts(), resend_alerts()
    assert (len(alerts), alerts[0]["message"]) == (2, alerts[1]["message"])


def test_retry_failed_repairs_a_language_that_was_carried_over(project, vendor):
    vendor.by_language["hi-IN"] = {"error": "down"}
    first = json.loads(project.cli("materialize", suite := project.suite(CASES)).stdout)["run"]
    vendor.by_language.clear()
    assert project.cli("materialize", suite, "--language", "ta").returncode == 3
    assert (project.cli("materialize", suite, "--retry-failed").returncode, vendor.heard[4:]) == (
        0,
        ["hi-IN"],
    )
    runs = json.loads(project.cli("history", suite).stdout)["runs"]
    assert (runs[1]["run"], runs[1]["outcome"]) == (first, "outage")
