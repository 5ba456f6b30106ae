import json

import dagster as dg
import pandas as pd
import pytest

from voice_eval_pipeline.orchestration.launching import QUIET
from voice_eval_pipeline.orchestration.outcomes import outcome_of
from voice_eval_pipeline.orchestration.project import project_definitions
from voice_eval_pipeline.orchestration.tags import AUTOMATIC, BATCH
from voice_eval_pipeline_tests.vendor import NO_CREDIT, REPLY, SAID, turn

LANGUAGES = ["hi-IN", "ta-IN"]
CASES = [{"language": language} for language in LANGUAGES]
DERIVED = ("case_records", "aggregates", "report", "comparison", "history", "verdict")
# Half the steps of a whole run, for a test that needs only a stored report.
UP_TO_REPORT = ("raw_stage_timings", "reply_transcripts", *DERIVED[:3])


def materialized(result):
    return {event.asset_key.path[-1] for event in result.get_asset_materialization_events()}


def checks(result):
    return {check.check_name: check.passed for check in result.get_asset_check_evaluations()}


def test_a_failed_gate_is_a_failed_check_and_a_red_run_with_every_artifact(project, execute):
    gates = {"by_language": {"ta-IN": {"max_indic_wer": 0.1}}, "by_tag": {"बिल / x": {"max_indic_wer": 0}}}
    cases = [CASES[0] | {"tags": ["बिल / x"]}, CASES[1]]
    project.mock_suite(cases, [turn(), turn("please book a cap")], gates=gates)
    result = execute(LANGUAGES)
    assert not result.success
    assert [name for name, passed in checks(result).items() if not passed] == ["gates"]
    assert len(materialized(result)) == 11 and "verdict" not in materialized(result)
    assert len(list((project.data / "support/latest").iterdir())) == 6


def test_a_run_stores_partitions_and_logs_no_words_and_its_configuration_does_what_the_flags_do(
    project, vendor, execute, instance
):
    project.suite(CASES)
    first = execute(LANGUAGES, concurrency=2)
    assert first.success and project.latest()["config"]["execution"]["concurrency"] == 2
    for name in ("raw_stage_timings", "case_records"):
        stored = first.asset_materializations_for_node(f"support__{name}")
        rows = {each.partition: len(pd.read_parquet(each.metadata["path"].value)) for each in stored}
        assert rows == dict.fromkeys(LANGUAGES, 1)
    log = repr(instance.all_logs(first.run_id))
    assert "normalized_wer" in log and "2 of 2 turns are done." in log
    assert SAID not in log and REPLY not in log

    again = execute(LANGUAGES, resume=True, include_transcripts=True)
    assert (len(vendor.heard), project.latest()["results"][0]["transcript"]["text"]) == (2, SAID)
    assert [shown(each, "llm_wer_export")["dagster/row_count"] for each in (first, again)] == [0, 2]


def test_a_raw_partition_of_an_over_budget_suite_pays_nothing(project, vendor, execute, instance):
    project.suite(CASES, execution={"budget_inr": 0.01})
    result = execute(["hi-IN"], "raw_stage_timings")
    assert (materialized(result), vendor.calls) == (set(), [])
    assert outcome_of(instance, result.run_id, "support").cause == "budget"
    assert checks(execute(LANGUAGES)) == {"within_budget": False}


def test_materializing_below_the_capture_scores_again_for_nothing(project, vendor, execute):
    project.suite([CASES[0], CASES[1] | {"reference": "a typo"}])
    assert not execute(LANGUAGES).success
    project.suite(CASES)
    assert execute(LANGUAGES, *DERIVED).success
    assert (len(vendor.heard), project.latest()["gate_status"], project.latest()["mixed"]) == (
        2,
        "passed",
        False,
    )


def test_partitions_that_were_measured_one_by_one_make_a_report_that_says_so(project, vendor, execute):
    project.suite(CASES)
    for language in LANGUAGES:
        assert execute([language], "raw_stage_timings").success
    assert execute(LANGUAGES, *DERIVED).success
    report = project.latest()
    assert report["mixed"] and report["provenance"]["captures"]["hi-IN"]["carried_over"]


def test_a_suite_that_gained_a_language_since_loading_pays_nothing(project, vendor, execute, instance):
    project.suite(CASES)
    stale = project_definitions(project.suites)
    project.suite([*CASES, {"language": "mr-IN"}])
    result = execute(LANGUAGES, defs=stale)
    assert "reload the definitions" in outcome_of(instance, result.run_id, "support").reasons[0]
    assert vendor.calls == []


