"""A pipeline's prices in rupees, and what a conversation will, may and did cost at them."""

import json
import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

from voice_eval_pipeline.agents.interface import Charges
from voice_eval_pipeline.agents.prices import billed_seconds, in_rupees, is_free, stt_rate
from voice_eval_pipeline.providers.prices import LlmPrice, StagePrice, TtsPrice
from voice_eval_pipeline.providers.sarvam_models import Pricing
from voice_eval_pipeline.providers.settings import Llm, StageSettings, Tts
from voice_eval_pipeline.records.result import Usage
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


@dataclass(frozen=True, slots=True)
class Rates:
    stt_inr_per_hour: float
    llm_input_inr_per_million_tokens: float
    llm_cached_input_inr_per_million_tokens: float
    llm_output_inr_per_million_tokens: float
    tts_inr_per_10k_characters: float
    listener_inr_per_hour: float

    def charges(self, usage: Usage) -> Charges:
        """The agent's own cost. Cached tokens are counted inside the prompt's, as OpenAI counts them."""
        cached = min(usage.llm_cached_tokens, usage.llm_prompt_tokens)
        prompt = (usage.llm_prompt_tokens - cached) * self.llm_input_inr_per_million_tokens
        return Charges(
            usage.audio_seconds * self.stt_inr_per_hour / 3600,
            (prompt + cached * self.llm_cached_input_inr_per_million_tokens) / 1e6,
            usage.llm_completion_tokens * self.llm_output_inr_per_million_tokens / 1e6,
            usage.tts_characters * self.tts_inr_per_10k_characters / 1e4,
            checking=usage.reply_audio_seconds * self.listener_inr_per_hour / 3600,
        )


def estimated_tokens(*texts: str) -> int:
    return math.ceil(len("\n".join(texts)) / CHARACTERS_PER_TOKEN)


def projected_usage(file: SuiteFile, pipeline: Pipeline, case: Case, seconds: Sequence[float]) -> Usage:
    """Each request also carries all that came before it, with every reply at max_tokens."""
    usage, llm, written = Usage(), pipeline.llm, 0
    asked = [llm.preamble, *(m.content for m in case.history), case.context] if llm else []
    for turn, length in zip(case.conversation, seconds, strict=True):
        usage.audio_seconds += billed_seconds(length) if turn.audio else 0
        characters = len(said := turn.text or turn.reference)
        if llm:
            asked.append(said)
            characters, requests = 0, _requests(pipeline, turn)
            for request in range(requests):
                asked += _results(turn) if request else ()
                usage.llm_prompt_tokens += estimated_tokens(*asked) + written
                written = usage.llm_completion_tokens = written + llm.max_tokens
                characters += min(MAX_PROJECTED_CHARACTERS, CHARACTERS_PER_TOKEN * llm.max_tokens)
        _add_speech(usage, characters, file, pipeline)
    return usage


def ceiling_usage(file: SuiteFile, pipeline: Pipeline, case: Case, seconds: Sequence[float]) -> Usage:
    """By the formulas that reserve each call, with every transcript and reply at its longest."""
    usage, llm = Usage(), pipeline.llm
    prompt = 0
    if llm:
        prompt = most_prompt_tokens(llm, case.history) + _bytes(case.context, "\n\n")
    for turn, length in zip(case.conversation, seconds, strict=True):
        usage.audio_seconds += billed_seconds(length) if turn.audio else 0
        characters = max(len(turn.text or turn.reference), math.ceil(length * MAX_CHARACTERS_PER_SECOND))
        if llm:
            prompt += MESSAGE_TOKENS + (_bytes(turn.text) or characters * MAX_BYTES_PER_CHARACTER)
            characters = 0
            for _ in range(_requests(pipeline, turn)):
                usage.llm_prompt_tokens += prompt
                usage.llm_completion_tokens += llm.max_tokens
                characters += MAX_CHARACTERS_PER_TOKEN * llm.max_tokens
                prompt += MESSAGE_TOKENS + llm.max_tokens + most_message_tokens("null", *_results(turn))
        _add_speech(usage, characters, file, pipeline)
    return usage


def most_prompt_tokens(llm: Llm, history: Iterable[Message]) -> int:
    """Of what every request of a conversation opens with."""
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
        usage.tts_characters += characters
        if file.suite.intelligibility:
            usage.reply_audio_seconds += billed_seconds(characters / SPOKEN_CHARACTERS_PER_SECOND)


def rates_for(file: SuiteFile, pipeline: Pipeline) -> Rates:
    pricing, check = file.suite.pricing, file.suite.intelligibility
    return Rates(
        stt_rate(pipeline.stt, pricing),
        *_llm_rates(pipeline.llm, pricing),
        _tts_rate(pipeline.tts, pricing),
        stt_rate(check.stt, pricing) if check else 0.0,
    )


def price_snapshot(file: SuiteFile) -> dict[str, Any]:
    """The suite's `pricing`, with the rates that the first variant is really charged at."""
    pricing, rates = file.suite.pricing, rates_for(file, file.pipeline)
    snapshot = pricing.model_dump(mode="json", exclude=None if pricing.exchange_rates else {"exchange_rates"})
    return {key: getattr(rates, key, value) for key, value in snapshot.items()}


def _own_price(stage: StageSettings, pricing: Pricing) -> StagePrice | None:
    """The stage's, or else its model's list price, unless the suite's `pricing` has set one for the stage."""
    overridden = any(name.startswith(stage.stage) for name in pricing.model_fields_set)
    return stage.price or (None if overridden else stage.facts.vendor.list_prices.get(stage.model))


def _llm_rates(llm: Llm | None, pricing: Pricing) -> tuple[float, float, float]:
    if llm and isinstance(price := _own_price(llm, pricing), LlmPrice):
        fresh, cached = price.input_per_million_tokens, price.cached_input_per_million_tokens
        unit = in_rupees(1, price.currency, pricing)
        return (
            unit * fresh,
            unit * (fresh if cached is None else cached),
            unit * price.output_per_million_tokens,
        )
    if llm and is_free(llm):
        return 0.0, 0.0, 0.0
    return (
        pricing.llm_input_inr_per_million_tokens,
        pricing.llm_cached_input_inr_per_million_tokens,
        pricing.llm_output_inr_per_million_tokens,
    )


def _tts_rate(tts: Tts | None, pricing: Pricing) -> float:
    if tts and isinstance(price := _own_price(tts, pricing), TtsPrice):
        return in_rupees(price.per_10k_characters, price.currency, pricing)
    return 0.0 if tts and is_free(tts) else pricing.tts_inr_per_10k_characters
