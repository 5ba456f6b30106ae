"""Why a run did not pass, in one line for each cause. No line holds a caller's or an agent's words."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence

from voice_eval_pipeline.analysis.aggregates import too_few_timings
from voice_eval_pipeline.faults import Kind
from voice_eval_pipeline.metrics.figures import FIGURES, PARTS_OF_THE_WAIT, WAITS
from voice_eval_pipeline.metrics.metric import Figure
from voice_eval_pipeline.records.comparison import Comparison
from voice_eval_pipeline.records.report import Difference, Gate, Report, Scope
from voice_eval_pipeline.records.result import Result
from voice_eval_pipeline.reports.display import clip, counted, first_few, short_label, show
from voice_eval_pipeline.reports.gate_lines import describe_gate, figure_of, gate_line
from voice_eval_pipeline.reports.groups import UnmetGroup, case_and_turn, group_failures, group_unmet

MAX_COHORTS_NAMED = 3


def failed_expectations(rows: Iterable[Result]) -> Iterator[str]:
    """A line for each language."""
    return _lines(group_unmet(rows, "failed"), "failed")


def unchecked_expectations(rows: Iterable[Result]) -> Iterator[str]:
    return _lines(group_unmet(rows, "unchecked"), "could not be checked")


def _lines(groups: Sequence[UnmetGroup], outcome: str) -> Iterator[str]:
    for language in dict.fromkeys(group.language for group in groups):
        own = [group for group in groups if group.language == language]
        named = first_few([f"{group.place} in {first_few(group.names)}" for group in own], "; ")
        count = counted(sum(len(group.rows) for group in own), "expectation")
        yield f"{count} {outcome} in {language}: {named}"


def failed_turns(report: Report) -> Iterator[str]:
    for group in group_failures(report.results):
        several = len(group.languages) > 1
        languages = (f"{turns:,} in {code}" if several else code for code, turns in group.languages.items())
        where = ", ".join(filter(None, (group.stage, *languages)))
        where += f"; {first_few(group.combinations)}" if group.combinations else ""
        ending = "void, through the caller's own fault" if group.kind.startswith(Kind.CALLER) else "failed"
        yield f"{counted(group.turns, 'turn')} {ending} ({where}): {group.kind}: {group.message}"


def untranscribed_turns(rows: Iterable[Result]) -> Iterator[str]:
    if names := [case_and_turn(row) for row in rows if row.untranscribed]:
        yield (
            f"the agent's speech could not be transcribed in {first_few(list(dict.fromkeys(names)))}; "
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
            f"too few timings are left: the measuring process ran late in {first_few(places)}; "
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
            line += f"; raised in {first_few(list(dict.fromkeys(map(case_and_turn, rows))))}" * bool(rows)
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
