"""The stretches of two texts that say the same in other words.

Most errors are plain ones, so each kind of match is looked for only around words that could be part of one.
"""

import re
from collections.abc import Hashable, Iterable, Iterator, Sequence
from functools import lru_cache
from typing import NamedTuple

from voice_eval_pipeline.scoring.equivalents import Equivalents, terms_of
from voice_eval_pipeline.scoring.indic import Passage
from voice_eval_pipeline.scoring.loanwords import (
    begins_like,
    initials,
    is_native,
    sounds_like,
    sounds_like_with_ending,
)
from voice_eval_pipeline.scoring.numbers.reader import Reading, group_at, is_borrowed
from voice_eval_pipeline.scoring.numbers.readings import (
    COMPANIONS,
    are_numeric,
    is_said_with_a_scale,
    number_readings,
    numeric_runs,
)
from voice_eval_pipeline.scoring.romanised import (
    FIRST_LETTERS,
    ROMANISED_LANGUAGES,
    is_surely_romanised,
    romanised_sizes,
)
from voice_eval_pipeline.scoring.scripts import sounds_of
from voice_eval_pipeline.scoring.tokens import Word
from voice_eval_pipeline.scoring.variants import LOOSE_KEY, are_variants

_ENGLISH = re.compile("[a-z]+")
_NOT_ASCII = "\x80"
_MAX_WORDS_RUN_TOGETHER = 3
_LONGEST_CODE = 40


class Match(NamedTuple):
    """The words `start` to `end` of the first text say what `other_start` to `other_end` of the second do."""

    start: int
    end: int
    other_start: int
    other_end: int

    def turned(self) -> "Match":
        return Match(self.other_start, self.other_end, self.start, self.end)


class AlignedText:
    """One text of a pair, with the places at which a plain alignment edits it."""

    __slots__ = ("_edited", "_near", "passage", "wrong")

    def __init__(self, passage: Passage, wrong: Sequence[int], gaps: Sequence[int] = ()) -> None:
        self.passage = passage
        # The positions of the words that are substituted or missing.
        self.wrong = wrong
        self._edited = (*wrong, *gaps)
        self._near: set[int] | None = None

    def near(self) -> set[int]:
        """The positions at or beside an edit, including the gaps where only the other text has a word."""
        if self._near is None:
            count = len(self.passage.texts)
            self._near = {at + step for at in self._edited for step in (-1, 0, 1)} - {-1, count, count + 1}
        return self._near


def find_matches(
    first: AlignedText, second: AlignedText, language: str, equivalents: Equivalents
) -> set[Match]:
    texts, others = first.passage.texts, second.passage.texts
    matches: set[Match] = set()
    has_terms = has_numbers = False
    terms, loose_key = terms_of(equivalents.glossary, language), LOOSE_KEY[language]
    keys = []
    for side, other in ((first, second), (second, first)):
        if not side.wrong:
            continue
        wrong = list(map(side.passage.texts.__getitem__, side.wrong))
        found = _split_words(side, other, language)
        keys.append(list(map(loose_key, wrong)))
        has_terms = has_terms or not terms.words.isdisjoint(wrong)
        # Numbers, English words and codes begin with ASCII, which sorts before every Indian script.
        if has_ascii := min(wrong) < _NOT_ASCII:
            found += _english_and_codes(side, other, language, equivalents.loanwords)
            if equivalents.loanwords:
                found += _romanised(side, other)
        if not has_numbers and (has_ascii or not COMPANIONS.isdisjoint(wrong)):
            has_numbers = _may_be_a_number(side, other, language)
        if found:
            matches.update(found if side is first else map(Match.turned, found))
    if len(keys) == 2 and not set(keys[0]).isdisjoint(keys[1]):
        matches.update(_variants(first, second, *keys))
    if has_terms:
        matches.update(_shared(terms.readings(texts), terms.readings(others)))
    if has_numbers:
        matches.update(_shared(_number_readings(first, language), _number_readings(second, language)))
    if not matches:
        return matches
    matches = {m for m in matches if texts[m.start : m.end] != others[m.other_start : m.other_end]}
    return matches - _between_addresses(matches, first.passage, second.passage)


