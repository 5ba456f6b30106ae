import json
from pathlib import Path

import jiwer
import pytest
import yaml
from hypothesis import given, settings
from hypothesis import strategies as st

from voice_eval_pipeline.records.result import EditCounts
from voice_eval_pipeline.scoring.error_rates import (
    AlignedSpan,
    align_words,
    character_edits,
    count_edits,
    word_edits,
)
from voice_eval_pipeline.scoring.indic import indic_normalize
from voice_eval_pipeline.scoring.normalize import normalize

DATA = Path(__file__).parents[3] / "shared/data"
needs_data = pytest.mark.skipif(not DATA.is_dir(), reason="the reference data is not beside this checkout")
SEEDED = settings(derandomize=True, database=None, deadline=None)
TEXTS = st.text("aA,5कि ", max_size=30).map(str.strip)


def test_words_are_counted_by_kind():
    assert word_edits("a b c d", "a x c d e") == EditCounts(1, 0, 1, 4)
    assert word_edits("a\tb\nc", "a  c") == EditCounts(0, 1, 0, 3)


def test_characters_are_code_points_and_include_spaces():
    assert character_edits("कि ताब", "कीताब") == EditCounts(1, 1, 0, 6)


@pytest.mark.parametrize(("reference", "hypothesis", "rate"), [("", "", 0), ("", "a b", 1), ("a b", "", 1)])
def test_empty_sides(reference, hypothesis, rate):
    edits = count_edits(reference, hypothesis, "en-IN")
    assert {getattr(edits, name).rate for name in edits.__struct_fields__} == {rate}


def test_each_normalisation_forgives_more():
    edits = count_edits("Pay two hundred now.", "pay 200 now", "en-IN")
    assert (edits.raw_wer.rate, edits.normalized_wer.rate, edits.indic_wer.rate) == (1, 0.5, 0)
    assert edits.indic_cer == EditCounts(0, 0, 0, len("pay 200 now"))


def test_only_indic_rates_take_the_best_alternative():
    edits = count_edits("बिल भेजो", "bill भेजो", "hi-IN", ["bill send करो", "bill भेजो"])
    assert (edits.indic_wer, edits.indic_cer.rate) == (EditCounts(0, 0, 0, 2), 0)
    assert (edits.raw_wer.rate, edits.normalized_wer.rate) == (0.5, 0.5)


def test_the_reference_wins_a_tie():
    assert count_edits("a b", "", "en-IN", ["c"]).indic_wer == EditCounts(0, 2, 0, 2)


def test_alignment_is_in_runs():
    assert align_words("a b c d", "a b x d e") == [
        AlignedSpan("equal", ("a", "b"), ("a", "b")),
        AlignedSpan("substitute", ("c",), ("x",)),
        AlignedSpan("equal", ("d",), ("d",)),
        AlignedSpan("insert", (), ("e",)),
    ]


def test_alignment_of_empty_sides():
    assert align_words("", "") == []
    assert align_words("a", "") == [AlignedSpan("delete", ("a",), ())]
    assert align_words("", "a") == [AlignedSpan("insert", (), ("a",))]


@SEEDED
@given(TEXTS, TEXTS)
def test_counts_agree_with_jiwer(reference, hypothesis):
    for ours, theirs in ((character_edits, jiwer.process_characters), (word_edits, jiwer.process_words)):
        output = theirs(reference, hypothesis)
        expected = output.substitutions, output.deletions, output.insertions, len(output.references[0])
        assert ours(reference, hypothesis) == EditCounts(*expected)


@SEEDED
@given(TEXTS, TEXTS)
def test_reusing_an_alignment_changes_no_count(reference, hypothesis):
    edits = count_edits(reference, hypothesis, "hi-IN")
    assert edits.raw_wer == word_edits(reference, hypothesis)
    assert edits.normalized_wer == word_edits(normalize(reference), normalize(hypothesis))
    assert edits.indic_wer == word_edits(
        *(indic_normalize(text, "hi-IN") for text in (reference, hypothesis))
    )


@needs_data
def test_published_corpus_rates_are_reproduced():
    tables = sorted(DATA.glob("tables/stt_flywheel/*_predictions.jsonl"))
    assert tables
    for table in tables:
        rows = [json.loads(line) for line in table.read_text("utf-8").splitlines()]
        scorecard = table.with_name(table.name.replace("predictions.jsonl", "scorecard.json"))
        for name, edits in (("wer", word_edits), ("cer", character_edits)):
            counts = [edits(row["text"], row["deepgram_hyp"]) for row in rows]
            rate = sum(count.errors for count in counts) / sum(count.reference_length for count in counts)
            assert rate == pytest.approx(json.loads(scorecard.read_bytes())[name], abs=1e-4)


@needs_data
def test_version_1_rates_match_the_golden_reports():
    reports = sorted(DATA.glob("golden/*/expected/report.with-transcripts.json"))
    assert reports
    for report in reports:
        cases = yaml.safe_load((report.parents[1] / "suite.yaml").read_bytes())["cases"]
        references = {case["id"]: case["reference"] for case in cases}
        for result in json.loads(report.read_bytes())["results"]:
            if quality := result.get("quality"):
                edits = count_edits(references[result["case_id"]], result["transcript"]["text"], "unknown")
                for name in ("raw_wer", "raw_cer", "normalized_wer", "normalized_cer"):
                    assert getattr(edits, name).rate == pytest.approx(quality[name], abs=1e-6)
