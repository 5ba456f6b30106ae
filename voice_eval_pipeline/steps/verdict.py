"""`verdict`: the one place that decides how a run ended."""

from voice_eval_pipeline.errors import BudgetRefused, ExitCode, Unreported, VoiceEvalError
from voice_eval_pipeline.records.outcome import Outcome
from voice_eval_pipeline.records.report import Report
from voice_eval_pipeline.reports.ci_files import render_junit, render_summary
from voice_eval_pipeline.reports.documents import without_text
from voice_eval_pipeline.reports.pages.comparison import render_comparison
from voice_eval_pipeline.reports.pages.run import render_report
from voice_eval_pipeline.reports.reasons import decide
from voice_eval_pipeline.steps.comparing import COMPARISON_HTML, Compared
from voice_eval_pipeline.steps.expectations import JudgedReplies, judged_replies
from voice_eval_pipeline.steps.history import draw_trends
from voice_eval_pipeline.steps.judging import Judged
from voice_eval_pipeline.steps.reporting import REPORT_HTML
from voice_eval_pipeline.steps.run import Run
from voice_eval_pipeline.store.artifacts import Artifacts
from voice_eval_pipeline.store.files import copy_atomically
from voice_eval_pipeline.store.formats import write_record
from voice_eval_pipeline.store.history import has_history


def verdict(run: Run, report: Report, compared: Compared, judged: Judged | None) -> Outcome:
    """Also writes `summary.md` and `junit.xml`, which state it."""
    outcome = _decide(report, compared, judged, judged_replies(run))
    run.artifacts.write(REPORT_HTML, render_report(report, outcome, compared.comparison).encode())
    _keep_pages(run, report, outcome, compared)
    summary = render_summary(report, outcome, compared.comparison)
    run.artifacts.write("summary.md", summary.encode())
    run.artifacts.write("junit.xml", render_junit(report, outcome, compared.comparison))
    write_record(run.batch.outcome_path, outcome)
    # Only now can the trends say how this run ended.
    if has_history(run.batch):
        draw_trends(run.file, run.batch.store)
    return outcome


def _keep_pages(run: Run, report: Report, outcome: Outcome, compared: Compared) -> None:
    """The next run clears a user's folder, so trends link to copies without text, kept with the batch."""
    if run.artifacts.folder == run.batch.artifacts:
        return
    kept, comparison = Artifacts(run.batch.artifacts), compared.comparison
    if report.includes_text:
        page = render_report(without_text(report), outcome, comparison)
        kept.write(REPORT_HTML, page.encode())
    else:
        copy_atomically(run.artifacts.folder / REPORT_HTML, kept.folder / REPORT_HTML)
    if comparison:
        kept.write(COMPARISON_HTML, render_comparison(comparison, beside_report=True).encode())


def refused(error: VoiceEvalError) -> Outcome:
    """The outcome of a run that got no report."""
    if isinstance(error, Unreported):
        return Outcome("outage", ExitCode.INCOMPLETE, [str(error)])
    return Outcome(
        "budget" if isinstance(error, BudgetRefused) else "invalid", ExitCode.REFUSED, [str(error)]
    )


def _decide(report: Report, compared: Compared, judged: Judged | None, replies: JudgedReplies) -> Outcome:
    unchecked = any(row.expectations and row.expectations.unchecked for row in report.results)
    missing = [f"asking the judge failed: {each}" for each in replies.problems[:3] if unchecked]
    if judged and judged.refusal:
        missing.append(f"the judge did not run: {judged.refusal}")
    if judged and (summary := judged.summary) and not summary.complete:
        unjudged = summary.total_samples - summary.valid_samples
        missing.append(f"{unjudged:,} of {summary.total_samples:,} rows were left unjudged")
    over_budget = bool(judged and judged.over_budget) or (unchecked and replies.over_budget)
    return decide(
        report,
        compared.comparison,
        missing=missing,
        over_budget=over_budget,
        baseline_refusal=compared.refusal,
    )
