import json

import pytest

from voice_eval_pipeline.errors import InvalidInput
from voice_eval_pipeline.records.turn import TurnKey
from voice_eval_pipeline.suite.fixture import FIXTURE_SCHEMA, load_fixture


def says(words, **more):
    return {"stt": [{"at_ms": 1, "type": "data", "transcript": words} | more]}


@pytest.fixture
def read(tmp_path):
    def read_saved(cases, encoding="utf-8", **more):
        path = tmp_path / "events.json"
        document = {"schema_version": FIXTURE_SCHEMA, "cases": cases} | more
        path.write_text(json.dumps(document, ensure_ascii=False), encoding)
        return load_fixture(path, ["a"])

    return read_saved


def heard(fixture, variant="v", condition="clean", repetition=1):
    key = TurnKey(variant=variant, condition=condition, case_id="a", repetition=repetition)
    return fixture.entry(key).transcript


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_any_unicode_encoding(read, encoding):
    assert heard(read({"a": says("हाँ")}, encoding)) == "हाँ"


def test_a_list_of_entries_varies_the_repetitions_and_starts_again(read):
    fixture = read({"a": [says("one"), says("two")]})
    assert [heard(fixture, repetition=n) for n in (1, 2, 3)] == ["one", "two", "one"]


def test_the_last_override_that_fits_wins(read):
    overrides = [
        {"condition": "phone", "cases": {"a": says("phone")}},
        {"variant": "w", "condition": "phone", "cases": {"a": says("both")}},
        {"cases": {}},
    ]
    fixture = read({"a": says("plain")}, overrides=overrides)
    turns = [("w", "clean"), ("v", "phone"), ("w", "phone")]
    assert [heard(fixture, *turn) for turn in turns] == ["plain", "phone", "both"]


def test_text_that_only_an_override_lacks_is_noticed(read):
    assert not read({"a": says("x")}).lacks_text
    assert read({"a": says("x")}, overrides=[{"cases": {"a": says("", redacted=True)}}]).lacks_text


def test_whole_numbers_may_be_written_with_a_point(read):
    assert (
        read({"a": {"tts": {"chunks": [{"at_ms": 1, "bytes": 9600.0}]}}}).cases["a"].tts.chunks[0].bytes
        == 9600
    )


def test_every_faulty_entry_is_named(read):
    with pytest.raises(InvalidInput) as refusal:
        read({"a": says("x", at_ms=-1), "b": says("x")}, overrides=[{"cases": {"b": []}}])
    assert [problem.partition(":")[0] for problem in refusal.value.problems] == [
        "cases.a",
        "overrides[0].cases.b",
    ]


@pytest.mark.parametrize(
    ("cases", "more", "cause"),
    [
        ({}, {}, "has no entry for a"),
        ([], {}, f"is not a {FIXTURE_SCHEMA} fixture"),
        ({"a": {}}, {"schema_version": "v2"}, f"must be {FIXTURE_SCHEMA}"),
        ({"a": {"connection_ms": "nan"}}, {}, "cases.a"),
    ],
)
def test_a_refusal_names_its_cause(read, cases, more, cause):
    with pytest.raises(InvalidInput, match=cause):
        read(cases, **more)
