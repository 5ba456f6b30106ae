"""A conversation through a pipeline. Live runs and replays both run this, so they cannot disagree."""

import json
import re
from collections.abc import AsyncGenerator, Iterator, Sequence
from contextlib import aclosing
from typing import Protocol

from voice_eval_pipeline.agents.attempt import Attempt, TurnLog
from voice_eval_pipeline.agents.pipeline.pricing import (
    MESSAGE_TOKENS,
    estimated_tokens,
    most_message_tokens,
    most_prompt_tokens,
)
from voice_eval_pipeline.faults import Fault, Kind, too_large
from voice_eval_pipeline.providers.chat import billed_tokens
from voice_eval_pipeline.providers.protocols import ChatDelta, ChatMessage, Tokens
from voice_eval_pipeline.providers.settings import Llm
from voice_eval_pipeline.records.turn import ToolCall
from voice_eval_pipeline.suite.pipeline import Pipeline

MAX_REPLY_CHARACTERS = 100_000
# A full stop counts only before a space, and not after an initial or a short title, as in "Rs. 7.5".
# A word's start is spelt out, because to \b every Indic vowel sign ends a word.
_ABBREVIATIONS = (r"\w", "Rs|Mr|Ms|Dr|रु|रू|डॉ|ரூ|రూ|ರೂ|രൂ|રૂ|ਰੁ", "Mrs")
_NOT_ABBREVIATED = "".join(rf"(?<!(?<![^\s.(])(?:{words}))" for words in _ABBREVIATIONS)
_SENTENCE_END = re.compile(rf"[।॥?!۔؟᱾꯫]|{_NOT_ABBREVIATED}\.(?=\s)|(?<=\S)\n")
_CLOSING_MARKS = re.compile(r"[।॥?!۔؟.\"'”’)]*")
_WORD = re.compile(r"\w")


def first_sentence_length(reply: str) -> int:
    """The characters in the reply's first sentence. A reply without a sentence mark is one sentence."""
    mark = _SENTENCE_END.search(reply)
    return mark.end() if mark else len(reply)


class Sentences:
    """Cuts a streamed reply into sentences. One without a word joins the next, since a voice refuses it."""

    def __init__(self) -> None:
        self._text, self._given = "", 0

    def add(self, piece: str) -> Iterator[tuple[str, int]]:
        """Each sentence that is now known to be whole, and where it ends in the reply."""
        # A full stop at the very end was waiting for what follows it.
        searched = max(self._given, len(self._text) - 1)
        self._text += piece
        while mark := _SENTENCE_END.search(self._text, searched):
            closing = _CLOSING_MARKS.match(self._text, mark.end())
            searched = closing.end() if closing else mark.end()
            if _WORD.search(sentence := self._text[self._given : searched]):
                self._given = searched
                yield sentence.strip(), searched

    def rest(self) -> str:
        rest = self._text[self._given :].strip()
        return rest if _WORD.search(rest) or not self._given else ""


class Stages(Protocol):
    """The three stages as one turn meets them: real clients on a clock, or a fixture without one."""

    async def commit(self, **units: int) -> None:
        """Counts the next request, once the reservation covers it."""

    async def listen(self) -> None:
        """Recognises the caller's speech, and returns once it is over."""

    def chat(
        self, messages: Sequence[ChatMessage], request: int, most: Tokens
    ) -> AsyncGenerator[tuple[float, ChatDelta], None]:
        """Each delta, after its time of arrival. `most` is what has been counted for the request."""

    def say(self, text: str) -> None:
        """Sends a piece of the reply to be spoken after the earlier ones, and does not wait for it."""

    async def finish_speaking(self) -> None: ...


