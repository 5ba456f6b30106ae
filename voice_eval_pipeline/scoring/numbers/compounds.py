"""Number words written as one: पाचशे, and with sandhi, இரண்டாயிரம் and നൂറ്റമ്പത്.

Unicode lays the Indic blocks out alike, so a letter is named here by its offset within its block.
"""

import unicodedata
from collections.abc import Iterator

from voice_eval_pipeline.scoring.numbers.grammar import Part, readings

Parts = tuple[Part, ...]

_DRAVIDIAN = range(0xB80, 0xD80)
_LETTER_A, _GLIDE_YA, _VIRAMA = 0x05, 0x2F, 0x4D
_VOWEL_SIGNS = range(0x3E, 0x4D)
_SIGN_TO_LETTER = -0x38
# Longer than any number written as one word; it bounds the search.
_LONGEST_COMPOUND = 64


class Lexicon:
    def __init__(self, words: dict[str, Parts]) -> None:
        self._words = words
        # A Dravidian word loses its last vowel when another is joined to it.
        self._stems = {
            word[:-1]: parts
            for word, parts in words.items()
            if ord(word[-1]) in _DRAVIDIAN and unicodedata.category(word[-1])[0] == "M"
        }

    def parts(self, word: str) -> Parts:
        """A compound counts only if all of it reads as one number, so ordinary words are left alone."""
        if word in self._words:
            return self._words[word]
        if not word.isascii() and len(word) <= _LONGEST_COMPOUND:
            for parts in self._splits(word):
                if any(end == len(parts) for end, _ in readings(parts, 0)):
                    return parts
        return ()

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
