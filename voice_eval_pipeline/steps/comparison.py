"""`comparison`: a run against its suite's baseline."""

from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

import msgspec
from msgspec.structs import replace

from voice_eval_pipeline.analysis.comparison import NotComparable, compare
from voice_eval_pipeline.analysis.config_changes import SENT, config_changes, edited_cases
from voice_eval_pipeline.analysis.pairing import paired_rows
from voice_eval_pipeline.errors import InvalidInput, VoiceEvalError
from voice_eval_pipeline.metrics.catalog import METRICS
from voice_eval_pipeline.metrics.figures import QUALITIES
from voice_eval_pipeline.records.comparison import Comparison
from voice_eval_pipeline.records.report import Report
from voice_eval_pipeline.records.result import Record, Result
from voice_eval_pipeline.records.turn import TurnKey, TurnText
from voice_eval_pipeline.reports.documents import json_chunks
from voice_eval_pipeline.reports.pages.comparison import ChangedCall, changed_calls, render_comparison
from voice_eval_pipeline.reports.pages.replies import ReplyChanges, reply_changes
from voice_eval_pipeline.reports.pages.worst import FailedGate, regressed_gates
from voice_eval_pipeline.reports.verdict import decide
from voice_eval_pipeline.steps.baselines import read_baseline, report_of
from voice_eval_pipeline.steps.case_records import score_again
from voice_eval_pipeline.steps.report import include_text, stored_report
from voice_eval_pipeline.steps.run import Run
from voice_eval_pipeline.store.batches import Batch, SuiteStore
from voice_eval_pipeline.store.capture import Capture
from voice_eval_pipeline.store.outputs import Artifacts

COMPARISON_JSON, COMPARISON_HTML = "comparison.json", "comparison.html"


class Compared(Record):
    """A comparison, or why the baseline cannot be used. Neither is set when there is no baseline."""

    comparison: Comparison | None = None
    refusal: str | None = None
    # What only the pages show.
    replies: ReplyChanges | None = None
    calls: list[ChangedCall] = []
    regressed: list[FailedGate] = []


class _Side(Record):
    created_at: str


class _Sides(Record):
    """The part of a comparison.json, of any release, that says which two reports it is of."""

    baseline: _Side
    candidate: _Side


def comparison(run: Run) -> Compared:
    """Compares the report with the baseline, and writes the comparison and its page.

    A baseline that cannot be used fails the run, since its gates would otherwise pass in silence.
    """
    report = stored_report(run)
    try:
        baseline = None if run.batch.manifest.subset else read_baseline(run.batch.store, report.mode)
        compared = Compared(compare(baseline, report, _rescore(run, baseline, report)) if baseline else None)
    except (NotComparable, InvalidInput) as error:
        compared = Compared(refusal=f"{error}; promote a new baseline")
    if compared.comparison and baseline:
        if report.includes_text:
            _restore_replies(baseline, run.batch.store)
        compared = write_comparison(run.artifacts, "comparison", compared.comparison, baseline, report)
    else:
        run.artifacts.discard([COMPARISON_JSON, COMPARISON_HTML])
    run.results["comparison"] = compared
    return compared


def baseline_of(batch: Batch, report: Report) -> Report | None:
    """The baseline that the run was compared with, even if another has been promoted since.

    None if there was none, or if it is no longer stored.
    """
    created_at = _baseline_time(batch, report)
    if created_at is None or created_at == report.created_at:
        return None
    with suppress(InvalidInput):
        if (current := read_baseline(batch.store, report.mode)) and current.created_at == created_at:
            return current
    # A run begins before its report is written, so the search usually ends at the first.
    began_before = (
        b for b in batch.store.batches(report.mode) if f"{b.manifest.created_at:%FT%T}" <= created_at
    )
    for earlier in began_before:
        with suppress(VoiceEvalError):
            if (found := report_of(earlier)).created_at == created_at:
                return found
    return None


def _baseline_time(batch: Batch, report: Report) -> str | None:
    # Earlier releases left the comparison of `voice-eval run` only in the user's folder.
    for folder in (batch.artifacts, *([Path(batch.manifest.out)] if batch.manifest.out else [])):
        with suppress(OSError, msgspec.DecodeError):
            sides = msgspec.json.decode((folder / COMPARISON_JSON).read_bytes(), type=_Sides)
            if sides.candidate.created_at == report.created_at:
                return sides.baseline.created_at
    return None


def _rescore(run: Run, baseline: Report, report: Report) -> set[str]:
    """Scores the baseline's rows again, in memory, where `report` differs. Returns those cases."""
    changes, current = config_changes(baseline, report), {case.id for case in run.file.suite.cases}
    wanted = edited_cases(changes, {key for metric in METRICS for key in metric.against}, current)
    if baseline.provenance and baseline.provenance.definitions != run.definitions:
        wanted = current
    # Against a new recording's reference, the old transcript would be all wrong.
    wanted = wanted - edited_cases(changes, SENT, current)
    rows: dict[TurnKey, Result] = {}
    for capture in _with_text(baseline, run.batch.store) if wanted else ():
        cases = wanted & {case.id for case in run.file.cases_by_language.get(capture.language, ())}
        with suppress(InvalidInput):
            rows |= score_again(run, capture, cases) if cases else {}
    for place, old in enumerate(baseline.results):
        if new := rows.get(TurnKey.of(old)):
            # The cost and the judge's scores stay as they were, since they cannot be worked out again.
            judged = {metric.name: old.value(metric.name) for metric in QUALITIES if not metric.compute}
            quality, cost = (new.quality | judged, old.cost) if new.quality else (None, None)
            baseline.results[place] = replace(
                new, variant=old.variant, condition=old.condition, tags=old.tags, quality=quality, cost=cost
            )
    return {key.case_id for key in rows}


def _restore_replies(baseline: Report, store: SuiteStore) -> None:
    spoken: dict[TurnKey, TurnText] = {}
    for capture in _with_text(baseline, store):
        with suppress(InvalidInput):
            spoken |= capture.spoken()
    for row in baseline.results:
        if (key := TurnKey.of(row)) in spoken:
            include_text(row, spoken[key])


def _with_text(baseline: Report, store: SuiteStore) -> Iterator[Capture]:
    """A baseline is kept without text, but its captures have theirs until it expires."""
    for language, source in baseline.provenance.captures.items() if baseline.provenance else ():
        with suppress(InvalidInput):
            if (batch := store.batch(source.batch)) and batch.capture(language).has_text:
                yield batch.capture(language)


def write_comparison(
    artifacts: Artifacts, stem: str, compared: Comparison, baseline: Report, candidate: Report
) -> Compared:
    """Writes the comparison as JSON and as a page. Only the page shows the replies."""
    pairs = paired_rows(baseline, candidate)
    replies, calls = reply_changes(baseline, candidate, pairs), changed_calls(pairs)
    page = render_comparison(
        compared, replies, calls, decide(candidate, compared), beside_report=stem != "report"
    )
    artifacts.write(f"{stem}.json", json_chunks(compared))
    artifacts.write(f"{stem}.html", page.encode())
    return Compared(
        compared, replies=replies, calls=calls, regressed=regressed_gates(compared, candidate, pairs)
    )
