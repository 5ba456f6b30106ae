"""Another way to read a stretch of words."""

from collections.abc import Hashable, Sequence
from typing import NamedTuple

from voice_eval_pipeline.scoring.tokens import Word

_NO_WORD = Word("", ("",), ";")


class Reading(NamedTuple):
    """Two stretches say the same if they have a meaning in common, and one of them is sure of it.

    "Four thirty" may be a time and 4:30 surely is, so they match. "Four thirty" and "four and a half" do not.
    """

    start: int
    end: int
    meaning: Hashable
    is_sure: bool


def word_at(words: Sequence[Word], index: int) -> Word:
    """An empty word beyond either end."""
    return words[index] if 0 <= index < len(words) else _NO_WORD


def whole_number(word: Word) -> int | None:
    return int(word.text) if word.text.isdecimal() and len(word.text) <= 18 else None
