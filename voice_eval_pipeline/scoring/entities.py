"""Which of a case's entities a transcript holds, as whole words and whole values."""

import re
from collections.abc import Iterator, Sequence
from itertools import chain
from typing import NamedTuple

from voice_eval_pipeline.records.result import EntityCounts
from voice_eval_pipeline.scoring.case_endings import is_declined, nouns_in
from voice_eval_pipeline.scoring.equivalents import AUXILIARIES, DEFAULT_EQUIVALENTS, Equivalents
from voice_eval_pipeline.scoring.indic import Passage, read_passage
from voice_eval_pipeline.scoring.loanwords import begins_like, initials, is_native
from voice_eval_pipeline.scoring.matches import AlignedText, Match, find_matches
from voice_eval_pipeline.scoring.memo import per_language
from voice_eval_pipeline.scoring.numbers.dates import CLOCK_WORDS
from voice_eval_pipeline.scoring.numbers.edges import (
    cuts_a_value,
    is_end_of_a_range,
    lacks_its_end,
    lacks_its_start,
)
from voice_eval_pipeline.scoring.numbers.endings import ended_numbers
from voice_eval_pipeline.scoring.numbers.reader import word_at
from voice_eval_pipeline.scoring.numbers.readings import COMPANIONS, HUNDREDTHS, are_numeric
from voice_eval_pipeline.scoring.romanised import romanises
from voice_eval_pipeline.scoring.spelling import folded_words, spell_out_chillus
from voice_eval_pipeline.scoring.tokens import DOT, HYPHEN, MEASURES, SIGNS
from voice_eval_pipeline.scoring.variants import LOOSE_KEY

_NEEDLESS_SPACE = re.compile(r"(?<!\d) | (?!\d)|'")
_PHONE = re.compile(r"(?:\+91|0(?=[6-9]))?([1-9]\d{9})")
_MASKED = re.compile(r"[x*•]{3,}[x*• -]*(\d{3,})", re.IGNORECASE)
_DIGIT = re.compile("[0-9]")
_ADDRESS_JOINTS = frozenset({"dot", "underscore", "dash"})
_NEGATING_PREFIXES = folded_words("non un गैर")
# An English word for a state, which a "not" beside it denies. "Do not share" still says "share".
_STATE = re.compile("[a-z]{2,}(?:[^e]ed|[ai]ble|ful)|active|complete|done|due|free|paid|sent|valid")
_DENIED_BEFORE = re.compile(r"(?:\b(?:not|never|cannot|no longer)|n't)(?: (?:yet|be|been|being|currently))*$")
_DENIED_AFTER = folded_words("nahi nahin nahee नहीं नही नाही illai இல்லை కాలేదు లేదు ಇಲ್ಲ ഇല്ല")
_OTHER_UNITS = (MEASURES | CLOCK_WORDS) - {"emi"}
# Where a stretch of the transcript starts and ends.
_Span = tuple[int, int]


class _Entity(NamedTuple):
    passage: Passage
    # An address, or a code in capitals, is not found by a spelling that only sounds like it.
    is_literal: bool


def match_entities(
    entities: Sequence[Sequence[str]],
    transcript: str,
    language: str,
    equivalents: Equivalents = DEFAULT_EQUIVALENTS,
    reference: str = "",
) -> EntityCounts:
    """Each entity is its value and then its aliases; it is found if any of them is.

    Where the reference itself has an entity only in a range or denied, the transcript may too.
    """
    missed = []
    for at, forms in enumerate(entities):
        if not holds(forms, transcript, language, equivalents) and (
            not holds(forms, transcript, language, equivalents, qualified=True)
            or not holds(forms, reference, language, equivalents, qualified=True)
            or holds(forms, reference, language, equivalents)
        ):
            missed.append(at)
    return EntityCounts(len(entities), missed)


def holds(
    spellings: Sequence[str],
    text: str,
    language: str,
    equivalents: Equivalents = DEFAULT_EQUIVALENTS,
    *,
    qualified: bool = False,
) -> bool:
    """Whether the text holds any of an entity's spellings.

    With `qualified`, it may be one end of a range, as in "2-3 lakh", or be denied, as in "not approved".
    """
    heard, entity_of = read_passage(text, language), _ENTITIES[language]
    for form in chain(spellings, chain.from_iterable(map(_other_forms, spellings))):
        for start, end in _places(heard, entity_of(form), language, equivalents):
            if qualified or not _is_qualified(heard, start, end, language):
                return True
    return False


