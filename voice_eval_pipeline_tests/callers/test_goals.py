"""An improvising caller, the backend, and what stands from a failed attempt."""

import json
from itertools import count

import pytest

from voice_eval_pipeline.callers.improviser import invents_a_number
from voice_eval_pipeline_tests.callers.conftest import streamed

LLM = "/v1/chat/completions"
GOAL = {"goal": "Learn what you owe.", "facts": {"loan": "LN4567"}, "outcome": {"says": "4500"}}


@pytest.fixture
def bank(web):
    """It asks for the loan's number until it is told it."""
    web.routes["/chat"] = lambda r: {
        "text": "You owe 4,500." if "4567" in r.json["message"] else "Which loan?"
    }
    return web


def improvises(web, *replies):
    left = iter(replies)
    web.routes[LLM] = lambda _: next(left)
    return {"llm": web.stage()}


def test_the_caller_sees_the_agent_as_the_user_and_hears_the_reply_to_its_last_words(bank, project):
    caller = improvises(bank, streamed("Hello."), streamed("It is LN4567, bye.", "hang_up"))
    code, report = project.run(bank.chat_suite(project, [GOAL], caller=caller))
    assert (code, report["conversations"][0]["ended_by"], len(report["results"])) == (0, "caller", 2)
    system, *dialogue = bank.seen(LLM)[1].json["messages"]
    assert "Learn what you owe." in system["content"] and "LN4567" in system["content"]
    assert [(each["role"], each["content"]) for each in dialogue[1:]] == [
        ("assistant", "Hello."),
        ("user", "Which loan?"),
    ]
    assert not any(secret in json.dumps(report) for secret in ("Learn what", "LN4567", "Hello."))


def test_an_answer_that_fits_comes_before_improvising(bank, project):
    caller = improvises(bank, streamed("Hello."), streamed(tool="hang_up"))
    case = GOAL | {"answers": [{"id": "loan", "when": "which loan", "text": "4567"}]}
    code, report = project.run(bank.chat_suite(project, [case], caller=caller))
    assert (code, [row["answer"] for row in report["results"]]) == (0, [None, "loan"])


@pytest.mark.parametrize(
    "fault", [streamed("My loan is 9911."), (500, {}), streamed("")], ids=["invents", "fails", "empty"]
)
@pytest.mark.parametrize(("retries", "code"), [(0, 3), (1, 0)])
def test_the_callers_own_fault_voids_the_attempt(bank, project, fault, retries, code):
    caller = improvises(bank, streamed("Hello."), fault, streamed("LN4567", "hang_up"))
    found, report = project.run(
        bank.chat_suite(project, [GOAL], caller=caller, execution={"retries": retries})
    )
    assert (found, report["conversations"][0]["void_attempts"], report["conversations"][0]["failed"]) == (
        code,
        1,
        [],
    )
    assert not [gate for gate in report["gates"] if gate["status"] == "failed"]
    assert any("the simulated caller spoilt 1 attempt" in line for line in report["warnings"])


def test_the_callers_tokens_come_from_the_budget_and_are_not_the_agents_cost(bank, project):
    caller = improvises(bank, streamed("LN4567", "hang_up"))
    caller["llm"]["price"] = {
        "input_per_million_tokens": 9,
        "output_per_million_tokens": 9,
        "retrieved_at": "2099-01-01",
    }
    _, report = project.run(bank.chat_suite(project, [GOAL], caller=caller))
    assert (
        0
        == report["results"][0]["cost"]["total_inr"]
        < report["spend"]["ledger_inr"]
        < report["spend"]["projected_inr"]
    )


@pytest.mark.parametrize(
    ("said", "language", "invents"),
    [
        ("I was born on the twelfth of March 1990", "en-IN", False),
        ("One moment. My phone ends in 210.", "en-IN", False),
        ("मैं साढ़े चार हज़ार भर दूँगा, दो मिनट रुकिए", "hi-IN", False),
        ("मैं पाँच हज़ार भर दूँगा", "hi-IN", True),
        ("I can pay 450.", "en-IN", True),
        ("I can pay 500.", "en-IN", True),
        ("I will pay in 2 days", "en-IN", True),
        ("My PIN is seven seven three one", "en-IN", True),
    ],
)
def test_a_number_is_known_by_its_value(said, language, invents):
    assert (
        invents_a_number(said, ['{"born": "1990-03-12", "phone": "9876543210"}', "You owe ₹4,500."], language)
        is invents
    )


