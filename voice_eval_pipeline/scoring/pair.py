"""A reference and a transcript aligned together, so that each stretch takes the reading that fits best.

Where the transcript says what the reference says in other words, it is given the reference's words. The
reference is never changed, so every recogniser is measured against the same number of words.
"""

import re
from itertools import pairwise
from math import ceil
from typing import cast

from rapidfuzz.distance import Levenshtein

from voice_eval_pipeline.scoring.equivalents import DEFAULT_EQUIVALENTS, Equivalents
from voice_eval_pipeline.scoring.indic import Passage, read_passage
from voice_eval_pipeline.scoring.matches import AlignedText, Match, find_matches

# Such as <noise>, </noise> and [background speech]. A tag has no digits, so none hides a value.
_TAG = re.compile(r"</?[A-Za-z_][A-Za-z_ -]{0,30}/?>|\[[A-Za-z_][A-Za-z_ -]{0,30}\]")
# These two bound the work on a very long or very repetitive text.
_LONGEST_SECTION = 100
_MAX_MATCHES = 200
_MIN_AGREED = 6
# The start and end of a stretch of the reference, and then of the transcript.
_Section = tuple[int, int, int, int]


def align_pair(
    reference: str, hypothesis: str, language: str, equivalents: Equivalents = DEFAULT_EQUIVALENTS
) -> tuple[list[str], list[str]]:
    """The words of both, between which every difference is an error."""
    if ("<" in reference or "[" in reference) and (tags := _TAG.findall(reference)):
        reference = _TAG.sub(" ", reference)
        hypothesis = _TAG.sub(lambda tag: " " if tag[0] in tags else tag[0], hypothesis)
    first, second = read_passage(reference, language), read_passage(hypothesis, language)
    said, heard = first.texts, second.texts
    if said == heard or not said or not heard:
        return said, heard
    respelt = heard.copy()
    # From the end, so that a change in length moves nothing that is still to come.
    for section in reversed(_sections(said, heard)):
        if matches := find_matches(*_aligned(first, second, section), language, equivalents):
            for start, end, other_start, other_end in reversed(_fewest_errors(said, heard, section, matches)):
                respelt[other_start:other_end] = said[start:end]
    return said, respelt


def _aligned(first: Passage, second: Passage, section: _Section) -> tuple[AlignedText, AlignedText]:
    start, end, other_start, other_end = section
    wrong: list[int] = []
    gaps: list[int] = []
    other_wrong: list[int] = []
    other_gaps: list[int] = []
    edits = Levenshtein.editops(first.texts[start:end], second.texts[other_start:other_end])
    for kind, at, other_at in cast("list[tuple[str, int, int]]", edits.as_list()):
        (gaps if kind == "insert" else wrong).append(start + at)
        (other_gaps if kind == "delete" else other_wrong).append(other_start + other_at)
    return AlignedText(first, wrong, gaps), AlignedText(second, other_wrong, other_gaps)


def _sections(said: list[str], heard: list[str]) -> list[_Section]:
    """Cuts a long pair into sections: in the middle of words that agree, and evenly where none do."""
    if len(said) <= _LONGEST_SECTION and len(heard) <= _LONGEST_SECTION:
        return [(0, len(said), 0, len(heard))]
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
    return [(start, end, other, other_end) for (start, other), (end, other_end) in pairwise(cuts)]


def _fewest_errors(said: list[str], heard: list[str], section: _Section, matches: set[Match]) -> list[Match]:
    """The matches, in order and apart, that leave the fewest edits between them."""
    start, end, other_start, other_end = section
    inside = [
        m
        for m in matches
        if start <= m.start and m.end <= end and other_start <= m.other_start and m.other_end <= other_end
    ]
    if len(inside) > _MAX_MATCHES:
        inside.sort(key=lambda m: (abs(m.start - start - m.other_start + other_start), m))
    # For each match: the fewest edits up to its end, minus the count of matches, and the matches themselves.
    paths = [(0, 0, [Match(start, start, other_start, other_start)])]
    for match in (*sorted(inside[:_MAX_MATCHES]), Match(end, end, other_end, other_end)):
        at, _, other_at, _ = match
        ways = []
        for edits, count, path in paths:
            _, last, _, other_last = path[-1]
            if last <= at and other_last <= other_at:
                between = at - last + other_at - other_last
                if last < at and other_last < other_at:
                    between = Levenshtein.distance(said[last:at], heard[other_last:other_at])
                ways.append((edits + between, count - 1, path))
        edits, count, path = min(ways)
        paths.append((edits, count, [*path, match]))
    return paths[-1][2][1:-1]
