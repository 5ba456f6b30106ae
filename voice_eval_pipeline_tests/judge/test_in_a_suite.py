import json

import dagster as dg
import pandas as pd
import pytest

from voice_eval_pipeline.orchestration.launching import QUIET
from voice_eval_pipeline.orchestration.project import project_definitions
from voice_eval_pipeline.orchestration.tags import language_range
from voice_eval_pipeline_tests.vendor import turn

CASES = [{"language": "hi-IN"}, {"language": "ta-IN"}]
# Only the judge's gates can fail.
LENIENT = {"max_normalized_wer": 9, "max_normalized_cer": 9}


@pytest.fixture
def judged_suite(project, server):
    def write(heard, judge=None, **sections):
        sections = {"output": {"include_transcripts": True}, "gates": LENIENT} | sections
        settings = {"base_url": server.url, "model": "first"} | (judge or {})
        return project.mock_suite(CASES, [turn(words) for words in heard], judge=settings, **sections)

    return write


def test_the_judges_gate_fails_the_dagster_run_and_its_figures_reach_history(project, judged_suite):
    done = project.cli("materialize", judged_suite(["half a cab", "lost"], {"min_intent_accuracy": 0.9}))
    assert (done.returncode, json.loads(done.stdout)["gate_status"]) == (1, "failed")
    assert "intent accuracy" in done.stderr
    assert project.latest("judge/summary.json")["entity_metrics"]["mean"] == 0.25
    table = pd.read_parquet(project.data / "support/history")
    intent = table[table.metric == "intent_accuracy"]
    assert dict(zip(intent.cohort, intent.value, strict=True)) == {"suite": 0.5, "hi-IN": 1, "ta-IN": 0}


def test_an_unjudged_row_makes_the_run_incomplete_and_a_failed_gate_still_shows(project, judged_suite):
    done = project.cli("run", judged_suite(["lost", "garbled"], {"min_intent_accuracy": 0.9}), "--out", "out")
    printed = json.loads(done.stdout)
    assert (done.returncode, printed["outcome"], printed["gate_status"]) == (3, "outage", "failed")


def test_a_judge_whose_money_runs_out_midway_is_a_matter_of_budget(project, server, judged_suite):
    # A call's ceiling is ₹1 and it costs ₹0.1, so the second does not fit.
    money = {"input_inr_per_million_tokens": 0, "output_inr_per_million_tokens": 1000, "budget_inr": 1.05}
    done = project.cli("run", judged_suite(["fine", "half"], money | {"max_tokens": 1000}), "--out", "out")
    assert (done.returncode, json.loads(done.stdout)["outcome"], len(server.requests)) == (3, "budget", 1)


@pytest.mark.parametrize("command", [["run", "--out", "out"], ["materialize"]])
def test_resuming_asks_only_for_the_judgments_that_are_missing(project, server, vendor, command):
    def suite(**judge):
        cases = [case | {"reference": "book two cabs"} for case in CASES]
        settings = {"base_url": server.url, "model": "first"} | judge
        return project.suite(cases, judge=settings, output={"include_transcripts": True}, gates=LENIENT)

    vendor.default = turn("half")
    money = {"input_inr_per_million_tokens": 0, "output_inr_per_million_tokens": 1000, "max_tokens": 1000}
    assert project.cli(*command, suite(**money, budget_inr=1.05)).returncode == 3
    assert project.cli(*command, suite(**money, budget_inr=5), "--resume").returncode == 0
    assert (len(vendor.heard), len(server.requests)) == (2, 2)


def test_the_judges_scores_are_in_the_case_records(project, judged_suite):
    project.run(judged_suite(["half a cab", "lost"]))
    (folder,) = project.data.glob("support/batches/*/case_records")
    scores = [(row["intent_accuracy"], row["entity_score"]) for row in pd.read_parquet(folder).quality]
    assert scores == [(1, 0.5), (0, 0)]


def test_another_judges_answers_are_not_taken_for_this_ones(project, judged_suite):
    def execute(*assets):
        job = project_definitions(project.suites).resolve_job_def("support_job")
        selection = [dg.AssetKey(["support", name]) for name in assets] or None
        tags = language_range(["hi-IN", "ta-IN"])
        return job.execute_in_process(QUIET, raise_on_error=False, asset_selection=selection, tags=tags)

    judged_suite(["fine", "half"])
    assert execute().success
    judged_suite(["fine", "half"], {"model": "second"})
    below = ("case_records", "aggregates", "report", "comparison", "history", "verdict")
    assert not execute(*below).success
    assert "materialize judgments" in (project.data / "support/latest/summary.md").read_text()
    assert execute("judgments", *below).success


def test_plan_says_that_a_judge_needs_transcripts(project, judged_suite):
    done = project.cli("plan", judged_suite(["fine", "fine"], output={}))
    assert (done.returncode, "include_transcripts" in done.stderr) == (2, True)


