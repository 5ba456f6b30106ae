"""A conversation through a pipeline. Live calls and replay both run this, so they cannot disagree."""

import json
from collections.abc import AsyncGenerator, Sequence
from contextlib import aclosing
from typing import Protocol

from msgspec.structs import replace

from voice_eval_pipeline.agents.log import Attempt, TurnLog
from voice_eval_pipeline.agents.pipeline.pricing import (
    MESSAGE_TOKENS,
    estimated_tokens,
    most_message_tokens,
    most_prompt_tokens,
)
from voice_eval_pipeline.agents.pipeline.sentences import Sentences, first_sentence_length
from voice_eval_pipeline.faults import Fault, Kind, too_large
from voice_eval_pipeline.providers.protocols import ChatDelta, ChatMessage, Tokens
from voice_eval_pipeline.providers.settings import Llm
from voice_eval_pipeline.records.result import Usage
from voice_eval_pipeline.records.turn import ToolCall
from voice_eval_pipeline.suite.pipeline import Pipeline

MAX_REPLY_CHARACTERS = 100_000
# Some servers bill reasoning, or a prompt of their own, beyond what was asked for. Past this, it is a bug.
MAX_UNASKED_TOKENS = 65_536


class Stages(Protocol):
    """The three stages as one turn meets them: real clients on a clock, or a fixture without one."""

    async def commit(self, usage: Usage) -> None:
        """Counts the next call, once the reservation covers it."""

    async def listen(self) -> None:
        """Until the caller has been heard out."""

    def chat(
        self, messages: Sequence[ChatMessage], request: int, most: Tokens
    ) -> AsyncGenerator[tuple[float, ChatDelta], None]:
        """Each delta, after its time of arrival. `most` is what has been counted for the request."""

    def say(self, text: str) -> None:
        """Sends a piece of the reply to be spoken after the earlier ones, and does not wait for it."""

    async def finish_speaking(self) -> None: ...


