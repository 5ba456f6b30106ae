"""Chat streams as real servers send them, and what a suite may add to a request."""

import json
from itertools import combinations

import pytest
from pydantic import ValidationError

from voice_eval_pipeline.faults import Fault, Kind
from voice_eval_pipeline.providers.chat import SpokenText, billed_tokens
from voice_eval_pipeline.providers.protocols import Tokens
from voice_eval_pipeline.providers.sarvam import Pricing
from voice_eval_pipeline.providers.settings import LLM, Llm
from voice_eval_pipeline_tests.providers.server import Stream, delta, sse
from voice_eval_pipeline_tests.providers.stacks import call, settings

BOOK = {"name": "book", "description": "Books a cab.", "parameters": {"type": "object", "default": None}}


def read(server, pieces, media_type="text/event-stream"):
    server.reply = Stream(media_type, pieces)
    return call(server, settings("llm", "openai"))[0]


def words(deltas):
    return "".join(each.content for each in deltas)


def request(server, provider, **more):
    server.reply = Stream("text/event-stream", sse(delta("ok", "stop")))
    call(server, settings("llm", provider, **more))
    return json.loads(server.seen[-1].body)


def fragment(name=None, arguments=None, **more):
    function = {"name": name, "arguments": arguments}
    return {"choices": [{"delta": {"tool_calls": [{"function": function, **more}]}}]}


def test_thinking_is_left_out_wherever_the_pieces_are_cut():
    whole = "\n<think>a<b</think>\n 1 <th 2<think></think>. <"
    for first, second in combinations(range(len(whole) + 1), 2):
        text = SpokenText()
        spoken, thought = zip(
            *map(text.add, (whole[:first], whole[first:second], whole[second:])), strict=True
        )
        assert ("".join(spoken) + text.rest(), "".join(thought)) == ("1 <th 2. <", "a<b")


def test_no_delta_has_content_before_the_first_spoken_word(server):
    deltas = read(server, sse(*map(delta, ["\n", "<think>hm", "</think>\n\n", "Hi", " there"]), "[DONE]"))
    assert [each.content for each in deltas] == ["", "", "", "Hi", " there", ""]


def test_thinking_that_is_counted_only_in_the_total_is_output(server):
    usage = {"prompt_tokens": 10, "completion_tokens": 4, "total_tokens": 314}
    assert read(server, sse({"usage": usage}, "[DONE]"))[0].tokens == Tokens(10, 304)


def test_content_may_be_a_list_of_parts(server):
    parts = [{"type": "thinking", "thinking": [], "text": "hm"}, {"type": "text", "text": "a"}, {"text": "b"}]
    assert words(read(server, sse(delta(parts, "stop")))) == "ab"


@pytest.mark.parametrize("last", [delta("b", "stop"), "[DONE]"])
@pytest.mark.parametrize("missing", [1, 2])
def test_the_last_event_may_lack_its_blank_line(server, last, missing):
    stream = b"".join(sse(delta("a"), last))
    assert words(read(server, [stream[:-missing]])) == ("a" if last == "[DONE]" else "ab")


def test_a_last_event_that_is_cut_short_ended_early(server):
    with pytest.raises(Fault, match="ended before it was complete"):
        read(server, [b"".join(sse(delta("a"), delta("b", "stop")))[:-4]])


@pytest.mark.parametrize("charset", ["utf-16", "latin-1", "rot13", "none"])
def test_a_stream_is_utf_8_whatever_its_label(server, charset):
    pieces = [b"\xef\xbb\xbf", *sse(delta("हाँ", "stop"))]
    assert words(read(server, pieces, f"text/event-stream; charset={charset}")) == "हाँ"


@pytest.mark.parametrize(
    "fragments",
    [
        pytest.param(
            [
                fragment("a", "", index=0, id="1"),
                fragment("b", '{"y"', index=1, id="2"),
                fragment(None, '{"x":1}', index=0),
                fragment(None, ":2}", index=1),
            ],
            id="interleaved",
        ),
        pytest.param(
            [fragment("a", '{"x"', id="1"), fragment("b", '{"y":2}', id="2"), fragment(None, ":1}", id="1")],
            id="no index",
        ),
        pytest.param(
            [fragment("a", '{"x"'), fragment(None, ":1}"), fragment("b"), fragment(None, '{"y":2}')],
            id="no index or id",
        ),
        pytest.param(
            [fragment("a", '{"x":1}', index=0, id=""), fragment("b", {"y": 2}, index=0, id="")],
            id="one index for all, and arguments as an object",
        ),
        pytest.param(
            [
                fragment("a", '{"x"', index=0, id="1"),
                fragment("a", ":1}", index=0, id="1"),
                fragment("a", "", index=0, id="1"),
                fragment("b", '{"y":2}', index=1, id="1"),
            ],
            id="names and ids repeated",
        ),
    ],
)
def test_fragments_become_whole_calls_with_ids_of_their_own(server, fragments):
    calls = [
        each for part in read(server, sse(*fragments, delta(None, "tool_calls"))) for each in part.tool_calls
    ]
    assert [(each.name, each.arguments) for each in calls] == [("a", '{"x":1}'), ("b", '{"y":2}')]
    assert len({each.id for each in calls} - {""}) == 2


