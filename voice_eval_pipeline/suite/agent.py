"""The suite's `agent`: a deployed agent, and how it is reached."""

import os
import re
from collections.abc import Iterator, Mapping
from importlib.metadata import EntryPoints, entry_points
from typing import Annotated, Any, Literal, Self
from urllib.parse import urlencode, urlsplit

from pydantic import (
    AfterValidator,
    Field,
    ValidationInfo,
    ValidatorFunctionWrapHandler,
    WrapValidator,
    field_validator,
    model_validator,
)
from pydantic.json_schema import SkipJsonSchema

from voice_eval_pipeline.fields import (
    Address,
    Amount,
    Hidden,
    Json,
    Masked,
    Name,
    Parameters,
    Private,
    Public,
    Secret,
    Section,
    Unsent,
    VariableName,
    blank_is,
    check_url,
)
from voice_eval_pipeline.providers.settings import Stt
from voice_eval_pipeline.providers.stages import StagePrice
from voice_eval_pipeline.suite.chat import ChatSettings
from voice_eval_pipeline.suite.pipeline import overridden

Protocol = Literal["twilio", "exotel", "plivo", "sip"]
Encoding = Literal["mulaw", "alaw", "linear16"]

# The audio that each line can carry, its default first.
FORMATS: dict[Protocol, tuple[tuple[Encoding, int], ...]] = {
    "twilio": (("mulaw", 8000),),
    "exotel": (("linear16", 8000), ("linear16", 16000), ("linear16", 24000)),
    "plivo": (("mulaw", 8000), ("linear16", 8000), ("linear16", 16000)),
    "sip": (("mulaw", 8000), ("alaw", 8000)),
}
EXOTEL_MAX_PARAMETERS, EXOTEL_MAX_QUERY_CHARACTERS = 3, 256
# A request over UDP has to fit in one datagram.
SIP_MAX_HEADER_BYTES = 3000
_HOST = r"(?P<host>[A-Za-z0-9.-]+|\[[0-9A-Fa-f:]+\])(?::(?P<port>[1-9][0-9]{0,4}))?"
_SIP_USER = r"[A-Za-z0-9_.!~*'()&=+$,%-]+"
SIP_URI = re.compile(rf"(?P<scheme>sips?):(?:{_SIP_USER}@)?{_HOST}(?P<options>(?:;[A-Za-z0-9_.=-]+)*)")
_ADDRESS_KEYS = ("url", "answer_url")
PLUGIN_GROUP = "voice_eval_pipeline.agents"


class CallPrice(StagePrice):
    per_minute: Public[Amount]


def _whole_number(number: str) -> str:
    if re.fullmatch(r"\d(\.\d+)?E\+\d+", number, re.IGNORECASE):
        raise ValueError("has lost its digits to a spreadsheet; store the column as text")
    return number


PhoneNumber = Annotated[Name, AfterValidator(_whole_number)]
Host = Annotated[str, Field(pattern=rf"^{_HOST}$")]


def check_address(url: str, protocol: str, *, is_webhook: bool) -> str:
    """Returns a valid address as typed, with any trailing slash. Raises ValueError without quoting it."""
    if protocol == "sip" and not is_webhook:
        if not (uri := SIP_URI.fullmatch(url)) or int(uri["port"] or 0) > 65_535:
            raise ValueError(
                "must be a SIP URI with no password, such as sip:agent@example.com;transport=tls"
            )
        if sip_transport(url) not in (("tls",) if uri["scheme"] == "sips" else ("udp", "tcp", "tls")):
            raise ValueError("must have the transport udp, tcp or tls, and with sips: only tls")
        return url
    if "?" in url:
        raise ValueError("must hold no query; use parameters, sample_rate or, for Plivo's stream, query")
    if is_webhook and not url.startswith(("http://", "https://")):
        raise ValueError("must be the agent's webhook, such as https://staging.example.com/answer")
    if not is_webhook and not url.startswith(("ws://", "wss://")):
        example = "such as wss://staging.example.com/ws"
        raise ValueError(f"must be the agent's WebSocket, {example}; a webhook goes in answer_url")
    check_url(url)
    return url


def sip_transport(uri: str) -> str:
    if stated := re.search(r";transport=([^;]*)", uri.lower()):
        return stated[1]
    return "tls" if uri.startswith("sips:") else "udp"


