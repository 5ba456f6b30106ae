"""SIP calls to baresip through Kamailio, judged by what those two saw."""

import socket
import struct
import threading
from contextlib import ExitStack, suppress
from unittest.mock import AsyncMock

import pytest

from voice_eval_pipeline.calls.lines import sip
from voice_eval_pipeline.providers.transport import tls_context
from voice_eval_pipeline_tests.project import wait_for
from voice_eval_pipeline_tests.sip_peers import LOGIN, baresip, kamailio

pytestmark = pytest.mark.sip

KEYS = [{"dtmf": "40#"}]


@pytest.fixture(scope="module")
def trunk(tmp_path_factory):
    with kamailio(tmp_path_factory.mktemp("trunk")) as started:
        yield started


@pytest.fixture
def agent_with(trunk, tmp_path_factory):
    """Starts the agent with these parameters of its account."""
    with ExitStack() as stack:
        folder = tmp_path_factory.mktemp("agent")
        yield lambda account="": stack.enter_context(baresip(folder, trunk.agent_port, account))


@pytest.fixture
def call(calls, trunk, monkeypatch):
    """Places a call, and gives the exit code and the first row."""
    monkeypatch.setenv("TRUNK", LOGIN)
    monkeypatch.setenv("SSL_CERT_FILE", str(trunk.certificate))
    tls_context.cache_clear()

    def place(url, case=(), **settings):
        agent = {"protocol": "sip", "url": url, "auth_env": "TRUNK", "reply_wait_ms": 3000} | settings
        cases = [{"id": "c0", "language": "hi-IN", "turns": KEYS} | dict(case)]
        code, rows = calls.run(KEYS, agent=agent, cases=cases, execution={"timeout_seconds": 15})
        return code, rows[0]

    yield place
    tls_context.cache_clear()


@pytest.mark.parametrize(
    ("transport", "account", "settings"),
    [
        ("udp", "", {}),
        ("tcp", ";audio_codecs=pcma", {"encoding": "alaw"}),
        ("tls", ";mediaenc=srtp-mand", {"srtp": True}),
    ],
)
def test_a_call_is_set_up_carries_keys_and_speech_and_is_hung_up(
    call, calls, trunk, agent_with, transport, account, settings
):
    agent, case = (
        agent_with(account),
        {"parameters": {"loan": f"LN-{transport}"}, "caller_number": "+9198001"},
    )
    _, row = call(trunk.url(transport), case, **settings)
    assert (row["error"], row["flags"]) == (None, [])
    # The agent speaks at 1.5 s, and the last key is pressed at about 0.75 s.
    assert 400 < row["latency_ms"]["speech_end_to_audible"] < 1500
    wait_for(lambda: agent.seen("CALL_CLOSED"))
    [established] = agent.seen("CALL_ESTABLISHED")
    assert established["peeruri"].startswith("sip:+9198001@")
    assert [event["param"] for event in agent.seen("CALL_DTMF_START")] == list("40#")
    assert bool(agent.seen("CALL_MENC")) == ("srtp" in settings)
    assert f"INVITE over {transport} for loan LN-{transport}" in trunk.log
    assert calls.report["instrument"]["pacing_error_max_ms"] > 0


@pytest.mark.parametrize(
    ("command", "ended_by"),
    [
        (["hangup"], "agent"),
        (["transfer", "sip:person@127.0.0.1"], "transfer"),
    ],
)
def test_the_agent_ends_the_call(call, calls, trunk, agent_with, command, ended_by):
    agent = agent_with()
    agent.reactions["CALL_ESTABLISHED"] = [(3, *command)]
    code, _ = call(trunk.url(), {"outcome": {"ended_by": ended_by}}, hang_up_wait_ms=5000)
    assert (code, calls.report["conversations"][0]["ended_by"]) == (0, ended_by)
    # After a REFER, the stack sends both a last NOTIFY and a BYE, and baresip reports whichever comes first.
    wait_for(lambda: agent.seen("CALL_CLOSED") or agent.seen("TRANSFER_FAILED"))


