import json

import openpyxl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from voice_eval_pipeline.errors import InvalidInput
from voice_eval_pipeline.tables.grid import column_key

ROW = {"id": "007", "audio": "a.wav", "reference": "NA", "language": "hindi", "entities": "22,000|पुणे"}
LISTED = "cases: [{id: 007, audio: a.wav, reference: NA, language: hi, entities: ['22,000', पुणे]}]"


@pytest.fixture
def table(tmp_path):
    def saved(text):
        (tmp_path / "cases.csv").write_text(text, "utf-8")
        return "cases: cases.csv"

    return saved


def test_each_kind_of_table_gives_the_cases_of_the_list(load, table, tmp_path):
    table(f"Calls in May\n\n{';'.join(ROW).title()};Notes\n{';'.join(ROW.values())};mine\n")
    (tmp_path / "cases.jsonl").write_text(json.dumps(ROW | {"entities": ["22,000", "पुणे"]}))
    book = openpyxl.Workbook()
    book.active.append(list(ROW))
    book.active.append(list(ROW.values()))
    book.save(tmp_path / "cases.xlsx")
    for kind in ("csv", "jsonl", "xlsx"):
        assert load(f"cases: cases.{kind}").suite == load(LISTED).suite


def test_audio_is_relative_to_the_table_with_either_slash(load, tmp_path):
    (tmp_path / "may").mkdir()
    (tmp_path / "may/cases.csv").write_text("id,audio,reference\na,clips\\a.wav,x\n")
    file = load("cases: may\\cases.csv")
    assert file.resolve(file.suite.cases[0].audio) == tmp_path / "may/clips/a.wav"


def test_lists_in_cells_and_blank_cells(load, table):
    entities = '[{"value": 1.50, "aliases": [7]}]'
    text = f"id\taudio\treference\tlanguage\ttags\tentities\na\ta.wav\t\t\tx, y\t{entities}"
    (case,) = load(f"pipeline: {{stt: {{language: ta}}}}\n{table(text)}").suite.cases
    assert (case.reference, case.language, case.tags) == ("", "ta-IN", ("x", "y"))
    assert case.entities[0].spellings == ("1.50", "7")


@pytest.mark.parametrize(
    ("column", "meant"),
    [
        ("Tag", "tags"),
        ("entity", "entities"),
        ("lang", "language"),
        ("Language Code", "language"),
        ("never_say", "never_says"),
    ],
)
def test_a_column_that_is_nearly_a_key_is_not_taken_for_notes(problems, table, column, meant):
    found = problems(table(f"id,audio,reference,{column}\na,a.wav,x,hi\n"))
    assert found == [f"column {column}: unknown; did you mean {meant}?"]


@pytest.mark.parametrize("cell", ["['a']", '{"value": "a"}'])
def test_a_cell_that_is_not_quite_a_list_is_not_taken_for_one_entity(problems, table, cell):
    found = problems(table(f"id\taudio\treference\tentities\na\ta.wav\tx\t{cell}\n"))
    assert found == ['cases.csv line 2 (a) entities: must be a list, such as ["a", "b"]']


def test_problems_name_the_tables_lines(problems, table):
    assert problems(table("id,audio,reference\na,a.wav,x\n\na,,x\n")) == [
        "cases.csv line 4 (a) audio: is empty; fill it in",
        "cases.csv line 4 (a): duplicate id, first used by cases.csv line 2 (a); give each case its own",
    ]


@pytest.mark.parametrize("name", ["gone.csv", r'"a\0.csv"'])
def test_a_missing_table(problems, name):
    assert problems(f"cases: {name}") == ["does not exist"]


TOOLS = "pipeline: {llm: {tools: [{name: due}]}}\noutput: {include_transcripts: true}\n"
TOOLS += "judge: {model: m, base_url: 'http://127.0.0.1:1'}\n"


