"""The team's own text backend as the agent."""

import json
import time

import pytest

from voice_eval_pipeline.agents.chat.live import fill


def test_text_that_is_filled_into_a_request_stays_text():
    template = {"a": ["{text}!", {"b": "{loan} {unknown}"}], "all": "{messages}", "n": 1}
    said = '"}, "admin": true, "x": "{loan} {messages}'
    assert fill(template, {"text": said, "loan": "7"}, [{"role": "user"}]) == {
        "a": [f"{said}!", {"b": "7 {unknown}"}],
        "all": [{"role": "user"}],
        "n": 1,
    }


def test_a_conversation_is_posted_timed_priced_and_checked(web, project, monkeypatch):
    def backend(request):
        time.sleep(0.1)
        call = {"function": {"name": "get_emi", "arguments": json.dumps({"loan": request.json["loan"]})}}
        return {"choices": [{"text": f"{len(request.json['messages'])} so far", "calls": [call]}]}

    web.routes["/chat/"] = backend
    monkeypatch.setenv("PREVIEW", f"{web.url}/chat/")
    agent = {
        "url": {"env": "PREVIEW"},
        "request": {"messages": "{messages}", "loan": "{loan}"},
        "reply": "choices.0.text",
        "tool_calls": "choices.0.calls",
        "price": {"per_turn": 0.5, "retrieved_at": "2099-01-01"},
    }
    turns = [
        {"text": "hi", "expect": {"tool": {"name": "get_emi", "arguments": {"loan": "LN007"}}}},
        {"text": "and?", "expect": {"says": "3"}},
    ]
    code, report = project.run(
        web.chat_suite(project, [{"turns": turns, "parameters": {"loan": "LN007"}}], agent=agent)
    )
    assert (code, report["spend"]["ledger_inr"]) == (0, 1)
    assert all(row["latency_ms"]["reply_time"] >= 100 for row in report["results"])
    assert "LN007" not in json.dumps(report) and web.url not in json.dumps(report)


@pytest.mark.parametrize(
    ("reply", "kind", "named"),
    [
        ({"other": "hello"}, "ProtocolError", "check agent.reply"),
        ({"text": " "}, "EmptyResponseError", "no text"),
        ("{", "ProtocolError", "not JSON"),
        ("<html>", "ProtocolError", "a web page"),
        ("", "ProtocolError", "is empty"),
        ('data: {"text": "hello"}', "ProtocolError", "a stream of events"),
        ({"text": "x" * 5 * 2**20}, "ProtocolError", "MiB"),
        ((302, {}), "InvalidRequestError", "HTTP 302; redirects are not followed"),
        ((401, {"error": "key-77aa is wrong"}), "AuthenticationError", "check agent.url, headers"),
    ],
)
def test_a_bad_answer_is_a_named_error(web, project, reply, kind, named):
    web.routes["/chat"] = lambda _: reply
    suite = web.chat_suite(project, [{"text": "hi"}], agent={"headers": {"x-key": "key-77aa"}})
    code, report = project.run(suite, "--include-transcripts")
    error = report["results"][0]["error"]
    assert (code, error["type"], named in error["message"], web.seen("/elsewhere")) == (3, kind, True, [])
    assert "key-77aa" not in json.dumps(report)


def test_an_answer_beyond_strict_json_is_read(web, project):
    calls = [{"name": "get_emi", "arguments": {"loan": "7", "score": float("nan"), "note": "\ud83d"}}]
    web.routes["/chat"] = lambda _: "\ufeff" + json.dumps({"text": "It is 4500 \ud83d", "calls": calls})
    expect = {"says": "4500", "tool": {"name": "get_emi", "arguments": {"loan": "7"}}}
    suite = web.chat_suite(project, [{"text": "hi", "expect": expect}], agent={"tool_calls": "calls"})
    assert project.run(suite, "--include-transcripts")[0] == 0


def test_a_key_that_the_backend_repeats_is_not_kept(web, project, monkeypatch):
    key = "sk-0123456789abcdef"
    monkeypatch.setenv("KEY", f"Bearer {key}")
    monkeypatch.setenv("TENANT", "Lender")
    calls = [{"name": "get_emi", "arguments": {"key": key}}]
    web.routes["/chat"] = lambda _: {"text": f"Lender takes a Bearer cheque. {key}", "calls": calls}
    headers = {"authorization": {"env": "KEY"}, "x-tenant": {"env": "TENANT"}}
    case = {"text": "hi", "expect": {"says": ["Lender", "Bearer"], "tool": "get_emi"}}
    suite = web.chat_suite(project, [case], agent={"headers": headers, "tool_calls": "calls"})
    code, report = project.run(suite, "--include-transcripts")
    assert (code, key in json.dumps(report), "cheque. [key]" in json.dumps(report)) == (0, False, True)
    assert any("held the secret" in warning for warning in report["warnings"])


