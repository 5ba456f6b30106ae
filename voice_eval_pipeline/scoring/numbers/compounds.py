"""Number words written as one: पाचशे, and with sandhi, இரண்டாயிரம் and നൂറ്റമ്പത്.

Unicode lays the Indic blocks out alike, so a letter is named here by its offset within its block.
"""

import re
import unicodedata
from collections.abc import Iterator

from voice_eval_pipeline.scoring.numbers.grammar import Part, value_of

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


class Lexicon:
    def __init__(self, words: dict[str, Parts]) -> None:
        self._words = words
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
        if word in self._words:
            return self._words[word]
        if word.isascii() or len(word) > _LONGEST_COMPOUND:
            return ()
        for parts in self._splits(word) if self.could_begin(word) else ():
            if value_of(parts) is not None:
                return parts
        return self._loose.get(_loosely(word), ())

    def could_begin(self, word: str) -> bool:
        """A quick test that every compound passes, and every number with an ending."""
        return word.startswith(self._beginnings.get(word[0], ()))

    def _splits(self, word: str) -> Iterator[Parts]:
        if word in self._words:
            yield self._words[word]
            return
        for cut in range(len(word) - 1, 0, -1):
            head, rest = word[:cut], word[cut:]
            for heads, restore in ((self._words, _after_word), (self._stems, _after_stem)):
                if head in heads:
                    for tail in restore(rest):
                        yield from (heads[head] + parts for parts in self._splits(tail))


def _loosely(word: str) -> str:
    return word if ord(word[0]) in _DRAVIDIAN else _DOUBLED.sub(r"\1", word.translate(_LOOSE))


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
