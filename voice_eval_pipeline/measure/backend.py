"""Asking the team's own system what a conversation achieved."""

import os
import time
from collections.abc import Mapping
from typing import NamedTuple
from urllib.parse import quote

import httpx
import msgspec

from voice_eval_pipeline.analysis.expectations import BACKEND_SLOTS
from voice_eval_pipeline.analysis.outcomes import includes
from voice_eval_pipeline.errors import InvalidInput
from voice_eval_pipeline.fields import Secret
from voice_eval_pipeline.providers.transport import proxy_for, tls_context
from voice_eval_pipeline.records.digests import digest
from voice_eval_pipeline.records.turn import BackendAnswer, Conversation
from voice_eval_pipeline.suite.case import Case
from voice_eval_pipeline.suite.expectations import Backend

POLL_SECONDS, REQUEST_SECONDS = 0.5, 10.0
MAX_BYTES = 2**20


class Question(NamedTuple):
    """A backend, with the parameters of the case that it is asked about."""

    backend: Backend
    parameters: Mapping[str, str | Secret]


def backend_request(backend: Backend) -> tuple[str, dict[str, str]]:
    """Its URL and headers with their secrets filled in. Raises InvalidInput for one that is not set."""
    return _filled(backend.url), {name: _filled(value) for name, value in backend.headers.items()}


def _filled(value: str | Secret) -> str:
    if isinstance(value, str):
        return value
    if not (secret := os.environ.get(value.env, "").strip()) or not secret.isprintable():
        raise InvalidInput(value.env, "is not set to one line of text; outcome.backend needs it")
    return secret


def backend_of(case: Case, conversation: Conversation) -> Question | None:
    """What to ask about this conversation. A conversation that failed has no outcome."""
    backend = case.outcome and case.outcome.backend
    return Question(backend, case.parameters) if backend and not conversation.has_failed else None


def is_answered(question: Question, answer: BackendAnswer | None) -> bool:
    """Whether this is an answer from the address that the suite names now."""
    return answer is not None and answer.body is not None and answer.source == _source(question.backend)


def ask_backend(question: Question, conversation: Conversation) -> BackendAnswer:
    """Polls until the answer holds what is expected or the time is up, and returns the last. It blocks."""
    backend, key = question.backend, conversation.key
    url, headers = backend_request(backend)
    own = zip(BACKEND_SLOTS, (conversation.call_id or "", key.case_id, key.variant), strict=True)
    for name, value in {**question.parameters, **dict(own)}.items():
        # Quoting escapes braces too, so no value is taken for a slot.
        if (slot := f"{{{name}}}") in url:
            url = url.replace(slot, quote(_filled(value), safe=""))
    deadline, answer = time.monotonic() + backend.wait_seconds, BackendAnswer(_source(backend))
    while True:
        try:
            answer.body, answer.problem = _get(url, headers), None
            if includes(msgspec.json.decode(answer.body), backend.returns):
                return answer
        except _Unanswered as failure:
            answer.problem = None if answer.body else f"outcome.backend could not be asked: {failure}"
        if time.monotonic() + POLL_SECONDS > deadline:
            return answer
        time.sleep(POLL_SECONDS)


class _Unanswered(Exception):
    """Its message quotes neither the address nor the answer."""


def _get(url: str, headers: dict[str, str]) -> str:
    """The JSON that it answers. A record that is not found is null."""
    body, deadline = b"", time.monotonic() + REQUEST_SECONDS
    try:
        options = {"verify": tls_context(), "proxy": proxy_for(url), "timeout": REQUEST_SECONDS}
        with httpx.stream("GET", url, headers=headers, trust_env=False, **options) as reply:  # type: ignore[arg-type]
            if reply.status_code in (204, 404):
                return "null"
            if not reply.is_success:
                hint = ", and no redirect is followed" if reply.is_redirect else ""
                raise _Unanswered(f"it answered HTTP {reply.status_code}{hint}")
            for chunk in reply.iter_bytes():
                if len(body := body + chunk) > MAX_BYTES or time.monotonic() > deadline:
                    raise _Unanswered(f"its answer passed {MAX_BYTES // 2**20} MiB or {REQUEST_SECONDS:g} s")
        msgspec.json.decode(body)
    except (httpx.HTTPError, httpx.InvalidURL, UnicodeEncodeError) as error:
        raise _Unanswered(f"the connection failed ({type(error).__name__})") from None
    except (ValueError, RecursionError):
        raise _Unanswered("its answer is not JSON") from None
    return body.decode()


def _source(backend: Backend) -> str:
    return digest(backend.url if isinstance(backend.url, str) else backend.url.env)
