"""Replaces each number in a text, said as an amount or digit by digit, with one word of digits."""

import re
from collections.abc import Hashable, Sequence
from decimal import Decimal
from functools import cache, lru_cache
from itertools import accumulate, chain, compress, count, pairwise
from string import ascii_lowercase
from typing import NamedTuple

from voice_eval_pipeline.scoring.loanwords import is_native, plainest_sounds, sounds_like
from voice_eval_pipeline.scoring.memo import Memo, per_language
from voice_eval_pipeline.scoring.numbers.grammar import SCALES, Part, Parts, Role, possible_values
from voice_eval_pipeline.scoring.numbers.vocabulary import (
    ALSO_OTHER_WORDS,
    EVERYDAY_ROMANISED,
    romanised_language,
    romanised_parts,
    word_parts,
)
from voice_eval_pipeline.scoring.romanised import ROMANISED_LANGUAGES, RomanisedIndex, is_surely_romanised
from voice_eval_pipeline.scoring.scripts import OWN_SCRIPTS, outline, script_of, sounds_of
from voice_eval_pipeline.scoring.spelling import folded_words
from voice_eval_pipeline.scoring.tokens import (
    COMMA,
    CURRENCIES,
    HYPHEN,
    MEASURES,
    SIGN_BY_WORD,
    SIGNS,
    TO_WORDS,
    Word,
    is_number,
)

_NO_WORD = Word("", ("",), ";")


class Reading(NamedTuple):
    """One meaning of a stretch of words. Two stretches match if they share one, and it is sure for either.

    "Four thirty" may be a time and 4:30 surely is, so they match. "Four thirty" and "four and a half" do not.
    """

    start: int
    end: int
    meaning: Hashable
    is_sure: bool


def word_at(words: Sequence[Word], index: int) -> Word:
    """The word at the index, or an empty one beyond either end."""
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
# These are surely scales only in an amount of money: 5 L may be litres, and 12 MN part of a number plate.
SHORT_SCALES = {
    **{"k": "thousand", "l": "lakh", "lk": "lakh", "lkh": "lakh", "lpa": "lakh", "cr": "crore"},
    **{"crs": "crore", "m": "million", "mn": "million", "b": "billion", "bn": "billion", "tn": "trillion"},
}
_WITH_A_SHORT_SCALE = re.compile(rf"(-?\d{{1,6}}(?:\.\d{{1,6}})?)({'|'.join(SHORT_SCALES)})")
_AFTER_KE = folded_words("liye lie liya baad bad saath sath andar upar bina paas pass alawa baare")
_SHORTEST_SIGN_WORD = 4
_OF_AN_AMOUNT = (Role.SCALE, Role.BOUND_SCALE, Role.HUNDREDS, Role.OFFSET, Role.POINT)
_ALSO_COUNTED = folded_words("point rupay paise baje bajkar tarikh tareekh taarikh")


def number_parts(token: str, language: str) -> Parts:
    """What a word adds to a number, in the language or as English in its script. Empty for other words."""
    return _NUMBER_PARTS[language](token)


def is_borrowed(token: str, language: str) -> bool:
    """Whether it is a number word in the other script: English in an Indian one, or a romanised word."""
    return bool(number_parts(token, language)) and not _OWN_PARTS[language](token)


def is_romanised_number(token: str, language: str) -> bool:
    return token.isascii() and is_borrowed(token, language)


def may_be_a_number(token: str, language: str) -> bool:
    """Whether a number word that was not read as one may still be one, if the other text has it in digits."""
    is_allowed = (language in ROMANISED_LANGUAGES and token not in ALSO_OTHER_WORDS) or not token.isascii()
    return is_allowed and is_borrowed(token, language)


def is_counted(token: str) -> bool:
    """Whether the word is one that follows a number: a sign, a measure, or a word such as "baje"."""
    return token in SIGNS or token in MEASURES or token in _ALSO_COUNTED


def sign_for(token: str, language: str) -> str:
    """The sign that a romanised word stands for: ₹ for "rupaye". Empty for any other token."""
    return _SIGN_FOR[language](token) if token.isascii() else ""


