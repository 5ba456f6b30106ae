from datetime import date, datetime, time, timedelta

import openpyxl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from voice_eval_pipeline.errors import InvalidInput
from voice_eval_pipeline.reports.spreadsheets import write_csv
from voice_eval_pipeline.tables import table as tables
from voice_eval_pipeline.tables.table import read_table
from voice_eval_pipeline.tables.workbook import displayed

CLEAN = 'id,ground_truth,note\n007,"हाँ, जी",NA\nnull,"two\nlines",\n'
CELLS = [["007", "हाँ, जी", "NA"], ["null", "two\nlines", ""]]
HEADER = ["id", "ground_truth", "note"]


@pytest.fixture
def read(tmp_path):
    def read_saved(content, name="table.csv"):
        path = tmp_path / name
        if isinstance(content, openpyxl.Workbook):
            content.save(path)
        else:
            path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return read_table(path, ["id", "ground_truth"], ["note"])

    return read_saved


def cells(table):
    return [[row.get(name) for name in HEADER] for row in table.rows]


def workbook(*rows):
    book = openpyxl.Workbook()
    for row in rows:
        book.active.append(row)
    return book


SAVED_AS = {
    "clean": CLEAN,
    "bom": CLEAN.encode("utf-8-sig"),
    "utf-16": CLEAN.encode("utf-16"),
    "crlf": CLEAN.replace("\n", "\r\n"),
    "semicolons": 'sep=;\nid;ground_truth;note\n007;हाँ, जी;NA\nnull;"two\nlines";\n',
    "tabs": 'id\tground_truth\tnote\n007\tहाँ, जी\tNA\nnull\t"two\nlines"\t\n',
    "header": CLEAN.replace("id,ground_truth,note", " ID ,Ground Truth,NOTE"),
    "title": f'"Calls, 6" phones; id\n\n{CLEAN}',
    "blank rows": CLEAN.replace("NA\n", "NA\n\n,,\n  \n") + ",,,,\n",
    "spaces": 'id, ground_truth, note\n007, "हाँ, जी", NA\nnull, "two\nlines"\n',
    "padding": 'id,ground_truth,note\n007,"हाँ, जी",NA,\nnull,"two\nlines",,\n',
    "joined": CLEAN.replace("NA\n", "NA\nid,ground_truth,note\n"),
    "jsonl": '{"id":"007","Ground-Truth":"हाँ, जी","note":"NA"}\n\n{"ground_truth":"two\\nlines","id":"null"}',
}


@pytest.mark.parametrize("form", SAVED_AS)
def test_every_way_of_saving_gives_the_same_cells(read, form):
    assert cells(read(SAVED_AS[form])) == CELLS


def test_columns_stay_as_typed_and_rows_know_their_line(read):
    table = read('Title\n,ID,Ground Truth,\n0,a,"b\nc",\n\n1,d,e,\n')
    assert table.columns == ["", "ID", "Ground Truth"]
    assert [(row.line, row.cells) for row in table.rows] == [(3, ["0", "a", "b\nc"]), (6, ["1", "d", "e"])]
    assert (table.has("ground_truth"), table.has("note"), table.rows[0].get("note")) == (True, False, "")


def test_json_values_keep_their_spelling(read):
    lines = '{"id": 1.50, "ground_truth": null, "note": ["क", {"n": 1e3}]}\n{"id": true, "ground_truth": NaN}'
    expected = [["1.50", "", '["क", {"n": 1e3}]'], ["true", "", ""]]
    assert (
        cells(read(lines, "a.jsonl")) == cells(read(f"[{lines.replace(chr(10), ',')}]", "a.json")) == expected
    )


@pytest.mark.parametrize("said", [['"कल आना', "ठीक है", 'अब चलो"'], ['"Yes," she said', '"', 'a 6" phone']])
def test_quotes_in_an_unquoted_tsv_are_text(read, said):
    table = read("id\tground_truth\n" + "".join(f"{n}\t{text}\n" for n, text in enumerate(said)))
    assert [(row.line, row.get("ground_truth")) for row in table.rows] == list(enumerate(said, 2))


def test_quotes_in_two_cells_of_an_unquoted_row_do_not_join_them(read):
    assert cells(read('id\tground_truth\tnote\n1\t"a\tb"\n')) == [["1", '"a', 'b"']]


