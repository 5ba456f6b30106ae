"""Text as tokens: words, numbers in digits kept whole, signs, spoken symbols and punctuation marks."""

import re
from decimal import Decimal
from typing import NamedTuple

from voice_eval_pipeline.scoring.memo import split_words
from voice_eval_pipeline.scoring.spelling import CURRENCY_SIGNS, fold_spelling, folded_words

COMMA = ","
QUESTION = "?"
HYPHEN = "-"
# A full stop between the parts of a date or an address, which is no decimal point.
DOT = "|"
MARKS = frozenset(",?;.(/:+-|")
SIGNS = frozenset("%" + CURRENCY_SIGNS)

_IN_WORD = rf"[^\s,?;.(/:+|'%{CURRENCY_SIGNS}-]"
_CURRENCY = f"[{CURRENCY_SIGNS}]"
# Only real grouping, Western or Indian: 1,2,3 and 10,20 are lists.
_GROUPED = re.compile(r"(?<!\d)(?<!\d[.,])[1-9]\d{0,2}(?:(?:,\d{3})+|(?:,\d\d)+,\d{3})(?!,?\d)")
_BARE_POINT = re.compile(r"(?<![^\s(:-])\.(?=\d)")
_DATE = re.compile(r"(?<!\d)\d+([./])\d+(?:\1\d+)+")
_ATTACHED_RUPEES = re.compile(rf"(?<!{_IN_WORD})(rs|inr)(?=\d)")
_ATTACHED_MERIDIEM = re.compile(rf"(?<!{_IN_WORD})(\d\d?)(?=[ap]\.?m(?!{_IN_WORD}))")
_MINUS_BEFORE_CURRENCY = re.compile(rf"(?<![^\s(:,])-({_CURRENCY})(?=\d)")
# A dash is a minus sign only where it cannot be a hyphen: not in 5-10 or KA-01.
_MINUS = rf"(?<![^\s(:,{CURRENCY_SIGNS}])-(?=\d)"
# "Can't" is one token, so that "can" is not found in it. The 's of "Asha's" is a token of its own.
_CONTRACTION = rf"(?:[a-z]+n't|(?<=[a-z])'(?:[smd]|re|ve|ll))(?!{_IN_WORD})"
_TOKEN = re.compile(rf"{_CONTRACTION}|(?:{_MINUS})?{_IN_WORD}+(?:(?<=\d)[./]\d{_IN_WORD}*)*|[^\s']")
_FOR_AN_APOSTROPHE = re.compile(r"(?<=[A-Za-z])[`´‘′](?=(?i:[tsmd]|re|ve|ll)\b)")
# The hidden digits of a card or an account: XXXX4821 and 4111XXXXXXXX4821.
_MASK = re.compile(r"(?<![a-z])x{2,}(?=\d)|(?<![a-z0-9])x(?=\d{4}(?!\w))")
# As a spreadsheet saves a number.
_SCIENTIFIC = re.compile(r"(?<![\w.])\d(?:\.\d{1,15})?e(?:\+[01]\d|-0\d)(?!\w)")
# The marks of an e-mail, UPI or web address are said aloud.
_ADDRESS = re.compile(
    r"(?<![\w.+-])(?:[\w.+-]*\w@[a-zA-Z][\w-]*(?:\.[\w-]+)*|(?:[\w-]+\.)+(?:com|org|net|in|COM)\b)", re.ASCII
)
_SAID_IN_AN_ADDRESS = str.maketrans({"@": " at ", ".": " dot ", "_": " underscore ", "-": " dash "})
# As a decimal, the 3.50 of "3.50 बजे" would equal साढ़े तीन. Words that also mean "hours" are not here.
_CLOCK_POINT = re.compile(
    r"\.(?<=\d\.)(?<!\d{3}\.)(?=[0-5]\d\s*"
    r"(?:बजे|वाजता|વાગ્યે|વાગે|ਵਜੇ|ਵੱਜੇ|টা|বজাত|ଟା|மணிக்கு|గంటలకు|ಗಂಟೆಗೆ|മണിക്ക്|بجے|(?i:o.?clock|[ap]\.?m\b)))"
)
_DECIMALS = {"½": ".5", "1/2": ".5", "¼": ".25", "1/4": ".25", "¾": ".75", "3/4": ".75"}
# The fraction of 1½ or "1 1/2", but no part of a date or a longer number.
_MIXED_FRACTION = re.compile(r"(?<![\d/:-])(?<!\d[.,])(\d{1,3})(?: ?([½¼¾])| (1/2|[13]/4)(?![/.]?\d))")
_DIGIT = re.compile(r"\d")
# Symbols that are said aloud, and so count as words. Before a number, > is no part of an arrow or a tag.
_AMOUNT = rf"(?=-?\d|{_CURRENCY}|(?i:rs|inr)\b|(?i:rs|inr)\d)"
_COMPARISON = re.compile(rf'([^<>="]*?)(?<!-)([<>]=?|[≤≥≠±×÷])({_AMOUNT}.*)')
# This bounds the recursion.
_LONGEST_COMPARISON = 100
_TYPED_SYMBOLS = {">=": "≥", "<=": "≤"}
_SYMBOL = re.compile("[−<>≤≥≠±×÷]")
_SPACE_AFTER_A_SYMBOL = re.compile(rf"(?<=−) |(?:(?<=[<>≤≥≠±×÷])|(?<=[<>]=)) +{_AMOUNT}")
# Not the + before a country's code.
_PLUS = re.compile(r"(?<=[^\s(:;,.])\+|\+(?!\d)")
_POLARITY = re.compile(r"([+-])ve\b")
_POLARITIES = {"+": " positive ", "-": " negative "}
_AMPERSAND = re.compile("&amp;|&(?![a-z]+;|#)")
_DIALLED_CODE = re.compile(r"(?<![\w*])[*#]\d[\d*]*#")
_KEY_NAMES = str.maketrans({"*": " star ", "#": " hash "})
# Only letters and their signs, which lie at the same offsets in every Brahmic block.
_LETTER_RANGES = (f"{chr(b + 1)}-{chr(b + 3)}{chr(b + 5)}-{chr(b + 0x4D)}" for b in range(0x900, 0xD80, 0x80))
_ONE_BRAHMIC_WORD = re.compile(f"[{''.join(_LETTER_RANGES)}]+")
_INDIAN_LETTER = "[\u0600-\u1cff\uabc0-\uabff]"
_SCRIPT_CHANGE = re.compile(f"(?<=[a-z])(?={_INDIAN_LETTER})|(?<={_INDIAN_LETTER})(?=[a-z0-9])")