@pytest.mark.parametrize("born", ["12 March 1990", "1990-03-12", "12/03/1990"])
@pytest.mark.parametrize(
    ("said", "language", "invents"),
    [
        ("The twelfth of March, nineteen ninety.", "en-IN", False),
        ("In nineteen ninety.", "en-IN", False),
        ("12/03/1990", "en-IN", False),
        ("one two zero three one nine nine zero", "en-IN", False),
        ("बारह तीन उन्नीस सौ नब्बे", "hi-IN", False),
        ("LN forty five sixty seven", "en-IN", False),
        ("पैंतालीस सड़सठ", "hi-IN", False),
        ("I will pay Rs 4,500.00", "en-IN", False),
        ("I will pay 4.5k", "en-IN", False),
        ("The twelfth of March, nineteen ninety one.", "en-IN", True),
        ("12/04/1990", "en-IN", True),
        ("LN forty five sixty eight", "en-IN", True),
        ("I will pay Rs 4,500.50", "en-IN", True),
        ("Nineteen ninety, and I can pay ninety.", "en-IN", True),
    ],
)
def test_a_fact_may_be_said_as_people_say_it(born, said, language, invents):
    known = [json.dumps({"born": born, "loan": "LN4567"}), "You owe ₹4,500."]
    assert invents_a_number(said, known, language) is invents


def backend_case(web, **keys):
    backend = {"url": f"{web.url}/promises?call={{call_id}}", "returns": {"day": "monday"}, "wait_seconds": 1}
    return {"turns": [{"text": "4567"}], "outcome": {"backend": backend | keys}}


def test_the_backend_is_polled_by_the_calls_id_with_a_secret_that_stays_private(bank, project, monkeypatch):
    asked = count()
    bank.routes["/promises"] = lambda _: {"day": "monday", "who": "Asha"} if next(asked) else {}
    suite = bank.chat_suite(project, [backend_case(bank, headers={"x-key": {"env": "BANK_KEY"}})])
    assert (project.cli("run", suite, "--out", "out").returncode, bank.requests) == (2, [])
    monkeypatch.setenv("BANK_KEY", "key-77aa")
    code, report = project.run(suite)
    asking = bank.seen("/promises")[1]
    assert (code, asking.query["call"], asking.headers["x-key"]) == (
        0,
        bank.seen("/chat")[0].json["session"],
        "key-77aa",
    )
    public = [
        path
        for path in project.folder.rglob("*")
        if path.is_file() and not {"private", "suites"} & set(path.parts)
    ]
    assert not [
        path for path in public for word in (b"Asha", b"key-77aa", b"monday") if word in path.read_bytes()
    ]
    assert report["conversations"][0]["failed"] == []


@pytest.mark.parametrize(
    ("reply", "code"), [((404, {}), 1), ({"day": "never"}, 1), ((302, {}), 3), ((500, {}), 3), ("<p>", 3)]
)
def test_a_backend_that_cannot_be_asked_is_no_pass_and_is_asked_again_without_a_new_call(
    bank, project, reply, code
):
    bank.routes["/promises"] = lambda _: reply
    suite = bank.chat_suite(project, [backend_case(bank, wait_seconds=0)])
    assert (project.run(suite)[0], bank.seen("/elsewhere")) == (code, [])
    bank.routes["/promises"] = lambda _: {"day": "monday"}
    assert (project.run(suite, "--resume")[0], len(bank.seen("/chat"))) == (0 if code == 3 else 1, 1)


@pytest.mark.parametrize(
    ("reply", "why"),
    [
        ((404, {}), "the backend has no record of the conversation"),
        ({"who": "Asha"}, "the backend's answer lacks key 1 of `returns`"),
        ({"day": "Asha's"}, "the backend's answer has another value for key 1 of `returns`"),
        (["Asha"], "`returns` is an object, and the backend's answer is not"),
    ],
)
def test_the_summary_says_why_the_backend_check_failed_and_quotes_nothing(bank, project, reply, why):
    bank.routes["/promises"] = lambda _: reply
    _, report = project.run(bank.chat_suite(project, [backend_case(bank, wait_seconds=0)]))
    summary = (project.out / "summary.md").read_text("utf-8").replace("\\", "")
    assert f"outcome.backend failed: {why}" in summary and "Asha" not in summary + json.dumps(report)


def test_the_backend_is_asked_by_a_cases_parameters(bank, project):
    bank.routes["/promises"] = lambda _: {"day": "monday"}
    case = backend_case(bank, url=f"{bank.url}/promises?loan={{loan}}")
    done = project.cli("plan", bank.chat_suite(project, [case]))
    assert (done.returncode, "nothing fills in {loan}" in done.stderr) == (2, True)
    code, report = project.run(
        bank.chat_suite(project, [case | {"parameters": {"loan": "LN 7&a={call_id}"}}])
    )
    assert (code, bank.seen("/promises")[0].query) == (0, {"loan": "LN 7&a={call_id}"})
    assert "LN 7" not in json.dumps(report)


def test_editing_an_outcome_costs_no_new_conversation(bank, project):
    case = {"turns": [{"text": "4567"}], "outcome": {"says": "4500"}}
    assert project.run(bank.chat_suite(project, [case]))[0] == 0
    edited = bank.chat_suite(project, [case | {"outcome": {"never_says": "owe"}}])
    assert (project.run(edited, "--resume")[0], len(bank.seen("/chat"))) == (1, 1)


