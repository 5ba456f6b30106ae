import csv
import json
import subprocess
import sys
from pathlib import Path

import pytest

from voice_eval_pipeline.cli.tables import score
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
    columns = {"reference_column": "said", "hypothesis_column": ["heard"]}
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
        score(table, tmp_path, hypothesis_column=["Ground_Truth"])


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
        "import sys, voice_eval_pipeline.cli.tables; print({'jinja2', 'jiwer', 'pandas'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "set()\n"


@pytest.mark.skipif(not PUBLISHED.exists(), reason="the shared tables are absent")
def test_a_published_result_is_reproduced(tmp_path):
    table = PUBLISHED / "deepgram_hi_fleurs_n100_predictions.jsonl"
    score(table, tmp_path, "text", ["deepgram_hyp"], "lang")
    corpus = summary_in(tmp_path)["corpus"]
    assert (corpus["raw_wer"], corpus["raw_cer"]) == pytest.approx((0.2261, 0.1411), abs=1e-4)


def write_two_recognisers(table, ids=range(12)):
    lines = [
        f'call-{call},मेरा लोन {n}00 का है,मेरा loan {n}00 का है,मेरा लोन {n}000 का है,"{n}00 | लोन",hi'
        for n, call in enumerate(ids, start=11)
    ]
    table.write_text("\n".join(["ID,Reference,a,b,Entities,language", *lines]), "utf-8")


def test_each_later_column_is_compared_with_the_first(table, tmp_path, capsys):
    write_two_recognisers(table)
    score(table, tmp_path, hypothesis_column=["a", "b"])
    summary, row = summary_in(tmp_path), rows_in(tmp_path)[0]
    assert (summary["mean"]["indic_wer"], summary["entity_recall"]) == (0, 1)
    assert summary["by_hypothesis"]["b"]["intervals"]["indic_wer"] == [0.2, 0.2]
    assert list(summary["evidence"]) == ["b"]
    change = summary["evidence"]["b"]["suite"]
    assert change["indic_wer"] == {"delta": 0.2, "interval": [0.2, 0.2], "case_count": 12, "verdict": "worse"}
    assert (change["entity_recall"]["delta"], change["normalized_wer"]["verdict"]) == (-0.5, "inconclusive")
    assert (row["indic_wer"], row["b_indic_wer"], row["b_missed_entities"]) == ("0.0", "0.2", "1100")
    assert "+0.200 worse" in capsys.readouterr().err
    assert "worse +0.200" in (tmp_path / "report.html").read_text("utf-8")


def test_rows_with_one_id_are_one_case(table, tmp_path):
    write_two_recognisers(table, ids=[1, 2] * 6)
    score(table, tmp_path, hypothesis_column=["a", "b"])
    change = summary_in(tmp_path)["evidence"]["b"]["suite"]["indic_wer"]
    assert (change["case_count"], change["verdict"]) == (2, "inconclusive")


def test_the_worst_rows_are_those_with_the_most_errors(table, tmp_path):
    table.write_text("id,reference,hypothesis\nshort,yes,no\nlong,a b c d e,v w x y e\n", "utf-8")
    score(table, tmp_path)
    page = (tmp_path / "report.html").read_text("utf-8")
    assert page.index("<bdi>long</bdi>") < page.index("<bdi>short</bdi>")


@pytest.mark.parametrize(
    "entities", ["Pune; 4,500", '[""Pune"", 4500]', "['Pune', {'value': 'x', 'aliases': ['4500']}]"]
)
def test_lists_are_read_as_people_and_programs_save_them(table, tmp_path, entities):
    row = f'to Poona,4500 to Pune,hello | 4500 to Pune,"{entities}"'
    table.write_text(f"reference,hypothesis,alternative_references,entities\n{row}\n", "utf-8")
    score(table, tmp_path)
    assert (summary_in(tmp_path)["corpus"]["indic_wer"], summary_in(tmp_path)["entity_recall"]) == (0, 1)


def test_an_entities_column_of_another_kind_is_left_out_and_named(table, tmp_path):
    table.write_text('{"reference": "a", "hypothesis": "a", "entities": [{"label": "PER"}]}\n', "utf-8")
    score(table, tmp_path)
    assert summary_in(tmp_path)["entity_recall"] is None
    assert "entities is left out: line 1" in summary_in(tmp_path)["warnings"][0]


def test_a_scoring_section_and_the_switch_are_obeyed(table, tmp_path):
    table.write_text("reference,hypothesis\nनैच से लोन भरो,NACH से loan भरो\n", "utf-8")
    (terms := tmp_path / "terms.yaml").write_text("scoring:\n  glossary:\n    - [NACH, नैच]\n", "utf-8")
    rates = []
    for options in ({"no_loanwords": True}, {"no_loanwords": True, "scoring": terms}, {"scoring": terms}):
        score(table, tmp_path, **options)
        rates.append(summary_in(tmp_path)["corpus"]["indic_wer"])
    assert rates == [0.5, 0.25, 0]
    terms.write_text("scoring:\n  glossary: [[NACH]]\n", "utf-8")
    with pytest.raises(InvalidInput, match=r"scoring.glossary\[0\]: must list at least two"):
        score(table, tmp_path, scoring=terms)