def test_a_call_goes_on_after_a_hold(call, calls, trunk, agent_with):
    agent = agent_with()
    agent.reactions["CALL_ESTABLISHED"] = [(0.5, "hold"), (1.5, "resume")]
    _, row = call(trunk.url(), greeting_wait_ms=5000)
    assert row["error"] is None and row["latency_ms"]["greeting"] > 1000
    assert [event["param"] for event in agent.seen("CALL_DTMF_START")] == list("40#")
    assert calls.report["instrument"]["pacing_error_max_ms"] < 250


def test_an_answer_without_audio_is_an_error_of_its_own(call, trunk, agent_with):
    agent = agent_with(";audio_source=aubridge,nothing")
    code, row = call(trunk.url(), reply_wait_ms=500)
    assert (code, row["error"]["type"], len(agent.seen("CALL_ESTABLISHED"))) == (3, "NoAudioError", 1)
    wait_for(lambda: agent.seen("CALL_CLOSED"))


@pytest.mark.parametrize(
    ("url", "settings", "variables", "kind", "named"),
    [
        ({}, {}, {"TRUNK": "tester:wrong"}, "AuthenticationError", "SIP 407"),
        ({}, {"auth_env": None}, {}, "AuthenticationError", "agent.auth_env"),
        ({"user": "busy"}, {}, {}, "ServerError", "SIP 486"),
        ({"user": "moved"}, {}, {}, "InvalidRequestError", "redirects are not followed"),
        ({}, {"encoding": "alaw"}, {}, "InvalidRequestError", "agent.encoding"),
        ({"transport": "tls"}, {}, {"SSL_CERT_FILE": ""}, "TransportError", "not trusted"),
        ({"transport": "tls", "host": "localhost"}, {}, {}, "TransportError", "not trusted"),
    ],
)
def test_a_refusal_is_named_and_costs_nothing(
    call, calls, trunk, agent_with, monkeypatch, url, settings, variables, kind, named
):
    agent = agent_with(";audio_codecs=pcmu")
    for name, value in variables.items():
        monkeypatch.setenv(name, value)
    code, row = call(trunk.url(**url), price={"per_minute": 2, "retrieved_at": "2099-01-01"}, **settings)
    assert (code, row["error"]["type"], calls.report["spend"]["ledger_inr"]) == (3, kind, 0)
    assert named in row["error"]["message"] and not agent.seen("CALL_ESTABLISHED")


@pytest.mark.parametrize(("host", "is_trusted"), [("127.0.0.1", False), ("localhost", True)])
def test_the_stack_verifies_the_certificate_and_its_name_by_itself(
    call, trunk, agent_with, monkeypatch, host, is_trusted
):
    """It must, since a host that is found by SRV records is not verified beforehand."""
    agent = agent_with()
    monkeypatch.setattr(sip, "_verify_certificate", verify := AsyncMock())
    if not is_trusted:
        monkeypatch.delenv("SSL_CERT_FILE")
    _, row = call(trunk.url("tls", host=host))
    assert verify.called and "certificate" in row["error"]["message"] and not agent.events


def test_the_stun_server_that_the_suite_names_is_asked(call, trunk, agent_with):
    asked, agent = [], agent_with()

    def answer():
        with suppress(OSError):
            while True:
                request, (host, port) = server.recvfrom(1000)
                asked.append(request[:2])
                address = struct.pack(">HHHH", 1, 8, 1, port) + socket.inet_aton(host)
                server.sendto(struct.pack(">HH", 0x101, len(address)) + request[4:20] + address, (host, port))

    with socket.socket(type=socket.SOCK_DGRAM) as server:
        server.bind(("127.0.0.1", 0))
        server.settimeout(20)
        threading.Thread(target=answer, daemon=True).start()
        _, row = call(trunk.url(), stun_server=f"127.0.0.1:{server.getsockname()[1]}")
    assert (row["error"], set(asked), len(agent.seen("CALL_ESTABLISHED"))) == (None, {b"\0\1"}, 1)
