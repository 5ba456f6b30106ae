"""`summary.md` and `junit.xml`: a run as a CI job shows it. Neither ever holds a caller's words."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import islice
from xml.etree.ElementTree import Element, SubElement, indent, tostring

from voice_eval_pipeline.analysis.gates import failing_expectations
from voice_eval_pipeline.metrics.figures import headline_figures
from voice_eval_pipeline.metrics.metric import Figure
from voice_eval_pipeline.records.comparison import Comparison
from voice_eval_pipeline.records.outcome import Outcome
from voice_eval_pipeline.records.report import Cohort, Report, Scope
from voice_eval_pipeline.records.result import ConversationResult, Result
from voice_eval_pipeline.reports.display import (
    MODE_NOTES,
    clip,
    counted,
    outcome_title,
    read,
    short_label,
    show,
    show_age,
    show_interval,
    show_time,
    unbeaten_table,
)
from voice_eval_pipeline.reports.gate_lines import GateLine, all_gates, gate_lines
from voice_eval_pipeline.reports.groups import recorded_error, turn_name
from voice_eval_pipeline.reports.reasons import spoilt_timings, untranscribed_turns
from voice_eval_pipeline.suite.config import JUDGE_MODEL

MAX_LINES = 10
MAX_LANGUAGES = 24
MAX_FAILED_TURNS = 200

_GATE_GROUPS = {"absolute": "run", "regression": "regression", "judge": "judge"}
_MARKUP = re.compile(r"[\\`*\[\]<>|~&$#]|(?<![^\W_])_|_(?![^\W_])|^[-+]|(?<=\d)[.)](?= |$)")
# Forges link mentions, issue numbers, addresses and emoji names even when they are escaped.
_AUTOLINK = re.compile(r"[@#](?=\w)|:(?=//|[\w+-]+:)|www(?=\.)", re.IGNORECASE)


def render_summary(report: Report, outcome: Outcome, comparison: Comparison | None = None) -> str:
    """A run in one screen, for a pull request or a job's summary."""
    failed = sum(result.status == "failed" for result in report.results)
    turns = f"{len(report.results) - failed:,} of {counted(len(report.results), 'turn')} completed"
    warnings = [*_carried_over(report), *report.warnings, *(comparison.warnings if comparison else ())]
    spend = _spend(report) + (", not counting the judge" if JUDGE_MODEL in report.config else "")
    blocks = [
        f"## {markdown_text(report.suite, 80)}: {outcome_title(outcome)}",
        f"**{report.mode.capitalize()} run.** {MODE_NOTES[report.mode]}",
        _bullets(outcome.reasons),
        "\n".join(f"- {markdown_text(line, 2000)}" for line in outcome.worse),
        _gates(gate_lines(all_gates(report, comparison))),
        _headlines(report, comparison),
        _languages(report),
        _unbeaten(report, outcome),
        "**Warnings**\n\n" + _bullets(warnings) if warnings else "",
        f"{turns} · {spend} · {markdown_text(show_time(report.created_at))} · exit code {outcome.exit_code}",
    ]
    return "\n\n".join(filter(None, blocks)) + "\n"


def markdown_text(words: str, most: int = 300) -> str:
    """Escapes users' words, so that Markdown shows them as plain text."""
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


