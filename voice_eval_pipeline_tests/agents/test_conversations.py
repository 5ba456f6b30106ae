"""Several turns, typed turns, tools and overlap, alike on loopback and in a replay."""

import io
import json

import pytest
import soundfile
from hypothesis import given
from hypothesis import strategies as st

from voice_eval_pipeline.agents.pipeline.turn import Sentences
from voice_eval_pipeline_tests.project import read_json
from voice_eval_pipeline_tests.vendor import REPLY, SAID, turn

CLIP = {"audio": "clip.wav", "reference": SAID, "speech_end_ms": 250}
EMI = {"name": "get_emi", "description": "The next EMI.", "parameters": {"type": "object"}}
TOOLS = {"llm": {"tools": [EMI]}}
SLOW_REPLY = {
    "chunks": [
        {"at_ms": 20, "content": "It is Rs. 4.50"},
        {"at_ms": 60, "content": " today. The"},
        {"at_ms": 900, "content": " cab is near."},
    ],
    "usage": {"prompt_tokens": 30, "completion_tokens": 9},
}


def says(text, at_ms=20, **more):
    usage = {"prompt_tokens": 30, "completion_tokens": 6}
    return {"chunks": [{"at_ms": at_ms, "content": text}], "usage": usage} | more


def calls(text=None, at_ms=20):
    return says(text, at_ms, tool_calls=[{"name": "get_emi", "arguments": {"loan": "LN7"}}])


def suite_of(project, turns, entry=None, case=(), **sections):
    """One conversation. With an entry, it is replayed."""
    if entry:
        sections = {"mode": "mock", "mock_events": project.fixture([entry]).name} | sections
    path = project.suite(**sections)
    conversation = {"id": "c0", "language": "en-IN", "turns": turns, **dict(case)}
    path.write_text(json.dumps(read_json(path) | {"cases": [conversation]}))
    return path


def test_later_turns_see_the_history_and_every_earlier_turn(project, vendor):
    vendor.default = [turn(), turn(llm=calls()), turn(llm=says("4500 rupees."))]
    turns = [CLIP, {"text": "my loan is LN7", "tool_results": {"get_emi": {"inr": 4500, "id": "007"}}}]
    case = {"history": [{"role": "assistant", "content": "Hello."}], "context": "A borrower."}
    code, report = project.run(suite_of(project, turns, case=case, pipeline=TOOLS), "--include-transcripts")
    asked = vendor.bodies("/v1/chat/completions")[-1]["messages"][1:]
    assert [(message["role"], message["content"]) for message in asked] == [
        ("assistant", "Hello."),
        ("user", f"A borrower.\n\n{SAID}"),
        ("assistant", REPLY),
        ("user", "my loan is LN7"),
        ("assistant", None),
        ("tool", '{"inr": 4500, "id": "007"}'),
    ]
    spoken, typed = report["results"]
    assert (code, spoken["turn"], typed["turn"], typed["response"]["text"]) == (0, 1, 2, "4500 rupees.")
    assert (typed["transcript"], typed["edits"], typed["latency_ms"]["speech_end_to_audible"]) == (None,) * 3
    assert (typed["cost"]["stt_inr"], typed["cost"]["llm_prompt_tokens"]) == (0, 60)


def test_typed_turns_need_no_recogniser_and_meet_no_accuracy_gate(project, vendor):
    pipeline = {"stt": {"provider": "deepgram", "model": "m", "price": "free"}}
    code, report = project.run(suite_of(project, [{"text": "hello"}], pipeline=pipeline))
    assert (code, vendor.calls) == (0, ["/v1/chat/completions", "/text-to-speech/stream"])
    applied = [gate["figure"] for gate in report["gates"] if gate["status"] != "skipped"]
    assert [name for name in applied if not name.startswith("reply_")] == ["success_rate"]


