"""What is known of Sarvam's models before any call: prices, limits and the settings that each refuses."""

from collections.abc import Collection, Iterator
from datetime import date
from typing import Literal

from voice_eval_pipeline.fields import Amount, Section
from voice_eval_pipeline.languages import LANGUAGES
from voice_eval_pipeline.providers.prices import Currency, Day, ExchangeRate, LlmPrice, StagePrice, TtsPrice
from voice_eval_pipeline.providers.settings import StageSettings, Tts, Vendor

# Served under /v2. The list keeps changing, so a base_url that ends in /v2 sends any model there.
V2_FAMILIES = ("gemma", "glm", "deepseek")
_FAMILIES = ("stt", "saaras"), ("llm", "sarvam-"), ("tts", "bulbul")
VOICED = frozenset(code for code, language in LANGUAGES.items() if language.has_voice)


class Pricing(Section):
    """What Sarvam's stages cost, and the exchange rates for other providers' prices."""

    currency: Literal["INR"] = "INR"
    retrieved_at: Day = date(2026, 10, 22)
    source: str = "https://docs.sarvam.ai/api/getting-started/pricing"
    stt_inr_per_hour: Amount = 30.0
    llm_input_inr_per_million_tokens: Amount = 15.0
    llm_cached_input_inr_per_million_tokens: Amount = 5.0
    llm_output_inr_per_million_tokens: Amount = 60.0
    tts_inr_per_10k_characters: Amount = 30.0
    exchange_rates: dict[Currency, ExchangeRate] = {}


# The models that cost something else on that date.
LIST_PRICES: dict[str, StagePrice] = {
    "bulbul:v4-flash": TtsPrice.model_construct(per_10k_characters=20.0),
    **{
        model: LlmPrice.model_construct(
            input_per_million_tokens=fresh,
            cached_input_per_million_tokens=cached,
            output_per_million_tokens=output,
        )
        for model, fresh, cached, output in [
            ("gemma4", 35.0, 10.0, 90.0),
            ("glm5.3", 126.0, 20.0, 390.0),
            ("deepseekv4.1-flash", 25.0, 0.5, 105.0),
        ]
    },
}
# Retired models, and what replaces each.
SUCCESSORS = {
    "sarvam-30b": "sarvam-105b-conversations",
    "sarvam-30b-16k": "sarvam-105b-conversations",
    "sarvam-m": "sarvam-105b",
    "sarvam-105b-32k": "sarvam-105b",
    "saarika:v2.5": "saaras:v3",
    "bulbul:v2": "bulbul:v3",
}


def _refusals(stage: StageSettings, languages: Collection[str]) -> Iterator[str]:
    """Only what is known to be wrong. A model that is not known is the vendor's to judge."""
    model = stage.model
    if model in SUCCESSORS:
        yield f"the vendor has retired {model}; its successor is {SUCCESSORS[model]}"
    elif model.startswith(tuple(prefix for name, prefix in _FAMILIES if name != stage.stage)):
        yield f"{model} is not a model for the {stage.stage} stage"
    elif stage.stage == "stt" and model in ("saaras:v3", "saaras:v3-realtime"):
        if model.endswith("realtime") != (stage.provider == "sarvam-realtime"):
            yield f"the provider {stage.provider} does not serve {model}; use {stage.facts.default_model}"
    elif stage.stage == "llm":
        on_v2 = model.startswith(V2_FAMILIES) or (stage.endpoint or "").endswith("/v2")
        if on_v2 and model.endswith("-conversations"):
            yield f"{model} is not served under /v2; take that off the base_url"
        elif on_v2 and not (stage.price or model in LIST_PRICES or model.startswith("sarvam-")):
            yield f"the price of {model} is not known, so it is costed as sarvam-105b; give the stage a price"
    if isinstance(stage, Tts):
        # Each of v4-flash's speakers is named for a language and a style, as none of v3's is.
        if model == "bulbul:v4-flash" and "_" not in stage.speaker:
            yield f"{model} refuses the speaker {stage.speaker}; use one such as shubh_enhi_ads"
        if model == "bulbul:v4-flash" and (unspoken := sorted({"ml-IN", "od-IN"}.intersection(languages))):
            yield f"{model} has no voice for {' or '.join(unspoken)}; use bulbul:v3"
        if model == "bulbul:v3" and not (stage.speaker.isalpha() and stage.speaker.islower()):
            yield f"{model} refuses the speaker {stage.speaker}; use a name in lower case, such as shubh"
        for name, (least, most) in {"pace": (0.5, 2), "temperature": (0.01, 1)}.items():
            if not least <= getattr(stage, name) <= most:
                yield f"{model} refuses a {name} of {getattr(stage, name):g}; use {least} to {most}"


SARVAM = Vendor(
    "sarvam",
    "built in",
    "SARVAM_API_KEY",
    warnings=_refusals,
    voices=VOICED,
    # The Starter plan's limit on bulbul:v3, which is the tightest.
    turns_per_minute=30.0,
    socket_gap_seconds=0.3,
    list_prices=LIST_PRICES,
)
