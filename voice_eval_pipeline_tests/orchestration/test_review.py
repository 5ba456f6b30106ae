"""From an alert to the cause."""

import json
import re
import shlex
import socket
from pathlib import Path

import pytest
import soundfile
from upath import UPath

from voice_eval_pipeline.commands.review import local_copy
from voice_eval_pipeline.orchestration.alerts import notify
from voice_eval_pipeline.orchestration.outcomes import outcome_of
from voice_eval_pipeline.reports.pages.timeline import show_moment
from voice_eval_pipeline.reports.server import serve_reports
from voice_eval_pipeline.suite.model import Automation
from voice_eval_pipeline_tests.project import wait_for
from voice_eval_pipeline_tests.reports.samples import section, words
from voice_eval_pipeline_tests.vendor import REPLY, turn

CASES = [{"language": "bn-IN"}, {"language": "hi-IN"}, {"language": "ta-IN"}, {"language": "te-IN"}]
SLOW = turn(tts={"chunks": [{"at_ms": 600, "bytes": 9600}]})
TONIGHT = [turn(), SLOW, turn("please <b>cook</b> a crab"), {"error": "down"}]
PHONE = {"protocol": "exotel", "url": "ws://127.0.0.1:9/", "price": "free", "stt": {"provider": "sarvam"}}
KEYS = {"turns": [{"dtmf": "1"}, {"dtmf": "2"}]}


def review(project, *arguments):
    done = project.cli("review", project.suites / "support.yaml", *arguments)
    assert done.returncode == 0, done.stderr
    return Path(json.loads(done.stdout)["review"])


def cases_on(page):
    return re.findall(r"<h2><bdi>(\w+)", page.read_text())


def shown(page):
    return words(page.read_text().partition("<script>")[0])


def write_suite(project, cases, entries, **sections):
    """A mock suite whose cases have only the keys that are given."""
    cases = [{"id": f"c{n}", "language": "en-IN"} | case for n, case in enumerate(cases)]
    settings = {"mode": "mock", "mock_events": project.fixture(entries).name, "cases": cases}
    settings["execution"] = {"budget_inr": 1000}
    (path := project.suites / "support.yaml").write_text(json.dumps(settings | sections))
    return path


def call_suite(project, cases, calls, **sections):
    entries = [{"turns": [{"agent": script} for script in call]} for call in calls]
    return write_suite(project, cases, entries, **{"agent": PHONE} | sections)


def reply(after_ms, text="Noted.", **more):
    return {"reply": [{"at_ms": after_ms, "for_ms": 1000}], "text": text} | more


@pytest.fixture
def baseline(project):
    suite = project.mock_suite(CASES, [turn(), turn(), turn("please book a taxi"), turn()])
    project.run(suite)
    project.cli("baseline", suite, "--promote", "latest")


def test_failed_and_worsened_turns_are_shown_worst_first_beside_the_baselines_words(project, baseline):
    project.run(project.mock_suite(CASES, TONIGHT, pipeline={"tts": {"codec": "mulaw"}}), "--retain-audio")
    page = review(project)
    assert cases_on(page) == ["c3", "c2", "c1"]
    for said in ("please &lt;b&gt;cook&lt;/b&gt; a crab", "please book a taxi", REPLY, "was 0.250"):
        assert said in page.read_text()
    # The caller's speech ends at 250 ms, and the reply of 400 ms is in the same file.
    assert soundfile.info(page.with_name("2.wav")).duration > 0.65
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


def test_a_conversation_is_one_card_with_all_its_turns(project):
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
    page = review(project)
    assert re.search(
        r"Expected: says “taxi” turn 2 .* Caller \S+ hello there .* failed says “taxi”", shown(page)
    )
    assert page.read_text().count("<audio") == 1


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
    assert (
        tab.url.endswith(f"{arguments[-1]}/artifacts/alerts/1/comparison.html")
        and tab.locator(".verdict").count()
    )
    server.should_exit = True

    tab.goto(Path(json.loads(project.cli(*arguments).stdout)["review"]).as_uri())
    tab.locator("h1").click()
    play = """audio => new Promise((done, fail) => {
        audio.onended = () => done(audio.duration); audio.play().catch(fail) })"""
    # 250 ms of speech, a wait of 170 ms, and a reply of 200 ms.
    assert tab.get_by_label("The conversation").first.evaluate(play) == pytest.approx(0.62, abs=0.01)
    tab.set_viewport_size({"width": 360, "height": 740})
    assert tab.evaluate("document.documentElement.scrollWidth") <= 360


