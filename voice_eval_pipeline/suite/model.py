"""The suite file, whole."""

import re
from typing import Annotated, Any
from zoneinfo import ZoneInfo

from pydantic import Field, field_validator, model_validator

from voice_eval_pipeline.audio.conditions import Condition
from voice_eval_pipeline.fields import (
    Amount,
    FilePath,
    Label,
    Masked,
    Name,
    Public,
    Scored,
    Section,
    Unsent,
    VariableName,
    blank_is,
)
from voice_eval_pipeline.providers.sarvam import Pricing
from voice_eval_pipeline.providers.settings import Llm, Stt, Tts
from voice_eval_pipeline.records.report import Mode
from voice_eval_pipeline.suite.agent import AgentSettings, overridden_agent
from voice_eval_pipeline.suite.case import Case
from voice_eval_pipeline.suite.expectations import Expect
from voice_eval_pipeline.suite.judge import JudgeSettings
from voice_eval_pipeline.suite.limits import Gates, Gating, Regression
from voice_eval_pipeline.suite.pipeline import Pipeline, overridden
from voice_eval_pipeline.suite.scoring import Scoring

FORMAT_VERSION = 1
MAX_CASES = 200_000
MAX_CONCURRENCY = 1024
MAX_RETRIES = 10
_CRON_FIELD = r"[\w*/,#-]+"
_CRON_RANGES = (("minute", 0, 59), ("hour", 0, 23), ("day", 1, 31), ("month", 1, 12), ("weekday", 0, 7))


class Execution(Section):
    repetitions: Public[int] = Field(1, ge=1, le=100_000)
    timeout_seconds: Unsent[Public[float]] = Field(
        60, gt=0, le=3600, description="For one attempt at a whole turn."
    )
    retries: Unsent[Public[int]] = Field(0, ge=0, le=MAX_RETRIES)
    concurrency: Unsent[Public[int]] = Field(1, ge=1, le=MAX_CONCURRENCY)
    budget_inr: Unsent[Public[Amount]] = 10.0
    max_turns_per_minute: Unsent[Public[float | None]] = Field(
        None, gt=0, description="30 against Sarvam; null for none."
    )


class Output(Section):
    include_transcripts: Public[bool] = False
    retain_audio: Public[bool] = False


class Retention(Section):
    private_days: Public[Amount] = Field(14, description="For transcripts, replies and reply audio.")
    run_days: Public[Amount] = Field(90, description="For captures and reports. History and baselines stay.")


class Automation(Section):
    """What starts a run by itself. All of it is off until it is turned on here or in the UI."""

    schedule: Public[bool] = False
    cron: Public[str] = Field("0 2 * * *", pattern=rf"^{_CRON_FIELD}( +{_CRON_FIELD}){{4}}$")
    timezone: Public[str] = "Asia/Kolkata"
    on_change: Public[bool] = False
    on_request: Public[bool] = False
    stale_after_hours: Public[float] = Field(
        26, ge=0.1, le=24 * 366, description="An older report shows as stale."
    )
    alert_urls_env: Public[VariableName] = "VOICE_EVAL_ALERT_URLS"

    @field_validator("cron")
    @classmethod
    def _in_range(cls, cron: str) -> str:
        for field, (unit, least, most) in zip(cron.split(), _CRON_RANGES, strict=True):
            if any(not least <= int(number) <= most for number in re.findall(r"(?<![/#\d])\d+", field)):
                raise ValueError(f"its {unit} must be from {least} to {most}; the minute comes first")
        return cron

    @field_validator("timezone")
    @classmethod
    def _known_zone(cls, name: str) -> str:
        try:
            ZoneInfo(name)
        except (KeyError, ValueError, OSError):
            raise ValueError("unknown time zone; use a name such as Asia/Kolkata") from None
        return name


class Variant(Gating):
    name: Public[Label]
    pipeline: Pipeline = Field(default_factory=Pipeline, description="Laid over the suite's pipeline.")
    agent: AgentSettings | None = Field(None, description="Laid over the suite's agent.")

    @property
    def under_test(self) -> Section:
        return self.agent or self.pipeline


class LineCondition(Gating, Condition):
    """A degraded line, whose parts apply in the order of their keys, and how it is gated."""


class Intelligibility(Section):
    """Transcribes each spoken reply once the clock has stopped."""

    stt: Unsent[Annotated[Stt, blank_is({})]] = Field(default_factory=Stt)


class CallerSettings(Section):
    """The simulated caller's own stages. Its ears are `agent.stt`."""

    tts: Tts | None = Field(None, description="Speaks typed and improvised turns in a call.")
    llm: Llm | None = Field(None, description="Improvises for a case with a `goal`.")


class Suite(Section):
    """Recorded calls, the stack to stream them through, and the limits that the results must meet."""

    version: Unsent[Public[int]] = Field(FORMAT_VERSION, ge=1, le=FORMAT_VERSION)
    name: Unsent[Public[Name]] = Field("", description="The file's stem by default.")
    mode: Public[Mode] = "live"
    mock_events: Unsent[Masked[FilePath | None]] = Field(
        None, description="The fixture that simulated and mock modes read."
    )
    pipeline: Annotated[Pipeline, blank_is({})] = Field(default_factory=Pipeline)
    agent: AgentSettings | None = Field(None, description="A deployed agent to call, in place of a pipeline.")
    caller: Annotated[CallerSettings, blank_is({})] = Field(default_factory=CallerSettings)
    variants: Annotated[tuple[Variant, ...], blank_is(())] = Field((), max_length=32)
    conditions: Annotated[tuple[LineCondition, ...], blank_is(())] = Field((), max_length=32)
    intelligibility: Intelligibility | None = None
    execution: Annotated[Execution, blank_is({})] = Field(default_factory=Execution)
    pricing: Unsent[Annotated[Pricing, blank_is({})]] = Field(default_factory=Pricing)
    gates: Unsent[Annotated[Gates, blank_is({})]] = Field(default_factory=Gates)
    regression: Unsent[Annotated[Regression, blank_is({})]] = Field(default_factory=Regression)
    expect: Scored[Expect | None] = Field(None, description="Holds for every turn, beside the turn's own.")
    scoring: Unsent[Annotated[Scoring, blank_is({})]] = Field(default_factory=Scoring)
    judge: Unsent[JudgeSettings | None] = None
    output: Unsent[Annotated[Output, blank_is({})]] = Field(default_factory=Output)
    automation: Unsent[Annotated[Automation, blank_is({})]] = Field(default_factory=Automation)
    retention: Unsent[Annotated[Retention, blank_is({})]] = Field(default_factory=Retention)
    cases: list[Case] = Field(min_length=1, max_length=MAX_CASES)

    @model_validator(mode="before")
    @classmethod
    def _variants_inherit(cls, typed: Any) -> Any:
        if not isinstance(typed, dict) or not isinstance(typed.get("variants"), list):
            return typed
        section, lay_over = ("agent", overridden_agent) if typed.get("agent") else ("pipeline", overridden)
        base = typed.get(section) or {}

        def inherit(variant: Any) -> Any:
            overrides = (variant.get(section) or {}) if isinstance(variant, dict) else None
            if not (isinstance(base, dict) and isinstance(overrides, dict)):
                return variant
            return variant | {section: lay_over(base, overrides)}

        return typed | {"variants": [inherit(variant) for variant in typed["variants"]]}
