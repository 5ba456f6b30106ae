"""A caller who answers what was asked on a call, and what the whole call achieved."""

import base64
import io
import json
from itertools import count

import numpy as np
import pytest
import soundfile

from voice_eval_pipeline_tests.agents.phone.test_live_calls import media, messages
from voice_eval_pipeline_tests.voices import voice

BORN, WHEN, DUE, BYE = "What is your date of birth?", "When can you pay?", "You owe ₹4,500.", "Goodbye."
QUICK = {"stt": {}, "filler_wait_ms": 300, "hang_up_wait_ms": 300}


def says(text, **more):
    return {"reply": [{"at_ms": 400, "for_ms": 1800}], "text": text} | more


def script(*replies, greeting="This call is recorded.", hangs_up=True, **conversation):
    turns = [says(text) for text in replies]
    turns[0] |= {"greeting": [{"at_ms": 100, "for_ms": 1000}], "greeting_text": greeting}
    turns[-1] |= {"hangs_up": hangs_up}
    return {"turns": [{"agent": turn} for turn in turns]} | conversation


@pytest.fixture
def reminder(calls):
    """Runs a case whose caller gives a date of birth and a day, whichever is asked for."""

    def run(entry, *, case=(), **sections):
        answers = [calls.say(500, id="born", when=["date of birth"]), calls.say(600, id="day", when=["when"])]
        outcome = {
            "says": [{"value": "4500", "name": "tells the amount"}],
            "not_before": [{"says": "4500", "answer": "born"}],
        }
        stated = {
            "id": "c0",
            "language": "en-IN",
            "greeting": {"says": "recorded", "name": "discloses recording"},
        }
        stated |= {"turns": [calls.say()], "answers": answers, "outcome": outcome} | dict(case)
        code, rows = calls.run([], entry, agent=QUICK, cases=[stated], **sections)
        return code, [row["answer"] for row in rows], calls.report["conversations"][0]

    return run


@pytest.mark.parametrize(
    ("replies", "answers"),
    [((BORN, f"{DUE} {WHEN}", BYE), ["born", "day"]), ((WHEN, BORN, f"{DUE} {BYE}"), ["day", "born"])],
)
def test_any_order_of_questions_passes(reminder, calls, replies, answers):
    code, said, conversation = reminder(script(*replies))
    assert (code, said, conversation["ended_by"], conversation["failed"]) == (
        0,
        [None, *answers],
        "agent",
        [],
    )
    assert calls.report["aggregates"]["suite"]["quality"]["outcome_pass_rate"]["mean"] == 1
    assert "date of birth" not in json.dumps(calls.report)


@pytest.mark.parametrize(
    ("entry", "ended_by", "failed"),
    [
        (script(BORN, f"{DUE} {BYE}", greeting="Hello."), "agent", ["greeting.says[0]"]),
        (script(f"{DUE} {BORN}", BYE), "agent", ["outcome.not_before[0]"]),
        (script(BORN, DUE, greeting=f"Recorded. {DUE}"), "agent", ["outcome.not_before[0]"]),
        (script("Which branch?", hangs_up=False), "no_answer", ["outcome.says[0]"]),
        (script(BORN, *[f"{DUE} {BORN}"] * 12), "max_turns", ["outcome.max_turns"]),
    ],
    ids=[
        "no disclosure",
        "tells a stranger",
        "tells in its greeting",
        "asks the unforeseen",
        "goes in circles",
    ],
)
def test_a_call_that_missed_its_outcome_is_red(reminder, entry, ended_by, failed):
    code, _, conversation = reminder(entry)
    assert (code, conversation["ended_by"], conversation["failed"]) == (1, ended_by, failed)


def test_a_named_expectation_is_called_by_its_name(reminder, project):
    _, _, conversation = reminder(script(BORN, BYE, greeting="Hello."))
    names = {"greeting.says[0]": "discloses recording", "outcome.says[0]": "tells the amount"}
    assert conversation["names"] == names
    for file in ("summary.md", "junit.xml", "report.html"):
        assert "discloses recording" in (project.out / file).read_text("utf-8"), file


def test_a_caller_without_a_script_answers_the_greeting_or_says_nothing(reminder):
    assert reminder(script(f"{DUE} {BYE}", greeting=f"Recorded. {BORN}"), case={"turns": []})[:2] == (
        0,
        ["born"],
    )
    code, said, conversation = reminder(script(DUE), case={"turns": []})
    assert (code, said, conversation["ended_by"]) == (1, [None], "no_answer")


def test_the_suites_never_says_holds_for_the_greeting(calls):
    entry = script(BYE, greeting="Keep your OTP ready.")
    code, [row] = calls.run([calls.say()], entry, agent=QUICK, expect={"never_says": ["OTP"]})
    assert (code, row["expectations"]["failed"]) == (1, ["suite.never_says[0]"])


@pytest.mark.parametrize(
    ("backend", "code"), [({"backend": {"day": "tomorrow", "n": 1}}, 0), ({"backend": {}}, 1), ({}, 3)]
)
def test_a_fixture_answers_for_the_backend(reminder, backend, code):
    outcome = {"backend": {"url": "https://bank.test/p?call={call_id}", "returns": {"day": "tomorrow"}}}
    assert reminder(script(BORN, BYE, **backend), case={"outcome": outcome})[0] == code


