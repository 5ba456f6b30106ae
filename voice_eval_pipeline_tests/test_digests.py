import hashlib
import json
import re
import shutil

import pytest

from voice_eval_pipeline.records.digests import KEY_VARIABLE, differ, text_digest
from voice_eval_pipeline.suite.config import redact_config
from voice_eval_pipeline_tests.project import read_json
from voice_eval_pipeline_tests.vendor import turn

OTP = "482913"
PLAIN = hashlib.sha256(OTP.encode()).hexdigest()


def test_digests_can_be_compared_under_one_key_and_with_those_from_before_it(monkeypatch):
    assert text_digest(OTP) == PLAIN
    monkeypatch.setenv(KEY_VARIABLE, "the old secret")
    old = text_digest(OTP)
    monkeypatch.setenv(KEY_VARIABLE, "the new secret\n")
    new = text_digest(OTP)
    monkeypatch.setenv(KEY_VARIABLE, "the new secret")
    assert len({PLAIN, old[-64:], new[-64:]}) == 3
    others = [text_digest(OTP), PLAIN, text_digest("482914"), old]
    assert [differ(new, other) for other in others] == [False, False, True, None]


SPOKEN = {"reference": OTP, "entities": [OTP], "context": OTP}


def test_with_a_key_no_plain_digest_of_text_is_written_even_of_an_earlier_capture(
    project, vendor, monkeypatch
):
    vendor.default = turn(OTP)
    suite = project.suite([SPOKEN])
    project.run(suite)
    plain = set(re.findall(r'"(?:sha256|fingerprint)": ?"(\w+)"', (project.out / "report.json").read_text()))
    assert PLAIN in plain
    shutil.copy(project.out / "report.json", "plain.json")
    monkeypatch.setenv(KEY_VARIABLE, "a long random secret")
    project.run(suite, "--resume")
    project.cli("baseline", suite, "--promote", "plain.json")
    written = [*project.out.iterdir(), project.data / "support/baseline/live.json"]
    monkeypatch.setenv("VOICE_EVAL_DATA", "fresh")
    project.run(suite, out=project.folder / "second")
    written += (path for path in (project.folder / "fresh/support").rglob("*") if path.is_file())
    everything = b"".join(path.read_bytes() for path in written if path.parent.name != "captures")
    assert (len(vendor.heard), [digest for digest in plain if digest.encode() in everything]) == (2, [])


@pytest.mark.parametrize(
    ("before", "after", "can_tell"), [("", "k", True), ("k", "k", True), ("j", "k", False), ("k", "", False)]
)
def test_a_comparison_sees_a_changed_text_or_says_that_it_cannot(
    project, monkeypatch, before, after, can_tell
):
    for key, context in ((before, "one"), (after, "two")):
        monkeypatch.setenv(KEY_VARIABLE, key)
        project.run(suite := project.mock_suite([{"context": context}], [turn()]))
        project.cli("baseline", suite, "--promote", "latest")
    comparison = read_json(project.out / "comparison.json")
    assert [change["path"] for change in comparison["config_diff"]] == ["cases.context"] * can_tell
    assert any(KEY_VARIABLE in warning for warning in comparison["warnings"]) != can_tell


@pytest.mark.parametrize(
    ("case", "key", "warned"), [(SPOKEN, "", True), (SPOKEN, "k", False), ({}, "", False)]
)
def test_plan_warns_of_guessable_text_without_a_key(project, monkeypatch, case, key, warned):
    monkeypatch.setenv(KEY_VARIABLE, key)
    warnings = json.loads(project.cli("plan", project.suite([case])).stdout)["warnings"]
    assert any(KEY_VARIABLE in warning for warning in warnings) == warned


@pytest.mark.parametrize("flags", [[], ["--include-transcripts"]])
def test_what_is_passed_on_to_a_vendor_is_never_shown_but_its_change_is(project, flags):
    for name, secret in (("before", "hunter2"), ("after", "hunter3")):
        llm = {"extra_body": {"metadata": {"token": secret}, "user": 9876543210}}
        variants = [{"name": "a"}, {"name": "b", "pipeline": {"llm": {"temperature": 1}}}]
        suite = project.mock_suite([{}], [turn()], pipeline={"llm": llm}, variants=variants)
        project.run(suite, *flags, out=project.folder / name)
    project.cli("compare", "before", "after", "--out", "out")
    written = [path for path in project.folder.rglob("*") if path.is_file() and path.parent != project.suites]
    assert [path for path in written if re.search(b"hunter|9876543210", path.read_bytes())] == []
    changed = {change["path"] for change in read_json(project.out / "report.json")["config_diff"]}
    assert "pipeline.llm.extra_body.metadata.sha256" in changed
    assert "user" not in str(changed)


def test_the_options_of_a_plugin_that_transcribes_calls_are_digests_too():
    redacted = redact_config({"agent": {"stt": {"options": {"keyterms": ["Asha Rao"]}}}})
    assert "Asha" not in str(redacted)
    assert redact_config(redacted) == redacted
