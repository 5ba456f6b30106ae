"""Why a request failed, in the same classes for every vendor, and whether it is billed or tried again."""

import asyncio
import random
import re
import reprlib
import time
from contextlib import suppress
from dataclasses import dataclass, field
from email.utils import mktime_tz, parsedate_tz
from enum import StrEnum

from voice_eval_pipeline.records.result import Stage, TurnError


class Kind(StrEnum):
    AUTH = "AuthenticationError"
    QUOTA = "QuotaError"
    RATE_LIMIT = "RateLimitError"
    INVALID_REQUEST = "InvalidRequestError"
    SERVER = "ServerError"
    TRANSPORT = "TransportError"
    TIMEOUT = "TimeoutError"
    PROTOCOL = "ProtocolError"
    VENDOR = "VendorError"
    EMPTY = "EmptyResponseError"
    BUDGET = "BudgetExceededError"
    AUDIO = "AudioFileError"
    HANG_UP = "HangUpError"
    # A SIP call was answered, but none of the agent's audio arrived.
    NO_AUDIO = "NoAudioError"
    # The simulated caller failed, which says nothing about the agent.
    CALLER = "CallerError"


_MEANINGS = {
    Kind.AUTH: "the key was refused",
    Kind.QUOTA: "the account is out of credit",
    Kind.RATE_LIMIT: "the rate limit was hit; lower max_turns_per_minute or concurrency",
    Kind.INVALID_REQUEST: "the request was refused; check the model, speaker and language",
    Kind.SERVER: "the server failed",
    Kind.TRANSPORT: "the connection was closed",
    Kind.TIMEOUT: "the server timed out",
    Kind.VENDOR: "the vendor reported an error",
}
_UNSUPPORTED = (
    "the model does not take one of the settings; a reasoning model may need `temperature: null` and "
    "`max_tokens_field: max_completion_tokens`"
)
# Matched as prefixes, since one vendor's endpoints differ in adding "_error".
_KIND_BY_CODE = {
    Kind.AUTH: ("invalid_api_key", "authentication_error", "invalid_subscription_key", "invalid_auth"),
    Kind.QUOTA: ("insufficient_quota", "quota_exceeded", "asr_payment_required"),
    Kind.RATE_LIMIT: ("rate_limit", "too_many_requests"),
    Kind.INVALID_REQUEST: ("invalid_request", "unprocessable_entity", "not_found", "model_not_found"),
    Kind.SERVER: ("internal_server", "server_error", "model_call", "gateway_timeout", "billing_service"),
}
_KIND_BY_STATUS = {401: Kind.AUTH, 403: Kind.AUTH, 402: Kind.QUOTA, 408: Kind.TIMEOUT, 429: Kind.RATE_LIMIT}
_TRANSIENT_CLOSES = {1001: Kind.TRANSPORT, 1006: Kind.TRANSPORT} | dict.fromkeys(
    range(1011, 1015), Kind.SERVER
)
MAX_DETAIL_CHARACTERS = 2000
MAX_WAIT_SECONDS = 86_400.0
FIRST_BACKOFF_SECONDS, LONGEST_BACKOFF_SECONDS = 0.5, 30.0


@dataclass(eq=False)
class Fault(Exception):
    """`message` is safe to show anywhere. `detail` is the vendor's wording, which may quote the caller."""

    kind: Kind
    message: str
    status_code: int | None = None
    detail: str = field(default="", repr=False)
    # The whole body of the server's error response, which is as private as `detail`.
    body: str = field(default="", repr=False)
    # From the Retry-After header; 0 without one.
    retry_after_seconds: float = 0.0
    # False when no connection was made, so that nothing can have been billed.
    sent: bool = True
    # True when the server turned the request away, and so did no work that it could bill.
    turned_away: bool = False
    # True when it is the simulated caller that failed, so that the attempt says nothing about the agent.
    is_callers: bool = False

    def __str__(self) -> str:
        return self.message

    @property
    def retryable(self) -> bool:
        return self.kind in (Kind.SERVER, Kind.TRANSPORT, Kind.TIMEOUT, Kind.CALLER)

    @property
    def may_be_billed(self) -> bool:
        """Whether the request counts against the budget, at the most that it could have cost."""
        return self.sent and not self.turned_away

    @property
    def stops_run(self) -> bool:
        """Whether to stop, because every later turn would fail in the same way."""
        return self.kind in (Kind.AUTH, Kind.QUOTA, Kind.BUDGET)

    def recorded(self, stage: Stage | None) -> TurnError:
        return TurnError(self.kind.value, self.message, self.status_code, stage)


