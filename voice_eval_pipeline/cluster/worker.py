"""The Celery app of a worker, which executes one Dagster run at a time, each in a new process."""

import os
import signal
import threading
import time
from contextlib import suppress
from typing import Any

from celery.signals import task_prerun
from dagster_celery.make_app import make_app
from dagster_celery.tasks import create_execute_job_task

from voice_eval_pipeline.cluster.settings import broker_url

# A run whose process has been silent for this long is failed by Dagster's run monitoring.
LEASE_SECONDS = 120
RENEW_SECONDS = 15

app = make_app({"broker": broker_url(), "backend": broker_url()})
app.conf.update(
    # Two runs on one worker would disturb each other's timings.
    worker_concurrency=1,
    # A process loads the suites once, so each run needs a new one.
    worker_max_tasks_per_child=1,
    # Or a run could wait behind a busy worker while another is idle.
    worker_disable_prefetch=True,
    worker_prefetch_multiplier=1,
    worker_proc_alive_timeout=120,
    worker_redirect_stdouts=False,
    broker_connection_max_retries=None,
    result_expires=LEASE_SECONDS,
)
create_execute_job_task(app)


def _begin_run(task_id: str, task: Any, **_: object) -> None:
    # Celery's children ignore Ctrl-C and exit on SIGTERM; an interrupt lets the run settle its turns first.
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, signal.default_int_handler)
    threading.Thread(target=_hold_lease, args=(task_id, task.request.hostname), daemon=True).start()


def _hold_lease(task_id: str, worker: str) -> None:
    """Renews the task's state while the process lives, so that it expires if the machine dies."""
    while True:
        time.sleep(RENEW_SECONDS)
        # A broker that is away for a moment must not end the renewals.
        with suppress(Exception):
            app.backend.mark_as_started(task_id, pid=os.getpid(), hostname=worker)


task_prerun.connect(_begin_run)
