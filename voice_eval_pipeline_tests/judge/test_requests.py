import itertools
import socket
import threading
import time

import pytest

from voice_eval_pipeline.providers import chat

ONE = [("a", "fine")]
MANY = [("a", f"fine {number}") for number in range(30)]


def failing(server, times, *reply):
    server.respond = lambda _: reply if len(server.requests) <= times else server.scores()


def test_a_server_fault_is_retried_up_to_the_limit(judge, server):
    failing(server, 2, 500, {})
    assert (judge(ONE, "--retries", "1"), len(server.requests)) == (3, 2)
    assert (judge(ONE, "--retries", "2"), len(server.requests)) == (0, 3)


@pytest.mark.parametrize(("status", "code"), [(429, "busy"), (503, "rate_limit_exceeded_error")])
def test_a_rate_limit_is_waited_out_without_using_retries(judge, server, status, code):
    failing(server, 2, status, {"error": {"code": code}}, {"retry-after": "0.1"})
    assert judge(ONE, "--retries", "0") == 0
    assert float(judge.rows("llm_logs.csv")[0]["seconds"]) >= 0.2


@pytest.mark.parametrize("until", ["3600", "Fri, 01 Jan 2100 00:00:00 GMT"])
def test_a_wait_past_the_limit_is_not_begun(judge, server, until):
    failing(server, 1, 429, {}, {"retry-after": until})
    assert (judge(ONE), len(server.requests)) == (3, 1)


@pytest.mark.parametrize(
    ("status", "code", "message"),
    [
        (403, "invalid_api_key_error", "refused the key"),
        (402, "", "out of credit"),
        (429, "insufficient_quota_error", "out of credit"),
        (404, "not_found_error", "check the base URL"),
    ],
)
def test_a_hopeless_refusal_stops_the_run_and_keeps_what_was_judged(judge, server, status, code, message):
    server.respond = lambda _: (
        server.scores() if len(server.requests) == 1 else (status, {"error": {"code": code}})
    )
    assert (judge(MANY, "--concurrency", "1"), len(server.requests)) == (3, 2)
    assert judge.summary["valid_samples"] == 1
    assert message in judge.stderr


def test_a_server_that_is_down_is_not_tried_for_every_row(judge):
    with socket.socket() as unheard:
        unheard.bind(("127.0.0.1", 0))
        url = f"http://127.0.0.1:{unheard.getsockname()[1]}"
        assert judge(MANY, "--base-url", url, "--retries", "0", "--concurrency", "1") == 3
    assert judge.summary["judge"]["problems"] == {
        "not asked: the judge could not be reached": 20,
        "the judge could not be reached": 10,
    }


def test_a_reply_that_trickles_is_timed_out(judge, server):
    server.respond = lambda _: (200, (time.sleep(0.02) or b" " for _ in range(500)))
    assert judge(ONE, "--timeout-seconds", "0.2", "--retries", "0") == 3
    assert "did not answer in time" in judge.stderr


def test_an_endless_reply_is_cut(judge, server):
    server.respond = lambda _: (200, itertools.repeat(b" " * (chat.MAX_UNSTREAMED_BYTES // 4)))
    assert judge(ONE) == 3
    assert "passed the limit of 4 MB" in judge.stderr


def test_odd_replies_are_unjudged_with_their_reason(judge, server):
    replies = iter([(200, [b"<html>"]), (200, {"choices": []}), server.says(None, "length")])
    server.respond = lambda _: next(replies)
    assert judge(MANY[:3]) == 3
    assert judge.summary["judge"]["problems"] == {
        "the reply is not a chat completion": 2,
        "the reply was cut off; raise max_tokens": 1,
    }


def test_a_server_s_dialect_is_learnt_once(judge, server):
    complaints = {
        "max_tokens": "use max_completion_tokens",
        "temperature": "temperature",
        "response_format": "no",
    }

    def respond(request):
        refused = [complaint for key, complaint in complaints.items() if key in request.json]
        return (400, {"error": {"message": refused[0]}}) if refused else server.scores()

    server.respond = respond
    assert (judge(MANY[:3], "--concurrency", "1"), len(server.requests)) == (0, 4 + 3)
    assert server.requests[-1].json["max_completion_tokens"] == 4096


def test_one_refused_row_does_not_cost_the_others_their_schema(judge, server):
    server.respond = lambda request: (
        (400, {}) if request.question["asr_output"] == "fine 0" else server.scores()
    )
    judge(MANY[:2], "--concurrency", "1")
    assert judge.scores == [(-1, -1), (1, 1)]
    assert server.requests[-1].json["response_format"]["type"] == "json_schema"


def test_concurrency_is_reached_and_not_passed(judge, server):
    seats, together = threading.Semaphore(3), threading.Barrier(3, timeout=10)

    def respond(_):
        if not seats.acquire(blocking=False):
            return 403, {}
        together.wait()
        seats.release()
        return server.scores()

    server.respond = respond
    assert judge(MANY, "--concurrency", "3", "--retries", "0") == 0


def test_a_server_on_this_machine_needs_no_key(judge, server, monkeypatch):
    monkeypatch.delenv("JUDGE_API_KEY")
    assert judge(ONE) == 0
    assert "authorization" not in server.requests[0].headers
