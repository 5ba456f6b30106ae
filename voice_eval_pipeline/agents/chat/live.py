"""A worker's conversations with a text backend: filling in each request, and reading its answer."""

import asyncio
import json
import re
from collections.abc import Mapping
from difflib import get_close_matches
from typing import Any
from uuid import uuid4

from voice_eval_pipeline.agents.attempt import Attempt, TurnLog
from voice_eval_pipeline.agents.interface import Session
from voice_eval_pipeline.clock import Stopwatch
from voice_eval_pipeline.faults import Fault, Kind, too_large
from voice_eval_pipeline.fields import Secret
from voice_eval_pipeline.providers.http import post, warm_up
from voice_eval_pipeline.providers.protocols import Link, StageRequest
from voice_eval_pipeline.providers.transport import http_client
from voice_eval_pipeline.records.digests import without_secrets
from voice_eval_pipeline.records.turn import ToolCall
from voice_eval_pipeline.suite.chat import ChatSettings

MAX_ANSWER_BYTES = 4 * 2**20
# A shorter value of a header, such as a tenant's name, may rightly be in a reply.
MIN_KEY_CHARACTERS = 12
# The usual names of a list of tool calls, in lower case and without separators.
_TOOL_CALL_KEYS = re.compile(r"(tool|function)calls?|tools(used|called)?|(used|called)tools")
_REPEATED_KEY = "the backend's answer held the secret of one of agent.headers, which was replaced by [key]"


class ChatSession(Session):
    def __init__(
        self, settings: Mapping[str, ChatSettings], secrets: Mapping[str, str], timeout_seconds: float
    ) -> None:
        """`secrets` has the value of each variable that the suite names."""
        self._settings, self._secrets, self._timeout_seconds = settings, secrets, timeout_seconds
        self._links = {name: Link(chat.address, http_client(chat.address)) for name, chat in settings.items()}
        # The variants whose `tool_calls` path some answer has had.
        self._with_proven_path: set[str] = set()

    async def converse(self, attempt: Attempt) -> None:
        case, variant = attempt.job.case, attempt.job.key.variant
        chat, link = self._settings[variant], self._links[variant]
        attempt.call_id = uuid4().hex
        values = self._filled(chat.parameters | case.parameters) | {
            "call_id": attempt.call_id,
            "language": case.language,
        }
        messages = [message.model_dump() for message in case.history]
        if not any(connection.is_idle() for connection in link.http.connections):
            await warm_up(link)
        while log := await attempt.next_turn():
            messages.append({"role": "user", "content": log.said.stated.text})
            body = fill(chat.request, values | {"text": log.said.stated.text}, messages)
            answer = await self._post(link, self._filled(chat.headers), body, log)
            calls = self._calls_in(answer, chat.tool_calls, variant) if chat.tool_calls else []
            log.spoken.tool_calls = [
                ToolCall(call.id, call.name, self._without_keys(call.arguments, chat, log)) for call in calls
            ]
            reply = _reply(answer, chat.reply, may_be_absent=bool(calls))
            log.spoken.response = self._without_keys(reply, chat, log)
            messages.append({"role": "assistant", "content": log.spoken.response})

    async def finish(self, attempt: Attempt) -> None:
        chat = self._settings[attempt.job.key.variant]
        attempt.hide([*self._secrets.values(), *self._filled(chat.headers).values(), chat.address])

    async def aclose(self) -> None:
        for link in self._links.values():
            await link.http.aclose()

    def _filled(self, values: Mapping[str, str | Secret]) -> dict[str, str]:
        return {
            name: self._secrets[each.env] if isinstance(each, Secret) else each
            for name, each in values.items()
        }

    def _without_keys(self, text: str, chat: ChatSettings, log: TurnLog) -> str:
        """Takes the headers' secrets out of an answer, before it is stored or a simulated caller reads it."""
        values = (self._secrets[each.env] for each in chat.headers.values() if isinstance(each, Secret))
        keys = [word for value in values for word in value.split() if len(word) >= MIN_KEY_CHARACTERS]
        if (safe := without_secrets(text, keys)) != text and _REPEATED_KEY not in log.notes:
            log.notes.append(_REPEATED_KEY)
        return safe

    def _calls_in(self, answer: Any, path: str, variant: str) -> list[ToolCall]:
        """A missing path means no tool call, as many backends have it, unless it looks like a mistake."""
        found, lacking = _follow(answer, path)
        if not lacking:
            self._with_proven_path.add(variant)
            return _tool_calls(found, path)
        if variant not in self._with_proven_path and (
            _is_misspelt(lacking, found) or _holds_tool_calls(answer)
        ):
            why = f"has nothing at {path}, but seems to keep its tool calls elsewhere"
            fix = "correct agent.tool_calls, or have the backend send [] there"
            raise Fault(Kind.PROTOCOL, f"the backend's answer {why}; {fix}")
        return []

    async def _post(self, link: Link, headers: dict[str, str], body: object, log: TurnLog) -> Any:
        await log.commit(turns=1)
        clock, content, left_ms = Stopwatch(), bytearray(), [0.0]
        request = StageRequest("", {}, on_leaving=lambda: left_ms.append(clock.now()))
        try:
            with log.free_if_unserved(turns=1):
                lowered = {name.lower(): value for name, value in headers.items()}
                async with (
                    asyncio.timeout(self._timeout_seconds),
                    post(link, "", request, lowered, json=body) as reply,
                ):
                    async for chunk in reply.aiter_bytes():
                        content += chunk
                        if len(content) > MAX_ANSWER_BYTES:
                            raise too_large(f"{MAX_ANSWER_BYTES // 2**20} MiB")
        except TimeoutError:
            raise Fault(
                Kind.TIMEOUT, f"the backend did not answer within {self._timeout_seconds:g} s"
            ) from None
        except Fault as fault:
            if fault.status_code and fault.status_code < 400:
                fault.kind = Kind.INVALID_REQUEST
                fault.message = (
                    f"the backend answered HTTP {fault.status_code}; redirects are not followed, so check "
                    "agent.url, including a trailing slash, and whether a login stands before it"
                )
            elif fault.status_code and fault.kind in (Kind.AUTH, Kind.INVALID_REQUEST, Kind.VENDOR):
                # The usual advice is about a vendor's models and keys.
                fault.message = (
                    f"the backend answered HTTP {fault.status_code}; check agent.url, headers and request"
                )
            raise
        log.mark("request_sent", left_ms[-1])
        log.mark("reply_received", clock.at(request.arrived_at))
        return _decode(content)


