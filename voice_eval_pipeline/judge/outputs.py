"""The files of a judged table. All but the summary hold callers' words, so only their owner may read them."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import msgspec

from voice_eval_pipeline.errors import InvalidInput
from voice_eval_pipeline.judge.questions import Answers, Question
from voice_eval_pipeline.judge.samples import Dataset
from voice_eval_pipeline.reports.spreadsheets import Cell, write_csv
from voice_eval_pipeline.store.files import Location, remove, write_atomically
from voice_eval_pipeline.tables.grid import column_key

LOG_FILE = "llm_logs.csv"
FAILURES_FILE = "llm_failed_requests.csv"
SUMMARY_FILE = "summary.json"
UNJUDGED = -1

_LOG_COLUMNS = (
    *("lines", "question", "source", "model", "rubric", "problem", "status_code", "attempts"),
    *("prompt_tokens", "completion_tokens", "seconds", "reply"),
)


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


def check_writable(out: Location, results_file: str, dataset: Dataset) -> None:
    """Find out before spending."""
    targets = [out / name for name in (results_file, LOG_FILE, FAILURES_FILE, SUMMARY_FILE)]
    if any(isinstance(target, Path) and target.resolve() == dataset.path.resolve() for target in targets):
        raise InvalidInput(dataset.path, "would be overwritten by the results; choose another output folder")
    try:
        write_atomically(out / ".probe", b"")
        remove(out / ".probe")
    except OSError as error:
        raise _unwritable(out, error) from None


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
                *(" ".join(lines[question]), question, source, answers.effort.model, answers.effort.rubric),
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
        raise _unwritable(out, error) from None


def _unwritable(out: Location, error: OSError) -> InvalidInput:
    return InvalidInput(out, f"cannot be written to: {error.strerror or type(error).__name__}")
