"""How the parts of a spoken number add up, as several words or joined in one: पाँच सौ, पाचशे, இரண்டாயிரம்.

One grammar serves every language. The Indic blocks of Unicode share a layout, so a letter is named here by
its offset within its block.
"""

import re
import unicodedata
from collections.abc import Iterator, Sequence
from decimal import Decimal
from enum import Enum, auto
from operator import itemgetter
from typing import NamedTuple

HUNDRED, THOUSAND, LAKH, CRORE = (10**power for power in (2, 3, 5, 7))
_MAX_DECIMALS = 12


class Role(Enum):
    COUNT = auto()  # seven, पच्चीस, डेढ़
    TENS = auto()  # forty: a unit may follow
    DIGITS = auto()  # 5, 1.5
    PADDED_DIGITS = auto()  # 05: a label, unless it follows a decimal point
    HUNDREDS = auto()  # இருநூறு: a count and its scale in one
    SCALE = auto()  # lakh: alone, it means one of them
    BOUND_SCALE = auto()  # వేలు, शे: a number only after a count
    OFFSET = auto()  # साढ़े: added to the count that follows
    BOUND_COUNT = auto()  # the a of "a hundred": a number only before a scale
    FRACTION = auto()  # the அரை of பத்தரை: added to the count before it
    SCALE_FRACTION = auto()  # the న్నర of లక్షన్నర: a share of the scale before it
    HALF = auto()  # a number only in "two and a half" and "half a lakh"
    OH = auto()  # a zero only after a decimal point
    AND = auto()
    COMMA = auto()
    POINT = auto()
    MINUS = auto()
    OTHER = auto()


class Part(NamedTuple):
    role: Role
    value: Decimal = Decimal(0)


class _Group(NamedTuple):
    """The "two lakh" of "two lakh fifty"."""

    amount: Decimal
    scale: Decimal


_NOTHING = Part(Role.OTHER)
_COUNTS = (Role.COUNT, Role.TENS, Role.DIGITS)
_AND_A_HALF = (Role.AND, Role.BOUND_COUNT, Role.HALF)
_HALF_A_SCALE = (Role.HALF, Role.BOUND_COUNT, Role.SCALE)
SCALES = (Role.SCALE, Role.BOUND_SCALE)


def possible_values(parts: Sequence[Part], start: int) -> Iterator[tuple[int, Decimal]]:
    """Each place where a number that begins at `start` could end, nearest first, with its value there."""
    if _at(parts, start).role is Role.MINUS:
        yield from ((end, value.copy_negate()) for end, value in _unsigned_values(parts, start + 1))
    else:
        yield from _unsigned_values(parts, start)


def value_of(parts: Sequence[Part]) -> Decimal | None:
    """The one number that all the parts make, if they do."""
    return next((value for end, value in possible_values(parts, 0) if end == len(parts)), None)


def _unsigned_values(parts: Sequence[Part], position: int) -> Iterator[tuple[int, Decimal]]:
    groups: list[_Group] = []
    while True:
        if groups and _roles(parts, position, 3) == _AND_A_HALF:
            yield position + 3, (sum(group.amount for group in groups) + groups[-1].scale / 2).normalize()
            return
        if groups and (share := _at(parts, position)).role is Role.SCALE_FRACTION:
            total = sum(group.amount for group in groups) + groups[-1].scale * share.value
            yield position + 1, total.normalize()
            return
        after_comma = False
        if groups and _at(parts, position).role in (Role.AND, Role.COMMA):
            after_comma = parts[position].role is Role.COMMA
            position += 1
            if _at(parts, position).role in SCALES or (after_comma and groups[-1].scale < THOUSAND):
                return
        count, position = _read_count(parts, position, follows_scale=bool(groups))
        following = _at(parts, position)
        if count is None and following.role is Role.HUNDREDS:
            count, following = following.value, Part(Role.SCALE, Decimal(HUNDRED))
        if following.role is Role.SCALE or (following.role is Role.BOUND_SCALE and (count or groups)):
            if scaled := _apply_scale(groups, count, following.value):
                groups, position = scaled, position + 1
                yield position, Decimal(sum(group.amount for group in groups)).normalize()
                continue
            # In "two hundred three hundred", the three belongs to the next number.
            if groups:
                return
        # "two lakh, fifty thousand" is one number, but "two thousand, five" is two.
        if count is not None and not after_comma and (not groups or 0 < count < groups[-1].scale):
            yield position, sum((group.amount for group in groups), count)
        return