def test_a_broken_or_doubled_suite_is_one_failing_asset_beside_the_others(project):
    project.suite()
    project.suite(file="bad-cron", automation={"cron": "noon 2 * * *"})
    project.suite(file="my-suite"), project.suite(file="my_suite")
    (project.suites / "टूटा.yaml").write_text("cases: [")
    defs = project_definitions(project.suites)
    dg.Definitions.validate_loadable(defs)
    groups = pd.Series([key.path[0] for key in defs.resolve_asset_graph().get_all_asset_keys()])
    assert sorted(groups.value_counts()) == [1, 1, 1, 12]
    assert not defs.resolve_job_def("bad_cron_job").execute_in_process(raise_on_error=False).success


def test_only_live_captures_share_their_providers_pool(project):
    project.suite(file="one"), project.suite(file="two"), project.mock_suite([{}], [turn()])
    graph = project_definitions(project.suites).resolve_asset_graph()
    pooled = {node.key.to_user_string(): node.pools for node in graph.asset_nodes if node.pools}
    assert pooled == {"one/raw_stage_timings": {"sarvam"}, "two/raw_stage_timings": {"sarvam"}}


def test_a_request_that_cannot_give_a_true_report_pays_nothing(project, vendor, execute, instance):
    project.suite(CASES, output={"include_transcripts": True})
    execute(LANGUAGES)
    with_a_gap = execute(LANGUAGES, "raw_stage_timings", "case_records", "report")
    assert materialized(with_a_gap) == set()
    assert "; select aggregates" in outcome_of(instance, with_a_gap.run_id, "support").reasons[0]
    # The two checks store nothing, so they leave no gap.
    assert execute(LANGUAGES, "suite_config", "budget_projection", "case_records").success
    # An automatic run carries no language over, and no run carries over text that has expired.
    assert not execute(["ta-IN"], tags={AUTOMATIC: "true"}).success
    project.age_private_files(days=15)
    assert (execute(["ta-IN"]).success, len(vendor.heard)) == (False, 2)


def test_scoring_again_passes_over_batches_that_are_not_of_the_suite_as_it_is(project, execute):
    project.mock_suite(CASES, [turn()] * 2)
    first = shown(execute(LANGUAGES, *UP_TO_REPORT), "report")["run"]
    project.mock_suite([case | {"context": "tried, then undone"} for case in CASES], [turn()] * 2)
    execute(LANGUAGES, *UP_TO_REPORT)
    project.run(project.mock_suite(CASES, [turn()] * 2), "--concurrency", "2")
    assert execute(LANGUAGES, *DERIVED).success
    assert (project.latest()["provenance"]["batch"], project.latest()["mixed"]) == (first, False)


def test_scoring_again_keeps_retained_audio_whose_private_copy_has_expired(project, execute):
    project.mock_suite(CASES, [turn(), turn()], output={"retain_audio": True}, retention={"private_days": 0})
    execute(LANGUAGES, *UP_TO_REPORT)
    assert execute(LANGUAGES, *DERIVED).success
    names = [result["retained_audio"] for result in project.latest()["results"]]
    assert [(project.data / "support/latest" / name).stat().st_size for name in names] == [9600, 9600]


def shown(result, asset):
    (materialization,) = result.asset_materializations_for_node(f"support__{asset}")
    return {name: each.value for name, each in materialization.metadata.items()}


def test_an_old_measurement_is_neither_plotted_again_nor_put_in_latest(project, execute):
    project.mock_suite([CASES[0]], [turn()])
    runs = [execute(["hi-IN"], *assets) for assets in ((), UP_TO_REPORT, DERIVED)]
    old, new, _ = (shown(each, "report")["run"] for each in runs)
    runs.append(execute(["hi-IN"], tags={BATCH: old}))
    for asset in ("aggregates", "report"):
        plotted = [any(isinstance(value, float) for value in shown(each, asset).values()) for each in runs]
        assert plotted == [True, True, False, False]
    assert project.latest()["provenance"]["batch"] == new
    link = f"http://127.0.0.1:3100/support/batches/{old}/artifacts/report.html"
    assert shown(runs[-1], "report")["report"] == shown(runs[0], "verdict")["report"] == link


def test_an_earlier_verdict_outlives_neither_a_changed_gate_nor_a_refused_run(project, execute, instance):
    entries = [turn(), turn("please book a cap")]
    project.mock_suite(CASES, entries)
    assert execute(LANGUAGES).success and execute(LANGUAGES, "verdict").success
    project.mock_suite(CASES, entries, gates={"max_normalized_wer": 0})
    result = execute(LANGUAGES, "verdict")
    assert "materialize report" in outcome_of(instance, result.run_id, "support").reasons[0]

    verdicts = [project.data / "support/latest" / name for name in ("junit.xml", "summary.md")]
    assert all(path.exists() for path in verdicts)
    project.mock_suite(CASES, entries, execution={"budget_inr": 0})
    execute(LANGUAGES)
    assert not any(path.exists() for path in verdicts)


