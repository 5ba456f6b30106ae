"""Places a call on whichever line the suite names."""

import os
from collections.abc import AsyncIterator, Iterable, Mapping
from contextlib import asynccontextmanager
from dataclasses import dataclass, replace

from voice_eval_pipeline.calls.lines import sip
from voice_eval_pipeline.calls.lines.carriers import CARRIERS
from voice_eval_pipeline.calls.lines.line import CallDetails, Line
from voice_eval_pipeline.calls.lines.webhook import ask_webhook
from voice_eval_pipeline.calls.lines.websocket import open_stream
from voice_eval_pipeline.errors import InvalidInput
from voice_eval_pipeline.faults import Fault
from voice_eval_pipeline.fields import Secret
from voice_eval_pipeline.records.digests import without_secrets
from voice_eval_pipeline.suite.agent import PhoneSettings, check_address
from voice_eval_pipeline.suite.case import Case

SIMULATED_SECRET = "simulated:secret"


@dataclass(frozen=True, slots=True, repr=False)
class Credentials:
    """What the calls to one agent take from the environment."""

    address: str
    # By variable.
    values: dict[str, str]

    @property
    def secrets(self) -> set[str]:
        """What must be taken out of anything that the agent says back. An address may hold a token."""
        return {*filter(None, [self.address]), *self.values.values()}

    def fill(self, parameters: Mapping[str, str | Secret]) -> dict[str, str]:
        return {
            name: value if isinstance(value, str) else self.values[value.env]
            for name, value in parameters.items()
        }


def read_credentials(settings: PhoneSettings, cases: Iterable[Case], *, live: bool) -> Credentials:
    """Raises InvalidInput for what a live call could not send. No other call is sent a secret."""
    own = [(f"case {case.id}", case.parameters) for case in cases if case.parameters]
    stated = [settings.parameters, settings.query, *(parameters for _, parameters in own)]
    variables = [value.env for each in stated for value in each.values() if isinstance(value, Secret)]
    variables += filter(None, [settings.auth_env])
    if not live:
        return Credentials("", dict.fromkeys(variables, SIMULATED_SECRET))
    credentials = Credentials(_read_address(settings), {name: _read(name) for name in variables})
    token = credentials.values.get(settings.auth_env or "")
    if settings.protocol == "exotel" and token and ":" not in token:
        raise InvalidInput(settings.auth_env, "must hold Exotel's key and token as key:token")
    if settings.protocol == "sip":
        sip.check(settings, token)
    # Only now are the secret parameters' values known.
    for place, parameters in [("agent", {}), *own]:
        if problems := list(settings.call_problems(credentials.fill(settings.parameters | parameters), None)):
            raise InvalidInput(place, problems)
    return credentials


@asynccontextmanager
async def dial(
    settings: PhoneSettings,
    credentials: Credentials,
    case: Case,
    timeout_seconds: float,
    simulator: str | None = None,
    simulator_headers: Mapping[str, str] = {},
) -> AsyncIterator[Line]:
    """Yields the line of an answered call, and closes it afterwards. Raises a Fault if nobody answers.

    Given a simulator's address, it calls that instead of the agent or its webhook.
    """
    details = CallDetails(
        credentials.address,
        credentials.values.get(settings.auth_env or ""),
        credentials.fill(settings.parameters | case.parameters),
        credentials.fill(settings.query),
        case.caller_number or settings.caller_number,
        settings.called_number,
        *settings.audio_format,
    )
    if simulator:
        protocol = settings.protocol
        if protocol == "sip":
            protocol, details = "twilio", replace(details, encoding="mulaw")
        path = f"/phone/{protocol}/{details.encoding}/{details.sample_rate}"
        carrier = CARRIERS[protocol](replace(details, url=simulator.replace("http", "ws", 1) + path))
        opening = open_stream(carrier, settings, timeout_seconds, simulator_headers)
    elif settings.protocol == "sip":
        opening = sip.open_call(details, settings, timeout_seconds)
    else:
        is_stated = settings.answer_url or settings.encoding or details.encoding == "linear16"
        carrier = CARRIERS[settings.protocol](details, guesses_encoding=not is_stated)
        if settings.answer_url:
            details = carrier.details = await ask_webhook(carrier, settings.stream_hosts, timeout_seconds)
        opening = open_stream(carrier, settings, timeout_seconds, {})
    try:
        async with opening as line:
            yield line
    except Fault as fault:
        # A webhook's stream may have a token of its own, which only this call knows.
        fault.detail = without_secrets(fault.detail, [details.url])
        raise


def _read(variable: str) -> str:
    if not (value := os.environ.get(variable, "").strip()):
        raise InvalidInput(variable, "is not set; the call to the agent needs it")
    return value


def _read_address(settings: PhoneSettings) -> str:
    if not isinstance(typed := settings.answer_url or settings.url, Secret):
        return settings.address
    try:
        return check_address(_read(typed.env), settings.protocol, is_webhook=bool(settings.answer_url))
    except ValueError as error:
        raise InvalidInput(typed.env, str(error)) from None