def _sign_for(token: str, language: str) -> str:
    if len(token) < _SHORTEST_SIGN_WORD or not is_surely_romanised(token):
        return ""
    # A language's own words come first: "taka" is rupees in Bengali, and percent in Gujarati.
    scripts = (*OWN_SCRIPTS[romanised_language(language)], "DEVANAGARI")
    words = (word for script in scripts for word in _sign_words(script).words(token))
    return next((SIGN_BY_WORD[word] for word in words), "")


@cache
def _sign_words(script: str) -> RomanisedIndex:
    return RomanisedIndex(word for word in SIGN_BY_WORD if script_of(word) == script)


def spell_out_scales(words: list[Word]) -> list[Word]:
    """In an amount of money, a short scale becomes its word: ₹5L, "50 k rupees" and "₹2 Cr 50 L"."""
    spelt: list[Word] = []
    # Where the last amount ended, since a smaller part of it may follow.
    end = -1
    for at, word in enumerate(words):
        if short := short_scale_at(words, at):
            around = word_at(words, short.start - 1).text, word_at(words, at + 1).text
            if (
                short.start == end
                or not CURRENCIES.isdisjoint(around)
                or _ends_a_range_of_money(words, short.start)
            ):
                digits, end = word.text.rstrip(ascii_lowercase), at + 1
                spelt += [Word(digits, (digits,), word.mark)] if digits else []
                word = Word(short.scale, (short.scale,))
        spelt.append(word)
    return spelt


def _ends_a_range_of_money(words: Sequence[Word], at: int) -> bool:
    """Whether the word is the 10L of ₹5-10L or "₹5 to 10L"."""
    has_to = word_at(words, at - 1).text in TO_WORDS
    sign, low = (word_at(words, at - has_to - back).text for back in (2, 1))
    return (has_to or words[at].mark == HYPHEN) and sign in CURRENCIES and is_number(low)


class ShortScale(NamedTuple):
    multiplier: Decimal
    # In English.
    scale: str
    # Where the multiplier is.
    start: int

    def amount(self, language: str) -> Decimal:
        return (self.multiplier * number_parts(self.scale, language)[0].value).normalize()


def short_scale_at(words: Sequence[Word], at: int) -> ShortScale | None:
    """The amount that ends at a word such as "5l", or at the "l" of "5 l"."""
    text, mark = words[at].text, words[at].mark
    if text in SHORT_SCALES and (mark == HYPHEN or not (mark or _begins_other_words(words, at))):
        text, at = word_at(words, at - 1).text + text, at - 1
    found = _WITH_A_SHORT_SCALE.fullmatch(text)
    return ShortScale(Decimal(found[1]), SHORT_SCALES[found[2]], at) if found else None


def _begins_other_words(words: Sequence[Word], at: int) -> bool:
    """Whether a letter is the K of K.Y.C., or the k that is typed for के."""
    second, third = (word_at(words, at + step).text for step in (1, 2))
    # "A" and "I" are words of their own.
    letter = third if second in ("a", "i") else second
    return (len(letter) == 1 and "a" <= letter <= "z") or second in _AFTER_KE


def source_parts(word: Word, language: str) -> Parts:
    """The parts that a word was read from; `Role.OTHER` stands for whatever is no number."""
    if word.text in ALSO_OTHER_WORDS:
        return (Part(Role.OTHER),)
    return tuple(
        part
        for token in word.source
        for part in number_parts(token, language) or _written_parts(token) or (Part(Role.OTHER),)
    )


def read_numbers(words: list[Word], language: str) -> list[Word]:
    """Replaces each number with one word. Digits merge with number words, as in "5 lakh", not with digits."""
    spoken = list(map(_NUMBER_PARTS[language], [word.text for word in words]))
    if not any(spoken):
        return words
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
        read += _read_run(tuple(words[start:end]), tuple(run))
        position = end
    return read + words[position:]


