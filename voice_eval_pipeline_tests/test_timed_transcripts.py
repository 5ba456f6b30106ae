"""Transcripts as tools and people write them give each spoken word once, and nothing else."""

import json

import pytest

from voice_eval_pipeline.timed_transcripts import read_segments


@pytest.fixture
def read(tmp_path):
    def read_saved(content, name="a.srt"):
        (tmp_path / name).write_bytes((content if isinstance(content, str) else json.dumps(content)).encode())
        return read_segments(tmp_path / name)

    return read_saved


def srt(*texts, seconds=1.0, pause=0.0):
    starts = [number * (seconds + pause) for number in range(len(texts))]
    return "\n".join(
        f"{number}\n00:00:{start:06.3f} --> 00:00:{start + seconds:06.3f}\n{text}\n"
        for number, (start, text) in enumerate(zip(starts, texts, strict=True), 1)
    )


def spoken(segments):
    assert [each.flaw for each in segments if each.flaw] == []
    return " ".join(each.text for each in segments)


@pytest.mark.parametrize(
    "cues",
    [
        ["<u>a</u> b c d", "a <u>b</u> c d", "a b c d", "a b <u>c</u> d", "a b c <u>d</u>"],
        ["a b", "<u>a</u> b", "a <u>b</u>", "<u>c</u> d", "c <u>d</u>"],
        ['<font color="#0f0">a</font> b c d', '<font color="#0f0">a b c</font> d'],
        ["[SPEAKER_00]: <u>a</u> b\nc d", "[SPEAKER_00]: a b\nc <u>d</u>"],
        ["a", "a b", "a b, c", "a b c d"],
        ["a b", "a b\nc", "c\nd"],
        ["a", "a\nb", "a\nb\nc", "b\nc\nd"],
        ["a b c", "a b c\nd"],
        ["a b", "a b c", "b c d"],
        ["Agent: a", "Agent: a\nb", "b\nCaller: c", "Caller: c\nd"],
        [">> a b", ">> a b\n>> c", ">> c\nd"],
    ],
)
def test_words_that_are_shown_again_are_read_once(read, cues):
    segments = read(srt(*cues))
    assert spoken(segments) == "a b c d"
    assert (segments[0].start_ms, segments[-1].end_ms) == (0, 1000 * len(cues))


def test_a_line_that_scrolls_up_after_a_pause_is_read_once(read):
    assert [each.text for each in read(srt("a b", "a b\nc d", "c d\ne", pause=2))] == ["a b", "c d", "e"]


def test_a_line_that_is_redrawn_faster_than_speech_is_read_once(read):
    assert spoken(read(srt(*["a b c d"] * 4, seconds=0.4))) == "a b c d"


def test_youtubes_automatic_captions(read):
    captions = (
        "WEBVTT\nKind: captions\nLanguage: hi\n\n"
        "00:00:01.000 --> 00:00:01.990 align:start position:0%\n \nमेरा<00:00:01.400><c> बिल</c>\n\n"
        "00:00:01.990 --> 00:00:02.000 align:start position:0%\nमेरा बिल\n \n\n"
        "00:00:02.000 --> 00:00:02.990 align:start position:0%\nमेरा बिल\nहाँ\n\n"
        "00:00:02.990 --> 00:00:03.000 align:start position:0%\nहाँ\n \n\n"
        "00:00:03.000 --> 00:00:04.000 align:start position:0%\nहाँ\nहाँ\n"
    )
    assert [(each.start_ms, each.end_ms, each.text) for each in read(captions, "a.vtt")] == [
        (1000, 2000, "मेरा बिल"),
        (2000, 3000, "हाँ"),
        (3000, 4000, "हाँ"),
    ]


