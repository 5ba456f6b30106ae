"""What every kind of agent needs to price itself: rupees, transcription, and the age of a price."""

import math
from datetime import date

from voice_eval_pipeline.providers.sarvam_models import Pricing
from voice_eval_pipeline.providers.settings import StageSettings, Stt
from voice_eval_pipeline.suite.file import SuiteFile

STALE_AFTER_DAYS = 90


def billed_seconds(seconds: float) -> int:
    return max(1, math.ceil(round(seconds, 6)))


def in_rupees(amount: float, currency: str, pricing: Pricing) -> float:
    return amount if currency == "INR" else amount * pricing.exchange_rates[currency].inr


def stt_rate(stt: Stt, pricing: Pricing) -> float:
    if stt.price:
        return in_rupees(stt.price.per_hour, stt.price.currency, pricing)
    return 0.0 if is_free(stt) else pricing.stt_inr_per_hour


def stale_prices(file: SuiteFile, today: date) -> list[str]:
    pricing = file.suite.pricing
    dated = [
        (f"the {name} exchange rate", rate.retrieved_at) for name, rate in pricing.exchange_rates.items()
    ]
    for stage in file.stages:
        if stage.price and stage.price.retrieved_at:
            dated.append((f"the price of {stage.model}", stage.price.retrieved_at))
        elif not stage.price and not is_free(stage):
            dated.append(("the price snapshot", pricing.retrieved_at))
    prices = (agent.price for agent in file.agents.values())
    dated += (("the agent's price", price.retrieved_at) for price in prices if price.retrieved_at)
    return [
        f"{name} of {day} is over {STALE_AFTER_DAYS} days old; check it and update its retrieved_at"
        for name, day in dict.fromkeys(dated)
        if (today - day).days > STALE_AFTER_DAYS
    ]


def is_free(stage: StageSettings) -> bool:
    return stage.facts.vendor.prices == "free"
