"""Whether a number is only part of a value: the 30 of 3:30, the 5 of "5 हज़ारों", or one end of a range."""

import re
from collections.abc import Sequence
from decimal import Decimal
from itertools import pairwise

from voice_eval_pipeline.scoring.numbers.dates import CLOCK_WORDS, written_time_end
from voice_eval_pipeline.scoring.numbers.endings import ended_numbers
from voice_eval_pipeline.scoring.numbers.reader import (
    SHORT_SCALES,
    group_at,
    is_counted,
    is_scale,
    number_parts,
    short_scale_at,
    word_at,
)
from voice_eval_pipeline.scoring.numbers.readings import AND_WORDS, paise_end, value_of_tokens
from voice_eval_pipeline.scoring.numbers.vocabulary import begins_with_a_scale, resembles_a_count
from voice_eval_pipeline.scoring.spelling import folded_words
from voice_eval_pipeline.scoring.tokens import (
    COMMA,
    CURRENCIES,
    DOT,
    HYPHEN,
    SIGNS,
    TO_WORDS,
    Word,
    is_number,
)

# The most words in an ordinal, a written time or an amount with paise.
_LONGEST_VALUE = 5
_OR = folded_words("or ya या किंवा বা அல்லது లేదా ಅಥವಾ یا")
_BETWEEN = folded_words("between beech bich बीच")
_MULTIPLIER = re.compile(
    "hundreds|thousands|dozens?|grand|darjan|दर्जन|arab|peti|पेटी|khokha|खोखा|[1-7]/[2348]"
)
# A scale after one of these is not one of that scale: "a few lakh".
_VAGUE_COUNTS = folded_words(
    "few several many some couple per quarter kai kayi kuch kuchh kitne कई कुछ कितने प्रति काही কয়েক சில பல కొన్ని"
)
# These may mean "all" or "and a half", so the amount after them is in doubt.
_ALL_OR_A_HALF = folded_words("saare sare saarey sarey सारे সারে")
# With one of these, "from 4000 to 5000" is a change and not a range.
_CHANGE = re.compile(
    "increas|rais|ris(?:e|ing)|rose|gr[eo]w|(?:up|went|gone|gay[aei]|गया|गई|गए)$|chang|revis|upgrad|enhanc|hike|"
    "extend|move|shift|reschedul|badh|badal|बढ|बदल|वाढ"
)
_MAX_RANGE_RATIO = 10


def cuts_a_value(words: Sequence[Word], edge: int, language: str) -> bool:
    """Whether one value lies on both sides of the gap before a word, as in 3:30 and "twenty first"."""
    offset = max(edge - _LONGEST_VALUE, 0)
    near = words[offset : edge + _LONGEST_VALUE]
    values = [(number.start, number.end) for number in ended_numbers(near, language)]
    for index, word in enumerate(near):
        if word.text.isdecimal():
            values.append((index, written_time_end(near, index) or paise_end(near, index) or index))
        elif group := group_at(near, index):
            values.append((index, group.end))
    return any(start < edge - offset < end for start, end in values)


def lacks_its_start(words: Sequence[Word], at: int, language: str) -> bool:
    """Whether the word before this amount changes its value, as in "½ lakh" and "a few lakh"."""
    before, (first, *rest) = word_at(words, at - 1).text, words[at].source
    if words[at].mark not in ("", HYPHEN):
        return False
    if before == "of":
        before = word_at(words, at - 2).text
    if not is_scale(first, language):
        return before in _ALL_OR_A_HALF and bool(rest) and is_scale(rest[0], language)
    return before in _VAGUE_COUNTS or "/" in before or resembles_a_count(before, language)


def lacks_its_end(words: Sequence[Word], at: int, language: str) -> bool:
    """Whether a word further on changes this number's value, as in "5 हज़ारों", "2 ½" and "5 to 10 lakh"."""
    rest = _without_currencies(words, at + 1)
    if not (rest and is_number(words[at].text)):
        return False
    if is_scale(words[at].source[-1], language):
        return _has_a_smaller_part(words[at], rest, language)
    # A space has crept into ₹5,000.
    if rest[0].text in ("00", "000") and rest[0].mark in ("", COMMA):
        return True
    if [word.text for word in rest[:3]] == ["and", "a", "quarter"]:
        return True
    # The scale of "7+ lakh" follows its plus.
    rest = rest[rest[0].text == "plus" :]
    if not rest or rest[0].mark not in ("", HYPHEN, "("):
        return False
    following = rest[0].source[0]
    if _MULTIPLIER.fullmatch(following) or is_scale(following, language):
        return True
    # Without a currency, M is more often metres.
    if SHORT_SCALES.get(following) in ("thousand", "lakh", "crore"):
        return short_scale_at([words[at], *rest], 1) is not None
    return begins_with_a_scale(following, language) or low_end_of_a_range(words, at, language) is not None


