"""One message for each failed run, to any service that apprise knows. It holds no caller's words."""

import logging
import os
import re
from collections.abc import Mapping

import apprise
import dagster as dg

from voice_eval_pipeline.orchestration.outcomes import outcome_of_failed
from voice_eval_pipeline.records.outcome import Cause, Outcome
from voice_eval_pipeline.suite.model import Automation

MOST_LINES = 12
_HEADINGS: dict[Cause, str] = {
    "regression": "regression",
    "outage": "outage",
    "budget": "budget refused",
    "invalid": "needs fixing",
}


def send_alert(suite_key: str, automation: Automation, outcome: Outcome, run_id: str) -> str | None:
    """Returns what went wrong, if the alert did not reach every address."""
    variable = automation.alert_urls_env
    # A comma may stand inside a URL, so it separates two only before a scheme.
    urls = [url for url in re.split(r",?\s+|,(?=\w+://)", os.environ.get(variable, "")) if url]
    if not urls:
        return None
    # Its log lines may quote a URL, which is a secret.
    logging.getLogger("apprise").disabled = True
    receivers = apprise.Apprise()
    accepted = [receivers.add(url) for url in urls]
    lines = outcome.reasons[:MOST_LINES]
    if hidden := len(outcome.reasons) - len(lines):
        lines.append(f"and {hidden} more")
    sent = receivers.notify(
        title=f"voice-eval {suite_key}: {_HEADINGS[outcome.cause]}",
        body="\n".join([*lines, f"Dagster run {run_id}"]),
        notify_type=apprise.NotifyType.FAILURE,
        body_format=apprise.NotifyFormat.TEXT,
    )
    return None if sent and all(accepted) else f"the alert did not reach every address in {variable}"


def alert_sensor(automations: Mapping[str, Automation]) -> dg.SensorDefinition:
    """`automations` are by suite key."""

    @dg.run_failure_sensor(
        name="alert_on_failure",
        description="Sends one alert for each failed run, to the addresses in the suite's alert variable.",
        default_status=dg.DefaultSensorStatus.RUNNING,
        minimum_interval_seconds=10,
    )
    def alert_on_failure(context: dg.RunFailureSensorContext) -> None:
        run = context.dagster_run
        key = suite_key_of(run)
        outcome = outcome_of_failed(context.instance, run.run_id)
        if problem := send_alert(key, automations.get(key, Automation()), outcome, run.run_id):
            raise dg.Failure(problem)

    return alert_on_failure


def suite_key_of(run: dg.DagsterRun) -> str:
    keys = sorted({asset.path[0] for asset in run.asset_selection or ()})
    return ", ".join(keys) or run.job_name.removesuffix("_job")
