"""JUnit XML: a test case for each gate, an error for each failed turn, and never a caller's words."""

from collections import defaultdict
from collections.abc import Sequence
from itertools import islice
from xml.etree.ElementTree import Element, SubElement, indent, tostring

from voice_eval_pipeline.analysis.expectations import gate_failed
from voice_eval_pipeline.records.comparison import Comparison
from voice_eval_pipeline.records.outcome import Outcome
from voice_eval_pipeline.records.report import Gate, Report
from voice_eval_pipeline.records.result import Result
from voice_eval_pipeline.reports.display import clip, counted
from voice_eval_pipeline.reports.expectations import places
from voice_eval_pipeline.reports.failures import recorded_error, turn_name
from voice_eval_pipeline.reports.gate_lines import gate_families

MAX_FAILED_TURNS = 200


def render_junit(
    report: Report, outcome: Outcome, comparison: Comparison | None = None, judge_gates: Sequence[Gate] = ()
) -> bytes:
    # CI systems show names and seldom properties, so a mode that is not live goes into the name.
    root = Element(
        "testsuites", name=clip(report.suite) + ("" if report.mode == "live" else f" ({report.mode})")
    )
    for family, lines in gate_families(report, comparison, judge_gates).items():
        suite = _suite(root, f"{family} gates", report)
        for line in lines:
            case = _case(suite, line.name)
            if line.status == "failed":
                _problem(case, "failure", "GateFailed", line.explanation)
            elif line.status == "skipped":
                SubElement(case, "skipped", message=line.explanation)
            else:
                SubElement(case, "system-out").text = line.explanation
    if any(result.expectations for result in report.results):
        _add_expectations(_suite(root, "expectations", report), report)
    _add_turns(_suite(root, "turns", report), report)
    if caveats := [*outcome.worse, *outcome.ungated]:
        SubElement(root[-1], "system-out").text = "\n".join(clip(line, 2000) for line in caveats)
    if outcome.exit_code and root.find(".//failure") is None and root.find(".//error") is None:
        # A red run must never leave a green file.
        reasons = clip("; ".join(outcome.reasons), 1000) or f"exit code {outcome.exit_code}"
        _problem(_case(_suite(root, "outcome", report), "the run passed"), "error", outcome.cause, reasons)

    counted_tags = {"tests": "testcase", "failures": "failure", "errors": "error", "skipped": "skipped"}
    for element in (root, *root):
        for attribute, tag in counted_tags.items():
            element.set(attribute, str(len(element.findall(f".//{tag}"))))
    indent(root)
    document: bytes = tostring(root, encoding="utf-8", xml_declaration=True)
    return document + b"\n"


def _add_turns(suite: Element, report: Report) -> None:
    failed = [result for result in report.results if result.status == "failed"]
    if not failed:
        _case(suite, "every turn completed")
    for result in failed[:MAX_FAILED_TURNS]:
        error = recorded_error(result)
        stage = f"{error.stage}: " if error.stage else ""
        status = f" (status {error.status_code})" if error.status_code else ""
        message = stage + clip(error.message, 300) + status
        _problem(_case(suite, turn_name(result)), "error", clip(error.type), message)
    if len(failed) > MAX_FAILED_TURNS:
        rest = counted(len(failed) - MAX_FAILED_TURNS, "more failed turn")
        _problem(_case(suite, "further failed turns"), "error", "TurnsFailed", f"{rest}; see report.json")


def _add_expectations(suite: Element, report: Report) -> None:
    """A test for each case in which one did not hold. It is red only if the run is."""
    unmet: defaultdict[str, list[Result]] = defaultdict(list)
    for result in report.results:
        if result.expectations and not result.expectations.held:
            unmet[result.case_id].append(result)
    if not unmet:
        _case(suite, "every expectation held")
    for case_id, rows in islice(unmet.items(), MAX_FAILED_TURNS):
        case = _case(suite, clip(case_id))
        for how, tag, kind in (
            ("failed", "failure", "ExpectationFailed"),
            ("unchecked", "error", "Unchecked"),
        ):
            lines = [f"{turn_name(row)}: {', '.join(names)}" for row in rows if (names := places(row, how))]
            if lines and how == "failed" and not gate_failed(report):
                SubElement(case, "system-out").text = clip(
                    f"failed, within the gates: {'; '.join(lines)}", 1000
                )
            elif lines:
                _problem(case, tag, kind, clip("; ".join(lines), 1000))
    if len(unmet) > MAX_FAILED_TURNS:
        rest = counted(len(unmet) - MAX_FAILED_TURNS, "more case")
        SubElement(suite, "system-out").text = f"{rest} did not hold; see report.json"


def _suite(root: Element, name: str, report: Report) -> Element:
    suite = SubElement(root, "testsuite", name=f"{root.attrib['name']}.{name}")
    properties = SubElement(suite, "properties")
    SubElement(properties, "property", name="mode", value=report.mode)
    SubElement(properties, "property", name="created_at", value=clip(report.created_at))
    return suite


def _case(suite: Element, name: str) -> Element:
    return SubElement(suite, "testcase", classname=suite.attrib["name"], name=name)


def _problem(case: Element, tag: str, kind: str, message: str) -> None:
    SubElement(case, tag, type=kind, message=message).text = message
