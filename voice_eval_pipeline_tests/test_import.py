"""`voice-eval import`: a two-channel call and its timed transcript become cases."""

import csv
import json
from itertools import count

import numpy as np
import pytest
import soundfile

from voice_eval_pipeline.commands.answer_drafts import draft_answers
from voice_eval_pipeline.errors import InvalidInput
from voice_eval_pipeline.suite.fixture import FIXTURE_SCHEMA
from voice_eval_pipeline.timed_transcripts import read_segments
from voice_eval_pipeline.timed_transcripts.segments import Segment

CALLER, AGENT = 0, 1
CALL = [
    (AGENT, 200, 1500, "नमस्ते"),
    (CALLER, 2000, 3000, "मेरा बिल"),
    (CALLER, 3100, 4000, "कितना है"),
    (AGENT, 4600, 8000, "पाँच सौ रुपये"),
    (CALLER, 6000, 6500, "हाँ"),
    (CALLER, 9000, 9800, "ठीक है"),
]
TURNS = [("1800", "4500", "मेरा बिल कितना है"), ("5800", "7000", "हाँ"), ("8800", "10000", "ठीक है")]


def record(path, said=CALL, mix=((1, 0), (0.15, 1)), rate=8000):
    """By default the agent is the louder, and echoes on the caller's side."""
    sides = np.random.default_rng(0).normal(0, 0.001, (10 * rate, 2))
    for side, start, end, _ in said:
        time = np.arange((end - start) * rate // 1000) / rate
        voice = np.sin(2 * np.pi * (300 + 500 * side) * time) * (1.2 + np.sin(2 * np.pi * (4 + side) * time))
        sides[start * rate // 1000 :][: len(time), side] += voice * (0.05, 0.2)[side]
    path.parent.mkdir(exist_ok=True)
    soundfile.write(path, sides @ np.array(mix), rate)


def srt(said=CALL, text="{text}"):
    cues = (
        f"{n}\n00:00:{start / 1000:06.3f} --> 00:00:{end / 1000:06.3f}\n".replace(".", ",")
        + text.format(text=words, who=("Customer", "Agent")[side])
        for n, (side, start, end, words) in enumerate(said, 1)
    )
    return "\n\n".join(cues)


def segments(make):
    return [make(side, start / 1000, end / 1000, text) for side, start, end, text in CALL]


TRANSCRIPTS = {
    "call.srt": srt(text="<i>{text}</i>").replace("\n", "\r\n"),
    "call.hi.srt": srt(text="{who}: {text} [noise]"),
    "call.vtt": "WEBVTT\n\nNOTE by hand\n\n"
    + srt(text="<v {who}>{text}</v>\n\nNOTE checked").replace(",", "."),
    "call.wav.json": {"segments": segments(lambda _, a, b, text: {"start": a, "end": b, "text": f" {text}"})},
    "call.json": segments(lambda side, a, b, text: {"start": a, "end": b, "text": text, "channel": side + 1}),
    "call.JSON": {"chunks": segments(lambda _, a, b, text: {"timestamp": [a, b], "text": text})},
}


@pytest.fixture
def imported(project):
    def run(*flags, transcript=None, name="call.srt", calls=("call.wav",)):
        for call in calls:
            if not (project.folder / call).exists():
                record(project.folder / call)
            text = transcript or srt()
            (project.folder / call).with_name(name).write_text(
                text if isinstance(text, str) else json.dumps(text), "utf-8"
            )
        out = project.suites / "cases.csv"
        done = project.cli("import", *(project.folder / call for call in calls), "--out", out, *flags)
        rows = list(csv.DictReader(out.read_text("utf-8-sig").splitlines())) if done.returncode == 0 else None
        return rows, done.stderr

    return run


def turns(rows):
    return [(row["start_ms"], row["end_ms"], row["reference"]) for row in rows]


@pytest.mark.parametrize("name", TRANSCRIPTS)
def test_only_what_was_said_on_the_channel_is_kept(imported, name):
    rows, said = imported("--channel", 0, "--language", "hindi", transcript=TRANSCRIPTS[name], name=name)
    assert turns(rows) == TURNS
    assert list(rows[0].values()) == ["call-001", "../call.wav", "0", "1800", "4500", "hi-IN", TURNS[0][2]]
    assert "passed over 2 segments" in said


def words(make, said=CALL):
    """Each segment's words, which share its time equally."""
    for side, start, end, text in said:
        each = (end - start) // len(text.split())
        for number, word in enumerate(text.split(), 1):
            last = end if number == len(text.split()) else start + number * each
            yield make(side, (start + (number - 1) * each) / 1000, last / 1000, word)


def aws_word(side, start, end, word):
    return {"start_time": str(start), "end_time": str(end), "alternatives": [{"content": word}]}


def deepgram(*channels):
    def word(side, start, end, text):
        return {"word": "unpunctuated", "punctuated_word": text, "start": start, "end": end}

    listed = [{"alternatives": [{"words": list(words(word, said))}]} for said in channels]
    return {"results": {"channels": listed, "utterances": None}}


def assemblyai(side, start, end, text):
    return {"text": text, "start": round(start * 1000), "end": round(end * 1000), "speaker": "AB"[side]}


def whisper_cpp(side, start, end, text):
    return {"offsets": {"from": round(start * 1000), "to": round(end * 1000)}, "text": f" {text}"}


SIDES = [[each for each in CALL if each[0] == side] for side in (CALLER, AGENT)]
RECOGNISERS = {
    "aws": {
        "results": {
            "audio_segments": segments(
                lambda side, a, b, text: {"start_time": str(a), "end_time": str(b), "transcript": text}
            )
        }
    },
    "aws's words by channel": {
        "results": {
            "channel_labels": {
                "channels": [
                    {"channel_label": f"ch_{side}", "items": list(words(aws_word, said))}
                    for side, said in enumerate(SIDES)
                ]
            }
        }
    },
    "sarvam without speakers": {
        "diarized_transcript": None,
        "timestamps": {
            "words": [text for *_, text in CALL],
            "start_time_seconds": [start / 1000 for _, start, _, _ in CALL],
            "end_time_seconds": [end / 1000 for _, _, end, _ in CALL],
        },
    },
    "sarvam with speakers": {
        "diarized_transcript": {
            "entries": segments(
                lambda side, a, b, text: {
                    "transcript": text,
                    "start_time_seconds": a,
                    "end_time_seconds": b,
                    "speaker_id": str(side),
                }
            )
        }
    },
    "whisper.cpp": {"transcription": segments(whisper_cpp)},
    "deepgram's words by channel": deepgram(*SIDES),
    "deepgram's utterances, mixed down": {
        "results": {
            "utterances": segments(
                lambda _, a, b, text: {"start": a, "end": b, "transcript": text, "channel": 0}
            )
        }
    },
    "assemblyai": {"utterances": segments(assemblyai)},
    "assemblyai's words": {"utterances": None, "words": list(words(assemblyai))},
    "hugging face, left open": {
        "chunks": segments(lambda _, a, b, text: {"timestamp": [a, b if a < 9 else None], "text": text})
    },
}


@pytest.mark.parametrize("tool", RECOGNISERS)
def test_each_recognisers_json_gives_the_same_turns(imported, tool):
    rows, said = imported("--channel", 0, transcript=RECOGNISERS[tool], name="call.json")
    assert turns(rows) == TURNS
    assert "Warning" not in said


def test_words_of_both_sides_without_a_pause_or_a_label_are_told_apart_by_sound(imported, project):
    said = [(CALLER, 1000, 3000, "मेरा बिल कितना है"), (AGENT, 3100, 5000, "पाँच सौ रुपये")]
    record(project.folder / "call.wav", said)
    rows, _ = imported("--channel", 0, transcript=deepgram(said), name="call.json")
    assert turns(rows) == [("800", "3500", "मेरा बिल कितना है")]


def test_an_unlabelled_word_said_while_both_sides_speak_is_given_to_neither(imported):
    rows, said = imported("--channel", 0, transcript=deepgram(CALL), name="call.json")
    assert turns(rows) == [TURNS[0], TURNS[2]]
    assert "is left out: it is not clearly on one channel" in said


def test_a_label_given_only_when_the_speaker_changes_selects_the_cues_after_it(imported, project):
    said = [each for each in CALL if each[3] != "हाँ"]
    record(project.folder / "call.wav", said, mix=((1,), (1,)))
    labelled = [
        (side, start, end, text if start == 3100 else f"[speaker {side}]\n{text}")
        for side, start, end, text in said
    ]
    rows, _ = imported("--speaker", "SPEAKER_0", transcript=srt(labelled))
    assert [row["reference"] for row in rows] == ["मेरा बिल कितना है", "ठीक है"]


@pytest.mark.parametrize("flags", [(), ("--speaker", "customer")])
def test_a_cue_without_times_is_reported_and_joins_no_turn(imported, flags):
    transcript = srt(text="{who}: {text}").replace("00:00:04,600 --> 00:00:08,000\n", "")
    rows, said = imported("--channel", 0, *flags, transcript=transcript)
    assert rows[0]["reference"] == "मेरा बिल कितना है"
    assert "call.srt line 13 is left out: it has no times" in said


def test_only_its_owner_can_read_the_table(imported, project):
    (table := project.suites / "cases.csv").touch(0o644)
    imported("--channel", 0)
    assert table.stat().st_mode & 0o777 == 0o600


def test_a_folders_files_may_all_be_named(imported, project):
    assert (
        turns(imported("--channel", 0, project.folder / "call.srt", project.folder / "call.wav")[0]) == TURNS
    )


def test_the_other_channel_at_another_rate(imported, project):
    record(project.folder / "call.wav", rate=44_100)
    assert [row["reference"] for row in imported("--channel", 1)[0]] == ["नमस्ते", "पाँच सौ रुपये"]


def test_each_call_as_one_conversation(imported):
    rows, _ = imported("--channel", 0, "--conversations", calls=["may/call.wav", "june/call.wav"])
    assert [(row["id"], row["turn"]) for row in rows] == [
        (f"{m}-call", n) for m in ("may", "june") for n in "123"
    ]


@pytest.mark.parametrize("mix", [((1,), (1,)), ((1, 1), (1, 1))], ids=["mono", "the same on both"])
def test_where_the_sides_are_mixed_a_label_tells_them_apart(imported, project, mix):
    record(project.folder / "call.wav", mix=mix)
    labelled = srt(text="{who}: {text}")
    assert "--speaker" in imported("--channel", 0, transcript=labelled)[1]
    rows, _ = imported("--channel", 0, "--speaker", "customer", "--force", transcript=labelled)
    assert rows[0]["reference"] == "मेरा बिल कितना है"
    assert "पाँच सौ रुपये" not in [row["reference"] for row in rows]


@pytest.mark.parametrize(
    ("extra", "why"),
    [
        ((CALLER, 8200, 8700, "secret"), "is not clearly on one channel"),
        ((CALLER, 9000, 9800, "secret [inaudible]"), "holds words that were not made out"),
        ((CALLER, 9000, 9800, "- secret\n- yes"), "holds two speakers"),
    ],
)
def test_a_segment_that_would_be_a_wrong_reference_is_left_out_by_line(imported, extra, why):
    rows, said = imported("--channel", 0, transcript=srt([*CALL[:5], extra]))
    assert turns(rows) == TURNS[:2]
    assert f"call.srt line 22 is left out: it {why}" in said and "secret" not in said


def test_a_table_that_was_edited_is_not_replaced_unasked(imported, project):
    assert imported("--channel", 0)[0] == imported("--channel", 0)[0]
    (project.suites / "cases.csv").write_text("mine")
    assert "--force" in imported("--channel", 0)[1]
    assert (project.suites / "cases.csv").read_text() == "mine"


@pytest.mark.parametrize(
    ("flags", "given", "message"),
    [
        ((), {}, "--channel must say"),
        (("--channel", 2), {}, "the caller's: 0 or 1"),
        (("--channel", 0, "--language", "hindy"), {}, "did you mean hi-IN"),
        (("--channel", 0), {"name": "other.srt"}, "has no transcript"),
        (
            ("--channel", 0),
            {"name": "call.json", "transcript": [{"start": 2000, "end": 3000, "text": "a"}]},
            "start_ms",
        ),
    ],
)
def test_refusals(imported, project, flags, given, message):
    assert message in imported(*flags, **given)[1]
    assert not (project.suites / "cases.csv").exists()


def test_words_that_look_like_syntax_are_kept(tmp_path):
    cues = ["500", "समय: 10:30 &amp; a < b", "-5 degrees"]
    (path := tmp_path / "a.srt").write_text(
        srt([(0, n, n + 1, text) for n, text in enumerate(cues)]), "utf-8"
    )
    assert [segment.text for segment in read_segments(path)] == ["500", "समय: 10:30 & a < b", "-5 degrees"]


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.srt", "secret", "has no line of times"),
        ("a.srt", "1\n00:00:01,000 -> 00:00:02,000\nsecret", "line 2: write its times as"),
        ("a.srt", "1\n00:00:03,000 --> 00:00:02,000\nsecret", "line 2: ends before it starts"),
        ("a.json", '{"text": "secret"}', "has no list of segments"),
        ("a.json", '[{"start": NaN, "end": 1, "text": "secret"}]', "segment 1: needs start and end"),
        ("a.json", '[{"start": 1, "text": "secret"}]', "segment 1: needs start and end"),
        ("a.json", '[{"words": "secret"}]', "segment 1: needs start and end"),
        ("a.json", '{"timestamps": {"words": ["secret"], "end_time_seconds": [1, 2]}}', "differ in length"),
        ("a.json", '[\n{"secret"', "line 2: is not valid JSON"),
    ],
)
def test_a_damaged_transcript_is_named_without_its_words(tmp_path, name, content, message):
    (tmp_path / name).write_text(content)
    with pytest.raises(InvalidInput, match=message) as refusal:
        read_segments(tmp_path / name)
    assert "secret" not in "".join(refusal.value.problems)