def _between_addresses(matches: set[Match], first: Passage, second: Passage) -> set[Match]:
    """Two written addresses must agree letter for letter: vijay@ybl and wijay@ybl pay different people."""
    if "at" not in first.texts and "dot" not in first.texts:
        return set()
    places, other_places = first.address_places(), second.address_places()
    return {
        match
        for match in matches
        if places.issuperset(range(match.start, match.end))
        and other_places.issuperset(range(match.other_start, match.other_end))
    }


def _split_words(side: AlignedText, other: AlignedText, language: str) -> list[Match]:
    """Words that the other text writes as several: इसके and इस के, or "aapka" and "aap ka"."""
    wholes, parts = side.passage.spellings, other.passage.spellings
    closed_up, spaced = "".join(parts), " ".join(parts)
    found = []
    for index in side.wrong:
        whole = wholes[index]
        # A word that is split is found more often once the spaces are gone.
        if (
            whole in closed_up
            and closed_up.count(whole) > spaced.count(whole)
            and _may_be_split(wholes, index, language)
        ):
            for start, joined in enumerate(parts):
                end = start + 1
                while joined != whole and joined in whole and end < len(parts):
                    joined, end = joined + parts[end], end + 1
                if joined == whole and end > start + 1:
                    found.append(Match(index, index + 1, start, end))
    return found


def _may_be_split(words: list[str], at: int, language: str) -> bool:
    """Whether the word may be written as several. An English one may not: "now here" is not "nowhere"."""
    if not words[at].isascii() or (words[at + 1 : at + 2] in (["at"], ["dot"]) and "dot" in words):
        return True
    return language in ROMANISED_LANGUAGES and is_surely_romanised(words[at])


def _variants(first: AlignedText, second: AlignedText, keys: list[str], others: list[str]) -> Iterator[Match]:
    places: dict[str, list[int]] = {}
    for at, key in zip(second.wrong, others, strict=True):
        places.setdefault(key, []).append(at)
    for at, key in zip(first.wrong, keys, strict=True):
        for other_at in places.get(key, ()):
            if are_variants(first.passage.texts[at], second.passage.texts[other_at]):
                yield Match(at, at + 1, other_at, other_at + 1)


def _romanised(side: AlignedText, other: AlignedText) -> Iterator[Match]:
    """Latin words that spell words in an Indian script. Either text may write two of them as one."""
    latin, native = side.passage.spellings, other.passage.spellings
    for at in side.wrong:
        letter = latin[at][0]
        for start in other.wrong if "a" <= letter < _NOT_ASCII else ():
            if letter in FIRST_LETTERS[native[start]]:
                for size, other_size in romanised_sizes(
                    tuple(latin[at : at + 2]), tuple(native[start : start + 2])
                ):
                    yield Match(at, at + size, start, start + other_size)


def _may_be_a_number(side: AlignedText, other: AlignedText, language: str) -> bool:
    """Whether a number is wrong, or a word that goes with one, and the other text has one in doubt too."""
    texts = side.passage.texts
    for at in side.wrong:
        # A digit and a minus sign sort before every letter.
        if texts[at] < "a" or (
            texts[at] in COMPANIONS and are_numeric(texts[max(at - 2, 0) : at + 2], language)
        ):
            return are_numeric(map(other.passage.texts.__getitem__, other.near()), language)
    return False


def _number_readings(side: AlignedText, language: str) -> Iterator[Reading]:
    for offset, end in numeric_runs(side.passage.texts, side.near(), language):
        for start, after, meaning, is_sure in number_readings(
            tuple(side.passage.words[offset:end]), language
        ):
            yield Reading(start + offset, after + offset, meaning, is_sure)


def _shared(readings: Iterable[Reading], others: Iterable[Reading]) -> Iterator[Match]:
    by_meaning: dict[Hashable, list[Reading]] = {}
    for reading in readings:
        by_meaning.setdefault(reading.meaning, []).append(reading)
    for other in others if by_meaning else ():
        for reading in by_meaning.get(other.meaning, ()):
            if reading.is_sure or other.is_sure:
                yield Match(reading.start, reading.end, other.start, other.end)


