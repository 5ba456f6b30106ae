"""One message for each failure and one on recovery, to any service that apprise knows. No caller's words."""

import logging
import os
import re
import shlex
from collections.abc import Iterator, Mapping
from contextlib import suppress
from datetime import UTC, datetime, timedelta

import apprise
import dagster as dg

from voice_eval_pipeline.commands.review import worst_cases
from voice_eval_pipeline.errors import VoiceEvalError
from voice_eval_pipeline.orchestration import tags
from voice_eval_pipeline.orchestration.outcomes import outcome_of
from voice_eval_pipeline.orchestration.resources import batch_worked_on
from voice_eval_pipeline.records.digests import digest
from voice_eval_pipeline.records.outcome import Cause, Outcome
from voice_eval_pipeline.records.result import Record
from voice_eval_pipeline.reports.display import clip
from voice_eval_pipeline.reports.server import link
from voice_eval_pipeline.reports.warnings import can_be_repaired
from voice_eval_pipeline.steps.baselines import report_of
from voice_eval_pipeline.steps.comparison import COMPARISON_HTML
from voice_eval_pipeline.store.batches import Batch, SuiteStore
from voice_eval_pipeline.store.files import Location, children, copy_atomically, remove, write_atomically
from voice_eval_pipeline.store.formats import read_record, write_record
from voice_eval_pipeline.store.outputs import ALERT_PAGES, REPORT_HTML
from voice_eval_pipeline.store.workspace import Workspace
from voice_eval_pipeline.suite.model import Automation

MAX_LINES = 12
MAX_WARNINGS = 4
MAX_CASES = 5
# How long a message that a receiver did not take is tried again.
MAX_DELAY = timedelta(days=1)
_UNSENT = "unsent_alerts"
_HEADINGS: dict[Cause, str] = {
    "passed": "recovered",
    "regression": "regression",
    "outage": "outage",
    "budget": "budget refused",
    "invalid": "needs fixing",
}


class _OpenAlert(Record):
    """The suite's last alert, until a run passes."""

    batch: str | None
    since: datetime


class _Message(Record):
    title: str
    body: str
    is_recovery: bool
    # The variable that holds the addresses. They are secrets, so only their digests are stored.
    variable: str
    created_at: datetime
    delivered_to: list[str] = []


@dg.sensor(default_status=dg.DefaultSensorStatus.RUNNING, minimum_interval_seconds=60)
def resend_alerts() -> dg.SkipReason:
    """Sends again, for up to a day, each alert that did not reach all its addresses."""
    folders = children(Workspace.from_environment().root)
    failing = {address for folder in folders for address in _resend(folder / _UNSENT)}
    return dg.SkipReason(f"Addresses that still refuse an alert: {len(failing)}.")


def alert_sensors(automations: Mapping[str, Automation]) -> list[dg.SensorDefinition]:
    """`automations` are by suite key."""

    def notify_each_suite(context: dg.RunStatusSensorContext) -> None:
        run, problems = context.dagster_run, set()
        if tags.BY_COMMAND in run.tags and not run.parent_run_id:
            return
        keys = {asset.path[0] for asset in run.asset_selection or ()} or {run.job_name.removesuffix("_job")}
        for key in sorted(keys):
            if outcome := outcome_of(context.instance, run.run_id, key):
                automation = automations.get(key, Automation())
                problems.add(notify(context.instance, run.run_id, key, automation, outcome))
        if problem := "; ".join(filter(None, problems)):
            raise dg.Failure(problem)

    return [
        dg.run_status_sensor(
            status,
            name=name,
            description=f"Sends {what}, to the addresses in the suite's alert variable.",
            default_status=dg.DefaultSensorStatus.RUNNING,
            minimum_interval_seconds=10,
        )(notify_each_suite)
        for status, name, what in (
            (dg.DagsterRunStatus.FAILURE, "alert_on_failure", "one alert for each failure"),
            (dg.DagsterRunStatus.SUCCESS, "notify_on_recovery", "one notice when a suite passes again"),
        )
    ]