def test_a_suite_plans_the_imported_turns_and_names_a_column_that_it_does_not_read(imported, project):
    imported("--channel", 0, "--conversations")
    header, *rows = (project.suites / "cases.csv").read_text("utf-8").splitlines()
    (project.suites / "cases.csv").write_text(
        "\n".join([f"{header},judge", *(f"{r},QA" for r in rows)]), "utf-8"
    )
    (project.suites / "calls.yaml").write_text("cases: cases.csv\npipeline: {llm: null, tts: null}")
    done = project.cli("plan", project.suites / "calls.yaml")
    assert json.loads(done.stdout)["projected_cost"]["audio_seconds"] == pytest.approx(2.7 + 1.2 + 1.2)
    assert "Warning: cases.csv: the column judge is not read: the suite has no judge" in done.stderr


@pytest.mark.parametrize(
    ("typed", "written"), [("hinglish", "hinglish"), ("ta-Latn", "ta-Latn"), ("ta", "ta-IN")]
)
def test_a_language_of_either_script_is_written_as_it_was_named(imported, typed, written):
    rows, _ = imported("--channel", 0, "--language", typed)
    assert {row["language"] for row in rows} == {written}


REMINDER = [
    (CALLER, 200, 700, "Hello"),
    (AGENT, 1300, 2200, "When is your birthday? I must check."),
    (CALLER, 2800, 3600, "The twelfth of March"),
    (AGENT, 4200, 6600, "You owe 4,500. When will you pay the instalment?"),
    (CALLER, 4800, 5200, "Yes"),
    (CALLER, 7200, 8000, "On Monday"),
    (AGENT, 8600, 9600, "We will send a reminder."),
]


