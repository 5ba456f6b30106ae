"""How a run ended and why, in one line for each cause. No line holds a caller's or an agent's words."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass

from voice_eval_pipeline.analysis.aggregates import too_few_timings
from voice_eval_pipeline.analysis.gates import failing_expectations
from voice_eval_pipeline.errors import ExitCode
from voice_eval_pipeline.faults import Kind
from voice_eval_pipeline.metrics.figures import FIGURES, PARTS_OF_THE_WAIT, WAITS
from voice_eval_pipeline.metrics.metric import Figure
from voice_eval_pipeline.records.comparison import Comparison
from voice_eval_pipeline.records.outcome import Cause, Outcome
from voice_eval_pipeline.records.report import Difference, Gate, Report, Scope
from voice_eval_pipeline.records.result import Result, TurnError
from voice_eval_pipeline.reports.blame import failed_languages
from voice_eval_pipeline.reports.display import clip, clip_middle, counted, short_label, show
from voice_eval_pipeline.reports.gate_lines import describe_gate, figure_of, gate_line

MAX_NAMED = 4
MAX_COHORTS_NAMED = 3
_UNRECORDED = TurnError("Unknown", "no error was recorded")
_TRANSIENT = (Kind.SERVER, Kind.TRANSPORT, Kind.TIMEOUT, Kind.RATE_LIMIT)


def decide(
    report: Report,
    comparison: Comparison | None = None,
    *,
    missing: Sequence[str] = (),
    over_budget: bool = False,
    baseline_refusal: str | None = None,
) -> Outcome:
    """The run's verdict. `missing` is what the judge left undone, and `over_budget` if it lacked money."""
    rows, failing = report.results, failing_expectations(report.gates)
    unmeasured = [*failed_turns(report), *untranscribed_turns(rows), *spoilt_timings(report)]
    missing = [*unmeasured, *unchecked_expectations(rows), *missing]
    failed = [
        *failed_gates(report),
        *failed_expectations(r for r in rows if failing and Scope.of(r) in failing),
    ]
    failed += failed_regressions(comparison) if comparison else ()
    unusable = [f"the baseline cannot be used: {baseline_refusal}"] if baseline_refusal else []

    cause: Cause = "regression" if failed else "invalid" if unusable else "passed"
    code = ExitCode.PASSED if cause == "passed" else ExitCode.GATE_FAILED
    if missing:
        stopped = over_budget or any(row.error and row.error.type == Kind.BUDGET for row in report.results)
        cause, code = "budget" if stopped else "outage", ExitCode.INCOMPLETE
    outcome = Outcome(cause, code, [*missing, *failed, *unusable], gate_failed=bool(failed or unusable))
    outcome.languages = failed_languages(report, comparison) if code else []
    if comparison:
        outcome.worse, outcome.warnings = list(worsened(comparison)), comparison.warnings
        outcome.regressed = list(dict.fromkeys(g.scope for g in comparison.gates if g.status == "failed"))
    return outcome


def report_warnings(report: Report) -> Iterator[str]:
    """What a reader should know of a run, as far as its report shows it, and that fails nothing."""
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
    if report.mode == "live" and any(row.error and row.error.type in _TRANSIENT for row in rows):
        yield "once the fault has passed, --retry-failed repairs this run, paying only for its failed turns"
    if repaired := sum(row.repaired is True for row in rows):
        yield f"this run was repaired: {repaired} of its turns had failed, and were measured again later"
    yield from _unanswered(rows)
    if retried := sum(_was_retried(row) for row in rows):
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


def _was_retried(row: Result) -> bool:
    """Whether it completed after a failure of the agent's, other than by a repair."""
    return not (row.error or row.repaired) and any(each.type != Kind.CALLER for each in row.attempt_errors)


