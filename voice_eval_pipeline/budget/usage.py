"""What is paid for: units by name, the rupee rate of each, and a meter that counts them."""

import math
from collections import defaultdict
from collections.abc import Awaitable, Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from datetime import date
from typing import NamedTuple

from voice_eval_pipeline.faults import Fault
from voice_eval_pipeline.providers.sarvam import Pricing
from voice_eval_pipeline.providers.settings import StageSettings
from voice_eval_pipeline.providers.stages import LlmPrice, StagePrice, SttPrice, TtsPrice
from voice_eval_pipeline.records.turn import Usage

STALE_AFTER_DAYS = 90
# How the benchmark's own units are named. They are spent from the budget, but are not the agent's cost.
OWN_UNITS = ("reply_audio_seconds", "caller_")


class Rate(NamedTuple):
    """So many rupees for so many units."""

    inr: float
    per: int = 1


# By unit. A unit without a rate is free.
Rates = Mapping[str, Rate]


class Meter:
    """Counts a request at its worst before it is sent, until its reply says what it really used."""

    def __init__(self, cover: Callable[[], Awaitable[None]] | None = None) -> None:
        self.usage: Usage = defaultdict(int)
        self._cover = cover

    async def commit(self, **units: int) -> None:
        """Counts a request that is about to be sent. Raises a Fault if the budget cannot cover it."""
        self.add(**units)
        try:
            if self._cover:
                await self._cover()
        except BaseException:
            self._take_back(units)
            raise

    def add(self, **units: int) -> None:
        for unit, count in units.items():
            self.usage[unit] += count

    @contextmanager
    def free_if_unserved(self, **units: int) -> Iterator[None]:
        """Takes back the units of a request that never reached the vendor, or that it turned away."""
        try:
            yield
        except Fault as fault:
            if not fault.may_be_billed:
                self._take_back(units)
            raise

    def _take_back(self, units: Usage) -> None:
        self.add(**{unit: -count for unit, count in units.items()})


def charges(usage: Usage, rates: Rates) -> defaultdict[str, float]:
    """Rupees by unit. Cached tokens are counted inside the prompt's, as OpenAI counts them."""
    if cached := usage.get("llm_cached_tokens"):
        cached = min(cached, prompt := usage.get("llm_prompt_tokens", 0))
        usage = usage | {"llm_prompt_tokens": prompt - cached, "llm_cached_tokens": cached}
    found = defaultdict[str, float](float)
    for unit, count in usage.items():
        if rate := rates.get(unit):
            found[unit] = count * rate.inr / rate.per
    return found


def billed_seconds(seconds: float) -> int:
    return max(1, math.ceil(round(seconds, 6)))


def in_rupees(amount: float, currency: str, pricing: Pricing) -> float:
    return amount if currency == "INR" else amount * pricing.exchange_rates[currency].inr


def stage_rates(stage: StageSettings, pricing: Pricing) -> dict[str, Rate]:
    """At the stage's own price, or else the one in the suite's `pricing`, or else its model's list price."""
    price, pricing = stage.price, pricing.for_model(stage.model)
    rupees = in_rupees(1, price.currency, pricing) if price else float(not _is_free(stage))
    if stage.stage == "stt":
        per_hour = price.per_hour if isinstance(price, SttPrice) else pricing.stt_inr_per_hour
        return {"audio_seconds": Rate(rupees * per_hour, 3600)}
    if stage.stage == "tts":
        per_10k = (
            price.per_10k_characters if isinstance(price, TtsPrice) else pricing.tts_inr_per_10k_characters
        )
        return {"tts_characters": Rate(rupees * per_10k, 10_000)}
    if isinstance(price, LlmPrice):
        fresh, cached = price.input_per_million_tokens, price.cached_input_per_million_tokens
        prices = fresh, fresh if cached is None else cached, price.output_per_million_tokens
    else:
        prices = (
            pricing.llm_input_inr_per_million_tokens,
            pricing.llm_cached_input_inr_per_million_tokens,
            pricing.llm_output_inr_per_million_tokens,
        )
    units = "llm_prompt_tokens", "llm_cached_tokens", "llm_completion_tokens"
    return {unit: Rate(rupees * each, 1_000_000) for unit, each in zip(units, prices, strict=True)}


def stale_prices(
    pricing: Pricing, stages: Iterable[StageSettings], agents: Iterable[StagePrice], today: date
) -> list[str]:
    """A warning for each price and exchange rate that is too old to be trusted."""
    dated = [
        (f"the {name} exchange rate", rate.retrieved_at) for name, rate in pricing.exchange_rates.items()
    ]
    for stage in stages:
        if stage.price and stage.price.retrieved_at:
            dated.append((f"the price of {stage.model}", stage.price.retrieved_at))
        elif not stage.price and not _is_free(stage):
            dated.append(("the price snapshot", pricing.retrieved_at))
    dated += (("the agent's price", price.retrieved_at) for price in agents if price.retrieved_at)
    return [
        f"{name} of {day} is over {STALE_AFTER_DAYS} days old; check it and update its retrieved_at"
        for name, day in dict.fromkeys(dated)
        if (today - day).days > STALE_AFTER_DAYS
    ]


def _is_free(stage: StageSettings) -> bool:
    return stage.facts.vendor.prices == "free"
