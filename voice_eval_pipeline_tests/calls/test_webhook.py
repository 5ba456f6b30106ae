"""Calls that start at a webhook, as the agent sees them."""

import asyncio
import base64
import json
import socket
import threading
import time
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from types import SimpleNamespace
from urllib.parse import parse_qsl, urlsplit

import numpy as np
import pytest
from plivo.utils.signature_v3 import validate_v3_signature
from twilio.request_validator import RequestValidator
from websockets.asyncio.server import serve

from voice_eval_pipeline.calls.lines.dial import dial, read_credentials
from voice_eval_pipeline.calls.lines.line import Outgoing, encode
from voice_eval_pipeline.calls.playout import Playout
from voice_eval_pipeline.clock import Stopwatch
from voice_eval_pipeline.faults import Fault
from voice_eval_pipeline.suite.agent import PhoneSettings
from voice_eval_pipeline.suite.case import Case

TOKEN = "key:token"
CASE = Case(id="c0", dtmf="1", parameters={"loan": "LN 7&8"}, caller_number="+919800000001")
TWIML = (
    '<Response><Connect><Stream url="{ws}/once/">'
    '<Parameter name="to" value="A &amp; B"/></Stream></Connect></Response>'
)
PLIVO = '<Response><Stream bidirectional="true" extraHeaders="a=1;b=2"%s> {ws}/once </Stream></Response>'


