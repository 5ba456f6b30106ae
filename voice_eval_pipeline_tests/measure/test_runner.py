"""Whole runs against a vendor on loopback: failures, retries, pace and spend."""

import json
import time

import pytest

from voice_eval_pipeline import faults
from voice_eval_pipeline_tests.project import KEY
from voice_eval_pipeline_tests.vendor import SAID, turn

STT, LLM, TTS = "/speech-to-text/ws", "/v1/chat/completions", "/text-to-speech/stream"
NEVER = 600_000
# A second of recognition, 30 tokens in and 6 out, and 17 characters spoken.
TURN_INR = 30 / 3600 + (30 * 15 + 6 * 60) / 1e6 + 17 * 30 / 1e4


def refused(status, code=None, message="no"):
    return {"error": {"status_code": status, "code": code, "message": message}}


def errors(result):
    return [(error["stage"], error["type"], error["status_code"]) for error in result["attempt_errors"]]


def test_retries_back_off_and_keep_each_attempts_error_and_cost(project, vendor, monkeypatch):
    monkeypatch.setattr(faults, "FIRST_BACKOFF_SECONDS", 0.2)
    # The nth entry answers each endpoint's nth call.
    vendor.default = [refused(502) | {"llm": refused(500), "tts": turn()["tts"]}, turn()]
    started = time.monotonic()
    code, report = project.run(project.suite(execution={"retries": 3}))
    assert time.monotonic() - started >= 0.2 + 0.4 + 2 * 0.36
    (result,) = report["results"]
    assert (code, result["attempts"], result["error"]) == (0, 3, None)
    assert errors(result) == [("stt", "ServerError", 502), ("llm", "ServerError", 500)]
    assert result["cost"]["total_inr"] == pytest.approx(TURN_INR, abs=1e-6)
    # The refused connection sent nothing; the failed reply counts as if it had used all of max_tokens.
    assert report["spend"]["ledger_inr"] > TURN_INR + 30 / 3600 + 500 * 60 / 1e6
    assert report["spend"]["unsettled_inr"] == 0


@pytest.mark.parametrize(
    ("fault", "expected"),
    [
        (refused(503), [("tts", "ServerError", 503)] * 2),
        (refused(503, "rate_limit_exceeded_error"), [("tts", "RateLimitError", 503)]),
        (refused(422), [("tts", "InvalidRequestError", 422)]),
        ({"chunks": [{"at_ms": 0, "bytes": 44}]}, [("tts", "EmptyResponseError", None)]),
    ],
    ids=["server", "rate limit", "invalid", "a header alone"],
)
def test_only_passing_faults_are_retried_and_only_as_often_as_allowed(project, vendor, fault, expected):
    vendor.default = turn(tts=fault)
    code, report = project.run(project.suite(execution={"retries": 1}))
    assert (code, errors(report["results"][0]), vendor.calls.count(TTS)) == (3, expected, len(expected))


def test_a_time_out_names_its_stage(project, vendor):
    def hangs(stage):
        return turn(**{stage: {"chunks": [{"at_ms": NEVER, "content": "a", "bytes": 2}]}})

    vendor.default = [hangs("llm") | {"tts": hangs("tts")["tts"]}, turn(), {"connection_ms": NEVER}]
    _, report = project.run(project.suite(execution={"timeout_seconds": 2, "retries": 2}))
    assert [error["message"] for error in report["results"][0]["attempt_errors"]] == [
        f"the turn's 2 s ran out in the {stage} stage" for stage in ("llm", "tts", "stt")
    ]


@pytest.mark.parametrize(
    ("script", "kind", "calls"),
    [
        (refused(403), "AuthenticationError", [STT]),
        (turn(llm=refused(429, "insufficient_quota_error")), "QuotaError", [STT, LLM]),
    ],
)
def test_a_bad_key_or_empty_credit_stops_the_run_and_fails_every_repetition(
    project, vendor, script, kind, calls
):
    vendor.default = script
    cases = [{"language": "hi-IN"}, {"language": "ta-IN"}]
    code, report = project.run(project.suite(cases, execution={"repetitions": 5, "retries": 2}))
    assert (code, vendor.calls) == (3, calls)
    assert [result["error"]["type"] for result in report["results"]] == [kind] * 10
    assert sum(result["attempts"] for result in report["results"]) == 1


def test_a_turn_that_was_waiting_to_retry_when_the_run_stopped_keeps_its_error(project, vendor, monkeypatch):
    monkeypatch.setattr(faults, "FIRST_BACKOFF_SECONDS", 8)
    vendor.default = [refused(500), refused(403) | {"connection_ms": 200}]
    suite = project.suite([{}, {}], execution={"retries": 1, "concurrency": 2})
    assert sorted(map(errors, project.run(suite)[1]["results"])) == [
        [("stt", "AuthenticationError", 403)],
        [("stt", "ServerError", 500)],
    ]
    vendor.default = turn()
    assert project.run(suite, "--resume")[0] == 0


