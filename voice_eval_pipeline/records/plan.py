"""What a run would do and, at most, cost."""

from typing import Any

from msgspec import UNSET, UnsetType

from voice_eval_pipeline.records.report import Mode
from voice_eval_pipeline.records.result import Record

PLAN_SCHEMA = "sarvam.voice-plan/v1"


class Projection(Record):
    total_inr: float
    stt_inr: float
    llm_input_inr: float
    llm_output_inr: float
    tts_inr: float
    audio_seconds: float
    method: str


class PlannedCase(Record):
    id: str
    audio: str
    language: str
    duration_seconds: float
    tags: list[str]


class PlannedCombination(Record):
    variant: str
    condition: str
    projected_inr: float


class Plan(Record, kw_only=True):
    schema_version: str = PLAN_SCHEMA
    suite: str
    mode: Mode
    case_count: int
    planned_runs: int
    maximum_attempts: int
    budget_inr: float
    within_budget: bool
    projected_cost: Projection
    # By the formula that reserves. A budget this large is never what stops a run.
    ceiling_inr: float
    combinations: list[PlannedCombination] | UnsetType = UNSET
    # Before retries. The judge has a budget of its own, and is in none of these costs.
    maximum_judge_calls: int | UnsetType = UNSET
    warnings: list[str]
    pricing: dict[str, Any]
    cases: list[PlannedCase]