def tone(rate, ms=200):
    return (8000 * np.sin(2 * np.pi * 400 * np.arange(rate * ms // 1000) / rate)).astype(np.int16)


@pytest.fixture
def agent(monkeypatch):
    """Its `call` sends one frame through a webhook that gives this answer, and keeps what each side saw."""
    monkeypatch.setenv("TOKEN", TOKEN)
    seen = SimpleNamespace(status=200, delay=0, replies=[], messages=[], playout=Playout(8000))

    class Webhook(BaseHTTPRequestHandler):
        def answer(self):
            body = self.rfile.read(int(self.headers.get("content-length", 0))).decode()
            seen.url, seen.headers, seen.form = origin + self.path, self.headers, dict(parse_qsl(body))
            time.sleep(seen.delay)
            with suppress(OSError):
                self.send_response(seen.status)
                self.end_headers()
                self.wfile.write(seen.answer.encode())

        do_GET = do_POST = answer

        def log_message(self, *_):
            pass

    async def stream(connection):
        seen.stream = connection.request
        while not seen.messages or seen.messages[-1]["event"] != "media":
            seen.messages.append(json.loads(await connection.recv()))
        for reply in seen.replies:
            await connection.send(json.dumps(reply))

    async def call(protocol, answer, **settings):
        async with serve(stream, "127.0.0.1", 0) as server:
            seen.ws = f"ws://127.0.0.1:{server.sockets[0].getsockname()[1]}"
            seen.answer = answer.replace("{ws}", seen.ws).replace(
                "{other}", seen.ws.replace("127.0.0.1", "localhost")
            )
            address = {"answer_url": f"{origin}/answer/"} if answer else {"url": seen.ws}
            settings = PhoneSettings(protocol=protocol, price="free", auth_env="TOKEN", **address, **settings)
            async with dial(settings, read_credentials(settings, [CASE], live=True), CASE, 2) as line:
                await line.send(Outgoing(20, [(0, tone(8000, 20))], "", []))
                await line.listen(seen.playout, Stopwatch())
                return line

    with ThreadingHTTPServer(("127.0.0.1", 0), Webhook) as web:
        origin = f"http://127.0.0.1:{web.server_port}"
        threading.Thread(target=web.serve_forever, args=[0.01], daemon=True).start()
        seen.call = lambda *args, **settings: asyncio.run(call(*args, **settings))
        yield seen
        web.shutdown()


def sent_bytes(agent):
    return len(base64.b64decode(agent.messages[-1]["media"]["payload"]))


def test_twilios_webhook_is_signed_and_its_stream_is_opened_as_it_says(agent):
    line, validator = agent.call("twilio", TWIML, parameters={"name": "आशा"}), RequestValidator(TOKEN)
    assert validator.validate(agent.url, agent.form, agent.headers["X-Twilio-Signature"])
    assert validator.validate(f"{agent.ws}/once/", {}, agent.stream.headers["X-Twilio-Signature"])
    assert dict(parse_qsl(urlsplit(agent.url).query)) == {"name": "आशा", "loan": "LN 7&8"}
    start = agent.messages[1]["start"]
    assert (agent.form["From"], agent.form["CallSid"]) == ("+919800000001", line.call_id)
    assert (agent.stream.path, start["callSid"]) == ("/once/", line.call_id)
    assert (start["customParameters"], line.notes) == ({"to": "A & B"}, set())


@pytest.mark.parametrize(
    ("stated", "encoding", "size"),
    [
        ("", "audio/x-l16", 320),
        (' contentType="audio/x-l16;rate=16000"', "audio/x-l16", 640),
        (' contentType="audio/x-mulaw;rate=8000"', "audio/x-mulaw", 160),
    ],
)
def test_plivos_webhook_is_signed_and_chooses_the_audio(agent, stated, encoding, size):
    line = agent.call("plivo", PLIVO % stated)
    stream = agent.ws.replace("ws", "http") + "/once"
    for method, url, headers, form in [
        ("POST", agent.url, agent.headers, agent.form),
        ("GET", stream, agent.stream.headers, {}),
    ]:
        nonce, signature = headers["X-Plivo-Signature-V3-Nonce"], headers["X-Plivo-Signature-V3"]
        assert validate_v3_signature(method, url, nonce, TOKEN, signature, form)
    start = agent.messages[0]
    assert (start["extra_headers"], agent.form["CallUUID"]) == ("a=1;b=2", line.call_id)
    assert (start["start"]["mediaFormat"]["encoding"], sent_bytes(agent)) == (encoding, size)


def test_exotels_dynamic_url_gives_the_parameters_and_the_rate(agent):
    line = agent.call("exotel", '{"url": "{ws}/once?pin=007&sample-rate=16000"}')
    assert dict(parse_qsl(urlsplit(agent.url).query))["CallSid"] == line.call_id
    assert agent.headers["Authorization"] == agent.stream.headers["Authorization"] == "Basic a2V5OnRva2Vu"
    assert (agent.stream.path, sent_bytes(agent)) == ("/once?pin=007&sample-rate=16000", 640)
    assert agent.messages[1]["start"]["custom_parameters"] == {"pin": "007"}


@pytest.mark.parametrize("hosts", [[], ["localhost"]])
def test_a_key_follows_only_to_a_host_that_the_suite_names(agent, hosts):
    line = agent.call("exotel", '{"url": "{other}"}', stream_hosts=hosts)
    assert ("Authorization" in agent.stream.headers) == bool(hosts)
    assert any("agent.stream_hosts" in note for note in line.notes) != bool(hosts)


def test_what_comes_before_the_stream_is_named(agent):
    [note] = agent.call("twilio", TWIML.replace("<Connect>", "<Say>Hello</Say><Connect>")).notes
    assert "<Say>" in note


@pytest.mark.parametrize(
    ("protocol", "answer", "named"),
    [
        ("twilio", '<!DOCTYPE r [<!ENTITY a "b">]>' + TWIML, "DOCTYPE"),
        ("twilio", TWIML + " " * 70_000, "64 KiB"),
        ("twilio", '{"url": "{ws}"}', "well-formed XML"),
        ("twilio", TWIML.replace("Connect", "Start"), "no <Response><Connect><Stream>"),
        ("twilio", TWIML.replace("<Connect>", "<Reject/><Connect>"), "but to <Reject>"),
        ("twilio", TWIML.replace("{ws}", "file://"), "no ws://"),
        ("plivo", (PLIVO % "").replace("true", "false"), "bidirectional"),
        ("plivo", (PLIVO % "").replace(' bidirectional="true"', ""), "bidirectional"),
        ("twilio", TWIML.replace("{ws}", "ws://127.0.0.1:99999"), "no ws://"),
        ("twilio", "<!DOCTYPE html><html>Log in</html>", "a web page"),
        ("exotel", "<html>Log in</html>", "a web page"),
        ("plivo", PLIVO % ' contentType="audio/opus"', "does not stream"),
        ("exotel", '{"url": 5}', "JSON"),
        ("exotel", '{"url": "{ws}?sample-rate=11025"}', "does not stream"),
    ],
    ids=lambda value: value[:20],
)
def test_an_unusable_answer_is_named(agent, protocol, answer, named):
    with pytest.raises(Fault, match=named) as raised:
        agent.call(protocol, answer)
    assert (raised.value.kind, agent.messages) == ("ProtocolError", [])


@pytest.mark.parametrize(
    ("status", "delay", "kind", "named"),
    [
        (307, 0, "InvalidRequestError", "trailing slash"),
        (403, 0, "AuthenticationError", "agent.auth_env"),
        (503, 0, "ServerError", "HTTP 503"),
        (200, 2.2, "TimeoutError", "within 2 s"),
    ],
)
def test_a_webhook_that_fails_is_named(agent, status, delay, kind, named):
    agent.status, agent.delay = status, delay
    with pytest.raises(Fault, match=named) as raised:
        agent.call("twilio", TWIML)
    assert raised.value.kind == kind


def test_a_failed_connection_says_whether_it_was_to_the_webhook_or_to_its_stream(agent):
    async def call(answer_url):
        settings = PhoneSettings(protocol="twilio", price="free", answer_url=answer_url)
        async with dial(settings, read_credentials(settings, [CASE], live=True), CASE, 2):
            pass

    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{closed.getsockname()[1]}"
        with pytest.raises(Fault, match="at the stream that the agent's webhook named, the connection"):
            agent.call("twilio", TWIML.replace("{ws}", f"ws://{address}"))
        with pytest.raises(Fault, match="at the agent's webhook, the connection"):
            asyncio.run(call(f"http://{address}/answer"))


def play_audio(label, encoding, rate):
    payload = base64.b64encode(encode(tone(rate), encoding)).decode()
    return {
        "event": "playAudio",
        "media": {"contentType": label, "sampleRate": str(rate), "payload": payload},
    }


@pytest.mark.parametrize(
    "audio",
    [("wav", "linear16", 8000), ("audio/x-mulaw", "mulaw", 8000), ("audio/x-l16", "linear16", 24_000)],
)
def test_plivo_plays_each_message_by_its_own_label(agent, audio):
    agent.replies = [play_audio(*audio)]
    agent.call("plivo", PLIVO % "")
    heard = agent.playout.heard(agent.playout.queued_until_ms)[-1600:]
    assert abs(heard - tone(8000))[50:].max() < 400


def test_bolna_is_not_sent_noise_when_no_encoding_is_stated(agent):
    agent.replies = [play_audio("wav", "linear16", 8000)]
    with pytest.raises(Fault, match=r"set agent\.encoding"):
        agent.call("plivo", "")
