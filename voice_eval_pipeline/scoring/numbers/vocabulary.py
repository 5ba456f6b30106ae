"""What each word means as part of a number. A language's words are loaded when its script is first met.

indic-numtowords spells 0 to 99. The table adds scales and their inflections, fused hundreds, fractions, and
common spellings that the library lacks. An entry is `value:word/word`.
"""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from decimal import Decimal
from functools import cache
from itertools import islice

from rapidfuzz.distance import Levenshtein

from voice_eval_pipeline.languages import UNKNOWN, iso_code
from voice_eval_pipeline.scoring.numbers.grammar import (
    CRORE,
    SCALES,
    THOUSAND,
    Lexicon,
    Part,
    Parts,
    Role,
    as_compound,
    value_of,
)
from voice_eval_pipeline.scoring.romanised import (
    RomanisedIndex,
    is_surely_romanised,
    plain_romanisation,
    romanise,
)
from voice_eval_pipeline.scoring.scripts import LATIN, OWN_SCRIPTS, script_of
from voice_eval_pipeline.scoring.spelling import fold_spelling, folded_words


@dataclass(frozen=True, slots=True)
class Vocabulary:
    scales: str
    counts: str = ""
    hundreds: str = ""
    bound_counts: str = ""
    bound_scales: str = ""
    offsets: str = ""
    fractions: str = ""
    # `letters>others`: any count that ends in the first is also written with the second.
    respellings: str = ""
    point: str = ""
    minus: str = ""
    # Whether 42 is said as "forty" and "two", not as a word of its own.
    units_follow_tens: bool = False


