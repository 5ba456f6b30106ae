"""The suite's `scoring` section: what else counts as the same word."""

from functools import cached_property
from pathlib import Path
from typing import Annotated, Any

from pydantic import AfterValidator, Field

from voice_eval_pipeline.errors import InvalidInput
from voice_eval_pipeline.fields import Private, Public, Section, blank_is
from voice_eval_pipeline.scoring.equivalents import Equivalents
from voice_eval_pipeline.suite.expectations import Spelling
from voice_eval_pipeline.suite.yaml_reader import read_yaml, validated

MAX_TERMS = 10_000


def _has_two_forms(forms: tuple[str, ...]) -> tuple[str, ...]:
    if len(forms) < 2:
        raise ValueError("must list at least two ways to write one term, such as [Paytm, पेटीएम]")
    if not all(any(map(str.isalnum, form)) for form in forms):
        raise ValueError("has a form without a letter or a digit; punctuation is never scored")
    return forms


Term = Annotated[tuple[Spelling, ...], AfterValidator(_has_two_forms)]


class Scoring(Section):
    """Nothing here is sent to a vendor, so a change needs no new measurement."""

    loanwords: Public[bool] = Field(True, description="Whether an English word counts in either script.")
    glossary: Private[Annotated[tuple[Term, ...], blank_is(())]] = Field(
        (), max_length=MAX_TERMS, description="Each item lists the ways to write one term."
    )

    @cached_property
    def equivalents(self) -> Equivalents:
        """The same whatever the order of the glossary."""
        return Equivalents(
            self.loanwords, tuple(sorted({tuple(sorted(set(term))) for term in self.glossary}))
        )

    def config(self) -> dict[str, Any]:
        """For a report. Defaults are left out."""
        terms = [{"value": term[0], "aliases": list(term[1:])} for term in self.equivalents.glossary]
        section: dict[str, Any] = {} if self.loanwords else {"loanwords": False}
        if terms:
            section["glossary"] = terms
        return {"scoring": section} if section else {}


def configured_equivalents(config: dict[str, Any]) -> Equivalents:
    """From a report's `config`, whose glossary is there only if the report includes text."""
    section = config.get("scoring") or {}
    terms = (term for term in section.get("glossary", ()) if "value" in term)
    return Equivalents(
        section.get("loanwords", True), tuple((term["value"], *term["aliases"]) for term in terms)
    )


def checked_scoring(typed: Any, source: object) -> Scoring:
    return validated(Scoring, typed, source, "scoring")


def read_scoring(path: Path) -> Scoring:
    """From a suite, or from a YAML file that has only this section."""
    document, duplicates = read_yaml(path)
    if duplicates or not isinstance(document, dict) or "scoring" not in document:
        raise InvalidInput(path, duplicates or "has no scoring section; add one, with loanwords or glossary")
    return checked_scoring(document["scoring"] or {}, path)
