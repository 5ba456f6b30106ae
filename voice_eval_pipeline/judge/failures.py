"""Why a request failed, and what is worth doing about it."""

import re
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from email.utils import parsedate_to_datetime
from enum import Enum, auto

import httpx

_OUT_OF_CREDIT = re.compile(r'"(code|type)"\s*:\s*"insufficient_quota')
_RATE_LIMITED = re.compile(r'"code"\s*:\s*"rate_limit_exceeded')
_BAD_KEY = re.compile(r'"code"\s*:\s*"invalid_api_key|"API_KEY_INVALID"')


class Remedy(Enum):
    RETRY = auto()
    WAIT = auto()
    # The server may want the request in another dialect.
    REPHRASE = auto()
    # This question is lost, but others may do.
    SKIP = auto()
    # Every further request would fail alike.
    STOP = auto()


@dataclass
class RequestFailed(Exception):
    # This project's words.
    problem: str
    remedy: Remedy
    status_code: int | None = None
    # The server's words, which may quote the caller.
    detail: str = ""
    maybe_billed: bool = False
    retry_after_seconds: float = 0.0

    def __str__(self) -> str:
        return self.problem


def refusal(status: int, headers: httpx.Headers, body: str) -> RequestFailed:
    """The error's code counts before its status: Sarvam sends 429 for no credit and 503 for a rate limit."""
    if status == 402 or _OUT_OF_CREDIT.search(body):
        problem, remedy = "the judge's account is out of credit", Remedy.STOP
    elif status == 429 or _RATE_LIMITED.search(body):
        problem, remedy = "the judge's rate limit did not lift", Remedy.WAIT
    elif status in (401, 403) or _BAD_KEY.search(body):
        problem, remedy = "the judge refused the key or the account", Remedy.STOP
    elif status in (404, 405) or status < 400:
        problem, remedy = "no such model at this address; check the base URL and the model", Remedy.STOP
    elif status == 408 or status >= 500:
        problem, remedy = "the judge's server failed", Remedy.RETRY
    else:
        problem, remedy = (
            "the judge refused the request",
            Remedy.REPHRASE if status in (400, 422) else Remedy.SKIP,
        )
    # A gateway that gave up waiting may have left the model running.
    maybe_billed = status in (504, 524)
    return RequestFailed(
        f"{problem} (HTTP {status})", remedy, status, body, maybe_billed, _asked_wait(headers)
    )


def _asked_wait(headers: httpx.Headers) -> float:
    """Retry-After holds seconds or a date."""
    asked = headers.get("retry-after", "")
    if re.fullmatch(r"[0-9]{1,9}(\.[0-9]+)?", asked):
        return float(asked)
    with suppress(ValueError, TypeError, OverflowError):
        return max(0.0, (parsedate_to_datetime(asked) - datetime.now(UTC)).total_seconds())
    return 0.0
