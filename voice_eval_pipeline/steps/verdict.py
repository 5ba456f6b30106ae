"""`verdict`: how a run ended, and the pages and files that say so."""

from voice_eval_pipeline.errors import BudgetRefused, ExitCode, Unreported, VoiceEvalError
from voice_eval_pipeline.records.outcome import Outcome
from voice_eval_pipeline.records.report import Report
from voice_eval_pipeline.reports.ci_files import render_junit, render_summary
from voice_eval_pipeline.reports.documents import json_chunks, without_text
from voice_eval_pipeline.reports.pages.comparison import render_comparison
from voice_eval_pipeline.reports.pages.run import render_report
from voice_eval_pipeline.reports.verdict import decide
from voice_eval_pipeline.steps.comparison import COMPARISON_HTML, COMPARISON_JSON, Compared, comparison
from voice_eval_pipeline.steps.history import draw_trends, has_history
from voice_eval_pipeline.steps.judgments import stored_judgments
from voice_eval_pipeline.steps.report import judged_results, stored_report
from voice_eval_pipeline.steps.run import Run
from voice_eval_pipeline.store.formats import write_record
from voice_eval_pipeline.store.outputs import REPORT_HTML, Artifacts

MAX_JUDGE_PROBLEMS = 3


def verdict(run: Run) -> Outcome:
    """Decides the outcome, and writes report.html, summary.md, junit.xml and the trend pages."""
    report = stored_report(run)
    # An earlier process's comparison is made again, since another baseline may have been promoted.
    compared = run.results.get("comparison") or comparison(run)
    missing, over_budget = _unjudged(run, report)
    outcome = decide(
        report,
        compared.comparison,
        missing=missing,
        over_budget=over_budget,
        baseline_refusal=compared.refusal,
    )
    page = render_report(report, outcome, compared.comparison, compared.regressed).encode()
    run.artifacts.write(REPORT_HTML, page)
    if missing and compared.comparison:
        # The comparison's page could not know that the judge left the run incomplete.
        drawn = render_comparison(
            compared.comparison, compared.replies, compared.calls, outcome, beside_report=True
        )
        run.artifacts.write(COMPARISON_HTML, drawn.encode())
    if run.artifacts.own:
        _keep_pages(run, report, outcome, compared, page)
    run.artifacts.write("summary.md", render_summary(report, outcome, compared.comparison).encode())
    run.artifacts.write("junit.xml", render_junit(report, outcome, compared.comparison))
    write_record(run.batch.outcome_path, outcome)
    if has_history(run.batch):
        draw_trends(run.file, run.batch.store)
    run.results["verdict"] = outcome
    return outcome


def refused(error: VoiceEvalError) -> Outcome:
    """The outcome of a run that got no report."""
    if isinstance(error, Unreported):
        return Outcome("outage", ExitCode.INCOMPLETE, [str(error)])
    return Outcome(
        "budget" if isinstance(error, BudgetRefused) else "invalid", ExitCode.REFUSED, [str(error)]
    )


def _unjudged(run: Run, report: Report) -> tuple[list[str], bool]:
    """Lines that say what the judge left unanswered and why, and whether its budget ran out."""
    stored = [stored_judgments(run, source.capture) for source in run.sources().values()]
    problems = list(dict.fromkeys(problem for each in stored for problem in each.problems))
    lines = [f"asking the judge failed: {problem}" for problem in problems[:MAX_JUDGE_PROBLEMS]]
    rows = judged_results(run, report.results)
    if unjudged := sum(row.value("intent_accuracy") is None for row in rows):
        advice = "" if problems else "; materialize judgments and everything below it"
        lines.insert(0, f"{unjudged:,} of {len(rows):,} rows were left unjudged{advice}")
    elif not any(row.has_unchecked for row in report.results):
        return [], False
    return lines, any(each.over_budget for each in stored)


def _keep_pages(run: Run, report: Report, outcome: Outcome, compared: Compared, page: bytes) -> None:
    """Keeps the pages, without text, for trends to link to. The next run clears a user's folder."""
    kept = Artifacts(run.batch.artifacts)
    if report.includes_text:
        page = render_report(without_text(report), outcome, compared.comparison, compared.regressed).encode()
    kept.write(REPORT_HTML, page)
    if compared.comparison:
        drawn = render_comparison(compared.comparison, None, compared.calls, outcome, beside_report=True)
        kept.write(COMPARISON_HTML, drawn.encode())
        # It tells `review` which baseline this was. It has no text, since a stored baseline has none.
        kept.write(COMPARISON_JSON, json_chunks(compared.comparison))