VOCABULARIES = {
    "en-IN": Vocabulary(
        scales="1e2:hundred 1e3:thousand 1e5:lakh/lac 1e6:million 1e7:crore "
        "1e9:billion 1e12:trillion 1e15:quadrillion",
        bound_counts="1:a",
        bound_scales="1e5:lakhs/lacs 1e6:millions 1e7:crores 1e9:billions",
        point="point",
        minus="minus",
        units_follow_tens=True,
    ),
    "hi-IN": Vocabulary(
        scales="1e2:सौ 1e3:हज़ार 1e5:लाख 1e6:मिलियन 1e7:करोड़ 1e9:बिलियन",
        bound_counts="0.5:आधा/आधे 0.75:पौन 1.5:डेड",
        bound_scales="1e9:अरब 1e11:खरब",
        counts="0:ज़ीरो/सिफ़र 1.5:डेढ़ 2.5:ढाई/अढ़ाई 6:छह/छे/छ/छै 17:सतरह/सत्तरह 18:अठारह/अट्ठारा "
        "19:उन्निस 21:इकीस 22:बाइस "
        "23:तेइस 25:पचीस 27:सत्ताइस 28:अट्ठाइस/अठाईस/अठ्ठाईस 29:उन्तीस/उनत्तीस 31:इकत्तीस 33:तेंतीस 34:चौतीस "
        "39:उन्तालीस 42:बियालीस 43:तिरालीस 44:चौवालीस/चवालीस 46:छयालीस 49:उनंचास/उन्चास 53:तिरपन 54:चौअन "
        "58:अठावन 63:तिरसठ 64:चौसठ 66:छियासठ 67:सड़सठ 75:पिचहत्तर/पचत्तर/पिचत्तर 78:अठत्तर "
        "15:पंदरह/पंधरा 79:उनासी 88:अट्ठासी 91:इक्यानबे "
        "92:बानबे/बयानवे 93:तिरानबे 94:चौरानबे 95:पचानबे/पंचानवे/पंचानबे 96:छियानबे 97:सत्तानबे/सतानवे "
        "98:अट्ठानबे/अठानवे 99:निन्यानबे 85:पिच्चासी",
        offsets="0.25:सवा/सावा/सव्वा 0.5:साढ़े/साड़े -0.25:पौने/पोने",
        point="दशमलव पॉइंट प्वाइंट",
        minus="माइनस",
    ),
    "mr-IN": Vocabulary(
        scales="1e3:हजार 1e5:लाख 1e7:कोटी/करोड 1e9:अब्ज",
        bound_counts="0.5:अर्धा 0.75:पाऊण",
        bound_scales="1e2:शे",
        hundreds="1:शंभर 1.25:सव्वाशे",
        counts="1.5:दीड 2.5:अडीच 5:पांच 28:अट्ठावीस 33:तेहतीस 44:चौवेचाळीस 46:शेहेचाळीस "
        "51:एकावन्न 54:चोपन्न 67:सदुसष्ठ 71:एक्काहत्तर 76:शहात्तर 81:एक्क्याऐंशी 99:नव्व्याण्णव "
        "62:बासष्ठ 61:एकसष्ठ 63:त्रेसष्ठ 64:चौसष्ठ 65:पासष्ठ 66:सहासष्ठ 68:अडुसष्ठ 78:अठ्ठ्यात्तर 77:सत्त्यात्तर "
        "56:छप्पन 74:चौहत्तर 80:ऐशी 81:एक्यायशी 82:ब्यायशी 83:त्र्यायशी "
        "84:चौऱ्यायशी 85:पंच्यायशी 86:शहायशी 87:सत्त्यायशी "
        "88:अठ्ठ्यायशी 75:पंच्याहत्तर 95:पंच्याण्णव",
        offsets="0.25:सव्वा 0.5:साडे -0.25:पावणे",
        point="दशांश पूर्णांक पॉइंट",
        minus="उणे मायनस",
    ),
    "bn-IN": Vocabulary(
        scales="1e3:হাজার 1e5:লাখ 1e7:কোটি",
        bound_counts="6:ছ 9:ন",
        bound_scales="1e2:শো/শ/শত 1e5:লক্ষ",
        hundreds="2:দুশো/দুশ 6:ছশো/ছশ 9:নশো/নশ",
        counts="1.5:দেড় 2:দু 2.5:আড়াই 11:এগার 14:চোদ্দ/চোদ্দো 15:পনের 16:ষোলো 17:সতের 18:আঠার/আঠেরো "
        "19:উনিশ 28:আটাশ 29:উনত্রিশ 39:উনচল্লিশ 49:উনপঞ্চাশ 52:বায়ান্ন 59:উনষাট 69:উনসত্তর 79:উনআশি "
        "88:অষ্টাশি/আটাশি 89:উননব্বই",
        offsets="0.25:সোয়া/সওয়া 0.5:সাড়ে -0.25:পৌনে",
        point="দশমিক পয়েন্ট",
        minus="মাইনাস",
    ),
    "as-IN": Vocabulary(
        scales="1e3:হাজাৰ/হেজাৰ 1e5:লাখ 1e7:কোটি",
        bound_scales="1e2:শ",
        hundreds="1:এশ 2:দুশ 6:ছশ",
        counts="0:শূণ্য 1.5:ডেৰ 2.5:আঢ়ৈ 14:চৌদ্দ 20:কুৰি 45:পঞ্চল্লিশ 56:ছাপন্ন 89:ঊনানব্বৈ 1000:এহাজাৰ/এহেজাৰ "
        "2000:দুহাজাৰ/দুহেজাৰ 53:তেৱন 71:একসত্তৰ",
        respellings="শ>ছ ৱন>ৱন্ন ষষ্ঠি>ষষ্টি",
        offsets="0.5:চাৰে/সাৰে",
        point="দশমিক",
        minus="মাইনাছ",
    ),
    "ne-IN": Vocabulary(
        scales="1e2:सय 1e3:हजार 1e5:लाख 1e7:करोड",
        bound_scales="1e9:अर्ब/अरब 1e11:खर्ब/खरब",
        counts="1.5:डेढ 2.5:अढाई 3:तीन 10:दश 16:सोह्र 20:बीस 30:तीस 47:सतचालिस/सच्चालिस 59:उनन्साठी/उनन्साट्ठी "
        "62:बैसट्ठी/बासट्ठी 66:छैसट्ठी 67:सडसट्ठी 80:अस्सी 76:छयत्तर 95:पञ्चानब्बे",
        offsets="0.25:सवा 0.5:साढे -0.25:पौने",
        point="दशमलव",
        minus="माइनस",
    ),
    "ur-IN": Vocabulary(
        scales="1e2:سو 1e3:ہزار 1e5:لاکھ 1e6:ملین 1e7:کروڑ",
        bound_scales="1e9:ارب 1e11:کھرب",
        counts="0:زیرو 1.5:ڈیڑھ 2.5:ڈھائی/اڑھائی 5:پانچ 6:چھ 21:اککیس 23:تئیس/تیئیس/تیئس 26:چھبیس 27:ستائیس "
        "28:اٹھائیس 31:اکتیس 37:سنتیس 38:اٹھتیس 48:اٹھتالیس 51:اکاون 53:تریپن 63:تریسٹھ 64:چونسٹھ "
        "67:سڑساٹھ/ستاسٹھ 68:اڑسٹھ 72:بھتر 73:تھتر 75:پچھتر 78:اٹھتر 81:اکاسی 85:پچھاسی "
        "23:تےایس 28:اٹایس 34:چوتیس",
        respellings="ائیس>اایس",
        offsets="0.25:سوا 0.5:ساڑھے -0.25:پونے",
        point="اعشاریہ",
        minus="منفی مائنس",
    ),
    "mai-IN": Vocabulary(scales="1e2:सए/सय/सौ 1e3:हजार 1e5:लाख 1e7:करोड़", point="दशमलव"),
    "gu-IN": Vocabulary(
        scales="1e2:સો 1e3:હજાર 1e5:લાખ 1e7:કરોડ 1e9:અબજ",
        hundreds="2:બસો/બસ્સો 6:છસ્સો",
        counts="1.5:દોઢ 2.5:અઢી 10:દશ 23:તેવીસ 25:પચીસ 42:બેતાલીસ 44:ચુમ્માલીસ 59:ઓગણસાઠ/ઓગણસાઈઠ "
        "60:સાઠ/સાઈઠ/સાઇઠ 62:બાસઠ 66:છાસઠ 80:એંશી 82:બ્યાસી 83:ત્યાસી 86:છ્યાસી 26:છવીસ 38:અડત્રીસ "
        "43:ત્રેતાલીસ 72:બોતેર 73:તોતેર 74:ચુમોતેર 77:સિત્યોતેર/સિત્તોતેર 78:ઇઠ્યોતેર/ઇઠ્ઠોતેર 79:ઓગણાએંસી/ઓગણ્યાએંસી "
        "87:સિત્યાસી 88:ઈઠ્યાસી 97:સિત્તાણું 69:અગણોસિત્તેર 85:પંચાસી",
        offsets="0.25:સવા 0.5:સાડા -0.25:પોણા",
        point="દશાંશ પોઇન્ટ પોઈન્ટ",
        minus="માઇનસ માઈનસ",
    ),
    "pa-IN": Vocabulary(
        scales="1e2:ਸੌ 1e3:ਹਜ਼ਾਰ 1e5:ਲੱਖ 1e7:ਕਰੋੜ",
        bound_counts="10:ਦੱਸ",
        bound_scales="1e9:ਅਰਬ",
        counts="0:ਜ਼ੀਰੋ 1:ਇਕ 1.5:ਡੇਢ 2.5:ਢਾਈ 9:ਨੌ 16:ਸੋਲ੍ਹਾਂ 29:ਉਨੱਤੀ 31:ਇਕੱਤੀ 40:ਚਾਲ੍ਹੀ 45:ਪੰਤਾਲੀ "
        "47:ਸੰਤਾਲੀ 59:ਉਨਾਹਠ 69:ਉਨੱਤਰ 73:ਤਿਹੱਤਰ 74:ਚੁਹੱਤਰ 75:ਪੰਝੱਤਰ/ਪਚੱਤਰ 76:ਛਿਹੱਤਰ 81:ਇਕਾਸੀ 84:ਚੁਰਾਸੀ "
        "89:ਉਨਾਨਵੇਂ 91:ਇਕਾਨਵੇਂ 92:ਬਾਨਵੇਂ 93:ਤਰਾਨਵੇਂ 94:ਚੁਰਾਨਵੇਂ 95:ਪਚਾਨਵੇਂ 96:ਛਿਆਨਵੇਂ 97:ਸਤਾਨਵੇਂ "
        "98:ਅਠਾਨਵੇਂ 99:ਨੜਿੰਨਵੇਂ 19:ਉਨੀ 25:ਪੰਝੀ 45:ਪੰਜਤਾਲੀ 44:ਚੌਤਾਲੀ 49:ਉਣਿੰਜਾ/ਉਣੰਜਾ 51:ਇਕਵਿੰਜਾ "
        "52:ਬਵਿੰਜਾ 53:ਤਰਵਿੰਜਾ/ਤਿਰਵੰਜਾ 54:ਚਰਿੰਜਾ/ਚੁਰੰਜਾ/ਚੁਰਵੰਜਾ 55:ਪਚਵਿੰਜਾ 56:ਛਪਿੰਜਾ/ਛਿਵੰਜਾ 57:ਸਤਵਿੰਜਾ "
        "58:ਅਠਵਿੰਜਾ 59:ਉਣਾਠ 61:ਇਕਾਠ 62:ਬਾਠ 63:ਤਰੇਠ/ਤ੍ਰੇਹਠ 64:ਚੌਠ੍ਹ/ਚੌਂਠ 65:ਪੈਂਠ 66:ਛਿਆਠ 67:ਸਤਾਠ 68:ਅਠਾਠ/ਅੱਠਾਠ "
        "74:ਚੌਹੱਤਰ 75:ਪੰਜੱਤਰ/ਪਚਹੱਤਰ 85:ਪੰਜਾਸੀ 92:ਬਿਆਨਵੇਂ 93:ਤਿਰਾਨਵੇਂ 94:ਚੌਰਾਨਵੇਂ 95:ਪੰਜਾਨਵੇਂ 99:ਨਿੜੱਨਵੇਂ "
        "42:ਬਤਾਲੀ 62:ਬਾਠ੍ਹ 63:ਤਰੇਠ੍ਹ 69:ਉਣੱਤਰ 73:ਤਹੱਤਰ 83:ਤਰਆਸੀ 84:ਚਰਾਸੀ 91:ਇਕਆਨਵੇਂ 93:ਤਰਆਨਵੇਂ 94:ਚਰਾਨਵੇਂ",
        offsets="0.25:ਸਵਾ 0.5:ਸਾਢੇ -0.25:ਪੌਣੇ",
        point="ਦਸ਼ਮਲਵ ਪੁਆਇੰਟ",
        minus="ਮਾਈਨਸ",
    ),
    "od-IN": Vocabulary(
        scales="1e2:ଶହ/ଶହେ 1e3:ହଜାର/ହଜାରେ 1e5:ଲକ୍ଷ/ଲକ୍ଷେ 1e7:କୋଟି",
        counts="0:ଶୂନ/ଶୂନ୍ୟ 1.5:ଦେଢ଼ 2.5:ଅଢ଼େଇ 19:ଉଣେଇଶ 70:ସତୁରି/ସତୁରୀ 27:ସତେଇଶ 28:ଅଠେଇଶ 46:ଛୟାଳଶ 80:ଅଶି "
        "37:ସତତିରିଶ 44:ଚଉରାଳଶ 52:ବାବନ",
        respellings="ିଶ>ିଶି ଇଶ>ଇଶି ଳଶ>ଳଶି ସ୍ତରି>ସ୍ତୋରି",
        offsets="0.5:ସାଢ଼େ",
        point="ଦଶମିକ",
        minus="ମାଇନସ ମାଇନସ୍",
    ),
    "ta-IN": Vocabulary(
        scales="1e2:நூறு/நூற்று/நூற்றி/நூத்தி 1e3:ஆயிரம்/ஆயிரத்து/ஆயிரத்தி 1e7:கோடி/கோடியே "
        "1e5:லட்சம்/லட்சத்து/லட்சத்தி/இலட்சம்/இலட்சத்து/லக்ஷம்",
        hundreds="2:இருநூறு/இருநூற்று/இருநூற்றி/இருநூத்தி/எரணூறு/எரணூத்தி "
        "3:முந்நூறு/முந்நூற்று/முந்நூற்றி/முன்னூறு/முன்னூற்று/முன்னூத்தி/முனனூத்தி "
        "4:நானூறு/நானூற்று/நானூற்றி/நானூத்தி 5:ஐநூறு/ஐநூற்று/ஐநூற்றி/ஐநூத்தி/ஐந்நூறு/ஐந்நூற்று "
        "6:அறுநூறு/அறுநூற்று/அறுநூற்றி/அறுநூத்தி/அறணூத்தி 7:எழுநூறு/எழுநூற்று/எழுநூற்றி/எழுநூத்தி "
        "8:எண்ணூறு/எண்ணூற்று/எண்ணூற்றி/எண்ணூத்தி 9:தொள்ளாயிரம்/தொள்ளாயிரத்து/தொள்ளாயிரத்தி",
        counts="0:பூஜ்யம்/பூஜியம்/பூச்சியம் 1:ஒரு/ஓர்/ஒன்னு 1.5:ஒன்றரை 2.5:இரண்டரை 9:ஒம்பது "
        "12:பன்னிரெண்டு/பனிரெண்டு/பன்னெண்டு "
        "13:பதின்மூன்று 20:இருபத்தி 30:முப்பத்தி 40:நாற்பத்தி/நாப்பது 50:ஐம்பத்தி 60:அறுபத்தி 70:எழுபத்தி "
        "90:தொண்ணூற்றி 3000:மூவாயிரம்/மூவாயிரத்து/மூவாயிரத்தி 5000:ஐயாயிரம்/ஐயாயிரத்து/ஐயாயிரத்தி "
        "8000:எண்ணாயிரம்/எண்ணாயிரத்து/எண்ணாயிரத்தி",
        bound_counts="0.25:கால் 0.75:முக்கால்",
        bound_scales="1e3:இனாயிரம்/இனாயிரத்து",
        fractions="0.25:ஏகால் 0.5:அரை 0.75:ஏமுக்கால்",
        point="புள்ளி",
        minus="மைனஸ்",
        units_follow_tens=True,
    ),
    "te-IN": Vocabulary(
        scales="1e2:వంద/నూరు/నూట 1e3:వెయ్యి/వేయి 1e5:లక్ష/లక్షా 1e7:కోటి",
        bound_scales="1e2:వందలు/వందల/ఒందలు/ఒందల 1e3:వేలు/వేల 1e5:లక్షలు/లక్షల 1e7:కోట్లు/కోట్ల",
        hundreds="2:ఇన్నూరు",
        bound_counts="0.25:పావు 0.5:అర",
        counts="0:సున్న 1:ఒక/ఒక్క 1.5:ఒకటిన్నర 2.5:రెండున్నర 5:అయిదు 14:పధ్నాలుగు 18:పద్ధెనిమిది "
        "19:పంతొమ్మిది 20:ఇరవయ్యి 30:ముప్ఫై 40:నలబై 50:యాబై 70:డెబ్భై/డబ్భై/డబ్బై 80:ఎనబై 90:తొంబై",
        fractions="0.25:ంబావు/ంపావు 0.5:న్నర 0.75:ముప్పావు",
        point="పాయింట్",
        minus="మైనస్",
        units_follow_tens=True,
    ),
    "kn-IN": Vocabulary(
        scales="1e2:ನೂರು/ನೂರ/ನೂರಾ 1e3:ಸಾವಿರ/ಸಾವಿರದ 1e5:ಲಕ್ಷ/ಲಕ್ಷದ 1e7:ಕೋಟಿ",
        hundreds="2:ಇನ್ನೂರು/ಇನ್ನೂರ/ಇನ್ನೂರಾ 3:ಮುನ್ನೂರು/ಮುನ್ನೂರ/ಮುನ್ನೂರಾ "
        "4:ನಾನ್ನೂರು/ನಾನ್ನೂರ/ನಾನ್ನೂರಾ/ನಾನೂರು/ನಾನೂರ 5:ಐನೂರು/ಐನೂರ/ಐನೂರಾ 9:ಒಂಬೈನೂರು/ಒಂಬೈನೂರ/ಒಂಬೈನೂರಾ",
        counts="0:ಶೂನ್ಯ 1.5:ಒಂದೂವರೆ 2.5:ಎರಡೂವರೆ 9:ಒಂಭತ್ತು 23:ಇಪ್ಪತ್ಮೂರು 33:ಮೂವತ್ಮೂರು 40:ನಲ್ವತ್ತು "
        "60:ಅರುವತ್ತು 80:ಎಂಭತ್ತು 83:ಎಂಬತ್ಮೂರು 90:ತೊಂಭತ್ತು",
        bound_counts="0.25:ಕಾಲು 0.5:ಅರ್ಧ 0.75:ಮುಕ್ಕಾಲು",
        fractions="0.25:ಊಕಾಲು 0.5:ಊವರೆ 0.75:ಊಮುಕ್ಕಾಲು",
        point="ಪಾಯಿಂಟ್",
        minus="ಮೈನಸ್",
        units_follow_tens=True,
    ),
    "ml-IN": Vocabulary(
        scales="1e2:നൂറ്/നൂറ്റി 1e3:ആയിരം/ആയിരത്തി 1e5:ലക്ഷം/ലക്ഷത്തി 1e7:കോടി",
        hundreds="2:ഇരുനൂറ്/ഇരുന്നൂറ്/ഇരുനൂറ്റി/ഇരുന്നൂറ്റി 3:മുന്നൂറ്/മുന്നൂറ്റി 4:നാനൂറ്/നാനൂറ്റി "
        "5:അഞ്ഞൂറ്/അഞ്ഞൂറ്റി 6:അറുനൂറ്/അറുന്നൂറ്/അറുനൂറ്റി/അറുന്നൂറ്റി "
        "7:എഴുനൂറ്/എഴുന്നൂറ്/എഴുനൂറ്റി/എഴുന്നൂറ്റി 8:എണ്ണൂറ്/എണ്ണൂറ്റി 9:തൊള്ളായിരം/തൊള്ളായിരത്തി",
        counts="1:ഒരു 1.5:ഒന്നര 2.5:രണ്ടര 40:നാൽപ്പത്/നാൽപ്പത്തി 50:അമ്പത്തി/അൻപത്തി 60:അറുപത്തി "
        "3000:മൂവായിരം/മൂവായിരത്തി 5000:അയ്യായിരം/അയ്യായിരത്തി 8000:എണ്ണായിരം/എണ്ണായിരത്തി "
        "10000:പതിനായിരം/പതിനായിരത്തി 15000:പതിനയ്യായിരം/പതിനയ്യായിരത്തി",
        bound_counts="0.25:കാൽ 0.75:മുക്കാൽ",
        bound_scales="1e3:ഇനായിരം/ഇനായിരത്തി",
        fractions="0.25:ഏകാൽ 0.5:അര 0.75:ഏമുക്കാൽ",
        point="ദശാംശം പോയിന്റ്",
        minus="മൈനസ്",
        units_follow_tens=True,
    ),
}


