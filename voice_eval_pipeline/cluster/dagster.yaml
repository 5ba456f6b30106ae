# Copied into a new Dagster home when VOICE_EVAL_BROKER_URL is set. After that, edit the copy on every machine.
telemetry:
  enabled: false
nux:
  enabled: false
freshness:
  enabled: true
# The ledger's tables all start with `ledger_`, so one database serves both.
storage:
  postgres:
    postgres_url:
      env: VOICE_EVAL_LEDGER_URL
run_launcher:
  module: dagster_celery.launcher
  class: CeleryRunLauncher
  config:
    broker:
      env: VOICE_EVAL_BROKER_URL
    backend:
      env: VOICE_EVAL_BROKER_URL
    default_queue: dagster
# The UI cannot read another machine's disk, so a run's output stays in its worker's log.
compute_logs:
  module: dagster._core.storage.noop_compute_log_manager
  class: NoOpComputeLogManager
# A provider's pool is open until it is given a limit in the UI; the ledger spaces the turns of all its runs.
# Set no `default_limit`: on Postgres, Dagster fails a run that races another to apply it, or finds it changed.
concurrency:
  pools:
    granularity: op
run_monitoring:
  enabled: true
  poll_interval_seconds: 30
  # A run counts as starting while it waits for a free worker.
  start_timeout_seconds: 43200
  free_slots_after_run_end_seconds: 60
