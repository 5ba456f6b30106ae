"""The rows of a table, as the judge needs them."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import TypeVar

from voice_eval_pipeline.errors import InvalidInput
from voice_eval_pipeline.languages import UNKNOWN, resolve_language
from voice_eval_pipeline.tables.grid import MissingColumns, column_key
from voice_eval_pipeline.tables.table import Table, read_table

# The reference and the hypothesis, as llm-intent-entity.jsonl and llm-wer.jsonl name them.
USUAL_COLUMNS = (("ground_truth", "asr_output"), ("transcription", "prediction"))
_LANGUAGE_NAME = re.compile(r"[a-z][a-z_-]{1,19}")

Score = TypeVar("Score")


@dataclass(frozen=True, slots=True)
class Columns:
    """None stands for the usual name. A column that is named must exist."""

    reference: str | None = None
    hypothesis: str | None = None
    language: str | None = None
    context: str | None = None
    label: str | None = None


@dataclass(frozen=True, slots=True)
class Sample:
    line: int
    reference: str
    hypothesis: str
    # The cohort: a code such as hi-IN, or the name of a language that this project does not know.
    language: str
    # The code to normalise under.
    known_language: str
    context: str
    label: str


@dataclass(frozen=True, slots=True)
class Dataset:
    path: Path
    table: Table
    samples: list[Sample]
    warnings: list[str]

    def by_language(self, scores: Iterable[Score]) -> dict[str, list[Score]]:
        """Split one score per sample into cohorts."""
        cohorts = defaultdict(list)
        for sample, score in zip(self.samples, scores, strict=True):
            cohorts[sample.language].append(score)
        return dict(sorted(cohorts.items()))


def read_dataset(path: Path, columns: Columns) -> Dataset:
    table, reference, hypothesis = _read_under_any_name(path, columns)
    if column_key(reference) == column_key(hypothesis):
        raise InvalidInput(path, f"the column {reference} cannot be both the reference and the hypothesis")
    samples, problems = [], []
    for row in table.rows:
        try:
            language, known_language = _language(row.get(columns.language or "language"))
        except ValueError as error:
            problems.append(f"line {row.line}: {error}")
            continue
        said, heard, context = (
            _plain(row.get(name)) for name in (reference, hypothesis, columns.context or "context")
        )
        label = row.get(columns.label).strip() if columns.label else ""
        samples.append(Sample(row.line, said, heard, language, known_language, context, label))
    if problems:
        raise InvalidInput(path, problems)
    foreign = sorted({sample.language for sample in samples if sample.language != sample.known_language})
    warnings = [
        f"{name} is not a supported language, so it gets only the general normalisation" for name in foreign
    ]
    return Dataset(path, table, samples, warnings)


def _read_under_any_name(path: Path, columns: Columns) -> tuple[Table, str, str]:
    named: Sequence[str] = [name for name in (columns.language, columns.context, columns.label) if name]
    errors = []
    for reference, hypothesis in USUAL_COLUMNS:
        pair = columns.reference or reference, columns.hypothesis or hypothesis
        try:
            return read_table(path, [*pair, *named], ("language", "context")), *pair
        except MissingColumns as error:
            errors.append(error)
    hint = "--reference-column and --hypothesis-column choose other columns"
    raise InvalidInput(path, f"{errors[0].problems[0]} ({hint})")


def _plain(cell: str) -> str:
    """Spacing and Unicode composition cannot be heard, so they should not cost a second call."""
    return " ".join(unicodedata.normalize("NFC", cell).split())


@cache
def _language(typed: str) -> tuple[str, str]:
    name = typed.strip().casefold()
    try:
        code = resolve_language(typed) if name else UNKNOWN
    except ValueError:
        # A judge can read Hinglish or French. Anything longer is a misplaced cell.
        if _LANGUAGE_NAME.fullmatch(name):
            return name, UNKNOWN
        raise
    return code, code