def _apply_scale(groups: list[_Group], count: Decimal | None, scale: Decimal) -> list[_Group] | None:
    """A scale multiplies all that is smaller before it: "two thousand five hundred crore"."""
    larger = [group for group in groups if group.scale >= scale]
    smaller = groups[len(larger) :]
    if count == 0 or (smaller and count and count >= smaller[-1].scale):
        return None
    multiplier = sum((group.amount for group in smaller), count or Decimal(0)) or Decimal(1)
    # Nobody counts lakhs in thousands, so "fifty thousand one lakh" is a range.
    is_range = (count and multiplier > LAKH) if scale == CRORE else (count or multiplier % THOUSAND == 0)
    if smaller and multiplier >= THOUSAND and is_range and multiplier % 1 == 0:
        return None
    if larger and multiplier * scale >= larger[-1].scale:
        return None
    return [*larger, _Group(multiplier * scale, scale)]


def _read_count(parts: Sequence[Part], position: int, *, follows_scale: bool) -> tuple[Decimal | None, int]:
    first, second = _at(parts, position), _at(parts, position + 1)
    if first.role is Role.BOUND_COUNT and second.role is Role.SCALE:
        return first.value, position + 1
    if _roles(parts, position, 3) == _HALF_A_SCALE:
        return Decimal("0.5"), position + 2
    if first.role in (Role.FRACTION, Role.HALF) and second.role is Role.SCALE and not follows_scale:
        return first.value, position + 1
    # सवा लाख is a lakh and a quarter, but साढ़े needs its count.
    if first.role is Role.OFFSET and second.role is Role.SCALE and first.value != Decimal("0.5"):
        return 1 + first.value, position + 1
    if first.role is Role.OFFSET and second.role in _COUNTS and second.value >= 1:
        return second.value + first.value, position + 2
    count, position = _read_whole(parts, position)
    if count is not None and count % 1 == 0:
        if (fraction := _at(parts, position)).role is Role.FRACTION:
            return count + fraction.value, position + 1
        if _roles(parts, position, 3) == _AND_A_HALF:
            return count + Decimal("0.5"), position + 3
        if _roles(parts, position, 2) == (Role.AND, Role.HALF):
            return count + Decimal("0.5"), position + 2
    if _at(parts, position).role is Role.POINT and (follows_scale if count is None else count % 1 == 0):
        decimals, end = _read_decimals(parts, position + 1)
        if decimals:
            return (count or 0) + Decimal(f"0.{decimals}"), end
    return count, position


def _read_whole(parts: Sequence[Part], position: int) -> tuple[Decimal | None, int]:
    first, second = _at(parts, position), _at(parts, position + 1)
    if first.role is Role.TENS and second.role is Role.COUNT and 1 <= second.value <= 9:
        return first.value + second.value, position + 2
    return (first.value, position + 1) if first.role in _COUNTS else (None, position)


def _read_decimals(parts: Sequence[Part], position: int) -> tuple[str, int]:
    """Digit by digit, as in "point two five", or all at once, as in "point twenty five"."""
    if (first := _at(parts, position)).role is Role.PADDED_DIGITS:
        return f"{first.value:f}".removeprefix("0."), position + 1
    decimals = ""
    while len(decimals) < _MAX_DECIMALS:
        is_oh = _at(parts, position).role is Role.OH
        count, end = (Decimal(0), position + 1) if is_oh else _read_whole(parts, position)
        if count is None or not (digits := str(count)).isdecimal() or (decimals and count > 9):
            break
        decimals, position = decimals + digits, end
        if count > 9:
            break
    return decimals, position


def _roles(parts: Sequence[Part], position: int, count: int) -> tuple[Role, ...]:
    return tuple(part.role for part in parts[position : position + count])


def _at(parts: Sequence[Part], position: int) -> Part:
    return parts[position] if position < len(parts) else _NOTHING


Parts = tuple[Part, ...]

_DRAVIDIAN = range(0xB80, 0xD80)
_LETTER_A, _GLIDE_YA, _VIRAMA = 0x05, 0x2F, 0x4D
_VOWEL_SIGNS = range(0x3E, 0x4D)
_SIGN_TO_LETTER = -0x38
# Longer than any number written as one word; it bounds the search.
_LONGEST_COMPOUND = 64

