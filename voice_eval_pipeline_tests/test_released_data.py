"""Data folders that the releases wrote, opened in another place. Pages and other artifacts are left out.

1.0.0 has two simulated suites. `support` was materialized, with a judge, and promoted. A run of `killed` was
killed after two of its four turns.

1.1.0 has three suites. `support` replays two variants with Deepgram and tools, and `calls` is a simulated
call; both were promoted. A run of `killed` was killed after one of its two calls.
"""

import json
import shutil
import zipfile
from pathlib import Path

import pandas as pd
import pytest

from voice_eval_pipeline.records.outcome import HistoryRow
from voice_eval_pipeline.store.migrations import upgraded_history
from voice_eval_pipeline_tests.project import read_json


@pytest.fixture
def unpack(project):
    def release(version):
        with zipfile.ZipFile(Path(__file__).with_name(f"release-{version}.zip")) as archive:
            archive.extractall(project.folder)

    return release


def edit(path, old, new):
    assert old in path.read_text()
    path.write_text(path.read_text().replace(old, new))


def test_captures_baseline_history_and_verdicts_carry_over(project, unpack, vendor, monkeypatch):
    unpack("1.0.0")
    edit(project.suites / "support.yaml", "JUDGE_URL", f"http://{vendor.address}")
    monkeypatch.setenv("JUDGE_API_KEY", "key-for-tests-only")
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


def test_a_killed_run_is_finished_from_its_journal_under_its_ledger_account(project, unpack):
    unpack("1.0.0")
    journal = [read_json(path)["data"]["turn"] for path in project.data.glob("private/killed/*/*/turns/*")]
    code, report = project.run("suites/killed.yaml", "--resume")
    assert (code, report["aggregates"]["suite"]["success_count"]) == (0, 4)
    (timings,) = project.data.glob("killed/batches/*/raw_stage_timings/*")
    first_events = {events[0]["at_ms"] for events in pd.read_parquet(timings).events}
    assert len(first_events & {turn["events"][0]["at_ms"] for turn in journal}) == 2
    spend, turns_inr = report["spend"], sum(row["cost"]["total_inr"] for row in report["results"])
    assert spend["unsettled_inr"] > 0
    assert spend["ledger_inr"] - spend["unsettled_inr"] == pytest.approx(turns_inr, abs=1e-5)


@pytest.mark.parametrize("has_text", [True, False])
def test_a_capture_and_its_baseline_show_no_change_even_once_the_text_has_expired(project, unpack, has_text):
    unpack("1.1.0")
    (old,) = (path.name for path in (project.data / "support/batches").iterdir())
    if not has_text:
        shutil.rmtree(project.data / "private/support")
    project.cli("materialize", "suites/support.yaml", "--language", "hi-IN")
    assert project.latest()["provenance"]["captures"]["ta-IN"]["batch"] == old
    assert project.latest("comparison.json")["config_diff"] == []


def test_a_stored_call_is_scored_again_and_compared(project, unpack):
    unpack("1.1.0")
    edit(next(project.data.glob("calls/batches/*/batch.json")), "/srv/voice", str(project.folder))
    before = read_json(project.data / "calls/baseline/simulated.json")
    code, after = project.run("suites/calls.yaml", "--resume")
    assert (code, after["provenance"]["batch"]) == (0, before["provenance"]["batch"])
    for old, new in zip(before["results"], after["results"], strict=True):
        assert new["latency_ms"]["speech_end_to_audible"] == old["latency_ms"]["speech_end_to_audible"]
        assert new["response"]["characters"] == old["response"]["characters"]
    assert (
        after["results"][0]["expectations"]["failed"]
        == after["results"][0]["expectations"]["unchecked"]
        == []
    )
    assert read_json(project.out / "comparison.json")["config_diff"] == []


def test_a_killed_run_of_calls_keeps_the_call_that_it_finished(project, unpack):
    unpack("1.1.0")
    (kept,) = (read_json(path)["data"]["turn"] for path in project.data.glob("private/killed/*/*/turns/*"))
    _, report = project.run("suites/killed.yaml", "--resume")
    assert report["aggregates"]["suite"]["success_count"] == 4
    (timings,) = project.data.glob("killed/batches/*/raw_stage_timings/*")
    assert kept["events"][-1]["at_ms"] in {
        e["at_ms"] for each in pd.read_parquet(timings).events for e in each
    }


@pytest.mark.parametrize(
    ("release", "silence_ms", "fits"),
    [("1.1", None, True), ("1.1", 500, True), ("1.1", 10, False), ("1.0", None, False), ("1.0", 10, True)],
)
def test_a_deepgram_capture_fits_only_the_endpointing_that_its_release_sent(
    project, unpack, release, silence_ms, fits
):
    unpack("1.1.0")
    if release == "1.0":
        # That release wrote the same fingerprint, and no name in the manifest.
        edit(next(project.data.glob("support/batches/*/batch.json")), '"suite_name":"support",', "")
    vad = json.dumps({"silence_ms": silence_ms})
    edit(project.suites / "support.yaml", '"nova-3"', f'"nova-3", "vad": {vad}')
    done = project.cli("materialize", "suites/support.yaml", "--language", "hi-IN")
    assert ("no finished capture that fits" not in done.stderr) == fits


def test_a_new_version_of_the_digests_is_no_change_in_a_trend():
    blank = dict.fromkeys(HistoryRow.__struct_fields__)
    rows = [HistoryRow(**blank | {"configuration": each}) for each in ("a", "b", "b", "v2-c", "v2-d")]
    assert [row.configuration for row in upgraded_history(rows)] == ["a", "v2-c", "v2-c", "v2-c", "v2-d"]