def test_one_tool_may_be_called_twice_or_without_arguments(server):
    fragments = fragment("a", "{}"), fragment("a", '{"x":1}'), fragment("b", id="7")
    calls = read(server, sse(*fragments, "[DONE]"))[-1].tool_calls
    assert [each.name + each.arguments for each in calls] == ["a{}", 'a{"x":1}', "b{}"]
    assert calls[-1].id == "7"


@pytest.mark.parametrize(
    "fragments",
    [[fragment("a", index=n) for n in range(65)], [fragment("a", "x" * 60_000)] * 2, [fragment(None, "{}")]],
    ids=["too many", "too long", "no name"],
)
def test_tool_calls_are_bounded_and_named(server, fragments):
    with pytest.raises(Fault) as raised:
        read(server, sse(*fragments, "[DONE]"))
    assert raised.value.kind == Kind.PROTOCOL


@pytest.mark.parametrize("provider", LLM)
def test_every_client_sends_tools_and_takes_a_reasoning_models_settings(server, provider):
    extra = {"reasoning_effort": "none", "thinking": {"budget": None}}
    body = request(
        server,
        provider,
        tools=[BOOK, {"name": "end"}],
        temperature=None,
        max_tokens_field="max_new_tokens",
        extra_body=extra | {"max_new_tokens": 10**6},
    )
    bare = {"name": "end", "parameters": {"type": "object", "properties": {}}}
    assert body["tools"] == [{"type": "function", "function": each} for each in (BOOK, bare)]
    assert body | extra | {"max_new_tokens": 500} == body
    assert not {"temperature", "max_tokens"} & body.keys()


def test_tools_count_toward_the_prompt():
    assert "Books a cab." in Llm(tools=[BOOK]).preamble


@pytest.mark.parametrize("typed", [{"extra_body": {"n": 5}}, {"tools": [BOOK, BOOK]}])
def test_settings_that_would_upset_the_count_are_refused(typed):
    with pytest.raises(ValidationError, match=r"cannot set n|one name"):
        Llm(**typed)


@pytest.mark.parametrize(
    ("usage", "booked"),
    [
        ({"prompt_tokens": 10, "completion_tokens": 4000}, Tokens(10, 4000)),
        ({"prompt_tokens": 10, "prompt_tokens_details": {"cached_tokens": 10**30}}, Tokens(10, 0, 10)),
        ({"prompt_tokens": 10, "completion_tokens": 10**30}, Tokens(100, 500)),
        ({"prompt_tokens": 10, "total_tokens": 10**9}, Tokens(100, 500)),
        ({"prompt_tokens": -1}, Tokens(7, 3)),
        ("none", Tokens(7, 3)),
    ],
)
def test_an_absurd_count_is_booked_at_the_most_and_an_unreadable_one_at_the_estimate(server, usage, booked):
    stated = read(server, sse({"usage": usage}, "[DONE]"))[0].tokens
    assert billed_tokens(stated, Tokens(100, 500), Tokens(7, 3)) == booked


def test_a_tool_calls_unknown_keys_are_repeated_as_they_came(server):
    signed = {"extra_content": {"google": {"thought_signature": "abc"}}}
    chunks = [
        fragment("book", '{"to":', index=0, id="a", **signed),
        {
            "choices": [
                {"delta": {"tool_calls": [{"index": 1, "id": "b", "function": {"name": "pay", "seal": 7}}]}}
            ]
        },
        fragment(None, "1}", index=0, extra_content=None),
    ]
    assert read(server, sse(*chunks, "[DONE]"))[-1].repeated_calls == [
        {"id": "a", "type": "function", "function": {"name": "book", "arguments": '{"to":1}'}, **signed},
        {"id": "b", "type": "function", "function": {"name": "pay", "arguments": "{}", "seal": 7}},
    ]


@pytest.mark.parametrize(
    ("model", "effort", "sent"),
    [
        ("sarvam-105b", None, None),
        ("sarvam-105b", "none", None),
        ("gemma4", None, "none"),
        ("qwen38-27b", None, "none"),
        ("kimi-k3.1-pro", "low", "low"),
        ("glm5.3-flash", None, "none"),
        ("glm5.3", None, "left out"),
        ("glm5.3", "high", "high"),
    ],
)
def test_sarvam_is_told_not_to_reason_in_the_words_of_each_endpoint(server, model, effort, sent):
    body = request(server, "sarvam", model=model, reasoning_effort=effort)
    assert body.get("reasoning_effort", "left out") == sent


def test_one_stated_price_leaves_a_models_other_list_prices():
    prices = Pricing(llm_output_inr_per_million_tokens=7).for_model("glm5.3-flash")
    assert (prices.llm_input_inr_per_million_tokens, prices.llm_output_inr_per_million_tokens) == (13.5, 7)
