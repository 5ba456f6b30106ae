"""Whether a reply only asks the caller to wait. The word lists are model-written."""

from voice_eval_pipeline.scoring.normalize import normalize

# A filler has one of these words. Each line is a language, with Hindi in both scripts.
_WAITING = """
    moment minute second sec wait hold hang check checking look looking
    मिनट सेकंड सेकेंड क्षण पल रुकिए रुकिये रुकें रुको होल्ड चेक देखती देखता कीजिए कीजिये करें
    minat mint pal rukiye ruko dekhti dekhta
    मिनिट सेकंद थांबा
    நிமிடம் நிமிஷம் நொடி காத்திருங்கள் காத்திருக்கவும் இருங்க செக் பொறுங்கள்
    నిమిషం క్షణం ఆగండి వేచి
    ನಿಮಿಷ ಕ್ಷಣ ಕಾಯಿರಿ ಇರಿ
    നിമിഷം മിനിറ്റ് കാത്തിരിക്കൂ
    মিনিট মুহূর্ত সেকেন্ড অপেক্ষা দাঁড়ান
    મિનિટ ક્ષણ રાહ
    ਮਿੰਟ ਪਲ ਰੁਕੋ ਉਡੀਕ
    ମିନିଟ ମିନିଟ୍ ଅପେକ୍ଷା
"""
# And no others than these. With no larger number and no "will", an answer or a promise is not a filler.
_AROUND = """
    1 one a just please ok okay sure alright so hmm um let me i m am give while on up into it that this
    for you the line sir madam maam
    एक बस ज़रा जरा थोड़ा कृपया प्लीज़ जी ठीक है अच्छा सर मैडम मैं अभी कर करती करता करके रही रहा हूँ हूं इंतज़ार इंतजार प्रतीक्षा
    ek bas zara thoda kripya ji theek hai accha main abhi kar karti karta rahi raha hoon hu
    लाइन पर बने रहिए रहें देख बताती बताता थोडं
    ஒரு சார் மேடம் சரி கொஞ்சம் சற்று தயவுசெய்து தயவு செய்து பண்றேன்
    ఒక ఒక్క సార్ మేడమ్ అండి సరే దయచేసి ఉండండి
    ಒಂದು ಸರ್ ಮೇಡಂ ಸರಿ ಸ್ವಲ್ಪ ದಯವಿಟ್ಟು
    ഒരു സാർ മാഡം ശരി ദയവായി
    এক স্যার ম্যাডাম একটু দয়া করে করুন
    એક સર મેડમ થોડી કૃપા કરીને જુઓ
    ਇੱਕ ਸਰ ਮੈਡਮ ਕਿਰਪਾ ਕਰਕੇ ਕਰੋ ਜੀ
    ଗୋଟିଏ ସାର ଟିକେ ଦୟାକରି କରନ୍ତୁ
"""
_WAITING_WORDS, _AROUND_WORDS = (frozenset(normalize(words).split()) for words in (_WAITING, _AROUND))


def is_filler(reply: str) -> bool:
    """Whether it is nothing but words such as "one moment, please" or "let me check"."""
    words = set(normalize(reply).split())
    return "?" not in reply and bool(words & _WAITING_WORDS) and words <= _WAITING_WORDS | _AROUND_WORDS
