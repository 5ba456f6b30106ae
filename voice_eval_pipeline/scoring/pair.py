"""A reference and a transcript aligned together, so that each stretch takes the reading that fits best.

Where the transcript says what the reference says in other words, it is given the reference's words. The
reference is never changed, so every recogniser is measured against the same number of words. Most errors
are plain ones, so each kind of match is looked for only around words that could be part of one.
"""

import re
from collections.abc import Collection, Hashable, Iterable, Iterator, Sequence
from itertools import pairwise
from math import ceil
from typing import NamedTuple

from rapidfuzz.distance import Levenshtein

from voice_eval_pipeline.scoring.equivalents import DEFAULT_EQUIVALENTS, Equivalents, terms_of
from voice_eval_pipeline.scoring.indic import Passage, read_passage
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


class AlignedText(NamedTuple):
    passage: Passage
    # The positions of the words that a plain alignment gets wrong.
    wrong: Collection[int]
    # The positions of all edits, including the gaps where only the other text has a word.
    edited: Collection[int]

    def near(self) -> set[int]:
        places = {*self.edited, *[at - 1 for at in self.edited], *[at + 1 for at in self.edited]}
        return places.intersection(range(len(self.passage.texts)))


def find_matches(
    first: AlignedText, second: AlignedText, language: str, equivalents: Equivalents
) -> set[Match]:
    texts, others = first.passage.texts, second.passage.texts
    matches: set[Match] = set()
    has_terms = has_numbers = False
    terms = terms_of(equivalents.glossary, language)
    keys = []
    for side, other in ((first, second), (second, first)):
        found = _split_words(side, other, language)
        if wrong := [side.passage.texts[at] for at in side.wrong]:
            keys.append(list(map(LOOSE_KEY[language], wrong)))
            has_terms = has_terms or not terms.words.isdisjoint(wrong)
            # Numbers, English words and codes begin with ASCII, which sorts before every Indian script.
            has_ascii = min(wrong) < _NOT_ASCII
            if has_ascii and any(text < _NOT_ASCII and not text.isdecimal() for text in wrong):
                found += _english_and_codes(side, other, language, equivalents.loanwords)
            if has_ascii and equivalents.loanwords:
                found += _romanised(side, other)
            if not has_numbers and (has_ascii or not COMPANIONS.isdisjoint(wrong)):
                has_numbers = _may_be_a_number(side, other, language)
        matches.update(found if side is first else map(Match.turned, found))
    if len(keys) == 2 and not set(keys[0]).isdisjoint(keys[1]):
        matches.update(_variants(first, second, *keys))
    if has_terms:
        matches.update(_shared(terms.readings(texts), terms.readings(others)))
    if has_numbers:
        matches.update(_shared(_number_readings(first, language), _number_readings(second, language)))
    matches = {m for m in matches if texts[m.start : m.end] != others[m.other_start : m.other_end]}
    return matches - _between_addresses(matches, first.passage, second.passage) if matches else matches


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
    """An English word may not, since "now here" is not "nowhere". A name in an address may."""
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
        for start in other.wrong if "a" <= latin[at] < _NOT_ASCII else ():
            if latin[at][0] in FIRST_LETTERS[native[start]]:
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
    spellings, others = side.passage.spellings, other.passage.texts
    # What each of the other text's words can spell: itself, or the letters that it names.
    pieces = [(others[at], at) for at in other.near()]
    pieces += [(letters, at) for text, at in pieces for letters in initials(text)] if by_sound else []
    for index in side.wrong:
        text = side.passage.texts[index]
        if text[0].isascii() and not text.removeprefix("-").isdecimal() and len(text) <= _LONGEST_CODE:
            for start in {at for piece, at in pieces if text.startswith(piece)}:
                for end in _spellings(text, other.passage.words, start, "", by_sound):
                    # One letter's name is too like a word of its own: के is not K.
                    if end > start + 1 or not is_native(others[start]):
                        yield Match(index, index + 1, start, end)
        if by_sound and _ENGLISH.fullmatch(english := spellings[index]):
            for start in other.wrong:
                if begins_like(english, other.passage.spellings[start]):
                    yield from _by_sound(side.passage, index, other.passage, start, language)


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