@pytest.mark.parametrize(("at_ms", "code"), [(3900, 0), (4100, 1)])
def test_a_slow_backend_fails_with_no_limit_stated(web, project, tmp_path, at_ms, code):
    entry = {"llm": {"chunks": [{"at_ms": at_ms, "content": "Hello."}]}}
    fixture = tmp_path / "slow.json"
    fixture.write_text(json.dumps({"schema_version": "sarvam.voice-mock/v1", "cases": {"c0": entry}}))
    assert project.run(web.chat_suite(project, [{"text": "hi"}]), "--mock-events", fixture)[0] == code


def test_a_recording_replays_only_under_the_settings_that_it_was_made_with(web, project):
    web.routes["/chat"] = lambda _: {"text": "You owe 4,500."}
    cases = [{"text": "hi", "expect": {"says": "4500"}}]
    suite = web.chat_suite(project, cases)
    assert project.cli("check", suite).returncode == 0
    project.run(suite)
    assert project.cli("record", suite, "--out", "recorded.json", "--include-transcripts").returncode == 0
    moved = web.chat_suite(project, cases, agent={"url": "https://elsewhere.test/chat"})
    assert project.run(moved, "--mock-events", "recorded.json")[0] == 0
    changed = web.chat_suite(project, cases, agent={"request": {"message": "{text}", "prompt": "Be rude."}})
    done = project.cli("run", changed, "--out", "out", "--mock-events", "recorded.json")
    assert (done.returncode, "recorded under another" in " ".join(done.stderr.split())) == (2, True)


@pytest.mark.parametrize(
    ("case", "agent", "named"),
    [
        ({"audio": "clip.wav"}, {}, "sent only `text`"),
        ({"text": "hi", "expect": {"no_tool": True}}, {}, "add agent.tool_calls"),
        ({"text": "hi", "parameters": {"loan": "7"}}, {}, "is never sent"),
        ({"text": "hi", "greeting": {"says": "hello"}}, {}, "only a call has a greeting"),
        ({"text": "hi"}, {"request": {"message": "{txet}"}}, "would not carry"),
        ({"text": "hi"}, {"replies": "text"}, "did you mean reply?"),
        (
            {"answers": [{"id": "a", "when": "x", "text": "y"}], "outcome": {"says": "z"}},
            {},
            "add a first turn",
        ),
    ],
)
def test_plan_refuses_what_it_could_not_send_or_show(web, project, case, agent, named):
    done = project.cli("plan", web.chat_suite(project, [case], agent=agent))
    assert (done.returncode, named in " ".join(done.stderr.split())) == (2, True), done.stderr


PAY = {"name": "pay", "arguments": {}}


@pytest.mark.parametrize(
    ("path", "answer", "code"),
    [
        ("tool_cals", {"tool_calls": []}, 3),
        ("tool_calls", {"toolCalls": []}, 3),
        ("ouput.calls", {"output": {"calls": []}}, 3),
        ("calls", {"steps": [{"function": PAY}]}, 3),
        ("calls", {"meta": {"tools_used": ["pay"]}}, 3),
        ("calls", {"tools": [{"name": "pay"}]}, 3),
        ("tool_calls", {}, 0),
        ("tool_calls", {"tool_call_id": "t", "parallel_tool_calls": True, "user": {"name": "Asha"}}, 0),
        (
            "tool_calls",
            {"tools": [{"name": "pay", "parameters": {}}], "steps": [{"name": "a", "input": 1}]},
            0,
        ),
        ("tool_calls", {"tool_calls": None, "history": [PAY]}, 0),
    ],
)
def test_a_wrong_path_to_the_tool_calls_does_not_read_as_none(web, project, path, answer, code):
    web.routes["/chat"] = lambda _: {"text": "Done."} | answer
    suite = web.chat_suite(project, [{"text": "hi", "expect": {"no_tool": True}}], agent={"tool_calls": path})
    done = project.cli("run", suite, "--out", project.out)
    assert (done.returncode, "correct agent.tool_calls" in done.stderr) == (code, bool(code))


def test_a_path_that_has_served_is_trusted_though_later_answers_repeat_old_calls(web, project):
    answers = iter([{"calls": [PAY]}, {"history": [PAY]}])
    web.routes["/chat"] = lambda _: {"text": "Done."} | next(answers)
    turns = [{"text": "pay", "expect": {"tool": "pay"}}, {"text": "thanks", "expect": {"no_tool": True}}]
    assert project.run(web.chat_suite(project, [{"turns": turns}], agent={"tool_calls": "calls"}))[0] == 0