@dataclass(frozen=True, slots=True)
class FailureGroup:
    """The turns that failed at one stage in one way."""

    # Empty for a fault of no stage, such as a call's.
    stage: str
    kind: str
    # The shortest of the turns'. Never the vendor's `detail`, which may quote the caller.
    message: str
    turns: int
    # Turns by language. The language with the most comes first, here and in `case_ids`.
    languages: dict[str, int]
    case_ids: list[str]
    # Empty in a suite without variants or conditions.
    combinations: list[str]


def recorded_error(result: Result) -> TurnError:
    return result.error or _UNRECORDED


def turn_name(result: Result, *, with_turn: bool = True) -> str:
    combination = _combination(result)
    turn = f" turn {result.turn}" if result.turn and with_turn else ""
    return f"{clip_middle(result.case_id)} r{result.repetition}{turn}" + (
        f" [{combination}]" if combination else ""
    )


def _combination(result: Result) -> str:
    return "/".join(clip(part, 40) for part in (result.variant, result.condition) if part)


def cases_by_weight(turns: Sequence[Result]) -> list[str]:
    """The turns' case ids, by how many turns their language has, and then by how many they have."""
    languages, cases = Counter(turn.language for turn in turns), Counter(turn.case_id for turn in turns)
    ranked = sorted(turns, key=lambda turn: (-languages[turn.language], turn.language, -cases[turn.case_id]))
    return list(dict.fromkeys(turn.case_id for turn in ranked))


def _cause(error: TurnError) -> str:
    """The message without its numbers, and without the start that marks a turn as left out because of it."""
    return re.sub(r"^(not \w+: )+|\d[\d,.]*", "", error.message)


def group_failures(results: Iterable[Result]) -> list[FailureGroup]:
    """The commonest first."""
    groups: defaultdict[tuple[str, str, int | None, str], list[Result]] = defaultdict(list)
    for result in results:
        if result.status == "failed":
            error = recorded_error(result)
            groups[error.stage or "", error.type, error.status_code, _cause(error)].append(result)
    return [
        FailureGroup(
            stage=stage.upper(),
            kind=clip(kind) + (f" ({status})" if status else ""),
            message=clip(min((recorded_error(turn).message for turn in turns), key=len), 300),
            turns=len(turns),
            languages=dict(Counter(turn.language for turn in turns).most_common()),
            case_ids=cases_by_weight(turns),
            combinations=list(dict.fromkeys(filter(None, map(_combination, turns)))),
        )
        for (stage, kind, status, _), turns in sorted(groups.items(), key=lambda group: -len(group[1]))
    ]


@dataclass(frozen=True, slots=True)
class UnmetGroup:
    """The turns of one language in which one expectation did not hold."""

    language: str
    # The expectation's name, or else its place.
    place: str
    rows: list[Result]
    # Whether it is of the greeting or the outcome, and not of one turn.
    is_of_conversation: bool

    @property
    def names(self) -> list[str]:
        """Each case's turn once, the one that it happened to most often first."""
        names = (case_and_turn(row, with_turn=not self.is_of_conversation) for row in self.rows)
        return [name for name, _ in Counter(names).most_common()]


def case_and_turn(row: Result, *, with_turn: bool = True) -> str:
    turn = f" turn {row.turn}" if row.turn and with_turn else ""
    return clip_middle(row.case_id) + turn + Scope.of(row).suffix()


def places(row: Result, how: str) -> list[str]:
    """`how` is "failed" or "unchecked"."""
    return getattr(row.expectations, how) if row.expectations else []


def group_unmet(rows: Iterable[Result], how: str) -> list[UnmetGroup]:
    """The language with the most comes first, and within it the commonest place."""
    groups: defaultdict[tuple[str, str, bool], list[Result]] = defaultdict(list)
    weights: Counter[str] = Counter()
    for row in rows:
        for check in row.checks:
            for label in dict.fromkeys(map(check.label, getattr(check, how))):
                groups[row.language, clip(label), check is row.conversation].append(row)
                weights[row.language] += 1
    order = sorted(groups, key=lambda key: (-weights[key[0]], key[0], -len(groups[key]), key[1]))
    return [UnmetGroup(key[0], key[1], groups[key], key[2]) for key in order]


