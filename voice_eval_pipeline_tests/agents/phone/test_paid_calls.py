"""A call costs no more than was reserved, and once it is paid for it is kept."""

import time
from contextlib import suppress

from websockets.exceptions import ConnectionClosed

from voice_eval_pipeline.store.capture import Capture
from voice_eval_pipeline_tests.agents.phone.test_live_calls import KEY, answers_a_key, media
from voice_eval_pipeline_tests.project import wait_for
from voice_eval_pipeline_tests.voices import voice


def test_a_call_that_times_out_ends_inside_the_time_that_was_reserved(calls, agent_at):
    lasted = []

    def talks_on(socket):
        began = time.monotonic()
        socket.send(media(voice(20_000)))
        with suppress(ConnectionClosed):
            list(socket)
        lasted.append(time.monotonic() - began)

    price = {"per_minute": 60, "retrieved_at": "2099-01-01"}
    agent = {"protocol": "exotel", "url": agent_at(talks_on), "price": price, "increment_seconds": 10}
    _, [row] = calls.run(KEY, agent=agent, execution={"timeout_seconds": 10})
    assert (row["error"]["type"], calls.report["spend"]["ledger_inr"]) == ("TimeoutError", 10)
    assert wait_for(lambda: lasted)[0] < 10


def test_a_call_is_kept_though_its_recording_cannot_be_written(calls, agent_at, project, monkeypatch):
    (project.folder / "a-file").touch()
    monkeypatch.setattr(Capture, "audio_path", lambda *_: project.folder / "a-file/recording")
    code, [row] = calls.run(KEY, agent={"protocol": "exotel", "url": agent_at(answers_a_key)})
    assert (code, row["status"]) == (0, "passed")
    assert any("a recording could not be written" in warning for warning in calls.report["warnings"])
