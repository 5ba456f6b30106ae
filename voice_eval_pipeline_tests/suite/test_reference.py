import re

import msgspec
import pytest

from voice_eval_pipeline.suite.fixture import Fixture, load_fixture
from voice_eval_pipeline.suite.limits import (
    DEFAULT_REGRESSION_LIMITS,
    FIGURE_BY_KEY,
    FIGURE_BY_REGRESSION_KEY,
    VERSION_1_GATES,
)
from voice_eval_pipeline.suite.model import Suite
from voice_eval_pipeline_tests.project import CHECKOUT

PAGE = (CHECKOUT / "docs/suite.md").read_text("utf-8")
# The pages that it leaves some keys to.
CALLS = "".join(path.read_text("utf-8") for path in CHECKOUT.glob("docs/call*.md"))
CALLS += (CHECKOUT / "docs/reaching.md").read_text("utf-8")


@pytest.mark.parametrize("schema_of", [Suite.model_json_schema, lambda: msgspec.json.schema(Fixture)])
def test_the_page_names_every_key(schema_of):
    schema = schema_of()
    keys = {key for part in (schema, *schema["$defs"].values()) for key in part.get("properties", ())}
    # The page gives the gates that have no default by their pattern.
    by_pattern = {*FIGURE_BY_KEY, *FIGURE_BY_REGRESSION_KEY} - {*VERSION_1_GATES, *DEFAULT_REGRESSION_LIMITS}
    assert keys - by_pattern - set(re.findall(r'(?<=[`"])\w+(?=[`"])', PAGE + CALLS)) == set()


def test_the_pages_examples_load(load, tmp_path):
    suites, documents = (re.findall(rf"```{kind}\n(.*?)```", PAGE, re.DOTALL) for kind in ("yaml", "json"))
    (case,) = load(suites[0]).suite.cases
    (tmp_path / "events.json").write_text(documents[-1], "utf-8")
    assert "500" in load_fixture(tmp_path / "events.json", [case.id]).cases[case.id].transcript
