"""A run's outcome, carried through Dagster's event log from the asset that fails to whoever reports it."""

from collections.abc import Iterator
from contextlib import contextmanager

import dagster as dg
import msgspec

from voice_eval_pipeline.errors import ExitCode, VoiceEvalError
from voice_eval_pipeline.records.outcome import Outcome
from voice_eval_pipeline.steps.verdict import refused

_OUTCOME = "outcome"


def failure(outcome: Outcome) -> dg.Failure:
    metadata = {_OUTCOME: dg.MetadataValue.json(msgspec.to_builtins(outcome))}
    return dg.Failure("\n".join(outcome.reasons), metadata, allow_retries=False)


@contextmanager
def refusals_fail() -> Iterator[None]:
    try:
        yield
    except VoiceEvalError as error:
        raise failure(refused(error)) from None


def outcome_of_failed(instance: dg.DagsterInstance, run_id: str) -> Outcome:
    """An unexpected error is named but not quoted, since no one has vouched for its message."""
    for entry in instance.all_logs(run_id, of_type=dg.DagsterEventType.STEP_FAILURE):
        data = entry.get_dagster_event().step_failure_data
        if data.user_failure_data and (stated := data.user_failure_data.metadata.get(_OUTCOME)):
            return msgspec.convert(stated.value, Outcome)
        error = data.error and (data.error.cause or data.error)
        if error and error.cls_name in ("KeyboardInterrupt", "DagsterExecutionInterruptedError"):
            return Outcome("outage", ExitCode.INTERRUPTED, ["the run was interrupted"])
        reason = f"{entry.step_key} stopped with {error.cls_name if error else 'an error'}; see run {run_id}"
        return Outcome("outage", ExitCode.INCOMPLETE, [reason])
    return Outcome("outage", ExitCode.INCOMPLETE, [f"run {run_id} could not start, or its process died"])
