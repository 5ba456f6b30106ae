"""An improvising caller on real open models. It tests the plumbing, and not what the model says."""

import base64
import json

import numpy as np
import pytest

from voice_eval_pipeline.audio.decoding import decode
from voice_eval_pipeline.providers.local import Piper
from voice_eval_pipeline_tests.agents.phone.test_live_calls import media, messages

pytestmark = pytest.mark.models

RATE = 8000
# The agent takes this much silence for the end of a turn. Piper pauses for less between sentences.
QUIET_SAMPLES = int(1.2 * RATE)


def test_whisper_hears_the_agent_and_piper_speaks_what_the_llm_wrote(calls, agent_at, project):
    piper = Piper("rhasspy/piper-voices", "en_US-ljspeech-medium")
    greeting, goodbye = (
        media(decode(b"".join(piper.speak(text, 1, "en"))).at_rate(RATE).samples)
        for text in ("Hello, how can I help you today?", "Thank you for calling. Goodbye.")
    )
    speech_frames = []

    def agent(socket):
        """It greets, waits for one turn, says goodbye and hangs up."""
        quiet = 0
        for message in messages(socket):
            if message["event"] == "start":
                socket.send(greeting)
            elif message["event"] == "media":
                samples = np.frombuffer(base64.b64decode(message["media"]["payload"]), "<i2")
                if np.abs(samples).max() > 500:
                    speech_frames.append(samples)
                    quiet = 0
                elif speech_frames and (quiet := quiet + len(samples)) >= QUIET_SAMPLES:
                    break
        socket.send(goodbye)
        socket.send(json.dumps({"event": "mark", "mark": {"name": "goodbye"}}))
        next(message for message in messages(socket) if message["event"] == "mark")

    case = {
        "id": "help",
        "language": "en-IN",
        "goal": "Ask for more time to pay your bill.",
        "persona": "A polite shopkeeper.",
        "max_turns": 3,
        "greeting": {"says": "help"},
        "outcome": {"says": "thank you", "ended_by": "agent"},
    }
    ears = {"provider": "local", "model": "openai/whisper-tiny"}
    suite = calls.suite(
        [],
        agent={"protocol": "exotel", "url": agent_at(agent), "stt": ears}
        | {"greeting_wait_ms": 5000, "reply_wait_ms": 8000, "quiet_ms": 1000, "hang_up_wait_ms": 3000},
        caller={
            "llm": {"provider": "local", "max_tokens": 10, "temperature": 0},
            "tts": {"provider": "local"},
        },
        cases=[case],
        execution={"timeout_seconds": 180},
    )
    _, report = project.run(suite, "--include-transcripts")
    [row], [conversation] = report["results"], report["conversations"]

    assert row["error"] is None
    assert (conversation["failed"], conversation["unchecked"], conversation["void_attempts"]) == ([], [], 0)
    assert (row["caller"]["improvised"], row["caller"]["synthetic_voice"]) == (True, True)
    assert sum(map(len, speech_frames)) > 0.3 * RATE
    assert row["caller"]["decision_ms"] > 0
    # The agent's wait is its own 1.2 s, however long the models took.
    assert 900 < row["latency_ms"]["speech_end_to_audible"] < 3000
    assert report["spend"]["ledger_inr"] == 0