def test_an_alert_says_what_makes_the_comparison_doubtful(project, baseline, alerts, execute, instance):
    edited = [CASES[0] | {"context": "a secret"}, *CASES[1:]]
    project.mock_suite(edited, TONIGHT)
    run_id = execute(["bn-IN", "te-IN"]).run_id
    notify(instance, run_id, "support", Automation(), outcome_of(instance, run_id, "support"))
    assert "Warning: the context differs between the two sides in 1 case (c0)" in alerts[0]["message"]
    assert "secret" not in alerts[0]["message"]


@pytest.mark.browser
def test_an_alert_leads_to_a_player_at_the_moment_that_failed(project, alerts, browser):
    calls = [[reply(600), reply(600)], [reply(600), reply(6000)]]
    project.cli("materialize", call_suite(project, [KEYS, KEYS], calls, output={"retain_audio": True}))
    slow = project.latest()["results"][-1]["speech_ms"]
    silence_began, reply_began = slow["caller"][1] / 1000, slow["agent"][-1][0] / 1000
    _, *arguments = shlex.split(re.search(r"voice-eval review .*", alerts[0]["message"])[0])
    tab, errors = browser.new_page(), []
    tab.on("console", lambda message: errors.append(message.text))
    tab.on("pageerror", lambda error: errors.append(error))
    tab.goto(Path(json.loads(project.cli(*arguments).stdout)["review"]).as_uri())
    player, track = tab.locator("audio"), tab.locator(".track")

    def position():
        wait_for(lambda: player.evaluate("audio => audio.readyState && !audio.seeking"))
        return player.evaluate("audio => (audio.pause(), audio.currentTime)")

    assert tab.locator("h2 bdi").all_inner_texts() == ["c1"]
    assert silence_began > 2 and position() == pytest.approx(silence_began - 1, abs=0.01)
    assert tab.locator(".findings .time").first.inner_text() == show_moment(silence_began * 1000)
    silence = tab.locator(".silence.alarm").bounding_box()
    assert tab.locator(".playhead").bounding_box()["x"] < silence["x"]

    # It must not play on before its position is read.
    player.evaluate("audio => { audio.play = async () => {} }")
    track.click(position={"x": silence["x"] + silence["width"] - track.bounding_box()["x"], "y": 40})
    assert position() == pytest.approx(reply_began, abs=0.05)
    tab.locator(".findings button").first.click()
    assert position() == pytest.approx(silence_began - 1, abs=0.01)

    tab.set_viewport_size({"width": 390, "height": 800})
    assert tab.evaluate("document.documentElement.scrollWidth") <= 390
    assert tab.locator(".alarm + .wait b").bounding_box()["height"] >= 12
    assert errors == []


def test_an_outcome_is_shown_by_its_name_at_the_reply_that_broke_it(project):
    case = {
        "greeting": {"says": ["recorded"], "name": "discloses <i>recording"},
        "turns": [{"dtmf": "1"}],
        "answers": [{"id": "born", "when": ["birth"], "dtmf": "1990"}],
        "outcome": {"not_before": [{"says": "4500", "answer": "born", "name": "verifies first"}]},
    }
    greets = {"greeting": [{"at_ms": 200, "for_ms": 900}], "greeting_text": "Hello"}
    call = [reply(600, "You owe 4500. Your year of birth?", **greets), reply(600, "Thank you", hangs_up=True)]
    _, report = project.run(call_suite(project, [case], [call]))
    greeted, replied = (show_moment(start) for start, _ in report["results"][0]["speech_ms"]["agent"])
    text = shown(page := review(project))
    assert f"{greeted} Expected: discloses <i>recording {replied} Expected: verifies first" in text
    assert "verifies first: does not say “4500” before the answer born" in text
    assert re.search(r"Greeting Agent \S+ Hello .* answer born Caller \S+ pressed 1990 .* Thank you", text)
    assert "<i>recording" not in page.read_text()

    case["outcome"]["not_before"][0]["says"] = "9999"
    call_suite(project, [case], [call])
    text = shown(review(project))
    assert "verifies first" in text and "9999" not in text and "has changed since this run" in text


