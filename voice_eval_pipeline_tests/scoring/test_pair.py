import pytest
from hypothesis import given
from hypothesis import strategies as st
from indic_numtowords import num2words

from voice_eval_pipeline.languages import UNKNOWN, resolve_language
from voice_eval_pipeline.scoring.entities import match_entities
from voice_eval_pipeline.scoring.equivalents import Equivalents
from voice_eval_pipeline.scoring.error_rates import count_edits, word_edits
from voice_eval_pipeline.scoring.indic import indic_normalize
from voice_eval_pipeline.scoring.pair import align_pair
from voice_eval_pipeline_tests.scoring.tables import rows


def errors(reference, hypothesis, language, **equivalents):
    edits = count_edits(reference, hypothesis, resolve_language(language), (), Equivalents(**equivalents))
    return edits.indic_wer.errors


SAME = """
en | > 5,000 | more than five thousand
en | 18+ | eighteen plus
hi | 5000+ | पाँच हज़ार प्लस
en | O+ve | O positive
en | dial *121# | dial star one two one hash
en | R&D | R and D
en | >> Settings > Account -> 5 | settings account 5
hi | saare teen lakh | साढ़े तीन लाख
hi | मुझे पाँच सौ दो | मुझे 500 दो
hi | पाँच सौ दो रुपये | ₹502
hi | सवा तीन बजे | 3.15 बजे
hi | डेढ़ घंटे | 1.50 घंटे
hi | मार्च बीस पच्चीस | मार्च 2025
hi | उन के घर पर | उनके घर पर
hi | आज दोपहर को | आज दो पहर को
ta | அனுப்பி விட்டேன் | அனுப்பிவிட்டேன்
en | call 70123 45678 now | call 7012345678 now
en | 701 234 5678 | 70123-45678
en | plus nine one seven oh one two triple three | +91 7012333
en | the code is double four | the code is 44
en | flat two oh seven | flat 207
en | two fifty rupees | Rs 250
en | born in nineteen eighty four | born in 1984
en | two and a half lakh | 2,50,000
en | seven point five zero | 7.5
en | Rs 12,000.00 | twelve thousand rupees
en | ninety rupees and five paise | ₹90.05
en | five to ten days | 5-10 days
en | the thirty second floor | the 32nd floor
en | on the first of April twenty twenty six | on 01/04/2026
en | April first | 1 Apr
en | half a lakh, or a crore and a half | 50000 or 1.5 crore
en | point two five | 0.25
en | two thirty PM | 2.30 pm
en | quarter to five | 4:45
en | at six thirty p m | at 6:30pm
en | at six pm | at 18:00
en | P N R four two seven | PNR427
en | K.Y.C. is due | KYC is due
en | twenty, five | twenty five
hi | इक्कीसवीं किस्त | 21वीं किस्त
hi | दूसरी तारीख | 2 तारीख
hi | सवा चार बजे | 4:15 बजे
hi | सवा चार बजे | 4.15 बजे
hi | नौ बजकर पाँच मिनट | 9:05
hi | पचास पैसे | ₹0.50
hi | सिक्स हंड्रेड फिफ्टी | 650
hi | सेवन डबल टू नाइन | 7229
hi | फिफ्टी रुपये | ₹50
hi | पी एन आर चार दो सात | PNR427
ta | இருபதாம் தேதி | 20-ஆம் தேதி
ta | எட்டரை மணிக்கு | 8:30 மணிக்கு
ta | ஐநூறுக்கு | 500க்கு
ta | டூ தௌசண்ட் | 2000
te | ఐదవ తేదీ | 5వ తేదీ
te | మూడున్నర గంటలకు | 3:30 గంటలకు
te | ఫైవ్ హండ్రెడ్ | 500
kn | ಹತ್ತನೇ | 10ನೇ
kn | ಮೂರೂವರೆ ಸಾವಿರ | 3500
ml | അഞ്ചാം തീയതി | 5-ാം തീയതി
ml | പത്തര | 10:30
bn | পাঁচটা | 5টা
gu | દસમી | 10મી
ur | ساڑھے تین ہزار | 3500
hi | क्रेडिट कार्ड का बैलेंस | credit card का balance
hi | नेटबैंकिंग से कैश बैक | net banking से cashback
hi | केवाईसी और एटीएम | KYC और ATM
hi | ओ टी पी | OTP
mr | बँक अकाउंट | bank account
bn | ব্যাংক লোন পেমেন্ট কার্ড ওটিপি | bank loan payment card OTP
gu | બેંક લોન પેમેન્ટ કાર્ડ ઓટીપી | bank loan payment card OTP
pa | ਬੈਂਕ ਲੋਨ ਪੇਮੈਂਟ ਕਾਰਡ ਓਟੀਪੀ | bank loan payment card OTP
or | ବ୍ୟାଙ୍କ ଲୋନ ପେମେଣ୍ଟ କାର୍ଡ ଓଟିପି | bank loan payment card OTP
ta | பேங்க் லோன் பேமெண்ட் கார்டு ஓடிபி | bank loan payment card OTP
te | బ్యాంక్ లోన్ పేమెంట్ కార్డు ఓటీపీ | bank loan payment card OTP
kn | ಬ್ಯಾಂಕ್ ಲೋನ್ ಪೇಮೆಂಟ್ ಕಾರ್ಡ್ ಓಟಿಪಿ | bank loan payment card OTP
ml | ബാങ്ക് ലോൺ പേയ്മെന്റ് കാർഡ് ഒടിപി | bank loan payment card OTP
ta | லோனுக்கு | loan-க்கு
te | అకౌంట్లో | accountలో
hi | ऑर्डर और डॉक्टर | आर्डर और डाक्टर
hi | मैंने उन्होंने में | मैने उन्होने मे
hi | टिकट रिफंड मैसेज कैंसल | टिकिट रीफंड मेसेज कैंसिल
te | కార్డు | కార్డ్
te | రెండు లక్షలన్నర | 250000
te | కోటిన్నర | 1.5 Cr
ta | அரை லட்சம் | 50000
en | one and half lakh | 150000
en | ₹2.5L | two and a half lakh rupees
en | 50k | fifty thousand
en | 4.500E+03 | 4500
en | card XXXX 7305 | card XXXX7305
en | I cannot, it's not mine | I can't, it isn't mine
en | I’m sure we'll pay and I won't | I am sure we will pay and I will not
en | dont | don't
en | ravi underscore k at the rate gmail dot com | ravi_k@gmail.com
en | ravi kumar at gmail dot com | ravikumar@gmail.com
en | a dot rao nineteen ninety at yahoo dot co dot in | a.rao1990@yahoo.co.in
hi | आशा एट जीमेल डॉट कॉम | asha@gmail.com
hi | raajeev at example dot com | rajiv@example.com
hi | mera mail asha@example.com nahin | mera mail ASHA@example.com nahi
en | one and a half lakh | 1½ lakh
en | one and a half lakh | 1 1/2 lakh
hi | पौने तेरह प्रतिशत | 12¾%
hi | सवा तीन बजे | 3¼ बजे
en | five to ten lakh | 5-10 lakh
en | fifty to sixty thousand | 50-60k
en | five to ten crore | 5-10 Cr
en | five to ten lakh rupees | ₹5-10L
hi | पाँच से दस लाख रुपये | ₹5 से 10 लाख
en | send five hundred rupees to 9876543210 | send ₹500 to 9876543210
"""
DIFFERENT = """
en | >5000 | <5000
en | >=5000 | >5000
en | ≤ ₹5000 | ₹5000
en | 5000+ | 5000
en | ±5 | 5
en | 5×3 | 5+3
en | O+ve | O-ve
en | *121# | 121
hi | साढ़े तीन लाख | सारे तीन लाख
hi | vijay@ybl | wijay@ybl
hi | mail raajeev@example.com hai | mail rajiv@example.com hai
hi | paisa.example.com | paisaa.example.com
en | ok@example.com | okay@example.com
en | 1½ lakh | 11/2 lakh
en | 1 1/3 lakh | 11/3 lakh
hi | दो ढाई प्रतिशत | 22.5 प्रतिशत
en | five to ten lakh | 5-10k
en | five to ten lakh rupees | ₹5-11 lakh
hi | पाँच सौ दो | 500 2
hi | दो तीन दिन | 23 दिन
hi | दो तीन दिन | 23दिन
hi | दस बारह दिन | 1012 दिन
hi | पचास साठ रुपये | ₹5060
hi | बीस पच्चीस दिन | 2025 दिन
hi | बीस तीस रुपये | ₹2030
hi | साढ़े तीन बजे | 3.50 बजे
hi | सवा तीन बजे | 3.25 बजे
mr | साडेतीन वाजता | 3.50 वाजता
ta | பத்தரை மணிக்கு | 10.50 மணிக்கு
hi | दो तीन हज़ार | 23000
hi | बीस पाँच | 205
hi | सौ दो सौ | 100200
hi | साढ़े चार किलो | 4 30 किलो
hi | साढ़े चार बजे | 4:50 बजे
hi | दसवाँ | 10वीं
hi | दस | thus
hi | राम की | राम key
hi | कम करो | come करो
hi | राम के | राम K
hi | सपोर्ट | sport
hi | ब्लॉक | unblock
hi | पीएफ | BF
hi | फिफ्टीन | fifty
hi | फिफ्टीन थाउज़ेंड | 50000
ta | ஐநூறுக்கு | 500ல்
en | 10,20 | 1020
en | 2-3000 | 23000
en | 500 600 | 500600
en | 12 500 rupees | 125 00 rupees
en | 2 3 km | 23 km
en | 1-12-2024 | 11-2-2024
en | 05/06/2024 | 06/05/2024
en | the fifth of June 2024 | 06/05/2024
en | 10:30 | 1030
en | 10:30 | 10.30 rupees
en | four point five | 4:30
en | eight six | 8:06
en | six am | 18:00
en | ten past five | 10:05
en | ninety rupees five paise | ₹90.50
en | 100 | 10.0
en | 007 | 7
en | -5 | 5
en | fifth floor | 5 floor
en | 5 to 10 | 5 10
en | +91 | 91 plus
en | a part | apart
en | not able | notable
hi | साढ़े आठ प्रतिशत | 8:30 प्रतिशत
hi | साढ़े आठ किलो | 8:30 किलो
hi | माल | मॉल
hi | अनिल | अनल
hi | दिखा | देखा
ta | வீடு | வீட
en | can | can't
en | it is | it has
en | we're | were
en | a.rao@example.com | a_rao@example.com
en | ₹5 L | ₹5
"""


