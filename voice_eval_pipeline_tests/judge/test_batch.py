import json

import pytest
from pydantic import ValidationError

from voice_eval_pipeline.errors import VoiceEvalError
from voice_eval_pipeline.judge.endpoints import open_endpoint
from voice_eval_pipeline.judge.intent_entity import judge_meaning
from voice_eval_pipeline.judge.tables import Columns, read_dataset
from voice_eval_pipeline.steps.judgments import suite_judge
from voice_eval_pipeline.steps.run import new_batch, stored_run
from voice_eval_pipeline.steps.suite_config import suite_config
from voice_eval_pipeline.store.batches import SuiteStore
from voice_eval_pipeline.store.workspace import Workspace
from voice_eval_pipeline.suite.judge import JudgeSettings


@pytest.fixture
def run(server, project, tmp_path):
    checked = suite_config(project.suite())
    store = SuiteStore(Workspace.from_environment(), "support")
    night = stored_run(checked, new_batch(checked.file, store, "night", "run"))

    def judged(heard, **settings):
        export = tmp_path / "llm-intent-entity.jsonl"
        rows = [{"ground_truth": "a", "asr_output": words, "language": "hi-IN"} for words in heard]
        export.write_text("".join(json.dumps(row) + "\n" for row in rows))
        judge = suite_judge(night, JudgeSettings(base_url=server.url, model="first", **settings))
        return judge_meaning(read_dataset(export, Columns()), judge, tmp_path / "out")[1]

    return judged


def gates(summary):
    return [(gate.status, gate.actual) for gate in summary.gates]


def test_a_value_at_its_limit_passes_and_no_limit_is_skipped(run):
    assert gates(run(["half", "lost"], min_entity_score="0.25")) == [("skipped", 0.5), ("passed", 0.25)]


def test_unjudged_rows_never_make_a_gate_pass(run):
    summary = run(["fine", "garbled"], min_intent_accuracy=0.9, min_entity_score=0.9)
    assert (summary.intent_accuracy, summary.complete, gates(summary)) == (1, False, [("failed", 0.5)] * 2)
    assert gates(run(["garbled"], min_intent_accuracy=0))[0] == ("failed", None)


def test_an_empty_export_has_no_values(run):
    summary = run([], min_intent_accuracy=0.5)
    assert (summary.total_samples, summary.intent_accuracy, summary.by_language) == (0, None, {})
    assert gates(summary) == [("failed", None), ("skipped", None)]


def test_spend_is_settled_in_the_named_account(run):
    run(["fine", "lost"], input_inr_per_million_tokens=15, output_inr_per_million_tokens=60)
    balance = Workspace.from_environment().ledger.balance("support/night/judge")
    assert (balance.settled_inr, balance.unsettled_inr) == (0.042, 0)


def test_readiness_is_checked_without_a_request(server, sign_in, tmp_path, monkeypatch):
    open_endpoint(JudgeSettings(base_url=server.url, model="first"), tmp_path)
    open_endpoint(JudgeSettings(base_url=server.url, credentials="account.json"), tmp_path)
    with pytest.raises(VoiceEvalError, match=r"absent\.json: does not exist"):
        open_endpoint(JudgeSettings(base_url=server.url, credentials="absent.json"), tmp_path)
    for key, message in (("", "is not set"), ("two\nlines", "paste the key again")):
        monkeypatch.setenv("JUDGE_API_KEY", key)
        with pytest.raises(VoiceEvalError, match=f"JUDGE_API_KEY: .*{message}"):
            open_endpoint(JudgeSettings(base_url=server.url, model="first"), tmp_path)
    assert server.requests == sign_in.requests == []


@pytest.mark.parametrize(
    "mistake",
    [
        {"base_url": "http://user:secret@127.0.0.1/v1"},
        {"base_url": "http://127.0.0.1/v1?key=secret"},
        {"api_key_env": "sk-secret"},
        {"api_key": "secret"},
    ],
)
def test_a_key_in_the_settings_is_refused_and_not_repeated(mistake):
    with pytest.raises(ValidationError) as refusal:
        JudgeSettings(**{"base_url": "http://127.0.0.1/v1", "model": "first"} | mistake)
    assert "secret" not in str(refusal.value)


@pytest.mark.parametrize("address", ["127.0.0.1:8080", "http://", "http://a..b/v1", "http://127.0.0.1:port"])
def test_a_mistyped_address_is_refused(address):
    with pytest.raises(ValidationError, match="must be an address"):
        JudgeSettings(base_url=address, model="first")