class Word(NamedTuple):
    """What an error rate counts as one word: a token, or all the tokens of one number."""

    text: str
    source: tuple[str, ...]
    # The punctuation just before it.
    mark: str = ""

    @property
    def is_spoken(self) -> bool:
        """Whether it is a number that was written in words."""
        return self.source[-1] != self.text and not self.source[-1].isdecimal()


def split_chunks(text: str) -> list[str]:
    """What whitespace separates. Chunks recur, so callers cache their work by chunk."""
    if "." in text:
        text = _CLOCK_POINT.sub(":", text)
    if "/" in text or "½" in text or "¼" in text or "¾" in text:
        text = _MIXED_FRACTION.sub(lambda found: found[1] + _DECIMALS[found[2] or found[3]], text)
    if _SYMBOL.search(text):
        text = _SPACE_AFTER_A_SYMBOL.sub("", text)
    return split_words(text)


def written_addresses(chunk: str) -> list[str]:
    """The e-mail, UPI and web addresses that are written with their marks."""
    return _ADDRESS.findall(chunk) if "." in chunk or "@" in chunk else []


def tokenize(chunk: str, language: str) -> list[str]:
    """Punctuation other than apostrophes is kept as `MARKS`, since it tells how numbers belong together."""
    if chunk.isascii() and (chunk.isdecimal() or chunk.isalpha()):
        return [chunk.lower()]
    if _ONE_BRAHMIC_WORD.fullmatch(chunk):
        return fold_spelling(chunk, language).split()
    if len(chunk) <= _LONGEST_COMPARISON and (found := _COMPARISON.match(chunk)):
        before, symbol, after = found.groups()
        return [*tokenize(before, language), _TYPED_SYMBOLS.get(symbol, symbol), *tokenize(after, language)]
    chunk = _DIALLED_CODE.sub(lambda found: found[0].translate(_KEY_NAMES), chunk)
    # Markdown's emphasis is no punctuation: **₹5** lakh is one amount.
    chunk = _FOR_AN_APOSTROPHE.sub("'", chunk.strip("*_") or chunk)
    if "." in chunk or "@" in chunk:
        chunk = _ADDRESS.sub(lambda found: found[0].translate(_SAID_IN_AN_ADDRESS), chunk)
    chunk = fold_spelling(_AMPERSAND.sub(" and ", chunk), language)
    if _DIGIT.search(chunk):
        chunk = _SCIENTIFIC.sub(lambda found: f"{Decimal(found[0]).normalize():f}", chunk)
        chunk = _MASK.sub(r" \g<0> ", chunk)
        chunk = _GROUPED.sub(lambda found: found[0].replace(",", ""), chunk)
        chunk = _BARE_POINT.sub("0.", chunk)
        chunk = _DATE.sub(lambda found: found[0].replace(".", DOT).replace("/", HYPHEN), chunk)
        chunk = _ATTACHED_RUPEES.sub(r"\1 ", chunk)
        chunk = _ATTACHED_MERIDIEM.sub(r"\1 ", chunk)
        chunk = _MINUS_BEFORE_CURRENCY.sub(r"\1-", chunk)
    if "+" in chunk or "-" in chunk:
        chunk = _PLUS.sub(" plus ", _POLARITY.sub(lambda found: _POLARITIES[found[1]], chunk))
    return _TOKEN.findall(_SCRIPT_CHANGE.sub(" ", chunk))


