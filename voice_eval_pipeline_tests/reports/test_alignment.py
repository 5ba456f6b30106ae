import pytest

from voice_eval_pipeline.reports.pages.alignment import MAX_COLUMNS, align, direction_of
from voice_eval_pipeline.scoring.error_rates import count_edits


def aligned(said, heard, language="en-IN", alternatives=()):
    return align(said, heard, language, count_edits(said, heard, language, alternatives), alternatives)


def errors(alignment):
    return [(c.kind, c.reference, c.hypothesis) for c in alignment.columns if c.kind != "equal"]


def test_each_kind_of_error_has_its_column():
    assert errors(aligned("pay the red bill by noon", "pay red bell by noon please")) == [
        ("delete", "the", ""),
        ("substitute", "bill", "bell"),
        ("insert", "", "please"),
    ]


def test_spelling_is_not_marked_beside_a_real_error():
    alignment = aligned("मैं कल दिल्ली जाऊँगा", "मैं आज दिल्ली जाऊंगा", "hi-IN")
    assert (alignment.metric, errors(alignment)) == ("indic_wer", [("substitute", "कल", "आज")])


def test_spelling_alone_is_shown_as_normalized_wer_counts_it():
    alignment = aligned("कल जाऊँगा", "कल जाऊंगा", "hi-IN")
    assert (alignment.metric, errors(alignment)) == ("normalized_wer", [("substitute", "जाऊँगा", "जाऊंगा")])


def test_the_reference_that_was_scored_is_the_one_shown():
    alignment = aligned("मेरा पर्चा भेजो", "तेरा bill भेजो", "hi-IN", ["मेरा bill भेजो"])
    assert alignment.is_alternative
    assert len(errors(alignment)) == alignment.counts.errors == 1


def test_a_long_agreement_is_folded_so_that_a_late_error_is_seen():
    start = "word " * 300
    alignment = aligned(f"{start}yes", f"{start}no")
    assert errors(alignment) == [("skip", "290 words", "agree"), ("substitute", "yes", "no")]
    assert not alignment.is_cut


def test_a_cut_alignment_keeps_the_counts_of_the_whole():
    alignment = aligned("yes " * 3000, "no " * 3000)
    assert (len(alignment.columns), alignment.is_cut, alignment.counts.errors) == (MAX_COLUMNS, True, 3000)


def test_an_empty_side_aligns():
    assert errors(aligned("", "thanks")) == [("insert", "", "thanks")]
    assert errors(aligned("hello", "")) == [("delete", "hello", "")]


@pytest.mark.parametrize(
    ("text", "direction"),
    [("OTP نہیں آیا", "rtl"), ("شکریہ means thanks", "ltr"), ("बिल भेजो", "ltr"), ("", "ltr")],
)
def test_most_words_decide_the_direction(text, direction):
    assert direction_of(text) == direction
