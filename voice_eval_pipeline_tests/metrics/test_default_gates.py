"""What fails a pipeline with nothing configured."""

import pytest

from voice_eval_pipeline_tests.agents.test_conversations import TOOLS, calls, says, suite_of
from voice_eval_pipeline_tests.vendor import turn


@pytest.mark.parametrize(
    ("llm", "pipeline", "results", "flag"),
    [
        (says("It is due."), {}, None, None),
        (calls(), TOOLS, None, None),
        (says("It is due. It is due."), {}, None, "reply_repeats"),
        (says("It is **due**."), {}, None, "reply_unspeakable"),
        (calls(), {}, None, "tool_not_offered"),
        (calls(), TOOLS, {"get_emi": 1}, "tool_loop"),
    ],
    ids=["answers", "calls a tool", "repeats", "writes Markdown", "invents a tool", "loops"],
)
def test_a_reply_that_no_caller_could_use_fails_its_gate(project, llm, pipeline, results, flag):
    suite = suite_of(
        project, [{"text": "my bill", "tool_results": results}], turn(llm=llm), pipeline=pipeline
    )
    code, report = project.run(suite)
    failed = [gate["figure"] for gate in report["gates"] if gate["status"] == "failed"]
    assert (code, failed) == ((1, [f"{flag}_rate"]) if flag else (0, []))
