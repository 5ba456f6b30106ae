"""A data folder that release 1.0.0 wrote, opened in another place.

The archive holds two simulated suites. `support` was materialized, with a judge, and promoted. A run of
`killed` was killed after two of its four turns. Pages and other artifacts are left out.
"""

import json
import zipfile
from pathlib import Path

import pandas as pd
import pytest

from voice_eval_pipeline_tests.project import read_json


@pytest.fixture(autouse=True)
def _released(project, vendor, monkeypatch):
    with zipfile.ZipFile(Path(__file__).with_name("release-1.0.0.zip")) as archive:
        archive.extractall(project.folder)
    suite = project.suites / "support.yaml"
    suite.write_text(suite.read_text().replace("JUDGE_URL", f"http://{vendor.address}"))
    monkeypatch.setenv("JUDGE_API_KEY", "key-for-tests-only")


def test_captures_baseline_history_and_verdicts_carry_over(project, vendor):
    (old,) = (path.name for path in (project.data / "support/batches").iterdir())
    before = pd.read_parquet(project.data / "support/history")
    done = project.cli("materialize", "suites/support.yaml", "--language", "hi-IN")
    assert (done.returncode, vendor.calls) == (0, []), done.stderr
    report, comparison = project.latest(), project.latest("comparison.json")
    assert report["provenance"]["captures"]["ta-IN"]["batch"] == old
    assert report["results"][1]["transcript"]["text"] == "please book a cap"
    assert (comparison["config_diff"], len(comparison["cases"])) == ([], 2)
    assert project.latest("judge/summary.json")["judge"]["cached"] == 1
    after = pd.read_parquet(project.data / "support/history")
    assert len(after) > len(before) == len(before.merge(after[before.columns]))
    assert json.loads(project.cli("history", "suites/support.yaml").stdout)["runs"][1]["outcome"] == "passed"


def test_a_killed_run_is_finished_from_its_journal_under_its_ledger_account(project):
    journal = [read_json(path)["data"]["turn"] for path in project.data.glob("private/killed/*/*/turns/*")]
    code, report = project.run("suites/killed.yaml", "--resume")
    assert (code, report["aggregates"]["suite"]["success_count"]) == (0, 4)
    (timings,) = project.data.glob("killed/batches/*/raw_stage_timings/*")
    first_events = {events[0]["at_ms"] for events in pd.read_parquet(timings).events}
    assert len(first_events & {turn["events"][0]["at_ms"] for turn in journal}) == 2
    spend, turns_inr = report["spend"], sum(row["cost"]["total_inr"] for row in report["results"])
    assert spend["unsettled_inr"] > 0
    assert spend["ledger_inr"] - spend["unsettled_inr"] == pytest.approx(turns_inr, abs=1e-5)
