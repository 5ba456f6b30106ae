"""Strings of digits: phone numbers, codes and years, however they are grouped or read out."""

from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import NamedTuple

from voice_eval_pipeline.scoring.numbers.borrowed import ENGLISH_DIGITS, in_english
from voice_eval_pipeline.scoring.numbers.reading import Reading, word_at
from voice_eval_pipeline.scoring.tokens import DOT, HYPHEN, Word, folded_words

_REPEATS = {"double": 2, "triple": 3}
_DIGIT_NAMES = {name: str(digit) for digit, name in enumerate(ENGLISH_DIGITS.split())}
_OH = folded_words("oh o ओ ஓ ఓ ಓ ഓ")
_DOT_WORDS = folded_words("dot डॉट")
DIGIT_WORDS = _OH | _DOT_WORDS | {*_REPEATS, "plus"}
# Fewer single digits may be a guess: "दो तीन दिन" is not 23 days.
_MIN_DICTATED = 4
# So many digits are one identifier, wherever the spaces fall.
_MIN_REGROUPED = 6
_MIN_ACROSS_PAUSES = 7
_PHONE_LENGTH = 10
_MAX_DIGITS = 24


class Group(NamedTuple):
    digits: str
    end: int
    # "Double five" and "oh" are said only of digits.
    is_dictated: bool = False


def group_at(words: Sequence[Word], index: int) -> Group | None:
    text = word_at(words, index).text
    if text.isdecimal():
        return Group(text, index + 1)
    if digit := _DIGIT_NAMES.get(in_english(text)):
        return Group(digit, index + 1)
    if text in _OH:
        return Group("0", index + 1, is_dictated=True)
    if times := _REPEATS.get(in_english(text) or text):
        repeated = word_at(words, index + 1).text
        repeated = _DIGIT_NAMES.get(in_english(repeated), "0" if repeated in _OH else repeated)
        if len(repeated) == 1 and repeated.isdecimal():
            return Group(repeated * times, index + 2, is_dictated=True)
    return None


def close_up_dictation(words: list[Word]) -> list[Word]:
    """Digits read out one by one become one word."""
    singles = [at for at, word in enumerate(words) if len(word.text) == 1 and word.text.isdecimal()]
    if not any(second - first <= 2 for first, second in pairwise(singles)):
        return words
    closed: list[Word] = []
    index = 0
    while index < len(words):
        digits, position = "", index
        # An "oh" at either end may be an exclamation.
        while words[index].text not in _OH and (group := group_at(words, position)):
            if len(group.digits) > 1 and not group.is_dictated:
                break
            digits, position = digits + group.digits, group.end
        while position > index and words[position - 1].text in _OH and words[position - 2].text.isdecimal():
            digits, position = digits[:-1], position - 1
        if len(digits) >= _MIN_DICTATED:
            source = tuple(token for word in words[index:position] for token in word.source)
            closed.append(Word(digits, source, words[index].mark))
            index = position
        else:
            closed.append(words[index])
            index += 1
    return closed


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
    """Then it is an amount: "दो तीन हज़ार" is never 23000."""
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
    return word.is_spoken and all(token.isascii() or in_english(token) for token in word.source)


def _dotted(words: Sequence[Word], start: int) -> Iterator[Reading]:
    """An address such as 10.0.0.1, whose dots may be said."""
    text, position, is_written = "", start, True
    while len(text) < _MAX_DIGITS and (group := group_at(words, position)):
        text, position = text + group.digits, group.end
        if text.count(".") > 1:
            yield Reading(start, position, ("digits", text), is_written)
        following = word_at(words, position)
        is_written &= following.mark == DOT
        if following.mark == DOT or following.text in _DOT_WORDS:
            text, position = f"{text}.", position + (following.text in _DOT_WORDS)
