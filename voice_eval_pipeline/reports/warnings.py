"""A report's warnings: what a reader should know of a run, beside its verdict."""

from collections.abc import Iterator, Sequence

from voice_eval_pipeline.analysis.gates import failing_expectations
from voice_eval_pipeline.faults import Kind
from voice_eval_pipeline.metrics.figures import FIGURES
from voice_eval_pipeline.records.report import Report, Scope
from voice_eval_pipeline.records.result import Result
from voice_eval_pipeline.reports.display import counted, first_few
from voice_eval_pipeline.reports.groups import case_and_turn, conversation_of
from voice_eval_pipeline.reports.reasons import failed_expectations

_TRANSIENT = (Kind.SERVER, Kind.TRANSPORT, Kind.TIMEOUT, Kind.RATE_LIMIT)


def report_warnings(report: Report) -> Iterator[str]:
    """The warnings that follow from the report itself. None of them fails the run."""
    rows = report.results
    for language, capture in report.provenance.captures.items() if report.provenance else ():
        cohort = report.aggregates.by_language[language]
        measured = (figure.metric for figure in FIGURES.values() if figure.of(cohort) is not None)
        if titles := dict.fromkeys(metric.title for metric in measured if metric.name in capture.outdated):
            yield (
                f"{language} keeps an older definition of {', '.join(titles)}, "
                "since its text has expired; measure it anew"
            )
    advice = "lower execution.concurrency, or free the machine"
    if spoilt := sum(each.suite.spoilt_count for each in report.aggregates.combinations):
        late = f"the measuring process ran up to {max(row.lateness_ms or 0 for row in rows):,.0f} ms late"
        yield f"the latencies leave out {counted(spoilt, 'turn')} with spoilt timings: {late}; {advice}"
    elif report.instrument and not report.instrument.trustworthy:
        late = f"the measuring process ran up to {report.instrument.loop_lag_max_ms:.0f} ms late"
        yield f"the timings may be spoilt: {late}; {advice}"
    if report.spend and report.spend.unsettled_inr:
        yield f"₹{report.spend.unsettled_inr:.2f} was reserved by a process that died, and counts as spent"
    if can_be_repaired(report):
        yield "once the fault has passed, --retry-failed repairs this run, paying only for its failed turns"
    if repaired := sum(row.repaired is True for row in rows):
        yield f"this run was repaired: {repaired} of its turns had failed, and were measured again later"
    yield from _unanswered(rows)
    if retried := sum(was_retried(row) for row in rows):
        yield f"{counted(retried, 'turn')} completed only on a retry, which the success rate does not show"
    if void := sum(row.conversation.void_attempts for row in rows if row.conversation):
        yield f"the simulated caller spoilt {counted(void, 'attempt')}, which the agent is not blamed for"
    first, *others = (Scope(each.variant, each.condition) for each in report.aggregates.combinations)
    failed = {gate.scope.combination for gate in report.gates if gate.status == "failed"}
    if first not in failed and not failed.isdisjoint(others):
        yield (
            "the first variant passes on the clean line, and another variant or line fails the run; one that "
            "you only explore takes `gated: false`, and one that is allowed to do worse takes its own `gates`"
        )
    failing = failing_expectations(report.gates)
    allowed = (row for row in rows if row.checks and Scope.of(row) not in failing)
    yield from (f"{line} (no gate failed on it)" for line in failed_expectations(allowed))
    yield from dict.fromkeys(note for row in rows for note in row.notes)
    if cut := sum("reply_truncated" in row.flags for row in rows):
        yield f"{cut} of the replies ended at max_tokens, which flatters their latency and cost"


def can_be_repaired(report: Report) -> bool:
    """Whether a live turn failed through a fault that may pass."""
    return report.mode == "live" and any(row.error and row.error.type in _TRANSIENT for row in report.results)


def was_retried(row: Result) -> bool:
    """Whether it completed after a failure of the agent's, other than by a repair."""
    return not (row.error or row.repaired) and any(each.type != Kind.CALLER for each in row.attempt_errors)


def _unanswered(rows: Sequence[Result]) -> Iterator[str]:
    """A line for the failed conversations in which no answer ever fitted, since the suite may be at fault."""
    answered = {conversation_of(row) for row in rows if row.answer}
    names = dict.fromkeys(
        case_and_turn(row, with_turn=False)
        for row in rows
        if row.conversation and row.conversation.failed and row.conversation.ended_by == "no_answer"
        if conversation_of(row) not in answered
    )
    if names:
        yield (
            f"the caller left without giving any answer in {first_few(list(names))}, since no `when` "
            "fitted the agent's words; voice-eval review shows them"
        )