@pytest.mark.parametrize(("language", "one", "other"), rows(SAME))
def test_what_says_the_same_is_forgiven_either_way(language, one, other):
    assert (errors(one, other, language), errors(other, one, language)) == (0, 0)


@pytest.mark.parametrize(("language", "one", "other"), rows(DIFFERENT))
def test_what_differs_is_an_error_either_way(language, one, other):
    assert errors(one, other, language) and errors(other, one, language)


def test_only_the_real_error_is_left_and_the_reference_keeps_its_length():
    said, heard = align_pair("मेरा लोन इस के बाद 3:30 बजे", "मेरी loan इसके बाद साढ़े तीन बजे", "hi-IN")
    assert (" ".join(said), " ".join(heard)) == ("मेरा लोन इस के बाद 3 30 बजे", "मेरी लोन इस के बाद 3 30 बजे")


def test_tags_are_left_out_of_a_reference_but_cost_a_transcript():
    assert errors("<noise> yes </noise> [background speech]", "yes", "en") == 0
    assert errors("<noise> yes", "<noise> yes", "en") == 0
    assert errors("yes", "[music] yes", "en") == 1
    assert errors("pay [500]", "pay", "en") == 1


def test_the_switch_leaves_numbers_alone():
    assert errors("लोन की ईएमआई टू हंड्रेड", "loan की EMI 200", "hi", loanwords=False) == 2


