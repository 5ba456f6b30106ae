import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from voice_eval_pipeline.languages import LANGUAGES, UNKNOWN
from voice_eval_pipeline.scoring.indic import Passage, indic_normalize

SEEDED = settings(derandomize=True, database=None, deadline=None, max_examples=300)


@pytest.mark.parametrize(
    ("language", "one", "other"),
    [
        ("hi-IN", "ज़रूर", "जरूर"),
        ("hi-IN", "\u095bरूर", "ज\u093cरूर"),
        ("hi-IN", "आँख", "आंख"),
        ("hi-IN", "सम्बन्ध", "संबंध"),
        ("hi-IN", "अ\u093eप क\u093e\u0947", "आप को"),
        ("hi-IN", "गये चाहिये नयी", "गए चाहिए नई"),
        ("ml-IN", "ക\u0d3e\u0d47ഴി", "ക\u0d4bഴി"),
        ("hi-IN", "फिरsave ५००रुपये 5लाख", "फिर save ₹500 500000"),
        ("mr-IN", "दुसर्\u200dया", "दुस\u0931्या"),
        ("bn-IN", "হঠা\u09ce", "হঠাত্\u200d"),
        ("bn-IN", "ক\u09c7\u200c\u09beন", "ক\u09cbন"),
        ("as-IN", "ঘৰ", "ঘর"),
        ("pa-IN", "ਮੁ\u0a70ਡਾ", "ਮੁ\u0a02ਡਾ"),
        ("gu-IN", "આનન્દ", "આનંદ"),
        ("od-IN", "ଗା\u0b5cି", "ଗାଡି"),
        ("ta-IN", "ப\u0bc6\u0bbeன்", "ப\u0bcaன்"),
        ("kn-IN", "ಬ್ಯಾಂಕ್\u200cಗೆ", "ಬ್ಯಾಂಕ್ಗೆ"),
        ("ml-IN", "പാ\u0d7d", "പാല്\u200d"),
        ("ml-IN", "എ\u0d7b്റെ", "എന്റെ"),
        ("ml-IN", "നന്മ", "ന\u0d7bമ"),
        ("ur-IN", "\u0643تاب م\u064aر\u064a", "\u06a9تاب م\u06ccر\u06cc"),
        ("ur-IN", "ک\u0650تا\u0640ب\u06d4", "کتاب"),
        ("sat-IN", "ᱟᱸᱹ ᱑᱒᱾", "ᱟᱺ 12"),
        ("mni-IN", "ꯃꯤ ꯱꯲꯫", "ꯃꯤ 12"),
        ("ur-IN", "۱۲\u066b۵", "12.5"),
        ("en-IN", "\ufeffRe\u00adfund", "refund"),
        ("en-IN", "12,34,567", "1,234,567"),
        ("en-IN", "Rs.1,200", "1200 rupees"),
        ("hi-IN", "₹2 लाख", "दो लाख रुपये"),
        ("ta-IN", "18%", "பதினெட்டு சதவீதம்"),
    ],
)
def test_spelling_is_forgiven(language, one, other):
    assert indic_normalize(one, language) == indic_normalize(other, language)


@pytest.mark.parametrize(
    ("language", "one", "other"),
    [
        ("hi-IN", "दिन", "दीन"),
        ("hi-IN", "है", "हैं"),
        ("ta-IN", "பல்", "பல"),
        ("pa-IN", "ਪਤਾ", "ਪੱਤਾ"),
        ("ml-IN", "അവ\u0d7b", "അവന്"),
        ("ks-IN", "ک\u064fن", "ک\u0650ن"),
        ("en-IN", "2.5", "25"),
        ("en-IN", "2.5", "2 5"),
        ("en-IN", ".5", "5"),
        ("en-IN", "-8", "8"),
        ("en-IN", "− 8", "8"),
        ("en-IN", "-₹80", "₹80"),
        ("en-IN", "8%", "8"),
        ("en-IN", "$8", "₹8"),
        ("en-IN", "007", "7"),
        ("en-IN", "1,2,3", "123"),
        ("en-IN", "10,20", "1020"),
        ("en-IN", "1/2", "1-2"),
        ("en-IN", "1½", "11/2"),
        ("en-IN", "10²", "102"),
    ],
)
def test_meaning_is_kept(language, one, other):
    assert indic_normalize(one, language) != indic_normalize(other, language)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("5-10 days, KA-01", "5 10 days ka 01"),
        ("(-3.5) and −2.", "-3.5 and -2"),
        ("on 12.05.2024 or 12/05/2024", "on 12 05 2024 or 12 05 2024"),
        ("₹1,200.50/-", "1200.50 ₹"),
        ("₹5 ₹6", "5 ₹ 6 ₹"),
        ("₹5 rupees", "5 ₹"),
        ("Is it paid?", "is it paid"),
    ],
)
def test_punctuation_around_numbers(text, expected):
    assert indic_normalize(text, "en-IN") == expected


def test_question_marks_can_be_kept():
    assert indic_normalize("Paid?? Two, yes.", "en-IN", keep_questions=True) == "paid ? 2 yes"
    assert indic_normalize("کیا؟", "ur-IN", keep_questions=True) == "کیا ?"


PIECES = [
    *"0159.,-/%₹$?(' −½\u200d\u200c\u093c\u093e\u0947\u0901\u094d\u0d4d\u0d7b\u0654\u064e\u064aनदअനറ",
    *(
        f" {word} "
        for word in [
            "a",
            "and",
            "one",
            "zero",
            "forty",
            "hundred",
            "lakh",
            "lakhs",
            "crore",
            "point",
            "minus",
            "rs",
            "5",
            "05",
            "double",
            "oh",
        ]
    ),
    *(f" {word} " for word in "दो सौ हज़ार साढ़े पौने डेढ़ शे वन फाइव डबल వేలు இருநூறு".split()),  # noqa: SIM905
    *(f" {word} " for word in ("do", "teen", "sau", "din", "baje", "rupay", "rupaye", "l", "5k", "cr")),
]
INDIAN_LETTERS = st.characters(min_codepoint=0x600, max_codepoint=0xD7F)
TEXTS = (
    st.text(st.characters(exclude_categories=["Cs"]))
    | st.text(INDIAN_LETTERS)
    | st.lists(st.sampled_from(PIECES), max_size=12).map("".join)
)


@SEEDED
@given(TEXTS, st.sampled_from([UNKNOWN, *LANGUAGES]))
def test_the_quick_reading_of_any_text_is_the_full_one(text, language):
    passage = Passage(text, language)
    assert passage.texts == [word.text for word in passage.words]


@pytest.mark.parametrize("text", ["\ud800", "9" * 5000 + " lakh", "one point" + " one" * 500, "ஒன்று" * 500])
def test_absurd_text_does_not_raise(text):
    assert indic_normalize(text, UNKNOWN)
