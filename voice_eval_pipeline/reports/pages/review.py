"""The private page on which a person hears and reads the turns that went wrong."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from voice_eval_pipeline.analysis.review import Finding, TurnToReview
from voice_eval_pipeline.metrics.metric import Flag
from voice_eval_pipeline.records.report import Report
from voice_eval_pipeline.records.turn import TurnText
from voice_eval_pipeline.reports.display import sentence_case, show
from voice_eval_pipeline.reports.pages.alignment import Alignment, direction_of
from voice_eval_pipeline.reports.pages.environment import render


@dataclass(slots=True)
class ReviewedTurn:
    turn: TurnToReview
    # None once the text has expired, or where the baseline has no such turn.
    spoken: TurnText | None
    spoken_before: TurnText | None
    # What the suite says that the caller said, typed or pressed.
    said: str = ""
    alignment: Alignment | None = None
    missed_entities: list[str] = field(default_factory=list)
    # The names of files beside the page.
    caller_audio: str | None = None
    reply_audio: str | None = None
    # Then `reply_audio` is the whole call, with both sides.
    is_call: bool = False
    notes: list[str] = field(default_factory=list)


def render_review(
    report: Report, run: str, turns: Sequence[ReviewedTurn], total: int, notes: Sequence[str]
) -> str:
    return render(
        "review.html",
        mode=report.mode,
        plays_audio=True,
        report=report,
        run=run,
        turns=turns,
        total=total,
        notes=notes,
        describe=_describe,
        direction_of=direction_of,
    )


def _describe(finding: Finding) -> str:
    title, unit = sentence_case(finding.metric.title), finding.metric.unit
    if isinstance(finding.metric, Flag):
        return title
    against = (("was", finding.before), ("limit", finding.limit))
    others = ", ".join(f"{name} {show(value, unit)}" for name, value in against if value is not None)
    return f"{title} {show(finding.value, unit)} ({others})"
