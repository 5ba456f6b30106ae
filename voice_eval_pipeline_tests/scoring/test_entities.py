import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from voice_eval_pipeline.languages import LANGUAGES, UNKNOWN
from voice_eval_pipeline.records.result import EntityCounts
from voice_eval_pipeline.scoring.entities import holds, match_entities
from voice_eval_pipeline.scoring.list_cells import entities_in
from voice_eval_pipeline_tests.scoring.tables import rows


@pytest.mark.parametrize(
    ("language", "entity", "transcript"),
    [
        ("en-IN", "New Delhi", "to newdelhi, please"),
        ("en-IN", "Asha", "Asha's order"),
        ("en-IN", "TN09X77", "it is tn-09 x 77."),
        ("en-IN", "TN 09", "tn -09"),
        ("en-IN", "98400 12345", "9 8 4 0 0 1 2 3 4 5"),
        ("en-IN", "125000", "pay Rs.1,25,000/-"),
        ("en-IN", "₹750", "750 rupees"),
        ("en-IN", "750", "Rs750"),
        ("en-IN", "4417", "order 4417 2 times"),
        ("en-IN", "2.5", "take 2.5 ml"),
        ("en-IN", "40", "forty"),
        ("en-IN", "OTP", "never share your O.T.P."),
        ("en-IN", "O.T.P.", "the OTP is"),
        ("en-IN", "Rs 4,500.00", "four thousand five hundred"),
        ("en-IN", "₹10.50", "ten rupees fifty paise"),
        ("en-IN", "9855210346", "nine eight double five two one oh three four six"),
        ("en-IN", "3:30", "at half past three"),
        ("en-IN", "5 March", "on the fifth of March"),
        ("en-IN", "gate 4", "gate four, please"),
        ("hi-IN", "4500", "साढ़े चार हज़ार भरे"),
        ("hi-IN", "पाँच सौ", "₹500 भरे"),
        ("hi-IN", "LN4567", "एल एन चार पाँच छह सात है"),
        ("hi-IN", "credit card", "मेरा क्रेडिट कार्ड"),
        ("hi-IN", "ओटीपी", "OTP बताइए"),
        ("ta-IN", "OTP", "உங்கள் ஓடிபியைச் சொல்லுங்கள்"),
        ("ta-IN", "OTP", "ஓ.டி.பி.யை"),
        ("ta-IN", "OTP", "அந்த ஓ டி பியை"),
        ("ta-IN", "credit card", "என் கிரெடிட் கார்டை"),
        ("te-IN", "OTP", "ఓటీపీని చెప్పండి"),
        ("kn-IN", "OTP", "ಒಟಿಪಿಯನ್ನು ಹೇಳಿ"),
        ("bn-IN", "OTP", "ওটিপিটা বলুন"),
        ("mr-IN", "OTP", "ओटीपीची गरज"),
        ("ta-IN", "2500", "இரண்டாயிரத்து ஐந்நூறுக்கு"),
        ("ta-IN", "ஐந்நூறு", "ஐந்நூறுக்கு"),
        ("hi-IN", "750", "७५०रुपये"),
        ("hi-IN", "फ़रीदाबाद", "फरीदाबाद से"),
        ("as-IN", "গুৱাহাটী", "গুৱাহাটীলৈ যাম"),
        ("bn-IN", "কলকাতা", "কলকাতায় থাকি"),
        ("gu-IN", "સુરત", "સુરતમાંથી"),
        ("kn-IN", "ಮೈಸೂರು", "ಮೈಸೂರಿನಲ್ಲಿ"),
        ("kn-IN", "ಹಾಸನ", "ಹಾಸನದಲ್ಲಿದ್ದೇನೆ"),
        ("ml-IN", "കൊച്ചി", "കൊച്ചിയിലേക്ക്"),
        ("ml-IN", "കണ്ണൂർ", "കണ്ണൂരിൽ"),
        ("ml-IN", "കൊല്ലം", "കൊല്ലത്ത്"),
        ("mr-IN", "नाशिक", "नाशिकला"),
        ("mr-IN", "ठाणे", "ठाण्यात"),
        ("od-IN", "କଟକ", "କଟକରୁ"),
        ("ta-IN", "சேலம்", "சேலத்திற்குச் செல்"),
        ("ta-IN", "வேலூர்", "வேலூரில்"),
        ("ta-IN", "அண்ணா நகர்", "அண்ணா நகருக்கு"),
        ("ta-IN", "750", "750க்கு"),
        ("te-IN", "వరంగల్", "వరంగల్\u200cలో"),
        ("te-IN", "UPI", "UPIతో"),
        (UNKNOWN, "மதுரை", "மதுரையில்"),
    ],
)
def test_found(language, entity, transcript):
    assert match_entities([[entity]], transcript, language).missed == []