def test_the_conversation_is_what_is_retried_and_a_fault_fails_the_turns_that_were_left(project, vendor):
    down = turn(llm={"error": {"status_code": 500}})
    vendor.default = [turn(), down, turn(), down]
    turns = [{"text": text} for text in "abc"]
    code, report = project.run(suite_of(project, turns, pipeline={"tts": None}, execution={"retries": 1}))
    assert [body["messages"][-1]["content"] for body in vendor.bodies("/v1/chat/completions")] == list("abab")
    assert (code, [row["status"] for row in report["results"]]) == (3, ["passed", "failed", "failed"])
    assert [row["attempts"] for row in report["results"]] == [2] * 3
    assert report["results"][2]["error"]["message"].startswith("not reached: the server failed")


@pytest.mark.parametrize(
    ("scripts", "heard", "reply"),
    [
        ([calls(None, 200), says("Done.", 300)], 630, "Done."),
        ([calls("Wait.", 200), says("Done.", 300)], 330, "Wait. Done."),
    ],
    ids=["silent", "with a filler"],
)
def test_a_tool_turn_is_heard_after_its_second_request_or_at_its_filler(project, scripts, heard, reply):
    turns = [CLIP | {"tool_results": {"get_emi": 1}}]
    suite = suite_of(project, turns, turn(llm=scripts), pipeline=TOOLS)
    (row,) = project.run(suite, "--include-transcripts")[1]["results"]
    assert (row["latency_ms"]["speech_end_to_audible"], row["latency_ms"]["llm_total"]) == (heard, 500)
    assert row["response"]["text"] == reply


def test_a_call_without_a_result_ends_the_turn_and_rounds_are_bounded_and_projected(project, vendor):
    vendor.default = turn(llm=calls())
    turns = [{"text": "a"}, {"text": "b", "tool_results": {"get_emi": 1}}]
    suite = suite_of(project, turns, pipeline=TOOLS | {"tts": None, "max_tool_rounds": 2})
    plan = json.loads(project.cli("plan", suite).stdout)
    _, report = project.run(suite)
    assert [(row["status"], row["flags"]) for row in report["results"]] == [
        ("passed", []),
        ("passed", ["tool_loop"]),
    ]
    assert len(vendor.calls) == 1 + 3
    assert plan["projected_cost"]["llm_output_inr"] == pytest.approx(4 * 500 * 60 / 1e6)
    assert vendor.bodies("/v1/chat/completions")[1]["messages"][3] | {"tool_call_id": ""} == {
        "role": "tool",
        "tool_call_id": "",
        "content": "null",
    }


def test_with_overlap_the_first_sentence_is_spoken_while_the_rest_is_written(project, vendor):
    vendor.default = turn(llm=SLOW_REPLY)
    _, report = project.run(project.suite(pipeline={"overlap": True}), "--retain-audio")
    (row,) = report["results"]
    texts = [body["text"] for body in vendor.bodies("/text-to-speech/stream")]
    assert texts == ["It is Rs. 4.50 today.", "The cab is near."]
    assert row["breakdown_ms"]["llm"] < 800 < row["latency_ms"]["llm_total"]
    assert row["cost"]["tts_characters"] == len("".join(texts))
    audio, rate = soundfile.read(io.BytesIO((project.out / row["retained_audio"]).read_bytes()))
    assert (len(audio), rate) == (9600 - 44, 24_000)


@pytest.mark.parametrize(("overlap", "heard", "stall"), [(False, 1030, 0), (True, 190, 640)])
def test_overlap_shortens_the_silence_and_shows_the_gap_between_sentences(project, overlap, heard, stall):
    pipeline = {"overlap": overlap, "tts": {"codec": "linear16"}}
    (row,) = project.run(project.mock_suite([{}], [turn(llm=SLOW_REPLY)], pipeline=pipeline))[1]["results"]
    assert (row["latency_ms"]["speech_end_to_audible"], row["latency_ms"]["tts_playback_stall"]) == (
        heard,
        stall,
    )


def test_sentences_play_in_order_whichever_arrives_first(project):
    voices = [{"chunks": [{"at_ms": at_ms, "bytes": 9600}]} for at_ms in (500, 10)]
    entry = turn(llm=says("One. Two."), tts=voices)
    (row,) = project.run(project.mock_suite([{}], [entry], pipeline={"overlap": True}))[1]["results"]
    assert [row["latency_ms"][f"tts_time_to_first_{what}"] for what in ("byte", "audible")] == [500, 500]


