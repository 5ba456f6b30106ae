"""The private page on which a person hears and reads the conversations that explain a red run."""

from base64 import b64encode
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from hashlib import sha256
from importlib.resources import files

from markupsafe import Markup

from voice_eval_pipeline.analysis.pairing import paired_rows
from voice_eval_pipeline.metrics.catalog import METRICS
from voice_eval_pipeline.metrics.figures import FIGURES
from voice_eval_pipeline.metrics.metric import Figure, Flag, Latency, Metric, Quality
from voice_eval_pipeline.records.report import Report, Scope
from voice_eval_pipeline.records.result import Result
from voice_eval_pipeline.records.turn import TurnKey
from voice_eval_pipeline.reports.display import sentence_case, show
from voice_eval_pipeline.reports.pages import render
from voice_eval_pipeline.reports.pages.alignment import direction_of
from voice_eval_pipeline.reports.pages.conversation import ShownConversation
from voice_eval_pipeline.reports.pages.timeline import DrawnTimeline, draw_timeline, show_moment

# A player starts this long before a moment, so that the listener hears what led to it.
LEAD_IN_MS = 1000


@dataclass(frozen=True, slots=True)
class Fault:
    """A turn's value that is past a limit or worse than in the baseline, or a fault that was heard."""

    metric: Metric
    value: float
    # Each is set only if the value is worse than it. A flag that is allowed, and not new, has neither.
    before: float | None
    limit: float | None

    @property
    def size(self) -> float:
        """How much worse it is, in multiples of `least_change`, so that different metrics can be ranked."""
        reference = self.limit if self.before is None else self.before
        return abs(self.value - (reference or 0)) / self.metric.least_change

    def __str__(self) -> str:
        title, unit = sentence_case(self.metric.title), self.metric.unit
        if isinstance(self.metric, Flag):
            return title
        against = (("was", self.before), ("limit", self.limit))
        others = ", ".join(f"{name} {show(value, unit)}" for name, value in against if value is not None)
        return f"{title} {show(self.value, unit)} ({others})"


@dataclass(frozen=True, slots=True)
class TurnToReview:
    result: Result
    faults: list[Fault]
    # False for a variant or a line that cannot fail the run.
    is_gated: bool

    @property
    def is_broken(self) -> bool:
        """Whether it failed, or missed an expectation of its own or of its conversation's."""
        return self.result.status == "failed" or any(each.failed for each in self.result.checks)

    @property
    def counts_against_the_run(self) -> bool:
        is_worse = any((fault.before, fault.limit) != (None, None) for fault in self.faults)
        return self.result.status == "failed" or (self.is_gated and (self.is_broken or is_worse))

    @property
    def weight(self) -> tuple[bool, bool, bool, bool, bool, float]:
        """A turn that has got worse explains tonight's result better than one that was always bad."""
        worsened = any(fault.before is not None for fault in self.faults)
        past_a_limit = self.is_broken or any(fault.limit is not None for fault in self.faults)
        size, failed = sum(fault.size for fault in self.faults), self.result.status == "failed"
        return self.counts_against_the_run, failed, self.is_broken, worsened, past_a_limit, size


def turns_to_review(report: Report, baseline: Report | None) -> list[TurnToReview]:
    """The worst first. A variant or a line without gates is held to the limits of the first one."""
    earlier = {TurnKey.of(new): old for old, new in paired_rows(baseline, report)} if baseline else {}
    combinations = {
        Scope(each.variant, each.condition): each.gated for each in report.aggregates.combinations
    }
    gates = [(gate, _turn_metric(FIGURES.get(gate.figure or ""))) for gate in report.gates]
    failed = [(gate, metric) for gate, metric in gates if gate.status == "failed"]
    first = next(iter(combinations), Scope())
    first_limits = {metric: gate.threshold for gate, metric in gates if gate.scope == first}
    headlines = {_turn_metric(figure) for figure in FIGURES.values() if figure.metric.headline}
    watched = headlines | {metric for _, metric in failed}
    metrics = [metric for metric in METRICS if metric in watched or isinstance(metric, Flag)]
    turns = []
    for result in report.results:
        is_gated = combinations.get(Scope.of(result), True)
        limits = {metric: gate.threshold for gate, metric in failed if gate.scope.covers(result)}
        faults = _faults(
            result, earlier.get(TurnKey.of(result)), metrics, limits if is_gated else first_limits
        )
        turn = TurnToReview(result, list(faults), is_gated)
        if turn.faults or turn.is_broken or not result.is_complete:
            turns.append(turn)
    return sorted(turns, key=lambda turn: turn.weight, reverse=True)


