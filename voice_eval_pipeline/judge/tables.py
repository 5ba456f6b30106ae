"""A table to judge: its rows as the judge needs them, and the files that it gives.

All of those but the summary hold callers' words, so only their owner may read them.
"""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path
from typing import Any, TypeVar

import msgspec

from voice_eval_pipeline.errors import InvalidInput, Unreported
from voice_eval_pipeline.judge.client import Answers
from voice_eval_pipeline.judge.rubrics import Question
from voice_eval_pipeline.languages import UNKNOWN, resolve_language
from voice_eval_pipeline.reports.spreadsheets import Cell, write_csv
from voice_eval_pipeline.store.files import Location, write_atomically
from voice_eval_pipeline.store.outputs import OwnFiles
from voice_eval_pipeline.tables.grid import MissingColumns, column_key
from voice_eval_pipeline.tables.table import Row, Table, read_table

LOG_FILE = "llm_logs.csv"
FAILURES_FILE = "llm_failed_requests.csv"
SUMMARY_FILE = "summary.json"
OTHER_FILES = (LOG_FILE, FAILURES_FILE, SUMMARY_FILE)
UNJUDGED = -1

_LOG_COLUMNS = (
    *("lines", "question", "source", "model", "rubric", "problem", "status_code", "attempts"),
    *("prompt_tokens", "completion_tokens", "seconds", "reply"),
)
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
            said, heard, context = map(row.get, (reference, hypothesis, columns.context or "context"))
            sample = sample_of(said, heard, row.get(columns.language or "language"), context, row.line)
        except ValueError as error:
            problems.append(f"line {row.line}: {error}")
            continue
        samples.append(replace(sample, label=row.get(columns.label).strip()) if columns.label else sample)
    if problems:
        raise InvalidInput(path, problems)
    foreign = sorted({sample.language for sample in samples if sample.language != sample.known_language})
    warnings = [
        f"{name} is not a supported language, so it gets only the general normalisation" for name in foreign
    ]
    return Dataset(path, table, samples, warnings)


def dataset_of(rows: Sequence[Mapping[str, object]]) -> Dataset:
    """A dataset from rows that have the usual columns."""
    columns = list(dict.fromkeys(name for row in rows for name in row))
    cells = [Row(line, [str(row.get(name, "")) for name in columns], {}) for line, row in enumerate(rows, 1)]
    samples = [
        sample_of(
            str(row["ground_truth"]), str(row["asr_output"]), str(row["language"]), str(row["context"]), line
        )
        for line, row in enumerate(rows, 1)
    ]
    return Dataset(Path(), Table(columns, cells), samples, [])


def sample_of(reference: str, hypothesis: str, language: str, context: str, line: int = 0) -> Sample:
    """A row as the judge needs it. Raises ValueError if `language` cannot be a language's name."""
    return Sample(line, _plain(reference), _plain(hypothesis), *_language(language), _plain(context), "")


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
    """Folds spacing and Unicode composition, so that they never cost a second request."""
    return " ".join(unicodedata.normalize("NFC", cell).split())


@cache
def _language(typed: str) -> tuple[str, str]:
    name = typed.strip().casefold()
    try:
        code = resolve_language(typed) if name else UNKNOWN
    except ValueError:
        # A judge can read French. Anything longer is a misplaced cell.
        if _LANGUAGE_NAME.fullmatch(name):
            return name, UNKNOWN
        raise
    return code, code


@dataclass(frozen=True, slots=True)
class Results:
    """The input's columns, then the metric's."""

    header: list[str]
    rows: list[list[Cell]]


def joined(dataset: Dataset, added: Sequence[str], cells: Iterable[Sequence[Cell]]) -> Results:
    """An input column that is named like a result, as a person's own scores may be, gets a prefix."""
    taken = {*added, *map(column_key, dataset.table.columns)}
    header = []
    for name in dataset.table.columns:
        if column_key(name) in added:
            while column_key(name) in taken:
                name = f"input_{name.strip()}"
        header.append(name)
    rows: list[list[Cell]] = [
        [*row.cells, *more] for row, more in zip(dataset.table.rows, cells, strict=True)
    ]
    return Results([*header, *added], rows)


def writing_results(out: Path, results_file: str, dataset: Dataset) -> AbstractContextManager[None]:
    """Checks the folder before anything is spent, and enters the judge's files in its manifest."""
    return OwnFiles(out, "judge", dataset.path).writing(results_file, *OTHER_FILES)


def write_outputs(
    out: Location,
    results_file: str,
    results: Results,
    summary: msgspec.Struct,
    answers: Answers[Any],
    asked_on: Iterable[tuple[int, Question]],
) -> None:
    """`asked_on` pairs each question with the input lines that raised it."""
    lines = defaultdict(list)
    for line, question in asked_on:
        lines[question].append(str(line))
    log: list[list[Cell]] = []
    failures = []
    for question, answer in answers.by_question.items():
        source = "cache" if answer.cached else "model" if answer.attempts else "not asked"
        reply = msgspec.json.encode(answer.verdict).decode() if answer.cached else answer.reply
        log.append(
            [
                *(" ".join(lines[question]), question, source, answers.usage.model, answers.usage.rubric),
                *(answer.problem, answer.status_code, answer.attempts),
                *(answer.prompt_tokens, answer.completion_tokens, round(answer.seconds, 3), reply),
            ]
        )
        if answer.verdict is None:
            failures.append(log[-1])
    try:
        write_csv(out / results_file, results.header, results.rows, private=True)
        write_csv(out / LOG_FILE, _LOG_COLUMNS, log, private=True)
        # Written even when empty, or an earlier run's failures would pass for this one's.
        write_csv(out / FAILURES_FILE, _LOG_COLUMNS, failures, private=True)
        write_atomically(out / SUMMARY_FILE, msgspec.json.format(msgspec.json.encode(summary)) + b"\n")
    except OSError as error:
        # Exit code 2 promises that nothing was spent.
        cause = error.strerror or type(error).__name__
        raise Unreported(
            f"{out}: cannot be written to: {cause}; the answers are cached, so run again"
        ) from None
