import pytest

from voice_eval_pipeline.judge import sheets as upload_module
from voice_eval_pipeline.judge.sheets import SheetUpload, UploadFailed
from voice_eval_pipeline.judge.tables import Results

RESULTS = Results(["said", "score"], [["007", 1], ["=A1", -1]])


@pytest.fixture
def upload(sheets, sign_in):
    return lambda results=RESULTS, name="Scores": SheetUpload(sign_in.key_file, name, "Results").send(results)


def writes(sheets):
    return [request for request in sheets.requests if request.method == "PUT"]


@pytest.mark.parametrize(
    "name", ["Scores", "{key}", "https://docs.google.com/spreadsheets/d/{key}/edit#gid=0"]
)
def test_values_go_raw_to_a_spreadsheet_named_in_any_way(upload, sheets, name):
    assert upload(name=name.format(key=sheets.spreadsheet.KEY)).endswith(f"{sheets.spreadsheet.KEY}#gid=1")
    assert sheets.spreadsheet.values == {"Results": [["said", "score"], ["007", 1], ["=A1", -1]]}
    (write,) = writes(sheets)
    assert write.query["valueInputOption"] == ["RAW"]
    assert write.headers["authorization"] == "Bearer access-token-1"


def test_existing_worksheets_are_left_alone(upload, sheets):
    sheets.spreadsheet.sheets["RESULTS"] = {"rowCount": 1, "columnCount": 1}
    upload()
    assert list(sheets.spreadsheet.values) == ["Results (2)"]


def test_a_large_table_goes_in_chunks_and_a_long_cell_is_cut(upload, sheets):
    upload(Results(["id", "said"], [[number, "न" * 60_000] for number in range(12)]))
    _, *rows = sheets.spreadsheet.values["Results"]
    assert [(number, len(said)) for number, said in rows] == [(number, 50_000) for number in range(12)]
    assert rows[0][1].endswith(upload_module.CUT_MARK)
    assert [len(write.body) < 2_000_000 for write in writes(sheets)] == [True] * 3


def test_a_full_spreadsheet_is_not_touched(upload, sheets):
    sheets.spreadsheet.sheets["Sheet1"] = {"rowCount": 1_000_000, "columnCount": 10}
    with pytest.raises(UploadFailed, match="10,000,000 cells"):
        upload()
    assert list(sheets.spreadsheet.sheets) == ["Sheet1"]


def test_a_rate_limit_is_waited_out(upload, sheets):
    busy = 429, {"error": {"code": 429, "message": "Quota"}}
    sheets.respond = lambda request: busy if len(writes(sheets)) == 1 else sheets.spreadsheet(request)
    upload()
    assert len(sheets.spreadsheet.values["Results"]) == 3


@pytest.mark.parametrize("name", ["Unshared", "x" * 44])
def test_an_unshared_spreadsheet_names_the_account_to_share_with(upload, name):
    with pytest.raises(UploadFailed, match=r"share it with judge@helpline\.example as an editor"):
        upload(name=name)


def test_a_failed_upload_leaves_the_files_and_is_reported_without_the_cells(judge, sheets, sign_in):
    refusal = 400, {"error": {"code": 400, "message": "Invalid value: my pin"}}
    sheets.respond = lambda request: refusal if request.method == "PUT" else sheets.spreadsheet(request)
    assert judge([("my pin", "fine")], "--sheet", "Scores", "--sheet-credentials", sign_in.key_file) == 3
    assert judge.scores == [(1, 1)]
    assert "HTTP 400" in judge.printed["sheet_error"]
    assert "Not uploaded" in judge.stderr and "my pin" not in judge.stderr
