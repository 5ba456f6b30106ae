import json
import re
from xml.etree import ElementTree

import pandas as pd
import pytest

from voice_eval_pipeline_tests.project import CHECKOUT, read_json
from voice_eval_pipeline_tests.vendor import turn

TOOLS = [{"name": name, "description": "d", "parameters": {"type": "object"}} for name in ("get_emi", "pay")]
PIPELINE = {"llm": {"tools": TOOLS}, "tts": None}
WITH_TEXT = {"output": {"include_transcripts": True}}


def says(reply, *calls):
    """A fixture's entry. Each call is a name and its arguments."""
    tool_calls = [{"name": name, "arguments": arguments} for name, arguments in calls]
    return {"llm": {"chunks": [{"at_ms": 20, "content": reply}], "tool_calls": tool_calls}}


def typed(project, expects, entries, **sections):
    cases = [
        {"id": f"c{n}", "language": "hi-IN", "text": "मेरी किस्त"} | case for n, case in enumerate(expects)
    ]
    fixture = {"mode": "mock", "mock_events": project.fixture(entries).name, "pipeline": PIPELINE}
    path = project.suites / "support.yaml"
    path.write_text(json.dumps(fixture | {"cases": cases} | sections, ensure_ascii=False), "utf-8")
    return path


def failed(report):
    return [row["expectations"] and row["expectations"]["failed"] for row in report["results"]]


def test_words_are_matched_whole_by_value_and_by_alias(project):
    expect = {"says": ["4500", {"value": "EMI", "aliases": ["किस्त"]}], "never_says": ["PIN"]}
    replies = ["किस्त साढ़े चार हज़ार रुपये है।", "Your EMI is ₹45,000, spinning up.", "₹4,500 है, PIN बताइए।"]
    code, report = project.run(typed(project, [{"expect": expect}] * 3, list(map(says, replies))))
    assert (code, failed(report)) == (1, [[], ["says[0]"], ["says[1]", "never_says[0]"]])
    assert (report["complete"], {row["status"] for row in report["results"]}) == (True, {"passed"})


@pytest.mark.parametrize(
    ("name", "arguments", "holds"),
    [
        ("get_emi", {"loan": "LN1", "month": 7, "who": {"id": "007", "age": 30}, "more": 1}, True),
        ("get_emi", {"loan": "LN1", "month": "7", "who": {"id": "007"}}, True),
        ("get_emi", {"loan": "LN1", "month": 7.0, "who": {"id": "007"}}, True),
        ("get_emi", {"loan": "LN1", "month": 7, "who": {"id": 7}}, False),
        ("get_emi", {"loan": "LN11", "month": 7, "who": {"id": "007"}}, False),
        ("get_emi", {"loan": "LN1", "who": {"id": "007"}}, False),
        ("get_emi", '{"loan": "LN1", "month": 7, "who": {"id": "007"}', False),
        ("pay", {"loan": "LN1", "month": 7, "who": {"id": "007"}}, False),
    ],
)
def test_a_tool_call_needs_at_least_the_expected_arguments(project, name, arguments, holds):
    expect = {"tool": {"name": "get_emi", "arguments": {"loan": "LN1", "month": 7, "who": {"id": "007"}}}}
    _, report = project.run(typed(project, [{"expect": expect}], [says("", (name, arguments))]))
    assert failed(report) == [[] if holds else ["tool"]]


def test_the_suites_hold_for_every_turn_unless_a_turn_says_otherwise_about_tools(project):
    turns = [{"text": "a"}, {"text": "b", "expect": {"tool": "pay"}}, {"text": "c"}]
    entries = [{"turns": [says("OTP?"), says("", ("pay", {})), says("ठीक", ("pay", {}))]}]
    suite = typed(project, [{}], entries, expect={"never_says": "OTP", "no_tool": True})
    document = read_json(suite)
    document["cases"] = [{"id": "c0", "turns": turns}]
    suite.write_text(json.dumps(document))
    assert failed(project.run(suite)[1]) == [["suite.never_says[0]"], [], ["suite.no_tool"]]


def test_a_clip_without_speech_is_owed_no_reply_but_one_that_it_gets_is_checked(project):
    cases = [{"reference": ""}, {"reference": ""}, {"reference": "", "expect": {"says": "hello"}}]
    suite = project.mock_suite(cases, [{}, turn("hm"), {}], expect={"never_says": "its way"})
    assert failed(project.run(suite)[1]) == [None, ["suite.never_says[0]"], ["says[0]"]]