def _decode(content: bytearray) -> Any:
    """Also reads what servers write beyond strict JSON: a byte order mark, NaN, and half of an emoji."""
    try:
        return json.loads(content, parse_constant=lambda _: None)
    except (ValueError, RecursionError):
        start, why = content.lstrip()[:6], "is not JSON"
    if not start:
        why = "is empty"
    elif start.startswith(b"<"):
        why = "is a web page, not JSON; check agent.url, and whether a login stands before it"
    elif start.startswith((b"data:", b"event:")):
        why = "is a stream of events, not JSON; ask for a whole answer in agent.request"
    raise Fault(Kind.PROTOCOL, f"the backend's answer {why}")


def _storable(text: str) -> str:
    """Replaces half of a surrogate pair, as a reply that was cut inside an emoji has."""
    return re.sub("[\ud800-\udfff]", "\ufffd", text)


def fill(template: Any, values: Mapping[str, str], messages: list[dict[str, str]]) -> Any:
    """Fills in each string in one pass, so that nothing in a value is taken for a placeholder."""
    if isinstance(template, dict):
        return {key: fill(item, values, messages) for key, item in template.items()}
    if isinstance(template, list):
        return [fill(item, values, messages) for item in template]
    if not isinstance(template, str):
        return template
    if template == "{messages}":
        return messages
    return re.sub(r"\{([^{}]+)\}", lambda found: values.get(found[1], found[0]), template)


def _follow(answer: Any, path: str) -> tuple[Any, str | None]:
    """The value at the path and None, or else the last value on the way and the step that it lacks."""
    for step in path.split("."):
        if (
            isinstance(answer, list)
            and re.fullmatch(r"-?\d+", step)
            and -len(answer) <= int(step) < len(answer)
        ):
            answer = answer[int(step)]
        elif isinstance(answer, dict) and step in answer:
            answer = answer[step]
        else:
            return answer, step
    return answer, None


def _reply(answer: Any, path: str, *, may_be_absent: bool) -> str:
    text, lacking = _follow(answer, path)
    if may_be_absent and (lacking or text is None):
        return ""
    if lacking or not isinstance(text, str):
        raise Fault(Kind.PROTOCOL, f"the backend's answer has no text at {path}; check agent.reply")
    if not (text.strip() or may_be_absent):
        raise Fault(Kind.EMPTY, "the reply has no text")
    return _storable(text)


def _plain_key(key: str) -> str:
    return re.sub(r"[\W_]", "", key.lower())


def _is_misspelt(step: str, within: Any) -> bool:
    """Whether an object that lacks this key has a list or an object under nearly the same one."""
    keys = (
        [key for key, value in within.items() if isinstance(value, list | dict)]
        if isinstance(within, dict)
        else []
    )
    return bool(get_close_matches(_plain_key(step), map(_plain_key, keys), cutoff=0.85))


def _holds_tool_calls(answer: Any) -> bool:
    """Whether it has one anywhere: an object with a name and arguments, or names under a usual key."""
    pending: list[tuple[str, Any]] = [("", answer)]
    while pending:
        key, value = pending.pop()
        if isinstance(value, list):
            pending += ((key, item) for item in value)
        elif isinstance(value, dict):
            if "name" in value and (value.keys() & {"arguments", "args"} or value.get("type") == "tool_use"):
                return True
            # A backend may also list the tools that it offers, each with its schema.
            is_named = isinstance(value.get("name"), str) and not value.keys() & {"description", "parameters"}
            pending += [*value.items(), *([(key, value["name"])] if is_named else [])]
        elif value and isinstance(value, str) and _TOOL_CALL_KEYS.fullmatch(_plain_key(key)):
            return True
    return False


def _tool_calls(listed: Any, path: str) -> list[ToolCall]:
    """Each is a name, an object with `name` and `arguments`, or such an object under `function`."""
    calls = list[ToolCall]()
    if listed is None:
        return calls
    for call in listed if isinstance(listed, list) else [listed]:
        call = call.get("function", call) if isinstance(call, dict) else {"name": call}
        if not isinstance(call, dict) or not isinstance(call.get("name"), str):
            raise Fault(Kind.PROTOCOL, f"a tool call at {path} has no name; check agent.tool_calls")
        arguments: object = next((call[key] for key in ("arguments", "args", "input") if key in call), {})
        if not isinstance(arguments, str):
            arguments = json.dumps(arguments, ensure_ascii=False, separators=(",", ":"))
        calls.append(ToolCall(f"call_{len(calls)}", _storable(call["name"]), _storable(arguments)))
    return calls
