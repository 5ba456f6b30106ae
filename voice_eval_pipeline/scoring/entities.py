"""Which of a case's entities a transcript holds, as whole words and whole values."""

import re
from collections.abc import Iterator, Sequence
from itertools import chain

from voice_eval_pipeline.records.result import EntityCounts
from voice_eval_pipeline.scoring.case_endings import is_declined, nouns_in, spell_out_chillus
from voice_eval_pipeline.scoring.equivalents import DEFAULT_EQUIVALENTS, Equivalents
from voice_eval_pipeline.scoring.indic import Passage, read_passage
from voice_eval_pipeline.scoring.loanwords import begins_like, initials, is_native
from voice_eval_pipeline.scoring.memo import per_language
from voice_eval_pipeline.scoring.numbers.endings import ended_numbers
from voice_eval_pipeline.scoring.numbers.readings import COMPANIONS, HUNDREDTHS, are_numeric, cuts_a_value
from voice_eval_pipeline.scoring.pair import AlignedText, Match, find_matches
from voice_eval_pipeline.scoring.tokens import SIGNS

_NEEDLESS_SPACE = re.compile(r"(?<!\d) | (?!\d)")
# Where a stretch of the transcript starts and ends.
_Span = tuple[int, int]
_ENTITIES = per_language(Passage)


def match_entities(
    entities: Sequence[Sequence[str]],
    transcript: str,
    language: str,
    equivalents: Equivalents = DEFAULT_EQUIVALENTS,
) -> EntityCounts:
    """Each entity is its value and then its aliases; it is found if any of them is."""
    if not entities:
        return EntityCounts(0, [])
    heard = read_passage(transcript, language)
    missed = [
        position
        for position, forms in enumerate(entities)
        if not any(_holds(heard, _ENTITIES[language](form), language, equivalents) for form in forms)
    ]
    return EntityCounts(len(entities), missed)


def _holds(heard: Passage, entity: Passage, language: str, equivalents: Equivalents) -> bool:
    bare = [text for text in entity.texts if text not in SIGNS]
    if not bare:
        return bool(entity.texts) and entity.texts[0] in heard.texts
    # The usual case: one word, written as it is in the entity.
    if len(entity.texts) == 1 and bare[0] in heard.texts:
        start = heard.texts.index(bare[0])
        if _is_whole(heard, start, start + 1, language):
            return True
    spans = chain(
        _spelt(heard.texts, bare, language),
        _in_other_words(heard, entity, language, equivalents),
        _declined_loanword(heard, entity, language, equivalents),
    )
    return any(
        _same_unit(entity.texts, heard.texts[start : end + 1]) and _is_whole(heard, start, end, language)
        for start, end in spans
    )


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
    heard: Passage, entity: Passage, language: str, equivalents: Equivalents
) -> Iterator[_Span]:
    """Stretches that `indic_wer` would score as the entity, without an error."""
    wanted, anywhere = range(len(entity.texts)), range(len(heard.texts))
    matches = find_matches(
        AlignedText(entity, wanted, wanted), AlignedText(heard, anywhere, anywhere), language, equivalents
    )
    values = [(text, at, at + 1) for at, text in enumerate(heard.texts)]
    if any(text[0].isdecimal() for text in entity.texts):
        for start, end, value, last in ended_numbers(heard.words, language):
            # Not the B of 4B.
            if last.kind == "case" and not last.forms[0].isascii():
                values.append((f"{value:f}", start, end))
    matches.update(
        Match(at, at + 1, *span) for at in wanted for text, *span in values if text == entity.texts[at]
    )
    # By how many of the entity's words are matched, the stretches that match them.
    reached: list[set[_Span]] = [{(at, at) for at in anywhere}, *(set() for _ in wanted)]
    for at in wanted:
        if entity.texts[at] in SIGNS:
            reached[at + 1] |= reached[at]
        for match in (match for match in matches if match.start == at):
            reached[match.end] |= {
                (start, match.other_end) for start, end in reached[at] if end == match.other_start
            }
    yield from reached[-1]


def _declined_loanword(
    heard: Passage, entity: Passage, language: str, equivalents: Equivalents
) -> Iterator[_Span]:
    """An English entity in the language's own script, with a case ending: OTP in ஓடிபியை."""
    if not (entity.texts[-1].isascii() and entity.texts[-1].isalpha()):
        return
    # Initials take a word for each letter.
    most_before = sum(map(len, entity.texts)) - 1
    for at, text in enumerate(heard.texts):
        for noun in () if text.isascii() or is_native(text) else nouns_in(text, language):
            ends_initials = entity.texts[-1].endswith(tuple(initials(noun)))
            if not (ends_initials or any(begins_like(english, noun) for english in entity.spellings)):
                continue
            plain = Passage(" ".join([*heard.texts[max(at - most_before, 0) : at], noun]), language)
            for start, end in _in_other_words(plain, entity, language, equivalents):
                if end == len(plain.texts):
                    yield max(at + 1 - (end - start), 0), at + 1


def _is_whole(heard: Passage, start: int, end: int, language: str) -> bool:
    """30 is not in 3:30, nor 20 in "twenty first"."""
    around = heard.texts[max(start - 1, 0) : start] + heard.texts[end : end + 1]
    if COMPANIONS.isdisjoint(around) and not are_numeric(around, language):
        return True
    return not any(cuts_a_value(heard.words, edge, language) for edge in (start, end))


def _same_unit(entity: list[str], found: list[str]) -> bool:
    """A sign may be missing from either, but ₹5 is not 5% or 5 paise. `found` has one word more."""
    wanted, heard = (
        {"paise" if text in HUNDREDTHS else text for text in texts if text in SIGNS or text in HUNDREDTHS}
        for texts in (entity, found)
    )
    return heard <= wanted or wanted <= heard