@pytest.mark.parametrize(
    ("language", "entity", "transcript"),
    [
        ("ta-IN", "OTP", "ஓடிப்போனான்"),
        ("ta-IN", "credit card", "டெபிட் கார்டை"),
        ("en-IN", "Anu", "call Anupam"),
        ("en-IN", "Anu", "an umbrella"),
        ("en-IN", "75", "750"),
        ("en-IN", "75", "7.5"),
        ("en-IN", "5", "7.5"),
        ("en-IN", "7", "7.5"),
        ("en-IN", "7.5", "7 5"),
        ("en-IN", "25", "25,000"),
        ("en-IN", "40", "it is -40"),
        ("en-IN", "-40", "it is 40"),
        ("en-IN", "seat 4", "seat 4B"),
        ("en-IN", "five thousand", "i paid twenty five thousand"),
        ("hi-IN", "पाँच सौ", "चार हज़ार पाँच सौ भरे"),
        ("hi-IN", "50", "50 हज़ार भरे"),
        ("hi-IN", "23", "दो तीन दिन"),
        ("hi-IN", "23000", "दो तीन हज़ार"),
        ("hi-IN", "50", "पचास रुपये बीस पैसे"),
        ("ta-IN", "ஐந்நூறு", "இரண்டாயிரத்து ஐந்நூறுக்கு"),
        ("ta-IN", "2000", "இரண்டாயிரத்து ஐந்நூறுக்கு"),
        ("en-IN", "30", "at 3:30"),
        ("en-IN", "20", "the twenty first"),
        ("en-IN", "5", "double five"),
        ("en-IN", "₹5", "5 percent"),
        ("en-IN", "₹50", "fifty paise"),
        ("en-IN", "$8", "₹8"),
        ("en-IN", "LN4567", "l n zero zero four five six seven"),
        ("en-IN", "5 March", "the twenty fifth of March"),
        ("hi-IN", "key", "उस की"),
        ("en-IN", "?", "what?"),
        ("en-IN", "Anu", ""),
        ("hi-IN", "कम", "कमला"),
        (UNKNOWN, "कम", "कमला"),
        ("pa-IN", "ਰਾਜ", "ਰਾਜੇ"),
        ("mr-IN", "राम", "रामायण"),
        ("bn-IN", "রাজ", "রাজধানী"),
        ("ta-IN", "ராம்", "ராமேஸ்வரம்"),
        ("ta-IN", "75", "750க்கு"),
        ("te-IN", "విజయ", "విజయవాడ"),
        ("kn-IN", "ಮಂಗಳ", "ಮಂಗಳೂರು"),
    ],
)
def test_missed(language, entity, transcript):
    assert match_entities([[entity]], transcript, language).missed == [0]


