import pytest

from voice_eval_pipeline.errors import BudgetRefused

ROWS = [("a", f"fine {number}") for number in range(6)]
# The server reports 100 output tokens, so a call costs ₹1 and could cost ₹2.
PRICES = ["--input-inr-per-million-tokens", 0, "--output-inr-per-million-tokens", 10_000, "--max-tokens", 200]


def test_the_call_cap_counts_only_what_must_be_asked(judge, server):
    with pytest.raises(BudgetRefused, match="needs 6 requests, over the cap of 5"):
        judge(ROWS, "--max-calls", 5)
    assert server.requests == []
    judge(ROWS[:1])
    assert judge(ROWS * 2, "--max-calls", 5, *PRICES) == 0
    assert "5 before retries, costing at most ₹10.00" in judge.stderr


def test_the_budget_is_used_up_but_never_passed(judge, server):
    assert judge(ROWS, *PRICES, "--budget-inr", 5) == 3
    assert (len(server.requests), judge.summary["valid_samples"], judge.summary["judge"]["spent_inr"]) == (
        4,
        4,
        4,
    )


def test_a_budget_below_one_call_is_refused(judge):
    with pytest.raises(BudgetRefused, match=r"can cost ₹2\.00"):
        judge(ROWS, *PRICES, "--budget-inr", 1)


def test_the_daily_cap_spans_runs(judge, server, monkeypatch):
    monkeypatch.setenv("VOICE_EVAL_DAILY_CAP_INR", "4")
    assert judge(ROWS[:2], *PRICES) == 0
    assert (judge(ROWS, *PRICES), len(server.requests)) == (3, 1)
    assert "daily cap" in judge.stderr


@pytest.mark.parametrize(
    ("reply", "spent"),
    [
        (lambda server: server.says("not a verdict"), 1),
        (lambda server: server.scores(usage=None), 2),
        (lambda server: server.scores(usage={"prompt_tokens": 0, "completion_tokens": 0}), 2),
        (
            lambda server: server.scores(
                usage={"prompt_tokens": 5, "completion_tokens": 5, "total_tokens": 155}
            ),
            1.5,
        ),
        (lambda server: server.scores(usage={"prompt_tokens": 5, "completion_tokens": 7_500_000}), 2),
        (lambda server: server.scores(usage={"prompt_tokens": 10**30, "completion_tokens": 5}), 2),
        (lambda server: server.scores(usage={"prompt_tokens": "many"}), 2),
        (lambda server: (503, {}), 0),
        (lambda server: (500, {}), 2),
        (lambda server: (504, {}), 2),
    ],
    ids=[
        "malformed",
        "no usage",
        "zero usage",
        "hidden reasoning",
        "absurd output",
        "absurd input",
        "unreadable usage",
        "turned away",
        "server error",
        "gateway time-out",
    ],
)
def test_what_a_call_is_counted_at(judge, server, reply, spent):
    server.respond = lambda _: reply(server)
    judge(ROWS[:1], *PRICES, "--retries", 0)
    assert judge.summary["judge"]["spent_inr"] == spent