# What writers of one number word disagree on: vowel length, the sibilants, retroflex n and l, nasal signs,
# viramas and doubled letters. In Urdu, the two forms of h and of n, and the seat of a vowel.
_LOOSE_LETTERS = {
    0x08: 0x07,
    0x0A: 0x09,
    0x40: 0x3F,
    0x42: 0x41,
    0x36: 0x38,
    0x37: 0x38,
    0x23: 0x28,
    0x33: 0x32,
}
_LOOSE = {
    **{
        block + old: chr(block + new)
        for block in range(0x900, 0xB80, 0x80)
        for old, new in _LOOSE_LETTERS.items()
    },
    **{block + sign: "" for block in range(0x900, 0xB80, 0x80) for sign in (0x02, _VIRAMA)},
    **str.maketrans({"\u0a71": "", "ھ": "ہ", "ں": "ن", "ئ": ""}),
}
_DOUBLED = re.compile(r"(.)\1")
# A shorter word, loosely spelt, is too often another word: ਦੱਸ is "tell" and ਦਸ is ten.
_SHORTEST_LOOSE = 5


def as_compound(parts: Parts) -> Parts:
    """The parts of one written word, if they make one number. Only there may a fraction follow a scale."""
    if len(parts) > 1 and parts[-1].role is Role.FRACTION and parts[-2].role in SCALES:
        parts = (*parts[:-1], Part(Role.SCALE_FRACTION, parts[-1].value))
    # "లక్షలన్నర" has its count in the word before it.
    counted = (Part(Role.COUNT, Decimal(2)), *parts) if parts[0].role is Role.BOUND_SCALE else parts
    is_number = value_of(counted if parts[-1].role is Role.SCALE_FRACTION else parts) is not None
    return parts if is_number else ()


class Lexicon:
    def __init__(self, words: dict[str, Parts]) -> None:
        self.words = words
        # A Dravidian word loses its last vowel when another is joined to it.
        self._stems = {
            word[:-1]: parts
            for word, parts in words.items()
            if ord(word[-1]) in _DRAVIDIAN and unicodedata.category(word[-1])[0] == "M"
        }
        beginnings: dict[str, set[str]] = {}
        for word in words:
            beginnings.setdefault(word[0], set()).add(word[:-2] if len(word) > 4 else word[:2])
        self._beginnings = {letter: tuple(each) for letter, each in beginnings.items()}
        meanings: dict[str, set[Parts]] = {}
        for word, parts in words.items():
            meanings.setdefault(_loosely(word), set()).add(parts)
        self._loose = {
            word: parts
            for word, (parts, *others) in meanings.items()
            if len(word) >= _SHORTEST_LOOSE and not others
        }

    def parts(self, word: str) -> Parts:
        """A compound counts only if all of it reads as one number, so ordinary words are left alone."""
        if word in self.words:
            return self.words[word]
        if word.isascii() or len(word) > _LONGEST_COMPOUND:
            return ()
        if self.could_begin(word) and (
            compound := next(filter(None, map(as_compound, self._splits(word))), ())
        ):
            return compound
        return self._loose.get(_loosely(word), ())

    def could_begin(self, word: str) -> bool:
        """A quick test that every compound passes, and every number with an ending."""
        return word.startswith(self._beginnings.get(word[0], ()))

    def _splits(self, word: str) -> Iterator[Parts]:
        if word in self.words:
            yield self.words[word]
            return
        for cut in range(len(word) - 1, 0, -1):
            head, rest = word[:cut], word[cut:]
            for heads, restore in ((self.words, _after_word), (self._stems, _after_stem)):
                if head in heads:
                    for tail in restore(rest):
                        yield from (heads[head] + parts for parts in self._splits(tail))


def _loosely(word: str) -> str:
    return word if ord(word[0]) in _DRAVIDIAN else _DOUBLED.sub(itemgetter(1), word.translate(_LOOSE))


def _after_word(rest: str) -> Iterator[str]:
    """The next word as it is written alone: without a glide before it or a doubled first consonant."""
    yield rest
    if len(rest) > 2 and ord(rest[0]) in _DRAVIDIAN:
        if _offset(rest[0]) == _GLIDE_YA:
            yield from _after_stem(rest[1:])
        elif _offset(rest[1]) == _VIRAMA and rest[0] == rest[2]:
            yield rest[2:]


def _after_stem(rest: str) -> Iterator[str]:
    """The next word as it is written alone: its first vowel had become a sign on the stem."""
    offset = _offset(rest[0])
    if offset == _VIRAMA:
        yield rest[1:]
    elif offset in _VOWEL_SIGNS:
        yield chr(ord(rest[0]) + _SIGN_TO_LETTER) + rest[1:]
    else:
        yield chr(ord(rest[0]) - offset + _LETTER_A) + rest
        yield rest


def _offset(letter: str) -> int:
    return ord(letter) & 0x7F