def _by_sound(passage: Passage, index: int, other: Passage, start: int, language: str) -> Iterator[Match]:
    english, following = passage.spellings[index], "".join(passage.texts[index + 1 : index + 2])
    written: list[str] = []
    for at, spelling in enumerate(other.spellings[start : start + _MAX_WORDS_RUN_TOGETHER], start):
        # A number of the language's own is never an English word: दस is not "thus".
        is_own_number = spelling != other.texts[at] and not is_borrowed(spelling, language)
        if is_own_number or not sounds_of(spelling):
            break
        written.append(spelling)
        if not all(map(is_native, written)) and sounds_like(english, *written):
            yield Match(index, index + 1, start, start + len(written))
    if written and following and not is_native(written[0]):
        if _ENGLISH.fullmatch(following):
            is_same = sounds_like(f"{english} {following}", written[0])
        else:
            is_same = sounds_like_with_ending(english, following, written[0])
        if is_same:
            yield Match(index, index + 2, start, start + 1)


# Such as <noise>, </noise> and [background speech]. A tag has no digits, so none hides a value.
_TAG = re.compile(r"</?[A-Za-z_][A-Za-z_ -]{0,30}/?>|\[[A-Za-z_][A-Za-z_ -]{0,30}\]")
# These two bound the work on a very long or very repetitive text.
_LONGEST_SECTION = 100
_MAX_MATCHES = 200
_MIN_AGREED = 6


def align_pair(
    reference: str, hypothesis: str, language: str, equivalents: Equivalents = DEFAULT_EQUIVALENTS
) -> tuple[list[str], list[str]]:
    """The words of both, between which every difference is an error."""
    if tags := _TAG.findall(reference):
        reference = _TAG.sub(" ", reference)
        hypothesis = _TAG.sub(lambda tag: " " if tag[0] in tags else tag[0], hypothesis)
    first, second = read_passage(reference, language), read_passage(hypothesis, language)
    said, heard = first.texts, second.texts
    if said == heard or not said or not heard:
        return said, heard
    respelt = heard.copy()
    # From the end, so that a change in length moves nothing that is still to come.
    for section in reversed(_sections(said, heard)):
        start, end, other_start, other_end = section
        edits = Levenshtein.editops(said[start:end], heard[other_start:other_end]).as_list()
        places = [start + edit[1] for edit in edits]
        other_places = [other_start + edit[2] for edit in edits]
        wrong = [start + edit[1] for edit in edits if edit[0] != "insert"]
        other_wrong = [other_start + edit[2] for edit in edits if edit[0] != "delete"]
        sides = AlignedText(first, wrong, places), AlignedText(second, other_wrong, other_places)
        if matches := find_matches(*sides, language, equivalents):
            for match in reversed(_fewest_errors(said, heard, section, matches)):
                respelt[match.other_start : match.other_end] = said[match.start : match.end]
    return said, respelt


def _sections(said: list[str], heard: list[str]) -> list[Match]:
    """A long pair is cut in the middle of words that agree, and evenly where none do."""
    if max(len(said), len(heard)) <= _LONGEST_SECTION:
        return [Match(0, len(said), 0, len(heard))]
    blocks = Levenshtein.editops(said, heard).as_matching_blocks()
    agreed = [(b.a + b.size // 2, b.b + b.size // 2) for b in blocks if b.size >= _MIN_AGREED]
    cuts = [(0, 0)]
    for end, other_end in (*agreed, (len(said), len(heard))):
        start, other_start = cuts[-1]
        length, other_length = end - start, other_end - other_start
        pieces = ceil(max(length, other_length) / _LONGEST_SECTION)
        cuts += [
            (start + length * n // pieces, other_start + other_length * n // pieces)
            for n in range(1, pieces + 1)
        ]
    return [
        Match(start, end, other_start, other_end) for (start, other_start), (end, other_end) in pairwise(cuts)
    ]


def _fewest_errors(said: list[str], heard: list[str], section: Match, matches: set[Match]) -> list[Match]:
    """The matches, in order and apart, that leave the fewest edits between them."""
    start, end, other_start, other_end = section
    inside = [
        m
        for m in matches
        if start <= m.start and m.end <= end and other_start <= m.other_start and m.other_end <= other_end
    ]
    nearest = sorted(inside, key=lambda m: (abs(m.start - start - m.other_start + other_start), m))
    # For each match, the fewest edits up to its end, and the matches that lead there.
    paths = [(0, [Match(start, start, other_start, other_start)])]
    for match in (*sorted(nearest[:_MAX_MATCHES]), Match(end, end, other_end, other_end)):
        edits, _, path = min(
            (
                edits
                + Levenshtein.distance(
                    said[last.end : match.start], heard[last.other_end : match.other_start]
                ),
                -len(path),
                path,
            )
            for edits, path in paths
            if (last := path[-1]).end <= match.start and last.other_end <= match.other_start
        )
        paths.append((edits, [*path, match]))
    return paths[-1][1][1:-1]
