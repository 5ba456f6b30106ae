"""The run tags that this project reads and writes."""

from collections.abc import Sequence

RANGE_START = "dagster/asset_partition_range_start"
RANGE_END = "dagster/asset_partition_range_end"
BACKFILL = "dagster/backfill"
ROOT_BACKFILL = "dagster/root_backfill_id"
DATA_VERSION = "dagster/data_version"

BATCH = "voice_eval/batch"
# Every language of a batch that takes more than one run, joined by spaces.
LANGUAGES = "voice_eval/languages"
# Set by schedules and sensors, whose runs never carry a language over.
AUTOMATIC = "voice_eval/automatic"
# On a run of `voice-eval materialize`, which sends its own alert. Its re-executions inherit the tag.
BY_COMMAND = "voice_eval/by_command"
PROCESS = "voice_eval/process"
# `<suite's folder>/<batch>` for each suite that the run has worked on, joined by spaces.
WORKED_ON = "voice_eval/run"
# On the re-execution of one of a backfill's earlier runs, which another run must follow with the rest.
REPORT_DUE = "voice_eval/report_due"


def language_range(languages: Sequence[str]) -> dict[str, str]:
    """One run for neighbouring partitions."""
    return {RANGE_START: languages[0], RANGE_END: languages[-1]}