def _other_forms(spelling: str) -> list[str]:
    """A phone number with or without its prefix, and the visible digits of a masked number."""
    if masked := _MASKED.fullmatch(spelling.strip()):
        return [masked[1]]
    if not (phone := _PHONE.fullmatch(re.sub(r"[\s()-]", "", spelling))):
        return []
    # A zero in front makes another account number. A mobile's number begins with 6 to 9.
    prefixes = ["", "91", "0091", *(["0"] if phone[1] >= "6" or "+" in spelling else [])]
    return [prefix + phone[1] for prefix in prefixes]


def _places(heard: Passage, entity: _Entity, language: str, equivalents: Equivalents) -> Iterator[_Span]:
    """The stretches that say the whole entity, the quickest to find first."""
    texts = entity.passage.texts
    if len(texts) == 1 and texts[0] in heard.texts:
        start = heard.texts.index(texts[0])
        if texts[0] in SIGNS or _is_whole(heard, start, start + 1, texts, language):
            yield start, start + 1
    if bare := [text for text in texts if text not in SIGNS]:
        for start, end in chain(
            _spelt(heard.texts, bare, language),
            _in_other_words(heard, entity, language, equivalents),
            _declined_in_the_other_script(heard, entity, language, equivalents),
        ):
            if _same_unit(texts, heard, start, end) and _is_whole(heard, start, end, texts, language):
                yield start, end


def _is_qualified(heard: Passage, start: int, end: int, language: str) -> bool:
    """Whether the stretch is one end of a range, or a state that is denied."""
    texts = heard.texts
    if texts[start][0].isdecimal() or texts[end - 1][0].isdecimal():
        has_another_number = _DIGIT.search("".join(texts[max(start - 4, 0) : start] + texts[end : end + 4]))
        return bool(has_another_number) and is_end_of_a_range(heard.words, start, end, language)
    if end - start > 1 or not _STATE.fullmatch(texts[start]):
        return False
    word, after = heard.words[start], word_at(heard.words, end)
    is_after_not = _DENIED_BEFORE.search(" ".join(texts[max(start - 4, 0) : start]))
    return bool(is_after_not and not word.mark) or (after.text in _DENIED_AFTER and not after.mark)


def _spelt(heard: list[str], entity: list[str], language: str) -> Iterator[_Span]:
    """Consecutive words that spell the entity, wherever the spaces fall, and with any case ending."""
    wanted = _closed_up(entity)
    for start, first in enumerate(heard):
        if first[0] != entity[0][0]:
            continue
        texts: list[str] = []
        for end, text in enumerate(heard[start : start + 2 * len(wanted)], start + 1):
            if text not in SIGNS:
                texts.append(text)
                if (spelt := _closed_up(texts)) == wanted or is_declined(wanted, spelt, language):
                    yield start, end
                if not wanted.startswith(spelt):
                    break


def _closed_up(texts: list[str]) -> str:
    """A dash after the first word is a hyphen, not a minus sign. A space stays between two numbers."""
    spaced = " ".join([texts[0], *(text.removeprefix("-") for text in texts[1:])])
    return _NEEDLESS_SPACE.sub("", spell_out_chillus(spaced))


def _in_other_words(
    heard: Passage, entity: _Entity, language: str, equivalents: Equivalents
) -> Iterator[_Span]:
    """Stretches that `indic_wer` would score as the entity, without an error."""
    texts = entity.passage.texts
    wanted, anywhere = range(len(texts)), range(len(heard.texts))
    sides = AlignedText(entity.passage, wanted), AlignedText(heard, anywhere)
    matches = {
        match
        for match in find_matches(*sides, language, equivalents)
        if not _is_a_guess(
            entity, texts[match.start : match.end], heard.texts[match.other_start : match.other_end], language
        )
    }
    values = [(text, at, at + 1) for at, text in enumerate(heard.texts)]
    if any(text[0].isdecimal() for text in texts):
        for start, end, value, last in ended_numbers(heard.words, language):
            # Not the B of 4B.
            if last.kind == "case" and not last.forms[0].isascii():
                values.append((f"{value:f}", start, end))
    matches.update(Match(at, at + 1, *span) for at in wanted for text, *span in values if text == texts[at])
    # By how many of the entity's words are matched, the stretches that match them.
    reached: list[set[_Span]] = [{(at, at) for at in anywhere}, *(set() for _ in wanted)]
    for at in wanted:
        if texts[at] in SIGNS:
            reached[at + 1] |= reached[at]
        for match in (match for match in matches if match.start == at):
            reached[match.end] |= {
                (start, match.other_end) for start, end in reached[at] if end == match.other_start
            }
    yield from reached[-1]


