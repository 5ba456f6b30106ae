"""Conversations whose turns differ from night to night, against a baseline."""

import json

import pytest

from voice_eval_pipeline_tests.callers.conftest import streamed

BORN, WHEN = "Your date of birth?", "When can you pay?"
# With these, only the comparison can fail a run.
NO_GATES = {"min_expectation_pass_rate": None, "min_outcome_pass_rate": None}


def reminder(thanks="thanks"):
    answers = [
        {"id": "born", "when": "birth", "text": "12 March", "expect": {"says": thanks}},
        {"id": "day", "when": "when", "text": "Monday", "expect": {"says": "noted"}},
    ]
    return {"turns": [{"text": "Hello"}], "answers": answers, "outcome": {"says": "goodbye"}}


def replies(web, *texts):
    left = iter(texts)
    web.routes["/chat"] = lambda _: {"text": next(left)}


def comparison(project):
    return json.loads((project.out / "comparison.json").read_text("utf-8"))


def newly_failed(project):
    return next(g["delta"] for g in comparison(project)["gates"] if g["name"] == "newly failed expectations")


def promote(project, suite):
    assert project.run(suite)[0] == 0
    assert project.cli("baseline", suite, "--promote", "latest").returncode == 0


@pytest.mark.parametrize(
    ("tonight", "share"),
    [
        ((WHEN, f"Noted. {BORN}", "Thanks, goodbye."), 0),
        ((WHEN, "Noted, goodbye."), 0),
        ((WHEN, BORN, "Thanks, goodbye."), 0.333333),
        ((WHEN, f"Noted. {BORN}", "Thanks."), 0.333333),
    ],
    ids=["another order", "a question fewer", "an answer's expectation", "the outcome"],
)
def test_turns_are_paired_by_their_answer_and_outcomes_by_conversation(web, project, tonight, share):
    suite = web.chat_suite(project, [reminder()], gates=NO_GATES)
    replies(web, BORN, f"Thanks. {WHEN}", "Noted, goodbye.", *tonight)
    promote(project, suite)
    project.run(suite)
    assert newly_failed(project) == share
    assert {(case["baseline_status"], case["candidate_status"]) for case in comparison(project)["cases"]} == {
        ("passed", "passed")
    }


def test_an_edit_to_an_answers_expectation_scores_the_baseline_again(web, project):
    replies(web, *(BORN, "Thanks, goodbye.") * 2)
    promote(project, web.chat_suite(project, [reminder()], gates=NO_GATES))
    code, _ = project.run(web.chat_suite(project, [reminder("welcome")], gates=NO_GATES))
    assert (code, newly_failed(project)) == (0, 0)
    assert any("scored again" in line for line in comparison(project)["warnings"])


@pytest.mark.parametrize(("model", "is_left_out"), [("first", False), ("second", True)])
def test_the_agent_is_not_blamed_for_another_callers_model(web, project, model, is_left_out):
    def suite(model):
        case = {"goal": "Learn what you owe.", "outcome": {"says": "4500"}}
        return web.chat_suite(project, [case], caller={"llm": web.stage() | {"model": model}}, gates=NO_GATES)

    web.routes["/v1/chat/completions"] = lambda _: streamed("What do I owe?", "hang_up")
    replies(web, "4500.", "Sorry?")
    promote(project, suite("first"))
    assert project.run(suite(model))[0] == 0
    found = comparison(project)
    assert any("caller's model or voice differs" in line for line in found["warnings"]) is is_left_out
    assert ("outcome_pass_rate" in found["evidence"]["suite"]) is not is_left_out
