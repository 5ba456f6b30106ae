import csv
import json
import subprocess
import sys
from pathlib import Path

import pytest

from voice_eval_pipeline.cli.score import score
from voice_eval_pipeline.errors import InvalidInput

PUBLISHED = Path(__file__).parents[3] / "shared/data/tables/stt_flywheel"
TABLE = """\
id,ground_truth,asr_output,language
007,send my bill today,send my bell,english
008,पाँच सौ भेजो,500 भेजो,hi
009,"Yes, please",yes please,en-IN
"""


@pytest.fixture
def table(tmp_path):
    path = tmp_path / "calls.csv"
    path.write_text(TABLE, "utf-8")
    return path


def summary_in(folder):
    return json.loads((folder / "summary.json").read_bytes())


def rows_in(folder):
    with (folder / "scores.csv").open(encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file))


def test_corpus_rates_weigh_words_and_means_weigh_rows(table, tmp_path):
    score(table, tmp_path)
    summary = summary_in(tmp_path)
    assert summary["schema_version"] == "voice-eval.scores/v1"
    assert [summary["corpus"][name] for name in ("raw_wer", "normalized_wer", "indic_wer")] == pytest.approx(
        [5 / 9, 4 / 9, 2 / 8], abs=1e-6
    )
    assert summary["mean"]["normalized_wer"] == pytest.approx((2 / 4 + 2 / 3 + 0) / 3, abs=1e-6)
    assert {code: part["corpus"]["indic_wer"] for code, part in summary["by_language"].items()} == {
        "en-IN": 0.333333,
        "hi-IN": 0,
    }


def test_each_row_keeps_its_cells_and_gains_its_rates(table, tmp_path):
    score(table, tmp_path)
    first = rows_in(tmp_path)[0]
    assert list(first.values())[:4] == ["007", "send my bill today", "send my bell", "english"]
    assert (first["normalized_wer"], first["normalized_wer_deletions"]) == ("0.5", "1")
    assert "<bdi>bell</bdi>" in (tmp_path / "report.html").read_text("utf-8")


def test_the_streams_and_the_summary_hold_no_transcript(table, tmp_path, capsys):
    score(table, tmp_path)
    printed = capsys.readouterr()
    assert json.loads(printed.out)["report"] == str(tmp_path / "report.html")
    assert "Scored 3 rows" in printed.err
    assert "send my" not in printed.out + printed.err + (tmp_path / "summary.json").read_text("utf-8")


def test_the_language_column_is_optional_unless_it_is_named(table, tmp_path):
    table.write_text("said,heard\nhello,\n,thank you\n", "utf-8")
    columns = {"reference_column": "said", "hypothesis_column": "heard"}
    score(table, tmp_path, **columns)
    assert list(summary_in(tmp_path)["by_language"]) == ["unknown"]
    assert [row["raw_wer"] for row in rows_in(tmp_path)] == ["1.0", "1.0"]
    with pytest.raises(InvalidInput, match="language"):
        score(table, tmp_path, language_column="language", **columns)


@pytest.mark.parametrize(
    ("content", "problem"),
    [
        (TABLE.replace(",hi\n", ",hindy\n"), "line 3, column language: .* did you mean hi-IN"),
        ("ground_truth,asr_output\n", "no rows"),
        ("ground_truth,prediction\na,b\n", "asr_output"),
    ],
)
def test_a_bad_table_is_refused_before_anything_is_written(table, tmp_path, content, problem):
    table.write_text(content, "utf-8")
    with pytest.raises(InvalidInput, match=problem):
        score(table, tmp_path / "out")
    assert not (tmp_path / "out").exists()


def test_a_column_is_not_scored_against_itself(table, tmp_path):
    with pytest.raises(InvalidInput, match="different columns"):
        score(table, tmp_path, hypothesis_column="Ground_Truth")


def test_the_input_is_never_overwritten(table, tmp_path):
    table = table.rename(tmp_path / "scores.csv")
    (tmp_path / "link").symlink_to(tmp_path)
    for out in (tmp_path, tmp_path / "link", tmp_path / "new/..", table, table / "below"):
        with pytest.raises(InvalidInput):
            score(table, out)
    assert table.read_text("utf-8") == TABLE


def test_scoring_the_scores_again_changes_nothing(table, tmp_path):
    score(table, tmp_path / "first")
    score(tmp_path / "first/scores.csv", tmp_path / "second")
    assert (tmp_path / "second/scores.csv").read_bytes() == (tmp_path / "first/scores.csv").read_bytes()


def test_registering_the_command_loads_nothing_heavy():
    code = (
        "import sys, voice_eval_pipeline.cli.score; print({'jinja2', 'jiwer', 'pandas'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "set()\n"


@pytest.mark.skipif(not PUBLISHED.exists(), reason="the shared tables are absent")
def test_a_published_result_is_reproduced(tmp_path):
    table = PUBLISHED / "deepgram_hi_fleurs_n100_predictions.jsonl"
    score(table, tmp_path, "text", "deepgram_hyp", "lang")
    corpus = summary_in(tmp_path)["corpus"]
    assert (corpus["raw_wer"], corpus["raw_cer"]) == pytest.approx((0.2261, 0.1411), abs=1e-4)