def _english_and_codes(
    side: AlignedText, other: AlignedText, language: str, by_sound: bool
) -> Iterator[Match]:
    texts, spellings = side.passage.texts, side.passage.spellings
    others, other_spellings = other.passage.texts, other.passage.spellings
    if not [at for at in side.wrong if texts[at] < _NOT_ASCII and not texts[at].isdecimal()]:
        return
    # The other text's words, by the first letter of what they spell: themselves, or the letters they name.
    pieces: dict[str, list[tuple[str, int]]] = {}
    for at in other.near():
        if others[at] < _NOT_ASCII:
            pieces.setdefault(others[at][0], []).append((others[at], at))
        elif by_sound:
            for letters in initials(others[at]):
                pieces.setdefault(letters[0], []).append((letters, at))
    for index in side.wrong:
        text = texts[index]
        if text[0] in pieces and not text.removeprefix("-").isdecimal() and len(text) <= _LONGEST_CODE:
            for start in {at for piece, at in pieces[text[0]] if text.startswith(piece)}:
                for end in _spellings(text, other.passage.words, start, "", by_sound):
                    # One letter's name is too like a word of its own: के is not K.
                    if end > start + 1 or not is_native(others[start]):
                        yield Match(index, index + 1, start, end)
        if by_sound and _ENGLISH.fullmatch(english := spellings[index]):
            following = texts[index + 1] if index + 1 < len(texts) else ""
            for start in other.wrong:
                if begins_like(english, other_spellings[start]):
                    end = start + _MAX_WORDS_RUN_TOGETHER
                    native = tuple(zip(other_spellings[start:end], others[start:end], strict=True))
                    for size, other_size in _sizes_by_sound(english, following, native, language):
                        yield Match(index, index + size, start, start + other_size)


def _spellings(rest: str, words: Sequence[Word], index: int, before: str, by_sound: bool) -> Iterator[int]:
    """Where the words from `index` finish spelling `rest`: LN4567 is "l n 4567" and "एल एन 45 67"."""
    if not rest:
        yield index
    if not rest or index == len(words):
        return
    word = words[index]
    pieces = [(word.text, index + 1)]
    if rest[0].isdecimal() and (group := group_at(words, index)) and group.is_dictated:
        pieces.append((group.digits, group.end))
    if by_sound:
        pieces += [(letters, index + 1) for letters in initials(word.text)]
    for piece, end in pieces:
        if rest.startswith(piece) and _may_follow(before, piece, words, index, rest):
            # Initials end in a letter that stands alone, like the "n" of "l n".
            last = piece if piece == word.text else piece[-1]
            yield from _spellings(rest[len(piece) :], words, end, last, by_sound)


def _may_follow(before: str, piece: str, words: Sequence[Word], index: int, rest: str) -> bool:
    if before[-1:].isdecimal() and piece[0].isdecimal():
        # Digits run together in a code, but not as a count: "दो तीन दिन" is not 23दिन.
        is_amount = is_said_with_a_scale(words[index]) or is_said_with_a_scale(words[index - 1])
        # Nor is "दो ढाई" 22.5, or "1 1/3" 11/3.
        is_fraction = len(words[index].source) == 1 and ("." in piece or "/" in piece)
        return rest.isascii() and not (is_amount or is_fraction) and words[index].mark != ":"
    if _ENGLISH.fullmatch(before[-1:]) and _ENGLISH.match(piece):
        # Letters run together, but not words.
        return len(before) == 1 and (len(piece) == 1 or piece != words[index].text or not piece.isalpha())
    return True


@lru_cache(maxsize=1 << 13)
def _sizes_by_sound(
    english: str, following: str, native: tuple[tuple[str, str], ...], language: str
) -> list[tuple[int, int]]:
    """How many of the first two words sound like how many native ones, given as (spelling, text)."""
    sizes = []
    written: list[str] = []
    for spelling, text in native:
        # A number of the language's own is never an English word: दस is not "thus".
        is_own_number = spelling != text and not is_borrowed(spelling, language)
        if is_own_number or not sounds_of(spelling):
            break
        written.append(spelling)
        if not all(map(is_native, written)) and sounds_like(english, *written):
            sizes.append((1, len(written)))
    if written and following and not is_native(written[0]):
        if _ENGLISH.fullmatch(following):
            is_same = sounds_like(f"{english} {following}", written[0])
        else:
            is_same = sounds_like_with_ending(english, following, written[0])
        if is_same:
            sizes.append((2, 1))
    return sizes