def test_a_quoted_cell_may_hold_lines_with_commas(read):
    assert cells(read('id,ground_truth\n1,"Yes\nno, thanks"\n')) == [["1", "Yes\nno, thanks", ""]]


def test_parquet_cells_are_text_and_audio_stays_in_the_file(read, tmp_path):
    columns = {"id": [7, None], "ground_truth": ["हाँ", None], "note": [["क"], None], "n": [1.5, float("nan")]}
    audio = {"audio": [{"bytes": b"RIFF", "path": "a.wav"}] * 2, "raw": [b"RIFF"] * 2}
    pq.write_table(pa.table(columns | audio), path := tmp_path / "a.parquet")
    assert [(row.line, row.cells) for row in read_table(path, ["id"]).rows] == [
        (1, ["7", "हाँ", '["क"]', "1.5", '{"path": "a.wav"}', ""]),
        (2, ["", "", "", "", '{"path": "a.wav"}', ""]),
    ]
    for required, message in (
        ("NOTE", "lists or bytes under note"),
        ("raw", "lists or bytes under raw"),
        ("said", "no header row that names the columns said"),
    ):
        with pytest.raises(InvalidInput, match=message):
            read_table(path, [required])
    with pytest.raises(InvalidInput, match="not a Parquet file"):
        read(CLEAN, "b.parquet")


def test_an_empty_export_is_a_table_without_rows(read):
    assert read("", "a.jsonl").rows == []


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "is empty"),
        ("id,ground_truth\n1,secret, words\n", "line 2: the header has 2 cells and this row 3"),
        ("id,ground_truth,note\n1,secret, words,\n2,b,\n", "line 2: the header has 3 cells and this row 4"),
        ("id,ground_truth\n1,a\nsecret\n", "line 3: .* so no ground_truth"),
        ('id,ground_truth\n1,"secret\n2,b\n', "line 2: a quote is not closed"),
        ('id,ground_truth\n1,"secret\n2,"b"\n', "line 2: a quote is not closed"),
        ('id,ground_truth\n1,"secret\n2,b\n3,c"\n', "line 2: a quote joins 3 rows"),
        ('id\tground_truth\n1\t"secret\n2\tb"\n3\n', "line 2: a quote joins 2 rows"),
        ('{"id": [1, 2], "ground_truth": ["secret", "b"]}', "line 1: id holds several values"),
        ('{"ground_truth": {"0": "secret"}, "id": {"0": 1}}', "line 1: ground_truth holds several values"),
        ("id,ground_truth,Ground Truth\n", "line 1: two columns are named Ground Truth"),
        ("id,said\n1,secret\n", "no column ground_truth; its columns are id, said"),
        ("1,secret\n", "no header row"),
        ("id,ground_truth\n1,secret café\n".encode("cp1252"), "line 2 is not in a Unicode encoding"),
        ('{"id":1,"ground_truth":"a"}\n{"id":2,"ground_truth":"secret', "line 2: is not valid JSON"),
        ('{"id":1,"ground_truth":"a"}\n"secret"', "line 2: is not a JSON object"),
        ('{"id":1,"ground_truth":"a"}\n{"id":"secret"}', "line 2: has no ground_truth"),
        ('{"id":1,"id":2,"ground_truth":"secret"}', "line 1: two keys are named id"),
        ('{"id":1,"ground_truth":"secret\\ud83d"}', "half of a character"),
        pytest.param('{"id":' + "[" * 100_000, "nested too deeply", id="deep"),
        (b"PK\x03\x04secret", "is damaged"),
        (b"\xd0\xcf\x11\xe0secret", "save it as plain .xlsx"),
    ],
)
def test_damage_is_named_without_quoting_a_cell(read, content, message):
    with pytest.raises(InvalidInput, match=message) as refusal:
        read(content)
    assert "secret" not in "".join(refusal.value.problems)


def test_limits_and_missing_files(read, tmp_path, monkeypatch):
    for path, message in ((tmp_path / "absent.csv", "does not exist"), (tmp_path, "cannot be read")):
        with pytest.raises(InvalidInput, match=message):
            read_table(path, ["id"])
    for limit in ("MAX_ROWS", "MAX_TABLE_BYTES"):
        monkeypatch.setattr(tables, limit, 1)
        with pytest.raises(InvalidInput, match="the limit of"):
            read(CLEAN)


