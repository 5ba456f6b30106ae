import csv

import pytest
from upath import UPath

from voice_eval_pipeline.reports.spreadsheets import write_csv


def read(path):
    with path.open(newline="", encoding="utf-8-sig") as file:
        return list(csv.reader(file))


def test_excel_is_told_the_encoding_and_numbers_stay_bare(tmp_path):
    write_csv(tmp_path / "a.csv", ["said", "score"], [["नमस्ते", -1], ['a;"b"\nc', 0.5]], private=True)
    assert (tmp_path / "a.csv").read_bytes().decode() == (
        '\ufeff"said","score"\r\n"नमस्ते",-1\r\n"a;""b""\nc",0.5\r\n'
    )
    assert (tmp_path / "a.csv").stat().st_mode & 0o077 == 0


@pytest.mark.parametrize("text", ["=1+1", "+91 98", "-1+1", "@SUM(A1)", "\t1", "\r1", " =1", "＝1"])
def test_no_text_becomes_a_formula(tmp_path, text):
    write_csv(tmp_path / "a.csv", [text], [[text]])
    assert read(tmp_path / "a.csv") == [[f"'{text}"]] * 2


def test_harmless_text_is_unchanged(tmp_path):
    write_csv(tmp_path / "a.csv", list("abcd"), [["007", "-7.5", "a=b", None]])
    assert read(tmp_path / "a.csv")[1] == ["007", "-7.5", "a=b", ""]


def test_a_failure_midway_leaves_the_earlier_file(tmp_path):
    write_csv(tmp_path / "a.csv", ["old"], [])
    with pytest.raises(ZeroDivisionError):
        write_csv(tmp_path / "a.csv", ["new"], ([1 / number] for number in (1, 0)))
    assert (read(tmp_path / "a.csv"), len(list(tmp_path.iterdir()))) == ([["old"]], 1)


def test_object_storage(tmp_path):
    path = UPath(f"memory://{tmp_path.name}/a.csv")
    write_csv(path, ["said"], [["न"]])
    assert path.read_bytes().decode("utf-8-sig") == '"said"\r\n"न"\r\n'