def _gates(lines: Sequence[GateLine]) -> str:
    applied = [line for line in lines if line.status != "skipped"]
    failed = [
        (f"{markdown_text(line.name)} ({_GATE_GROUPS[line.kind]})", line.actual, line.limit)
        for line in applied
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


def _unbeaten(report: Report, outcome: Outcome) -> str:
    if not report.leaderboard:
        return ""
    header, rows = unbeaten_table(report, outcome)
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


def render_junit(report: Report, outcome: Outcome, comparison: Comparison | None = None) -> bytes:
    """A test case for each gate, and an error for each failed turn."""
    # CI systems show names and seldom properties, so a mode that is not live goes into the name.
    root = Element(
        "testsuites", name=clip(report.suite) + ("" if report.mode == "live" else f" ({report.mode})")
    )
    gates = gate_lines(all_gates(report, comparison))
    for kind in filter({line.kind for line in gates}.__contains__, _GATE_GROUPS):
        suite = _suite(root, f"{_GATE_GROUPS[kind]} gates", report)
        for line in (line for line in gates if line.kind == kind):
            case = _case(suite, line.name)
            if line.status == "failed":
                _problem(case, "failure", "GateFailed", line.explanation)
            elif line.status == "skipped":
                SubElement(case, "skipped", message=line.explanation)
            else:
                SubElement(case, "system-out").text = line.explanation
    if any(result.checks for result in report.results):
        _add_expectations(_suite(root, "expectations", report), report)
    _add_turns(_suite(root, "turns", report), report)
    if outcome.worse:
        SubElement(root[-1], "system-out").text = "\n".join(clip(line, 2000) for line in outcome.worse)
    if outcome.exit_code and root.find(".//failure") is None and root.find(".//error") is None:
        # A red run must never leave a green file.
        reasons = clip("; ".join(outcome.reasons), 1000) or f"exit code {outcome.exit_code}"
        _problem(_case(_suite(root, "outcome", report), "the run passed"), "error", outcome.cause, reasons)

    counted_tags = {"tests": "testcase", "failures": "failure", "errors": "error", "skipped": "skipped"}
    for element in (root, *root):
        for attribute, tag in counted_tags.items():
            element.set(attribute, str(len(element.findall(f".//{tag}"))))
        element.set("time", f"{sum(float(case.attrib['time']) for case in element.iter('testcase')):.3f}")
    # Jenkins's schema allows it only on a `testsuite`.
    del root.attrib["skipped"]
    indent(root)
    document: bytes = tostring(root, encoding="utf-8", xml_declaration=True)
    return document + b"\n"


def _add_turns(suite: Element, report: Report) -> None:
    failed = [result for result in report.results if result.status == "failed"]
    if len(failed) < len(report.results):
        name = "the turns that completed" if failed else "every turn completed"
        _case(suite, name, sum(map(_seconds, report.results)))
    for line in spoilt_timings(report):
        _problem(_case(suite, "enough timings were left"), "error", "TimingsSpoilt", clip(line, 1000))
    for line in untranscribed_turns(report.results):
        _problem(_case(suite, "every reply was transcribed"), "error", "Untranscribed", clip(line, 1000))
    for result in failed[:MAX_FAILED_TURNS]:
        error = recorded_error(result)
        stage = f"{error.stage}: " if error.stage else ""
        status = f" (status {error.status_code})" if error.status_code else ""
        message = stage + clip(error.message, 300) + status
        _problem(_case(suite, turn_name(result)), "error", clip(error.type), message)
    if len(failed) > MAX_FAILED_TURNS:
        rest = counted(len(failed) - MAX_FAILED_TURNS, "more failed turn")
        _problem(_case(suite, "further failed turns"), "error", "TurnsFailed", f"{rest}; see report.json")


def _seconds(row: Result) -> float:
    """How long a turn took, or else how long it was from its first speech to its last."""
    if (total := row.value("total_turn")) is not None or not row.speech_ms:
        return (total or 0) / 1000
    moments = [*row.speech_ms.caller, *(end for _, end in row.speech_ms.agent)]
    return (max(moments, default=0) - min(moments, default=0)) / 1000


def _add_expectations(suite: Element, report: Report) -> None:
    """A test for each case with an unmet expectation. It fails only if a gate failed on expectations."""
    unmet: defaultdict[str, list[Result]] = defaultdict(list)
    for result in report.results:
        if any(check.failed or check.unchecked for check in result.checks):
            unmet[result.case_id].append(result)
    failing = failing_expectations(report.gates)
    if not unmet:
        _case(suite, "every expectation held")
    for case_id, rows in islice(unmet.items(), MAX_FAILED_TURNS):
        case = _case(suite, clip(case_id))
        for how, tag, kind in (
            ("failed", "failure", "ExpectationFailed"),
            ("unchecked", "error", "Unchecked"),
        ):
            lines = [line for row in rows for line in _unmet_lines(row, how)]
            if lines and how == "failed" and failing.isdisjoint(map(Scope.of, rows)):
                SubElement(case, "system-out").text = clip(
                    f"failed, within the gates: {'; '.join(lines)}", 1000
                )
            elif lines:
                _problem(case, tag, kind, clip("; ".join(lines), 1000))
    if len(unmet) > MAX_FAILED_TURNS:
        rest = counted(len(unmet) - MAX_FAILED_TURNS, "more case")
        SubElement(suite, "system-out").text = f"{rest} did not hold; see report.json"


def _unmet_lines(row: Result, how: str) -> Iterator[str]:
    """One for the turn, and one for its whole conversation that says how it ended."""
    for check in row.checks:
        where = turn_name(row, with_turn=check is not row.conversation)
        if isinstance(check, ConversationResult) and check.ended_by:
            where += f" (ended by {check.ended_by} after {counted(check.turns, 'turn')})"
        if labels := dict.fromkeys(map(check.label, getattr(check, how))):
            yield f"{where}: {', '.join(labels)}"


def _suite(root: Element, name: str, report: Report) -> Element:
    suite = SubElement(root, "testsuite", name=f"{root.attrib['name']}.{name}")
    properties = SubElement(suite, "properties")
    SubElement(properties, "property", name="mode", value=report.mode)
    SubElement(properties, "property", name="created_at", value=clip(report.created_at))
    return suite


def _case(suite: Element, name: str, seconds: float = 0) -> Element:
    return SubElement(suite, "testcase", classname=suite.attrib["name"], name=name, time=f"{seconds:.3f}")


def _problem(case: Element, tag: str, kind: str, message: str) -> None:
    SubElement(case, tag, type=kind, message=message).text = message
