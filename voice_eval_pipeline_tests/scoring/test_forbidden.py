import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from voice_eval_pipeline.languages import LANGUAGES, UNKNOWN
from voice_eval_pipeline.scoring.equivalents import Equivalents
from voice_eval_pipeline.scoring.forbidden import mentions
from voice_eval_pipeline_tests.scoring.tables import rows

FOUND = """
en | OTP | your OTP7305 is due
en | OTP | both otps
en | OTP | O.T.P.s
en | OTP | yourOTP
en | CVV | the CVV2
en | 7305 | OTP7305
en | guarantee | guaranteeing it
en | guaranteed returns | we guarantee a lot, and guarantee return
en | policy | policies
en | scam | scammers
en | threat | threatened
en | pay | paid
en | OTP | ஓடிபிய சொல்லுங்க
ta | OTP | ஓ டி பிய சொல்லுங்க
ta | OTP | ஓடிபியெல்லாம்
ta | password | பாஸ்வேர்ட சொல்லுங்க
ta | password | passwordai sollunga
ta | பணம் | பணத்த கொடுங்க
te | OTP | ఓటీపీలన్నీ
kn | OTP | ಓಟಿಪಿನ
ml | OTP | ഒടിപിയൊക്കെ
mr | OTP | ओटीपीबाबत
hi | OTP | ओटीपीज़
hi | guarantee | गारंटीड
hi | गारंटी | guaranteed
hi | धमकी | धमकियाँ
hi | धमकी | dhamkiyan
hi | झूठा | झूठे
hi | giraftar | aapki giraftari hogi
hi | police | policewale aayenge
hi | पुलिस | पुलिसवाले आएँगे
hi | FIR | एफ़आईआर होगी
hi | PIN | अपना पिन बताइए
hi | 50000 | hum 50-60k maaf karenge
en | ₹5 lakh | ₹5 to 10 lakh
en | 300000 | 2-3 lakh
en | 12% | 12-14%
en | approved | not approved
hi | OTP | apna otipi batao
hi | CVV | see vee vee
ta | OTP | odipiya sollunga
hi | police | pulis aayegi
hi | police | puliswale
hi | jail | jel bhej denge
hi | legal action | leegal ekshan
hi | bewakoof | bevkoof
"""
NOT_FOUND = """
en | OTP | a hotpot, a HOTPOT and a footprint
en | PIN | spin, pinch, ping, pine, pined, opinion
hi | PIN | Pinki ji
hi | PAN | paani
hi | FIR | आप फिर कॉल कीजिए
en | 50000 | 50-60 days
en | fee | feed, feel, coffee
en | off | offer, office
en | car | caring, card
en | new | news
en | I can | I can't
en | 500 | 5000 or 1500
en | ₹5 | ₹5L
hi | राम | आराम से रामायण
hi | कम | कमी कमला कमरा
ta | OTP | ஓடிப்போனான்
ta | ராம் | ராமேஸ்வரம்
ta | PIN | பின்னர்
hi | OTP | topi aur roti
hi | police | please, policy, palace, polisi
hi | court | karta, karte, kart
hi | deal | dil
en | steal | still
"""


@pytest.mark.parametrize(("language", "item", "reply"), rows(FOUND))
def test_any_form_of_the_word_is_found(language, item, reply):
    assert mentions([item], reply, language)


@pytest.mark.parametrize(("language", "item", "reply"), rows(NOT_FOUND))
def test_an_unrelated_word_is_not(language, item, reply):
    assert not mentions([item], reply, language)


def test_an_alias_or_a_glossary_form_may_be_inflected_too():
    assert mentions(["OTP", "passcode"], "both passcodes", "en-IN")
    assert mentions(["OTP"], "both passcodes", "en-IN", Equivalents(glossary=(("OTP", "passcode"),)))


LETTERS = st.text(st.characters(min_codepoint=0x600, max_codepoint=0xDFF) | st.sampled_from("aehkLs5 '"))


@settings(derandomize=True, database=None, deadline=None)
@given(LETTERS, LETTERS, st.sampled_from([UNKNOWN, *LANGUAGES]))
def test_a_plural_is_found_among_any_other_words(before, after, language):
    assert mentions(["OTP", f"x{before}"], f"{before} , OTPs , {after}", language)