def test_drafted_answers_hold_a_call_whose_questions_come_in_another_order(imported, project):
    record(project.folder / "call.wav", REMINDER)
    rows, said = imported("--channel", 0, "--language", "english", "--answers", transcript=srt(REMINDER))
    assert [(row["turn"], row["when"], row["reference"]) for row in rows] == [
        ("1", "", "Hello"),
        ("", "birthday", "The twelfth of March"),
        ("", "instalment", "On Monday"),
    ]
    assert all(words in " ".join(said.split()) for words in ("review them", "while the agent spoke on"))

    replies = [
        {"reply": [{"at_ms": 400, "for_ms": 1800}], "text": REMINDER[n][3], "hangs_up": n == 6}
        for n in (3, 1, 6)
    ]
    fixture = {
        "schema_version": FIXTURE_SCHEMA,
        "cases": {"call": {"turns": [{"agent": r} for r in replies]}},
    }
    (project.suites / "events.json").write_text(json.dumps(fixture))
    agent = {"protocol": "exotel", "url": "ws://127.0.0.1:9", "price": "free", "stt": {}}
    (suite := project.suites / "support.yaml").write_text(json.dumps({"agent": agent, "cases": "cases.csv"}))
    _, report = project.run(suite, "--mock-events", project.suites / "events.json")
    assert [row["answer"] for row in report["results"]] == [None, "answer-2", "answer-1"]
    assert report["conversations"][0]["failed"] == []


