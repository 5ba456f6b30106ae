"""`verdict`: the one place that decides how a run ended."""

from voice_eval_pipeline.analysis.expectations import gate_failed
from voice_eval_pipeline.analysis.gates import ungated_failures
from voice_eval_pipeline.errors import BudgetRefused, ExitCode, Unreported, VoiceEvalError
from voice_eval_pipeline.faults import Kind
from voice_eval_pipeline.records.outcome import Cause, Outcome
from voice_eval_pipeline.records.report import Gate, Report
from voice_eval_pipeline.reports import expectations, reasons
from voice_eval_pipeline.reports.documents import without_text
from voice_eval_pipeline.reports.junit import render_junit
from voice_eval_pipeline.reports.pages.comparison import render_comparison
from voice_eval_pipeline.reports.pages.run import render_report
from voice_eval_pipeline.reports.summary import render_summary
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
    outcome.ungated = list(ungated_failures(report.gates, report.aggregates))
    if compared.comparison:
        outcome.worse = list(reasons.worsened(compared.comparison))
        outcome.warnings = compared.comparison.warnings
    # The page must not say "Passed" of a run that its baseline or its judge has failed.
    on_page = {*reasons.failed_turns(report), *reasons.failed_gates(report)}
    later_faults = [reason for reason in outcome.reasons if reason not in on_page]
    judge_gates = judged.summary.gates if judged and judged.summary else []
    if later_faults or compared.comparison or judge_gates or run.batch.outcome_path.exists():
        page = render_report(report, later_faults, compared.comparison, judge_gates)
        run.artifacts.write(REPORT_HTML, page.encode())
    _keep_pages(run, report, later_faults, compared, judge_gates)
    summary = render_summary(report, outcome, compared.comparison, judge_gates)
    run.artifacts.write("summary.md", summary.encode())
    run.artifacts.write("junit.xml", render_junit(report, outcome, compared.comparison, judge_gates))
    write_record(run.batch.outcome_path, outcome)
    # Only now can the trends say how this run ended.
    if has_history(run.batch):
        draw_trends(run.file, run.batch.store)
    return outcome


def _keep_pages(
    run: Run, report: Report, later_faults: list[str], compared: Compared, judge_gates: list[Gate]
) -> None:
    """The next run clears a user's folder, so trends link to copies without text, kept with the batch."""
    if run.artifacts.folder == run.batch.artifacts:
        return
    kept, comparison = Artifacts(run.batch.artifacts), compared.comparison
    if report.includes_text:
        page = render_report(without_text(report), later_faults, comparison, judge_gates)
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
    missing, worse = list(reasons.failed_turns(report)), list(reasons.failed_gates(report))
    if gate_failed(report):
        worse += expectations.failed_expectations(report.results)
    if unchecked := list(expectations.unchecked_expectations(report.results)):
        missing += [
            *unchecked,
            *(f"asking the judge failed: {each}" for each in replies.problems[:3]),
        ]
    if compared.comparison:
        worse += reasons.failed_regressions(compared.comparison)
    if judged and judged.refusal:
        missing.append(f"the judge did not run: {judged.refusal}")
    if judged and (summary := judged.summary):
        worse += (reasons.describe_gate(gate) for gate in summary.gates if gate.status == "failed")
        if not summary.complete:
            unjudged = summary.total_samples - summary.valid_samples
            missing.append(f"{unjudged:,} of {summary.total_samples:,} rows were left unjudged")
    unusable = [f"the baseline cannot be used: {compared.refusal}"] if compared.refusal else []

    if missing:
        stopped = any(result.error and result.error.type == Kind.BUDGET for result in report.results)
        over_budget = stopped or (judged and judged.over_budget) or (unchecked and replies.over_budget)
        cause: Cause = "budget" if over_budget else "outage"
        return Outcome(cause, ExitCode.INCOMPLETE, [*missing, *worse, *unusable], bool(worse or unusable))
    if worse or unusable:
        return Outcome(
            "regression" if worse else "invalid", ExitCode.GATE_FAILED, [*worse, *unusable], gate_failed=True
        )
    return Outcome("passed", ExitCode.PASSED, [])