class Conversation:
    def __init__(self, attempt: Attempt, pipeline: Pipeline) -> None:
        self._case, self._pipeline = attempt.job.case, pipeline
        self._messages: list[ChatMessage] = [message.model_dump() for message in self._case.history]
        self._context = self._case.context
        # What the LLM has been sent, for when it does not count its tokens itself.
        self._texts = [*(message.content for message in self._case.history), self._context]
        # The most that the next request's prompt can come to.
        self._prompt_tokens = most_prompt_tokens(pipeline.llm, self._case.history) if pipeline.llm else 0

    async def take_turn(self, log: TurnLog, stages: Stages) -> None:
        if log.turn.stated.audio:
            log.stage = "stt"
            await stages.listen()
        said = log.turn.stated.text or log.spoken.transcript
        if not said:
            return
        if llm := self._pipeline.llm:
            log.stage = "llm"
            await self._answer(said, llm, log, stages)
        else:
            await self._say(said, log, stages)
        if log.usage.tts_characters:
            log.stage = "tts"
            await stages.finish_speaking()

    async def _answer(self, said: str, llm: Llm, log: TurnLog, stages: Stages) -> None:
        context, self._context = self._context, ""
        message = f"{context}\n\n{said}" if context else said
        self._messages.append({"role": "user", "content": message})
        self._prompt_tokens += most_message_tokens(message)
        self._texts.append(said)
        results, texts = log.turn.stated.tool_results or {}, []
        for request in range(self._pipeline.max_tool_rounds + 1):
            text, calls = await self._ask(llm, request, log, stages)
            texts.append(text)
            log.spoken.response = " ".join(filter(str.strip, texts))
            log.spoken.tool_calls += calls
            # Servers refuse a history with an unanswered call, so one without a result is answered null.
            answers = [json.dumps(results.get(call.name), ensure_ascii=False) for call in calls]
            self._messages += _exchange(text, calls, answers)
            self._texts += text, *answers
            self._prompt_tokens += MESSAGE_TOKENS + llm.max_tokens + most_message_tokens(*answers)
            if not calls or any(call.name not in results for call in calls):
                return
        log.mark("tool_limit", max(event.at_ms for event in log.events))

    async def _ask(self, llm: Llm, request: int, log: TurnLog, stages: Stages) -> tuple[str, list[ToolCall]]:
        most = Tokens(self._prompt_tokens, llm.max_tokens)
        await stages.commit(_with_tokens(log.usage, most))
        sentences = Sentences() if self._pipeline.overlap and self._pipeline.tts else None
        pieces: list[tuple[float, str]] = []
        calls: list[ToolCall] = []
        thoughts: list[str] = []
        at_ms, characters, finish_reason, tokens = 0.0, 0, None, None
        async with aclosing(stages.chat(self._messages, request, most)) as deltas:
            async for at_ms, delta in deltas:
                finish_reason, tokens = delta.finish_reason or finish_reason, delta.tokens or tokens
                calls += delta.tool_calls
                thoughts.append(delta.reasoning)
                if delta.content:
                    pieces.append((at_ms, delta.content))
                    if (characters := characters + len(delta.content)) > MAX_REPLY_CHARACTERS:
                        raise too_large(f"{MAX_REPLY_CHARACTERS:,} characters")
                    for sentence, end in sentences.add(delta.content) if sentences else ():
                        log.mark("llm_sentence", at_ms, end, request)
                        await self._say(sentence, log, stages)
        text = "".join(piece for _, piece in pieces)
        self._count_tokens(llm, text + "".join(thoughts), calls, most, tokens, log)
        if text.strip():
            log.mark("llm_first_token", pieces[0][0], request=request)
            log.mark("llm_first_sentence", _first_sentence_at(text, pieces), request=request)
        elif not calls:
            spent = "; max_tokens went on reasoning" if finish_reason == "length" else ""
            raise Fault(Kind.EMPTY, f"the reply has no text{spent}")
        if finish_reason == "length":
            log.mark("llm_truncated", at_ms, request=request)
        for _ in calls:
            log.mark("tool_call", at_ms, request=request)
        log.mark("llm_done", at_ms, len(text) if text.strip() else 0, request)
        if (rest := sentences.rest() if sentences else text).strip():
            await self._say(rest, log, stages)
        return text, calls

    def _count_tokens(
        self, llm: Llm, text: str, calls: list[ToolCall], most: Tokens, stated: Tokens | None, log: TurnLog
    ) -> None:
        """What the request really used takes the place of the most that it could."""
        if stated is None or not (stated.prompt or stated.completion):
            written = text + "".join(call.name + call.arguments for call in calls)
            stated = Tokens(estimated_tokens(llm.preamble, *self._texts), estimated_tokens(written))
            log.usage_exact = False
        elif max(stated.prompt - most.prompt, stated.completion - most.completion) > MAX_UNASKED_TOKENS:
            # Booked as stated, one absurd figure would close the day for every suite.
            stated, log.usage_exact = most, False
        change = Tokens(stated.prompt - most.prompt, stated.completion - most.completion, stated.cached)
        log.usage = _with_tokens(log.usage, change)

    async def _say(self, text: str, log: TurnLog, stages: Stages) -> None:
        if self._pipeline.tts:
            stage, log.stage = log.stage, "tts"
            await stages.commit(replace(log.usage, tts_characters=log.usage.tts_characters + len(text)))
            stages.say(text)
            log.stage = stage


def _with_tokens(usage: Usage, more: Tokens) -> Usage:
    return replace(
        usage,
        llm_prompt_tokens=usage.llm_prompt_tokens + more.prompt,
        llm_completion_tokens=usage.llm_completion_tokens + more.completion,
        llm_cached_tokens=usage.llm_cached_tokens + more.cached,
    )


def _exchange(text: str, calls: list[ToolCall], answers: list[str]) -> list[ChatMessage]:
    if not calls:
        return [{"role": "assistant", "content": text}]
    asked = [
        {"id": call.id, "type": "function", "function": {"name": call.name, "arguments": call.arguments}}
        for call in calls
    ]
    return [
        {"role": "assistant", "content": text or None, "tool_calls": asked},
        *({"role": "tool", "tool_call_id": c.id, "content": a} for c, a in zip(calls, answers, strict=True)),
    ]


def _first_sentence_at(reply: str, pieces: Sequence[tuple[float, str]]) -> float:
    remaining = first_sentence_length(reply)
    for at_ms, text in pieces:
        remaining -= len(text)
        if remaining <= 0:
            return at_ms
    return pieces[-1][0]


def timed_out(stage: str | None, seconds: float) -> Fault:
    return Fault(Kind.TIMEOUT, f"the turn's {seconds:g} s ran out in the {stage} stage")


def no_audio() -> Fault:
    return Fault(Kind.EMPTY, "the reply has no audio")
