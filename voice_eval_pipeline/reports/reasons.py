"""Why a run did not pass, one line for each cause. No line holds a caller's words."""

from collections.abc import Iterator, Mapping

from voice_eval_pipeline.metrics.figures import FIGURES, PARTS_OF_THE_WAIT, WAITS
from voice_eval_pipeline.metrics.metric import Figure
from voice_eval_pipeline.records.comparison import Comparison, RegressionGate
from voice_eval_pipeline.records.report import Difference, Gate, Report
from voice_eval_pipeline.reports.display import clip, counted, short_label, show
from voice_eval_pipeline.reports.failures import group_failures
from voice_eval_pipeline.reports.gate_lines import figure_of, gate_line

MAX_COHORTS_NAMED = 3


def failed_turns(report: Report) -> Iterator[str]:
    for group in group_failures(report.results):
        several = len(group.languages) > 1
        languages = (f"{turns:,} in {code}" if several else code for code, turns in group.languages.items())
        where = ", ".join(filter(None, (group.stage, *languages)))
        yield f"{counted(group.turns, 'turn')} failed ({where}): {group.kind}: {group.message}"


def failed_gates(report: Report) -> Iterator[str]:
    for gate in (gate for gate in report.gates if gate.status == "failed"):
        worst = ""
        if (figure := figure_of(gate)) and not (gate.language or gate.tag):
            values = {code: figure.of(cohort) for code, cohort in report.aggregates.by_language.items()}
            worst = _worst(figure, values)
        yield describe_gate(gate) + worst


def failed_regressions(comparison: Comparison) -> Iterator[str]:
    """A limit that fails in the whole suite has one line, which names the languages that fail it too."""
    failed = [gate for gate in comparison.gates if gate.status == "failed"]
    everywhere = {gate.figure for gate in failed if not gate.language}
    for gate in failed:
        if gate.language and gate.figure in everywhere:
            continue
        worst = ""
        if (figure := FIGURES.get(gate.figure or "")) and not gate.language:
            harms = {
                code: figure.harm(change.delta)
                for code, found in comparison.evidence.by_language.items()
                if (change := found.get(figure.name)) and change.delta is not None
            }
            failing = {each.language for each in failed if each.figure == gate.figure}
            ranked = sorted(harms, key=lambda code: -harms[code])
            named = [code for code in ranked if code in failing] or ranked[:1]
            places = ", ".join(f"{code} ({show(harms[code], figure.unit, signed=True)})" for code in named)
            worst = places and f"; worst in {places}"
        yield f"against the baseline, {describe_gate(gate)}{worst}"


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


def describe_gate(gate: Gate | RegressionGate) -> str:
    line = gate_line(gate)
    return f"{line.name}: {line.explanation}"


def _worst(figure: Figure, values: Mapping[str, float | None]) -> str:
    """A gate on the whole suite still points to the language to look at first."""
    measured = {code: value for code, value in values.items() if value is not None}
    if not measured:
        return ""
    code = (min if figure.higher_is_better else max)(measured, key=measured.__getitem__)
    return f"; worst in {code} ({show(measured[code], figure.unit)})"
