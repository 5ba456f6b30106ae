"""What is made of the reply once it has been heard, and what is kept off its clock."""

import json
import signal

import numpy as np
import pytest
from starlette.responses import JSONResponse

from voice_eval_pipeline.providers import chat
from voice_eval_pipeline_tests.project import read_json, wait_for
from voice_eval_pipeline_tests.providers.server import Stream, delta, refusal, sse
from voice_eval_pipeline_tests.vendor import REPLY, SAID

LLM, TTS, LISTENER = "/chat/completions", "/audio/speech", "/listener/audio/transcriptions"


def pcm(level):
    return (np.clip(level * np.sin(np.arange(36_000) * 0.1), -1, 1) * 32767).astype("<i2").tobytes()


@pytest.fixture
def own_suite(project, server):
    """Writes a suite whose every stage is on one compatible server."""
    server.by_path = {
        "/audio/transcriptions": JSONResponse({"text": SAID}),
        LLM: Stream("text/event-stream", sse(delta(REPLY, "stop"), "[DONE]")),
        TTS: Stream("audio/pcm", [pcm(0.3)]),
        LISTENER: JSONResponse({"text": "it is on its day"}),
    }
    own = {"provider": "openai", "model": "m", "base_url": server.url, "price": "free"}
    price = {"per_hour": 3600, "retrieved_at": "2026-12-01"}
    listener = {"stt": own | {"base_url": f"{server.url}/listener", "price": price}}

    def write(*, listens=False, **execution):
        pipeline = {"stt": own, "llm": own, "tts": own | {"speaker": "v", "codec": "linear16"}}
        return project.suite(
            pipeline=pipeline, execution=execution, intelligibility=listener if listens else None
        )

    return write


@pytest.fixture
def own_stack(project, own_suite):
    return lambda **settings: project.run(own_suite(**settings))


@pytest.mark.parametrize(("level", "flags"), [(0.9, []), (0.001, ["reply_silent"]), (3, ["reply_clipped"])])
def test_silent_and_clipped_replies_are_flagged(own_stack, server, level, flags):
    server.by_path[TTS] = Stream("audio/pcm", [pcm(level)])
    assert own_stack()[1]["results"][0]["flags"] == flags


def test_the_spoken_reply_is_scored_against_its_text_at_the_benchmarks_cost(own_stack):
    code, report = own_stack(listens=True)
    (result,) = report["results"]
    assert (code, result["quality"]["reply_wer"]) == (0, 0.2)
    # One and a half seconds of speech, rounded up, at a rupee a second.
    assert (result["cost"]["total_inr"], report["spend"]["ledger_inr"]) == (0, 2)


def test_a_check_that_fails_leaves_the_run_incomplete_and_the_turns_completed(own_stack, server):
    server.by_path[LISTENER] = refusal(500)
    code, report = own_stack(listens=True, repetitions=2)
    assert (code, [result["quality"]["reply_wer"] for result in report["results"]]) == (3, [None, None])
    assert report["aggregates"]["suite"]["success_rate"] == 1


def test_a_bad_key_for_the_check_leaves_the_run_incomplete_and_keeps_the_paid_turns(own_stack, server):
    server.by_path[LISTENER] = refusal(401)
    code, report = own_stack(listens=True, repetitions=3)
    assert (code, [(row["status"], row["untranscribed"]) for row in report["results"]]) == (
        3,
        [("passed", True)] * 3,
    )
    assert any("transcribing the agent's reply: the key was refused" in each for each in report["warnings"])
    assert report["spend"]["ledger_inr"] == 0


def test_check_never_shows_a_key_that_the_listener_repeats(project, own_suite, server, monkeypatch):
    monkeypatch.setenv("LISTENER_KEY", "key-5c1e")
    server.by_path[LISTENER] = refusal(401, message="key-5c1e is not known")
    suite = own_suite(listens=True)
    suite.write_text(suite.read_text().replace('/listener"', '/listener", "api_key_env": "LISTENER_KEY"'))
    done = project.cli("check", suite)
    assert "[key] is not known" in done.stdout and "key-5c1e" not in done.stdout + done.stderr


def test_an_interrupt_during_the_check_leaves_no_reply_unexamined(project, own_suite, server):
    server.by_path |= {TTS: Stream("audio/pcm", [pcm(3)]), LISTENER: Stream("application/json", [600.0])}
    suite = own_suite(listens=True)
    cases = [{"id": "c0", "language": "en-IN", "turns": [{"text": SAID}] * 2}]
    suite.write_text(json.dumps(read_json(suite) | {"cases": cases}))
    process = project.start("run", suite, "--out", "out")
    wait_for(lambda: any(seen.path == LISTENER for seen in server.seen))
    process.send_signal(signal.SIGINT)
    process.communicate(timeout=60)
    server.by_path[LISTENER] = JSONResponse({"text": SAID})
    _, report = project.run(suite, "--resume")
    assert [row["flags"] for row in report["results"]] == [["reply_clipped"]] * 2


def test_a_chat_stream_that_is_slow_to_close_is_not_latency_and_keeps_its_connection(
    own_stack, server, monkeypatch
):
    monkeypatch.setattr(chat, "DRAIN_SECONDS", 30)
    server.by_path[LLM].steps.append(1.0)
    (result,) = own_stack()[1]["results"]
    assert result["latency_ms"]["excluded_wait"] > result["latency_ms"]["llm_total"]
    assert len({seen.port for seen in server.seen}) == 3, "one for each stage"


def test_connections_are_warmed_before_the_first_turn_and_again_after_a_failure(own_stack, server):
    own_stack(repetitions=2)
    assert server.warm_ups == 3
    server.warm_ups, server.by_path[TTS] = 0, refusal(500)
    own_stack(repetitions=2)
    assert server.warm_ups == 6
