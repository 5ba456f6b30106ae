"""From an alert to the cause."""

import json
import re
import shlex
import socket
from pathlib import Path

import pytest
import soundfile

from voice_eval_pipeline.reports.server import serve_reports
from voice_eval_pipeline_tests.vendor import REPLY, turn

CASES = [{"language": "bn-IN"}, {"language": "hi-IN"}, {"language": "ta-IN"}, {"language": "te-IN"}]
SLOW = turn(tts={"chunks": [{"at_ms": 600, "bytes": 9600}]})
TONIGHT = [turn(), SLOW, turn("please <b>cook</b> a crab"), {"error": "down"}]


def review(project, *arguments):
    done = project.cli("review", project.suites / "support.yaml", *arguments)
    assert done.returncode == 0, done.stderr
    return Path(json.loads(done.stdout)["review"])


def cases_on(page):
    return re.findall(r"<h2><bdi>(\w+)", page.read_text())


@pytest.fixture
def baseline(project):
    suite = project.mock_suite(CASES, [turn(), turn(), turn("please book a taxi"), turn()])
    project.run(suite)
    project.cli("baseline", suite, "--promote", "latest")


def test_failed_and_worsened_turns_are_shown_worst_first_beside_the_baselines_words(project, baseline):
    project.run(project.mock_suite(CASES, TONIGHT, pipeline={"tts": {"codec": "mulaw"}}), "--retain-audio")
    page = review(project)
    assert cases_on(page) == ["c3", "c2", "c1"]
    for words in ("please &lt;b&gt;cook&lt;/b&gt; a crab", "please book a taxi", REPLY, "was 0.250"):
        assert words in page.read_text()
    assert soundfile.info(page.with_name("2-caller.wav")).duration == 0.3
    assert soundfile.info(page.with_name("2-agent.wav")).frames == 9600
    assert page.is_relative_to(project.data / "private")
    assert {path.stat().st_mode & 0o077 for path in page.parent.iterdir()} == {0}
    assert cases_on(review(project, "--case", "c0")) == ["c0"]


def test_without_a_baseline_the_turns_past_a_failed_gate_are_shown_and_nothing_is_measured(project, vendor):
    vendor.by_language = dict.fromkeys(["bn-IN", "hi-IN"], turn("please book a cap"))
    project.run(project.suite(CASES[:3], gates={"by_language": {"hi-IN": {"max_indic_wer": 0.1}}}))
    assert (cases_on(review(project)), len(vendor.heard)) == (["c1"], 3)


def test_the_page_goes_when_any_text_that_it_quotes_expires(project, baseline):
    project.age_private_files(days=13)
    project.run(project.mock_suite(CASES, TONIGHT))
    page = review(project)
    project.age_private_files(days=2)
    project.cli("prune")
    assert not page.parent.exists()
    text = review(project).read_text()
    assert "crab" in text and "taxi" not in text and "passed their retention" in text


def test_a_clip_that_has_changed_since_the_run_is_not_played_as_its_own(project):
    project.run(project.mock_suite([{}], [turn("no")]))
    soundfile.write(project.suites / "clip.wav", [0.1] * 4800, 16_000)
    text = review(project).read_text()
    assert "<audio" not in text and "has changed since this run" in text


def test_a_conversation_is_reviewed_turn_by_turn(project):
    said = {"audio": "clip.wav", "reference": "please book a cab", "speech_end_ms": 250}
    cases = [
        {
            "id": "c0",
            "language": "en-IN",
            "turns": [{"text": "hello there"}, said | {"expect": {"says": ["taxi"]}}],
        }
    ]
    fixture = project.fixture([{"turns": [turn(), turn("no")]}]).name
    suite = project.suites / "support.yaml"
    settings = {"mode": "mock", "mock_events": fixture, "execution": {"budget_inr": 100}}
    suite.write_text(json.dumps(settings | {"cases": cases}))
    project.run(suite)
    assert re.findall(r"turn \d|Expected [^<]+", review(project).read_text()) == [
        "turn 2",
        "Expected says[0]",
    ]
    whole = review(project, "--case", "c0").read_text()
    assert ("hello there" in whole, whole.count("<audio")) == (True, 1)


@pytest.mark.browser
def test_an_alert_leads_to_its_own_report_and_on_to_a_clip_that_plays(
    project, baseline, alerts, browser, monkeypatch
):
    listener = socket.create_server(("127.0.0.1", 0))
    monkeypatch.setenv("VOICE_EVAL_REPORTS_URL", f"http://127.0.0.1:{listener.getsockname()[1]}")
    server = serve_reports(project.data, listener)
    for entries in ([*TONIGHT[:3], turn()], [turn()] * 4):
        project.cli("materialize", project.mock_suite(CASES, entries, output={"retain_audio": True}))
    message = alerts[0]["message"]
    assert "Worst cases: c2, c1" in message

    tab = browser.new_page()
    tab.goto(re.search(r"Report: (\S+)", message)[1])
    assert tab.locator(".verdict h2").inner_text().startswith("Failed")
    _, *arguments = shlex.split(re.search(r"voice-eval review .*", message)[0])
    assert arguments[-1] in tab.locator("#worst code").inner_text()
    tab.locator('a[href="comparison.html"]').first.click()
    assert tab.url.endswith(f"{arguments[-1]}/artifacts/comparison.html") and tab.locator(".verdict").count()
    server.should_exit = True

    tab.goto(Path(json.loads(project.cli(*arguments).stdout)["review"]).as_uri())
    tab.locator("h1").click()
    play = """audio => new Promise((done, fail) => {
        audio.onended = () => done(audio.duration); audio.play().catch(fail) })"""
    assert [tab.get_by_label(who).first.evaluate(play) for who in ("The caller", "The agent")] == [
        pytest.approx(0.3, abs=0.01),
        pytest.approx(0.2, abs=0.01),
    ]
    tab.set_viewport_size({"width": 360, "height": 740})
    assert tab.evaluate("document.documentElement.scrollWidth") <= 360


def test_an_alert_says_what_makes_the_comparison_doubtful(project, baseline, alerts):
    edited = [CASES[0] | {"context": "a secret"}, *CASES[1:]]
    project.cli("materialize", project.mock_suite(edited, TONIGHT))
    assert "Warning: the context differs between the two sides in 1 case (c0)" in alerts[0]["message"]
    assert "secret" not in alerts[0]["message"]
