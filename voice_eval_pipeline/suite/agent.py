"""The suite's `agent`: a deployed agent, and how it is reached."""

from importlib.metadata import EntryPoints, entry_points
from typing import Annotated, Any, Literal, Self
from urllib.parse import urlsplit

from pydantic import (
    BeforeValidator,
    Field,
    ValidatorFunctionWrapHandler,
    WrapValidator,
    field_validator,
    model_validator,
)
from pydantic.json_schema import SkipJsonSchema

from voice_eval_pipeline.fields import (
    Amount,
    Hidden,
    Json,
    Masked,
    Name,
    Private,
    Public,
    Section,
    Unsent,
    Url,
    VariableName,
    blank_is,
)
from voice_eval_pipeline.providers.settings import Stt
from voice_eval_pipeline.providers.stages import StagePrice
from voice_eval_pipeline.suite.pipeline import overridden

Protocol = Literal["twilio", "exotel", "plivo"]
Encoding = Literal["mulaw", "linear16"]

# The audio that each carrier can stream, its default first.
FORMATS: dict[Protocol, tuple[tuple[Encoding, int], ...]] = {
    "twilio": (("mulaw", 8000),),
    "exotel": (("linear16", 8000), ("linear16", 16000), ("linear16", 24000)),
    "plivo": (("mulaw", 8000), ("linear16", 8000), ("linear16", 16000)),
}
EXOTEL_MAX_PARAMETERS = 3
PLUGIN_GROUP = "voice_eval_pipeline.agents"


class CallPrice(StagePrice):
    per_minute: Public[Amount]


class Secret(Section):
    env: Public[VariableName] = Field(description="The variable that holds the value.")


def _as_text(typed: Any) -> Any:
    """Carriers pass only text."""
    return str(typed).lower() if isinstance(typed, int | float) else typed


Parameters = Annotated[dict[Name, Annotated[str | Secret, BeforeValidator(_as_text)]], blank_is({})]


class PhoneSettings(Section):
    """An agent behind a carrier's WebSocket. This tool plays the carrier and the caller."""

    protocol: Public[Protocol]
    url: Masked[Url] = Field(description="The agent's WebSocket.")
    price: Unsent[CallPrice] = Field(description="What a minute of the agent costs, or `free`.")
    increment_seconds: Unsent[Public[int]] = Field(
        60, ge=1, le=3600, description="A call is billed in whole steps of this."
    )
    parameters: Private[Parameters] = Field({}, description="The carrier's custom parameters.")
    query: Private[Parameters] = Field({}, description="Added to the URL; Plivo only.")
    auth_env: Unsent[Public[VariableName | None]] = Field(
        None, description="Holds the auth token, or Exotel's `key:token`."
    )
    encoding: Public[Encoding | None] = Field(None, description="The carrier's own by default.")
    sample_rate: Public[int] = 8000
    caller_number: Private[Name] = Field("09000000000", description="Exotel's `from`.")
    called_number: Private[Name] = Field("08000000000", description="Exotel's `to`.")
    stt: Unsent[Stt | None] = Field(None, description="Transcribes the agent's replies after the call.")
    greeting_wait_ms: Public[float] = Field(3000, ge=0, le=120_000, description="For a greeting to start.")
    reply_wait_ms: Public[float] = Field(8000, ge=100, le=120_000, description="For a reply to start.")
    quiet_ms: Public[float] = Field(1500, ge=100, le=60_000, description="The silence that ends a reply.")
    filler_wait_ms: Public[float] = Field(
        5000, ge=0, le=60_000, description="The same, after a reply of up to 1.5 s."
    )
    hang_up_wait_ms: Public[float] = Field(
        3000, ge=0, le=60_000, description="For the agent to hang up, after its last reply."
    )
    yields_by: Public[Literal["clear", "silence"]] = Field(
        "clear", description="How the agent stops a reply."
    )
    caller_level_dbfs: Public[float] = Field(
        -23, ge=-60, le=-10, description="Every clip is brought to this level."
    )
    noise_floor_dbfs: Public[float] = Field(
        -60, ge=-90, le=-30, description="The line's hiss, on the caller's side."
    )

    @property
    def audio_format(self) -> tuple[Encoding, int]:
        fitting = (encoding for encoding, rate in FORMATS[self.protocol] if rate == self.sample_rate)
        return self.encoding or next(fitting, "linear16"), self.sample_rate

    @field_validator("url", mode="before")
    @classmethod
    def _socket_without_query(cls, url: Any) -> Any:
        if isinstance(url, str) and "?" in url:
            raise ValueError("must hold no query; use parameters, sample_rate or, for Plivo, query")
        if isinstance(url, str) and not url.startswith(("ws://", "wss://")):
            raise ValueError("must be the agent's WebSocket, such as wss://staging.example.com/ws")
        return url

    @model_validator(mode="after")
    def _suits_carrier(self) -> Self:
        if self.audio_format not in FORMATS[self.protocol]:
            offered = ", ".join(f"{encoding} at {rate}" for encoding, rate in FORMATS[self.protocol])
            raise ValueError(f"{self.protocol} streams only {offered}; change encoding or sample_rate")
        if self.query and self.protocol != "plivo":
            raise ValueError(f"{self.protocol} takes no query of its own; move it to parameters")
        if self.protocol == "exotel" and len(self.parameters) > EXOTEL_MAX_PARAMETERS:
            raise ValueError(f"exotel passes at most {EXOTEL_MAX_PARAMETERS} parameters")
        return self


class PluginSettings(Section):
    """An agent of a kind that another package provides."""

    protocol: Public[Name] = Field(description=f"The name of an entry point in the group {PLUGIN_GROUP}.")
    options: Hidden[Annotated[dict[Name, Json], blank_is({})]] = Field(
        {}, description="Read by that package."
    )


def installed_agents() -> EntryPoints:
    return entry_points(group=PLUGIN_GROUP)


def _of_its_protocol(typed: Any, _: ValidatorFunctionWrapHandler) -> Any:
    """Validates against one kind alone, so that each problem is named once."""
    if isinstance(typed, Section):
        return typed
    protocol = str(typed.get("protocol")) if isinstance(typed, dict) else ""
    is_plugin = protocol not in FORMATS and protocol in installed_agents().names
    return (PluginSettings if is_plugin else PhoneSettings).model_validate(typed)


AgentSettings = Annotated[PhoneSettings | SkipJsonSchema[PluginSettings], WrapValidator(_of_its_protocol)]


def overridden_agent(agent: dict[str, Any], overrides: dict[str, Any]) -> dict[str, Any]:
    """A variant's `agent`, as typed, laid over the suite's. No secret follows it to another host."""
    moved = _host(overrides.get("url", agent.get("url"))) != _host(agent.get("url"))
    merged = {key: value for key, value in agent.items() if not (moved and key == "auth_env")} | overrides
    for key in ("parameters", "query"):
        base, own = agent.get(key), overrides.get(key, {})
        if isinstance(base, dict) and isinstance(own, dict):
            kept = {name: value for name, value in base.items() if not (moved and isinstance(value, dict))}
            merged[key] = kept | own
    if overrides.get("stt"):
        merged["stt"] = overridden({"stt": agent.get("stt")}, {"stt": overrides["stt"]})["stt"]
    return merged


def _host(url: object) -> str | None:
    try:
        return urlsplit(str(url)).hostname
    except ValueError:
        return None
