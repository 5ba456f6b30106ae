"""The limits that a run is gated on: absolute ones, and changes against a baseline."""

from collections.abc import Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Annotated, Any, Literal, Self, TypeAlias

from pydantic import (
    Field,
    ValidatorFunctionWrapHandler,
    create_model,
    field_serializer,
    field_validator,
    model_validator,
)

from voice_eval_pipeline.fields import Amount, LanguageCode, Name, Public, Ratio, Section, Unsent, blank_is
from voice_eval_pipeline.metrics.figures import FIGURES
from voice_eval_pipeline.metrics.metric import Figure
from voice_eval_pipeline.records.report import Scope
from voice_eval_pipeline.suite.case import Case

_Limit: TypeAlias = Public[Amount | None]
_Floor: TypeAlias = Public[Ratio | None]

FIGURE_BY_KEY = {
    f"{'min' if figure.higher_is_better else 'max'}_{figure.name}": figure for figure in FIGURES.values()
}
DEFAULT_LIMITS = {
    key: figure.metric.gate
    for key, figure in FIGURE_BY_KEY.items()
    if figure.is_main and figure.metric.gate is not None
} | {"max_estimated_cost_inr": None}
# Every report lists these first and in this order, even where they are skipped.
VERSION_1_GATES = (
    "max_normalized_wer",
    "max_normalized_cer",
    "min_configured_entity_recall",
    "max_eos_to_first_audio_p95_ms",
    "min_success_rate",
    "max_estimated_cost_inr",
)
# Likewise in every comparison.
DEFAULT_REGRESSION_LIMITS = {
    "max_normalized_wer_increase": 0.02,
    "max_eos_to_first_audio_p95_increase_ms": 250.0,
    "max_cost_increase_percent": 15.0,
    "max_success_rate_drop": 0.01,
}
COST_LIMIT = "max_cost_increase_percent"
# The default where the rows have no EOS to first audio, as in a call.
WAIT_LIMIT = "max_speech_end_to_audible_p95_increase_ms", 250.0
# Reports have always held that key, as null when it is not stated. So a waiver takes the other spelling.
_WAIT_WAIVER = "max_speech_end_to_audible_p95_ms_increase"


def _regression_keys(figure: Figure) -> set[str]:
    """A unit may also go last: `max_endpointing_p95_ms_increase` is `max_endpointing_p95_increase_ms`."""
    change, stem = "drop" if figure.higher_is_better else "increase", figure.name.removesuffix("_ms")
    return {f"max_{figure.name}_{change}", f"max_{stem}_{change}{figure.name.removeprefix(stem)}"}


FIGURE_BY_REGRESSION_KEY = {
    key: figure for figure in FIGURES.values() for key in sorted(_regression_keys(figure))
} | {COST_LIMIT: FIGURES["estimated_cost_inr"]}


def _fields(defaults: dict[str, float | None]) -> dict[str, Any]:
    return {
        key: (_Floor if figure.higher_is_better else _Limit, defaults.get(key))
        for key, figure in FIGURE_BY_KEY.items()
    }


if TYPE_CHECKING:
    Limits = Section
    _SuiteLimits = Section
    _RegressionLimits = Section
else:
    Limits = create_model("Limits", __base__=Section, __doc__="A limit on any figure.", **_fields({}))
    _SuiteLimits = create_model("SuiteLimits", __base__=Section, **_fields(DEFAULT_LIMITS))
    _RegressionLimits = create_model(
        "RegressionLimits",
        __base__=Section,
        **{key: (_Limit, DEFAULT_REGRESSION_LIMITS.get(key)) for key in FIGURE_BY_REGRESSION_KEY},
    )


class Gates(_SuiteLimits):
    """Limits on the whole suite, on each language, and on chosen languages and tags. Null skips a gate."""

    each_language: Limits | None = None
    by_language: Annotated[dict[LanguageCode, Limits], blank_is({})] = {}
    by_tag: Annotated[dict[Name, Limits], blank_is({})] = {}

    @field_validator("by_language", mode="wrap")
    @classmethod
    def _each_once(cls, typed: Any, validate: ValidatorFunctionWrapHandler) -> Any:
        """Refuses `hi` beside `hindi`: they become one key, which would drop a gate."""
        by_code = validate(typed)
        if len(by_code) < len(typed or ()):
            raise ValueError("names one language twice, in two spellings; keep one")
        return by_code