def _is_doubtful(words: list[Word], index: int, language: str) -> bool:
    """Whether a number word from the other script is better left as a word: वन is "one" or a forest."""
    if not is_borrowed(words[index].text, language):
        return False
    if words[index].text.isascii():
        return _is_doubtful_romanised(words, index, language)
    before, text, after = (word_at(words, at).text for at in (index - 1, index, index + 1))
    if any(
        in_english(other) or (other.isascii() and number_parts(other, language)) for other in (before, after)
    ):
        return False
    follows_count = number_parts(before, language) or _written_parts(before)
    return not (is_scale(after, language) or (is_scale(text, language) and follows_count))


def _is_doubtful_romanised(words: list[Word], index: int, language: str) -> bool:
    """Whether a romanised number word is better left as a word, as the "do" of "kar do" is."""
    if words[index].text in ALSO_OTHER_WORDS:
        return not _is_inside_an_amount(words, index, language)

    def is_romanised(at: int) -> bool:
        text = word_at(words, at).text
        is_number_word = is_romanised_number(text, language)
        return is_number_word and (text not in ALSO_OTHER_WORDS or _is_inside_an_amount(words, at, language))

    start, end = index, index + 1
    while index - start < _MIN_DICTATED and is_romanised(start - 1) and not words[start].mark:
        start -= 1
    while end - index < _MIN_DICTATED and is_romanised(end) and not words[end].mark:
        end += 1
    run = [word.text for word in words[start:end]]
    after = "" if word_at(words, end).mark else word_at(words, end).text
    roles = {part.role for text in run for part in number_parts(text, language)}
    # Not any English scale: "I will do hundred percent" has no 200 in it.
    if not roles.isdisjoint(_OF_AN_AMOUNT) or after.startswith(("lakh", "lac", "crore")):
        return False
    if language not in ROMANISED_LANGUAGES:
        return after not in CURRENCIES
    is_dictated = len(run) > 2 and not EVERYDAY_ROMANISED.issuperset(run)
    return words[index].text in EVERYDAY_ROMANISED and not (is_dictated or is_counted(after))


def _is_inside_an_amount(words: list[Word], index: int, language: str) -> bool:
    """Whether a word such as "so", "no" or "saare" stands where only a number word could."""
    word, role = words[index], number_parts(words[index].text, language)[0].role
    before, after, third = (word_at(words, index + step) for step in (-1, 1, 2))
    # "No so" vouches for neither word.
    previous = "" if word.mark or before.text in ALSO_OTHER_WORDS else before.text
    following = "" if after.mark or after.text in ALSO_OTHER_WORDS else after.text
    if role is Role.OFFSET:
        # "Saare 3 lakh" and "saare teen log" more likely mean "all".
        is_amount = is_scale(third.text, language) or third.text == "baje"
        return is_amount and is_romanised_number(following, language)
    if role not in SCALES:
        return is_scale(following, language) and (word.text != "no" or is_borrowed(following, language))
    if is_scale(previous, language) or not (is_number(previous) or number_parts(previous, language)):
        return False
    # "I paid 5 so please check" has no 500, nor has "she sat so still" a 700.
    is_plain_count = is_romanised_number(previous, language) and previous not in EVERYDAY_ROMANISED
    is_hundreds = is_plain_count or following in CURRENCIES or is_romanised_number(following, language)
    return word.text != "so" or is_hundreds


def is_scale(token: str, language: str) -> bool:
    """Whether the word is a hundred, a thousand or the like. "So" is one only inside an amount."""
    roles = [part.role for part in number_parts(token, language)]
    return token != "so" and roles in ([Role.SCALE], [Role.BOUND_SCALE])


def _continues(word: Word) -> bool:
    return word.mark in ("", HYPHEN, COMMA)


@lru_cache(maxsize=1 << 12)
def _read_run(words: tuple[Word, ...], run: tuple[Parts, ...]) -> list[Word]:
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
    own = _OWN_PARTS[language]
    return own(token) or (romanised_parts(token, language) if token.isascii() else own(in_english(token)))


_OWN_PARTS = per_language(word_parts)
_NUMBER_PARTS = per_language(_number_parts)
_SIGN_FOR = per_language(_sign_for)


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
    if len(singles) < 2 or all(second - first > 2 for first, second in pairwise(singles)):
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