@pytest.mark.parametrize(("days", "requests"), [(14, 2), (0, 4)])
def test_verdicts_are_cached_for_as_long_as_the_suite_keeps_text(
    project, server, judged_suite, days, requests
):
    suite = judged_suite(["fine", "half"], retention={"private_days": days})
    assert [project.run(suite)[0] for _ in range(2)] == [0, 0]
    assert len(server.requests) == requests


def test_a_late_repair_prolongs_neither_the_replies_nor_their_judgments(project, server, vendor):
    def words_kept():
        return any(b"half" in path.read_bytes() for path in project.data.glob("private/**/*.json"))

    cases = [case | {"reference": "book two cabs"} for case in CASES]
    settings = {"base_url": server.url, "model": "first"}
    suite = project.suite(cases, judge=settings, output={"include_transcripts": True}, gates=LENIENT)
    vendor.default, vendor.by_language["ta-IN"] = turn("half"), {"error": "down"}
    assert project.run(suite)[0] == 3
    project.age_private_files(days=13)
    vendor.by_language.clear()
    assert (project.run(suite, "--retry-failed")[0], words_kept()) == (0, True)
    project.age_private_files(days=2)
    project.cli("prune", suite)
    kept = {path.name for path in (project.data / "private").rglob("*") if path.is_file()}
    assert kept == {".digest-key", ".gitignore"}


def test_an_expiring_run_leaves_the_judgments_that_a_later_one_paid_for(project, server, judged_suite):
    suite = judged_suite(["fine", "half"])
    for days in (10, 5, 1, 9, 0):
        project.run(suite)
        project.age_private_files(days)
        project.cli("prune", suite)
    assert len(server.requests) == 4


def test_every_variant_is_judged(project, server):
    misheard = [{"variant": "cheap", "cases": {"c0": turn("lost")}}]
    sections = {
        "variants": [{"name": "best"}, {"name": "cheap", "pipeline": {"llm": {"max_tokens": 50}}}],
        "mock_events": project.fixture([turn("fine")], overrides=misheard).name,
        "judge": {"base_url": server.url, "model": "first"},
    }
    suite = project.suite(CASES[:1], mode="mock", output={"include_transcripts": True}, **sections)
    assert [row["quality"]["intent_accuracy"] for row in project.run(suite)[1]["results"]] == [1, 0]


def test_a_later_run_removes_the_judges_files_and_not_the_users(project, judged_suite):
    project.run(judged_suite(["fine", "half"]))
    (project.out / "judge/notes.txt").touch()
    project.run(project.mock_suite(CASES, [turn(), turn()]))
    assert [path.name for path in (project.out / "judge").iterdir()] == ["notes.txt"]


def test_the_judges_figures_are_gated_and_compared_like_any_other(project, judged_suite):
    limits = {"gates": LENIENT | {"each_language": {"min_entity_score": 0.4}}}
    limits["regression"] = {"max_normalized_wer_increase": None, "max_intent_accuracy_drop": 0.1}
    suite = judged_suite(["half a cab", "half a cab"], **limits)
    assert project.run(suite)[0] == 0
    project.cli("baseline", suite, "--promote", "latest")
    done = project.cli("run", judged_suite(["half a cab", "lost"], **limits), "--out", project.out)
    assert done.returncode == 1
    assert (
        "entity score [ta-IN]: 0.000 is below" in done.stderr
        and "intent accuracy drop: +0.500" in done.stderr
    )


def test_another_judge_is_named_and_its_limit_asks_for_a_new_baseline(project, server, judged_suite):
    limits = {"regression": {"max_intent_accuracy_drop": 0.1}}
    project.run(suite := judged_suite(["half a cab"] * 2, **limits))
    project.cli("baseline", suite, "--promote", "latest")
    limits["regression"]["max_normalized_wer_increase"] = None
    done = project.cli("run", judged_suite(["lost"] * 2, {"model": "second"}, **limits), "--out", project.out)
    assert done.returncode == 1 and "intent accuracy drop: there is nothing to compare" in done.stderr
    assert "the judge changed from first to second" in done.stderr
    assert "left out of intent accuracy, entity score: 2 cases" in done.stderr
    assert "scoring changed" in (project.data / "support/trends/mock/suite.html").read_text()


def test_a_suites_gate_on_the_judges_figure_fails_a_dagster_check(project, judged_suite):
    judged_suite(["fine", "lost"], gates=LENIENT | {"min_intent_accuracy": 0.9})
    job = project_definitions(project.suites).resolve_job_def("support_job")
    result = job.execute_in_process(QUIET, raise_on_error=False, tags=language_range(["hi-IN", "ta-IN"]))
    failed = [(c.check_name, c.description) for c in result.get_asset_check_evaluations() if not c.passed]
    assert failed == [("judge_gates", "intent accuracy: 0.500 is below the limit of 0.900")]
