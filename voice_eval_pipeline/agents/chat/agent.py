"""The team's own text backend as the agent under test: the cheap check, with its real retrieval and tools."""

import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial
from typing import Any

from voice_eval_pipeline.agents.attempt import Attempt
from voice_eval_pipeline.agents.interface import Agent, EntryOf, Session
from voice_eval_pipeline.agents.servers import Servers
from voice_eval_pipeline.budget.usage import Rate, Rates, in_rupees
from voice_eval_pipeline.callers.caller import Utterance
from voice_eval_pipeline.callers.clips import Clips
from voice_eval_pipeline.errors import InvalidInput
from voice_eval_pipeline.faults import Fault, Kind, refusal
from voice_eval_pipeline.fields import Secret
from voice_eval_pipeline.metrics.metric import Need
from voice_eval_pipeline.providers.stages import StagePrice
from voice_eval_pipeline.records.digests import masked_urls
from voice_eval_pipeline.records.result import ENDED_BY_THE_AGENT
from voice_eval_pipeline.records.turn import Conversation, Measured, Usage
from voice_eval_pipeline.suite.case import Case
from voice_eval_pipeline.suite.chat import ChatSettings, check_chat_address
from voice_eval_pipeline.suite.fixture import Entry, LlmChunk, LlmScript, ScriptedCall, ScriptedError


class ChatAgent(Agent):
    settings: dict[str, ChatSettings]
    projection_method = "Every allowed attempt: each turn at the price of one."
    pool = "chat"

    def describe(self, variant: str) -> dict[str, str]:
        url = self.settings[variant].url
        return {"Agent": f"chat ${url.env}" if isinstance(url, Secret) else f"chat {masked_urls(url or '')}"}

    @property
    def endpoints(self) -> list[str]:
        own = (self.describe(variant)["Agent"].removeprefix("chat ") for variant in self.settings)
        return sorted({*super().endpoints, *own})

    def problems(self) -> Iterator[str]:
        yield from super().problems()
        suite = self.file.suite
        if suite.mode == "simulated":
            yield "mode: a text backend has no wire protocol to simulate; use live or mock"
        if suite.conditions:
            yield "conditions: a text backend hears no line; remove them"
        has_messages = all("{messages}" in repr(chat.request) for chat in self.settings.values())
        for case in suite.cases:
            for key in ("context", "caller_number", *(() if has_messages else ("history",))):
                if getattr(case, key):
                    yield f"case {case.id}, {key}: is in no request; use parameters, or turns"
            backend = case.outcome and case.outcome.backend
            # An address from the environment may name any of them.
            asked = (
                () if not backend else case.parameters if isinstance(backend.url, Secret) else backend.slots
            )
            for name in sorted(case.parameters.keys() - asked):
                if all(f"{{{name}}}" not in repr(chat.request) for chat in self.settings.values()):
                    yield f"case {case.id}, parameters.{name}: is never sent; put {{{name}}} in agent.request"
            for place, turn in case.placed_turns:
                if not turn.text or turn.after_ms is not None or turn.tool_results:
                    yield f"{case.name_of(place)}: a text backend is sent only `text`, and runs its own tools"

    def why_uncheckable(self, variant: str, key: str, item: Any) -> str | None:
        if key == "hangs_up" or (key == "ended_by" and item in ENDED_BY_THE_AGENT):
            return "a text backend does not hang up; remove it"
        if key in ("tool", "no_tool") and not self.settings[variant].tool_calls:
            return f"nothing says where its tool calls are; add agent.tool_calls{self._in_variant(variant)}"
        return None

    def offers(self, variant: str, cases: Sequence[Case]) -> set[Need]:
        return {"text_backend", "written_reply", "reply_words"}

    @property
    def prices(self) -> list[StagePrice]:
        return [chat.price for chat in self.settings.values()]

    def own_rates(self, variant: str) -> Rates:
        price = self.settings[variant].price
        return {"turns": Rate(in_rupees(price.per_turn, price.currency, self.file.suite.pricing))}

    def projected_usage(self, variant: str, case: Case, turns: Sequence[Utterance]) -> Usage:
        return {"turns": len(turns)}

    def sessions(self, clips: Clips, servers: Servers) -> Callable[[], Session]:
        # Imported only now that the projection has passed.
        from voice_eval_pipeline.agents.chat.live import ChatSession

        stated = [value for case in self.file.suite.cases for value in case.parameters.values()]
        for chat in self.settings.values():
            stated += [chat.url or "", *chat.headers.values(), *chat.parameters.values()]
        secrets = {each.env: _read(each.env) for each in stated if isinstance(each, Secret)}
        for chat in self.settings.values():
            _check_request(chat, secrets)
        return partial(ChatSession, self.settings, secrets, self.file.suite.execution.timeout_seconds)

    async def replay(self, attempt: Attempt, entry_of: EntryOf) -> None:
        """A turn's `llm` script is the backend's answer, which is whole once its last chunk has come."""
        while log := await attempt.next_turn():
            entry = entry_of(log.key)
            script = entry.llm_script(0)
            if error := entry.fault or script.error:
                raise refusal(error.status_code or 400, error.code, error.message)
            at_ms = max((chunk.at_ms for chunk in script.chunks), default=0.0)
            if at_ms > (allowed := self.file.suite.execution.timeout_seconds) * 1000:
                raise Fault(Kind.TIMEOUT, f"the backend did not answer within {allowed:g} s")
            log.add(turns=1)
            log.mark("request_sent", 0)
            log.mark("reply_received", at_ms)
            log.spoken.response = "".join(chunk.content or "" for chunk in script.chunks)
            log.spoken.tool_calls = script.calls(0)

    def record(self, conversation: Conversation, *, include_text: bool) -> list[Entry]:
        return [_entry_of(measured, include_text) for measured in conversation.turns]


def _read(variable: str) -> str:
    if not (value := os.environ.get(variable, "").strip()):
        raise InvalidInput(variable, "is not set; the request to the agent needs it")
    return value


def _check_request(chat: ChatSettings, secrets: Mapping[str, str]) -> None:
    """Raises InvalidInput for an address or a header that could not be sent."""
    try:
        check_chat_address(chat.address)
    except ValueError as error:
        raise InvalidInput("agent", str(error)) from None
    for name, value in chat.headers.items():
        text = secrets[value.env] if isinstance(value, Secret) else value
        if not (text.isascii() and text.isprintable()):
            raise InvalidInput(f"agent.headers.{name}", "must be one line of ASCII text")


def _entry_of(measured: Measured, include_text: bool) -> Entry:
    turn, spoken = measured.turn, measured.spoken
    if error := turn.error:
        return Entry(error=ScriptedError(error.message, error.status_code or 503))
    at, text = {event.kind: event.at_ms for event in turn.events}, spoken.response or ""
    chunk = LlmChunk(
        round(at["reply_received"] - at["request_sent"], 3), text if include_text else "_" * len(text)
    )
    calls = [ScriptedCall(call.name, call.arguments if include_text else {}) for call in spoken.tool_calls]
    return Entry(llm=LlmScript([chunk], tool_calls=calls))