# Marathi's 13 is Hindi's "your".
_UNSAFE_WITHOUT_A_LANGUAGE = frozenset({"तेरा"})
# Their script is more often another language's, in which some of their numbers are ordinary words.
_ONLY_WHEN_NAMED = frozenset({"as-IN", "mai-IN", "ne-IN"})
# Many English words happen to spell a number word, as "day" does ढाई. Only these are really used for one.
_NUMBERS_IN_THE_DICTIONARY = folded_words(
    "ek teen char nau das bees tees battis sawa sava dui trish bavis tevis vees tran oka eka vela "
    "arai ara artis edu sonne"
)
# Romanised number words that are everyday words too, in English or in the language: "saath" is also "with".
EVERYDAY_ROMANISED = folded_words(
    "do tin sat che cha bara sola bis tis saath sath tera don saha vis be nav baar bar ter sol at choy "
    "dos dosh dash baro bish der rand noy shat pattu"
)
# Usual spellings that follow no rule.
_RESPELT = {"dus": "das", "ekkis": "ikkis", "satattar": "sathattar", "hzr": "hazar", "swa": "sawa"}
_RESPELT |= {
    "dhed": "dedh",
    "chhay": "chhe",
    "aat": "aath",
    "nao": "nau",
    "dai": "dhai",
    "no": "nau",
    "so": "sau",
}
_RESPELT |= dict.fromkeys(("karoad", "crod", "cror", "caror"), "karod") | {"lack": "lakh", "lacks": "lakh"}
# These are far more often other words, so they are number words only inside an amount: "paanch so rupaye".
ALSO_OTHER_WORDS = folded_words("so no dai lack lacks saare sare saarey sarey")
_LISTED = _NUMBERS_IN_THE_DICTIONARY.union(EVERYDAY_ROMANISED, ALSO_OTHER_WORDS, _RESPELT)
_DOUBLED = re.compile(r"([^aeiou])\1")
# A shorter word is one letter away from too many ordinary ones.
_SHORTEST_MISSPELT = 5
# This bounds the search for a compound.
_MAX_SPLITS = 50


