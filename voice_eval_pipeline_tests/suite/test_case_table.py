import json

import openpyxl
import pytest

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
    [("Tag", "tags"), ("entity", "entities"), ("lang", "language"), ("Language Code", "language")],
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
