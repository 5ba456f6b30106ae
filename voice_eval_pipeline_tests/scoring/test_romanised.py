import pytest

from voice_eval_pipeline.scoring.equivalents import Equivalents
from voice_eval_pipeline.scoring.error_rates import count_edits
from voice_eval_pipeline.scoring.indic import indic_normalize
from voice_eval_pipeline_tests.scoring.tables import rows

SAME = """
hi | मुझे यह वह क्यों नहीं चाहिए | mujhe ye wo kyun nahi chahiye
hi | मैं ठीक हूँ बहुत अच्छा धन्यवाद | mai thik hu bohot acha dhanyawad
hi | कृपया थोड़ा इंतज़ार कीजिए | kripya thoda intezaar kijiye
hi | आपका खाता बंद कर दो | aap ka khata band kar do
hi | आप का ज्ञान | aapka gyan
hi | कितने रुपये एक साथ | kitne rupaye ek saath
hi | theek hai toh woh nahin keejie | thik hai to vo nahi kijiye
hi | aap ka kyaa hoon | aapka kya hun
hi | do din mein | 2 din me
hi | do teen din | 2 3 din
hi | saadhe teen baje | 3:30 baje
hi | das rupaye pachas paise | ₹10.50
hi | paanch se das din | 5-10 din
ta | எனக்கு பணம் வரவில்லை | enakku panam varavillai
ta | enakku theriyadhu | enaku teriyathu
te | నాకు డబ్బులు రాలేదు | naaku dabbulu raaledu
kn | ನನಗೆ ಹಣ ಬಂದಿಲ್ಲ | nanage hana bandilla
ml | ഞാൻ എന്റെ പണം പറഞ്ഞു | njan ente panam paranju
bn | ধন্যবাদ আপনার সমস্যা হয়েছে | dhonnobad apnar somossa hoyeche
mr | मला पैसे मिळाले नाहीत | mala paise milale nahit
gu | મને પૈસા મળ્યા નથી | mane paisa malya nathi
pa | ਮੈਨੂੰ ਪੱਕਾ ਨਹੀਂ ਮਿਲੇ | mainu pakka nahi mile
od | ମୋ ଟଙ୍କା ଆସିନାହିଁ | mo tanka asinahin
unknown | मेरा नाम | mera naam
"""
DIFFERENT = """
hi | मेरा | meri
hi | बन | bana
hi | कम | kaam
hi | किया | kya
hi | खाना | kana
hi | थी | the
hi | सात | saath
hi | kam | kaam
hi | hai | hain
hi | gaya | gaye
hi | feel | fill
hi | now here | nowhere
hi | bees pachees | 2025
hi | what do you do | what 2 you 2
en | teen | 3
en | paisa nahi | paisa nahin
ta | வந்தான் | vanthaal
"""
NUMBERS = """
hi | ek hazaar do sau ninyanve | 1299
hi | dedh lakh rupay | 150000 ₹
hi | paune do lakh | 175000
hi | saat sau saath | 760
hi | 5 hajar rupaiye | 5000 ₹
hi | dus pratishat | 10 %
hi | gyara, baarah, sattar, pachattar | 11 12 70 75
hi | nau aath do do ek | 98221
hi | do baar | 2 baar
hi | kar do | kar do
hi | ek saath | 1 saath
hi | please do so | please do so
hi | I will do hundred percent | i will do 100 %
hi | RuPay card | rupay card
hi | do kharab the | do kharab the
hi | a day at the bar | a day at the bar
en | teen hazaar do sau | 3200
en | teen drivers | teen drivers
ta | irandaayirathu ainooru roobai | 2500 ₹
ta | irubathanju | 25
ta | 5 hazaar | 5000
te | rendu vela aidu vandalu | 2500
kn | eradu savirada ainooru | 2500
ml | randayiram | 2000
bn | dui hajar pachsho taka | 2500 ₹
mr | don hajar pachshe | 2500
pa | panj sau das | 510
"""


def errors(one, other, language, **equivalents):
    both = (one, other), (other, one)
    return [count_edits(*pair, language, (), Equivalents(**equivalents)).indic_wer.errors for pair in both]


@pytest.mark.parametrize(("language", "one", "other"), rows(SAME))
def test_a_romanisation_is_forgiven_either_way(language, one, other):
    assert errors(one, other, language) == [0, 0]


@pytest.mark.parametrize(("language", "one", "other"), rows(DIFFERENT))
def test_another_word_is_an_error_either_way(language, one, other):
    assert all(errors(one, other, language))


@pytest.mark.parametrize(("language", "text", "expected"), rows(NUMBERS))
def test_romanised_numbers_are_read_and_everyday_words_are_not(language, text, expected):
    assert indic_normalize(text, language) == expected


def test_a_suite_can_require_the_references_script():
    assert errors("मेरा पैसा दो सौ", "mera paisa do sau", "hi-IN", loanwords=False) == [2, 2]
