# Copied into a new Dagster home (<data>/dagster, or $DAGSTER_HOME). After that, edit the copy.
telemetry:
  enabled: false
nux:
  enabled: false
freshness:
  enabled: true
# One live step at a time for each provider, so that suites disturb neither latency nor rate limits.
concurrency:
  pools:
    default_limit: 1
    granularity: op
run_monitoring:
  enabled: true
  free_slots_after_run_end_seconds: 60