_WORDS = {
    "₹": "rupees rupee rs inr रुपिया रुपेया रुपैये "
    "रुपये रुपया रूपये रूपया रुपैया रुपईया रुपैयाँ रुपयों रुपीज़ रु रू টাকা টকা રૂપિયા રૂપિયો રૂ ਰੁਪਏ "
    "ਰੁਪਈਏ ਰੁਪਇਆ ଟଙ୍କା ரூபாய் ரூபா ரூ రూపాయలు రూపాయి రూపాయల రూ ರೂಪಾಯಿ ರೂಪಾಯಿಗಳು ರೂ രൂപ روپے روپیہ",
    "$": "dollars dollar usd डॉलर",
    "€": "euros euro eur",
    "%": "percent प्रतिशत परसेंट पर्सेंट परसेन्ट "
    "பர்சன்ட் పర్సెంట్ फ़ीसदी टक्के শতাংশ ટકા ਪ੍ਰਤੀਸ਼ਤ ପ୍ରତିଶତ சதவீதம் சதவிகிதம் శాతం ಪ್ರತಿಶತ ശതമാനം فیصد",
}
SIGN_BY_WORD = {word: sign for sign, words in _WORDS.items() for word in folded_words(words)}
CURRENCIES = frozenset(CURRENCY_SIGNS)
TO_WORDS = folded_words("to upto se से ते থেকে થી ਤੋਂ ରୁ முதல் నుండి నుంచి ರಿಂದ മുതൽ سے")
# What is often counted. A number before one of these is a count: not an amount of money, nor a time of day.
MEASURES = folded_words(
    "second seconds minute minutes min mins hour hours hrs day days week weeks month months year years times "
    "kg kilo kilos gram grams gm litre litres liter liters ml km kilometres kilometers metres meters gb mb "
    "working business कार्य acre acres sq sqft calls sms coins pounds gbp dirham dirhams aed riyal riyals "
    "percentage bps points units items people digit digits emi emis instalments installments attempts "
    "minat ghanta ghante din dino dinon hafta hafte mahina mahine mahino saal baar log kist kiste kisten "
    "naal naatkal maasam varusham rojulu nelalu dina divas divasam "
    "सेकंड मिनट घंटा घंटे घंटों दिन दिनों हफ़्ता हफ़्ते महीना महीने महीनों साल वर्ष बार किलो ग्राम लीटर मीटर "
    "किलोमीटर जीबी लोग किस्त किस्तें किस्तों अंक दिवस दिवसांत महिने वर्षे দিন দিনের মাস বছর কেজি દિવસ મહિના વર્ષ "
    "કિલો ਦਿਨ ਮਹੀਨੇ ਸਾਲ ਕਿਲੋ ଦିନ ମାସ ବର୍ଷ କିଲୋ நாள் நாட்கள் நாட்களில் மாதம் மாதங்கள் வருடம் கிலோ லிட்டர் "
    "రోజులు రోజుల్లో నెలలు సంవత్సరాలు కిలోలు ದಿನ ದಿನಗಳು ತಿಂಗಳು ವರ್ಷ ಕಿಲೋ ദിവസം മാസം വർഷം കിലോ دن مہینے سال کلو"
)


def is_number(text: str) -> bool:
    return text.removeprefix("-").replace(".", "", 1).isdecimal()


def put_currency_last(words: list[Word]) -> list[Word]:
    """₹500 is said "500 rupees", and "₹500 rupees" names its currency once."""
    texts = [*(word.text for word in words), "", ""]
    ordered: list[Word] = []
    index = 0
    while index < len(words):
        word, (text, second) = words[index], texts[index : index + 2]
        if is_number(text) and second in CURRENCIES:
            ordered += words[index : index + 2]
            index += 2
        elif text in CURRENCIES and is_number(second):
            end = _amount_end(words, index + 1)
            ordered += [words[index + 1]._replace(mark=word.mark), *words[index + 2 : end]]
            ordered.append(word._replace(mark=""))
            index = end + (texts[end] == text and not is_number(texts[end + 1]))
        else:
            ordered.append(word)
            index += 1
    return ordered


def _amount_end(words: list[Word], start: int) -> int:
    """Where the amount at `start` ends. A range whose ends share a scale, as in 5-10 lakh, is one amount."""
    after = words[start + 1 : start + 3]
    has_to = len(after) == 2 and after[0].text in TO_WORDS
    if not (has_to or (after and after[0].mark == HYPHEN)):
        return start + 1
    count, *scale = after[has_to].source
    is_range = scale and is_number(count) and Decimal(words[start].text) < Decimal(count)
    return start + 2 + has_to if is_range else start + 1
