"""How a Dagster run ended: the outcome that its event log carries, and the runs whose process was killed."""

import json
import socket
from collections.abc import Iterator
from contextlib import contextmanager

import dagster as dg
import msgspec
import psutil

from voice_eval_pipeline.errors import ExitCode, VoiceEvalError
from voice_eval_pipeline.orchestration import tags
from voice_eval_pipeline.records.outcome import Outcome
from voice_eval_pipeline.steps.verdict import refused

_OUTCOME = "outcome"
# A process's start time is read from a clock that the system may adjust.
SAME_START_SECONDS = 30
# What Dagster raises when a run asks for an asset, a job or a partition that the suite no longer has.
_STALE_DEFINITIONS = (
    "DagsterInvalidSubsetError",
    "DagsterInvariantViolationError",
    "DagsterInvalidInvocationError",
    "DagsterUnknownPartitionError",
    "DagsterExecutionStepNotFoundError",
)


def failure(outcome: Outcome, **links: dg.MetadataValue) -> dg.Failure:
    metadata = links | {_OUTCOME: dg.MetadataValue.json(msgspec.to_builtins(outcome))}
    return dg.Failure("\n".join(outcome.reasons), metadata, allow_retries=False)


@contextmanager
def refusals_fail() -> Iterator[None]:
    try:
        yield
    except VoiceEvalError as error:
        raise failure(refused(error)) from None


def outcome_of(instance: dg.DagsterInstance, run_id: str, suite_key: str) -> Outcome | None:
    """How a run that has ended went for one suite; None if it neither failed nor reached a verdict.

    An unexpected error is named but not quoted, since its message may hold private text.
    """
    kind = dg.DagsterEventType
    kinds = {kind.STEP_FAILURE, kind.STEP_SUCCESS, kind.ENGINE_EVENT, kind.RUN_FAILURE}
    events = [entry.get_dagster_event() for entry in instance.all_logs(run_id, of_type=kinds)]
    for event in (each for each in events if (each.step_key or "").startswith(f"{suite_key}__")):
        if event.is_step_failure:
            return _of_failed_step(event, run_id)
        if event.is_step_success and event.step_key == f"{suite_key}__verdict":
            return Outcome("passed", ExitCode.PASSED, [])
    if any(event.is_step_failure for event in events) or not any(event.is_job_failure for event in events):
        return None
    errors = (getattr(event.event_specific_data, "error", None) for event in events)
    if stale := next(
        (error.cls_name for error in errors if error and error.cls_name in _STALE_DEFINITIONS), None
    ):
        return _needs_reload(stale)
    return Outcome("outage", ExitCode.INCOMPLETE, [f"run {run_id} could not start, or its process died"])


def _of_failed_step(event: dg.DagsterEvent, run_id: str) -> Outcome:
    data = event.step_failure_data
    if data.user_failure_data and (stated := data.user_failure_data.metadata.get(_OUTCOME)):
        return msgspec.convert(stated.value, Outcome)
    error = data.error and (data.error.cause or data.error)
    name = (error and error.cls_name) or "an error"
    if name in ("KeyboardInterrupt", "DagsterExecutionInterruptedError"):
        return Outcome("outage", ExitCode.INTERRUPTED, ["the run was interrupted"])
    if name in _STALE_DEFINITIONS:
        return _needs_reload(name)
    return Outcome("outage", ExitCode.INCOMPLETE, [f"{event.step_key} stopped with {name}; see run {run_id}"])


def _needs_reload(error_name: str) -> Outcome:
    reason = f"the run no longer fits the suite's assets or languages ({error_name}); reload the definitions"
    return Outcome("invalid", ExitCode.REFUSED, [reason])


def mark_process(instance: dg.DagsterInstance, run: dg.DagsterRun) -> None:
    process = psutil.Process()
    identity = [socket.gethostname(), process.pid, round(process.create_time()), run.run_id]
    instance.add_run_tags(run.run_id, {tags.PROCESS: json.dumps(identity)})


def fail_dead_runs(instance: dg.DagsterInstance) -> list[dg.DagsterRun]:
    """Fails this machine's runs whose process was killed. Dagster would show them as running for ever."""
    running = instance.get_runs(dg.RunsFilter(statuses=[dg.DagsterRunStatus.STARTED]))
    dead = [run for run in running if tags.PROCESS in run.tags and _has_died(run)]
    for run in dead:
        instance.report_run_failed(run, "The run's process has died. Re-execute it to finish what is left.")
        instance.event_log_storage.free_concurrency_slots_for_run(run.run_id)
    return dead


@dg.sensor(name="fail_dead_runs", default_status=dg.DefaultSensorStatus.RUNNING)
def dead_run_sensor(context: dg.SensorEvaluationContext) -> dg.SkipReason:
    """Fails runs whose process was killed, which sends their alert and frees their pool's slot."""
    return dg.SkipReason(f"Dead runs found: {len(fail_dead_runs(context.instance))}.")


def _has_died(run: dg.DagsterRun) -> bool:
    host, pid, started, run_id = json.loads(run.tags[tags.PROCESS])
    # A re-execution starts with a copy of its parent's tags.
    if (host, run_id) != (socket.gethostname(), run.run_id):
        return False
    try:
        process = psutil.Process(pid)
        reused = abs(process.create_time() - started) > SAME_START_SECONDS
        return bool(reused or process.status() == psutil.STATUS_ZOMBIE)
    except psutil.NoSuchProcess:
        return True