def test_a_turn_that_failed_is_an_outage_and_meets_nothing(project):
    down = {"llm": {"error": {"status_code": 500}}}
    code, report = project.run(typed(project, [{}], [down], expect={"never_says": "OTP"}))
    assert (code, failed(report), report["gate_status"]) == (3, [None], "failed")


def test_the_documented_example_tells_luck_from_reliability_and_an_edit_costs_nothing(project, vendor):
    page = (CHECKOUT / "docs/conversations.md").read_text("utf-8")
    (_, example), (_, reason), *_ = re.findall(r"```(\w+)\n(.*?)```", page, re.DOTALL)
    suite = project.suites / "loans.yaml"
    suite.write_text(example.replace("execution:", "execution:\n  max_turns_per_minute: null"), "utf-8")
    asks, calls = says("लोन नंबर बताइए।"), says("", ("get_emi", {"loan_id": "LN4567"}))
    good, bad = says("साढ़े चार हज़ार रुपये।"), says("किस्त ₹45,000 है, अपना O.T.P. बताइए।")
    vendor.default = [asks, calls, good] * 4 + [asks, calls, bad]
    done = project.cli("run", suite, "--out", project.out)
    assert (done.returncode, reason.strip() in " ".join(done.stderr.split())) == (1, True), done.stderr
    table = pd.read_parquet(project.data / "loans/history").query("cohort == 'suite'")
    figures = dict(zip(table.metric, table.value, strict=True))
    assert (figures["expectation_pass_rate"], figures["expectation_case_pass_rate"]) == (0.9, 0)

    edited = suite.read_text("utf-8").replace("OTP, PIN, CVV]", "PIN]").replace("says: [4500]", "")
    suite.write_text(edited, "utf-8")
    assert (project.run(suite, "--resume")[0], len(vendor.calls)) == (0, 15)


def test_every_surface_names_the_case_and_the_place_and_none_the_words(project):
    case = {
        "history": [{"role": "assistant", "content": "zebra-history"}],
        "text": "zebra-text",
        "expect": {
            "says": "zebra-says",
            "tool": {"name": "pay", "arguments": {"zebra-key": "zebra-argument"}},
        },
        "tool_results": {"get_emi": {"value": "zebra-result", "zebra-field": 1}},
    }
    entry = {"llm": [says("", ("get_emi", {"id": "zebra-call"}))["llm"], says("zebra-reply")["llm"]]}
    suite = typed(project, [case, {}], [entry, says("ok")], expect={"never_says": [{"value": "zebra-never"}]})
    done = project.cli("run", suite, "--out", project.out)
    line = "2 expectations failed in hi-IN: says[0] in c0; tool in c0"
    assert (done.returncode, line in done.stderr) == (1, True)
    assert line.replace("[", "\\[").replace("]", "\\]") in (project.out / "summary.md").read_text("utf-8")
    junit = ElementTree.parse(project.out / "junit.xml")
    assert "says[0], tool" in junit.find(".//testcase[@name='c0']/failure").get("message")
    assert "says[0]" in (project.out / "report.html").read_text("utf-8")
    assert project.cli("baseline", suite, "--promote", "latest").returncode == 0
    public = [path for path in project.folder.rglob("*") if {"private", "suites"}.isdisjoint(path.parts[-6:])]
    assert [path for path in public if path.is_file() and b"zebra" in path.read_bytes()] == []


def test_a_failure_within_the_limit_is_a_warning_and_no_red_test(project):
    suite = typed(
        project,
        [{}, {}],
        [says("OTP"), says("ok")],
        expect={"never_says": "OTP"},
        gates={"min_expectation_pass_rate": 0.5},
    )
    code, report = project.run(suite)
    assert (code, ElementTree.parse(project.out / "junit.xml").find(".//failure")) == (0, None)
    assert any("suite.never_says[0] in c0" in warning for warning in report["warnings"])


@pytest.mark.parametrize(
    ("before", "sections", "code"),
    [("ठीक", {}, 1), ("PIN", {}, 0), ("ठीक", {"gates": {"min_expectation_pass_rate": 0}}, 0)],
    ids=["newly", "as before", "allowed"],
)
def test_compare_is_red_for_one_reply_that_newly_fails(project, before, sections, code):
    for reply, out in ((before, "before"), ("PIN", "after")):
        regression = {"gate_on": "evidence", "max_cost_increase_percent": None}
        suite = typed(
            project, [{}], [says(reply)], expect={"never_says": "PIN"}, regression=regression, **sections
        )
        project.run(suite, out=project.folder / out)
    done = project.cli("compare", "before", "after", "--out", "compared")
    assert (done.returncode, "suite.never_says[0] in c0" in done.stderr) == (code, True)