def _has_a_smaller_part(amount: Word, rest: list[Word], language: str) -> bool:
    """Whether more of the amount follows and was not read: "3 lakh 50k", or a count that is misspelt."""
    if rest[0].mark:
        return False
    if short := short_scale_at(rest, 0):
        return short.scale in ("thousand", "lakh") and short.amount(language) < Decimal(amount.text)
    return len(rest) > 1 and is_scale(rest[1].source[0], language) and lacks_its_start(rest, 1, language)


def low_end_of_a_range(words: Sequence[Word], at: int, language: str) -> Decimal | None:
    """What a number is worth if it shares the scale of the next: 500000 for the 5 of "5 to 10 lakh"."""
    rest = _without_currencies(words, at + 1)
    if not (rest and is_number(words[at].text)):
        return None
    joint = next(place for place in range(at + 1, len(words)) if words[place].text not in CURRENCIES)
    high = rest[_length_of_to(words, joint, at) or rest[0].text in _OR :]
    if high and is_scale(scale := high[0].source[-1], language):
        count = value_of_tokens(high[0].source[:-1], language)
    else:
        shorts = (short_scale_at(high, place) for place in range(min(len(high), 2)))
        count, scale = next(((s.multiplier, s.scale) for s in shorts if s and not s.start), (None, ""))
    if count is None or not 0 < (low := Decimal(words[at].text)) < count:
        return None
    return (low * number_parts(scale, language)[0].value).normalize()


def is_end_of_a_range(words: Sequence[Word], start: int, end: int, language: str) -> bool:
    """Whether the words begin with a range's high end or finish with its low end, without the other end."""
    numbers = [
        at for at in range(max(start - 4, 0), min(end + 4, len(words))) if words[at].text[0].isdecimal()
    ]
    for low, high in pairwise(numbers):
        if (start <= low < end) != (start <= high < end) and _is_range(words, low, high, language):
            return True
    return False


def _is_range(words: Sequence[Word], at: int, high_at: int, language: str) -> bool:
    """Whether two numbers are the ends of a range: "2-3 lakh", "दो तीन दिन" or "10% to 12%"."""
    after = at + 1 + is_counted(words[at + 1].text)
    to = _length_of_to(words, after, at)
    if high_at != after + (to or word_at(words, after).text in _OR):
        return False
    high, unit = words[high_at], word_at(words, high_at + 1).text
    low, top = _quantity(words, at, language), _quantity(words, high_at, language)
    has_two_units = after > at + 1 and words[at + 1].text not in (unit, *SIGNS)
    if not (low and top) or has_two_units or high.mark not in ("", HYPHEN):
        return False
    has_unit = is_counted(unit) or unit in CLOCK_WORDS
    if shared := low_end_of_a_range(words, at, language):
        low = shared
    elif not (has_unit or low % 10 == top % 10 == 0):
        return False
    if to:
        is_joined = not any(_CHANGE.match(word.text) for word in words[max(at - 6, 0) : high_at + 6])
    elif high.mark == HYPHEN:
        # A third number makes it a date or a code.
        is_joined = not (_is_chained(words, at) or _is_chained(words, high_at + 1))
    else:
        # Two numbers side by side, or with "or", are a rough guess if they are near.
        is_joined = top <= 2 * low and after == at + 1 and (has_unit or high.is_spoken or bool(shared))
    return is_joined and 0 < low < top and (bool(shared) or top <= _MAX_RANGE_RATIO * low)


def _quantity(words: Sequence[Word], at: int, language: str) -> Decimal | None:
    """The value of a number such as 5 or 5L. A code, which is very long or begins with a zero, has none."""
    if is_number(text := words[at].text):
        return None if re.match(r"-?(?:0\d|\d{13})", text) else Decimal(text)
    short = short_scale_at(words, at)
    return short.amount(language) if short else None


def _length_of_to(words: Sequence[Word], at: int, low_at: int) -> int:
    """How many words here say the "to" of a range, as "se lekar" and the "and" after "between" do."""
    text = word_at(words, at).text
    if text in TO_WORDS:
        return 1 + (word_at(words, at + 1).text in ("lekar", "लेकर"))
    return int(
        text in AND_WORDS and any(word.text in _BETWEEN for word in words[max(low_at - 1, 0) : low_at + 7])
    )


def _is_chained(words: Sequence[Word], at: int) -> bool:
    word, before = word_at(words, at), word_at(words, at - 1)
    return word.mark in (HYPHEN, DOT) and word.text.isdecimal() and before.text.isdecimal()


def _without_currencies(words: Sequence[Word], start: int) -> list[Word]:
    return [word for word in words[start : start + _LONGEST_VALUE] if word.text not in CURRENCIES]
