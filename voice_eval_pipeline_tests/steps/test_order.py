"""Results flow one way: each step runs once, after its parents."""

from collections import Counter
from importlib import import_module

import pytest

from voice_eval_pipeline.steps.order import PARENTS
from voice_eval_pipeline_tests.vendor import turn

DONE_ONCE = {
    "aggregates": "aggregate",
    "report": "apply_gates",
    "verdict": "render_report",
    "history": "render_trend",
}


def test_each_step_comes_after_its_parents():
    steps = list(PARENTS)
    assert all(steps.index(parent) < steps.index(step) for step in steps for parent in PARENTS[step])


@pytest.mark.parametrize("command", [["run", "--out", "out"], ["materialize"]])
def test_a_run_aggregates_once_and_draws_each_page_once(project, monkeypatch, command):
    suite, counts = project.mock_suite([{}], [turn()]), Counter()
    project.run(suite)
    project.cli("baseline", suite, "--promote", "latest")

    def count(module, name):
        real = getattr(module, name)
        monkeypatch.setattr(module, name, lambda *a, **k: counts.update([name]) or real(*a, **k))

    for step, name in DONE_ONCE.items():
        count(import_module(f"voice_eval_pipeline.steps.{step}"), name)
    assert project.cli(*command, suite).returncode == 0
    # There is a trend page for the suite, and one for its language.
    assert counts == {"aggregate": 1, "apply_gates": 1, "render_report": 1, "render_trend": 2}
