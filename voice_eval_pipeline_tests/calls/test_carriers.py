import json

import numpy as np
import pytest
from plivo.utils.signature_v3 import validate_v3_signature
from pydantic import ValidationError
from twilio.request_validator import RequestValidator

from voice_eval_pipeline.calls.lines.carriers import CARRIERS
from voice_eval_pipeline.calls.lines.dial import read_credentials
from voice_eval_pipeline.calls.lines.line import CallDetails, Resampler
from voice_eval_pipeline.calls.playout import Playout
from voice_eval_pipeline.errors import InvalidInput
from voice_eval_pipeline.faults import Fault
from voice_eval_pipeline.store.migrations import upgraded_config
from voice_eval_pipeline.suite.agent import PhoneSettings, overridden_agent

URL = "wss://agent.test/ws"
SECOND = np.full(8000, 1000, "<i2")


def carrier(protocol, *, live=True, **settings):
    settings = PhoneSettings(**{"protocol": protocol, "url": URL, "price": "free"} | settings)
    read = read_credentials(settings, [], live=live)
    sent = read.values.get(settings.auth_env), read.fill(settings.parameters), read.fill(settings.query)
    return CARRIERS[protocol](CallDetails(read.address, *sent, "1", "2", *settings.audio_format))


def request(line):
    return line.stream_url, line.proof(line.stream_url, {})


@pytest.fixture(autouse=True)
def _token(monkeypatch):
    monkeypatch.setenv("TOKEN", "key:token\n")


def test_twilio_signs_its_url_and_numbers_its_messages():
    twilio = carrier("twilio", auth_env="TOKEN", parameters={"pin": {"env": "TOKEN"}, "tier": 2})
    url, headers = request(twilio)
    assert url == URL and RequestValidator("key:token").validate(URL, {}, headers["X-Twilio-Signature"])
    sent = [*twilio.start(), twilio.media(b"\xff", 20), twilio.dtmf("5", 40), *twilio.stop()]
    _, start, media, dtmf, stop = map(json.loads, sent)
    assert start["start"]["customParameters"] == {"pin": "key:token", "tier": "2"}
    assert media["media"] == {"track": "inbound", "chunk": "1", "timestamp": "20", "payload": "/w=="}
    assert dtmf["dtmf"] == {"track": "inbound_track", "digit": "5"}
    assert [each["sequenceNumber"] for each in (start, media, dtmf, stop)] == ["1", "2", "3", "4"]


def test_exotel_puts_parameters_and_its_rate_in_the_url():
    exotel = carrier("exotel", auth_env="TOKEN", sample_rate=16000, parameters={"name": "a b&c"})
    assert request(exotel) == (
        f"{URL}?name=a+b%26c&sample-rate=16000",
        {"Authorization": "Basic a2V5OnRva2Vu"},
    )
    assert json.loads(exotel.start()[1])["start"]["media_format"]["sample_rate"] == "16000"


def test_a_report_from_before_frame_ms_is_known_to_have_had_exotels_long_frames():
    old, new = {"agent": {"protocol": "exotel"}}, {"agent": {"protocol": "exotel", "frame_ms": 20}}
    upgraded = upgraded_config(old | {"variants": [old, new]})
    assert [each["agent"]["frame_ms"] for each in (upgraded, *upgraded["variants"])] == [100, 100, 20]


def test_plivo_signs_its_sorted_query_and_a_nonce():
    plivo = carrier("plivo", auth_env="TOKEN", query={"b": "2", "a": "1"}, parameters={"x": "1", "y": "2"})
    url, headers = request(plivo)
    assert url == f"{URL}?a=1&b=2"
    nonce = headers["X-Plivo-Signature-V3-Nonce"]
    checked, signature = url.replace("wss", "https"), headers["X-Plivo-Signature-V3"]
    assert validate_v3_signature("GET", checked, nonce, "key:token", signature)
    assert not validate_v3_signature("GET", checked, nonce, "another", signature)
    [start] = map(json.loads, plivo.start())
    assert (start["sequenceNumber"], start["extra_headers"], plivo.stop()) == (1, "x=1;y=2", [])


