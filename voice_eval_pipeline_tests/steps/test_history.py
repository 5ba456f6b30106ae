import json

import pandas as pd
import pytest

from voice_eval_pipeline_tests.vendor import turn

CASES = [{"language": "hi-IN", "tags": ["billing"]}, {"language": "ta-IN"}]


def wer_rows(project):
    table = pd.read_parquet(project.data / "support/history")
    return table[table.metric == "normalized_wer"].sort_values(["measured_at", "cohort"])


def test_pandas_opens_the_history_as_one_table_of_runs_cohorts_and_metrics(project):
    project.run(project.mock_suite(CASES, [turn(), turn()]))
    project.run(project.mock_suite(CASES, [turn(), turn("please book a cap")]))
    rows = wer_rows(project)
    assert rows.cohort.tolist() == ["billing", "hi-IN", "suite", "ta-IN"] * 2
    assert rows.value.tolist() == [0, 0, 0, 0, 0, 0, 0.125, 0.25]
    assert set(rows.format_version) == {1}


def test_a_changed_reference_marks_its_own_language_alone(project):
    project.run(project.mock_suite(CASES, [turn(), turn()]))
    project.run(project.mock_suite([CASES[0], CASES[1] | {"reference": "please book"}], [turn(), turn()]))
    configurations = wer_rows(project).groupby("cohort").configuration.nunique()
    assert (configurations["hi-IN"], configurations["ta-IN"]) == (1, 2)


def test_a_run_that_is_scored_again_replaces_its_rows(project):
    suite = project.mock_suite(CASES, [turn(), turn()])
    project.run(suite)
    project.run(suite, "--resume")
    assert len(wer_rows(project)) == 4


def test_the_command_lists_runs_newest_first_with_a_trend_page_for_each_language(project):
    project.run(project.mock_suite(CASES, [turn(), turn()]))
    project.run(suite := project.mock_suite(CASES, [turn(), {"error": "down"}]))
    listed = json.loads(project.cli("history", suite).stdout)
    assert [run["outcome"] for run in listed["runs"]] == ["outage", "passed"]
    assert sorted(listed["trends"]) == ["hi-IN", "suite", "ta-IN"]
    assert "<svg" in (project.data / "support/trends/mock/hi-IN.html").read_text()


def test_prune_spares_the_baseline_the_newest_run_and_the_history(project):
    suite = project.mock_suite(CASES, [turn(), turn()], retention={"run_days": 0})
    runs = [project.run(suite)[1]["provenance"]["batch"]]
    project.cli("baseline", suite, "--promote", "latest")
    runs += [project.run(suite)[1]["provenance"]["batch"] for _ in range(2)]
    assert json.loads(project.cli("prune").stdout)["runs_removed"] == {"support": [runs[1]]}
    assert (project.data / "support/baseline/mock.json").exists()
    assert wer_rows(project).run.nunique() == 3


def test_prune_expires_text_even_of_a_suite_that_is_now_broken(project):
    suite = project.mock_suite(CASES, [turn(), turn()])
    project.run(suite)
    texts = list((project.data / "private").rglob("spoken.json"))
    project.age_private_files(days=15)
    suite.write_text("cases: [")
    done = project.cli("prune")
    assert (done.returncode, json.loads(done.stdout)["private_files_removed"]) == (2, 2)
    assert not any(path.exists() for path in texts)


def test_a_damaged_history_file_is_named_and_stops_no_later_run(project, caplog):
    suite = project.mock_suite(CASES, [turn(), turn()])
    project.run(suite)
    (damaged,) = (project.data / "support/history").iterdir()
    damaged.write_bytes(b"")
    assert project.run(suite)[0] == 0
    assert damaged.name in caplog.text


def test_a_pruned_run_is_still_marked_as_failed_and_is_no_longer_linked(project):
    suites = (
        project.mock_suite(CASES, [turn(), entry], retention={"run_days": 0})
        for entry in (turn("something else"), turn())
    )
    failed, kept = (project.run(suite)[1]["provenance"]["batch"] for suite in suites)
    assert json.loads(project.cli("prune").stdout)["runs_removed"] == {"support": [failed]}
    page = (project.data / "support/trends/mock/suite.html").read_text()
    assert page.count('class="pill failed"') == 1
    assert (f"batches/{failed}" in page, f"batches/{kept}" in page) == (False, True)
    assert wer_rows(project).run.nunique() == 2


@pytest.mark.parametrize("tamil", [turn("something else"), {"error": "down"}])
def test_a_trend_marks_only_the_language_that_failed(project, tamil):
    project.run(project.mock_suite(CASES, [turn(), tamil]))
    pages = {page.stem: page.read_text() for page in (project.data / "support/trends/mock").iterdir()}
    assert {name for name, page in pages.items() if 'class="pill failed"' in page} == {"suite", "ta-IN"}
    assert "failed in another language" in pages["hi-IN"] and 'class="cross"' not in pages["hi-IN"]
    assert " IST" in pages["hi-IN"]


def test_a_regression_marks_only_the_language_that_got_worse(project):
    project.run(suite := project.mock_suite(CASES, [turn(), turn()]))
    project.cli("baseline", suite, "--promote", "latest")
    assert project.run(project.mock_suite(CASES, [turn(), turn("please book a cap")]))[0] == 1
    pages = {page.stem: page.read_text() for page in (project.data / "support/trends/mock").iterdir()}
    assert {name for name, page in pages.items() if 'class="pill failed"' in page} == {"suite", "ta-IN"}
