"""What starts a suite by itself. Each is off until the suite file or the UI turns it on."""

import json
import time

import dagster as dg

from voice_eval_pipeline.errors import VoiceEvalError
from voice_eval_pipeline.orchestration import tags
from voice_eval_pipeline.steps.checking import CheckedSuite, digest, suite_config
from voice_eval_pipeline.store.batches import SuiteStore
from voice_eval_pipeline.store.files import children, remove
from voice_eval_pipeline.store.workspace import Workspace
from voice_eval_pipeline.suite.file import SuiteFile


def job_name(suite_key: str) -> str:
    return f"{suite_key}_job"


def nightly_schedule(file: SuiteFile) -> dg.ScheduleDefinition:
    automation, status = file.suite.automation, dg.DefaultScheduleStatus
    return dg.ScheduleDefinition(
        name=f"{file.key}_nightly",
        description="Measures every language anew.",
        job_name=job_name(file.key),
        cron_schedule=" ".join(automation.cron.split()),
        execution_timezone=automation.timezone,
        execution_fn=lambda _: _whole_suite(file),
        default_status=status.RUNNING if automation.schedule else status.STOPPED,
    )


def change_sensor(file: SuiteFile) -> dg.SensorDefinition:
    @dg.sensor(
        name=f"{file.key}_on_change",
        description="Runs the suite once for each change to its audio, settings or endpoints.",
        job_name=job_name(file.key),
        minimum_interval_seconds=60,
        default_status=_status(file.suite.automation.on_change),
    )
    def on_change(context: dg.SensorEvaluationContext) -> dg.SensorResult | dg.SkipReason:
        try:
            checked = suite_config(file.path)
        except VoiceEvalError as error:
            return dg.SkipReason(str(error))
        # With the loaded languages, so that a run that was refused for want of a reload is asked for again.
        state = digest(checked.fingerprints, file.languages)
        if state == context.cursor or _was_just_measured(checked):
            return dg.SensorResult(
                skip_reason="Nothing that is sent to a provider has changed.", cursor=state
            )
        # The time is in the key because a change that is undone is a change too.
        return dg.SensorResult([_whole_suite(file, f"{state}-{int(time.time())}")], cursor=state)

    return on_change


def request_sensor(file: SuiteFile) -> dg.SensorDefinition:
    @dg.sensor(
        name=f"{file.key}_on_request",
        description=f"Runs the suite when a file appears in requests/{file.key}/ in the data folder.",
        job_name=job_name(file.key),
        minimum_interval_seconds=10,
        default_status=_status(file.suite.automation.on_request),
    )
    def on_request(context: dg.SensorEvaluationContext) -> dg.SensorResult:
        # A file goes only in the tick after its run was asked for, so a crash loses no request.
        served, waiting = json.loads(context.cursor or "[]"), []
        for path in children(SuiteStore(Workspace.from_environment(), file.key).requests):
            if (request := digest(ascii(path.name), path.stat().st_mtime)) in served:
                remove(path)
            else:
                waiting.append(request)
        if not waiting:
            return dg.SensorResult(skip_reason="No request is waiting.", cursor="[]")
        return dg.SensorResult([_whole_suite(file, digest(waiting))], cursor=json.dumps(waiting))

    return on_request


def _whole_suite(file: SuiteFile, run_key: str | None = None) -> dg.RunRequest:
    return dg.RunRequest(run_key, tags=tags.language_range(file.languages) | {tags.AUTOMATIC: "true"})


def _status(on: bool) -> dg.DefaultSensorStatus:
    return dg.DefaultSensorStatus.RUNNING if on else dg.DefaultSensorStatus.STOPPED


def _was_just_measured(checked: CheckedSuite) -> bool:
    """Whether each language's newest capture fits, as it does when someone has run the change by hand."""
    batches = SuiteStore(Workspace.from_environment(), checked.file.key).batches(checked.file.suite.mode)
    for language, fingerprint in checked.fingerprints.items():
        newest = next(filter(None, (batch.capture(language).header() for batch in batches)), None)
        if newest is None or newest.fingerprint != fingerprint:
            return False
    return True