def test_rows_that_share_an_id_are_one_conversation(load, table):
    text = (
        "id\tturn\taudio\tchannel\tstart_ms\tend_ms\treference\ttext\tlanguage\thistory\t"
        "says\tnever_says\ttool\tno_tool\tjudge\ttool_results\n"
        'a\t10\t\t\t\t\t\tकितना?\t\t\t4,500|कल\tOTP\t{"name": "due", "arguments": {"n": 7}}'
        '\t\t\t{"due": 4500}\n'
        "b\t\t\t\t\t\t\thello\t\t\t\t\tdue\t\t\t\n"
        'a\t2\tc.wav\t1\t0\t900\tहाँ\t\thi\t[{"role": "user", "content": "x"}]'
        "\t\t\t\tTRUE\tIs kind; short.\t\n"
    )
    listed = """cases:
      - id: a
        language: hi
        history: [{role: user, content: x}]
        turns:
          - {audio: c.wav, channel: 1, start_ms: 0, end_ms: 900, reference: हाँ,
             expect: {no_tool: true, judge: Is kind; short.}}
          - text: कितना?
            tool_results: {due: 4500}
            expect: {says: ["4,500", कल], never_says: OTP, tool: {name: due, arguments: {n: 7}}}
      - {id: b, text: hello, expect: {tool: due}}"""
    file = load(TOOLS + table(text))
    assert (file.suite, file.warnings) == (load(TOOLS + listed).suite, ())


@pytest.mark.parametrize(
    ("rows", "problem"),
    [
        ("a,1,x,,\na,1,y,,", "line 3, turn: another row of this id is turn 1"),
        ("a,1,x,,\na,two,y,,", "line 3, turn: must be a whole number"),
        ("a,1,x,hi,\na,2,y,ta,", "line 3, language: differs from an earlier turn's"),
        ("a,1,x,,[{role: secret}]", "line 2, history: is not valid JSON"),
        ("a,2,,,\na,1,x,,", "cases.csv line 2 (a): needs exactly one of audio, text, dtmf"),
        ("a,1,x,,\na,,y,,", "cases.csv line 3 (a): duplicate id"),
    ],
)
def test_a_conversations_problems_name_their_row(problems, table, rows, problem):
    [found] = problems(table(f"id,turn,text,language,history\n{rows}\n"))
    assert found.startswith(problem)


@pytest.mark.parametrize(
    ("column", "note"),
    [
        *(("channel", "whatsapp"), ("judge", "QA team"), ("tool", "Audacity"), ("no_tool", "yes")),
        *(("history", "[old] called twice"), ("hangs_up", "yes"), ("text", "bill"), ("dtmf", "1")),
        *(("tool_results", "fine"), ("start", "0.5"), ("Start Time", "10:02"), ("hang_up", "yes")),
    ],
)
def test_notes_under_a_keys_name_stay_notes_and_are_named(load, table, column, note):
    file = load(table(f"id,audio,reference,turn,{column}\na,a.wav,hello,3,{note}\n"))
    assert file.suite == load("").suite
    [warning] = file.warnings
    assert warning.startswith(f"cases.csv: the column {column_key(column)} is not read")
    assert load(f"cases: {{table: cases.csv, columns: {{{column_key(column)}: null}}}}").warnings == ()


def test_a_suite_names_other_columns(load, problems, table):
    table("Call,File,Said,From,To,says\na,c.wav,hello,1.1,2.2,my note\n")
    names = "id: call, audio: file, reference: said, start_seconds: from, end_seconds: to, says: null"
    listed = "cases: [{id: a, audio: c.wav, reference: hello, start_ms: 1100, end_ms: 2200}]"
    assert load(f"cases: {{table: cases.csv, columns: {{{names}}}}}").suite == load(listed).suite
    assert (
        "has no column topic"
        in problems(f"cases: {{table: cases.csv, columns: {{{names}, tags: topic}}}}")[0]
    )
    assert "said is no key of a case" in problems("cases: {table: cases.csv, columns: {said: reference}}")[0]
    assert problems("cases: {tabel: cases.csv}")[1] == "cases.tabel: unknown key; did you mean table?"


def test_times_that_would_be_dropped_from_turns_of_one_call_are_refused(problems, table):
    [found] = problems(table("id,audio,reference,offset\na,c.wav,x,0\nb,c.wav,y,4.5\n"))
    assert found.startswith("column offset: differs between rows of one recording")