@dataclass
class Retries:
    """Decides whether one piece of work is tried again, and waits before the next attempt."""

    left: int
    stopping: asyncio.Event
    # The total time that may be spent waiting for rate limits and Retry-After.
    patience_seconds: float = 0.0
    _failures: int = 0
    _pause_seconds: float = 0.0

    def allow(self, fault: Fault) -> bool:
        """Counts a failed attempt. Waiting out a rate limit uses up patience instead of a retry."""
        doubled = FIRST_BACKOFF_SECONDS * 2.0 ** min(self._failures, 20)
        # Jitter keeps workers that failed together from returning together.
        backoff = min(doubled, LONGEST_BACKOFF_SECONDS) * random.uniform(1, 1.25)
        self._failures += 1
        if fault.kind is Kind.RATE_LIMIT:
            self._pause_seconds = max(backoff, fault.retry_after_seconds)
            self.patience_seconds -= self._pause_seconds
            return self.patience_seconds >= 0
        asked = min(fault.retry_after_seconds, LONGEST_BACKOFF_SECONDS, self.patience_seconds)
        self._pause_seconds = max(backoff, asked)
        self.left -= fault.retryable
        return fault.retryable and self.left >= 0

    async def wait(self) -> None:
        """Waits until the next attempt is due, or `stopping` is set."""
        with suppress(TimeoutError):
            await asyncio.wait_for(self.stopping.wait(), self._pause_seconds)


def refusal(status: int | None, code: object = None, said: object = "") -> Fault:
    """Classes an error by the vendor's code, then by status, since a rate limit may come as a 503."""
    name = str(code).lower() if isinstance(code, str | int) else ""
    # A server may put anything in these, however large or deep.
    detail = said if isinstance(said, str) else reprlib.repr(said)
    status = status if status and 100 <= status < 1000 else None
    if not status and re.fullmatch(r"[45][0-9][0-9]", name):
        # An error inside a stream has no status of its own, and gives one as its code.
        status = int(name)
    kind = next((kind for kind, codes in _KIND_BY_CODE.items() if name.startswith(codes)), None)
    if kind is None and status == 403 and "model" in f"{name} {detail}".lower():
        return model_forbidden(detail)
    if kind is None and status:
        by_class = {4: Kind.INVALID_REQUEST, 5: Kind.SERVER}.get(status // 100)
        kind = _KIND_BY_STATUS.get(status, by_class)
    kind = kind or Kind.VENDOR
    facts = [f"HTTP {status}"] if status else []
    if re.fullmatch(r"[a-z]+(_[a-z]+){1,5}", name):
        facts.append(name)
    meaning = _UNSUPPORTED if name in ("unsupported_parameter", "unsupported_value") else _MEANINGS[kind]
    return Fault(kind, meaning + (f" ({', '.join(facts)})" if facts else ""), status, detail)


def model_forbidden(detail: str) -> Fault:
    """The fault for a model that the account lacks. The key is good, so it does not stop the run."""
    message = "the account may not use this model (HTTP 403)"
    return Fault(Kind.INVALID_REQUEST, message, 403, detail, turned_away=True)


def seconds_to_wait(retry_after: str) -> float:
    """Reads a Retry-After header, which holds seconds or a date. Anything else gives 0."""
    try:
        date = parsedate_tz(retry_after)
        seconds = mktime_tz(date) - time.time() if date else float(retry_after)
    except (ValueError, OverflowError):
        return 0.0
    return min(seconds, MAX_WAIT_SECONDS) if seconds > 0 else 0.0


def closure(code: int, reason: str) -> Fault:
    """Classes a WebSocket close, also by its reason: Sarvam uses 1003 for keys, credit and rate limits."""
    said = reason.lower()
    if code in _TRANSIENT_CLOSES:
        kind = _TRANSIENT_CLOSES[code]
    elif re.search(r"rate.?limit", said):
        kind = Kind.RATE_LIMIT
    elif re.search(r"credit|quota", said):
        kind = Kind.QUOTA
    elif code == 4003 or re.search(r"(api|subscription).?key", said):
        kind = Kind.AUTH
    else:
        kind = Kind.INVALID_REQUEST if code >= 4000 else Kind.VENDOR
    return Fault(kind, f"{_MEANINGS[kind]} (close code {code})", code, reason)


def ended_early() -> Fault:
    return Fault(Kind.TRANSPORT, "the stream ended before it was complete")


def too_large(what: str) -> Fault:
    return Fault(Kind.PROTOCOL, f"the server's reply passed the limit of {what}")
