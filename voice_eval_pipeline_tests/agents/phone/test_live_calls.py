"""Calls over a socket, to agents that behave and agents that do not."""

import base64
import json
import threading
import time
from contextlib import suppress
from itertools import count

import numpy as np
import pytest
import soundfile
from websockets.exceptions import ConnectionClosed

from voice_eval_pipeline.calls.lines.line import encode
from voice_eval_pipeline_tests.voices import voice

KEY = [{"dtmf": "1"}]


def media(samples):
    payload = base64.b64encode((samples * 32767).astype("<i2").tobytes()).decode()
    return json.dumps({"event": "media", "media": {"payload": payload}})


def messages(socket):
    return map(json.loads, socket)


def answers_a_key(socket):
    for message in messages(socket):
        if message["event"] == "dtmf":
            socket.send(media(voice(400)))


def test_a_paced_agent_with_hiss_and_padding_is_timed_by_its_speech(calls, agent_at, project):
    seen, ended = [], threading.Event()

    def paced(socket):
        """Each of the caller's frames draws one of its own."""
        random, reply = np.random.default_rng(0), np.zeros(0)
        for message in messages(socket):
            seen.append(message["event"])
            if message["event"] == "dtmf":
                reply = np.pad(voice(400), (2400, 0))
            elif message["event"] == "media":
                frame, reply = np.pad(reply, (0, 800))[:800], reply[800:]
                # The caller may have hung up, with its last messages still to be read.
                with suppress(ConnectionClosed):
                    socket.send(media(frame + random.normal(0, 0.008, 800)))
            elif message["event"] == "stop":
                ended.set()

    code, [row] = calls.run(
        KEY, agent={"protocol": "exotel", "url": agent_at(paced), "frame_ms": 100, "greeting_wait_ms": 700}
    )
    assert (code, row["flags"], row["latency_ms"]["greeting"]) == (0, [], None)
    assert 300 <= row["latency_ms"]["speech_end_to_audible"] < 700
    assert ended.wait(10)
    assert (seen[:2], seen[-1], seen.count("dtmf")) == (["connected", "start"], "stop", 1)
    assert any("3,200" in warning for warning in calls.report["warnings"])
    assert calls.report["instrument"]["pacing_error_max_ms"] > 0
    [kept] = (project.data / "private").rglob("audio/*")
    assert soundfile.info(kept).channels == 2 and not (project.out / "audio").exists()


def test_a_dropped_call_is_retried_and_both_attempts_are_paid_for(calls, agent_at):
    attempts = count()

    def flaky(socket):
        answers_a_key(socket) if next(attempts) else socket.close(1011)

    price = {"per_minute": 2, "retrieved_at": "2099-01-01"}
    agent = {"protocol": "exotel", "url": agent_at(flaky), "price": price}
    code, [row] = calls.run(KEY, agent=agent, execution={"retries": 1})
    assert (code, row["attempts"], calls.report["spend"]["ledger_inr"]) == (0, 2, 4)


def test_a_refusal_stops_the_run_unbilled_and_a_resume_finishes_it(calls, agent_at, project, monkeypatch):
    def authenticate(connection, request):
        allowed = request.headers["Authorization"] == "Basic " + base64.b64encode(b"key:right").decode()
        return None if allowed else connection.respond(401, "key:wrong is not known")

    url = agent_at(answers_a_key, process_request=authenticate)
    price = {"per_minute": 2, "retrieved_at": "2099-01-01"}
    suite = calls.suite(KEY, agent={"protocol": "exotel", "url": url, "auth_env": "TOKEN", "price": price})
    monkeypatch.setenv("TOKEN", "key:wrong")
    code, report = project.run(suite)
    assert (code, report["spend"]["ledger_inr"]) == (3, 0)
    assert "agent.auth_env" in report["results"][0]["error"]["message"]
    assert not any(b"key:wrong" in path.read_bytes() for path in project.data.rglob("*") if path.is_file())
    monkeypatch.setenv("TOKEN", "key:right")
    assert project.run(suite, "--resume")[0] == 0


def test_a_trailing_slash_is_kept_and_a_wrong_path_is_not_called_a_bad_key(calls, agent_at, monkeypatch):
    def route(connection, request):
        return None if request.path == "/tok3n/" else connection.respond(403, "")

    url, agent = agent_at(answers_a_key, process_request=route), {"protocol": "exotel", "url": {"env": "URL"}}
    monkeypatch.setenv("URL", f"{url}/tok3n/")
    assert calls.run(KEY, agent=agent)[0] == 0 and "tok3n" not in json.dumps(calls.report)
    monkeypatch.setenv("URL", f"{url}/tok3n")
    _, [row] = calls.run(KEY, agent=agent)
    assert row["error"]["type"] == "InvalidRequestError" and "trailing slash" in row["error"]["message"]