def _unused_keys(protocol: object, has_webhook: bool) -> dict[str, str]:
    """The settings that such a line never sends, each with what to do instead."""
    if protocol == "sip":
        unused = dict.fromkeys(("answer_url", "query", "frame_ms", "stream_hosts"), "remove it")
        return unused | {"called_number": "put the number in url"}
    unused = dict.fromkeys(("srtp", "stun_server"), "it is for protocol: sip")
    if has_webhook or protocol != "plivo":
        unused["query"] = "move it to parameters"
    if has_webhook and protocol == "plivo":
        unused["encoding"] = "the webhook's answer sets it, so remove it"
    if not has_webhook:
        unused["stream_hosts"] = "it is for answer_url"
    if not has_webhook and protocol != "exotel":
        fix = "only a webhook is told it, so use answer_url, pass it in parameters, or remove it"
        unused |= dict.fromkeys(("caller_number", "called_number"), fix)
    return unused


class PhoneSettings(Section):
    """An agent behind a carrier's WebSocket or a SIP trunk. This tool plays the network and the caller."""

    protocol: Public[Protocol]
    url: Masked[Address] = Field(None, description="The agent's WebSocket, or its SIP URI.")
    answer_url: Masked[Address] = Field(
        None, description="In place of url: the webhook to ask for each call."
    )
    stream_hosts: Unsent[Public[tuple[Host, ...]]] = Field(
        (), description="Other hosts that the webhook may name, and that are sent the credentials."
    )
    price: Unsent[CallPrice] = Field(description="What a minute of the agent costs, or `free`.")
    increment_seconds: Unsent[Public[int]] = Field(
        60, ge=1, le=3600, description="A call is billed in whole steps of this."
    )
    parameters: Private[Parameters] = Field(
        {}, description="The carrier's custom parameters, the webhook's query, or SIP's X- headers."
    )
    query: Private[Parameters] = Field({}, description="Added to the URL; Plivo only.")
    auth_env: Unsent[Public[VariableName | None]] = Field(
        None, description="Holds the auth token, Exotel's `key:token`, or SIP's `user:password`."
    )
    encoding: Public[Encoding | None] = Field(None, description="The line's own by default.")
    sample_rate: Public[int] = 8000
    frame_ms: Public[int] = Field(
        20, ge=20, le=200, multiple_of=20, description="The length of the carrier's frames."
    )
    srtp: Public[bool] = Field(False, description="Whether a SIP call's audio must be encrypted.")
    stun_server: Public[Host | None] = Field(None, description="Tells a SIP call its address behind NAT.")
    caller_number: Private[PhoneNumber] = Field("09000000000", description="The call's `from`.")
    called_number: Private[PhoneNumber] = Field("08000000000", description="The call's `to`.")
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

    @property
    def address(self) -> str:
        """The webhook or the URL, read from the environment if need be. Empty if its variable is not set."""
        typed = self.answer_url or self.url or ""
        return os.environ.get(typed.env, "").strip() if isinstance(typed, Secret) else typed

    @property
    def shown_address(self) -> str:
        """As the suite states it, so an address from the environment is only named."""
        typed = self.answer_url or self.url or ""
        return f"${typed.env}" if isinstance(typed, Secret) else typed

    def implied(self) -> object:
        return self.address if isinstance(self.answer_url or self.url, Secret) else None

    def call_problems(self, parameters: Mapping[str, str | Secret], number: str | None) -> Iterator[str]:
        """What the line could not send in a call that lays these parameters and this number over its own."""
        if number and (fix := _unused_keys(self.protocol, bool(self.answer_url)).get("caller_number")):
            yield f"caller_number: {self.protocol} never sends it here; {fix}"
        if number and self.protocol == "sip" and not re.fullmatch(_SIP_USER, number):
            yield "caller_number: cannot stand in a SIP address; write it without spaces"
        if self.answer_url:
            return
        merged = {**self.parameters, **parameters}
        sent = {name: value if isinstance(value, str) else "" for name, value in merged.items()}
        if self.protocol == "exotel" and len(sent) > EXOTEL_MAX_PARAMETERS:
            yield f"parameters: exotel passes at most {EXOTEL_MAX_PARAMETERS} parameters"
        if self.protocol == "exotel" and len(urlencode(sent)) > EXOTEL_MAX_QUERY_CHARACTERS:
            yield f"parameters: exotel passes {EXOTEL_MAX_QUERY_CHARACTERS} characters"
        if self.protocol == "sip" and len("".join([*sent, *sent.values()]).encode()) > SIP_MAX_HEADER_BYTES:
            yield f"parameters: a SIP call passes {SIP_MAX_HEADER_BYTES} bytes"
        for name, value in sent.items():
            if self.protocol == "plivo" and (";" in name + value or "=" in name):
                yield f"parameters.{name}: plivo joins parameters with ; and ="
            if self.protocol == "sip" and not re.fullmatch(r"[A-Za-z0-9_.-]+", name):
                yield f"parameters.{name}: a SIP header's name takes only Latin letters, digits and _.-"
            if self.protocol == "sip" and re.search(r"[\x00-\x1f\x7f]", value):
                yield f"parameters.{name}: a SIP header holds one line of text"

    @model_validator(mode="before")
    @classmethod
    def _sip_has_no_clear(cls, typed: Any) -> Any:
        is_sip = isinstance(typed, dict) and typed.get("protocol") == "sip"
        return {"yields_by": "silence"} | typed if is_sip else typed

    @field_validator("url", "answer_url")
    @classmethod
    def _reachable(cls, url: str | Secret | None, info: ValidationInfo) -> str | Secret | None:
        if isinstance(url, str) and "protocol" in info.data:
            check_address(url, info.data["protocol"], is_webhook=info.field_name == "answer_url")
        return url

    @model_validator(mode="after")
    def _suits_line(self) -> Self:
        if bool(self.url) == bool(self.answer_url):
            raise ValueError("needs exactly one of url and answer_url")
        if self.audio_format not in FORMATS[self.protocol]:
            offered = ", ".join(f"{encoding} at {rate}" for encoding, rate in FORMATS[self.protocol])
            raise ValueError(f"{self.protocol} streams only {offered}; change encoding or sample_rate")
        for key, fix in _unused_keys(self.protocol, bool(self.answer_url)).items():
            if getattr(self, key) != type(self).model_fields[key].default:
                raise ValueError(f"{self.protocol} never sends {key} here; {fix}")
        if self.protocol == "sip" and self.yields_by == "clear":
            raise ValueError("sip has no `clear`; remove yields_by")
        number = self.caller_number if self.protocol == "sip" else None
        if problem := next(self.call_problems({}, number), None):
            raise ValueError(problem)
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
    if protocol == "chat":
        return ChatSettings.model_validate(typed)
    is_plugin = protocol not in FORMATS and protocol in installed_agents().names
    return (PluginSettings if is_plugin else PhoneSettings).model_validate(typed)


