"""A limit that no run could meet is refused before anything is spent."""

import json
from typing import get_args

import pytest

from voice_eval_pipeline.analysis.limit_needs import NEEDS
from voice_eval_pipeline.metrics.metric import Need
from voice_eval_pipeline.suite.limits import FIGURE_BY_KEY
from voice_eval_pipeline_tests.project import read_json
from voice_eval_pipeline_tests.vendor import turn

CALL = {"agent": {"protocol": "twilio", "url": "ws://127.0.0.1:9/ws", "price": "free"}}
CHAT = {
    "protocol": "chat",
    "url": "http://127.0.0.1:9",
    "price": "free",
    "reply": "a",
    "request": {"a": "{text}"},
}
TYPED = {"text": "hi", "audio": "", "reference": "", "speech_end_ms": None}
MUTE = {"name": "mute", "pipeline": {"tts": None}}
WAIT = {"max_eos_to_first_audio_p95_ms": 900}


@pytest.mark.parametrize(
    ("sections", "problem"),
    [
        (
            {"gates": {"max_did_not_yield_rate": 0}},
            "gates.max_did_not_yield_rate: cannot be met, since that figure needs a call",
        ),
        (CALL | {"gates": {"each_language": {"max_indic_wer": 0.1}}}, "needs a pipeline that is sent audio"),
        (CALL | {"gates": {"max_false_stop_rate": 0}}, "needs a call with a backchannel"),
        (CALL | {"regression": {"max_eos_to_first_audio_p95_increase_ms": 9}}, "regression.max_eos_to"),
        ({"regression": {"max_intent_accuracy_drop": 0.1}}, "a judge and output.include_transcripts"),
        ({"gates": {"min_outcome_pass_rate": 1}}, "needs an expectation"),
        ({"gates": {"each_language": {"min_entity_recall": 1}}}, "cannot be met for ta-IN, since"),
        ({"gates": {"by_tag": {"t": {"min_entity_recall": 1}}}}, "cannot be met for the tag t, since"),
        ({"gates": WAIT, "variants": [{"name": "whole"}, MUTE]}, "cannot be met in the variant mute, since"),
        ({"gates": WAIT, "variants": [{"name": "whole"}, MUTE | {"gated": False}]}, ""),
        ({"gates": WAIT, "variants": [MUTE | {"gates": dict.fromkeys(WAIT)}]}, ""),
        ({"gates": {"max_did_not_yield_rate": None, "min_entity_recall": 1}}, ""),
        ({"pipeline": {"tts": None}, "regression": {"max_eos_to_first_audio_p95_increase_ms": 9}}, ""),
    ],
)
def test_plan_refuses_it_and_says_what_the_figure_needs(project, sections, problem):
    cases = [{"entities": ["cab"]}, {"language": "ta-IN", "tags": ["t"]}]
    done = project.cli("plan", project.suite(cases, **sections))
    assert (done.returncode, problem in done.stderr) == (2 if problem else 0, True), done.stderr


def test_a_run_sends_nothing(project, vendor):
    done = project.cli("run", project.suite(gates={"max_longest_silence_p95_ms": 900}), "--out", project.out)
    assert (done.returncode, vendor.calls) == (2, [])


@pytest.mark.parametrize(
    ("sections", "case"),
    [
        ({"intelligibility": {}}, {"entities": ["cab"], "expect": {"says": "way"}}),
        ({"pipeline": {"llm": None}}, {}),
        ({"pipeline": {"tts": None}}, {}),
        ({"pipeline": {"stt": {"realtime_pacing": False}}}, {}),
        ({}, TYPED),
        ({"agent": CHAT}, TYPED),
        (CALL, {}),
        ({"agent": CALL["agent"] | {"stt": {}}}, {}),
    ],
    ids=["pipeline", "no LLM", "no TTS", "unpaced", "typed", "text backend", "call", "transcribed call"],
)
def test_no_figure_that_a_run_has_is_said_to_be_out_of_reach(project, sections, case):
    """In a replay such a limit is only a warning, so one run shows both what is said and what is so."""
    entry = turn(agent={"reply": [{"at_ms": 500, "for_ms": 2000}], "text": "It is on its way."})
    path = project.mock_suite([case], [entry], gates=dict.fromkeys(FIGURE_BY_KEY, 1), **sections)
    suite = read_json(path)
    suite["cases"] = [{key: value for key, value in suite["cases"][0].items() if value}]
    path.write_text(json.dumps(suite))
    _, report = project.run(path)
    named = {
        each.split(":")[0].removeprefix("gates.") for each in report["warnings"] if "cannot be met" in each
    }
    measured = {gate["figure"] for gate in report["gates"] if gate["actual"] is not None}
    assert named and "success_rate" in measured
    assert not {FIGURE_BY_KEY[key].name for key in named} & measured


def test_every_need_has_its_words():
    assert NEEDS.keys() == set(get_args(Need))