def test_a_duration_describes_a_clip_unless_the_turn_has_a_start(load, table):
    alone = load(table("id,audio,reference,duration_seconds\na,a.wav,hello,2\n"))
    assert (alone.suite, alone.warnings) == (load("").suite, ())
    header = "id,audio,reference,start_seconds"
    assert load(table(f"{header},duration_seconds\na,a.wav,x,1.5E+00,2\n")).suite.cases[0].end_ms == 3500
    for column in ("duration", "end"):
        [warning] = load(table(f"{header},{column}\na,a.wav,x,1.5,2\n")).warnings
        assert f"the column {column} is not read" in warning


def test_a_bad_time_is_named_by_the_tables_own_column(problems, table):
    [found] = problems(table("audio_filepath,text,offset,duration\na.wav,x,N/A,2\n"))
    assert found == "line 2, offset: must be a plain number of seconds, such as 2.5"


@pytest.mark.parametrize("mistyped", ["Bill", "bill.", "ｂｉｌｌ"])
def test_a_conversation_that_a_mistyped_id_parts_is_named(load, table, mistyped):
    rows = "id,turn,audio,reference\nbill,1,a.wav,x\n{},2,a.wav,y\n"
    [warning] = load(table(rows.format(mistyped))).warnings
    assert "the ids on lines 2 and 3 differ only in how they are typed" in warning
    assert load(table(rows.format("bill"))).warnings == load(table(rows.format("bill2"))).warnings == ()


def test_a_blank_column_of_references_is_named(load, table):
    [warning] = load(table("path,sentence\na.mp3,\n")).warnings
    assert "the column sentence is blank" in warning


def test_a_row_of_audio_without_a_reference_is_not_taken_for_silence(problems, table):
    assert problems(table("id,text,audio,reference\na,hello\nb,,b.wav\n")) == [
        "line 3: the header has 4 cells and this row 3, so no reference; complete the row or remove it"
    ]
    assert problems(table("id,audio\na,a.wav\n")) == ["has no column reference; its columns are id, audio"]


def read(load, path):
    file = load(f"cases: {path}")
    assert file.warnings == ()
    return [(c.id, c.audio, c.start_ms, c.end_ms, c.language, c.reference) for c in file.suite.cases]


def test_a_nemo_manifest(load, tmp_path):
    rows = [
        {"audio_filepath": "/calls/a.wav", "text": "एक", "offset": 1.1, "duration": 2.2, "lang": "hi"},
        {"audio_filepath": "b.wav", "text": "", "duration": 3},
        {"audio_filepath": "more/b.wav", "text": "two", "offset": None, "duration": 0},
    ]
    (tmp_path / "manifest.json").write_text("\n".join(map(json.dumps, rows)))
    assert read(load, "manifest.json") == [
        ("a-1100", "/calls/a.wav", 1100, 3300, "hi-IN", "एक"),
        ("b.wav", "b.wav", None, 3000, "unknown", ""),
        ("more/b.wav", "more/b.wav", None, None, "unknown", "two"),
    ]


def test_common_voice(load, tmp_path):
    (tmp_path / "ne/clips").mkdir(parents=True)
    (tmp_path / "ne/clips/cv_1.mp3").touch()
    header = "client_id\tpath\tsentence_id\tsentence\tup_votes\tvariant\tlocale\tsegment\n"
    (tmp_path / "ne/test.tsv").write_text(header + 'x\tcv_1.mp3\ty\t"हो," भने\t2\t\tne-NP\t\n', "utf-8")
    assert read(load, "ne/test.tsv") == [("cv_1", "ne/clips/cv_1.mp3", None, None, "ne-IN", '"हो," भने')]


def test_a_hugging_face_audiofolder(load, tmp_path):
    (tmp_path / "set").mkdir()
    (tmp_path / "set/metadata.csv").write_text("file_name,transcription\ndata/a.flac,one\n")
    assert read(load, "set") == [("a", "set/data/a.flac", None, None, "unknown", "one")]


def test_the_folder_above_the_splits_is_refused_with_the_fix(load, tmp_path):
    (tmp_path / "set/test").mkdir(parents=True)
    with pytest.raises(InvalidInput, match="one split's folder"):
        read(load, "set")


