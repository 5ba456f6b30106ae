"""`summary.md`: a run in one screen, for a pull request or a CI job. It never holds a caller's words."""

import re
from collections.abc import Sequence

from voice_eval_pipeline.metrics.figures import headline_figures
from voice_eval_pipeline.metrics.metric import Figure
from voice_eval_pipeline.records.comparison import Comparison
from voice_eval_pipeline.records.config import JUDGE_MODEL
from voice_eval_pipeline.records.outcome import Outcome
from voice_eval_pipeline.records.report import Cohort, Gate, Report
from voice_eval_pipeline.reports.display import (
    MODE_NOTES,
    clip,
    counted,
    outcome_title,
    short_label,
    show,
    show_age,
    show_interval,
    show_time,
)
from voice_eval_pipeline.reports.gate_lines import gate_families
from voice_eval_pipeline.reports.readings import read, unbeaten_table

MAX_LINES = 10
MAX_LANGUAGES = 24

_MARKUP = re.compile(r"[\\`*\[\]<>|~&$#]|(?<![^\W_])_|_(?![^\W_])|^[-+]|(?<=\d)[.)](?= |$)")
# Forges link mentions, issue numbers, addresses and emoji names even when they are escaped.
_AUTOLINK = re.compile(r"[@#](?=\w)|:(?=//|[\w+-]+:)|www(?=\.)", re.IGNORECASE)


def render_summary(
    report: Report, outcome: Outcome, comparison: Comparison | None = None, judge_gates: Sequence[Gate] = ()
) -> str:
    failed = sum(result.status == "failed" for result in report.results)
    turns = f"{len(report.results) - failed:,} of {counted(len(report.results), 'turn')} completed"
    own = (warning for warning in report.warnings if warning not in outcome.ungated)
    warnings = [*_carried_over(report), *own, *(comparison.warnings if comparison else ())]
    spend = _spend(report) + (", not counting the judge" if JUDGE_MODEL in report.config else "")
    blocks = [
        f"## {markdown_text(report.suite, 80)}: {outcome_title(outcome)}",
        f"**{report.mode.capitalize()} run.** {MODE_NOTES[report.mode]}",
        _bullets(outcome.reasons),
        "\n".join(f"- {markdown_text(line, 2000)}" for line in outcome.worse),
        _bullets(outcome.ungated),
        _gates(report, comparison, judge_gates),
        _headlines(report, comparison),
        _languages(report),
        _unbeaten(report),
        "**Warnings**\n\n" + _bullets(warnings) if warnings else "",
        f"{turns} · {spend} · {markdown_text(show_time(report.created_at))} · exit code {outcome.exit_code}",
    ]
    return "\n\n".join(filter(None, blocks)) + "\n"


def markdown_text(words: str, most: int = 300) -> str:
    """Users' words, such that Markdown shows them and does nothing else."""
    unlinked = _AUTOLINK.sub("\\g<0>\u2060", clip(words, most).strip())
    return _MARKUP.sub(r"\\\g<0>", unlinked)


def _bullets(lines: Sequence[str]) -> str:
    shown = [f"- {markdown_text(line)}" for line in lines[:MAX_LINES]]
    if len(lines) > MAX_LINES:
        shown.append(f"- and {len(lines) - MAX_LINES:,} more")
    return "\n".join(shown)


def markdown_table(header: Sequence[str], rows: Sequence[Sequence[str]]) -> str:
    rule = [":--", *["--:"] * (len(header) - 1)]
    return "\n".join(f"| {' | '.join(cells)} |" for cells in (header, rule, *rows))


def _gates(report: Report, comparison: Comparison | None, judge_gates: Sequence[Gate]) -> str:
    families = gate_families(report, comparison, judge_gates)
    applied = [(family, line) for family in families for line in families[family] if line.status != "skipped"]
    failed = [
        (f"{markdown_text(line.name)} ({family})", line.actual, line.limit)
        for family, line in applied
        if line.status == "failed"
    ]
    count = f"{len(applied) - len(failed):,} of {counted(len(applied), 'gate')} passed."
    if not failed:
        return count
    if len(failed) > MAX_LINES:
        count += f" The first {MAX_LINES} that failed:"
    return f"{count}\n\n{markdown_table(('Failed gate', 'Actual', 'Limit'), failed[:MAX_LINES])}"


def _value(figure: Figure, cohort: Cohort) -> str:
    reading = read(figure, cohort)
    return show(reading.value, figure.unit) + (" (few samples)" if reading.few_samples else "")


def _headlines(report: Report, comparison: Comparison | None) -> str:
    suite = report.aggregates.suite
    rows = []
    for figure in headline_figures(suite):
        interval = show_interval(suite.intervals.get(figure.name), figure.unit)
        row = [short_label(figure.label), _value(figure, suite), interval or "–"]
        if comparison:
            change = comparison.evidence.suite.get(figure.name)
            verdict = f" ({change.verdict})" if change and change.verdict else ""
            row.append(show(change.delta if change else None, figure.unit, signed=True) + verdict)
        rows.append(row)
    table = markdown_table(
        ["Figure", "Value", "95% interval", *(["Against baseline"] if comparison else [])], rows
    )
    if not report.aggregates.by_combination:
        return table
    first = report.aggregates.by_combination[0]
    variant, condition = markdown_text(first.variant, 80), markdown_text(first.condition, 80)
    return f"Figures describe {variant} on the {condition} line.\n\n{table}"


def _languages(report: Report) -> str:
    languages = list(report.aggregates.by_language.items())
    if len(languages) < 2:
        return ""
    figures = headline_figures(report.aggregates.suite)
    rows = [
        [markdown_text(code, 40), *(_value(figure, cohort) for figure in figures)]
        for code, cohort in languages[:MAX_LANGUAGES]
    ]
    table = markdown_table(["Language", *(short_label(figure.label) for figure in figures)], rows)
    return f"<details><summary>By language</summary>\n\n{table}\n\n</details>"


def _unbeaten(report: Report) -> str:
    if not report.leaderboard:
        return ""
    header, rows = unbeaten_table(report)
    header, *rows = ([markdown_text(cell, 120) for cell in row[:MAX_LINES]] for row in (header, *rows))
    return f"<details><summary>Unbeaten variants</summary>\n\n{markdown_table(header, rows)}\n\n</details>"


def _carried_over(report: Report) -> list[str]:
    captures = report.provenance.captures if report.provenance else {}
    old = [f"{code} ({show_age(c.age_hours)} old)" for code, c in captures.items() if c.carried_over]
    return [f"Carried over from earlier runs: {', '.join(old)}"] if old else []


def _spend(report: Report) -> str:
    if report.mode != "live":
        return "no vendor was paid"
    if report.spend is None:
        return f"estimated cost {show(report.aggregates.suite.estimated_cost_inr, 'INR')}"
    return f"spent {show(report.spend.ledger_inr, 'INR')} of {show(report.spend.budget_inr, 'INR')}"
