"""What else counts as the same word: English in either script, a glossary, and common abbreviations."""

from collections.abc import Iterator, Sequence
from functools import lru_cache
from typing import NamedTuple

from voice_eval_pipeline.scoring.indic import Passage
from voice_eval_pipeline.scoring.numbers.reader import Reading

# Each entry is the forms of one term.
Glossary = tuple[tuple[str, ...], ...]


class Equivalents(NamedTuple):
    loanwords: bool = True
    glossary: Glossary = ()


DEFAULT_EQUIVALENTS = Equivalents()

_ABBREVIATIONS: Glossary = (
    ("ok", "okay"),
    ("mr", "mister"),
    ("dr", "doctor"),
    ("डॉ", "डॉक्टर"),
    ("%", "per cent"),
    ("km", "kilometre", "kilometer"),
    ("km", "kilometres", "kilometers"),
    ("kg", "kilogram"),
    ("kg", "kilograms"),
    ("किमी", "किलोमीटर"),
    ("ई.", "ईसवी", "ईस्वी"),
    ("ई.पू.", "ईसा पूर्व"),
    ("इ.स.", "इसवी सन"),
    ("इ.स.पू.", "इसवी सन पूर्व"),
)


class Terms:
    """A glossary's forms as the normaliser spells them, by their first word."""

    def __init__(self, glossary: Glossary, language: str) -> None:
        self._by_first_word: dict[str, list[tuple[list[str], int]]] = {}
        self.words: set[str] = set()
        for entry, forms in enumerate((*_ABBREVIATIONS, *glossary)):
            for words in filter(None, (Passage(form, language).texts for form in forms)):
                self._by_first_word.setdefault(words[0], []).append((words, entry))
                self.words.update(words)

    def readings(self, texts: Sequence[str]) -> Iterator[Reading]:
        for start, text in enumerate(texts):
            for words, entry in self._by_first_word.get(text, ()):
                if texts[start : start + len(words)] == words:
                    yield Reading(start, start + len(words), ("term", entry), is_sure=True)


@lru_cache(maxsize=128)
def terms_of(glossary: Glossary, language: str) -> Terms:
    return Terms(glossary, language)
