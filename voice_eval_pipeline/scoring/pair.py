"""A reference and a transcript aligned together, so that each stretch takes the reading that fits best.

Where the transcript says what the reference says in other words, it is given the reference's words. The
reference is never changed, so every recogniser is measured against the same number of words.
"""

import re
from itertools import pairwise
from math import ceil

from rapidfuzz.distance import Levenshtein

from voice_eval_pipeline.scoring.equivalents import DEFAULT_EQUIVALENTS, Equivalents
from voice_eval_pipeline.scoring.indic import read_passage
from voice_eval_pipeline.scoring.matches import AlignedText, Match, find_matches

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
        count = ceil(max(length, other_length) / _LONGEST_SECTION)
        cuts += [
            (start + length * n // count, other_start + other_length * n // count)
            for n in range(1, count + 1)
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
