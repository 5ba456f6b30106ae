"""Which of a case's entities a transcript holds, as whole words and whole numbers."""

import re
from collections.abc import Sequence
from itertools import chain

from voice_eval_pipeline.records.result import EntityCounts
from voice_eval_pipeline.scoring.case_endings import is_declined, spell_out_chillus
from voice_eval_pipeline.scoring.memo import per_language
from voice_eval_pipeline.scoring.tokens import PAUSES, SIGNS, split_chunks, tokenize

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
    return list(chain.from_iterable(map(_CHUNK_WORDS[language], split_chunks(text))))


def _chunk_words(chunk: str, language: str) -> tuple[str, ...]:
    words = " ".join(token for token in tokenize(chunk, language) if token not in _IGNORED)
    return tuple((words if words.isascii() else _SCRIPT_CHANGE.sub(" ", spell_out_chillus(words))).split())


_CHUNK_WORDS = per_language(_chunk_words)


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