def notify(
    instance: dg.DagsterInstance, run_id: str, key: str, automation: Automation, outcome: Outcome
) -> str | None:
    """Returns what went wrong, if a message was due and did not reach every address."""
    variable, record = automation.alert_urls_env, instance.get_run_record_by_id(run_id)
    if not _addresses(variable) or record is None:
        return None
    failing: set[str] = set()
    try:
        store = SuiteStore(Workspace.from_environment(), key)
        failing = _resend(store.folder / _UNSENT)
        batch = batch_worked_on(record.dagster_run, store.workspace, key)
        if not _is_due(store, batch, outcome):
            return None
        if batch and outcome.cause == "passed":
            # The event log says only that it passed, and not what is worse within the limits.
            outcome = batch.outcome() or outcome
        details = list(_details(batch, outcome)) if batch else []
    except (VoiceEvalError, OSError):
        # The alert is still sent, since an unreadable data folder may be why the run failed.
        store, batch, details = None, None, []
        if outcome.cause == "passed":
            return None
    reasons = outcome.reasons or ["Every turn completed and every gate passed."]
    findings = [*reasons, *outcome.worse]
    lines = findings[:MAX_LINES]
    if hidden := len(findings) - len(lines):
        lines.append(f"and {hidden} more")
    lines += (f"Warning: {warning}" for warning in outcome.warnings[:MAX_WARNINGS])
    title, body = (
        f"voice-eval {key}: {_HEADINGS[outcome.cause]}",
        "\n".join([*lines, *details, f"Dagster run {run_id}"]),
    )
    message = _Message(title, body, outcome.cause == "passed", variable, datetime.now(UTC))
    missed = _send(message, failing)
    if store:
        with suppress(OSError):
            if missed:
                write_record(store.folder / _UNSENT / f"{message.created_at:%Y%m%dT%H%M%S%f}.json", message)
            _note_alert(store, batch, outcome, record.create_timestamp.replace(tzinfo=UTC))
    return f"the alert did not reach every address in {variable}" if missed else None


def _is_due(store: SuiteStore, batch: Batch | None, outcome: Outcome) -> bool:
    if outcome.cause != "passed":
        return not (batch and (batch.is_superseded or (batch.folder / "alerted" / outcome.cause).exists()))
    alert = read_record(store.folder / "alert.json", _OpenAlert)
    # Scoring an older run again, which had passed already, is not a recovery.
    return bool(alert and batch and (batch.id == alert.batch or batch.manifest.created_at > alert.since))


def _note_alert(store: SuiteStore, batch: Batch | None, outcome: Outcome, started: datetime) -> None:
    if outcome.cause == "passed":
        remove(store.folder / "alert.json")
        if batch:
            # So that the run alerts again if it is scored again and fails.
            remove(batch.folder / "alerted")
        return
    write_record(store.folder / "alert.json", _OpenAlert(batch.id if batch else None, started))
    if batch:
        write_atomically(batch.folder / "alerted" / outcome.cause, b"")


def _details(batch: Batch, outcome: Outcome) -> Iterator[str]:
    if batch.outcome() == outcome:
        yield f"Report: {link(batch.store.workspace.root, _frozen_page(batch))}"
        if outcome.cause != "passed":
            yield from _next_steps(batch)
    yield f"Run {batch.id}"


def _next_steps(batch: Batch) -> Iterator[str]:
    report, suite = report_of(batch), shlex.quote(batch.manifest.suite_path)
    if cases := worst_cases(batch, report):
        more = f" and {len(cases) - MAX_CASES} more" if len(cases) > MAX_CASES else ""
        yield f"Worst cases: {', '.join(map(clip, cases[:MAX_CASES]))}{more}"
        yield f"To hear them: voice-eval review {suite} {batch.id}"
    if can_be_repaired(report):
        yield f"To repair it, once the fault has passed: voice-eval materialize {suite} --retry-failed"


def _frozen_page(batch: Batch) -> Location:
    """A copy of the run's pages as they are now, since scoring the run again redraws its own."""
    folder = batch.artifacts / ALERT_PAGES / str(len(children(batch.artifacts / ALERT_PAGES)) + 1)
    for name in (REPORT_HTML, COMPARISON_HTML):
        if (batch.artifacts / name).exists():
            copy_atomically(batch.artifacts / name, folder / name)
    return folder / REPORT_HTML


def _addresses(variable: str) -> list[str]:
    # A comma may stand inside a URL, so it separates two only before a scheme.
    return [url for url in re.split(r",?\s+|,(?=\w+://)", os.environ.get(variable, "")) if url]


def _resend(folder: Location) -> set[str]:
    """Sends the folder's messages, oldest first, and returns the addresses that one did not reach."""
    failing: set[str] = set()
    for path in children(folder):
        with suppress(VoiceEvalError):
            message = read_record(path, _Message)
            is_timely = message and datetime.now(UTC) - message.created_at < MAX_DELAY
            if message and is_timely and (missed := _send(message, failing)):
                failing |= missed
                write_record(path, message)
                continue
        remove(path)
    return failing


def _send(message: _Message, failing: set[str]) -> set[str]:
    """Sends the message where it has not yet arrived, and returns the addresses that it did not reach.

    Addresses in `failing` are passed over, so that no message arrives before an earlier one.
    """
    # Its log lines may quote a URL, which is a secret.
    logging.getLogger("apprise").disabled = True
    kind = apprise.NotifyType.SUCCESS if message.is_recovery else apprise.NotifyType.FAILURE
    missed = set()
    for url in (each for each in _addresses(message.variable) if digest(each) not in message.delivered_to):
        receiver = apprise.Apprise()
        if (
            url not in failing
            and receiver.add(url)
            and receiver.notify(message.body, message.title, kind, apprise.NotifyFormat.TEXT)
        ):
            message.delivered_to.append(digest(url))
        else:
            missed.add(url)
    return missed
