"""`summary.md` and the JUnit file."""

from xml.etree import ElementTree

import pytest
from markdown_it import MarkdownIt

from voice_eval_pipeline.records.outcome import Outcome
from voice_eval_pipeline.records.result import CallSpeech, TurnError
from voice_eval_pipeline.reports.ci_files import MAX_FAILED_TURNS, render_junit, render_summary
from voice_eval_pipeline_tests.reports.samples import (
    HOSTILE,
    comparison,
    failed_turn,
    gate,
    report,
    turn,
    words,
)

PASSED = Outcome("passed", 0, [])
FAILED = Outcome("regression", 1, ["normalized WER rose in ta-IN"])
JUDGE = gate(
    0.5, 0.9, name="intent accuracy", figure="intent_accuracy", direction="min", status="failed", kind="judge"
)
REFUSED = TurnError("Refused", "the key was refused", 403, "stt", detail="you said: send my bell")


def counts(element):
    skipped = sum(int(suite.get("skipped")) for suite in element.iter("testsuite"))
    return [*(int(element.get(name)) for name in ("tests", "failures", "errors")), skipped]


def test_the_summary_gives_the_verdict_the_mode_and_every_failed_gate():
    summary = render_summary(report(mode="mock", gates=[gate(0.5, 0.6), JUDGE]), FAILED, comparison())
    assert summary.startswith("## helpline: failed\n\n**Mock run.**")
    for line in (
        "- normalized WER rose in ta-IN",
        "1 of 3 gates passed.",
        "| normalized WER increase (regression) | +0.250 | ≤ +0.020 |",
        "| intent accuracy (judge) | 0.500 | ≥ 0.900 |",
        "| Normalized WER mean | 0.500 | – | +0.250 (worse) |",
        "| EOS to first audio p95 | 700 ms (few samples) | – | – |",
    ):
        assert line in summary.splitlines()


@pytest.mark.parametrize(
    "name",
    [
        "a|b\\|c",
        "[x](y) ![x](y)",
        "<img src=x>",
        "*a* _b_ `c` ~~d~~",
        "# a",
        "- a",
        "1. a",
        "&amp;",
        "snake_case",
    ],
)
def test_a_name_stays_text_in_markdown(name):
    def as_html(text):
        run = report(suite=text, gates=[gate(name=text)], warnings=[text])
        markdown = render_summary(run, Outcome("regression", 1, [text]))
        return MarkdownIt().enable(["table", "strikethrough"]).render(markdown)

    assert as_html(name).count("<") == as_html("plain").count("<")
    assert words(as_html(name)).count(name) == 4


def test_a_name_mentions_nobody_and_links_nowhere():
    summary = render_summary(report(warnings=["@team #12 https://example.test www.example.test"]), PASSED)
    assert not any(live in summary for live in ("@team", "#12", "://", "www."))


def test_the_summary_of_a_huge_run_fits_a_pull_request_comment():
    long = "|" * 5000
    run = report(suite=long, gates=[gate(name=long)] * 500, warnings=[long] * 500)
    assert len(render_summary(run, Outcome("regression", 1, [long] * 500))) < 20_000


def test_neither_file_holds_words_even_when_the_report_does():
    run = report(
        [turn("a", with_text=True), failed_turn("b", REFUSED)], [{"id": "a", "reference": "send my bill"}]
    )
    assert "send my" not in render_summary(run, FAILED) + render_junit(run, FAILED).decode()


def test_junit_has_a_case_for_each_gate_and_an_error_for_each_failed_turn():
    run = report(
        [turn(), failed_turn("refund", REFUSED)], gates=[gate(0.1), gate(0.5), gate(0.5, None), JUDGE]
    )
    root = ElementTree.fromstring(render_junit(run, FAILED, comparison()))
    assert counts(root) == [7, 3, 1, 1]
    assert counts(root[0]) == [3, 1, 0, 1]
    assert root.find(".//failure").get("message") == "0.500 is above the limit of 0.250"
    assert root.find(".//testcase[@name='refund r1']/error").text == "stt: the key was refused (status 403)"


def test_junit_is_timed_and_has_only_the_attributes_of_jenkinss_schema():
    spoken = turn("call", latency_ms={}, speech_ms=CallSpeech([1000, 2000], [[2500, 4000]]))
    root = ElementTree.fromstring(
        render_junit(report([turn(latency_ms={"total_turn": 1234.5678}), spoken]), PASSED)
    )
    assert set(root.attrib) == {"name", "tests", "failures", "errors", "time"}
    assert [each.get("time") for each in (root, *root)] == ["4.235", "0.000", "4.235"]
    assert [case.get("time") for case in root.iter("testcase")] == ["0.000", "4.235"]


def test_junit_is_green_only_when_the_run_is():
    assert counts(ElementTree.fromstring(render_junit(report(), PASSED))) == [2, 0, 0, 0]
    assert counts(ElementTree.fromstring(render_junit(report(), Outcome("budget", 2, [])))) == [3, 0, 1, 0]


def test_junit_is_valid_and_capped_whatever_the_turns_hold():
    turns = [failed_turn(HOSTILE, TurnError(HOSTILE, HOSTILE), variant=HOSTILE)] * (MAX_FAILED_TURNS + 50)
    run = report(turns, suite=HOSTILE, gates=[gate(name=HOSTILE)])
    errors = ElementTree.fromstring(render_junit(run, FAILED)).findall(".//error")
    assert len(errors) == MAX_FAILED_TURNS + 1
    assert errors[-1].text == "50 more failed turns; see report.json"