@pytest.mark.parametrize(
    ("protocol", "events"), [("twilio", ["mark"]), ("exotel", ["mark"]), ("plivo", ["clearedAudio"])]
)
def test_only_plivo_leaves_cleared_marks_unanswered(protocol, events):
    line = carrier(protocol)
    line.start()
    assert [json.loads(message)["event"] for message in line.cleared(["reply"])] == events


def test_the_simulator_is_sent_no_secret():
    line = carrier("twilio", live=False, parameters={"pin": {"env": "TOKEN"}})
    assert b"key:token" not in b"".join(line.start())


@pytest.mark.parametrize(
    ("protocol", "message", "named"),
    [
        ("exotel", b"\x00\xff", "malformed"),
        ("exotel", "[1]", "malformed"),
        ("exotel", '{"event":"media","media":{"payload":"*"}}', "malformed"),
        ("exotel", '{"event":"media"}', "without its body"),
        ("exotel", '{"event":"clear","streamSid":"other"}', "another stream"),
        ("exotel", '{"event":"playAudio"}', "check agent.protocol"),
        ("plivo", '{"event":"playAudio","media":{"payload":"","sampleRate":1}}', "usual rate"),
        ("plivo", '{"event":"playAudio","media":{"payload":"","contentType":"audio/mpeg"}}', "neither"),
    ],
)
def test_what_no_carrier_could_play_is_named(protocol, message, named):
    with pytest.raises(Fault, match=named):
        carrier(protocol).read(message)


@pytest.mark.parametrize(
    ("protocol", "message", "named"),
    [
        ("twilio", b'{"event":"media","streamSid":"ID","media":{"payload":"/w=="}}', "a binary frame"),
        ("twilio", '{"event":"media","media":{"payload":"/w=="}}', "`media` without its `streamSid`"),
        ("twilio", '{"event":"clear","stream_sid":"ID"}', "`clear` without its `streamSid`"),
        ("twilio", '{"event":"clear","streamSid":"other"}', "another stream"),
        ("twilio", '{"event":"media","streamSid":"ID","media":{"payload":"*"}}', "malformed"),
        ("twilio", "not JSON", "malformed"),
        ("twilio", '{"event":"playAudio"}', "check agent.protocol"),
        ("twilio", '{"event":"mark","streamSid":"ID","mark":"reply"}', "`mark` without a name"),
        ("exotel", '{"event":"mark","mark":{"label":"reply"}}', "`mark` without a name"),
        ("plivo", '{"event":"checkpoint","name":null}', "`checkpoint` without a name"),
    ],
)
def test_what_a_carrier_only_warns_of_is_dropped_and_named(protocol, message, named):
    line = carrier(protocol)
    line.stream_id = "ID"
    assert line.read(message) is None
    [note] = line.notes
    assert named in note


def test_unknown_events_are_ignored_and_a_rate_may_be_a_string():
    assert carrier("twilio").read('{"label":"rtvi-ai"}') is None
    message = '{"event":"playAudio","media":{"payload":"/w==","sampleRate":"8000"}}'
    assert carrier("plivo").read(message).audio == b"\xff"