def test_answers_need_the_agents_words(imported):
    rows, said = imported("--channel", 0, "--answers", transcript=srt([c for c in CALL if c[0] == CALLER]))
    assert rows is None and "no turn of the caller's answers the agent" in " ".join(said.split())


def drafted(*said, language="en-IN"):
    """From the agent's and the caller's words in turn. A tuple is several turns with pauses between."""
    sides, at = ([], []), count(0, 2000)
    for number, each in enumerate(said):
        for text in each if isinstance(each, tuple) else (each,):
            sides[number % 2].append(Segment("", start := next(at), start + 1000, text))
    draft = draft_answers(sides[1], sides[0], language)
    return [(answer.when, answer.turn.text) for answer in draft.answers], [why for _, why in draft.left_out]


def test_a_drafted_phrase_tells_its_question_from_the_others():
    asked = ("कृपया अपनी जन्म तिथि बताइए।", "बारह मार्च", "कृपया अपनी किस्त की तारीख बताइए।", ("कल", "शाम को"))
    assert drafted(*asked, language="hi-IN") == (
        [("तिथि बताइए", "बारह मार्च"), ("तारीख बताइए", "कल शाम को")],
        [],
    )


def test_a_question_that_another_holds_is_tried_last_and_a_repeated_one_is_left_out():
    answers, left_out = drafted(
        "Your pincode?", "a", "Your pincode, louder?", "b", "Your pincode?", "c", "4821", "d"
    )
    assert answers == [("louder", "b"), ("Your pincode", "a")]
    assert left_out == ["replies to words that another answer fits", "follows no words of the agent's"]