def test_a_vendor_that_echoes_the_key_leaves_it_in_no_file(project, vendor):
    vendor.default = turn(llm=refused(400, None, f"{KEY} said {SAID}"))
    _, report = project.run(project.suite(), "--include-transcripts")
    assert report["results"][0]["error"]["detail"] == f"[key] said {SAID}"
    assert not [
        path for path in project.folder.rglob("*") if path.is_file() and KEY.encode() in path.read_bytes()
    ]


def test_hearing_nothing_passes_only_against_an_empty_reference_and_asks_no_model(project, vendor):
    vendor.default = turn("")
    _, report = project.run(project.suite([{"reference": ""}, {}], execution={"retries": 1}))
    assert [result["status"] for result in report["results"]] == ["passed", "failed"]
    assert (report["results"][1]["error"]["stage"], vendor.calls) == ("stt", [STT, STT])


def test_a_reply_cut_at_max_tokens_is_flagged_and_one_spent_on_reasoning_fails(project, vendor):
    cut = [{"at_ms": 0, "content": "It is", "finish_reason": "length"}, {"at_ms": 1}]
    thought = [{"at_ms": 0, "reasoning_content": "hmm", "finish_reason": "length"}]
    vendor.default = [turn(llm={"chunks": cut}), turn(llm={"chunks": thought})]
    live = project.run(project.suite([{}, {}]))[1]["results"]
    for flagged, failed in (live, project.run(project.mock_suite([{}, {}], vendor.default))[1]["results"]):
        assert (flagged["flags"], flagged["cost"]["estimated"]) == (["reply_truncated"], True)
        assert failed["error"]["message"] == "the reply has no text; max_tokens went on reasoning"


def test_turns_start_no_faster_than_the_rate_whatever_the_concurrency(project, vendor):
    opened, entry = [], vendor.entry
    vendor.entry = lambda connection: opened.append(time.monotonic()) or entry(connection)
    execution = {"max_turns_per_minute": 60, "concurrency": 3, "repetitions": 3}
    started = time.monotonic()
    _, report = project.run(project.suite(execution=execution, pipeline={"llm": None, "tts": None}))
    assert [at - started >= place for place, at in enumerate(opened)] == [True] * 3
    assert report["complete"]


def test_a_reply_that_would_pass_the_budget_is_not_spoken_and_not_shortened(project, vendor):
    vendor.default = turn(llm={"chunks": [{"at_ms": 0, "content": "long " * 200}]})
    suite = project.suite([{}, {}], execution={"budget_inr": 1}, pipeline={"llm": {"max_tokens": 10}})
    code, report = project.run(suite)
    assert (code, vendor.calls) == (3, [STT, LLM])
    assert [result["error"]["type"] for result in report["results"]] == ["BudgetExceededError"] * 2
    assert report["spend"]["ledger_inr"] < 1


def test_a_reply_larger_than_projected_is_topped_up_when_the_budget_allows(project, vendor):
    vendor.default = turn(llm={"chunks": [{"at_ms": 0, "content": "long " * 200}]})
    gates = {"max_reply_repeats_rate": None, "max_reply_too_short_rate": None}
    code, report = project.run(project.suite(pipeline={"llm": {"max_tokens": 10}}, gates=gates))
    assert (code, report["results"][0]["cost"]["tts_inr"]) == (0, 3)
    assert report["spend"]["ledger_inr"] == pytest.approx(report["results"][0]["cost"]["total_inr"], abs=1e-5)


def test_the_daily_cap_spans_suites_and_simulated_runs_never_count(project, vendor, monkeypatch):
    # Room for one reservation of about 6.04, but not for another after what that turn spent.
    monkeypatch.setenv("VOICE_EVAL_DAILY_CAP_INR", "6.07")
    simulated = project.suite(mode="simulated", mock_events=project.fixture([turn()]).name, file="rehearsal")
    assert [project.run(suite)[0] for suite in (simulated, project.suite(file="first"))] == [0, 0]
    code, report = project.run(project.suite(file="second"))
    assert (code, vendor.calls) == (3, [STT, LLM, TTS])
    assert "daily cap" in json.dumps(report["results"][0]["error"])


def test_workers_wait_for_each_others_reservations_instead_of_stopping(project, vendor, monkeypatch):
    monkeypatch.setenv("VOICE_EVAL_DAILY_CAP_INR", "7")
    code, report = project.run(project.suite(execution={"repetitions": 3, "concurrency": 3}))
    assert (code, vendor.calls) == (0, [STT, LLM, TTS] * 3)
    assert report["spend"]["ledger_inr"] == pytest.approx(3 * TURN_INR, abs=1e-5)