@pytest.mark.parametrize(
    ("cues", "pause", "said"),
    [
        (["हाँ", "हाँ", "हाँ"], 0, "हाँ हाँ हाँ"),
        (["ठीक है", "ठीक है"], 0, "ठीक है ठीक है"),
        (["हाँ", "हाँ जी बोलिए"], 0, "हाँ हाँ जी बोलिए"),
        (["नौ आठ सात", "आठ सात दो"], 0, "नौ आठ सात आठ सात दो"),
        (["a b c", "a b c"], 2, "a b c a b c"),
        (["<i>a b</i>", "<i>a b</i>"], 0, "a b a b"),
        (["<u>a</u> b", "a <u>b</u>"] * 2, 0, "a b a b"),
        (["Agent: a b", "Caller: a b\nc"], 0, "a b a b c"),
        (["a b", "a b\nc", "d", "e", "f"], 0, "a b a b c d e f"),
    ],
)
def test_words_that_were_said_again_are_kept(read, cues, pause, said):
    assert spoken(read(srt(*cues, pause=pause))) == said


@pytest.mark.parametrize("only_at_changes", [False, True])
@pytest.mark.parametrize(
    ("form", "one", "other"),
    [
        ("({}) ", "speaker 0", "speaker 1"),
        ("{}|", "SPEAKER_00", "SPEAKER_01"),
        ("{} ", "SPEAKER_00", "SPEAKER_01"),
        ("[{}]: ", "SPEAKER_00", "SPEAKER_01"),
        ("[{}]\n", "speaker 0", "speaker 1"),
        ("{}\n", "Speaker A", "Speaker B"),
        ("{} - ", "Speaker 1", "Speaker 2"),
        ("{}: ", "+91 98765 43210", "Priya Sharma"),
        ("{}: ", "9876543210", "+1 (415) 555-0100"),
        ("{}: ", "Ravi", "Priya"),
        ("({}) ", "Ravi", "Priya"),
        ("{}| ", "Ravi", "Priya"),
        ("{}:\n", "राहुल", "प्रिया"),
        (">> {}: ", "RAVI", "PRIYA"),
        ("{} (00:01): ", "Ravi", "Priya"),
        ("<v {}>", "Ravi", "Priya"),
    ],
)
def test_a_label_names_the_speaker_and_is_no_part_of_the_words(read, form, one, other, only_at_changes):
    speakers = [one, one, one, other, other, one]
    cues = [
        ("" if only_at_changes and n in (1, 2, 4) else form.format(name)) + f"शब्द {n}"
        for n, name in enumerate(speakers)
    ]
    assert [(each.speaker, each.text, each.flaw) for each in read(srt(*cues))] == [
        (name, f"शब्द {n}", None) for n, name in enumerate(speakers)
    ]


@pytest.mark.parametrize(
    "words",
    [
        "मेरा नंबर है: नौ आठ",
        "छ: सौ रुपये",
        "ठीक है| धन्यवाद",
        "9876543210|",
        "at 10:30",
        "speakers",
        "(022) 2345 6789",
    ],
)
def test_words_in_the_form_of_a_label_are_kept(read, words):
    assert spoken(read(srt(words, "जी", words, pause=1))) == f"{words} जी {words}"
    assert spoken(read(srt("Ravi: a", words, "Priya: b", words, pause=1))) == f"a {words} b {words}"


@pytest.mark.parametrize(
    ("cues", "flaw"),
    [
        (["Agent: a", "b\nCaller: c"], "holds two speakers"),
        (["Ravi: a", "Priya: b Ravi: c"], "holds two speakers"),
        (["a", "b (speaker 1) c"], "holds two speakers"),
        (["a", "b [SPEAKER_TURN] c"], "holds two speakers"),
        (["a", "b\n>> c"], "holds two speakers"),
        (["Agent: a", "b", "Caller: c", "d", "Note: e"], "may be a speaker's name"),
    ],
)
def test_a_cue_that_is_not_surely_one_persons_words_has_a_flaw(read, cues, flaw):
    *sound, last = read(srt(*cues))
    assert flaw in last.flaw and not any(each.flaw for each in sound)


