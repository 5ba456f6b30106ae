"""Currencies and percent, which are spoken as words and often written as signs."""

from voice_eval_pipeline.scoring.spelling import CURRENCY_SIGNS
from voice_eval_pipeline.scoring.tokens import Word, folded_words

_WORDS = {
    "₹": "rupees rupee rs inr रुपिया रुपेया "
    "रुपये रुपया रूपये रूपया रुपैया रुपईया रुपैयाँ रुपयों रुपीज़ रु रू টাকা টকা રૂપિયા રૂપિયો રૂ ਰੁਪਏ "
    "ਰੁਪਈਏ ਰੁਪਇਆ ଟଙ୍କା ரூபாய் ரூபா ரூ రూపాయలు రూపాయి రూపాయల రూ ರೂಪಾಯಿ ರೂಪಾಯಿಗಳು ರೂ രൂപ روپے روپیہ",
    "$": "dollars dollar डॉलर",
    "%": "percent प्रतिशत परसेंट पर्सेंट परसेन्ट "
    "பர்சன்ட் పర్సెంట్ फ़ीसदी टक्के শতাংশ ટકા ਪ੍ਰਤੀਸ਼ਤ ପ୍ରତିଶତ சதவீதம் சதவிகிதம் శాతం ಪ್ರತಿಶತ ശതമാനം فیصد",
}
SIGN_BY_WORD = {word: sign for sign, words in _WORDS.items() for word in folded_words(words)}
CURRENCIES = frozenset(CURRENCY_SIGNS)


def is_number(text: str) -> bool:
    return text.removeprefix("-").replace(".", "", 1).isdecimal()


def put_currency_last(words: list[Word]) -> list[Word]:
    """₹500 is said "500 rupees", and "₹500 rupees" names its currency once."""
    texts = [*(word.text for word in words), "", "", ""]
    ordered: list[Word] = []
    index = 0
    while index < len(words):
        word, (text, second, third, fourth) = words[index], texts[index : index + 4]
        if is_number(text) and second in CURRENCIES:
            ordered += words[index : index + 2]
            index += 2
        elif text in CURRENCIES and is_number(second):
            ordered += [words[index + 1]._replace(mark=word.mark), word._replace(mark="")]
            index += 3 if third == text and not is_number(fourth) else 2
        else:
            ordered.append(word)
            index += 1
    return ordered
