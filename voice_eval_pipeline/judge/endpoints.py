"""The judge's server: its address, its credentials, and one request to it."""

import asyncio
import json
import threading
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import Any, Literal, Self
from urllib.parse import quote

import msgspec

from voice_eval_pipeline.errors import InvalidInput, VoiceEvalError, how_to_install
from voice_eval_pipeline.faults import Fault, Kind
from voice_eval_pipeline.judge.rubrics import Question, Rubric
from voice_eval_pipeline.providers.chat import complete_chat
from voice_eval_pipeline.providers.clients import key_in
from voice_eval_pipeline.providers.http import bearer
from voice_eval_pipeline.providers.protocols import ChatDelta, Link
from voice_eval_pipeline.providers.transport import http_client, is_loopback
from voice_eval_pipeline.records.digests import without_secrets
from voice_eval_pipeline.suite.judge import JudgeSettings
from voice_eval_pipeline.text_files import read_text

VERTEX_SCOPES = ("https://www.googleapis.com/auth/cloud-platform",)
MAX_KEY_FILE_BYTES = 1_000_000
TOKEN_TIMEOUT_SECONDS = 30
INSTALL_HINT = f"Vertex AI and Sheets need Google's libraries; {how_to_install('google')}"
_SIGN_IN_DOWN = "Google's sign-in service could not be reached"
_KEY_REVOKED = "Google refused the service account's key; check that it is still active"
# Anything shorter is a placeholder for a server without keys, and blanking it would garble replies.
_SHORTEST_SECRET = 8
_WRONG_ADDRESS = (404, 405, *range(300, 400))
_PROBLEMS = {
    Kind.QUOTA: "the judge's account is out of credit",
    Kind.RATE_LIMIT: "the judge's rate limit did not lift",
    Kind.AUTH: "the judge refused the key or the account",
    Kind.SERVER: "the judge's server failed",
    Kind.TIMEOUT: "the judge's server failed",
}


@dataclass(frozen=True, slots=True)
class Endpoint:
    base_url: str
    model: str
    # Asked before each request, since a token expires during a long run. "" sends none.
    bearer_token: Callable[[], str] = field(repr=False)


def model_id(settings: JudgeSettings) -> str:
    """The model's name as it is sent. Vertex AI wants its publisher before it."""
    model = settings.model_name
    return f"google/{model}" if settings.credentials and "/" not in model else model


def open_endpoint(settings: JudgeSettings, base_folder: Path, *, keyless_loopback: bool = False) -> Endpoint:
    """Read the key or the credentials, without contacting anyone."""
    if settings.credentials:
        account = ServiceAccount(base_folder / settings.credentials.expanduser(), VERTEX_SCOPES)
        url = settings.base_url or vertex_url(account.project, settings.location)
        return Endpoint(url, model_id(settings), account.token)
    assert settings.base_url and settings.model
    variable = settings.api_key_env
    key = key_in(variable)
    if not key and not (keyless_loopback and is_loopback(settings.base_url)):
        raise InvalidInput(variable, "is not set; set it to the judge's key, or to any word if it needs none")
    return Endpoint(settings.base_url, settings.model, lambda: key)


def vertex_url(project: str, location: str | None) -> str:
    location = location or "global"
    if location == "global":
        host = "aiplatform.googleapis.com"
    elif location in ("us", "eu"):
        host = f"aiplatform.{location}.rep.googleapis.com"
    else:
        host = f"{location}-aiplatform.googleapis.com"
    return f"https://{host}/v1/projects/{quote(project, safe=':')}/locations/{location}/endpoints/openapi"


