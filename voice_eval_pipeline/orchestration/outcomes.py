"""A run's outcome, carried through Dagster's event log from the asset that fails to whoever reports it."""

from collections.abc import Iterator
from contextlib import contextmanager

import dagster as dg
import msgspec

from voice_eval_pipeline.errors import ExitCode, VoiceEvalError
from voice_eval_pipeline.records.outcome import Outcome
from voice_eval_pipeline.steps.verdict import refused

_OUTCOME = "outcome"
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

    An unexpected error is named but not quoted, since no one has vouched for its message.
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