FOUND = """
hi | 3200 | teen hazaar do sau rupaye
en | ₹5000 | आपका बकाया ₹5 हज़ार है
en | ₹5,00,000 | up to Rs. 5L
en | ₹25,000 | pay 25k now
en | 500000 | **₹5** lakh
en | 4.500E+03 | ₹4,500
en | 7305 | card XXXX7305
en | 7305 | card 4111XXXXXXXX7305
en | XXXX7305 | the card ending in 7305
en | 9012345678 | call +919012345678
en | 9012345678 | call 090123 45678
en | +91 90123 45678 | call 9012345678
en | do not share | don't share it
en | McDonalds | at McDonald's
en | can | we can, not they
en | asharao@example.com | it is asha rao at example dot com
en | example.com | see www.example.com
en | ₹500 | 500 to 2 lakh
en | ₹500 | ₹500 K.Y.C. fee
hi | ₹500 | ₹500 k liye
en | 5 | 5 m away
en | MH12MN4321 | the car is MH 12 MN 4321
en | 25000000 | a cover of ₹2 Cr 50 L
hi | 2 | do din mein
hi | Ramesh | रमेश जी
ta | password | பாஸ்வேர்டை
ta | Madurai | மதுரையில்
ta | Chennai | Chennaila irukku
hi | 350000 | saare teen lakh
hi | 350000 | साड़े तीन लाख
hi | 275000 | पोने तीन लाख
hi | 5000 | saare 5000 wapas
hi | 500 | paanch so rupaye
hi | 2500 | do hazzaar paanch sau
hi | 1000 | मेरे पास हज़ार रुपये
en | 2-3 lakh | two to three lakh
en | 300000 | option 2, 3 lakh
en | 5000 | increased from 4000 to 5000
en | 5000 | Plan A - 5000, Plan B - 6000
en | 5000 | <b>5000</b> + GST
en | 4821 | 4111-4821
en | 3 | press 2 or 3
en | >5000 | more than five thousand
en | share | do not share it
en | approved | why not? Approved.
en | L&T | L and T
en | 3 | 3 so far
en | 500 | 99999999999999999999999999999999999 500
en | first | so first, pay
"""
MISSED = """
en | ₹7 | ₹7 hazaar
en | ₹7 | ₹7 L
en | ₹7 | a loan of 7 L
en | ₹7 | ₹7 Cr
en | $7 | $7 B
en | ₹7 | ₹7 LPA
en | ₹7 | ₹7 thousands
en | ₹7 | ₹7+ lakh
en | ₹7 | ₹7 000
en | ₹7 | ₹7-10 lakh
en | ₹7 | ₹7 to 10 L
hi | ₹7 | सात से दस हज़ार रुपये
mr | ₹7 | ₹7 लाखांचे
te | ₹7 | ₹7 కోట్లకు
ta | ₹7 | ₹7 latchathukku
kok | ₹7 | ₹7 लाख
en | ₹7 | within 7 days
en | ₹7 | at 7 pm
en | ₹7 | on 7-11-2026
en | ₹7 | 7 per cent
en | ₹7 | 7 USD
en | 7 | 7½ years
en | 100000 | ½ lakh
en | 100000 | 1 1/2 lakh
en | 100000 | 1 1/3 lakh
en | 7 | 7 dozen
en | 7:00 | 7 days
te | 100000 | లక్షన్నర
en | can | we can't
en | can | we can`t
en | can | we can not
en | you are | you're not
en | refundable | it is non-refundable
hi | 2 | kar do
hi | 60 | ek saath
hi | नौ | no problem
hi | RuPay | pay ₹500
en | 7305 | XXXX17305
en | 7305 | AB7305
en | 1234567890 | 01234567890
en | 9012345678 | +19012345678
en | rao@example.com | asha.rao@example.com
en | asha@example.co | asha@example.co.in
hi | asha@example.com | aasha@example.com
hi | ZAQWER | JAKVER
en | 300000 | 2-3 lakh
en | 300000 | 2L-3L
en | 200000 | 2L-3L
en | 300000 | between two lakh and three lakh
hi | 300000 | दो तीन लाख
hi | 300000 | 2 se lekar 3 lakh
te | 300000 | రెండు మూడు లక్షలు
en | 7 working days | 5 to 7 working days
en | 12% | 10% to 12%
en | 5000 | ₹4,000–₹5,000
hi | 300000 | saare teen lakh
hi | 300000 | सारे तीन लाख
hi | 300000 | 3 lakh 50k
hi | 300000 | teen lakh pachhas hazar
hi | 100000 | dhed lakh
hi | 100000 | कई लाख
hi | 1000 | no hazar
hi | 5 | 5 lack
en | 100000 | a couple of lakh
en | 700 | she sat so still
en | 900 | I said no so please
en | >5000 | <5000
en | B+ | B-
en | approved | it has not yet been approved
en | eligible | you aren't eligible
hi | approved | approved nahi hua
"""


@pytest.mark.parametrize(("language", "entity", "text"), rows(FOUND))
def test_a_value_is_found_however_it_is_written(language, entity, text):
    assert holds([entity], text, language)


@pytest.mark.parametrize(("language", "entity", "text"), rows(MISSED))
def test_a_value_is_not_found_in_another(language, entity, text):
    assert not holds([entity], text, language)


def test_an_end_of_a_range_is_found_if_the_reference_has_it_so():
    def missed(reference):
        return match_entities([["15"]], "दस पंद्रह दिन", "hi-IN", reference=reference).missed

    assert (missed("10-15 दिन"), missed("15 दिन")) == ([], [0])


def test_a_number_that_a_spreadsheet_rounded_is_refused():
    assert entities_in("4.500E+03 | 1E+05") == [("4.500E+03",), ("1E+05",)]
    for cell in ("9.01E+09", "9,01E+09", "4.82E+05", '["9E+09"]'):
        with pytest.raises(ValueError, match="a spreadsheet rounded"):
            entities_in(cell)


def test_an_alias_counts_and_misses_are_listed_by_position():
    entities = [["12"], ["Pune", "पुणे"], ["Goa", "गोवा"]]
    assert match_entities(entities, "पुणे जाना है", "hi-IN") == EntityCounts(3, [0, 2])


def test_no_entities():
    assert match_entities([], "hello", "en-IN") == EntityCounts(0, [])


@settings(derandomize=True, database=None, deadline=None)
@given(st.text(st.characters(exclude_categories=["Cs"])), st.sampled_from([UNKNOWN, *LANGUAGES]))
def test_an_entity_said_exactly_is_found(text, language):
    entity = f"x {text}"
    assert match_entities([[entity]], f"x , {entity} , y", language).missed == []