def test_a_reexecution_transcribes_the_missing_replies_and_measures_nothing(project, vendor, execute):
    project.suite([CASES[0]], intelligibility={})
    # The caller's clip is heard first, and then the reply.
    vendor.by_language["hi-IN"] = [turn(), NO_CREDIT, turn(REPLY)]
    batch = shown(execute(["hi-IN"]), "report")["run"]
    assert project.latest()["results"][0]["quality"]["reply_wer"] is None
    for assets in ((), ("reply_transcripts",)):
        assert execute(["hi-IN"], *assets, tags={BATCH: batch}).success
    assert (project.latest()["results"][0]["quality"]["reply_wer"], len(vendor.heard)) == (0, 3)


def test_a_repair_from_the_launchpad_covers_every_language_and_plots_only_its_own_cost(
    project, vendor, execute
):
    project.suite(CASES)
    vendor.default = turn(tts={"error": {"status_code": 503}})
    runs = [execute(LANGUAGES)]
    vendor.default = turn()
    runs += (execute(["hi-IN"], *assets, retry_failed=True) for assets in ((), UP_TO_REPORT))
    assert ([each.success for each in runs], len(vendor.heard)) == ([False, True, True], 4)
    plotted = [shown(each, "report")["ledger_inr"] for each in runs]
    assert plotted[2] is None and sum(plotted[:2]) == pytest.approx(project.latest()["spend"]["ledger_inr"])


def test_a_baseline_is_promoted_by_a_job_and_by_a_dagster_runs_id(project, execute):
    def baseline(*flags):
        return json.loads(project.cli("baseline", suite, *flags).stdout)["run"]

    suite = project.mock_suite([CASES[0]], [turn()])
    first, second = execute(["hi-IN"], *UP_TO_REPORT), execute(["hi-IN"])
    job = project_definitions(project.suites).resolve_job_def("support_promote_baseline")
    assert job.execute_in_process(QUIET).success and baseline() == shown(second, "report")["run"]
    assert baseline("--promote", first.run_id[:8]) == shown(first, "report")["run"]


def test_only_what_spends_money_is_marked_paid(project):
    project.suite(file="live"), project.mock_suite([{}], [turn()])
    graph = project_definitions(project.suites).resolve_asset_graph()
    paid = [node for node in graph.asset_nodes if "paid" in node.kinds]
    assert [(node.key.to_user_string(), node.description[:12]) for node in paid] == [
        ("live/raw_stage_timings", "Spends money")
    ]


@pytest.mark.parametrize("failed", LANGUAGES, ids=["carried over", "its own"])
def test_repairing_a_backfill_pays_for_the_failed_language_alone_and_plots_that(
    project, vendor, execute, failed
):
    project.suite(CASES)
    vendor.by_language[failed] = {"error": "down"}
    execute(LANGUAGES, "raw_stage_timings")
    execute(["ta-IN"], *UP_TO_REPORT)
    assert project.latest()["complete"] is False
    vendor.by_language.clear()
    repair = execute(LANGUAGES, retry_failed=True)
    assert (repair.success, vendor.heard[3:]) == (True, [failed])
    (cost,) = (row["cost"]["total_inr"] for row in project.latest()["results"] if row["language"] == failed)
    assert shown(repair, "report")["ledger_inr"] == pytest.approx(cost, abs=1e-5)


def test_the_checks_name_the_variant_that_fails(project, execute):
    sections = {
        "variants": [{"name": "best"}, {"name": "cheap", "pipeline": {"llm": {"max_tokens": 50}}}],
        "regression": {"max_normalized_wer_increase": 0.5},
        "mode": "mock",
        "mock_events": project.fixture([turn()] * 6).name,
    }
    project.run(suite := project.suite([CASES[0]] * 6, **sections))
    project.cli("baseline", suite, "--promote", "latest")
    misheard = {f"c{n}": turn("please book the cap") for n in range(6)}
    project.fixture([turn()] * 6, overrides=[{"variant": "cheap", "cases": misheard}])
    result = execute(["hi-IN"])
    said = {check.check_name: check.description for check in result.get_asset_check_evaluations()}
    assert not result.success
    assert "cheap" in said["gates"] and "cheap" in said["no_regression"]
