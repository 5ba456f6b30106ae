"""The other ways to read the numbers in a text: amounts by value, paise, ranges and strings of digits."""

from collections.abc import Iterable, Iterator, Sequence
from decimal import Decimal
from functools import lru_cache

from voice_eval_pipeline.languages import UNKNOWN
from voice_eval_pipeline.scoring.memo import per_language
from voice_eval_pipeline.scoring.numbers.dates import (
    DATE_WORDS,
    QUARTERS,
    TIME_WORDS,
    date_readings,
    time_readings,
)
from voice_eval_pipeline.scoring.numbers.endings import ended_numbers, ending_readings
from voice_eval_pipeline.scoring.numbers.grammar import value_of
from voice_eval_pipeline.scoring.numbers.reader import (
    DIGIT_WORDS,
    DOT_WORDS,
    SHORT_SCALES,
    Group,
    Reading,
    group_at,
    in_english,
    is_romanised_number,
    may_be_a_number,
    number_parts,
    short_scale_at,
    source_parts,
    whole_number,
    word_at,
)
from voice_eval_pipeline.scoring.spelling import folded_words
from voice_eval_pipeline.scoring.tokens import CURRENCIES, DOT, HYPHEN, SIGNS, TO_WORDS, Word, is_number

HUNDREDTHS = {
    **dict.fromkeys(folded_words("paise paisa पैसे पैसा পয়সা પૈસા ਪੈਸੇ ପଇସା பைசா காசு పైసలు ಪೈಸೆ പൈസ پیسے"), "₹"),
    **dict.fromkeys(("cent", "cents"), "$"),
}
AND_WORDS = folded_words("and aur और आणि અને ਅਤੇ এবং மற்றும் మరియు ಮತ್ತು اور")
# After "do", these show that it is English.
_AFTER_ENGLISH_DO = folded_words("i you we they it not this that")
AMOUNT_WORDS = TO_WORDS.union(HUNDREDTHS, AND_WORDS, ["point"])
# Number words that are also everyday words: दो is "give", एक is "a", and Nepali छ is "is".
_ALSO_WORDS = folded_words("do ek दो ਦੋ دو एक ਇੱਕ এক એક ایک ஒரு ఒక ഒരു ಒಂದು one a छ ন तेरा")


def amount_readings(words: Sequence[Word], language: str) -> Iterator[Reading]:
    for start, word in enumerate(words):
        if is_number(word.text):
            yield from _by_value(words, start)
            yield from _with_an_everyday_word(words, start, language)
            yield from _range(words, start, start + 1, word.text)
        elif word.text == "point":
            yield from _bare_point(words, start)
        elif short := short_scale_at(words, start):
            first, amount = short.start, short.amount(language)
            yield Reading(first, start + 1, ("value", f"{amount:f}"), is_sure=False)
            yield from _range(words, first, start + 1, f"{amount:f}")
        elif (
            may_be_a_number(word.text, language)
            and word_at(words, start + 1).text not in _AFTER_ENGLISH_DO
            and (value := value_of(number_parts(word.text, language))) is not None
        ):
            yield Reading(start, start + 1, ("digits", f"{value:f}"), is_sure=False)


def paise_end(words: Sequence[Word], start: int) -> int | None:
    """Where "ten rupees (and) fifty paise" ends, if it starts here."""
    paise = start + 2 + (word_at(words, start + 2).text in AND_WORDS)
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
        if last in _ALSO_WORDS and (rest := value_of_tokens(word.source[:-1], language)) is not None:
            yield Reading(start, start + 1, ("apart", rest, last), is_sure=False)
        if first in _ALSO_WORDS and (rest := value_of_tokens(word.source[1:], language)) is not None:
            yield Reading(start, start + 1, ("apart", first, rest), is_sure=False)
    if len(following.source) == 1 and following.source[0] in _ALSO_WORDS:
        yield Reading(start, start + 2, ("apart", Decimal(word.text), following.source[0]), is_sure=True)
    if start and len((before := words[start - 1]).source) == 1 and before.source[0] in _ALSO_WORDS:
        yield Reading(start - 1, start + 1, ("apart", before.source[0], Decimal(word.text)), is_sure=True)


def value_of_tokens(tokens: tuple[str, ...], language: str) -> Decimal | None:
    return value_of(source_parts(Word("", tokens), language))


def _range(words: Sequence[Word], start: int, end: int, high: str) -> Iterator[Reading]:
    """The dash of 5-10 is said "to"."""
    word, before = words[start], word_at(words, start - 1).text
    in_digits = word.source[0][0].isdecimal()
    if word.mark == HYPHEN and in_digits and (is_number(before) or before in ("am", "pm", "m")):
        yield Reading(start, end, ("to", high), is_sure=True)
    elif before in TO_WORDS:
        yield Reading(start - 1, end, ("to", high), is_sure=False)


# So many digits are one identifier, wherever the spaces fall.
_MIN_REGROUPED = 6
_MIN_ACROSS_PAUSES = 7
_PHONE_LENGTH = 10
_MAX_DIGITS = 24


def digit_readings(words: Sequence[Word]) -> Iterator[Reading]:
    for start, word in enumerate(words):
        if not group_at(words, start):
            continue
        for end, digits, is_sure in _strings(words, start):
            yield Reading(start, end, ("digits", digits), is_sure)
            if word.mark == "+":
                yield Reading(start, end, ("digits", f"+{digits}"), is_sure=True)
            elif (before := word_at(words, start - 1).text) == "plus" or in_english(before) == "plus":
                yield Reading(start - 1, end, ("digits", f"+{digits}"), is_sure=False)
        yield from _dotted(words, start)