def word_parts(word: str, language: str) -> Parts:
    """Empty for an ordinary word. English numbers are read in every language, as callers mix them in."""
    if language == UNKNOWN and word in _UNSAFE_WITHOUT_A_LANGUAGE:
        return ()
    for code in number_languages(script_of(word), language):
        if parts := _lexicon(code).parts(word):
            return parts
    return ()


def romanised_parts(latin: str, language: str) -> Parts:
    """What a romanised word adds to a number: "hazaar", "irandaayiram". Empty if it could be two numbers."""
    if not (latin in _LISTED or is_surely_romanised(latin)):
        return ()
    code = romanised_language(language)
    spellings = [_RESPELT.get(latin, latin)]
    if not VOCABULARIES[code].units_follow_tens and len(latin) >= _SHORTEST_MISSPELT:
        # In the north, people double a consonant at will: "hazzaar".
        spellings.append(_DOUBLED.sub(r"\1", latin))
    return next(filter(None, (_spelt_parts(spelling, code) for spelling in dict.fromkeys(spellings))), ())


def _spelt_parts(latin: str, code: str) -> Parts:
    meanings = {_lexicon(code).words[word] for word in _romanised(code).words(latin)}
    if not meanings:
        compounds = filter(None, map(as_compound, islice(_romanised_splits(latin, code), _MAX_SPLITS)))
        meanings = set({value_of(parts): parts for parts in compounds}.values())
    if not meanings:
        # Hindi's "hazaar" is understood everywhere.
        scales = set(_romanised("hi-IN").words(latin)).intersection(_large_scales("hi-IN"))
        meanings = {_lexicon("hi-IN").words[word] for word in scales}
    if len(meanings) > 1:
        # Punjabi's ਦੱਸ is ten only before a scale, and ਦਸ anywhere.
        meanings = {parts for parts in meanings if parts[0].role is not Role.BOUND_COUNT}
    return meanings.pop() if len(meanings) == 1 else ()