@pytest.mark.parametrize("flags", [(), ("--include-transcripts",)], ids=["without text", "with text"])
def test_a_recorded_conversation_replays_its_timings_and_tool_calls(project, flags):
    entry = {"turns": [turn(llm=SLOW_REPLY), turn(llm=[calls("Wait! I look."), SLOW_REPLY])]}
    turns = [CLIP, CLIP | {"tool_results": {"get_emi": 1}}]
    suite = suite_of(project, turns, entry, pipeline=TOOLS | {"overlap": True})
    _, first = project.run(suite)
    assert project.cli("record", suite, "--out", "again.json", *flags).returncode == 0
    _, again = project.run(suite, "--mock-events", "again.json", out=project.folder / "again")
    for before, after in zip(first["results"], again["results"], strict=True):
        assert after["latency_ms"] == pytest.approx(before["latency_ms"], abs=0.01)
        assert after["cost"]["llm_prompt_tokens"] == before["cost"]["llm_prompt_tokens"]
    recorded = (project.folder / "again.json").read_text()
    assert ("get_emi" in recorded, "LN7" in recorded, "cab" in recorded) == (True, bool(flags), bool(flags))


def test_a_recording_without_text_is_held_only_to_the_expectations_that_need_none(project):
    tool = {"name": "get_emi", "arguments": {"loan": "LN7"}}
    turns = [
        {"text": "a", "tool_results": {"get_emi": 1}, "expect": {"tool": tool, "says": [4500]}},
        {"text": "b", "expect": {"tool": tool}},
    ]
    entry = {"turns": [turn(llm=[calls(), says("4500 rupees.")]), turn()]}
    suite = suite_of(project, turns, entry, pipeline=TOOLS)
    project.run(suite)
    project.cli("record", suite, "--out", "again.json")
    judge = {"base_url": "http://127.0.0.1:9", "model": "m", "api_key_env": "UNSET_KEY"}
    expect = {"never_says": ["OTP"], "judge": ["It is polite."]}
    suite = suite_of(project, turns, pipeline=TOOLS, judge=judge, expect=expect)
    code, report = project.run(suite, "--mock-events", "again.json")
    assert [row["expectations"] for row in report["results"]] == [
        {"expected": 1, "failed": [], "unchecked": [], "names": None},
        {"expected": 1, "failed": ["tool"], "unchecked": [], "names": None},
    ]
    assert code == 1
    assert any("a tool's arguments are not tested" in warning for warning in report["warnings"])


@pytest.mark.parametrize(
    ("reply", "sentences"),
    [
        ("जी हाँ। आपकी किस्त रु. 4,500 है। और कुछ?", ["जी हाँ।", "आपकी किस्त रु. 4,500 है।", "और कुछ?"]),
        ('Dr. Rao said "no!" Pay Rs. 4.50. Thanks. 🙂', ['Dr. Rao said "no!"', "Pay Rs. 4.50.", "Thanks."]),
        ("... so?!", ["... so?!"]),
    ],
)
def test_where_a_reply_is_cut_into_sentences(reply, sentences):
    cutter = Sentences()
    assert list(filter(None, [*(sentence for sentence, _ in cutter.add(reply)), cutter.rest()])) == sentences


@given(st.lists(st.sampled_from(["Rs", ".", " ", "4", "a", "हाँ", "।", "?", "\n"]), max_size=25))
def test_no_word_is_lost_or_spoken_twice_however_the_reply_is_streamed(pieces):
    cutter = Sentences()
    spoken = [sentence for piece in pieces for sentence, _ in cutter.add(piece)] + [cutter.rest()]
    assert list(filter(str.isalnum, "".join(spoken))) == list(filter(str.isalnum, "".join(pieces)))


def test_what_a_pipeline_cannot_do_is_refused_before_any_call(project, vendor):
    turns = [{"dtmf": "1"}, {"text": "a", "tool_results": {"get_emi": 1}}, {"audio": "clip.wav"}]
    done = project.cli("plan", suite_of(project, turns))
    assert done.returncode == 2
    for problem in (
        "turn 1: only a call",
        "turn 2, tool_results.get_emi: is not in",
        "turns[2].reference: is req",
    ):
        assert problem in done.stderr
