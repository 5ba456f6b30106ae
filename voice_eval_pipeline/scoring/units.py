"""Rupees and percent, which are spoken as words and often written as signs."""

import re

from voice_eval_pipeline.languages import UNKNOWN
from voice_eval_pipeline.scoring.spelling import CURRENCY_SIGNS, fold_spelling

_WORDS = {
    "₹": "rupees rs inr रुपये रुपए रु টাকা રૂપિયા ਰੁਪਏ ਰੁਪਈਏ ଟଙ୍କା ரூபாய் ரூ రూపాయలు రూ ರೂಪಾಯಿ ರೂ രൂപ روپے",
    "%": "percent प्रतिशत टक्के শতাংশ ટકા ਪ੍ਰਤੀਸ਼ਤ ପ୍ରତିଶତ சதவீதம் శాతం ಪ್ರತಿಶತ ശതമാനം فیصد",
}
SIGN_BY_WORD = {
    fold_spelling(word, UNKNOWN): sign for sign, words in _WORDS.items() for word in words.split()
}

_NUMBER = r"-?\d+(?:\.\d+)?"
_SIGN = f"[{CURRENCY_SIGNS}]"
_ANY_CURRENCY = re.compile(_SIGN)
# An amount that already ends in its sign is matched too, so that the sign is not given to the next number.
# "₹500 rupees" names its currency once.
_AMOUNT = re.compile(rf"(?<!\S)(?:{_NUMBER} {_SIGN}|({_SIGN}) ({_NUMBER})(?: \1(?! -?\d))?)(?!\S)")


def put_currency_last(text: str) -> str:
    """₹500 is said "500 rupees". The text is tokens joined by single spaces."""
    while _ANY_CURRENCY.search(text) and (ordered := _AMOUNT.sub(_sign_last, text)) != text:
        text = ordered
    return text


def _sign_last(amount: re.Match[str]) -> str:
    return f"{amount[2]} {amount[1]}" if amount[1] else amount[0]