def test_a_workbook_with_a_title_a_cover_sheet_and_stray_styling(read):
    book = workbook(["Calls"], [], HEADER, [7, "हाँ, जी", "NA"], [], CELLS[1])
    book.active["A4"].number_format = "000"
    book.active["XFD1048576"].number_format = "0"
    book.create_sheet("About", 0).append(["Read me"])
    table = read(book, "a.xlsx")
    assert (cells(table), [row.line for row in table.rows]) == (CELLS, [4, 6])


def test_a_merged_cell_belongs_to_each_of_its_rows(read):
    book = workbook(HEADER, ["a", "yes"], ["b"])
    book.active.merge_cells("B2:B3")
    assert cells(read(book, "a.xlsx")) == [["a", "yes", ""], ["b", "yes", ""]]


@pytest.mark.parametrize(
    ("value", "message"), [("=A2", "without a stored value"), ("#NAME?", "spreadsheet error")]
)
def test_a_workbook_cell_without_a_value_is_refused_if_it_is_read(read, value, message):
    with pytest.raises(InvalidInput, match=f"row 2: cell B2 .*{message}"):
        read(workbook(HEADER, ["a", value]), "a.xlsx")
    assert len(read(workbook([*HEADER, "other"], ["a", "b", "c", value]), "a.xlsx").rows) == 1


def test_a_number_that_a_spreadsheet_rounded_is_refused(read):
    assert cells(read("id,ground_truth,note\n1,4.500E+03,9.88E+09\n")) == [["1", "4.500E+03", "9.88E+09"]]
    with pytest.raises(InvalidInput, match="line 2, column ground_truth: has a long number"):
        read("id,ground_truth\n1,9.88E+09\n")
    with pytest.raises(InvalidInput, match="cell B2 has a long number"):
        read(workbook(HEADER, [1, 4111111111111110]))


def test_two_sheets_that_fit_are_ambiguous(read):
    book = workbook(HEADER, CELLS[0])
    twin = book.copy_worksheet(book.active)
    with pytest.raises(InvalidInput, match="hide or remove all but one"):
        read(book, "a.xlsx")
    twin.sheet_state = "hidden"
    assert cells(read(book, "a.xlsx")) == CELLS[:1]


@pytest.mark.parametrize(
    ("value", "number_format", "seen"),
    [
        (9876543210.0, "General", "9876543210"),
        (0.1 + 0.2, "General", "0.3"),
        (123456789012, "0.00E+00", "123456789012"),
        (True, "General", "TRUE"),
        (1.5, "0.00", "1.50"),
        (0, "#,##0", "0"),
        (-2.5, "0", "-3"),
        (0.075, "0.0%", "7.5%"),
        (1234567.5, "[$₹-4009] #,##0.00", "₹ 1,234,567.50"),
        (1234567, r"[>=10000000]##\,##\,##\,##0;[>=100000]##\,##\,##0;##,##0", "12,34,567"),
        (123456789, r"00000\-00000", "01234-56789"),
        (date(2026, 3, 5), "mm-dd-yy", "2026-03-05"),
        (date(2026, 3, 5), "dd/mm/yyyy", "05/03/2026"),
        (datetime.combine(date(2026, 3, 5), time(14, 7)), "d mmm yy h:mm AM/PM", "5 Mar 26 2:07 PM"),
        (time(9, 30), "h:mm", "9:30"),
        (timedelta(hours=25, minutes=5), "[h]:mm", "25:05"),
    ],
)
def test_a_workbook_cell_reads_as_it_looks(value, number_format, seen):
    assert displayed(value, number_format) == seen


@pytest.mark.parametrize("text", ["-500 balance", "+91 98765 43210", "=5", "@ybl", "'tis", "a '-5'"])
def test_text_that_was_kept_from_running_as_a_formula_is_read_back_as_it_was(tmp_path, text):
    write_csv(path := tmp_path / "table.csv", HEADER, [["a", text, ""]])
    assert cells(read_table(path, HEADER)) == [["a", text, ""]]