def _is_a_guess(entity: _Entity, wanted: list[str], found: list[str], language: str) -> bool:
    """Whether the match needs a reference to vouch for it: "do" may be written 2, but "kar do" has no 2."""
    if len(wanted) > 1 or len(found) > 1:
        return False
    if wanted[0].isdecimal():
        return found[0].isascii() and found[0].isalpha()
    if not found[0].isascii():
        # FIR is not फिर.
        return entity.is_literal and is_native(found[0])
    return entity.is_literal and LOOSE_KEY[language](found[0]) == LOOSE_KEY[language](wanted[0])


def _declined_in_the_other_script(
    heard: Passage, entity: _Entity, language: str, equivalents: Equivalents
) -> Iterator[_Span]:
    """A Latin entity in the language's own script, with a case ending: OTP in ஓடிபியை."""
    texts = entity.passage.texts
    if not (texts[-1].isascii() and texts[-1].isalpha()):
        return
    # Initials take a word for each letter.
    max_before = sum(map(len, texts)) - 1
    for at, text in enumerate(heard.texts):
        for noun in () if text.isascii() or is_native(text) else nouns_in(text, language):
            if not (
                texts[-1].endswith(tuple(initials(noun)))
                or romanises(texts[-1], noun)
                or any(begins_like(english, noun) for english in entity.passage.spellings)
            ):
                continue
            plain = Passage(" ".join([*heard.texts[max(at - max_before, 0) : at], noun]), language)
            for start, end in _in_other_words(plain, entity, language, equivalents):
                if end == len(plain.texts):
                    yield max(at + 1 - (end - start), 0), at + 1


def _is_whole(heard: Passage, start: int, end: int, entity: list[str], language: str) -> bool:
    """Whether the stretch is no part of something longer, as 30 is of 3:30, and "can" of "can not"."""
    before, after = heard.texts[start - 1] if start else "", "".join(heard.texts[end : end + 1])
    if before in _NEGATING_PREFIXES and heard.words[start].mark in ("", HYPHEN):
        return False
    if after == "not" and entity[-1] in AUXILIARIES and not heard.words[end].mark:
        return False
    if ("at" in entity and before in _ADDRESS_JOINTS) or ("dot" in entity and after == "dot"):
        return False
    if before and "00" in heard.texts[start] and lacks_its_start(heard.words, start, language):
        return False
    last = end - 1 - (end - start > 1 and heard.texts[end - 1] in SIGNS)
    if after and heard.texts[last][-1].isdecimal() and lacks_its_end(heard.words, last, language):
        return False
    around = list(filter(None, (before, after)))
    if COMPANIONS.isdisjoint(around) and not are_numeric(around, language):
        return True
    return not any(cuts_a_value(heard.words, edge, language) for edge in (start, end))


def _same_unit(entity: list[str], heard: Passage, start: int, end: int) -> bool:
    """Whether the units agree. Either may lack its sign, but ₹5 is not 5%, 5 days or the 5 of a date."""
    wanted, found = (
        {"paise" if text in HUNDREDTHS else text for text in texts if text in SIGNS or text in HUNDREDTHS}
        for texts in (entity, heard.texts[start : end + 1])
    )
    if found or entity[-1] not in SIGNS:
        return found <= wanted or wanted <= found
    if heard.texts[end : end + 2] == ["per", "cent"]:
        return entity[-1] == "%"
    # The 12 of 12-14%.
    if heard.texts[end + 1 : end + 2] == entity[-1:] and heard.words[end].mark == HYPHEN:
        return True
    before, first, after = (word_at(heard.words, at) for at in (start - 1, start, end))
    if any(
        left.text.isdecimal() and right.text.isdecimal() and right.mark in (HYPHEN, DOT)
        for left, right in ((before, first), (first, after))
    ):
        return False
    return after.mark not in ("", HYPHEN) or after.text not in _OTHER_UNITS


def _entity(spelling: str, language: str) -> _Entity:
    return _Entity(Passage(spelling, language), is_literal=spelling.isupper() or "@" in spelling)


_ENTITIES = per_language(_entity)
