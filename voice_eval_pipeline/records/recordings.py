"""What `voice-eval recordings` writes."""

from typing import Final, Literal

from voice_eval_pipeline.records.report import Interval
from voice_eval_pipeline.records.result import CallSpeech, Record

RECORDINGS_SCHEMA: Final = "voice-eval.recordings/v1"


class RecordedTurn(Record):
    """Its fields mean what they do in a run's report. The case is the recording."""

    case_id: str
    turn: int
    latency_ms: dict[str, float | None]
    flags: list[str]
    flags_checked: list[str]
    speech_ms: CallSpeech
    # Flags that the turn may deserve, but that its sound cannot settle. They are in no rate.
    flags_unknown: list[str] = []


class Estimate(Record):
    value: float | None
    interval: Interval | None
    sample_count: int


class RecordingsSummary(Record):
    caller_channel: int
    call_count: int
    turn_count: int
    unreadable_count: int
    audio_seconds: float
    # By the names that gates use, such as `speech_end_to_audible_p95_ms`.
    figures: dict[str, Estimate]
    worst_calls: list[str]
    warnings: list[str]
    # By flag, the turns for which it is unknown.
    unknown_counts: dict[str, int] = {}


class Recordings(Record):
    """The report of `voice-eval recordings`."""

    schema_version: Literal["voice-eval.recordings/v1"]
    results: list[RecordedTurn]
    summary: RecordingsSummary
