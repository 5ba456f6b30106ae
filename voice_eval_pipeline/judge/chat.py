"""One request to an OpenAI-compatible chat endpoint, not streamed."""

import asyncio
from dataclasses import dataclass, replace
from typing import Annotated, Any, Literal, NamedTuple, Self

import msgspec
from msgspec import Meta, Struct

from voice_eval_pipeline.faults import Fault, Kind
from voice_eval_pipeline.judge.endpoints import Endpoint
from voice_eval_pipeline.judge.rubrics import Question, Rubric
from voice_eval_pipeline.languages import UNKNOWN
from voice_eval_pipeline.providers.http import bearer, post
from voice_eval_pipeline.providers.protocols import Link, StageRequest, Tokens
from voice_eval_pipeline.providers.transport import http_client
from voice_eval_pipeline.suite.judge import JudgeSettings

MAX_REPLY_BYTES = 4_000_000
# Anything shorter is a placeholder for a server without keys, and blanking it would garble replies.
_SHORTEST_SECRET = 8
_Count = Annotated[int, Meta(ge=0, le=10**9)]
_WRONG_ADDRESS = (404, 405, *range(300, 400))
_PROBLEMS = {
    Kind.QUOTA: "the judge's account is out of credit",
    Kind.RATE_LIMIT: "the judge's rate limit did not lift",
    Kind.AUTH: "the judge refused the key or the account",
    Kind.SERVER: "the judge's server failed",
    Kind.TIMEOUT: "the judge's server failed",
}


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


class Completion(NamedTuple):
    text: str
    cut_off: bool
    tokens: Tokens | None


class _Message(Struct):
    content: str | None = None


class _Choice(Struct):
    message: _Message | None = None
    finish_reason: str | None = None


class _Reply(Struct):
    choices: Annotated[list[_Choice], Meta(min_length=1)]
    usage: Any = None


class JudgeConnection:
    def __init__(self, endpoint: Endpoint, settings: JudgeSettings, rubric: Rubric[Any]) -> None:
        self._endpoint, self._settings, self._rubric = endpoint, settings, rubric
        self._schema = {"name": "verdict", "strict": True, "schema": rubric.schema}
        self._http = http_client(endpoint.base_url)

    async def aclose(self) -> None:
        await self._http.aclose()

    async def complete(self, question: Question, form: RequestForm) -> Completion:
        """Raises a Fault."""
        body = await self._post(self._request(question, form))
        try:
            reply = msgspec.json.decode(body, type=_Reply)
        except (msgspec.DecodeError, RecursionError):
            raise Fault(Kind.PROTOCOL, "the reply is not a chat completion", 200, body) from None
        choice = reply.choices[0]
        text = choice.message.content if choice.message else None
        return Completion(text or "", choice.finish_reason == "length", _tokens(reply.usage))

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

    async def _post(self, request: dict[str, object]) -> str:
        key = await asyncio.to_thread(self._endpoint.bearer_token)
        link, body = Link(self._endpoint.base_url, self._http, key), bytearray()
        try:
            async with (
                asyncio.timeout(self._settings.timeout_seconds),
                post(
                    link, "/chat/completions", StageRequest(UNKNOWN, {}), bearer(link), json=request
                ) as reply,
            ):
                async for chunk in reply.aiter_bytes():
                    body += chunk
                    if len(body) > MAX_REPLY_BYTES:
                        raise Fault(
                            Kind.PROTOCOL, f"the reply is over the limit of {MAX_REPLY_BYTES / 1e6:g} MB"
                        )
        except TimeoutError:
            raise Fault(Kind.TIMEOUT, "the judge did not answer in time") from None
        except Fault as fault:
            fault.message, fault.detail = _problem(fault), _without(key, fault.body)
            raise
        return _without(key, body.decode(errors="replace"))


def is_hopeless(fault: Fault) -> bool:
    """Every question goes to the same model, so all would fail alike."""
    return fault.stops_run or fault.status_code in (401, 403, *_WRONG_ADDRESS)


def may_be_billed(fault: Fault) -> bool:
    """A refusal is free, unless it is from a gateway that gave up waiting and left the model running."""
    return fault.sent and fault.status_code in (None, 200, 504, 524)


def _problem(fault: Fault) -> str:
    """A fault's own message advises on a suite's stages, which the judge is not one of."""
    if fault.status_code is None:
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
    return text.replace(key, "[key]") if len(key) >= _SHORTEST_SECRET else text


def _tokens(usage: Any) -> Tokens | None:
    """Odd figures must not cost a good verdict, and zeros mean that nothing was counted."""
    try:
        counts = [usage["prompt_tokens"], usage["completion_tokens"], usage.get("total_tokens") or 0]
        prompt, completion, total = msgspec.convert(counts, list[_Count], strict=False)
    except (LookupError, TypeError, msgspec.ValidationError):
        return None
    # Reasoning is billed as output, and some servers count it in the total only.
    tokens = Tokens(prompt, max(completion, total - prompt))
    return tokens if any(tokens) else None
