"""What `voice-eval score` finds in a table of transcripts."""

from collections.abc import Sequence
from math import fsum
from typing import Self

from voice_eval_pipeline.records.result import EditCounts, Edits, Record

SCORES_SCHEMA = "voice-eval.scores/v1"
RATES = Edits.__struct_fields__
DECIMALS = 6


class ScoredRow(Record):
    # The row's place in the input file.
    line: int
    language: str
    reference: str
    hypothesis: str
    edits: Edits
    wrong_script: bool


class Scores(Record, kw_only=True):
    """The whole table or one language. Each mapping is by the name of an error rate."""

    row_count: int
    # Total errors over total reference length.
    corpus: dict[str, float]
    # Every row weighs the same.
    mean: dict[str, float]
    edits: dict[str, EditCounts]
    wrong_script_count: int

    @classmethod
    def of(cls, rows: Sequence[ScoredRow], **more: object) -> Self:
        counts: dict[str, list[EditCounts]] = {name: [getattr(r.edits, name) for r in rows] for name in RATES}
        totals = {name: _total(each) for name, each in counts.items()}
        return cls(
            row_count=len(rows),
            corpus={name: round(total.rate, DECIMALS) for name, total in totals.items()},
            mean={name: round(fsum(c.rate for c in counts[name]) / len(rows), DECIMALS) for name in RATES},
            edits=totals,
            wrong_script_count=sum(row.wrong_script for row in rows),
            **more,
        )


class ScoreSummary(Scores, kw_only=True):
    """`summary.json`. It holds no text from the table."""

    schema_version: str = SCORES_SCHEMA
    table: str
    normalizer_version: int
    by_language: dict[str, Scores]


def _total(counts: Sequence[EditCounts]) -> EditCounts:
    return EditCounts(
        sum(each.substitutions for each in counts),
        sum(each.deletions for each in counts),
        sum(each.insertions for each in counts),
        sum(each.reference_length for each in counts),
    )
