"""Score a table of transcripts that the user already has."""

import os
from collections.abc import Iterator, Sequence
from pathlib import Path

import msgspec

from voice_eval_pipeline.errors import InvalidInput
from voice_eval_pipeline.languages import UNKNOWN, resolve_language
from voice_eval_pipeline.reports.display import clip
from voice_eval_pipeline.reports.pages.scores import render_scores
from voice_eval_pipeline.reports.scores import DECIMALS, RATES, ScoredRow, Scores, ScoreSummary
from voice_eval_pipeline.reports.spreadsheets import Cell, write_csv
from voice_eval_pipeline.scoring.error_rates import count_edits
from voice_eval_pipeline.scoring.indic import NORMALIZER_VERSION
from voice_eval_pipeline.scoring.scripts import in_wrong_script
from voice_eval_pipeline.store.files import write_atomically
from voice_eval_pipeline.store.outputs import require_own_folder
from voice_eval_pipeline.tables.grid import column_key
from voice_eval_pipeline.tables.table import Table, read_table

SCORES_FILE, SUMMARY_FILE, PAGE_FILE = "scores.csv", "summary.json", "report.html"
_WORD_COUNTS = ("substitutions", "deletions", "insertions", "reference_length")
_ADDED_COLUMNS = (*RATES, *(f"normalized_wer_{count}" for count in _WORD_COUNTS), "wrong_script")


def score_table(
    path: Path,
    out: Path,
    *,
    reference_column: str = "ground_truth",
    hypothesis_column: str = "asr_output",
    language_column: str | None = None,
) -> ScoreSummary:
    """Write the scores into `out`. Unless a language column is named, `language` is used if it is there."""
    _check_out(path, out)
    require_own_folder(out, "score")
    if column_key(reference_column) == column_key(hypothesis_column):
        raise InvalidInput(path, "the reference and the hypothesis must be different columns")
    required = [reference_column, hypothesis_column, *([language_column] if language_column else [])]
    table = read_table(path, required, optional=() if language_column else ("language",))
    if not table.rows:
        raise InvalidInput(path, "has no rows to score")

    rows = []
    for row, language in zip(table.rows, _languages(path, table, language_column or "language"), strict=True):
        reference, hypothesis = row.get(reference_column), row.get(hypothesis_column)
        edits = count_edits(reference, hypothesis, language)
        rows.append(
            ScoredRow(row.line, language, reference, hypothesis, edits, in_wrong_script(hypothesis, language))
        )
    codes = sorted({row.language for row in rows})
    summary = ScoreSummary.of(
        rows,
        table=clip(path.name, 255),
        normalizer_version=NORMALIZER_VERSION,
        by_language={code: Scores.of([row for row in rows if row.language == code]) for code in codes},
    )

    page = render_scores(summary, rows)
    added = set(map(column_key, _ADDED_COLUMNS))
    # A table that was scored before gets new scores in place of the old ones.
    kept = [index for index, column in enumerate(table.columns) if column_key(column) not in added]
    header = [*(table.columns[index] for index in kept), *_ADDED_COLUMNS]
    try:
        write_csv(out / SCORES_FILE, header, _csv_rows(table, kept, rows))
        write_atomically(out / SUMMARY_FILE, msgspec.json.format(msgspec.json.encode(summary)) + b"\n")
        write_atomically(out / PAGE_FILE, page.encode())
    except OSError as error:
        raise InvalidInput(out, f"cannot be written: {error.strerror}") from error
    return summary


def _check_out(path: Path, out: Path) -> None:
    if out.exists() and not out.is_dir():
        raise InvalidInput(out, "is a file; --out takes a folder")
    for name in (SCORES_FILE, SUMMARY_FILE, PAGE_FILE):
        # Resolved first: "new/.." does not exist until the folder is made.
        target = Path(os.path.realpath(out / name))
        if path.exists() and target.exists() and path.samefile(target):
            raise InvalidInput(path, f"would be overwritten by {name}; choose another --out")


def _languages(path: Path, table: Table, column: str) -> list[str]:
    if not table.has(column):
        return [UNKNOWN] * len(table.rows)
    codes, problems = {"": UNKNOWN}, []
    for row in table.rows:
        typed = row.get(column).strip()
        if typed not in codes:
            try:
                codes[typed] = resolve_language(typed)
            except ValueError as error:
                codes[typed] = UNKNOWN
                problems.append(f"line {row.line}, column {column}: {error}")
    if problems:
        raise InvalidInput(path, problems)
    return [codes[row.get(column).strip()] for row in table.rows]


def _csv_rows(table: Table, kept: Sequence[int], rows: Sequence[ScoredRow]) -> Iterator[list[Cell]]:
    for source, row in zip(table.rows, rows, strict=True):
        yield [
            *(source.cells[index] for index in kept),
            *(round(getattr(row.edits, name).rate, DECIMALS) for name in RATES),
            *(getattr(row.edits.normalized_wer, count) for count in _WORD_COUNTS),
            str(row.wrong_script).lower(),
        ]