def romanised_language(language: str) -> str:
    """Whose words a Latin word may be. Hindi stands in for English, for Urdu and for an unknown language."""
    return language if language in VOCABULARIES and language not in ("en-IN", "ur-IN") else "hi-IN"


def begins_with_a_scale(word: str, language: str) -> bool:
    """Whether the word is a thousand, a lakh or a crore with any ending: हज़ारों, "lakhon"."""
    if not word.isascii():
        codes = number_languages(script_of(word), language) or number_languages(script_of(word), UNKNOWN)
        # A Dravidian word loses its last sign to an ending.
        return any(word.startswith(scale.rstrip("ு்ుംು")) for code in codes for scale in _large_scales(code))
    code = romanised_language(language)
    scales = _romanised(code).beginnings(word) if is_surely_romanised(word) else ()
    return any(scale in _large_scales(code) for scale, _ in scales)


def resembles_a_count(word: str, language: str) -> bool:
    """Whether a word that is no number is one letter away from a count, and so may be a misspelt one."""
    if len(word) < _SHORTEST_MISSPELT or (word.isascii() and not is_surely_romanised(word)):
        return False
    if word.isascii():
        word, counts = plain_romanisation(word, "hi-IN"), _romanised_counts(romanised_language(language))
    else:
        counts = [count for code in number_languages(script_of(word), language) for count in _counts(code)]
    return any(count[:2] == word[:2] and Levenshtein.distance(word, count) <= 1 for count in counts)


