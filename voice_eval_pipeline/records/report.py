"""A run's report. Every field that version 1 lacks has a default, so that older reports open."""

from datetime import UTC, datetime
from typing import Any, Literal, NamedTuple, Self

from msgspec import UNSET, UnsetType
from msgspec.structs import asdict

from voice_eval_pipeline.records.digests import keyed
from voice_eval_pipeline.records.result import (
    CLEAN,
    ONLY_VARIANT,
    Breakdown,
    ConversationResult,
    EndedBy,
    Record,
    Result,
)

REPORT_SCHEMA = "sarvam.voice-eval/v1"
PLAN_SCHEMA = "sarvam.voice-plan/v1"

Mode = Literal["live", "simulated", "mock"]
Status = Literal["passed", "failed"]
GateStatus = Literal["passed", "failed", "skipped"]
GateKind = Literal["absolute", "regression", "judge"]
Direction = Literal["max", "min"]
# What the evidence shows of a change.
Finding = Literal["worse", "better", "inconclusive"]
Interval = tuple[float, float]


class Summary(Record):
    """One metric over a cohort's successful turns."""

    sample_count: int
    mean: float | None
    p50: float | None
    p95: float | None
    # With under 20 samples, the P95 is little more than the largest one.
    p95_too_few_samples: bool = False


class Cohort(Record, kw_only=True):
    """The suite, a language, a tag, a variant or a condition."""

    sample_count: int
    success_count: int
    failure_count: int
    success_rate: float
    estimated_cost_inr: float
    all_llm_usage_exact: bool
    case_count: int | None = None
    # Completed turns that are left out of the latencies, since the measuring process ran late in them.
    spoilt_count: int = 0
    cost_per_turn_inr: float | None = None
    quality: dict[str, Summary]
    latency_ms: dict[str, Summary]
    # Figures pooled over turns: total errors over total reference length, entities found over expected.
    corpus: dict[str, float | None] = {}
    flag_rates: dict[str, float | None] = {}
    # Means over the turns that have a `speech_end_to_audible`.
    breakdown_ms: Breakdown | None = None
    # 95% confidence intervals by figure name; null with too few cases.
    intervals: dict[str, Interval | None] = {}


class Scope(NamedTuple):
    """The rows that a gate covers: one variant on one line, whole or in one language or tag."""

    variant: str = ONLY_VARIANT
    condition: str = CLEAN
    language: str | None = None
    tag: str | None = None

    @classmethod
    def of(cls, row: Result) -> "Scope":
        """The row's variant and line."""
        return cls(row.variant or ONLY_VARIANT, row.condition or CLEAN)

    @property
    def combination(self) -> "Scope":
        return Scope(self.variant, self.condition)

    def covers(self, row: Result) -> bool:
        in_cohort = self.language in (None, row.language) and self.tag in (None, *row.tags)
        return in_cohort and (self.variant, self.condition) == (
            row.variant or ONLY_VARIANT,
            row.condition or CLEAN,
        )

    def suffix(self, *, with_combination: bool = True) -> str:
        """What follows a figure's label in a gate's name, such as " [ta-IN] [staging, noisy line]"."""
        names = [self.variant] * (self.variant != ONLY_VARIANT)
        names += [f"{self.condition} line"] * (self.condition != CLEAN)
        parts = (self.language, self.tag and f"tag {self.tag}", with_combination and ", ".join(names))
        return "".join(f" [{part}]" for part in parts if part)


class Combination(Record):
    """One variant under one line condition."""

    variant: str
    condition: str
    suite: Cohort
    by_language: dict[str, Cohort]
    # Only the tags that have a limit.
    by_tag: dict[str, Cohort] = {}
    # False when the variant or the line is only being explored.
    gated: bool = True

    def cohorts(self) -> dict[Scope, Cohort]:
        whole = Scope(self.variant, self.condition)
        languages = {whole._replace(language=code): cohort for code, cohort in self.by_language.items()}
        tags = {whole._replace(tag=tag): cohort for tag, cohort in self.by_tag.items()}
        return {whole: self.suite} | languages | tags


class Aggregates(Record):
    """`suite`, `by_language` and `by_tag` describe the first variant on the clean line."""

    suite: Cohort
    by_language: dict[str, Cohort]
    by_tag: dict[str, Cohort]
    # Each variant on the clean line.
    by_variant: dict[str, Cohort] | UnsetType = UNSET
    # The first variant under each condition.
    by_condition: dict[str, Cohort] | UnsetType = UNSET
    by_combination: list[Combination] | UnsetType = UNSET

    @property
    def combinations(self) -> list[Combination]:
        """`by_combination`, or the only one of a suite that lists no variant or condition."""
        return self.by_combination or [
            Combination(ONLY_VARIANT, CLEAN, self.suite, self.by_language, self.by_tag)
        ]


class Difference(Record):
    """A figure's change over the cases that both sides share, with its 95% interval."""

    delta: float | None
    interval: Interval | None
    case_count: int
    verdict: Finding | UnsetType = UNSET


class Standing(Record):
    value: float | None
    interval: Interval | None
    # Paired against the first variant; null for that variant itself.
    against_first: Difference | None
    # Whether it is past its cohort's own limit, or else the limit for all languages.
    past_limit: bool = False