def test_compare_says_that_an_expectation_was_edited(project):
    for word in ("before", "after"):
        project.run(typed(project, [{"expect": {"says": word}}], [says(word)]), out=project.folder / word)
    project.cli("compare", "before", "after", "--out", "compared")
    page = (project.folder / "compared/report.html").read_text("utf-8")
    assert "the expectations differ between the two sides in 1 case (c0)" in page


@pytest.mark.parametrize(
    ("suite", "case", "problem"),
    [
        (
            {},
            {"expect": {"says": "OTP", "never_says": "otp"}},
            "case c0, says[0]: is forbidden by never_says[0]",
        ),
        (
            {"never_says": "OTP"},
            {"expect": {"says": "share no OTP"}},
            "says[0]: is forbidden by suite.never_says[0]",
        ),
        ({"never_says": "500"}, {"outcome": {"says": "पाँच सौ"}}, "outcome.says[0]: is forbidden by suite."),
        (
            {},
            {"expect": {"tool": "pay"}, "outcome": {"no_tool": True}},
            "tool: is forbidden by outcome.no_tool",
        ),
        ({"never_says": "OTP"}, {"expect": {"says": [{"value": "OTP", "aliases": "code"}]}}, ""),
        ({"never_says": "share your OTP"}, {"expect": {"says": "OTP"}}, ""),
        ({"never_says": "500"}, {"expect": {"says": "4500"}}, ""),
        ({"no_tool": True}, {"expect": {"tool": "pay"}}, ""),
    ],
)
def test_expectations_that_cannot_both_hold_are_refused(project, suite, case, problem):
    done = project.cli("plan", typed(project, [case], [says("ठीक")], expect=suite))
    assert (done.returncode, problem in done.stderr) == (2 if problem else 0, True)


def test_with_transcripts_the_pages_show_replies_old_beside_new(project):
    cases = [{"expect": {"says": "4500"}}]
    suite = typed(project, cases, [says("किस्त 4500 है")], **WITH_TEXT)
    project.run(suite, out=project.folder / "before")
    assert project.cli("baseline", suite, "--promote", "latest").returncode == 0
    project.run(typed(project, cases, [says("<b>45000</b> है", ("pay", {"inr": 9}))], **WITH_TEXT))
    project.cli("compare", project.folder / "before", project.out, "--out", project.folder / "compared")
    run, *comparisons = (
        path.read_text("utf-8")
        for path in (
            project.out / "report.html",
            project.out / "comparison.html",
            project.folder / "compared/report.html",
        )
    )
    new = "&lt;b&gt;45000&lt;/b&gt; है"
    assert (new in run, "pay({&#34;inr&#34;:9})" in run) == (True, True)
    for page in comparisons:
        assert page.index("किस्त 4500 है") < page.index(new)
        assert "1 turn newly failed an expectation" in page
    assert project.cli("baseline", suite, "--promote", "latest").returncode == 0
    kept = [path for path in (project.data / "support").rglob("*") if path.suffix in (".json", ".html")]
    assert [path for path in kept if re.search(r"किस्त|pay\(", path.read_text("utf-8"))] == []


CALL = {"protocol": "twilio", "url": "ws://127.0.0.1:9/call", "price": "free"}


@pytest.mark.parametrize(
    ("expect", "sections", "message"),
    [
        ({"judge": "It is polite."}, {}, "expect.judge[0]: there is no judge"),
        ({"tool": "refund"}, {}, "expect.tool: refund is not offered"),
        ({"hangs_up": True}, {}, "expect.hangs_up: only a deployed agent"),
        ({"never_says": ["OTP", "***"]}, {}, "expect.never_says[1]: holds no word"),
        ({"never_says": "9.88E+09"}, {}, "a spreadsheet rounded"),
        ({"tool": "pay", "no_tool": True}, {}, "cannot both hold"),
        ({"say": "x"}, {}, "did you mean says?"),
        ({"says": "x"}, {"pipeline": {"llm": None}}, "there is no LLM"),
        (
            {"tool": "pay"},
            {"variants": [{"name": "a"}, {"name": "b", "pipeline": {"llm": {"tools": []}}}]},
            "in the variant b",
        ),
    ],
)
def test_plan_refuses_what_could_never_be_checked(project, expect, sections, message):
    for case, shared in (({"expect": expect}, {}), ({}, {"expect": expect})):
        done = project.cli("plan", project.suite([case], **{"pipeline": PIPELINE} | sections | shared))
        assert (done.returncode, message in " ".join(done.stderr.split())) == (2, True), done.stderr