def test_no_label_means_an_unknown_speaker_where_every_known_one_has_a_label(read):
    cues = ["Agent: a", "Agent: b", "c", "(speaker ?) d"]
    assert [each.speaker for each in read(srt(*cues))] == ["Agent", "Agent", None, None]


ONE, TWO = "00:00:01,000 --> 00:00:02,000", "00:00:05,000 --> 00:00:06,000"


@pytest.mark.parametrize(
    ("content", "line"),
    [
        (f"1\n{ONE}\na\n\n2\nlost\n\n3\n{TWO}\nb", 5),
        (f"1\n{ONE}\na\n2\nlost\n3\n{TWO}\nb", 4),
        (f"1\nlost\n\n2\n{ONE}\na\n\n3\n{TWO}\nb", 1),
        (f"1\n{ONE}\na\n\n2\n{TWO}\nb\n\n3\nlost\n", 9),
        (f"WEBVTT\n\n{ONE}\na\n\nlost\n\nNOTE x\n\nname\n{TWO}\nb", 6),
    ],
)
def test_a_cue_without_times_stands_alone(read, content, line):
    segments = read(content)
    assert [each.text for each in segments if not each.flaw] == ["a", "b"]
    assert [(each.place, each.flaw) for each in segments if each.flaw] == [(f"line {line}", "has no times")]


@pytest.mark.parametrize("ending", ["\n", "\r\n", "\r\r\n", "\n\n"])
def test_numbers_and_blank_lines_within_a_cue_are_its_text(read, ending):
    content = f"1\n{ONE}\n500\nरुपये\n\n2\n{TWO}\nहाँ\n\nजी\n".replace("\n", ending)
    assert spoken(read(content)) == "500 रुपये हाँ जी"


def test_aws_words_take_their_punctuation_and_their_speakers(read):
    def item(content, start=None):
        times = {} if start is None else {"start_time": f"{start}.0", "end_time": f"{start}.5"}
        return {"alternatives": [{"content": content}], **times}

    turns = [{"start_time": "1.0", "speaker_label": "spk_0"}, {"start_time": "3.0", "speaker_label": "spk_1"}]
    results = {"items": [item("a", 1), item("?"), item("b", 3)], "speaker_labels": {"segments": turns}}
    segments = read({"results": results}, "a.json")
    assert [(each.speaker, each.text) for each in segments] == [("spk_0", "a?"), ("spk_1", "b")]


def test_whisper_cpps_tokens_are_joined_into_words(read):
    tokens = [
        {"offsets": {"from": 100 * n, "to": 100 * n + 100}, "text": text}
        for n, text in enumerate(["", " मे", "र", "ा", " बिल"])
    ]
    segments = read({"transcription": tokens}, "a.json")
    assert [(each.start_ms, each.end_ms, each.text) for each in segments] == [
        (100, 400, "मेरा"),
        (400, 500, "बिल"),
    ]


@pytest.mark.parametrize(
    ("key", "item"),
    [
        ("chunks", lambda at, text: {"timestamp": [at, at + 0.4], "text": text}),
        ("words", lambda at, text: {"start": at, "end": at + 0.4, "word": text}),
    ],
)
def test_a_value_that_whisper_split_at_its_marks_is_one_word(read, key, item):
    pieces = [" EMI", " 4", ",500", ".50", " at", " 10", ":30", " -5", " 2", "-3", "%", "ok"]
    segments = read({key: [item(at / 2, text) for at, text in enumerate(pieces)]}, "a.json")
    assert spoken(segments) == "EMI 4,500.50 at 10:30 -5 2-3% ok"


@pytest.mark.parametrize(("start", "end"), [(1, 3), (1000, 3000), ("1000", "3000")])
def test_utterances_in_whole_seconds_are_told_from_assemblyais_milliseconds(read, start, end):
    [segment] = read({"utterances": [{"start": start, "end": end, "text": "ठीक है"}]}, "a.json")
    assert (segment.start_ms, segment.end_ms) == (1000, 3000)
