"""The limits that a run is gated on: absolute ones, and changes against a baseline."""

from collections.abc import Iterator
from typing import TYPE_CHECKING, Annotated, Any, Literal

from pydantic import Field, ValidatorFunctionWrapHandler, create_model, field_validator

from voice_eval_pipeline.fields import Amount, LanguageCode, Name, Ratio, Section, blank_is
from voice_eval_pipeline.metrics.figures import FIGURES, Figure

Direction = Literal["max", "min"]

# Version 1's gates, which every report lists first and in this order.
DEFAULT_LIMITS = {
    "max_normalized_wer": 0.25,
    "max_normalized_cer": 0.15,
    "min_configured_entity_recall": 0.95,
    "max_eos_to_first_audio_p95_ms": 2500.0,
    "min_success_rate": 0.99,
    "max_estimated_cost_inr": None,
}
FIGURE_BY_KEY = {
    f"{'min' if figure.higher_is_better else 'max'}_{figure.name}": figure for figure in FIGURES.values()
}


def _fields(defaults: dict[str, float | None]) -> dict[str, Any]:
    return {
        key: ((Ratio if figure.higher_is_better else Amount) | None, defaults.get(key))
        for key, figure in FIGURE_BY_KEY.items()
    }


if TYPE_CHECKING:
    Limits = Section
    _SuiteLimits = Section
else:
    Limits = create_model("Limits", __base__=Section, __doc__="A limit on any figure.", **_fields({}))
    _SuiteLimits = create_model("SuiteLimits", __base__=Section, **_fields(DEFAULT_LIMITS))


class Gates(_SuiteLimits):
    """Limits on the whole suite, on each language, and on chosen languages and tags. Null skips a gate."""

    each_language: Limits | None = None
    by_language: Annotated[dict[LanguageCode, Limits], blank_is({})] = {}
    by_tag: Annotated[dict[Name, Limits], blank_is({})] = {}

    @field_validator("by_language", mode="wrap")
    @classmethod
    def _each_once(cls, typed: Any, validate: ValidatorFunctionWrapHandler) -> Any:
        """`hi` and `hindi` become one key, which would drop a gate."""
        by_code = validate(typed)
        if len(by_code) < len(typed or ()):
            raise ValueError("names one language twice, in two spellings; keep one")
        return by_code


def stated(limits: Section | None) -> dict[str, float | None]:
    """The limits that the suite file itself sets, by key."""
    typed = limits.model_fields_set if limits else set()
    return {key: getattr(limits, key) for key in FIGURE_BY_KEY if key in typed}


def unpacked(limits: dict[str, float | None]) -> Iterator[tuple[Figure, Direction, float | None]]:
    for key, threshold in limits.items():
        figure = FIGURE_BY_KEY[key]
        yield figure, "min" if figure.higher_is_better else "max", threshold


class Regression(Section):
    """How much worse than the baseline a run may be. Null skips a gate."""

    max_normalized_wer_increase: Amount | None = 0.02
    max_eos_to_first_audio_p95_increase_ms: Amount | None = 250.0
    max_cost_increase_percent: Amount | None = 15.0
    max_success_rate_drop: Amount | None = 0.01
    max_speech_end_to_audible_p95_increase_ms: Amount | None = None
    gate_on: Literal["delta", "evidence"] = Field(
        "delta", description="With evidence, a change fails only when it is more than noise, in any language."
    )
