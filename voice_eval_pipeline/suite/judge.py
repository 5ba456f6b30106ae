"""The `judge` section of a suite. The `judge` command takes the same settings as options."""

from collections.abc import Callable
from pathlib import Path
from typing import Self

from pydantic import ConfigDict, Field, field_validator, model_validator

from voice_eval_pipeline.fields import Amount, Count, Masked, Public, Ratio, Section, VariableName, check_url
from voice_eval_pipeline.suite.yaml_reader import validated

DEFAULT_VERTEX_MODEL = "google/gemini-3.8-flash"
DEFAULT_KEY_VARIABLE = "JUDGE_API_KEY"


class JudgeSettings(Section):
    """A language model that judges whether each transcript kept the caller's intent and entities."""

    model_config = ConfigDict(hide_input_in_errors=True)

    base_url: Masked[str | None] = Field(
        None,
        description="An OpenAI-compatible server, such as https://api.sarvam.ai/v1. With `credentials`, "
        "it replaces the address of Vertex AI, as a private endpoint needs.",
    )
    model: Public[str | None] = Field(None, description=f"On Vertex AI, {DEFAULT_VERTEX_MODEL} by default.")
    api_key_env: Public[VariableName] = Field(DEFAULT_KEY_VARIABLE, description="Holds the server's key.")
    credentials: Masked[Path | None] = Field(
        None, description="A Google service-account file, relative to the suite. Selects Vertex AI."
    )
    location: Public[str | None] = Field(None, pattern=r"^[a-z0-9-]*$", description="Empty means global.")
    max_tokens: Public[int] = Field(4096, ge=16, description="The longest reply, reasoning included.")
    concurrency: Public[int] = Field(4, ge=1, le=64, description="Requests in flight at once.")
    timeout_seconds: Public[float] = Field(120, gt=0, le=3600, description="For one request.")
    retries: Public[int] = Field(3, ge=0, le=10, description="After a time-out or a server fault.")
    rate_limit_wait_seconds: Public[Amount] = Field(300, le=86_400, description="For one request, in all.")
    max_calls: Public[Count] = Field(5000, description="It refuses to start if it needs more requests.")
    input_inr_per_million_tokens: Public[Amount | None] = Field(
        None, description="With both prices given, spend goes through the ledger."
    )
    output_inr_per_million_tokens: Public[Amount | None] = Field(None, description="Reasoning included.")
    budget_inr: Public[Amount | None] = Field(None, description="No request may take the spend past this.")
    min_intent_accuracy: Public[Ratio | None] = Field(None, description="Gates the share of intents kept.")
    min_entity_score: Public[Ratio | None] = Field(None, description="Gates the mean entity score.")

    @property
    def model_name(self) -> str:
        return self.model or DEFAULT_VERTEX_MODEL

    @property
    def is_priced(self) -> bool:
        return self.input_inr_per_million_tokens is not None

    def cost_inr(self, input_tokens: int, output_tokens: int) -> float:
        input_inr = input_tokens * (self.input_inr_per_million_tokens or 0)
        return (input_inr + output_tokens * (self.output_inr_per_million_tokens or 0)) / 1e6

    @field_validator("base_url")
    @classmethod
    def _plain_address(cls, typed: str | None) -> str | None:
        if typed is None:
            return None
        return check_url(typed.strip().rstrip("/").removesuffix("/chat/completions"), ("http", "https"))

    @model_validator(mode="after")
    def _complete(self) -> Self:
        if not self.credentials and not (self.base_url and self.model):
            raise ValueError(
                "give base_url and model for an OpenAI-compatible server, or credentials for Vertex AI"
            )
        if (self.input_inr_per_million_tokens is None) != (self.output_inr_per_million_tokens is None):
            raise ValueError("give both input_inr_per_million_tokens and output_inr_per_million_tokens")
        if self.budget_inr is not None and not self.is_priced:
            raise ValueError(
                "budget_inr needs input_inr_per_million_tokens and output_inr_per_million_tokens"
            )
        return self


def settings_from(spelled: Callable[[str], str] = str, /, **given: object) -> JudgeSettings:
    """None leaves a setting at its default. `spelled` rewrites the settings' names in a refusal."""
    stated = {name: value for name, value in given.items() if value is not None}
    return validated(JudgeSettings, stated, "judge", spelled=spelled)