class Dialogue:
    """Takes each of a conversation's turns through the stages, and keeps what the LLM has been told."""

    def __init__(self, attempt: Attempt, pipeline: Pipeline) -> None:
        self._pipeline = pipeline
        history, self._context = attempt.job.case.history, attempt.job.case.context
        self._messages: list[ChatMessage] = [message.model_dump() for message in history]
        # What the LLM has been sent, for when it does not count its tokens itself.
        self._texts = [message.content for message in history] + [self._context]
        # The most that the next request's prompt can come to.
        self._prompt_tokens = most_prompt_tokens(pipeline.llm, history) if pipeline.llm else 0

    async def take_turn(self, log: TurnLog, stages: Stages) -> None:
        if log.said.stated.audio:
            log.stage = "stt"
            await stages.listen()
        said = log.said.stated.text or log.spoken.transcript
        if not said:
            return
        if llm := self._pipeline.llm:
            log.stage = "llm"
            await self._answer(said, llm, log, stages)
        else:
            await self._say(said, log, stages)
        if log.usage.get("tts_characters"):
            log.stage = "tts"
            await stages.finish_speaking()

    async def _answer(self, said: str, llm: Llm, log: TurnLog, stages: Stages) -> None:
        context, self._context = self._context, ""
        message = f"{context}\n\n{said}" if context else said
        self._messages.append({"role": "user", "content": message})
        self._prompt_tokens += most_message_tokens(message)
        self._texts.append(said)
        results, texts = log.said.stated.tool_results or {}, []
        for request in range(self._pipeline.max_tool_rounds + 1):
            pieces: list[tuple[float, str]] = []
            try:
                text, calls, repeated = await self._ask(llm, request, pieces, log, stages)
            except BaseException:
                # What was said before a fault or a time-out is still held to `never_says`.
                texts.append("".join(piece for _, piece in pieces))
                log.spoken.response = " ".join(filter(str.strip, texts)) or log.spoken.response
                raise
            texts.append(text)
            log.spoken.response = " ".join(filter(str.strip, texts))
            log.spoken.tool_calls += calls
            if calls and {call.name for call in calls} - {tool.name for tool in llm.tools or ()}:
                log.mark("tool_not_offered", max(event.at_ms for event in log.events))
            # Servers refuse a history with an unanswered call, so one without a result is answered null.
            answers = [json.dumps(results.get(call.name), ensure_ascii=False) for call in calls]
            self._messages += _exchange(text, calls, repeated, answers)
            self._texts += text, *answers
            self._prompt_tokens += MESSAGE_TOKENS + llm.max_tokens + most_message_tokens(*answers)
            if not calls or any(call.name not in results for call in calls):
                return
        log.mark("tool_limit", max(event.at_ms for event in log.events))

    async def _ask(
        self, llm: Llm, request: int, pieces: list[tuple[float, str]], log: TurnLog, stages: Stages
    ) -> tuple[str, list[ToolCall], list[ChatMessage]]:
        """The reply's text, its tool calls, and those calls as the next request must repeat them.

        Each piece of the text is added to `pieces` as it arrives, after its time.
        """
        most = Tokens(self._prompt_tokens, llm.max_tokens)
        await stages.commit(llm_prompt_tokens=most.prompt, llm_completion_tokens=most.completion)
        sentences = Sentences() if self._pipeline.overlap and self._pipeline.tts else None
        calls: list[ToolCall] = []
        repeated: list[ChatMessage] = []
        thoughts: list[str] = []
        at_ms, characters, finish_reason, tokens = 0.0, 0, None, None
        async with aclosing(stages.chat(self._messages, request, most)) as deltas:
            async for at_ms, delta in deltas:
                finish_reason, tokens = delta.finish_reason or finish_reason, delta.tokens or tokens
                calls += delta.tool_calls
                repeated += delta.repeated_calls
                thoughts.append(delta.reasoning)
                if delta.content:
                    if (characters := characters + len(delta.content)) > MAX_REPLY_CHARACTERS:
                        raise too_large(f"{MAX_REPLY_CHARACTERS:,} characters")
                    pieces.append((at_ms, delta.content))
                    for sentence, end in sentences.add(delta.content) if sentences else ():
                        log.mark("llm_sentence", at_ms, end, request)
                        await self._say(sentence, log, stages)
        text = "".join([piece for _, piece in pieces])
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
        return text, calls, repeated

    def _count_tokens(
        self, llm: Llm, text: str, calls: list[ToolCall], most: Tokens, stated: Tokens | None, log: TurnLog
    ) -> None:
        """Replaces the most that the request could have used with what it did use."""
        written = text + "".join([call.name + call.arguments for call in calls])
        estimate = Tokens(estimated_tokens(llm.preamble, *self._texts), estimated_tokens(written))
        booked = billed_tokens(stated, most, estimate)
        log.usage_exact &= booked is stated
        log.add(
            llm_prompt_tokens=booked.prompt - most.prompt,
            llm_completion_tokens=booked.completion - most.completion,
            llm_cached_tokens=booked.cached,
        )

    async def _say(self, text: str, log: TurnLog, stages: Stages) -> None:
        if self._pipeline.tts:
            stage, log.stage = log.stage, "tts"
            await stages.commit(tts_characters=len(text))
            stages.say(text)
            log.stage = stage


def _exchange(
    text: str, calls: list[ToolCall], repeated: list[ChatMessage], answers: list[str]
) -> list[ChatMessage]:
    if not calls:
        return [{"role": "assistant", "content": text}]
    return [
        {"role": "assistant", "content": text or None, "tool_calls": repeated},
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