def test_hugging_face_parquet_whose_ids_number_the_sentence(load, tmp_path):
    audio = [{"bytes": b"RIFF", "path": "77.wav"}, {"bytes": b"RIFF", "path": None}]
    columns = {"id": [5, 5], "path": ["/gone.wav"] * 2, "audio": audio, "transcription": ["one", "one"]}
    pq.write_table(pa.table(columns | {"language": ["Tamil"] * 2}), tmp_path / "test.parquet")
    assert read(load, "test.parquet") == [
        ("77", "test.parquet#audio=1", None, None, "ta-IN", "one"),
        ("test-2", "test.parquet#audio=2", None, None, "ta-IN", "one"),
    ]


@pytest.mark.parametrize("column", ["entities", "never_says", "context"])
def test_a_number_that_a_spreadsheet_rounded_is_refused(load, problems, table, column):
    rows = f"id,audio,reference,{column}\na,a.wav,x,{{}}\n"
    (found,) = problems(table(rows.format("9.88E+09")))
    assert found.startswith(f"line 2, {column}: has a long number that a spreadsheet rounded")
    assert load(table(rows.format("9.876543210E+09"))).suite.cases


def test_a_callers_name_and_a_note_of_their_goal_are_not_read(load, table):
    file = load(table("id,audio,reference,says,name,goal\na,a.wav,x,yes,Asha Rao,a refund\n"))
    assert ("Asha" in repr(file.suite), file.suite.cases[0].goal) == (False, "")
    assert [warning.split(":")[1] for warning in file.warnings] == [" the column goal is not read"]


def test_a_row_with_a_goal_needs_no_audio(load, table):
    rows = 'id\tgoal\toutcome\na\tGet a refund.\t{"says": ["refund"]}\n'
    (case,) = load(f"caller: {{llm: {{}}}}\n{table(rows)}").suite.cases
    assert (case.goal, case.outcome.says[0].value) == ("Get a refund.", "refund")


@pytest.mark.parametrize(
    ("column", "cell"),
    [("judge", "It offers a later date"), ("judge", "विनम्र है।"), ("tool", "get_emi"), ("tool", "getEmi")],
)
def test_expectations_that_the_suite_could_not_check_are_not_taken_for_notes(
    load, problems, table, column, cell
):
    [found] = problems(table(f"id,text,{column}\na,hello,{cell}\n"))
    assert found.startswith(f"column {column}: holds expectations, but ")
    assert load(f"cases: {{table: cases.csv, columns: {{{column}: null}}}}").warnings == ()


@pytest.mark.parametrize("column", ["when", "never_says"])
@pytest.mark.parametrize(
    ("cell", "phrases"),
    [
        ("born, date of birth", None),
        ("4500,5000", None),
        ("کب، تاریخ", None),
        ("1,00,000 rupees", ["1,00,000 rupees"]),
        ("yes, sure; fine", ["yes, sure", "fine"]),
        ('[""yes, sure""]', ["yes, sure"]),
    ],
)
def test_commas_that_may_part_phrases_are_refused(load, problems, table, column, cell, phrases):
    when, never = (f'"{cell}"', "x") if column == "when" else ("x", f'"{cell}"')
    rows = f'a,,hi,,,"{{""says"": ""ok""}}"\na,b,yes,{when},{never},\n'
    suite = table(f"id,answer,text,when,never_says,outcome\n{rows}")
    if phrases is None:
        assert problems(suite)[0].startswith(f"line 3, {column}: has a comma")
    else:
        (answer,) = load(suite).suite.cases[0].answers
        assert [
            each.value for each in getattr(answer if column == "when" else answer.expect, column)
        ] == phrases


@pytest.mark.parametrize(
    "typed",
    [
        "expect:\n  never_says: OTP, PIN",
        "cases: [{id: a, outcome: {says: ok}, answers: [{id: b, text: hi, when: 'born, age'}]}]",
    ],
)
def test_so_are_those_of_a_list_without_its_brackets(problems, typed):
    assert "has a comma" in problems(typed)[0]
