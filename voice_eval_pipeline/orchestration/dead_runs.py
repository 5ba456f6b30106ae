"""Runs whose process was killed. Dagster shows them as running for ever, and they keep their pool's slot."""

import json
import socket

import dagster as dg
import psutil

from voice_eval_pipeline.orchestration import tags

# A process's start time is read from a clock that the system may adjust.
SAME_START_SECONDS = 30


def mark_process(instance: dg.DagsterInstance, run: dg.DagsterRun) -> None:
    process = psutil.Process()
    identity = [socket.gethostname(), process.pid, round(process.create_time()), run.run_id]
    instance.add_run_tags(run.run_id, {tags.PROCESS: json.dumps(identity)})


def fail_dead_runs(instance: dg.DagsterInstance) -> list[dg.DagsterRun]:
    """Only this machine's can be known to be dead."""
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