class ServiceAccount:
    """Reading the key file contacts no one. Safe to share between threads."""

    def __init__(self, path: Path, scopes: Sequence[str]) -> None:
        try:
            from google.oauth2.service_account import Credentials
        except ImportError:
            raise VoiceEvalError(INSTALL_HINT) from None
        text = read_text(path, MAX_KEY_FILE_BYTES)
        try:
            key_file = json.loads(text)
            self.project: str = key_file["project_id"]
            self.email: str = key_file["client_email"]
            self.credentials = Credentials.from_service_account_info(key_file, scopes=scopes)  # type: ignore[no-untyped-call]
        except Exception:  # The library's errors vary with its crypto backend, and may quote the key.
            raise InvalidInput(path, "is not a service account's JSON key file; download it again") from None
        self._lock = threading.Lock()

    def token(self) -> str:
        """An access token, renewed shortly before it expires. Raises a Fault."""
        from google.auth.exceptions import GoogleAuthError, TransportError
        from google.auth.transport.requests import Request

        with self._lock:
            if not self.credentials.valid:
                try:
                    self.credentials.refresh(partial(Request(), timeout=TOKEN_TIMEOUT_SECONDS))
                except GoogleAuthError as error:
                    if isinstance(error, TransportError) or error.retryable:
                        raise Fault(Kind.TRANSPORT, _SIGN_IN_DOWN, sent=False) from None
                    raise Fault(Kind.AUTH, _KEY_REVOKED, sent=False) from None
            return str(self.credentials.token)


@dataclass(frozen=True, slots=True)
class RequestForm:
    """The parts of a request on which compatible servers disagree."""

    reply_format: Literal["json_schema", "json_object", None] = "json_schema"
    limit_key: Literal["max_tokens", "max_completion_tokens"] = "max_tokens"
    sets_temperature: bool = True

    def after(self, complaint: str) -> Self | None:
        """The next form to try after a refusal, if any is left."""
        if "max_completion_tokens" in complaint and self.limit_key == "max_tokens":
            return replace(self, limit_key="max_completion_tokens")
        if "temperature" in complaint and self.sets_temperature:
            return replace(self, sets_temperature=False)
        if self.reply_format:
            return replace(self, reply_format="json_object" if self.reply_format == "json_schema" else None)
        return None


class JudgeConnection:
    def __init__(self, endpoint: Endpoint, settings: JudgeSettings, rubric: Rubric[Any]) -> None:
        self._endpoint, self._settings, self._rubric = endpoint, settings, rubric
        self._schema = {"name": "verdict", "strict": True, "schema": rubric.schema}
        self._http = http_client(endpoint.base_url)

    async def aclose(self) -> None:
        await self._http.aclose()

    async def complete(self, question: Question, form: RequestForm) -> ChatDelta:
        """The judge's reply to one question, with the key blanked. Raises a Fault."""
        key = await asyncio.to_thread(self._endpoint.bearer_token)
        link = Link(self._endpoint.base_url, self._http, key)
        try:
            async with asyncio.timeout(self._settings.timeout_seconds):
                reply = await complete_chat(link, bearer(link), self._request(question, form))
        except TimeoutError:
            raise Fault(Kind.TIMEOUT, "the judge did not answer in time") from None
        except Fault as fault:
            fault.message = _problem(fault)
            fault.detail = without_secrets(_without(key, fault.body), [link.url])
            raise
        return msgspec.structs.replace(reply, content=_without(key, reply.content))

    def _request(self, question: Question, form: RequestForm) -> dict[str, object]:
        request: dict[str, object] = {
            "model": self._endpoint.model,
            "messages": [
                {"role": "system", "content": self._rubric.instructions},
                {"role": "user", "content": question},
            ],
            form.limit_key: self._settings.max_tokens,
        }
        if form.sets_temperature:
            request["temperature"] = 0
        if form.reply_format == "json_schema":
            request["response_format"] = {"type": "json_schema", "json_schema": self._schema}
        elif form.reply_format:
            request["response_format"] = {"type": form.reply_format}
        return request


def is_hopeless(fault: Fault) -> bool:
    """Every question goes to the same model, so all would fail alike."""
    return fault.stops_run or fault.status_code in (401, 403, *_WRONG_ADDRESS)


def _problem(fault: Fault) -> str:
    """Words a fault for the judge, since its own message gives advice about a pipeline's stages."""
    if fault.status_code in (None, 200):
        broken = "the connection broke" if fault.sent else "the judge could not be reached"
        return broken if fault.kind is Kind.TRANSPORT else fault.message
    other = "the judge refused the request"
    if fault.status_code in _WRONG_ADDRESS:
        other = "no such model at this address; check the base URL and the model"
    elif is_hopeless(fault):
        other = _PROBLEMS[Kind.AUTH]
    return f"{_PROBLEMS.get(fault.kind, other)} (HTTP {fault.status_code})"


def _without(key: str, text: str) -> str:
    """Some servers repeat a key that they refuse."""
    return without_secrets(text, [key]) if len(key) >= _SHORTEST_SECRET else text
