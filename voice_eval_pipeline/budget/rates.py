"""A pipeline's prices in rupees, and what a given usage costs at them."""

from dataclasses import dataclass
from datetime import date
from typing import Any, NamedTuple

from voice_eval_pipeline.providers.prices import TTS_INR_PER_10K_CHARACTERS, Pricing
from voice_eval_pipeline.providers.settings import Llm, StageSettings, Stt, Tts
from voice_eval_pipeline.records.result import Usage
from voice_eval_pipeline.suite.file import SuiteFile
from voice_eval_pipeline.suite.pipeline import Pipeline

STALE_AFTER_DAYS = 90


class Charges(NamedTuple):
    stt: float
    llm_input: float
    llm_output: float
    tts: float

    @property
    def total(self) -> float:
        return sum(self)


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
        )

    def listening(self, usage: Usage) -> float:
        """Checking the spoken reply is the benchmark's cost, not the agent's."""
        return usage.reply_audio_seconds * self.listener_inr_per_hour / 3600

    def spend(self, usage: Usage) -> float:
        return self.charges(usage).total + self.listening(usage)


def rates_for(file: SuiteFile, pipeline: Pipeline) -> Rates:
    pricing, check = file.suite.pricing, file.suite.intelligibility
    return Rates(
        _stt_rate(pipeline.stt, pricing),
        *_llm_rates(pipeline.llm, pricing),
        _tts_rate(pipeline.tts, pricing),
        _stt_rate(check.stt, pricing) if check else 0.0,
    )


def price_snapshot(file: SuiteFile) -> dict[str, Any]:
    """The suite's `pricing`, with the rates that the first variant is really charged at."""
    pricing, rates = file.suite.pricing, rates_for(file, file.pipeline)
    snapshot = pricing.model_dump(mode="json", exclude=None if pricing.exchange_rates else {"exchange_rates"})
    return {key: getattr(rates, key, value) for key, value in snapshot.items()}


def stale_prices(file: SuiteFile, today: date) -> list[str]:
    pricing = file.suite.pricing
    dated = [
        (f"the {name} exchange rate", rate.retrieved_at) for name, rate in pricing.exchange_rates.items()
    ]
    for stage in file.stages:
        if stage.price and stage.price.retrieved_at:
            dated.append((f"the price of {stage.model}", stage.price.retrieved_at))
        elif not stage.price and not _is_free(stage):
            dated.append(("the price snapshot", pricing.retrieved_at))
    return [
        f"{name} of {day} is over {STALE_AFTER_DAYS} days old; check it and update its retrieved_at"
        for name, day in dict.fromkeys(dated)
        if (today - day).days > STALE_AFTER_DAYS
    ]


def _is_free(stage: StageSettings) -> bool:
    return stage.facts.vendor.prices == "free"


def _inr(amount: float, currency: str, pricing: Pricing) -> float:
    return amount if currency == "INR" else amount * pricing.exchange_rates[currency].inr


def _stt_rate(stt: Stt, pricing: Pricing) -> float:
    if stt.price:
        return _inr(stt.price.per_hour, stt.price.currency, pricing)
    return 0.0 if _is_free(stt) else pricing.stt_inr_per_hour


def _llm_rates(llm: Llm | None, pricing: Pricing) -> tuple[float, float, float]:
    if llm and (price := llm.price):
        fresh, cached = price.input_per_million_tokens, price.cached_input_per_million_tokens
        unit = _inr(1, price.currency, pricing)
        return (
            unit * fresh,
            unit * (fresh if cached is None else cached),
            unit * price.output_per_million_tokens,
        )
    if llm and _is_free(llm):
        return 0.0, 0.0, 0.0
    return (
        pricing.llm_input_inr_per_million_tokens,
        pricing.llm_cached_input_inr_per_million_tokens,
        pricing.llm_output_inr_per_million_tokens,
    )


def _tts_rate(tts: Tts | None, pricing: Pricing) -> float:
    if tts and tts.price:
        return _inr(tts.price.per_10k_characters, tts.price.currency, pricing)
    if tts and _is_free(tts):
        return 0.0
    if tts and "tts_inr_per_10k_characters" not in pricing.model_fields_set:
        return TTS_INR_PER_10K_CHARACTERS.get(tts.model, pricing.tts_inr_per_10k_characters)
    return pricing.tts_inr_per_10k_characters
