"""What `voice-eval score` finds in a table of transcripts, and its page."""

from collections.abc import Sequence
from heapq import nlargest
from math import fsum
from typing import Self

import pandas as pd
from msgspec.structs import asdict, astuple

from voice_eval_pipeline.analysis.frame import by_language, frame_of, observe, with_case_numbers
from voice_eval_pipeline.analysis.regression import weigh
from voice_eval_pipeline.analysis.statistics import interval, proportion_interval
from voice_eval_pipeline.metrics.figures import FIGURES, QUALITY_TITLES
from voice_eval_pipeline.records.comparison import Evidence
from voice_eval_pipeline.records.report import Interval
from voice_eval_pipeline.records.result import EditCounts, Edits, EntityCounts, Record, Result
from voice_eval_pipeline.reports.pages import render
from voice_eval_pipeline.reports.pages.alignment import Alignment, align
from voice_eval_pipeline.scoring.indic import NORMALIZER_VERSION
from voice_eval_pipeline.scoring.transcripts import TranscriptPair
from voice_eval_pipeline.suite.limits import Regression

SCORES_SCHEMA = "voice-eval.scores/v1"
RATES = Edits.__struct_fields__
DECIMALS = 6
MAX_ALIGNED = 30
_FIGURES = [FIGURES[name] for name in (*RATES, *(f"corpus_{rate}" for rate in RATES), "entity_recall")]


class ScoredRow(Record):
    """One recogniser's transcript in one row."""

    # The row's place in the input file.
    line: int
    # Rows that share one are a single case to the statistics. Empty without an `id` column.
    id: str
    heard: TranscriptPair
    edits: Edits
    entities: EntityCounts
    wrong_script: bool


class Scores(Record, kw_only=True):
    """The whole table or one language. `corpus`, `mean` and `edits` are by the name of an error rate."""

    row_count: int
    # Total errors over total reference length.
    corpus: dict[str, float]
    # Every row weighs the same.
    mean: dict[str, float]
    edits: dict[str, EditCounts]
    wrong_script_count: int
    # Entities found over entities expected. Null without any.
    entity_recall: float | None
    # 95%, by figure: `indic_wer` is the mean and `corpus_indic_wer` the corpus rate. Null below five cases.
    intervals: dict[str, Interval | None]

    @classmethod
    def of(cls, rows: Sequence[ScoredRow], frame: pd.DataFrame, **more: object) -> Self:
        counts: dict[str, list[EditCounts]] = {name: [getattr(r.edits, name) for r in rows] for name in RATES}
        totals = {name: _total(each) for name, each in counts.items()}
        recall = observe(frame, FIGURES["entity_recall"]).estimate
        return cls(
            row_count=len(rows),
            corpus={name: round(total.rate, DECIMALS) for name, total in totals.items()},
            mean={name: round(fsum(c.rate for c in counts[name]) / len(rows), DECIMALS) for name in RATES},
            edits=totals,
            wrong_script_count=sum(row.wrong_script for row in rows),
            entity_recall=None if recall is None else round(recall, DECIMALS),
            intervals={
                f.name: (proportion_interval if f.higher_is_better else interval)(observe(frame, f))
                for f in _FIGURES
            },
            **more,
        )


class ColumnScores(Scores, kw_only=True):
    by_language: dict[str, Scores]


class ScoreSummary(ColumnScores, kw_only=True):
    """`summary.json`. Its own figures are the first hypothesis column's. It holds no cell of the table."""

    schema_version: str = SCORES_SCHEMA
    table: str
    normalizer_version: int
    by_hypothesis: dict[str, ColumnScores]
    # Each later column minus the first, over the same rows.
    evidence: dict[str, Evidence]
    warnings: list[str]


def summarize_scores(table: str, columns: dict[str, list[ScoredRow]], warnings: list[str]) -> ScoreSummary:
    frames = with_case_numbers(*(frame_of(map(_as_result, rows)) for rows in columns.values()))
    scores = {
        name: ColumnScores.of(
            rows,
            frame,
            by_language={
                code: Scores.of([row for row in rows if row.heard.language == code], part)
                for code, part in by_language(frame)
            },
        )
        for (name, rows), frame in zip(columns.items(), frames, strict=True)
    }
    first, *others = columns
    return ScoreSummary(
        **asdict(scores[first]),
        table=table,
        normalizer_version=NORMALIZER_VERSION,
        by_hypothesis=scores,
        evidence={
            name: weigh(frames[0], frame, Regression(), _FIGURES)
            for name, frame in zip(others, frames[1:], strict=True)
        },
        warnings=warnings,
    )


def _as_result(row: ScoredRow) -> Result:
    """So that a table gets the very statistics that a run does."""
    return Result(
        case_id=ascii(row.id) if row.id else str(row.line),
        repetition=1,
        language=row.heard.language,
        tags=[],
        status="passed",
        attempts=1,
        quality={name: getattr(row.edits, name).rate for name in RATES},
        edits=row.edits,
        entities=row.entities,
    )


def _total(counts: Sequence[EditCounts]) -> EditCounts:
    return EditCounts(*map(sum, zip(*map(astuple, counts), strict=True)))


def render_scores(summary: ScoreSummary, columns: dict[str, list[ScoredRow]]) -> str:
    misheard = [rows for rows in zip(*columns.values(), strict=True) if any(_badness(rows))]
    worst = nlargest(max(MAX_ALIGNED // len(columns), 1), misheard, key=_badness)
    return render(
        "scores.html",
        mode=None,
        summary=summary,
        titles={name: QUALITY_TITLES[name] for name in RATES},
        misheard_count=len(misheard),
        worst=[
            [(name, row, _aligned(row)) for name, row in zip(columns, rows, strict=True)] for rows in worst
        ],
    )


def _badness(rows: tuple[ScoredRow, ...]) -> tuple[float, ...]:
    """Counts come before rates, or every wrong one-word answer would outrank a garbled sentence."""
    return (
        sum(row.edits.indic_wer.errors for row in rows),
        sum(len(row.entities.missed) for row in rows),
        sum(row.edits.indic_wer.rate for row in rows),
        sum(row.edits.normalized_wer.errors for row in rows),
    )


def _aligned(row: ScoredRow) -> Alignment:
    heard = row.heard
    pair = heard.reference, heard.transcript
    return align(*pair, heard.language, row.edits, heard.alternative_references, heard.equivalents)
