import json

import pytest

from voice_eval_pipeline_tests.vendor import turn

CASES = [
    {"language": "bn-IN"},
    {"language": "hi-IN", "tags": ["otp"]},
    {"language": "ta-IN", "tags": ["emi"]},
]


def test_some_cases_are_paid_for_alone_and_stay_out_of_history_and_baselines(project, vendor):
    gates = {"by_language": {"ta-IN": {"max_indic_wer": 0}}, "by_tag": {"emi": {"max_indic_wer": 0}}}
    gates["each_language"] = {"max_indic_cer": 1}
    suite = project.suite(CASES, gates=gates, execution={"concurrency": 3})
    whole = project.run(suite)[1]["provenance"]["batch"]
    project.cli("baseline", suite, "--promote", "latest")
    vendor.by_language["hi-IN"] = turn("please book a cap")
    code, report = project.run(suite, "--case", "c0", "--tag", "otp")
    assert (code, sorted(vendor.heard[3:])) == (0, ["bn-IN", "hi-IN"])
    assert {gate.get("language") for gate in report["gates"]} == {None, "bn-IN", "hi-IN"}
    assert [case["id"] for case in report["config"]["cases"]] == ["c0", "c1"]
    assert any("only some cases" in warning for warning in report["warnings"])
    assert not (project.out / "comparison.json").exists()
    assert [path.stem for path in (project.data / "support/history").iterdir()] == [whole]
    assert project.cli("baseline", suite, "--promote", "out/report.json").returncode == 2
    assert json.loads(project.cli("baseline", suite, "--promote", "latest").stdout)["run"] == whole


@pytest.mark.parametrize("flags", [("--case", "c0", "--case", "c9"), ("--tag", "c9")])
def test_an_unknown_case_or_tag_is_named_and_nothing_is_sent(project, vendor, flags):
    done = project.cli("run", project.suite(CASES), "--out", "out", *flags)
    assert (done.returncode, "c9" in done.stderr, vendor.calls) == (2, True, [])