def test_a_table_gives_each_case_its_parameters_and_number(calls, agent_at, project):
    starts = []

    def notes_the_start(socket):
        starts.append([json.loads(socket.recv()) for _ in range(2)][1]["start"])
        answers_a_key(socket)

    table = 'id,dtmf,parameters,caller_number\nc0,1,"{""loan"": ""LN007"", ""emi"": 4500}",09800000001\n'
    (project.suites / "cases.csv").write_text(table, "utf-8")
    agent = {"protocol": "exotel", "url": agent_at(notes_the_start), "parameters": {"loan": "0", "day": "3"}}
    cases = {"table": "cases.csv", "columns": {"caller_number": "caller_number"}}
    assert calls.run(KEY, agent=agent, cases=cases)[0] == 0
    sent = {"loan": "LN007", "day": "3", "emi": "4500"}
    assert (starts[0]["custom_parameters"], starts[0]["from"]) == (sent, "09800000001")
    assert not any(text in json.dumps(calls.report) for text in ("LN007", "9800000001"))


@pytest.mark.parametrize(
    "agent",
    [
        {"protocol": "sip", "url": {"env": "UNSET"}, "encoding": "alaw", "auth_env": "UNSET"},
        {"protocol": "plivo", "url": None, "answer_url": "http://127.0.0.1:9/answer"},
    ],
)
def test_any_line_can_be_simulated(calls, agent):
    scripts = [{"reply": [{"at_ms": 500, "for_ms": 600}]}]
    code, [row] = calls.run(KEY, scripts, agent=agent, mode="simulated")
    assert code == 0 and 450 < row["latency_ms"]["speech_end_to_audible"] < 1200


def forever(message):
    def behave(socket):
        while True:
            socket.send(message)

    return behave


def once(message):
    def behave(socket):
        socket.send(message)
        list(socket)

    return behave


@pytest.mark.parametrize(
    ("behave", "kind", "named"),
    [
        (lambda socket: socket.close_socket(), "TransportError", "dropped the line"),
        (lambda socket: time.sleep(0.1), "HangUpError", "hung up"),
        (once("not JSON"), "ProtocolError", "malformed"),
        (once("x" * 5 * 2**20), "ProtocolError", "MiB in one message"),
        (forever(media(voice(5000))), "ProtocolError", "queued more than"),
        (forever('{"event":"mark","mark":{"name":"%s"}}' % ("m" * 99_000)), "ProtocolError", "flooded"),
    ],
    ids=["drops", "hangs up", "malformed", "oversized", "floods audio", "floods marks"],
)
def test_a_bad_agent_ends_its_call_with_a_named_error(calls, agent_at, behave, kind, named):
    code, rows = calls.run(KEY * 2, agent={"protocol": "exotel", "url": agent_at(behave)})
    assert (code, [row["error"]["type"] for row in rows]) == (3, [kind, kind])
    assert named in rows[0]["error"]["message"]


def test_twilio_plays_no_binary_frame_and_the_report_says_so(calls, agent_at):
    def binary(socket):
        for message in messages(socket):
            if message["event"] == "dtmf":
                payload = base64.b64encode(encode((voice(400) * 32767).astype("<i2"), "mulaw")).decode()
                reply = {"event": "media", "streamSid": message["streamSid"], "media": {"payload": payload}}
                socket.send(json.dumps(reply).encode())

    code, [row] = calls.run(KEY, agent={"url": agent_at(binary)})
    assert (code, row["flags"]) == (1, ["no_response"])
    assert any("binary frame" in warning for warning in calls.report["warnings"])


def test_marks_come_back_once_their_audio_has_played_or_been_cleared(calls, agent_at):
    waited = {}

    def marks(socket):
        def play(name, ms):
            """In two messages that part inside a sample."""
            audio = base64.b64decode(json.loads(media(voice(ms)))["media"]["payload"])
            for part in (audio[:333], audio[333:]):
                socket.send(
                    json.dumps({"event": "media", "media": {"payload": base64.b64encode(part).decode()}})
                )
            socket.send(json.dumps({"event": "mark", "mark": {"name": name}}))
            waited[name] = time.monotonic()

        for message in messages(socket):
            if message["event"] == "dtmf":
                play("played", 600)
            elif message["event"] == "mark":
                name = message["mark"]["name"]
                waited[name] = time.monotonic() - waited[name]
                if name == "played":
                    play("cleared", 9000)
                    socket.send('{"event": "clear"}')

    _, [row] = calls.run(KEY, agent={"protocol": "exotel", "url": agent_at(marks)})
    assert waited["played"] > 0.55 and waited["cleared"] < 5 and "no_response" not in row["flags"]


def test_no_call_is_placed_until_all_that_it_may_cost_is_covered(calls, agent_at, project, monkeypatch):
    placed = []
    monkeypatch.setenv("VOICE_EVAL_DAILY_CAP_INR", "3")
    price = {"per_minute": 2, "retrieved_at": "2099-01-01"}
    code, rows = calls.run(KEY * 2, agent={"url": agent_at(placed.append), "price": price})
    assert (code, rows[0]["error"]["type"], placed) == (3, "BudgetExceededError", [])
