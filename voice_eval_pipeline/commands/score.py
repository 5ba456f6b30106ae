"""Score a table of transcripts that the user already has."""

from collections.abc import Callable, Sequence
from itertools import product
from pathlib import Path
from typing import TypeVar

import msgspec

from voice_eval_pipeline.errors import InvalidInput
from voice_eval_pipeline.languages import UNKNOWN, names_either_script, resolve_language
from voice_eval_pipeline.reports.display import clip
from voice_eval_pipeline.reports.scores import (
    DECIMALS,
    RATES,
    ScoredRow,
    ScoreSummary,
    render_scores,
    summarize_scores,
)
from voice_eval_pipeline.reports.spreadsheets import Cell, write_csv
from voice_eval_pipeline.scoring.equivalents import DEFAULT_EQUIVALENTS, Equivalents
from voice_eval_pipeline.scoring.list_cells import alternatives_in, entities_in
from voice_eval_pipeline.scoring.scripts import in_wrong_script
from voice_eval_pipeline.scoring.transcripts import TranscriptPair, score_transcripts
from voice_eval_pipeline.store.files import write_atomically
from voice_eval_pipeline.store.outputs import OwnFiles
from voice_eval_pipeline.tables.grid import MissingColumns, column_key
from voice_eval_pipeline.tables.table import Table, read_table
from voice_eval_pipeline.text_files import ROUNDED_NUMBER

SCORES_FILE, SUMMARY_FILE, PAGE_FILE = "scores.csv", "summary.json", "report.html"
# The names that are tried for a column that the user does not name.
REFERENCE_COLUMNS, HYPOTHESIS_COLUMNS = ("ground_truth", "reference"), ("asr_output", "hypothesis")
_ID, _ENTITIES, _ALTERNATIVES = "id", "entities", "alternative_references"
_WORD_COUNTS = ("substitutions", "deletions", "insertions", "reference_length")
_SCORE_COLUMNS = (*RATES, *(f"normalized_wer_{count}" for count in _WORD_COUNTS), "wrong_script")
_ENTITY_COLUMNS = ("entity_recall", "missed_entities")

Item = TypeVar("Item")


def score_table(
    path: Path,
    out: Path,
    *,
    reference_column: str | None = None,
    hypothesis_columns: Sequence[str] = (),
    language_column: str | None = None,
    equivalents: Equivalents = DEFAULT_EQUIVALENTS,
) -> ScoreSummary:
    """Write the scores into `out`. Unless a language column is named, `language` is used if it is there."""
    own, names = OwnFiles(out, "score", path), (SCORES_FILE, SUMMARY_FILE, PAGE_FILE)
    own.require(names)
    table, reference, hypotheses = _read(path, reference_column, hypothesis_columns, language_column)
    languages = _languages(path, table, language_column or "language")
    warnings: list[str] = []
    alternatives = _lists(table, _ALTERNATIVES, alternatives_in, warnings)
    entities = _lists(table, _ENTITIES, entities_in, warnings)

    def scored(column: str) -> list[ScoredRow]:
        texts = [
            TranscriptPair(row.get(reference), row.get(column), language, others, expected, equivalents)
            for row, language, others, expected in zip(
                table.rows, languages, alternatives, entities, strict=True
            )
        ]
        return [
            ScoredRow(
                row.line,
                row.get(_ID).strip(),
                heard,
                scores.edits,
                scores.entities,
                in_wrong_script(
                    heard.transcript,
                    heard.language,
                    either_script=names_either_script(row.get(language_column or "language")),
                ),
            )
            for row, heard, scores in zip(table.rows, texts, score_transcripts(texts), strict=True)
        ]

    columns = {column: scored(column) for column in hypotheses}
    summary = summarize_scores(clip(path.name, 255), columns, warnings)
    page = render_scores(summary, columns)
    with own.writing(*names):
        _write_scores(out / SCORES_FILE, table, columns, has_entities=any(entities))
        write_atomically(out / SUMMARY_FILE, msgspec.json.format(msgspec.json.encode(summary)) + b"\n")
        write_atomically(out / PAGE_FILE, page.encode())
    return summary


def _read(
    path: Path, reference: str | None, hypotheses: Sequence[str], language: str | None
) -> tuple[Table, str, Sequence[str]]:
    """The table, and the names of its reference and hypothesis columns."""
    references = [reference] if reference else REFERENCE_COLUMNS
    choices = [hypotheses] if hypotheses else [[name] for name in HYPOTHESIS_COLUMNS]
    optional = (_ID, _ENTITIES, _ALTERNATIVES, *(() if language else ("language",)))
    refusals = []
    for said, heard in product(references, choices):
        if len({column_key(name) for name in (said, *heard)}) <= len(heard):
            refusals.append(InvalidInput(path, "the reference and each hypothesis must be different columns"))
            break
        try:
            table = read_table(path, [said, *heard, *([language] if language else [])], optional)
        except MissingColumns as refusal:
            refusals.append(refusal)
            continue
        if not table.rows:
            raise InvalidInput(path, "has no rows to score")
        return table, said, heard
    # The one that misses the fewest columns.
    raise min(refusals, key=lambda refusal: str(refusal).partition(";")[0].count(","))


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


def _lists(
    table: Table, column: str, read: Callable[[str], list[Item]], warnings: list[str]
) -> list[list[Item]]:
    """A column of this name may be the user's own, so one that cannot be read is left out whole."""
    lists = []
    for row in table.rows:
        try:
            lists.append(read(row.get(column)))
        except ValueError as error:
            fix = "" if str(error) == ROUNDED_NUMBER else ' Write a | b, or ["a", "b"].'
            warnings.append(f"Column {column} is left out: line {row.line} {error}.{fix}")
            return [[] for _ in table.rows]
    return lists


def _write_scores(
    path: Path, table: Table, columns: dict[str, list[ScoredRow]], *, has_entities: bool
) -> None:
    """The first hypothesis column's scores have plain names, and the others' start with their column's."""
    names = (*_SCORE_COLUMNS, *(_ENTITY_COLUMNS if has_entities else ()))
    added = [*names, *(f"{column}_{name}" for column in list(columns)[1:] for name in names)]
    # A table that was scored before gets new scores in place of the old ones.
    replaced = set(map(column_key, added))
    kept = [index for index, column in enumerate(table.columns) if column_key(column) not in replaced]
    rows = (
        [
            *(source.cells[index] for index in kept),
            *(cell for row in scored for cell in _cells(row)[: len(names)]),
        ]
        for source, *scored in zip(table.rows, *columns.values(), strict=True)
    )
    write_csv(path, [*(table.columns[index] for index in kept), *added], rows)


def _cells(row: ScoredRow) -> list[Cell]:
    return [
        *(round(getattr(row.edits, name).rate, DECIMALS) for name in RATES),
        *(getattr(row.edits.normalized_wer, count) for count in _WORD_COUNTS),
        str(row.wrong_script).lower(),
        round(row.entities.recall, DECIMALS) if row.entities.expected else "",
        " | ".join(row.heard.entities[position][0] for position in row.entities.missed),
    ]
