import json

import pytest
import yaml
from jsonschema import Draft202012Validator

from voice_eval_pipeline.reports.documents import schema_files
from voice_eval_pipeline_tests.project import CHECKOUT, read_json
from voice_eval_pipeline_tests.vendor import turn

PUBLISHED = CHECKOUT / "docs/schemas"


def errors(name, document):
    validator = Draft202012Validator(read_json(PUBLISHED / f"{name}.schema.json"))
    return [f"{error.json_path}: {error.message[:200]}" for error in validator.iter_errors(document)]


def test_the_published_schemas_are_those_of_the_models():
    published = {path.name: path.read_bytes() for path in PUBLISHED.iterdir()}
    assert published == schema_files(), "run `voice-eval schemas --out docs/schemas`"


@pytest.mark.parametrize("path", sorted(CHECKOUT.glob("suites/*.yaml")), ids=lambda path: path.name)
def test_an_editor_finds_no_fault_in_a_shipped_suite(path):
    # An editor reads a date as text.
    assert errors("suite", json.loads(json.dumps(yaml.safe_load(path.read_bytes()), default=str))) == []


def test_an_editor_finds_a_misspelt_key():
    assert errors("suite", {"cases": "cases.csv", "gates": {"max_normalised_wer": 1}})


def test_what_the_commands_write_fits_the_schemas(project):
    more = {"variants": [{"name": "a"}, {"name": "b"}], "conditions": [{"name": "phone", "telephone": True}]}
    suite = project.mock_suite([{"tags": ["t"]}, {}], [turn(), {"error": "down"}], **more)
    _, report = project.run(suite, "--include-transcripts")
    project.cli("compare", "out", "out", "--out", "compared")
    assert errors("report", report) == []
    assert errors("comparison", read_json(project.folder / "compared/report.json")) == []
    assert errors("plan", json.loads(project.cli("plan", suite).stdout)) == []
    assert errors("fixture", read_json(project.suites / "events.json")) == []
