import dagster as dg
import pytest

from voice_eval_pipeline.orchestration.project import project_definitions


@pytest.fixture
def ticker(project, instance):
    """A function that ticks a sensor as the daemon would, and counts the runs that it asks for."""

    def of(name):
        defs, cursor = project_definitions(project.suites), None

        def tick():
            nonlocal cursor
            context = dg.build_sensor_context(instance, cursor, definitions=defs)
            result = defs.resolve_sensor_def(name).evaluate_tick(context)
            cursor = result.cursor
            return len(result.run_requests)

        return tick

    return of


def test_whatever_spends_money_is_off_by_default(project):
    project.suite()
    defs = project_definitions(project.suites)
    (schedule,) = defs.schedules
    assert (schedule.cron_schedule, schedule.execution_timezone) == ("0 2 * * *", "Asia/Kolkata")
    running = {each.name for each in (schedule, *defs.sensors) if each.default_status.value == "RUNNING"}
    assert running == {
        "alert_on_failure",
        "notify_on_recovery",
        "fail_dead_runs",
        "finish_reports",
        "resend_alerts",
    }


def test_each_change_to_what_is_sent_asks_for_one_run(project, vendor, ticker):
    project.run(project.suite())
    tick, asked = ticker("support_on_change"), []
    for case in ({}, {"reference": "a typo"}, {"context": "new"}, {"context": "new"}):
        project.suite([case])
        asked.append(tick())
    project.run(project.suites / "support.yaml")
    project.suite()
    assert [*asked, tick(), tick()] == [0, 0, 1, 0, 1, 0]


def test_request_files_ask_for_one_run_and_are_then_removed(project, ticker):
    project.suite()
    tick, folder = ticker("support_on_request"), project.data / "requests/support"
    assert tick() == 0
    (folder / "deploy-1").touch(), (folder / "deploy-2").touch()
    assert [tick(), tick(), tick()] == [1, 0, 0]
    assert list(folder.iterdir()) == []


@pytest.mark.parametrize(("cron", "code"), [("2 30 * * *", 2), ("*/90 0-23 1,31 * 7", 0)])
def test_plan_refuses_a_time_that_no_clock_shows(project, cron, code):
    assert project.cli("plan", project.suite(automation={"cron": cron})).returncode == code


@pytest.mark.parametrize("loaded_before", [False, True])
def test_a_broken_suite_asks_for_a_run_until_it_is_repaired(project, ticker, loaded_before):
    if loaded_before:
        project.suite()
        project_definitions(project.suites)
    project.suite(gatez={})
    tick = ticker("support_is_broken")
    assert tick() == 1
    project.suite()
    assert tick() == 0
