"""The version 1 normalisation, behind `normalized_wer` and `normalized_cer`. Its meaning is fixed."""

import unicodedata
from functools import lru_cache

from voice_eval_pipeline.scoring.character_table import CharacterTable


def _plain_character(character: str) -> str:
    if character.isdecimal():
        return str(unicodedata.decimal(character))
    return " " if unicodedata.category(character)[0] in "PS" else character


_PLAIN_CHARACTERS = CharacterTable(_plain_character)


@lru_cache(maxsize=1 << 15)
def _normalize_word(word: str) -> str:
    return " ".join(unicodedata.normalize("NFKC", word).casefold().translate(_PLAIN_CHARACTERS).split())


def normalize(text: str) -> str:
    """NFKC, case folding, ASCII digits, and one space for any run of punctuation, symbols and whitespace."""
    return " ".join(filter(None, map(_normalize_word, text.split())))
