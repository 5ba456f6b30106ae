"""The example Pipecat agent, over each carrier's protocol."""

import socket
import subprocess
from urllib.parse import urljoin

import pytest

from voice_eval_pipeline_tests.project import CHECKOUT, wait_for

pytestmark = pytest.mark.pipecat

EXAMPLE, CLIPS = CHECKOUT / "examples/pipecat", CHECKOUT / "suites/demo/audio"
# Its voice detector's 200 ms, the pause that it is asked to allow, and its 200 ms of thought.
PAUSE_MS, LEAST_WAIT_MS = 600, 1000


@pytest.fixture(scope="module")
def url():
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]

    def listening():
        assert agent.poll() is None, "the agent ended"
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", port)) == 0

    with subprocess.Popen([EXAMPLE / ".venv/bin/python", EXAMPLE / "agent.py", "--port", str(port)]) as agent:
        try:
            wait_for(listening, seconds=120, every=0.2)
            yield f"ws://127.0.0.1:{port}/ws/{PAUSE_MS}"
        finally:
            agent.kill()


@pytest.mark.parametrize("protocol", ["twilio", "exotel", "plivo"])
def test_it_answers_and_yields(calls, url, protocol):
    turns = [{"audio": str(CLIPS / "hi-bill.ogg")}, {"audio": str(CLIPS / "hi-parcel.ogg")}]
    turns[1]["interrupt_after_ms"] = 400
    waits = {"greeting_wait_ms": 2000, "reply_wait_ms": 8000, "quiet_ms": 700}
    code, rows = calls.run(turns, agent={"protocol": protocol, "url": url} | waits)
    assert (code, [row["flags"] for row in rows]) == (0, [[], []])
    # The agent's own detector fires late on a busy machine, so only the lower bounds are tight.
    assert all(LEAST_WAIT_MS - 200 < row["latency_ms"]["speech_end_to_audible"] < 5000 for row in rows)
    assert 100 < rows[1]["latency_ms"]["barge_in_stop"] < 2000


@pytest.mark.parametrize("protocol", ["twilio", "exotel", "plivo"])
def test_it_is_reached_through_its_webhook(calls, url, protocol):
    webhook = url.replace("ws://", "http://").replace("/ws/", f"/answer/{protocol}/")
    agent = {"protocol": protocol, "url": None, "answer_url": webhook}
    waits = {"greeting_wait_ms": 2000, "reply_wait_ms": 8000, "quiet_ms": 700}
    _, [row] = calls.run([{"audio": str(CLIPS / "hi-bill.ogg")}], agent=agent | waits)
    assert (row["error"], row["flags"]) == (None, [])
    assert LEAST_WAIT_MS - 200 < row["latency_ms"]["speech_end_to_audible"] < 5000


@pytest.mark.models
def test_a_caller_who_hears_through_whisper_answers_its_questions_in_either_order(calls, url):
    case = {
        "id": "reminder",
        "language": "en-IN",
        "turns": [{"text": "Hello, this is Asha speaking"}],
        "answers": [
            {"id": "born", "when": ["date of birth"], "text": "I was born on the twelfth of March"},
            {"id": "day", "when": ["which day", "payment"], "text": "I will pay on Monday morning"},
        ],
        "max_turns": 4,
        "outcome": {"says": "thank you", "ended_by": "no_answer"},
    }
    ears = {"provider": "local", "model": "openai/whisper-tiny"}
    _, rows = calls.run(
        [],
        agent={"stt": ears, "greeting_wait_ms": 2000, "reply_wait_ms": 8000, "quiet_ms": 1000},
        caller={"tts": {"provider": "local"}},
        variants=[
            {"name": first, "agent": {"url": urljoin(url, f"/asks/{first}")}} for first in ("born", "day")
        ],
        cases=[case],
        execution={"concurrency": 2, "timeout_seconds": 120},
    )
    said = {first: [row["answer"] for row in rows if row["variant"] == first] for first in ("born", "day")}
    assert said == {"born": [None, "born", "day"], "day": [None, "day", "born"]}
    assert [(each["failed"], each["unchecked"]) for each in calls.report["conversations"]] == [([], [])] * 2