def failed_expectations(rows: Iterable[Result]) -> Iterator[str]:
    """A line for each language."""
    return _lines(group_unmet(rows, "failed"), "failed")


def unchecked_expectations(rows: Iterable[Result]) -> Iterator[str]:
    return _lines(group_unmet(rows, "unchecked"), "could not be checked")


def _lines(groups: Sequence[UnmetGroup], outcome: str) -> Iterator[str]:
    for language in dict.fromkeys(group.language for group in groups):
        own = [group for group in groups if group.language == language]
        named = _some([f"{group.place} in {_some(group.names, ', ')}" for group in own], "; ")
        count = counted(sum(len(group.rows) for group in own), "expectation")
        yield f"{count} {outcome} in {language}: {named}"


def _some(items: Sequence[str], separator: str) -> str:
    more = [f"and {len(items) - MAX_NAMED:,} more"] if len(items) > MAX_NAMED else []
    return separator.join([*items[:MAX_NAMED], *more])


def failed_turns(report: Report) -> Iterator[str]:
    for group in group_failures(report.results):
        several = len(group.languages) > 1
        languages = (f"{turns:,} in {code}" if several else code for code, turns in group.languages.items())
        where = ", ".join(filter(None, (group.stage, *languages)))
        ending = "void, through the caller's own fault" if group.kind.startswith(Kind.CALLER) else "failed"
        yield f"{counted(group.turns, 'turn')} {ending} ({where}): {group.kind}: {group.message}"


def _unanswered(rows: Sequence[Result]) -> Iterator[str]:
    """A line for the failed conversations in which no answer ever fitted, since the suite may be at fault."""
    answered = {(row.case_id, row.repetition, Scope.of(row)) for row in rows if row.answer}
    names = dict.fromkeys(
        case_and_turn(row, with_turn=False)
        for row in rows
        if row.conversation and row.conversation.failed and row.conversation.ended_by == "no_answer"
        if (row.case_id, row.repetition, Scope.of(row)) not in answered
    )
    if names:
        yield (
            f"the caller left without giving any answer in {_some(list(names), ', ')}, since no `when` "
            "fitted the agent's words; voice-eval review shows them"
        )


def untranscribed_turns(rows: Iterable[Result]) -> Iterator[str]:
    if names := [case_and_turn(row) for row in rows if row.untranscribed]:
        yield (
            f"the agent's speech could not be transcribed in {_some(list(dict.fromkeys(names)), ', ')}; "
            "--resume tries again, and pays for no new conversation"
        )


def spoilt_timings(report: Report) -> Iterator[str]:
    """One line, if so many timings were spoilt that the run is incomplete."""
    places = [
        f"{cohort.spoilt_count:,} of {counted(cohort.success_count, 'turn')}{scope.suffix()}"
        for scope, cohort in too_few_timings(report.mode, report.aggregates).items()
    ]
    if places:
        yield (
            f"too few timings are left: the measuring process ran late in {_some(places, ', ')}; "
            "run it again with a lower execution.concurrency, or on a machine that is less busy"
        )


def failed_gates(report: Report) -> Iterator[str]:
    """A line for each, with where to look first. Where no turn completed, that explains a missing value."""
    combinations = {Scope(each.variant, each.condition): each for each in report.aggregates.combinations}
    for gate in (gate for gate in report.gates if gate.status == "failed"):
        figure, each = figure_of(gate), combinations.get(gate.scope.combination)
        if gate.actual is None and each and not each.suite.success_count:
            continue
        line = describe_gate(gate)
        if figure and each and gate.scope == gate.scope.combination:
            line += _worst(figure, {code: figure.of(cohort) for code, cohort in each.by_language.items()})
        if figure and figure.source == "flag_rates":
            rows = [
                row for row in report.results if figure.metric.name in row.flags and gate.scope.covers(row)
            ]
            line += f"; raised in {_some(list(dict.fromkeys(map(case_and_turn, rows))), ', ')}" * bool(rows)
        yield line


