"""The `judge` section of a suite. The `judge` command takes the same settings as options."""

from collections.abc import Callable
from pathlib import Path
from typing import Self
from urllib.parse import urlsplit

from pydantic import BaseModel, ConfigDict, Field, ValidationError, field_validator, model_validator

from voice_eval_pipeline.errors import InvalidInput
from voice_eval_pipeline.fields import Masked, Public

DEFAULT_VERTEX_MODEL = "google/gemini-3.8-flash"
DEFAULT_KEY_VARIABLE = "JUDGE_API_KEY"


class JudgeSettings(BaseModel):
    """A language model that judges whether each transcript kept the caller's intent and entities."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False, hide_input_in_errors=True)

    base_url: Masked[str | None] = Field(
        default=None,
        description="An OpenAI-compatible server, such as https://api.sarvam.ai/v1. With `credentials`, "
        "it replaces the address of Vertex AI, as a private endpoint needs.",
    )
    model: Public[str | None] = Field(
        default=None, description=f"The model's name. On Vertex AI the default is {DEFAULT_VERTEX_MODEL}."
    )
    api_key_env: Public[str] = Field(
        default=DEFAULT_KEY_VARIABLE,
        pattern=r"^[A-Z_][A-Z0-9_]*$",
        description="The name of the environment variable that holds the server's key.",
    )
    credentials: Masked[Path | None] = Field(
        default=None, description="A Google service-account file, relative to the suite. Selects Vertex AI."
    )
    location: Public[str | None] = Field(
        default=None, pattern=r"^[a-z0-9-]*$", description="The Vertex AI location. Empty means global."
    )
    max_tokens: Public[int] = Field(default=4096, ge=16, description="The longest reply, reasoning included.")
    concurrency: Public[int] = Field(default=4, ge=1, le=64, description="Calls in flight at once.")
    timeout_seconds: Public[float] = Field(
        default=120, gt=0, le=3600, description="The time allowed for one call."
    )
    retries: Public[int] = Field(
        default=3, ge=0, le=10, description="Further attempts after a time-out or a server fault."
    )
    rate_limit_wait_seconds: Public[float] = Field(
        default=300, ge=0, le=86_400, description="How long one call may wait out a rate limit."
    )
    max_calls: Public[int] = Field(
        default=5000, ge=0, description="Refuse to start if more verdicts than this must be asked for."
    )
    input_inr_per_million_tokens: Public[float | None] = Field(
        default=None, ge=0, description="With both prices given, spend goes through the ledger."
    )
    output_inr_per_million_tokens: Public[float | None] = Field(
        default=None, ge=0, description="The price of output tokens, reasoning included."
    )
    budget_inr: Public[float | None] = Field(
        default=None, ge=0, description="No call is made that could take the spend past this. Needs prices."
    )
    min_intent_accuracy: Public[float | None] = Field(
        default=None, ge=0, le=1, description="Gate: the share of rows whose intent must survive."
    )
    min_entity_score: Public[float | None] = Field(
        default=None, ge=0, le=1, description="Gate: the lowest mean entity score that passes."
    )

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
        address = typed.strip().rstrip("/").removesuffix("/chat/completions")
        try:
            parts = urlsplit(address)
            host = (parts.hostname or "").encode("idna")
            usable = parts.scheme in ("http", "https") and host and parts.port != 0
        except ValueError:
            usable = False
        if not usable or not address.isprintable() or " " in address:
            raise ValueError("must be an address such as https://api.sarvam.ai/v1")
        # The address is shown in messages and summaries.
        if "@" in parts.netloc or parts.query or parts.fragment:
            raise ValueError("must hold no password or query; a key belongs in an environment variable")
        return address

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
    try:
        return JudgeSettings.model_validate(
            {name: value for name, value in given.items() if value is not None}
        )
    except ValidationError as error:
        problems = [
            ": ".join([*map(str, problem["loc"]), problem["msg"].removeprefix("Value error, ")])
            for problem in error.errors()
        ]
        raise InvalidInput("judge", list(map(spelled, problems))) from None
