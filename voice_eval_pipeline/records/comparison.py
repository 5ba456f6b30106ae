"""A candidate run set against a baseline."""

from typing import Any, Literal

from msgspec import UNSET, UnsetType

from voice_eval_pipeline.records.report import Cohort, Difference, Gate, Mode, Status
from voice_eval_pipeline.records.result import Record

COMPARISON_SCHEMA = "sarvam.voice-compare/v1"

CaseStatus = Literal["passed", "failed", "missing"]
# Candidate minus baseline, by figure name.
Changes = dict[str, Difference]


class Side(Record):
    suite: str
    created_at: str
    summary: Cohort


class ConfigChange(Record):
    """Under a path such as `cases.reference`, each side holds the values that differ, by case id."""

    path: str
    baseline: Any
    candidate: Any


class CaseChange(Record, kw_only=True):
    case_id: str
    repetition: int
    turn: int | UnsetType = UNSET
    variant: str | UnsetType = UNSET
    condition: str | UnsetType = UNSET
    baseline_status: CaseStatus
    candidate_status: CaseStatus
    normalized_wer_delta: float | None
    eos_to_first_audio_delta_ms: float | None


class Evidence(Record):
    suite: Changes
    by_language: dict[str, Changes]
    by_tag: dict[str, Changes]
    # By "<variant>/<condition>".
    by_combination: dict[str, Changes] | UnsetType = UNSET


class Comparison(Record, kw_only=True):
    schema_version: str = COMPARISON_SCHEMA
    created_at: str
    mode: Mode
    gate_status: Status
    warnings: list[str]
    gates: list[Gate]
    baseline: Side
    candidate: Side
    evidence: Evidence
    config_diff: list[ConfigChange]
    cases: list[CaseChange]
