import unicodedata

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from voice_eval_pipeline.scoring.memo import Memo
from voice_eval_pipeline.scoring.normalize import normalize


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("  Hello,\tWORLD!\n", "hello world"),
        ("Straße ＡＢ", "strasse ab"),
        ("४२ ৭ ௫ ۹ ᱓", "42 7 5 9 3"),
        ("₹1,200.50", "1 200 50"),
        ("किताबें हैं।", "किताबें हैं"),
        ("?!", ""),
    ],
)
def test_version_1_normalisation(text, expected):
    assert normalize(text) == expected


@settings(derandomize=True, database=None, deadline=None)
@given(st.text(st.characters(exclude_categories=["Cs"])))
def test_working_word_by_word_equals_the_definition(text):
    characters = (
        " " if unicodedata.category(character)[0] in "PS" else str(unicodedata.decimal(character, character))
        for character in unicodedata.normalize("NFKC", text).casefold()
    )
    assert normalize(text) == " ".join("".join(characters).split())


def test_a_memo_stays_bounded():
    doubled = Memo(lambda number: 2 * number)
    assert all(doubled[number] == 2 * number for number in range(100_000))
    assert len(doubled) <= 1 << 15
