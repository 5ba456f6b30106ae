"""Amounts that are equal though their words are not: 4,500.00 and 4500, or paise and a decimal point."""

from collections.abc import Iterator, Sequence
from decimal import Decimal

from voice_eval_pipeline.scoring.numbers.digits import group_at
from voice_eval_pipeline.scoring.numbers.grammar import value_of
from voice_eval_pipeline.scoring.numbers.reader import is_borrowed, number_parts, source_parts
from voice_eval_pipeline.scoring.numbers.reading import Reading, whole_number, word_at
from voice_eval_pipeline.scoring.tokens import HYPHEN, Word, folded_words
from voice_eval_pipeline.scoring.units import CURRENCIES, is_number

HUNDREDTHS = {
    **dict.fromkeys(folded_words("paise paisa पैसे पैसा পয়সা પૈસા ਪੈਸੇ ପଇସା பைசா காசு పైసలు ಪೈಸೆ പൈസ پیسے"), "₹"),
    **dict.fromkeys(("cent", "cents"), "$"),
}
_AND = folded_words("and और आणि અને ਅਤੇ এবং மற்றும் మరియు ಮತ್ತು اور")
_TO = folded_words("to से ते থেকে થી ਤੋਂ ରୁ முதல் నుండి నుంచి سے")
AMOUNT_WORDS = _TO.union(HUNDREDTHS, _AND, ["point"])
# Number words that are also everyday words: दो is "give", एक is "a", and Nepali छ is "is".
_ALSO_WORDS = folded_words("दो ਦੋ دو एक ਇੱਕ এক એક ایک ஒரு ఒక ഒരു ಒಂದು one a छ ন तेरा")


def amount_readings(words: Sequence[Word], language: str) -> Iterator[Reading]:
    for start, word in enumerate(words):
        if is_number(word.text):
            yield from _by_value(words, start)
            yield from _with_an_everyday_word(words, start, language)
            yield from _range(words, start)
        elif word.text == "point":
            yield from _bare_point(words, start)
        elif (
            is_borrowed(word.text, language)
            and (value := value_of(number_parts(word.text, language))) is not None
        ):
            yield Reading(start, start + 1, ("digits", f"{value:f}"), is_sure=False)


def paise_end(words: Sequence[Word], start: int) -> int | None:
    """Where "ten rupees (and) fifty paise" ends, if it starts here."""
    paise = start + 2 + (word_at(words, start + 2).text in _AND)
    sign = HUNDREDTHS.get(word_at(words, paise + 1).text)
    count = whole_number(word_at(words, paise))
    is_amount = words[start].text.isdecimal() and sign == word_at(words, start + 1).text
    return paise + 2 if is_amount and count is not None and count < 100 else None


def _by_value(words: Sequence[Word], start: int) -> Iterator[Reading]:
    text, following = words[start].text, word_at(words, start + 1).text
    # Zeros after the point change nothing. Zeros in front make a code.
    plain = text.rstrip("0").removesuffix(".") if "." in text else text
    yield Reading(start, start + 1, ("value", plain), is_sure=True)
    if following in CURRENCIES:
        yield Reading(start, start + 2, (following, Decimal(text)), is_sure="." in text)
        if end := paise_end(words, start):
            yield Reading(start, end, (following, Decimal(text) + Decimal(words[end - 2].text) / 100), False)
    elif following in HUNDREDTHS and len(text) <= 2:
        yield Reading(start, start + 2, (HUNDREDTHS[following], Decimal(text) / 100), is_sure=False)


def _bare_point(words: Sequence[Word], start: int) -> Iterator[Reading]:
    """Said alone, "point five" may be 0.5, or the fifth point."""
    decimals, position = "", start + 1
    while group := group_at(words, position):
        decimals, position = decimals + group.digits, group.end
    if decimals.strip("0"):
        yield Reading(start, position, ("value", f"0.{decimals}".rstrip("0")), is_sure=False)


def _with_an_everyday_word(words: Sequence[Word], start: int, language: str) -> Iterator[Reading]:
    """पाँच सौ दो is 502 or "give 500", and only the other text can tell which."""
    word, following = words[start], word_at(words, start + 1)
    if len(word.source) > 1 and word.is_spoken:
        first, *_, last = word.source
        if last in _ALSO_WORDS and (rest := _value(word.source[:-1], language)) is not None:
            yield Reading(start, start + 1, ("apart", rest, last), is_sure=False)
        if first in _ALSO_WORDS and (rest := _value(word.source[1:], language)) is not None:
            yield Reading(start, start + 1, ("apart", first, rest), is_sure=False)
    if len(following.source) == 1 and following.source[0] in _ALSO_WORDS:
        yield Reading(start, start + 2, ("apart", Decimal(word.text), following.source[0]), is_sure=True)
    if start and len((before := words[start - 1]).source) == 1 and before.source[0] in _ALSO_WORDS:
        yield Reading(start - 1, start + 1, ("apart", before.source[0], Decimal(word.text)), is_sure=True)


def _value(tokens: tuple[str, ...], language: str) -> Decimal | None:
    return value_of(source_parts(Word("", tokens), language))


def _range(words: Sequence[Word], start: int) -> Iterator[Reading]:
    """The dash of 5-10 is said "to"."""
    word, before = words[start], word_at(words, start - 1).text
    if word.mark == HYPHEN and not word.is_spoken and (is_number(before) or before in ("am", "pm", "m")):
        yield Reading(start, start + 1, ("to", word.text), is_sure=True)
    elif before in _TO:
        yield Reading(start - 1, start + 1, ("to", word.text), is_sure=False)