@pytest.mark.parametrize(
    ("protocol", "settings", "named"),
    [
        ("twilio", {"sample_rate": 16000}, "only mulaw at 8000"),
        ("twilio", {"url": "https://agent.test/answer"}, "WebSocket"),
        ("exotel", {"url": f"{URL}?sample-rate=16000"}, "sample_rate"),
        ("exotel", {"parameters": dict.fromkeys("abcd", "1")}, "at most 3"),
        ("exotel", {"parameters": {"a": "x" * 300}}, "256"),
        ("plivo", {"parameters": {"a": "1;b=2"}}, "joins parameters"),
        ("plivo", {"auth_env": "UNSET_TOKEN"}, "is not set"),
        ("twilio", {"caller_number": "+919800000001"}, "never sends caller_number"),
        ("plivo", {"called_number": "+919800000001"}, "never sends called_number"),
        ("exotel", {"caller_number": "9.198E+11"}, "spreadsheet"),
        ("twilio", {"srtp": True}, "never sends srtp"),
        ("twilio", {"frame_ms": 30}, "multiple of 20"),
        ("twilio", {"url": None}, "exactly one of url and answer_url"),
        ("twilio", {"answer_url": "https://agent.test/answer"}, "exactly one of url and answer_url"),
        ("twilio", {"url": None, "answer_url": URL}, "webhook"),
        ("plivo", {"url": None, "answer_url": "https://agent.test", "encoding": "mulaw"}, "answer sets it"),
        ("twilio", {"url": {"env": "UNSET_ADDRESS"}}, "UNSET_ADDRESS: is not set"),
        ("twilio", {"url": {"env": "TOKEN"}}, "TOKEN: must be the agent's WebSocket"),
        ("sip", {}, "SIP URI"),
        ("sip", {"url": "sip:me:password@agent.test"}, "no password"),
        ("sip", {"url": "sips:agent@agent.test;transport=udp"}, "only tls"),
        ("sip", {"url": "sip:agent.test", "yields_by": "clear"}, "no `clear`"),
        ("sip", {"url": "sip:agent.test", "frame_ms": 40}, "never sends frame_ms"),
        ("sip", {"url": "sip:agent.test", "parameters": {"a b": "1"}}, "header's name"),
        ("sip", {"url": "sip:agent.test", "parameters": {"a": "1\r\nTo: x"}}, "one line"),
        ("sip", {"url": "sip:agent.test", "caller_number": "+91 98000"}, "without spaces"),
        ("plivo", {"price": {"per_minute": 4}}, "retrieved_at"),
    ],
)
def test_what_a_carrier_could_not_send_is_refused(protocol, settings, named):
    with pytest.raises((ValidationError, InvalidInput), match=named):
        carrier(protocol, **settings)


def test_no_secret_follows_a_variant_to_another_host():
    agent = {"url": URL, "auth_env": "TOKEN", "parameters": {"pin": {"env": "TOKEN"}, "tier": "2"}}
    assert overridden_agent(agent, {"url": f"{URL}/2"}) == agent | {"url": f"{URL}/2"}
    elsewhere = {"url": "wss://other.test/ws"}
    assert overridden_agent(agent, elsewhere) == elsewhere | {"parameters": {"tier": "2"}}


def test_no_secret_follows_a_variant_to_another_variable_or_webhook():
    agent = {"url": {"env": "STAGING"}, "auth_env": "TOKEN"}
    assert overridden_agent(agent, {"frame_ms": 40}) == agent | {"frame_ms": 40}
    for elsewhere in ({"url": {"env": "PREVIEW"}}, {"answer_url": "https://other.test"}):
        assert overridden_agent(agent, elsewhere) == elsewhere


def test_a_variant_on_another_carrier_inherits_nothing_that_it_cannot_send():
    agent = {"protocol": "exotel", "url": URL, "caller_number": "1"}
    assert overridden_agent(agent, {"protocol": "twilio"}) == {"protocol": "twilio", "url": URL}


@pytest.mark.parametrize(("from_rate", "to_rate"), [(8000, 16_000), (24_000, 8000), (44_100, 8000)])
def test_a_stream_is_resampled_without_delay_or_clicks(from_rate, to_rate):
    def tone(rate):
        return (8000 * np.sin(2 * np.pi * 430 * np.arange(rate) / rate)).astype(np.int16)

    resampler = Resampler(from_rate, to_rate)
    converted = np.concatenate([resampler.convert(frame) for frame in np.split(tone(from_rate), 50)])
    assert abs(converted - tone(to_rate))[100:].max() < 400


def test_audio_waits_its_turn():
    playout = Playout(8000)
    assert [playout.play(SECOND[:160], 100), playout.play(SECOND[160:], 110)] == [120, 1100]
    playout.play(SECOND, 2000)
    edges = np.flatnonzero(np.diff(playout.heard(4000))) + 1
    assert (edges / 8).tolist() == [100, 1100, 2000, 3000]


def test_a_clear_silences_the_queue_and_counts_only_if_there_was_one():
    playout = Playout(8000)
    playout.clear(50)
    playout.play(np.tile(SECOND, 40), 100)
    playout.clear(400)
    playout.clear(900)
    assert (np.count_nonzero(playout.heard(50_000)), playout.clears) == (300 * 8, [400])