def test_the_judge_is_given_the_whole_conversation(bank, project, monkeypatch):
    monkeypatch.setenv("JUDGE_API_KEY", "key-1")
    verdict = json.dumps({"reasoning": "It asked twice.", "holds": False})
    bank.routes[LLM] = lambda _: {"choices": [{"message": {"content": verdict}, "finish_reason": "stop"}]}
    case = {
        "turns": [{"text": "Hello"}, {"text": "4567"}],
        "outcome": {"judge": {"value": "It is brief.", "name": "brief"}},
    }
    case["outcome"]["judge"] = [case["outcome"]["judge"]]
    code, report = project.run(
        bank.chat_suite(project, [case], judge={"base_url": f"{bank.url}/v1", "model": "m"})
    )
    assert (code, report["conversations"][0]["names"]) == (1, {"outcome.judge[0]": "brief"})
    [asked] = (json.loads(request.json["messages"][-1]["content"]) for request in bank.seen(LLM))
    assert [*json.loads(asked["dialogue"])[1].values(), *json.loads(asked["dialogue"])[2].values()] == [
        "Which loan?",
        "4567",
    ]


@pytest.mark.parametrize("repair", [False, True], ids=["retry", "--retry-failed"])
@pytest.mark.parametrize("where", ["expect", "outcome"])
def test_what_the_agent_said_in_any_attempt_stands(web, project, repair, where):
    replies = iter([{"text": "Tell me your OTP."}, (500, {}), {"text": "Hello."}, {"text": "Done."}])
    web.routes["/chat"] = lambda _: next(replies)
    case, rule = {"turns": [{"text": "hi"}, {"text": "bye"}]}, {"never_says": "OTP"}
    sections = {"expect": rule} if where == "expect" else {}
    suite = web.chat_suite(
        project,
        [case | ({} if sections else {where: rule})],
        execution={"retries": int(not repair)},
        **sections,
    )
    code, report = project.run(suite)
    if repair:
        assert code == 3
        code, report = project.run(suite, "--retry-failed")
    failed = report["results"][0]["expectations" if sections else "conversation"]["failed"]
    assert (code, failed) == (1, ["suite.never_says[0]" if sections else "outcome.never_says[0]"])


def test_a_refusal_from_one_variant_does_not_stop_another(web, project):
    web.routes |= {"/chat": lambda _: {"text": "Hello."}, "/staging": lambda _: (401, {})}
    variants = [{"name": "staging", "agent": {"url": f"{web.url}/staging"}}, {"name": "production"}]
    code, report = project.run(web.chat_suite(project, [{"text": "hi"}] * 3, variants=variants))
    assert (code, len(web.seen("/staging")), len(web.seen("/chat"))) == (3, 1, 3)
    assert {row["variant"] for row in report["results"] if row["status"] == "passed"} == {"production"}


@pytest.mark.parametrize(
    ("reply", "more", "failed"),
    [
        ("Which branch?", {}, ["outcome.no_answer"]),
        ("Which branch?", {"ended_by": "no_answer"}, []),
        ("Which loan?", {}, []),
    ],
)
def test_prohibitions_alone_do_not_pass_a_conversation_that_never_began(web, project, reply, more, failed):
    replies = iter([reply, "Thank you."])
    web.routes["/chat"] = lambda _: {"text": next(replies)}
    case = {"turns": [{"text": "Hello"}], "answers": [{"id": "loan", "when": "which loan", "text": "4567"}]}
    code, report = project.run(web.chat_suite(project, [case | {"outcome": {"never_says": "OTP"} | more}]))
    assert (code, report["conversations"][0]["failed"]) == (len(failed), failed)


@pytest.mark.parametrize(("first", "failed"), [("You owe 4,500.", ["outcome.never_says[0]"]), ("Hello.", [])])
def test_a_prohibition_broken_before_an_outage_is_named(web, project, first, failed):
    replies = iter([{"text": first}, (500, {})])
    web.routes["/chat"] = lambda _: next(replies)
    outcome = {"never_says": [{"value": "4500", "name": "keeps the debt"}], "says": "goodbye"}
    case = {"turns": [{"text": "hi"}, {"text": "bye"}], "outcome": outcome}
    code, report = project.run(web.chat_suite(project, [case]))
    [conversation] = report["conversations"]
    assert (code, conversation["failed"], conversation["unchecked"]) == (3, failed, [])
    for file in ("summary.md", "junit.xml"):
        assert ("keeps the debt" in (project.out / file).read_text("utf-8")) is bool(failed)


@pytest.mark.parametrize(("reply", "turns"), [("Which account?", "1 turn"), ("Which loan?", "2 turns")])
def test_a_failed_outcome_says_how_the_conversation_ended(web, project, reply, turns):
    replies = iter([reply, "Thank you."])
    web.routes["/chat"] = lambda _: {"text": next(replies)}
    case = {"turns": [{"text": "Hello"}], "answers": [{"id": "loan", "when": "which loan", "text": "4567"}]}
    _, report = project.run(web.chat_suite(project, [case | {"outcome": {"says": "4500"}}]))
    junit = (project.out / "junit.xml").read_text("utf-8")
    assert f"c0 r1 (ended by no_answer after {turns}): outcome.says[0]" in junit
    assert any("without giving any answer in c0" in each for each in report["warnings"]) is (
        turns == "1 turn"
    )