def failed_regressions(comparison: Comparison) -> Iterator[str]:
    """A line for each limit that failed in a variant on a line. It names the languages, the worst first."""
    by_limit: defaultdict[object, list[Gate]] = defaultdict(list)
    for gate in comparison.gates:
        if gate.status == "failed":
            by_limit[gate.figure or gate.name, gate.unit, gate.variant, gate.condition].append(gate)
    # The evidence by language is that of the first variant on the clean line, which heads `by_combination`.
    main = next(iter(comparison.evidence.by_combination or ()), None)
    for failed in by_limit.values():
        described = Scope(*main.split("/")[:2]) if main else failed[0].scope.combination
        first, *others = sorted(failed, key=lambda gate: (bool(gate.language), -(gate.actual or 0)))
        places = ", ".join(f"{gate.language} ({gate_line(gate).actual})" for gate in others)
        if places:
            places = f"; {'also' if first.language else 'worst'} in {places}"
        elif (figure := figure_of(first)) and first.scope == described:
            changes = comparison.evidence.by_language.items()
            deltas = {code: found[figure.name].delta for code, found in changes if figure.name in found}
            places = _worst(figure, deltas, is_change=True)
        yield f"against the baseline, {describe_gate(first)}{places}"


def worsened(comparison: Comparison) -> Iterator[str]:
    """A line for each figure with a verdict of "worse" anywhere. It names every language, the worst first."""
    evidence = comparison.evidence
    families = (
        {"the whole suite": evidence.suite},
        evidence.by_language,
        {f"tag {clip(tag, 40)}": changes for tag, changes in evidence.by_tag.items()},
        {clip(name): changes for name, changes in (evidence.by_combination or {}).items()},
    )
    for figure in FIGURES.values():
        places: list[str] = []
        part = ""
        for family in families:
            worse = [
                (change.delta or 0, cohort)
                for cohort, changes in family.items()
                if (change := changes.get(figure.name)) and change.verdict == "worse"
            ]
            worse.sort(key=lambda each: -abs(each[0]))
            if worse and not places and figure is WAITS[0]:
                part = _slower_part(family[worse[0][1]], worse[0][0])
            shown = worse if family is evidence.by_language else worse[:MAX_COHORTS_NAMED]
            places += [f"{cohort} ({show(delta, figure.unit, signed=True)})" for delta, cohort in shown]
            places += [f"{len(worse) - len(shown):,} more"] * (len(worse) > len(shown))
        if places:
            yield f"{short_label(figure.label)} is worse than the baseline in {', '.join(places)}{part}"


def _slower_part(changes: Mapping[str, Difference], rise: float) -> str:
    """The part of the caller's wait that rose most, if that is at least half of the whole `rise`."""
    rises = {part: changes[part.name].delta or 0 for part in PARTS_OF_THE_WAIT if part.name in changes}
    part = max(rises, key=rises.__getitem__, default=None)
    if part is None or rises[part] < rise / 2:
        return ""
    return f"; the part that rose most is {part.metric.title} ({show(rises[part], part.unit, signed=True)})"


def _worst(figure: Figure, values: Mapping[str, float | None], *, is_change: bool = False) -> str:
    """Names the language to look at first, when a gate on the whole suite has failed."""
    measured = {code: value for code, value in values.items() if value is not None}
    if not measured:
        return ""
    code = (min if figure.higher_is_better else max)(measured, key=measured.__getitem__)
    value = figure.harm(measured[code]) if is_change else measured[code]
    return f"; worst in {code} ({show(value, figure.unit, signed=is_change)})"
