"""Prices as a suite states them."""

from datetime import date
from typing import Annotated, Self

from pydantic import BeforeValidator, Field, model_validator

from voice_eval_pipeline.fields import Amount, Section

Currency = Annotated[str, Field(pattern=r"^[A-Z]{3}$")]
Day = Annotated[date, BeforeValidator(lambda typed: typed[:10] if isinstance(typed, str) else typed)]


class ExchangeRate(Section):
    inr: float = Field(gt=0, description="Rupees for one unit of the currency.")
    retrieved_at: Day


class StagePrice(Section):
    """One stage's own price. The word `free` stands for a price of nothing."""

    currency: Currency = "INR"
    retrieved_at: Day | None = None
    source: str | None = None

    @classmethod
    def _amounts(cls) -> list[str]:
        return [name for name in cls.model_fields if name not in StagePrice.model_fields]

    @model_validator(mode="before")
    @classmethod
    def _free(cls, typed: object) -> object:
        return dict.fromkeys(cls._amounts(), 0) if typed == "free" else typed

    @model_validator(mode="after")
    def _dated(self) -> Self:
        if self.retrieved_at is None and any(getattr(self, name) for name in self._amounts()):
            raise ValueError("add retrieved_at, the date on which this price was read")
        return self


class SttPrice(StagePrice):
    per_hour: Amount


class LlmPrice(StagePrice):
    input_per_million_tokens: Amount
    cached_input_per_million_tokens: Amount | None = None
    output_per_million_tokens: Amount


class TtsPrice(StagePrice):
    per_10k_characters: Amount