def could_begin_a_number(word: str, language: str) -> bool:
    return any(_lexicon(code).could_begin(word) for code in number_languages(script_of(word), language))


@cache
def number_languages(script: str | None, language: str) -> list[str]:
    """The languages whose numbers a word in this script may be."""
    # An English case may be answered in Hindi, and its हज़ार is still a thousand.
    if script not in OWN_SCRIPTS.get(language, ()):
        language = UNKNOWN
    return [
        code
        for code in VOCABULARIES
        if script in OWN_SCRIPTS[code]
        and (language == code or script == LATIN or (language == UNKNOWN and code not in _ONLY_WHEN_NAMED))
    ]


def _romanised_splits(latin: str, language: str) -> Iterator[Parts]:
    for word, rest in _romanised(language).beginnings(latin):
        tails = _romanised_splits(rest, language) if rest else [()]
        yield from (_lexicon(language).words[word] + tail for tail in tails)


@cache
def _romanised(language: str) -> RomanisedIndex:
    # "Kharab" is far more often खराब, "bad", than a hundred billion.
    words = _lexicon(language).words.items()
    return RomanisedIndex(word for word, parts in words if parts[0].value <= CRORE)


@cache
def _counts(language: str) -> list[str]:
    words = _lexicon(language).words.items()
    return [word for word, (first, *_) in words if first.role in (Role.COUNT, Role.TENS)]


