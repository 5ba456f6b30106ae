"""What is said of a pipeline before it is paid for, and the language in which it is answered."""

import json

import pytest
from starlette.responses import JSONResponse

from voice_eval_pipeline.agents.registry import agent_of
from voice_eval_pipeline.suite.loading import load_suite
from voice_eval_pipeline_tests.providers.server import Stream, delta, refusal, sse
from voice_eval_pipeline_tests.vendor import SAID, turn

OWN = {"provider": "openai", "model": "m", "price": "free"}
FLASH = {"model": "bulbul:v4-flash", "speaker": "aparna_hi_customer"}
SOUND = Stream("audio/pcm", [b"\x00\x20\x00\xe0" * 600])


def agent(project, pipeline, case=None, **sections):
    pricing = {"retrieved_at": "2999-01-01"} | sections.pop("pricing", {})
    case = {"language": "hi-IN"} | (case or {})
    return agent_of(load_suite(project.suite([case], pipeline=pipeline, pricing=pricing, **sections)))


@pytest.mark.parametrize(
    ("pipeline", "case", "warning"),
    [
        ({"tts": {"model": "bulbul:v4-flash"}}, {}, "refuses the speaker shubh"),
        ({"tts": {"speaker": "Shubh"}}, {}, "refuses the speaker Shubh"),
        ({"tts": FLASH}, {"language": "ml-IN"}, "has no voice for ml-IN"),
        ({"tts": {"pace": 3}}, {}, "refuses a pace of 3"),
        ({"tts": {"provider": "sarvam-realtime", "temperature": 0}}, {}, "refuses a temperature of 0"),
        ({"stt": {"model": "saaras:v3-realtime"}}, {}, "does not serve saaras:v3-realtime"),
        ({"stt": {"provider": "sarvam-realtime", "model": "saaras:v3"}}, {}, "does not serve saaras:v3"),
        ({"llm": {"model": "bulbul:v3"}}, {}, "is not a model for the llm stage"),
        ({"llm": {"model": "sarvam-30b"}}, {}, "has retired sarvam-30b"),
        ({"llm": {"base_url": "http://127.0.0.1:9/v2"}}, {}, "is not served under /v2"),
        ({"llm": {"model": "glm6"}}, {}, "the price of glm6 is not known"),
        ({"stt": OWN | {"mode": "verbatim"}}, {}, "stt.mode is never sent to openai"),
        ({"stt": {"mode": "translate"}}, {}, "in the script of English, but the voice is set to hi-IN"),
        ({"tts": {"language": "ta"}}, {}, "in the script of Hindi, but the voice is set to ta-IN"),
        ({}, {"language": "ur"}, "ur-IN has no voice, so it is answered in hi-IN"),
        ({"tts": {"provider": "local"}}, {}, "cannot speak hi-IN"),
    ],
)
def test_what_would_fail_every_turn_is_warned_of(project, pipeline, case, warning):
    (given,) = set(agent(project, pipeline, case).warnings())
    assert warning in given


@pytest.mark.parametrize(
    ("pipeline", "case"),
    [
        ({}, {}),
        ({"tts": FLASH, "stt": {"provider": "sarvam-realtime", "model": "saaras:v4"}}, {}),
        ({"stt": {"model": "saaras:v9"}, "llm": {"model": "new"}, "tts": {"model": "bulbul:v9"}}, {}),
        ({"llm": {"system_prompt": "Answer in Tamil."}, "tts": {"language": "ta"}}, {}),
        ({"tts": {"language": "mr"}}, {}),
        ({"tts": OWN | {"speaker": "v", "pace": 3, "sample_rate": 22050}}, {"language": "ur"}),
        ({"tts": OWN | {"speaker": "v", "language": "ur"}}, {"language": "ur", "tts_language": "ur"}),
    ],
)
def test_what_may_work_is_not(project, pipeline, case):
    assert list(agent(project, pipeline, case).warnings()) == []


def test_an_open_model_has_its_own_list_price_unless_the_suite_sets_one(project):
    usage, glm = {"llm_completion_tokens": 10**6}, {"llm": {"model": "glm5.3"}}
    own = {"llm_output_inr_per_million_tokens": 7}
    agents = agent(project, glm), agent(project, glm, pricing=own), agent(project, {})
    assert [each.spend_inr("default", usage) for each in agents] == [390, 7, 60]
    assert agents[1].spend_inr("default", {"llm_prompt_tokens": 10**6}) == 126


@pytest.mark.parametrize(
    ("case", "detected", "voice"),
    [
        ({"language": "unknown"}, "ta-IN", "ta-IN"),
        ({"language": "unknown"}, "ur-IN", "hi-IN"),
        ({"language": "unknown"}, None, "hi-IN"),
        ({"language": "unknown", "tts_language": "bn"}, "ta-IN", "bn-IN"),
        ({"language": "te"}, "ta-IN", "te-IN"),
    ],
)
def test_a_case_without_a_language_is_answered_in_the_one_that_was_heard(
    project, server, monkeypatch, case, detected, voice
):
    monkeypatch.setenv("SARVAM_API_KEY", "key")
    server.reply = SOUND
    server.by_path["/speech-to-text"] = JSONResponse({"transcript": SAID, "language_code": detected})
    at = {"base_url": server.url}
    stt = at | {"provider": "sarvam-rest", "realtime_pacing": False}
    project.run(project.suite([case], pipeline={"stt": stt, "llm": None, "tts": at}))
    assert json.loads(server.seen[-1].body)["language_code"] == voice


def test_a_model_that_the_account_lacks_fails_only_its_own_variant(project, server):
    server.reply = Stream("text/event-stream", sse(delta("ok", "stop")))
    server.by_path["/lacking/chat/completions"] = refusal(403, None, "No access to this model")
    llms = {name: OWN | {"base_url": f"{server.url}/{name}"} for name in ("lacking", "allowed")}
    variants = [{"name": name, "pipeline": {"llm": llm, "tts": None}} for name, llm in llms.items()]
    stt = OWN | {"base_url": f"{server.url}/stt", "realtime_pacing": False}
    server.by_path["/stt/audio/transcriptions"] = JSONResponse({"text": SAID})
    _, report = project.run(project.suite([{}, {}], pipeline={"stt": stt}, variants=variants))
    assert {(row["variant"], row["status"]) for row in report["results"]} == {
        ("lacking", "failed"),
        ("allowed", "passed"),
    }


def test_a_replay_leaves_thinking_unspoken_and_counts_it_where_the_server_does_not(project):
    chunks = [{"at_ms": 10, "content": f"<think>{'hm' * 200}</think>\n"}, {"at_ms": 90, "content": "Okay"}]
    _, report = project.run(project.mock_suite([{}], [turn(llm={"chunks": chunks})]))
    (row,) = report["results"]
    assert row["latency_ms"]["llm_time_to_first_token"] == 90
    assert (row["cost"]["tts_characters"], row["cost"]["llm_completion_tokens"]) == (4, 101)
