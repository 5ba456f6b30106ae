import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st
from indic_numtowords import num2words

from voice_eval_pipeline.languages import LANGUAGES, UNKNOWN, iso_code
from voice_eval_pipeline.scoring.indic import indic_normalize

COUNTED = [code for code, language in LANGUAGES.items() if language.has_voice]
COUNTED += ["as-IN", "mai-IN", "ne-IN", "ur-IN"]


def library_is_wrong(number, language):
    """In Kannada it says 82 for 83, cuts off round tens after a hundred, and can repeat a last 4 or 7."""
    pairs = (number % 100, number // 10**3 % 100, number // 10**5 % 100, number // 10**7)
    cut_off = number % 1000 > 100 and number % 10 == 0
    repeated = number > 1000 and number % 1000 in (4, 7)
    return language == "kn-IN" and (83 in pairs or cut_off or repeated)


@pytest.mark.parametrize("language", COUNTED)
def test_every_number_to_1100_round_trips(language):
    numbers = [number for number in range(1101) if not library_is_wrong(number, language)]
    read = [indic_normalize(num2words(number, lang=iso_code(language)), language) for number in numbers]
    assert read == list(map(str, numbers))


@pytest.mark.parametrize("language", COUNTED)
@settings(derandomize=True, database=None, deadline=None, max_examples=50)
@given(st.integers(1000, 10**9 - 1))
def test_large_numbers_round_trip(language, number):
    assume(not library_is_wrong(number, language))
    assert indic_normalize(num2words(number, lang=iso_code(language)), language) == str(number)


@pytest.mark.parametrize(
    ("language", "text", "expected"),
    [
        ("en-IN", "twenty-five hundred", "2500"),
        ("en-IN", "a hundred and six", "106"),
        ("en-IN", "two lakh, fifty thousand", "250000"),
        ("en-IN", "two thousand five hundred crore", "25000000000"),
        ("en-IN", "three hundred thousand", "300000"),
        ("en-IN", "2.5 lakhs", "250000"),
        ("en-IN", "minus seven point two five", "-7.25"),
        ("en-IN", "one hundred point zero five", "100.05"),
        ("en-IN", "nine eight zero one", "9801"),
        ("en-IN", "zero zero four two", "0042"),
        ("hi-IN", "5 लाख", "500000"),
        ("hi-IN", "-1.25 लाख", "-125000"),
        ("hi-IN", "2 लाख 50 हज़ार 300", "250300"),
        ("hi-IN", "उन्नीस सौ चौरासी", "1984"),
        ("hi-IN", "एक लाख करोड़", "1000000000000"),
        ("hi-IN", "डेढ़ हजार", "1500"),
        ("hi-IN", "सवा लाख", "125000"),
        ("hi-IN", "पौने दो सौ", "175"),
        ("hi-IN", "छह दशमलव पांच", "6.5"),
        ("hi-IN", "बिल five hundred है", "बिल 500 है"),
        ("mr-IN", "साडेतीनशे", "350"),
        ("bn-IN", "বারোশো", "1200"),
        ("gu-IN", "ત્રણસો વીસ", "320"),
        ("pa-IN", "ਢਾਈ ਲੱਖ", "250000"),
        ("od-IN", "ତିନିଶହ", "300"),
        ("ta-IN", "இருபத்தைந்தாயிரம்", "25000"),
        ("te-IN", "రెండువేల ఐదువందలు", "2500"),
        ("kn-IN", "ನೂರೈವತ್ತು", "150"),
        ("kn-IN", "ಎಂಬತ್ತ್ಮೂರು", "83"),
        ("ml-IN", "പതിനായിരം", "10000"),
        (UNKNOWN, "तीन सौ, ஐநூறு, दोनशे, ten", "300 500 200 10"),
    ],
)
def test_a_number_is_one_token(language, text, expected):
    assert indic_normalize(text, language) == expected


@pytest.mark.parametrize(
    ("language", "text", "expected"),
    [
        ("en-IN", "one hundred and two hundred", "100 and 200"),
        ("en-IN", "twenty, five", "20 5"),
        ("en-IN", "two thousand, five", "2000 5"),
        ("en-IN", "20 five", "20 5"),
        ("en-IN", "ten thirty", "10 30"),
        ("en-IN", "one hundred zero", "100 0"),
        ("en-IN", "a point and a minus", "a point and a minus"),
        ("en-IN", "lakhs of people", "lakhs of people"),
        ("hi-IN", "दो तीन दिन", "2 3 दिन"),
        ("hi-IN", "बीस पांच", "20 5"),
        ("hi-IN", "दो चार सौ", "2 400"),
        ("hi-IN", "दो हज़ार तीन हज़ार", "2000 3000"),
        ("hi-IN", "पचास हज़ार एक लाख", "50000 100000"),
        ("hi-IN", "पचास लाख एक करोड़", "5000000 10000000"),
        ("hi-IN", "500 दो", "500 2"),
        ("hi-IN", "दोनों सौदा", "दोनों सौदा"),
        ("ta-IN", "இருபது இருநூறு", "20 200"),
        ("te-IN", "వేలు", "వేలు"),
        ("te-IN", "రెండు లైక్ ఒక టైం", "2 లైక్ 1 టైం"),
        ("ta-IN", "ஐநூறு எடு", "500 எடு"),
        ("hi-IN", "सौ वन दो बिल्लियां", "100 वन 2 बिल्लियां"),
        ("sa-IN", "तीन", "तीन"),
        (UNKNOWN, "तेरा नाम", "तेरा नाम"),
    ],
)
def test_separate_numbers_and_ordinary_words_stay_apart(language, text, expected):
    assert indic_normalize(text, language) == expected
