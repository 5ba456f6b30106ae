"""The page of `voice-eval score`."""

from heapq import nlargest

from voice_eval_pipeline.metrics.figures import QUALITY_TITLES
from voice_eval_pipeline.reports.pages.alignment import Alignment, align
from voice_eval_pipeline.reports.pages.environment import render
from voice_eval_pipeline.reports.scores import RATES, ScoredRow, ScoreSummary

MAX_ALIGNED = 30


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
    return align(
        heard.reference,
        heard.transcript,
        heard.language,
        row.edits,
        heard.alternative_references,
        heard.equivalents,
    )