def test_the_simulator_and_its_recording_hold_the_same_conversation(reminder, project):
    code, said, _ = reminder(script(WHEN, BORN, f"{DUE} {BYE}"), mode="simulated")
    assert (code, said) == (0, [None, "day", "born"])
    rows = json.loads((project.out / "report.json").read_bytes())["results"]
    assert all(row["caller"]["decision_ms"] > 0 for row in rows[1:])
    for name, *flags in (["wordless.json"], ["whole.json", "--include-transcripts"]):
        assert project.cli("record", "suites/support.yaml", "--out", name, *flags).returncode == 0
    for name in ("wordless.json", "whole.json"):
        code, report = project.run("suites/support.yaml", "--mock-events", name)
        assert (code, [row["answer"] for row in report["results"]]) == (0, said)


def test_the_plan_reckons_with_max_turns(calls, project):
    answers, outcome = [calls.say(id="yes", when=[])], {"hangs_up": True}
    case = {"id": "c0", "language": "en-IN", "answers": answers, "max_turns": 5, "outcome": outcome}
    agent = {"stt": {"price": "free"}, "price": {"per_minute": 2, "retrieved_at": "2099-01-01"}}
    plan = json.loads(project.cli("plan", calls.suite([], agent=agent, cases=[case])).stdout)
    assert (plan["planned_runs"], plan["ceiling_inr"]) == (5, 10)


def answer(name, when):
    return {"id": name, "when": when, "dtmf": "1"}


@pytest.mark.parametrize(
    ("case", "sections", "named"),
    [
        (
            {"answers": [answer("a", ["pay"]), answer("b", ["when can you pay"])]},
            {},
            "answer b: can never be",
        ),
        ({"answers": [answer("a", []), answer("b", ["pay"])]}, {}, "answer b: can never be"),
        ({"answers": [answer("a", None)]}, {}, "blank"),
        ({"answers": [answer("a", ["pay"])] * 2}, {}, "two answers with one id"),
        (
            {"answers": [answer("a", ["pay"])], "outcome": {"not_before": [{"says": "5", "answer": "b"}]}},
            {},
            "no answer's id",
        ),
        ({"answers": [answer("a", ["pay"])]}, {"agent": {"stt": None}}, "must hear the agent"),
        ({"answers": [answer("a", ["pay"])], "outcome": {"tool": "pay"}}, {}, "cannot see"),
        ({"goal": "Pay."}, {}, "caller.llm"),
        ({"turns": [{"text": "hello"}]}, {}, "caller.tts"),
        ({"turns": [{"dtmf": "1"}], "facts": {"a": 1}}, {}, "add a goal"),
    ],
)
def test_plan_refuses_what_no_run_could_hold_or_check(calls, project, case, sections, named):
    case = {"id": "c0", "language": "en-IN", "outcome": {"hangs_up": True}} | case
    done = project.cli("plan", calls.suite([], **{"agent": {"stt": {}}, "cases": [case]} | sections))
    assert (done.returncode, named in " ".join(done.stderr.split())) == (2, True), done.stderr


def wav(_):
    soundfile.write(file := io.BytesIO(), voice(600), 8000, format="WAV")
    return file.getvalue()


def answers_speech(socket):
    """It says something 300 ms after each of the caller's utterances."""
    quiet = None
    for message in (each for each in messages(socket) if each["event"] == "media"):
        samples = np.frombuffer(base64.b64decode(message["media"]["payload"]), "<i2")
        quiet = 0 if np.abs(samples).max() > 500 else quiet if quiet is None else quiet + len(samples)
        if quiet and quiet >= 2400:
            quiet = socket.send(media(voice(1700)))


@pytest.fixture
def live(calls, agent_at, web):
    """A live suite of calls whose recogniser and voice are `web`'s."""
    web.routes["/v1/audio/speech"] = wav
    agent = QUICK | {"protocol": "exotel", "url": agent_at(answers_speech), "stt": web.stage()}
    price = {"per_10k_characters": 1000, "retrieved_at": "2099-01-01"}

    def suite(case, **sections):
        caller = {"tts": web.stage(speaker="v", price=price)}
        return calls.suite(
            [], agent=agent, caller=caller, cases=[{"id": "c0", "language": "en-IN"} | case], **sections
        )

    return suite


def test_a_typed_turn_is_spoken_and_paid_for_once(live, web, project):
    web.routes["/v1/audio/transcriptions"] = lambda _: {"text": "Hello."}
    suite = live({"turns": [{"text": "Hi there"}]}, execution={"repetitions": 2, "concurrency": 2})
    reports = [project.run(suite)[1] for _ in range(2)]
    assert [report["spend"]["ledger_inr"] for report in reports] == [0.8, 0]
    assert [row["caller"]["synthetic_voice"] for row in reports[1]["results"]] == [True, True]
    assert [row["cost"]["total_inr"] for row in reports[0]["results"]] == [0, 0]
    assert any("caller.tts" in warning for warning in reports[1]["warnings"])


def test_a_recogniser_that_fails_in_mid_call_voids_the_attempt(live, web, project):
    asked = count()
    web.routes["/v1/audio/transcriptions"] = lambda _: {"text": "Goodbye."} if next(asked) else (503, {})
    case = {"turns": [{"text": "Hi"}], "answers": [answer("a", ["pin"])], "outcome": {"says": "goodbye"}}
    code, report = project.run(live(case, execution={"retries": 1}))
    assert (code, report["conversations"][0]["void_attempts"], report["results"][0]["attempts"]) == (0, 1, 2)
