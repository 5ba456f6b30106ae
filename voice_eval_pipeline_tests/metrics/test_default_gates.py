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


@pytest.mark.parametrize(
    ("audio_ms", "lead_ms", "tts", "failed"),
    [(100, 0, {}, True), (1500, 1400, {}, True), (1200, 0, {}, False), (400, 0, {"pace": 2}, False)],
)
def test_audio_that_is_too_short_for_its_text_fails(project, vendor, audio_ms, lead_ms, tts, failed):
    voice = {"chunks": [{"at_ms": 1, "bytes": 1, "audio_ms": audio_ms}], "lead_silence_ms": lead_ms}
    vendor.default = turn(llm=says("Your bill of five hundred rupees is due today."), tts=voice)
    code, report = project.run(suite_of(project, [{"text": "my bill"}], pipeline={"tts": tts}))
    assert (code, report["results"][0]["flags"]) == (failed, ["reply_too_short"] * failed)


def test_faults_that_a_retry_made_good_are_a_figure_that_can_be_limited(project, vendor):
    vendor.default = [turn(llm={"error": {"status_code": 500}}), turn()]
    execution, gates = {"retries": 1, "repetitions": 2}, {"max_retried_rate": 0.1}
    code, report = project.run(suite_of(project, [{"text": "hi"}], execution=execution, gates=gates))
    assert (code, report["aggregates"]["suite"]["flag_rates"]["retried"]) == (1, 0.5)
