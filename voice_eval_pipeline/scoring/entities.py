"""Which of a case's entities a transcript holds, as whole words and whole numbers."""

import re
from collections.abc import Sequence
from functools import lru_cache
from itertools import chain, filterfalse

from voice_eval_pipeline.records.result import EntityCounts
from voice_eval_pipeline.scoring.case_endings import is_declined, spell_out_chillus
from voice_eval_pipeline.scoring.tokens import PAUSES, SIGNS, tokenize

_IGNORED = PAUSES | SIGNS
_INDIAN_LETTER = "[\u0600-\u1cff\uabc0-\uabff]"
# A word ends where the script changes, as in 500रुपये and Paytmలో. It does not in 4B.
_SCRIPT_CHANGE = re.compile(f"(?<=[0-9a-z])(?={_INDIAN_LETTER})|(?<={_INDIAN_LETTER})(?=[0-9a-z])")


def match_entities(entities: Sequence[Sequence[str]], transcript: str, language: str) -> EntityCounts:
    """Each entity is its value and then its aliases; it is found if any of them is."""
    if not entities:
        return EntityCounts(0, [])
    heard = _words(transcript, language)
    missed = [
        position
        for position, forms in enumerate(entities)
        if not any(_holds(heard, _words(form, language), language) for form in forms)
    ]
    return EntityCounts(len(entities), missed)


def _words(text: str, language: str) -> list[str]:
    tokens = filterfalse(_IGNORED.__contains__, tokenize(text, language))
    return list(chain.from_iterable(map(_split_token, tokens)))


@lru_cache(maxsize=1 << 15)
def _split_token(token: str) -> tuple[str, ...]:
    return (token,) if token.isascii() else tuple(_SCRIPT_CHANGE.split(spell_out_chillus(token)))


def _holds(heard: list[str], entity: list[str], language: str) -> bool:
    """Whether some consecutive words spell the entity, wherever the spaces fall in either."""
    if not entity:
        return False
    wanted = _closed_up(entity)
    if wanted in heard:
        return True
    for start, word in enumerate(heard):
        if word[0] != wanted[0]:
            continue
        spelt, end = word, start + 1
        while spelt != wanted and wanted.startswith(spelt) and end < len(heard):
            spelt, end = _closed_up([spelt, heard[end]]), end + 1
        if spelt == wanted or is_declined(wanted, spelt, language):
            return True
    return False


def _closed_up(words: list[str]) -> str:
    """A dash before the first word is a minus sign. Further in, it is a hyphen."""
    return words[0] + "".join(words[1:]).replace("-", "")
