"""Answers, goals and outcomes in a case table, and columns of notes that have their names."""

import csv
import json

import pytest

AGENT = """
agent: {protocol: exotel, url: 'wss://bank.test/ws', price: free, stt: {}}
caller: {tts: {}, llm: {}}
"""
OUTCOME = json.dumps({"not_before": [{"says": 4500, "answer": "born", "name": "verifies first"}]})
REMINDER = [
    {"id": "due", "answer": "born", "when": "date of birth | जन्म", "audio": "born.wav", "says": "4500"},
    {"id": "due", "turn": 2, "silence_ms": 3000, "greeting": '{"says": "recorded"}'},
    {"id": "due", "turn": 1, "text": "Hello", "language": "hinglish", "max_turns": 6},
    {"id": "due", "answer": "else", "when": "[]", "dtmf": "1", "outcome": OUTCOME},
]
LISTED = """
cases:
  - id: due
    language: hinglish
    max_turns: 6
    greeting: {says: recorded}
    turns: [{text: Hello}, {silence_ms: 3000}]
    answers:
      - {id: born, when: [date of birth, जन्म], audio: born.wav, expect: {says: 4500}}
      - {id: else, when: [], dtmf: 1}
    outcome: {not_before: [{says: 4500, answer: born, name: verifies first}]}
"""
ENDS = '{"hangs_up": true}'


@pytest.fixture
def table(tmp_path):
    def saved(rows):
        with (tmp_path / "cases.csv").open("w", encoding="utf-8", newline="") as file:
            writer = csv.DictWriter(file, list(dict.fromkeys(key for row in rows for key in row)))
            writer.writeheader()
            writer.writerows(rows)
        return "cases: cases.csv"

    return saved


def test_rows_with_an_answer_join_the_turns_of_their_id(load, table):
    file = load(AGENT + table(REMINDER))
    assert (file.suite, file.warnings) == (load(AGENT + LISTED).suite, ())


@pytest.mark.parametrize(
    ("rows", "listed"),
    [
        (
            [{"answer": "a", "when": "pin", "dtmf": 1, "outcome": ENDS}],
            "answers: [{id: a, when: pin, dtmf: 1}]",
        ),
        (
            [{"outcome": ENDS}, {"answer": "a", "when": "pin", "dtmf": 1}, {"text": "Hi"}],
            "turns: [{text: Hi}], answers: [{id: a, when: pin, dtmf: 1}]",
        ),
        (
            [{"goal": "Pay.", "persona": "Shy.", "facts": '{"loan": 7}', "max_turns": 3, "outcome": ENDS}],
            "goal: Pay., persona: Shy., facts: {loan: 7}, max_turns: 3",
        ),
        ([{"text": "Hi", "goal": "Pay.", "outcome": ENDS}], "turns: [{text: Hi}], goal: Pay."),
        ([{"text": "Hi", "outcome": ENDS}], "text: Hi"),
        (
            [{"text": "Hi", "answers": '[{"id": "a", "when": [1], "audio": "a.wav"}]', "outcome": ENDS}],
            "turns: [{text: Hi}], answers: [{id: a, when: [1], audio: a.wav}]",
        ),
    ],
    ids=[
        "one answer",
        "a row for the case",
        "a goal",
        "a goal after a turn",
        "one turn",
        "answers in a cell",
    ],
)
def test_a_conversation_needs_no_turn_numbers(load, table, rows, listed):
    expected = load(AGENT + f"cases: [{{id: c, language: hi, {listed}, outcome: {ENDS}}}]").suite
    assert load(AGENT + table([{"id": "c", "language": "hi"} | row for row in rows])).suite == expected


@pytest.mark.parametrize(
    ("change", "problem"),
    [
        ({"when": ""}, "cases.csv line 5 (due) when: is blank"),
        ({"answer": ""}, "line 5, answer: is blank beside a `when`"),
        ({"id": "Due"}, "the ids on lines 2 and 5 differ only in how they are typed"),
        ({"turn": 3}, "line 5: is both a turn and an answer"),
        ({"dtmf": "one"}, "cases.csv line 5 (due) dtmf:"),
        ({"outcome": ""}, "needs an outcome"),
        ({"outcome": "{says: 4500}"}, "line 5, outcome: is not valid JSON"),
    ],
)
def test_a_problem_with_an_answer_names_its_line(problems, table, change, problem):
    [found] = problems(AGENT + table([*REMINDER[:3], REMINDER[3] | change]))
    assert problem in found


def test_a_goal_that_nothing_could_pursue_is_refused_for_that(problems, table):
    rows = [{"id": "c", "language": "hi", "goal": "Pay.", "outcome": ENDS}]
    [found] = problems(AGENT.replace(", llm: {}", "") + table(rows))
    assert "caller.llm" in found


NOTES = {
    "name": "Asha Rao",
    "answer": "It is 4500",
    "answers": '[{"text": "4500"}]',
    "when": "2026-01-02",
    "goal": "Collect",
    "persona": "Angry",
    "facts": '{"loan": 7}',
    "max_turns": "3",
    "greeting": "Namaste",
    "outcome": '{"name": "Asha Rao", "disposition": "PTP"}',
    "silence_ms": "400",
    "parameters": "none",
    "caller_number": "+919876543210",
}


@pytest.mark.parametrize(
    "suite", ["", "agent: {protocol: exotel, url: 'wss://bank.test/ws', price: free, stt: {}}\n"]
)
@pytest.mark.parametrize(
    "rows",
    [
        [{"id": "a"}, {"id": "b"}],
        [{"id": "a", "turn": 1}, {"id": "a", "turn": 2}, {"id": "b"}],
    ],
    ids=["single turns", "a conversation"],
)
def test_notes_that_are_named_like_an_adaptive_callers_keys_stay_notes(load, table, suite, rows):
    rows = [row | {"audio": "a.wav", "reference": "hello", "says": "hello"} for row in rows]
    plain = load(suite + table(rows))
    noted = load(suite + table([row | NOTES for row in rows]))
    assert noted.suite == plain.suite
    # Someone may have meant these to be checked.
    assert all(any(f"column {key} " in each for each in noted.warnings) for key in ("greeting", "outcome"))
    assert not any(f"column {key} " in each for each in noted.warnings for key in ("name", "when", "persona"))


def test_a_name_stays_a_note_beside_answers(load, table):
    named = load(AGENT + table([row | {"name": "Asha Rao"} for row in REMINDER]))
    assert named.suite == load(AGENT + LISTED).suite