def test_a_turn_without_a_reply_has_its_silence_drawn_on_both_pages(project):
    project.run(call_suite(project, [KEYS], [[reply(600), {}]]))
    for page in (review(project), project.out / "report.html"):
        assert re.search(r'class="silence alarm".{,120}no reply', page.read_text())
    assert "<script" not in page.read_text()


def test_a_simulated_call_can_be_heard_without_asking_to_keep_it(project):
    agent, call = PHONE | {"greeting_wait_ms": 0, "stt": None}, [reply(100, hangs_up=True)]
    project.run(call_suite(project, [{"dtmf": "1"}], [call], mode="simulated", agent=agent))
    assert soundfile.info(review(project, "--case", "c0").with_name("1.wav")).channels == 2


def test_history_and_tool_results_are_shown(project):
    case = {
        "history": [{"role": "assistant", "content": "How can I help?"}],
        "text": "my balance",
        "tool_results": {"balance": {"due": 4500}},
    }
    asks = {"chunks": [{"at_ms": 20}], "tool_calls": [{"name": "balance", "arguments": {"loan": 7}}]}
    entry = turn(llm=[asks, turn()["llm"]])
    project.run(write_suite(project, [case], [entry], pipeline={"llm": {"tools": [{"name": "balance"}]}}))
    text = shown(review(project, "--case", "c0"))
    assert re.search(
        r'How can I help\? .* my balance Tool call balance {"loan": ?7} Result {"due": 4500}', text
    )


def test_an_old_run_is_shown_beside_the_baseline_that_it_was_compared_with(project, baseline):
    _, old = project.run(project.mock_suite(CASES, [*TONIGHT[:3], turn()]))
    project.run(suite := project.mock_suite(CASES, [turn(), turn(), turn("please book a rickshaw"), turn()]))
    project.cli("baseline", suite, "--promote", "latest")
    text = shown(review(project, old["provenance"]["batch"]))
    assert "please book a taxi" in text and "rickshaw" not in text


def test_every_variant_is_reviewed_and_shown_beside_the_others(project):
    variants = [{"name": "old"}, {"name": "new"}]
    fixture = project.fixture([turn()], overrides=[{"variant": "new", "cases": {"c0": SLOW}}])
    gates = {"max_eos_to_first_audio_p95_ms": 500}
    project.run(project.suite(mode="mock", mock_events=fixture.name, variants=variants, gates=gates))
    text = shown(review(project))
    assert re.search(r"1 conversation to review .* new, clean .* \(limit 500 ms\) .* Variant old", text)


def test_a_comparison_names_the_calls_that_changed_and_is_not_green_beside_a_failed_run(project):
    fine, lax = [reply(600), reply(600)], {"gates": {"max_speech_end_to_audible_p95_ms": 9000}}
    project.run(suite := call_suite(project, [KEYS, KEYS], [fine, [reply(600), reply(900)]], **lax))
    project.cli("baseline", suite, "--promote", "latest")
    strict = {"gates": {"max_speech_end_to_audible_p95_ms": 500}}
    code, report = project.run(call_suite(project, [KEYS, KEYS], [fine, fine], **strict))
    kept = project.data / "support" / "batches" / report["provenance"]["batch"] / "artifacts"
    for page in ((folder / "comparison.html").read_text() for folder in (project.out, kept)):
        assert code == 1 and 'class="verdict failed"' in page and "but not on a regression gate" in page
        calls = words(section(page, "calls"))
        assert (
            re.search(r"c1 .* turn 2 Speech end to audible 9\d\d ms → 6\d\d ms", calls) and "c0" not in calls
        )


def test_a_buckets_review_is_copied_with_its_audio_for_as_long_as_it_is_read(project):
    project.run(project.mock_suite([{}], [turn("no")]), "--retain-audio")
    bucket = UPath(f"memory://{project.folder.name}/review")
    for path in review(project).parent.iterdir():
        (bucket / path.name).write_bytes(path.read_bytes())
    with local_copy(bucket / "review.html") as page:
        assert cases_on(page) == ["c0"] and soundfile.info(page.with_name("1.wav")).duration > 0
    assert not page.parent.exists()
