"""What a conversation through a pipeline is likely to use, and the most that it can."""

import json
import math
from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import Any

from voice_eval_pipeline.budget.usage import Rates, billed_seconds
from voice_eval_pipeline.callers.caller import Utterance
from voice_eval_pipeline.providers.sarvam import Pricing
from voice_eval_pipeline.providers.settings import Llm
from voice_eval_pipeline.records.turn import Usage
from voice_eval_pipeline.suite.case import Case, CaseTurn, Message
from voice_eval_pipeline.suite.file import SuiteFile
from voice_eval_pipeline.suite.pipeline import Pipeline

CHARACTERS_PER_TOKEN = 4
MAX_PROJECTED_CHARACTERS = 2500
# Slow speech, so that the length of a spoken reply is rarely underestimated.
SPOKEN_CHARACTERS_PER_SECOND = 10
METHOD = (
    "Every allowed attempt: STT seconds rounded up, LLM input at 4 characters a token, LLM output at "
    "max_tokens, and TTS at 4 characters for each of those tokens, up to 2500."
)

# For the ceiling. No tokeniser makes more than one token of a byte, and a chat template adds its own few.
TEMPLATE_TOKENS, MESSAGE_TOKENS = 96, 32
MAX_CHARACTERS_PER_TOKEN = 8
# Nobody speaks faster, and an Indic letter takes three bytes.
MAX_CHARACTERS_PER_SECOND, MAX_BYTES_PER_CHARACTER = 40, 3

# The unit whose rate each key of a suite's `pricing` gives.
_UNIT_BY_PRICE = {
    "stt_inr_per_hour": "audio_seconds",
    "llm_input_inr_per_million_tokens": "llm_prompt_tokens",
    "llm_cached_input_inr_per_million_tokens": "llm_cached_tokens",
    "llm_output_inr_per_million_tokens": "llm_completion_tokens",
    "tts_inr_per_10k_characters": "tts_characters",
}


def estimated_tokens(*texts: str) -> int:
    return math.ceil(len("\n".join(texts)) / CHARACTERS_PER_TOKEN)


def projected_usage(file: SuiteFile, pipeline: Pipeline, case: Case, turns: Sequence[Utterance]) -> Usage:
    """A generous estimate: each request carries all that came before it, and each reply is max_tokens."""
    usage, llm, written = defaultdict[str, int](int), pipeline.llm, 0
    asked = [llm.preamble, *(m.content for m in case.history), case.context] if llm else []
    for turn, length in ((each.stated, each.seconds) for each in turns):
        usage["audio_seconds"] += billed_seconds(length) if turn.audio else 0
        characters = len(said := turn.text or turn.reference)
        if llm:
            asked.append(said)
            characters, requests = 0, _requests(pipeline, turn)
            for request in range(requests):
                asked += _results(turn) if request else ()
                usage["llm_prompt_tokens"] += estimated_tokens(*asked) + written
                written = usage["llm_completion_tokens"] = written + llm.max_tokens
                characters += min(MAX_PROJECTED_CHARACTERS, CHARACTERS_PER_TOKEN * llm.max_tokens)
        _add_speech(usage, characters, file, pipeline)
    return usage


def ceiling_usage(file: SuiteFile, pipeline: Pipeline, case: Case, turns: Sequence[Utterance]) -> Usage:
    """The most that a conversation can use, with every transcript and reply at its longest."""
    usage, llm = defaultdict[str, int](int), pipeline.llm
    prompt = 0
    if llm:
        prompt = most_prompt_tokens(llm, case.history) + _bytes(case.context, "\n\n")
    for turn, length in ((each.stated, each.seconds) for each in turns):
        usage["audio_seconds"] += billed_seconds(length) if turn.audio else 0
        characters = max(len(turn.text or turn.reference), math.ceil(length * MAX_CHARACTERS_PER_SECOND))
        if llm:
            prompt += MESSAGE_TOKENS + (_bytes(turn.text) or characters * MAX_BYTES_PER_CHARACTER)
            characters = 0
            for _ in range(_requests(pipeline, turn)):
                usage["llm_prompt_tokens"] += prompt
                usage["llm_completion_tokens"] += llm.max_tokens
                characters += MAX_CHARACTERS_PER_TOKEN * llm.max_tokens
                prompt += MESSAGE_TOKENS + llm.max_tokens + most_message_tokens("null", *_results(turn))
        _add_speech(usage, characters, file, pipeline)
    return usage


def most_prompt_tokens(llm: Llm, history: Iterable[Message]) -> int:
    """The most tokens that the system prompt, the tools and the history can come to."""
    opening = TEMPLATE_TOKENS + _bytes(llm.preamble)
    return opening + most_message_tokens(*(message.content for message in history))


def most_message_tokens(*texts: str) -> int:
    return len(texts) * MESSAGE_TOKENS + _bytes(*texts)


def _bytes(*texts: str) -> int:
    return len("".join(texts).encode())


def _results(turn: CaseTurn) -> list[str]:
    return [json.dumps(result, ensure_ascii=False) for result in (turn.tool_results or {}).values()]


def _requests(pipeline: Pipeline, turn: CaseTurn) -> int:
    """Without a result to send back, a tool call ends the turn."""
    return 1 + pipeline.max_tool_rounds if turn.tool_results else 1


def _add_speech(usage: Usage, characters: int, file: SuiteFile, pipeline: Pipeline) -> None:
    if pipeline.tts:
        usage["tts_characters"] += characters
        if file.suite.intelligibility:
            usage["reply_audio_seconds"] += billed_seconds(characters / SPOKEN_CHARACTERS_PER_SECOND)


def price_snapshot(pricing: Pricing, rates: Rates) -> dict[str, Any]:
    """The suite's `pricing`, with the rates that are really charged in place of its own."""
    snapshot = pricing.model_dump(mode="json", exclude=None if pricing.exchange_rates else {"exchange_rates"})
    return snapshot | {key: rates[unit].inr for key, unit in _UNIT_BY_PRICE.items() if unit in rates}
