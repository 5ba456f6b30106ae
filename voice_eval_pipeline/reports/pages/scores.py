"""The page of `voice-eval score`."""

from collections.abc import Sequence
from heapq import nlargest

from voice_eval_pipeline.metrics.figures import QUALITY_TITLES
from voice_eval_pipeline.reports.pages.alignment import align
from voice_eval_pipeline.reports.pages.environment import render
from voice_eval_pipeline.reports.scores import RATES, ScoredRow, ScoreSummary

MOST_ROWS_ALIGNED = 30


def render_scores(summary: ScoreSummary, rows: Sequence[ScoredRow]) -> str:
    misheard = [row for row in rows if row.edits.indic_wer.errors or row.edits.normalized_wer.errors]
    worst = nlargest(
        MOST_ROWS_ALIGNED, misheard, key=lambda row: (row.edits.indic_wer.rate, row.edits.normalized_wer.rate)
    )
    return render(
        "scores.html",
        mode=None,
        summary=summary,
        titles={name: QUALITY_TITLES[name] for name in RATES},
        misheard_count=len(misheard),
        worst=[(row, align(row.reference, row.hypothesis, row.language, row.edits)) for row in worst],
    )