AgentSettings = Annotated[
    PhoneSettings | ChatSettings | SkipJsonSchema[PluginSettings], WrapValidator(_of_its_protocol)
]


def overridden_agent(agent: dict[str, Any], overrides: dict[str, Any]) -> dict[str, Any]:
    """A variant's `agent`, as typed, laid over the suite's. No secret follows it to another host."""
    moves = any(overrides.get(key) for key in _ADDRESS_KEYS)
    moved = moves and _host(overrides) != _host(agent)
    # It inherits no setting that only the suite's kind of line sends.
    has_webhook = bool((overrides if moves else agent).get("answer_url"))
    left_behind = set(_unused_keys(overrides.get("protocol", agent.get("protocol")), has_webhook))
    left_behind -= _unused_keys(agent.get("protocol"), bool(agent.get("answer_url"))).keys()
    left_behind |= {
        *(_ADDRESS_KEYS if moves else ()),
        *(("auth_env", "stream_hosts", "headers") if moved else ()),
    }
    agent = {key: value for key, value in agent.items() if key not in left_behind}
    merged = agent | overrides
    for key in ("parameters", "query", "headers"):
        base, own = agent.get(key), overrides.get(key, {})
        if isinstance(base, dict) and isinstance(own, dict):
            kept = {name: value for name, value in base.items() if not (moved and isinstance(value, dict))}
            merged[key] = kept | own
    if overrides.get("stt"):
        merged["stt"] = overridden({"stt": agent.get("stt")}, {"stt": overrides["stt"]})["stt"]
    return merged


def _host(agent: dict[str, Any]) -> object:
    """An address from the environment may be anywhere, so it matches only the same variable."""
    url = agent.get("answer_url") or agent.get("url")
    if not isinstance(url, str):
        return url
    try:
        return uri["host"].lower() if (uri := SIP_URI.fullmatch(url)) else urlsplit(url).hostname
    except ValueError:
        return None