@cache
def _romanised_counts(language: str) -> list[str]:
    return [plain_romanisation(romanise(word), "hi-IN") for word in _counts(language)]


@cache
def _large_scales(language: str) -> tuple[str, ...]:
    words = _lexicon(language).words.items()
    return tuple(word for word, (first, *_) in words if first.role in SCALES and 100 < first.value <= CRORE)


@cache
def _lexicon(language: str) -> Lexicon:
    words: dict[str, Parts] = {}
    for word, parts in _entries(language):
        # The first meaning wins: the library gives Kannada's 82 again for 83.
        words.setdefault(fold_spelling(word, language), parts)
    if language in ("ml-IN", "kn-IN"):
        # The final half-u is written either way.
        endings = "്ു" if language == "ml-IN" else "್ು"
        for word, parts in list(words.items()):
            if word[-1] in endings:
                for ending in endings:
                    words.setdefault(word[:-1] + ending, parts)
    return Lexicon(words)


def _entries(language: str) -> Iterator[tuple[str, Parts]]:
    vocabulary = VOCABULARIES[language]
    counts = [*_library_counts(language), *parse_entries(vocabulary.counts)]
    for old, new in (respelling.split(">") for respelling in vocabulary.respellings.split()):
        counts += [(word.removesuffix(old) + new, value) for word, value in counts if word.endswith(old)]
    for word, value in counts:
        if value >= THOUSAND:
            yield word, (Part(Role.COUNT, value / THOUSAND), Part(Role.SCALE, Decimal(THOUSAND)))
        else:
            is_tens = vocabulary.units_follow_tens and value >= 20 and value % 10 == 0
            yield word, (Part(Role.TENS if is_tens else Role.COUNT, value),)
    for role, entries in (
        (Role.SCALE, vocabulary.scales),
        (Role.BOUND_COUNT, vocabulary.bound_counts),
        (Role.BOUND_SCALE, vocabulary.bound_scales),
        (Role.HUNDREDS, vocabulary.hundreds),
        (Role.OFFSET, vocabulary.offsets),
        (Role.FRACTION, vocabulary.fractions),
    ):
        yield from ((word, (Part(role, value),)) for word, value in parse_entries(entries))
    yield from ((word, (Part(Role.POINT),)) for word in vocabulary.point.split())
    yield from ((word, (Part(Role.MINUS),)) for word in vocabulary.minus.split())
    if language == "en-IN":
        yield "half", (Part(Role.HALF, Decimal("0.5")),)
        for word, role in (("and", Role.AND), ("oh", Role.OH), ("o", Role.OH)):
            yield word, (Part(role),)


def _library_counts(language: str) -> Iterator[tuple[str, Decimal]]:
    # Imported late: it loads all of its languages at once.
    from indic_numtowords import num2words

    for number in range(100):
        for spelling in num2words(number, lang=iso_code(language), variations=True):
            words = spelling.split()
            values = (number,) if len(words) == 1 else (number - number % 10, number % 10)
            yield from zip(words, map(Decimal, values), strict=True)


def parse_entries(entries: str) -> Iterator[tuple[str, Decimal]]:
    for entry in entries.split():
        value, _, words = entry.partition(":")
        yield from ((word, Decimal(value)) for word in words.split("/"))
