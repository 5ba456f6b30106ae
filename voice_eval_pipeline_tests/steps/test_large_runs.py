"""A large run takes shortcuts: workers, groups of turns and tables in parts. None may change a result."""

import pytest

from voice_eval_pipeline.errors import InvalidInput
from voice_eval_pipeline.fields import Unquoted
from voice_eval_pipeline.steps import case_records, raw_stage_timings
from voice_eval_pipeline.store import formats
from voice_eval_pipeline.suite import yaml_reader
from voice_eval_pipeline.suite.model import Suite
from voice_eval_pipeline.suite.yaml_reader import read_ahead, read_yaml
from voice_eval_pipeline_tests.vendor import SAID, turn


@pytest.fixture
def always_ahead(monkeypatch):
    monkeypatch.setattr(yaml_reader, "MIN_BYTES_FOR_A_WORKER", 0)


def test_a_suite_that_is_read_ahead_is_read_alike(tmp_path, always_ahead):
    path = tmp_path / "suite.yaml"
    path.write_text("name: a\nname: b\njudge:\ncases: [{facts: {pin: 4500, code: '4500'}}]\n")
    read_ahead(path)
    document, problems = read_yaml(path, Suite)
    assert (document, problems) == read_yaml(path, Suite)
    assert [problem[:6] for problem in problems] == ["line 2", "line 3"]
    assert list(map(type, document["cases"][0]["facts"].values())) == [Unquoted, str]


def test_a_fault_in_it_names_the_file_as_it_was_typed(tmp_path, always_ahead):
    (tmp_path / "real.yaml").write_text("cases: [")
    (link := tmp_path / "typed.yaml").symlink_to("real.yaml")
    read_ahead(link)
    with pytest.raises(InvalidInput, match=r"typed\.yaml: line 2"):
        read_yaml(link)


@pytest.mark.parametrize("repetitions", [1, 2])
def test_a_run_in_small_groups_gives_the_same_report(project, monkeypatch, repetitions):
    cases = [{"language": ("en-IN", "hi-IN")[n % 2], "tags": [f"t{n % 3}"]} for n in range(11)]
    entries = [turn(f"{SAID} {'again ' * (n % 4)}") if n % 5 else {"error": "down"} for n in range(11)]
    suite = project.mock_suite(cases, entries, execution={"repetitions": repetitions})
    _, whole = project.run(suite)
    for module in (case_records, raw_stage_timings):
        monkeypatch.setattr(module, "AT_ONCE", 2)
    monkeypatch.setattr(case_records, "MAX_WAITING", 3)
    monkeypatch.setattr(formats, "ROWS_IN_A_PART", 4)
    _, grouped = project.run(suite)
    assert whole["aggregates"]["suite"]["success_count"] == 8 * repetitions
    assert (grouped["results"], grouped["aggregates"]) == (whole["results"], whole["aggregates"])
