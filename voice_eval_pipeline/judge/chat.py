"""One request to an OpenAI-compatible chat endpoint, not streamed."""

import time
from dataclasses import dataclass, replace
from typing import Annotated, Any, Literal, Self

import httpx
import msgspec
from msgspec import Meta, Struct

from voice_eval_pipeline.judge.endpoints import Endpoint
from voice_eval_pipeline.judge.failures import Remedy, RequestFailed, refusal
from voice_eval_pipeline.judge.questions import Question
from voice_eval_pipeline.judge.rubrics import Rubric
from voice_eval_pipeline.judge.service_account import SignInFailed
from voice_eval_pipeline.judge.verdicts import reply_schema
from voice_eval_pipeline.providers.http import is_loopback, tls_context
from voice_eval_pipeline.suite.judge import JudgeSettings

MOST_REPLY_BYTES = 4_000_000
# Anything shorter is a placeholder for a server without keys, and blanking it would garble replies.
_SHORTEST_SECRET = 8

_Tokens = Annotated[int, Meta(ge=0, le=10**9)]


@dataclass(frozen=True, slots=True)
class Dialect:
    """The parts of a request on which compatible servers disagree."""

    reply_format: Literal["json_schema", "json_object", None] = "json_schema"
    limit_key: Literal["max_tokens", "max_completion_tokens"] = "max_tokens"
    sets_temperature: bool = True

    def after(self, complaint: str) -> Self | None:
        """The next dialect to try after a refusal, if any is left."""
        if "max_completion_tokens" in complaint and self.limit_key == "max_tokens":
            return replace(self, limit_key="max_completion_tokens")
        if "temperature" in complaint and self.sets_temperature:
            return replace(self, sets_temperature=False)
        if self.reply_format:
            return replace(self, reply_format="json_object" if self.reply_format == "json_schema" else None)
        return None


class Usage(Struct):
    prompt_tokens: _Tokens
    completion_tokens: _Tokens
    total_tokens: _Tokens | None = None

    @property
    def output_tokens(self) -> int:
        """Reasoning is billed as output, and some servers count it in the total only."""
        return max(self.completion_tokens, (self.total_tokens or 0) - self.prompt_tokens)


@dataclass(frozen=True, slots=True)
class Completion:
    text: str
    cut_off: bool
    usage: Usage | None


class _Message(Struct):
    content: str | None = None


class _Choice(Struct):
    message: _Message | None = None
    finish_reason: str | None = None


class _Reply(Struct):
    choices: Annotated[list[_Choice], Meta(min_length=1)]
    usage: Any = None


class Chat:
    """Safe to share between threads."""

    def __init__(self, endpoint: Endpoint, settings: JudgeSettings, rubric: Rubric[Any]) -> None:
        self._endpoint, self._settings, self._rubric = endpoint, settings, rubric
        self._schema = {"name": "verdict", "strict": True, "schema": reply_schema(rubric.verdict)}
        self._client = httpx.Client(
            verify=tls_context(),
            timeout=settings.timeout_seconds,
            limits=httpx.Limits(max_connections=None, max_keepalive_connections=settings.concurrency),
            # A proxy has no business seeing transcripts that were meant to stay on this machine.
            trust_env=not is_loopback(endpoint.base_url),
        )

    def close(self) -> None:
        self._client.close()

    def complete(self, question: Question, dialect: Dialect) -> Completion:
        """Raises RequestFailed."""
        response, body = self._post(self._request(question, dialect))
        if not response.is_success:
            raise refusal(response.status_code, response.headers, body)
        try:
            reply = msgspec.json.decode(body, type=_Reply)
        except (msgspec.DecodeError, RecursionError):
            problem = "the reply is not a chat completion"
            raise RequestFailed(problem, Remedy.SKIP, response.status_code, body, maybe_billed=True) from None
        choice = reply.choices[0]
        text = choice.message.content if choice.message else None
        return Completion(text or "", choice.finish_reason == "length", _usage(reply.usage))

    def _request(self, question: Question, dialect: Dialect) -> dict[str, object]:
        request: dict[str, object] = {
            "model": self._endpoint.model,
            "messages": [
                {"role": "system", "content": self._rubric.instructions},
                {"role": "user", "content": question},
            ],
            dialect.limit_key: self._settings.max_tokens,
        }
        if dialect.sets_temperature:
            request["temperature"] = 0
        if dialect.reply_format == "json_schema":
            request["response_format"] = {"type": "json_schema", "json_schema": self._schema}
        elif dialect.reply_format:
            request["response_format"] = {"type": dialect.reply_format}
        return request

    def _post(self, request: dict[str, object]) -> tuple[httpx.Response, str]:
        try:
            token = self._endpoint.bearer_token()
        except SignInFailed as error:
            raise RequestFailed(str(error), Remedy.RETRY if error.transient else Remedy.STOP) from None
        url = f"{self._endpoint.base_url}/chat/completions"
        headers = {"authorization": f"Bearer {token}"} if token else {}
        # httpx times each read, so a reply that trickles needs a deadline of its own.
        deadline = time.monotonic() + self._settings.timeout_seconds
        body = bytearray()
        try:
            with self._client.stream("POST", url, json=request, headers=headers) as response:
                for chunk in response.iter_bytes():
                    body += chunk
                    if len(body) > MOST_REPLY_BYTES:
                        problem = f"the reply is over the limit of {MOST_REPLY_BYTES / 1e6:g} MB"
                        raise RequestFailed(problem, Remedy.SKIP, maybe_billed=True)
                    if time.monotonic() > deadline:
                        raise httpx.ReadTimeout("")
        except (httpx.ConnectError, httpx.ConnectTimeout, httpx.ProxyError):
            raise RequestFailed("the judge could not be reached", Remedy.RETRY) from None
        except httpx.TimeoutException:
            raise RequestFailed("the judge did not answer in time", Remedy.RETRY, maybe_billed=True) from None
        except httpx.HTTPError:
            raise RequestFailed("the connection broke", Remedy.RETRY, maybe_billed=True) from None
        text = body.decode(errors="replace")
        # Some servers repeat a key that they refuse.
        if len(token) >= _SHORTEST_SECRET:
            text = text.replace(token, "[key]")
        return response, text


def _usage(reported: object) -> Usage | None:
    """Odd usage figures must not cost a good verdict, and zeros mean that nothing was counted."""
    try:
        usage = msgspec.convert(reported, Usage, strict=False)
    except msgspec.ValidationError:
        return None
    return usage if usage.prompt_tokens or usage.output_tokens else None