def test_a_glossary_joins_forms_of_any_length_for_rates_and_entities():
    glossary = (("NACH mandate", "नैच"), ("bounce", "लौटा"))
    assert errors("नैच फिर लौटा", "nach mandate फिर bounce", "hi", glossary=glossary) == 0
    assert errors("नैच", "bounce", "hi", glossary=glossary) == 1
    found = match_entities([["NACH mandate"]], "मेरा नैच", "hi-IN", Equivalents(glossary=glossary))
    assert found.missed == []


def test_a_long_call_is_forgiven_throughout():
    said, heard = "मेरा लोन इस के बाद कल सुबह ठीक समय पर आया ", "मेरा loan इसके बाद कल सुबह ठीक समय पर आया "
    assert errors(said * 200, heard * 200, "hi") == 0
    assert errors("लोन " * 300, "loan " * 300, "hi") == 0


@given(st.integers(1, 10**7), st.integers(1, 10**7), st.sampled_from(["en", "hi", "ta", "ne", "ur"]))
def test_no_amount_passes_for_another(said, heard, language):
    words = num2words(said, lang=language)
    for other in {heard, said * 10, said + 1, said // 10, said % 1000} - {said}:
        assert errors(words, str(other), language)
        assert match_entities([[str(other)]], words, resolve_language(language)).missed


WORDS = (
    "0 5 05 12 30 2024 3:30 1.5 -2 1/2 1.2.3 5th 80s 5வது + - , ₹ % oh double five twenty hundred first "
    "point minus half and a past to of the march pm dot paise दो साढ़े बजे लोन loan e m i फाइव ஐநூறுக்கு <x> ् ½ "
    "do sau hazaar din rupay 5l k cr can't not"
)
TEXTS = st.lists(st.sampled_from(WORDS.split()), max_size=10).map(" ".join)


@given(TEXTS, TEXTS, st.sampled_from([UNKNOWN, "hi-IN", "ta-IN"]))
def test_aligning_together_never_adds_an_error(reference, hypothesis, language):
    reference = reference.replace("<x>", "")
    apart = word_edits(indic_normalize(reference, language), indic_normalize(hypothesis, language))
    together = count_edits(reference, hypothesis, language).indic_wer
    assert together.errors <= apart.errors and together.reference_length == apart.reference_length
    match_entities([[reference]], hypothesis, language)