class LeaderboardRow(Record):
    variant: str
    # Accuracy, latency and cost, in that order, then the success rate; by figure name.
    figures: dict[str, Standing]
    # It is within its limits, and no other such variant beats it on accuracy, latency and cost together.
    unbeaten: bool
    # Flags that it raises more often than a rival does, and that make it look quicker than it is.
    disqualified_by: list[str] = []
    # The figures on which it fails a gate, or would if it were gated. `success_rate` if most turns failed.
    past_limits: list[str] = []


class ConditionEffect(Record):
    """What a line condition changes against the clean line, by figure name."""

    variant: str
    condition: str
    changes: dict[str, Difference]


class Gate(Record, kw_only=True):
    """One limit held against one value: a figure of this run, or its change from the baseline."""

    # It names the variant and the line, except for the first variant on the clean line.
    name: str
    status: GateStatus
    kind: GateKind = "absolute"
    direction: Direction = "max"
    threshold: float | None = None
    # Null where there is no finite value. In a regression gate, a positive one is a change for the worse.
    actual: float | None = None
    unit: Literal["ratio", "ms", "INR", "%"] | None = None
    figure: str | None = None
    variant: str = ONLY_VARIANT
    condition: str = CLEAN
    language: str | None = None
    tag: str | None = None
    # True when it failed on a plain change that the evidence cannot tell from noise.
    may_be_noise: bool = False
    # Version 1's names for the `actual` and `threshold` of a regression gate. Giving them makes it one.
    delta: float | UnsetType | None = UNSET
    limit: float | UnsetType | None = UNSET

    def __post_init__(self) -> None:
        if self.delta is not UNSET and self.limit is not UNSET:
            self.kind, self.actual, self.threshold = "regression", self.delta, self.limit

    @property
    def scope(self) -> Scope:
        return Scope(self.variant, self.condition, self.language, self.tag)


class Spend(Record):
    """The ledger's view of this batch, failed attempts included. A mock run has spent nothing."""

    budget_inr: float
    projected_inr: float
    ledger_inr: float
    # The part of `ledger_inr` that was reserved by a process that died before settling.
    unsettled_inr: float


class Instrument(Record):
    """How late the measuring process itself was, in milliseconds."""

    loop_lag_p95_ms: float
    loop_lag_max_ms: float
    pacing_error_p95_ms: float
    pacing_error_max_ms: float
    trustworthy: bool


class CaptureSource(Record):
    """Which batch measured a language, and when."""

    batch: str
    captured_at: str
    age_hours: float
    carried_over: bool
    fingerprint: str
    # Metrics that keep an older definition here, since the text to score them again has expired.
    outdated: list[str] = []

    def __post_init__(self) -> None:
        # It covers prompts and contexts, and the report shows all else that went into it.
        self.fingerprint = keyed(self.fingerprint)


class Provenance(Record):
    package_version: str
    normalizer_version: int
    batch: str
    captures: dict[str, CaptureSource]
    endpoints: list[str]
    audio_sha256: dict[str, str]
    # By metric. Two reports' values are comparable where these are equal.
    definitions: dict[str, str] = {}


class ConversationRow(Record, kw_only=True):
    """One conversation whose case has a `greeting` or an `outcome`. Its first turn's row has it too."""

    case_id: str
    repetition: int
    variant: str | UnsetType = UNSET
    condition: str | UnsetType = UNSET
    language: str
    # Null when a turn failed, so that the conversation has no outcome.
    ended_by: EndedBy | None
    turns: int
    # Places, such as `outcome.backend`.
    failed: list[str]
    unchecked: list[str]
    # By place, the name that the suite gives each of those.
    names: dict[str, str]
    void_attempts: int

    @classmethod
    def of(cls, row: Result, found: ConversationResult) -> Self:
        known: dict[str, Any] = asdict(row) | asdict(found) | {"names": found.names or {}}
        return cls(**{name: known[name] for name in cls.__struct_fields__})


class Report(Record, kw_only=True):
    schema_version: str
    suite: str
    mode: Mode
    created_at: str
    gate_status: Status
    # False when a turn failed, an expectation went unchecked, or too many timings were spoilt.
    complete: bool | None = None
    # True when languages come from different batches.
    mixed: bool = False
    warnings: list[str] = []
    # By variant: its parts in a few words each, by title.
    under_test: dict[str, dict[str, str]] = {}
    gates: list[Gate]
    aggregates: Aggregates
    # On the clean line: by language code, and under "suite" for all languages together.
    leaderboard: dict[str, list[LeaderboardRow]] | UnsetType = UNSET
    # The same for each other line condition.
    leaderboard_by_condition: dict[str, dict[str, list[LeaderboardRow]]] | UnsetType = UNSET
    condition_effects: list[ConditionEffect] | UnsetType = UNSET
    spend: Spend | None = None
    # Null in a mock run, which has no clock.
    instrument: Instrument | None = None
    provenance: Provenance | None = None
    pricing: dict[str, Any]
    # The resolved suite. Its private texts are digests unless transcripts are included.
    config: dict[str, Any]
    conversations: list[ConversationRow] = []
    results: list[Result]

    @property
    def includes_text(self) -> bool:
        cases = self.config.get("cases", ())
        return any(type(case.get("reference")) is str or type(case.get("context")) is str for case in cases)


def timestamp(moment: datetime | None = None) -> str:
    return (moment or datetime.now(UTC)).isoformat().replace("+00:00", "Z")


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