def is_said_with_a_scale(word: Word) -> bool:
    """Whether the number is an amount and so no part of a string of digits: "दो तीन हज़ार" is not 23000."""
    return (
        word.is_spoken
        and len(word.text) > 2
        and (len(word.source) < len(word.text) - 1 or word.text[-2:] == "00")
    )


def _strings(words: Sequence[Word], start: int) -> Iterator[tuple[int, str, bool]]:
    groups: list[Group] = []
    digits, position = "", start
    while len(digits) < _MAX_DIGITS and (group := group_at(words, position)):
        groups.append(group)
        digits, position = digits + group.digits, group.end
        if len(groups) == 1:
            if position - start > 1 or not group.is_dictated:
                yield position, digits, not group.is_dictated
        elif _is_one_string(words[start:position], groups, digits):
            yield position, digits, len(digits) >= _MIN_REGROUPED


def _is_one_string(words: Sequence[Word], groups: list[Group], digits: str) -> bool:
    marks = {word.mark for word in words[1:]} - {""}
    if ":" in marks or (marks and _is_date(groups)):
        return False
    if marks - {HYPHEN} and len(digits) < (_PHONE_LENGTH if DOT in marks else _MIN_ACROSS_PAUSES):
        return False
    if any(map(is_said_with_a_scale, words)):
        return len(groups) > 2 and len(digits) >= _PHONE_LENGTH and len(groups[-1].digits) < len(digits) / 2
    if digits[0] == "0" or any(group.is_dictated for group in groups):
        return True
    if len(groups) > 2:
        return not all(group.digits.endswith("00") for group in groups)
    first, second = (group.digits for group in groups)
    if _is_range(int(first[:_MAX_DIGITS]), int(second[:_MAX_DIGITS])):
        # "Twenty twenty five" is a year, but बीस पच्चीस is a guess.
        return first in ("19", "20") and len(second) == 2 and _is_english(words[0])
    if "00" in (first[-2:], second[-2:]):
        return len(digits) >= _PHONE_LENGTH and not (first.endswith("000") and second.endswith("000"))
    if len(digits) == 3:
        # "Two fifty" is 250, but only in English.
        return len(first) == 1 and all(_is_english(word) for word in words)
    return len(digits) > 3


def _is_range(low: int, high: int) -> bool:
    """As in "ten, twelve days" and "fifty, sixty rupees"."""
    return 0 < high - low <= 2 or (low % 5 == high % 5 == 0 and low < high <= 2 * low)


def _is_date(groups: list[Group]) -> bool:
    """1-12-2024 and 11-2-2024 have the same digits."""
    lengths = sorted(len(group.digits) for group in groups)
    return len(groups) == 3 and lengths[0] == 1 and lengths[1] <= 2 and lengths[2] in (2, 4)


def _is_english(word: Word) -> bool:
    tokens = (in_english(token) or token for token in word.source)
    return word.is_spoken and all(
        token.isascii() and not is_romanised_number(token, UNKNOWN) for token in tokens
    )


def _dotted(words: Sequence[Word], start: int) -> Iterator[Reading]:
    """An address such as 10.0.0.1, whose dots may be said."""
    text, position, is_written = "", start, True
    while len(text) < _MAX_DIGITS and (group := group_at(words, position)):
        text, position = text + group.digits, group.end
        if text.count(".") > 1:
            yield Reading(start, position, ("digits", text), is_written)
        following = word_at(words, position)
        is_written &= following.mark == DOT
        if following.mark == DOT or following.text in DOT_WORDS:
            text, position = f"{text}.", position + (following.text in DOT_WORDS)


# Words that are no numbers, but belong to a stretch that is one.
COMPANIONS = AMOUNT_WORDS | DATE_WORDS | DIGIT_WORDS | TIME_WORDS | SIGNS | frozenset(SHORT_SCALES)


def are_numeric(texts: Iterable[str], language: str) -> bool:
    """Whether any of the words holds a value, as 5, fifth, फाइव and "double" do."""
    return any(map(_IS_NUMERIC[language], texts))


def numeric_runs(texts: Sequence[str], places: Iterable[int], language: str) -> Iterator[tuple[int, int]]:
    """The start and end of each run of words that a number's stretch through one of the places could take."""
    has_value, end = _IS_NUMERIC[language], 0

    def belongs(at: int) -> bool:
        return 0 <= at < len(texts) and (texts[at] in COMPANIONS or has_value(texts[at]))

    for place in sorted(places):
        if place >= end and has_value(texts[place]):
            start, end = place, place + 1
            while belongs(start - 1):
                start -= 1
            while belongs(end):
                end += 1
            # One word more, which may be an ending written apart.
            yield start, end + 1


@lru_cache(maxsize=1 << 12)
def number_readings(words: tuple[Word, ...], language: str) -> tuple[Reading, ...]:
    return tuple(_readings(words, language))


def _readings(words: Sequence[Word], language: str) -> Iterator[Reading]:
    ended = list(ended_numbers(words, language))
    yield from amount_readings(words, language)
    yield from digit_readings(words)
    yield from ending_readings(words, ended)
    yield from time_readings(words, ended)
    yield from date_readings(words, ended)
    # A comma can part the words of a number: "twenty, five" against "twenty five".
    for start, word in enumerate(words):
        if word.is_spoken:
            yield Reading(start, start + 1, word.source, is_sure=True)
            yield Reading(start, start + 2, word.source + word_at(words, start + 1).source, is_sure=False)


def _is_numeric(text: str, language: str) -> bool:
    if text.removeprefix("-")[:1].isdecimal() or text in DIGIT_WORDS or text in QUARTERS:
        return True
    if in_english(text) or may_be_a_number(text, language):
        return True
    return any(ended_numbers([Word(text, (text,))], language))


_IS_NUMERIC = per_language(_is_numeric)
