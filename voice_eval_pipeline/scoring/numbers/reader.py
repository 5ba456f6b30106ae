"""Replaces each number in a text, said as an amount or digit by digit, with one word of digits."""

import re
from collections.abc import Hashable, Sequence
from decimal import Decimal
from functools import cache
from itertools import accumulate, chain, compress, count, pairwise
from typing import NamedTuple

from voice_eval_pipeline.scoring.loanwords import is_native, plainest_sounds, sounds_like
from voice_eval_pipeline.scoring.memo import Memo, per_language
from voice_eval_pipeline.scoring.numbers.grammar import Part, Parts, Role, possible_values
from voice_eval_pipeline.scoring.numbers.vocabulary import word_parts
from voice_eval_pipeline.scoring.scripts import outline, sounds_of
from voice_eval_pipeline.scoring.tokens import COMMA, HYPHEN, Word, folded_words

_NO_WORD = Word("", ("",), ";")


class Reading(NamedTuple):
    """Two stretches say the same if they have a meaning in common, and one of them is sure of it.

    "Four thirty" may be a time and 4:30 surely is, so they match. "Four thirty" and "four and a half" do not.
    """

    start: int
    end: int
    meaning: Hashable
    is_sure: bool


def word_at(words: Sequence[Word], index: int) -> Word:
    """An empty word beyond either end."""
    return words[index] if 0 <= index < len(words) else _NO_WORD


def whole_number(word: Word) -> int | None:
    return int(word.text) if word.text.isdecimal() and len(word.text) <= 18 else None


ENGLISH_DIGITS = "zero one two three four five six seven eight nine"
ENGLISH_ORDINALS = (
    "first second third fourth fifth sixth seventh eighth ninth tenth eleventh twelfth thirteenth fourteenth "
    "fifteenth sixteenth seventeenth eighteenth nineteenth twentieth"
)
_WORDS = (
    f"{ENGLISH_DIGITS} ten eleven twelve thirteen fourteen fifteen sixteen "
    "seventeen eighteen nineteen twenty thirty forty fifty sixty seventy eighty ninety hundred thousand lakh "
    f"lakhs million crore crores billion point minus double triple plus thirtieth {ENGLISH_ORDINALS}"
)


def in_english(token: str) -> str:
    """The English number word that the token sounds like, or an empty string."""
    return _IN_ENGLISH[token]


def _in_english(token: str) -> str:
    if not (sounds := sounds_of(token)) or is_native(token):
        return ""
    found = [word for word in _by_outline().get(outline(sounds), ()) if sounds_like(word, token)]
    return found[0] if len(found) == 1 else ""


@cache
def _by_outline() -> dict[str, set[str]]:
    words: dict[str, set[str]] = {}
    for word in _WORDS.split():
        for sounds in plainest_sounds(word):
            words.setdefault(outline(sounds), set()).add(word)
    return words


_IN_ENGLISH = Memo(_in_english)


# Longer strings of digits are identifiers, and would pass the precision of Decimal.
_DIGITS = re.compile(r"(-?)((?:0|[1-9]\d{0,11})(?:\.\d{1,6})?)|(0\d{1,11})")
_COMMA = (Part(Role.COMMA),)


def number_parts(token: str, language: str) -> Parts:
    """What a word adds to a number, in the language or as English in its script. Empty for any other."""
    return _NUMBER_PARTS[language](token)


def is_borrowed(token: str, language: str) -> bool:
    return bool(number_parts(token, language)) and not _OWN_PARTS[language](token)


def source_parts(word: Word, language: str) -> Parts:
    """The parts that a word was read from; `Role.OTHER` stands for whatever is no number."""
    return tuple(
        part
        for token in word.source
        for part in number_parts(token, language) or _written_parts(token) or (Part(Role.OTHER),)
    )


def read_numbers(words: list[Word], language: str) -> list[Word]:
    """Digits merge with number words, as in "5 lakh", but never with other digits."""
    spoken = list(map(_NUMBER_PARTS[language], [word.text for word in words]))
    for index in [at for at in compress(count(), spoken) if _is_doubtful(words, at, language)]:
        spoken[index] = ()
    read: list[Word] = []
    position = 0
    for index in compress(count(), spoken):
        if index < position:
            continue
        # Only the run of words and digits around a number word needs the grammar.
        follows_digits = (
            index > position and _continues(words[index]) and _written_parts(words[index - 1].text)
        )
        start = end = index - 1 if follows_digits else index
        run: list[Parts] = []
        while end < len(words) and (found := spoken[end] or _written_parts(words[end].text)):
            if run and not _continues(words[end]):
                break
            run.append(_COMMA + found if run and words[end].mark == COMMA else found)
            end += 1
        read += words[position:start]
        read += _read_run(words[start:end], run)
        position = end
    return read + words[position:]


def _is_doubtful(words: list[Word], index: int, language: str) -> bool:
    """वन is a forest as well as "one". It is a number beside more English, or where it meets a scale."""
    if not is_borrowed(words[index].text, language):
        return False
    before, text, after = (word_at(words, at).text for at in (index - 1, index, index + 1))
    if any(
        in_english(other) or (other.isascii() and number_parts(other, language)) for other in (before, after)
    ):
        return False
    follows_count = number_parts(before, language) or _written_parts(before)
    return not (_is_scale(after, language) or (_is_scale(text, language) and follows_count))


def _is_scale(token: str, language: str) -> bool:
    return [part.role for part in number_parts(token, language)] in ([Role.SCALE], [Role.BOUND_SCALE])


def _continues(word: Word) -> bool:
    return word.mark in ("", HYPHEN, COMMA)


def _read_run(words: list[Word], run: list[Parts]) -> list[Word]:
    parts = list(chain.from_iterable(run))
    starts = list(accumulate(map(len, run), initial=0))
    word_starting_at = {start: index for index, start in enumerate(starts)}
    read = []
    index = 0
    while index < len(words):
        text, after = words[index].text, index + 1
        # The longest reading that ends where a word ends.
        for end, value in possible_values(parts, starts[index] + (run[index][0].role is Role.COMMA)):
            if end in word_starting_at:
                text, after = f"{value:f}", word_starting_at[end]
        read.append(Word(text, tuple(word.text for word in words[index:after]), words[index].mark))
        index = after
    return read


def _written_parts(token: str) -> Parts:
    if not (found := _DIGITS.fullmatch(token)):
        return ()
    minus, digits, padded = found.groups()
    if padded:
        return (Part(Role.PADDED_DIGITS, Decimal(f"0.{padded}")),)
    amount = Part(Role.DIGITS, Decimal(digits))
    return (Part(Role.MINUS), amount) if minus else (amount,)


def _number_parts(token: str, language: str) -> Parts:
    if token.isdecimal():
        return ()
    return _OWN_PARTS[language](token) or _OWN_PARTS[language](in_english(token))


_OWN_PARTS = per_language(word_parts)
_NUMBER_PARTS = per_language(_number_parts)


_REPEATS = {"double": 2, "triple": 3}
_DIGIT_NAMES = {name: str(digit) for digit, name in enumerate(ENGLISH_DIGITS.split())}
_OH = folded_words("oh o ओ ஓ ఓ ಓ ഓ")
DOT_WORDS = folded_words("dot डॉट")
DIGIT_WORDS = _OH | DOT_WORDS | {*_REPEATS, "plus"}
# Fewer single digits may be a guess: "दो तीन दिन" is not 23 days.
_MIN_DICTATED = 4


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