def _faults(
    result: Result, earlier: Result | None, metrics: list[Metric], limits: dict[Metric | None, float | None]
) -> Iterator[Fault]:
    for metric in metrics:
        if (value := _value(result, metric)) is None:
            continue
        sign = -1 if metric.higher_is_better else 1
        before, limit = _value(earlier, metric) if earlier else None, limits.get(metric)
        worsened = before is not None and sign * (value - before) >= metric.least_change
        past = limit is not None and sign * (value - limit) > 0
        if worsened or past or (isinstance(metric, Flag) and metric.by_ear and value):
            yield Fault(metric, value, before if worsened else None, limit if past else None)


def _value(result: Result, metric: Metric) -> float | None:
    if isinstance(metric, Flag):
        return float(metric.name in result.flags) if result.status == "passed" else None
    return result.value(metric.name)


def _turn_metric(figure: Figure | None) -> Metric | None:
    """The metric that a single turn has, and that the figure sums up."""
    if figure is None:
        return None
    section, _, name = figure.column.partition(".")
    name = "configured_entity_recall" if section == "entities" else name.partition(".")[0]
    return next((m for m in METRICS if m.name == name and isinstance(m, Quality | Latency | Flag)), None)


@dataclass(frozen=True, slots=True)
class Finding:
    """One thing that is wrong in a conversation."""

    text: str
    # None for the greeting and the outcome.
    turn: int | None
    # None where the conversation's times are not at hand.
    at_ms: float | None
    # False for what failed no gate.
    is_failure: bool = True
    size: float = float("inf")


@dataclass(frozen=True, slots=True)
class _Card:
    conversation: ShownConversation
    # The worst first.
    findings: list[Finding]
    timeline: DrawnTimeline | None

    @property
    def moment_ms(self) -> float:
        return next((each.at_ms for each in self.findings if each.at_ms is not None), 0)


def render_review(
    report: Report,
    run: str,
    conversations: Sequence[ShownConversation],
    turns: Sequence[TurnToReview],
    *,
    total: int,
    baseline: Report | None,
    notes: Sequence[str],
) -> str:
    """`turns` has the faults of the `conversations`, which are the first of `total`."""
    faults = {TurnKey.of(turn.result): turn for turn in turns}
    script = files(__package__).joinpath("templates/review.js").read_text("utf-8")
    return render(
        "review.html",
        mode=report.mode,
        plays_audio=True,
        script=Markup(script),
        script_hash=f"sha256-{b64encode(sha256(script.encode()).digest()).decode()}",
        report=report,
        baseline=baseline,
        run=run,
        cards=[_card(each, faults) for each in conversations],
        total=total,
        notes=notes,
        direction_of=direction_of,
        show_moment=show_moment,
        lead_in=lambda ms: round(max(0, ms - LEAD_IN_MS) / 1000, 3),
    )


def _card(conversation: ShownConversation, faults: Mapping[TurnKey, TurnToReview]) -> _Card:
    findings = list(_findings(conversation, faults))
    findings.sort(key=lambda each: (not each.is_failure, -each.size, each.at_ms or 0))
    wrong = {each.turn for each in findings}
    timings = (turn.timing for turn in conversation.turns if turn.timing)
    timed = [replace(timing, went_wrong=timing.number in wrong) for timing in timings]
    marks = [each.at_ms for each in findings if each.at_ms is not None]
    timeline = draw_timeline(timed, length_ms=conversation.length_ms, marks=marks) if timed else None
    return _Card(conversation, findings, timeline)


def _findings(conversation: ShownConversation, faults: Mapping[TurnKey, TurnToReview]) -> Iterator[Finding]:
    for turn in conversation.turns:
        row, number = turn.row, turn.row.turn or 1
        if row.error:
            at_ms = turn.timing.caller.end_ms if turn.timing else conversation.length_ms or None
            yield Finding(f"Failed: {row.error.message}", number, at_ms)
        if row.untranscribed:
            yield Finding("The reply could not be transcribed", number, turn.reply_ms, is_failure=False)
        for check in (check for check in turn.checks if check.status != "held"):
            yield Finding(str(check), number, turn.moment_of_check(check), check.status == "failed")
        if found := faults.get(TurnKey.of(row)):
            # The expectations that a pass rate counts are listed one by one.
            for fault in (each for each in found.faults if each.metric.needs != "expectations"):
                is_failure = found.is_gated and fault.limit is not None
                yield Finding(str(fault), number, turn.moment_of(fault.metric), is_failure, fault.size)
    if conversation.first.conversation and conversation.first.conversation.ended_by is None:
        # A failed turn is why there is no outcome, and is listed above.
        unmet = [check for check in conversation.checks if check.status == "failed"]
    else:
        unmet = [check for check in conversation.checks if check.status != "held"]
    for check in unmet:
        yield Finding(str(check), None, conversation.moment_of(check), check.status == "failed")
