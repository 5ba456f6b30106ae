"""The version 1 normalisation, behind `normalized_wer` and `normalized_cer`. Its meaning is fixed."""

import unicodedata
from collections.abc import Iterable
from itertools import chain

from voice_eval_pipeline.scoring.memo import Memo


def _plain_character(character: str) -> str:
    if character.isdecimal():
        return str(unicodedata.decimal(character))
    return " " if unicodedata.category(character)[0] in "PS" else character


def _normalize_word(word: str) -> tuple[str, ...]:
    if word.isascii() and word.isalnum():
        return (word.lower(),)
    return tuple(unicodedata.normalize("NFKC", word).casefold().translate(_PLAIN_CHARACTERS).split())


_PLAIN_CHARACTERS = Memo[int, str](lambda code_point: _plain_character(chr(code_point)))
_PLAIN_WORDS = Memo(_normalize_word)


def normalize(text: str) -> str:
    """NFKC, case folding, ASCII digits, and one space for any run of punctuation, symbols and whitespace."""
    return " ".join(normalize_words(text.split()))


def normalize_words(words: Iterable[str]) -> list[str]:
    return list(chain.from_iterable(map(_PLAIN_WORDS.__getitem__, words)))