class Gating(Section):
    """The keys by which a variant or a line condition has gates of its own, or none."""

    gates: Unsent[Gates | None] = Field(None, description="Laid over the suite's gates.")
    gated: Unsent[Public[bool]] = Field(True, description="False for one that is only being explored.")

    @field_serializer("gates")
    def _as_typed(self, gates: Gates | None) -> dict[str, Any] | None:
        return gates.model_dump(exclude_unset=True) if gates else None

    @model_validator(mode="after")
    def _coherent_gating(self) -> Self:
        if self.gates and not self.gated:
            raise ValueError("has gates and gated: false, which would switch them off; remove one")
        return self


def gate_problems(
    gates: Gates, variants: Mapping[str, Gating], lines: Mapping[str, Gating], cases: Sequence[Case]
) -> Iterator[str]:
    """The gates that no row could ever put to the test."""
    sections: dict[str, Gates | None] = {"gates": gates}
    for key, listed in (("variants", variants), ("conditions", lines)):
        sections |= {f"{key}.{name}.gates": each.gates for name, each in listed.items()}
        if not any(each.gated for each in listed.values()):
            yield f"{key}: all have gated: false, so no run could fail; gate at least one"
    for place, section in sections.items():
        for language in sorted(section.by_language.keys() - {c.language for c in cases}) if section else ():
            yield f"{place}.by_language.{language}: no case is in this language; add one or remove the gate"
        for tag in sorted(section.by_tag.keys() - {t for c in cases for t in c.tags}) if section else ():
            yield f"{place}.by_tag.{tag}: no case has this tag; add one or remove the gate"


def stated(limits: Section | None) -> dict[str, float | None]:
    """The limits that the suite file itself sets, by key."""
    typed = limits.model_fields_set if limits else set()
    return {key: getattr(limits, key) for key in FIGURE_BY_KEY if key in typed}


def stated_for(scope: Scope, sections: Sequence[Gates]) -> dict[str, float | None]:
    """One cohort's stated limits. A later section wins, and a language's own limit beats `each_language`."""
    parts: list[Section | None] = list(sections)
    if scope.language:
        parts = [each.each_language for each in sections]
        parts += (each.by_language.get(scope.language) for each in sections)
    elif scope.tag:
        parts = [each.by_tag.get(scope.tag) for each in sections]
    return {key: limit for part in parts for key, limit in stated(part).items()}


class Regression(_RegressionLimits):
    """How much worse than the baseline a run may be, on any figure. Null lets a figure get worse."""

    gate_on: Public[Literal["delta", "evidence"]] = Field(
        "delta", description="With evidence, a change fails only when it is more than noise, in any language."
    )

    @model_validator(mode="before")
    @classmethod
    def _one_spelling(cls, typed: Any) -> Any:
        """Respells `_ms_increase` as `_increase_ms`, so that either spelling replaces the default limit."""
        if not isinstance(typed, dict):
            return typed
        respelt = {
            key.replace("_ms_increase", "_increase_ms") if key in FIGURE_BY_REGRESSION_KEY else key: limit
            for key, limit in typed.items()
        }
        if len(respelt) < len(typed):
            raise ValueError("gives one limit twice, ending in _ms_increase and in _increase_ms; keep one")
        return respelt

    @property
    def limits(self) -> dict[str, float | None]:
        """By key: version 1's four, and then each other that is stated. None waives a figure."""
        typed = filter(self.model_fields_set.__contains__, FIGURE_BY_REGRESSION_KEY)
        return {key: getattr(self, key) for key in (*DEFAULT_REGRESSION_LIMITS, *typed)}

    def config(self) -> dict[str, Any]:
        """This section as a report's `config` shows it."""
        waiver = {_WAIT_WAIVER: None} if self.limits.get(WAIT_LIMIT[0], 0) is None else {}
        return {WAIT_LIMIT[0]: None} | self.limits | waiver | {"gate_on": self.gate_on}

    @classmethod
    def from_config(cls, config: Mapping[str, Any]) -> Self:
        typed = {key: config[key] for key in cls.model_fields if key in config}
        if typed.get(WAIT_LIMIT[0], 0) is None:
            del typed[WAIT_LIMIT[0]]
        return cls.model_validate(typed)
