"""What else counts as the same word: English in either script, a glossary, abbreviations and contractions."""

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
    ("dash", "hyphen"),
    ("ma'am", "maam"),
    ("going to", "gonna"),
    ("want to", "wanna"),
    ("at", "at the rate", "एट द रेट", "ऐट द रेट"),
)
# The ways to say each symbol, which are not otherwise the same as each other.
_SYMBOLS = {
    ">": "more than/greater than/above/over",
    "<": "less than/fewer than/below/under",
    "≥": "at least/greater than or equal to",
    "≤": "at most/up to/less than or equal to",
    "≠": "not equal to",
    "±": "plus or minus/plus minus",
    "×": "x/times/into/by",
    "÷": "divided by",
}
_SHORT_FORMS = {"'s": "is has us s", "'m": "am m", "'re": "are re", "'ve": "have ve", "'ll": "will shall ll"}
_SHORT_FORMS |= {"'d": "would had d"}
_IRREGULAR_NEGATIVES = {"can": "can't", "will": "won't", "shall": "shan't"}
AUXILIARIES = frozenset(
    "is are was were do does did has have had can could will would shall should must need".split()  # noqa: SIM905
)


def _contractions() -> Iterator[list[list[str]]]:
    """The forms of each English contraction, as words."""
    for short, words in _SHORT_FORMS.items():
        yield from ([[short], [word]] for word in words.split())
    for verb in sorted(AUXILIARIES):
        negative = _IRREGULAR_NEGATIVES.get(verb, f"{verb}n't")
        shorts = [[short, "not"] for short, words in _SHORT_FORMS.items() if verb in words.split()]
        without_apostrophe = [negative.replace("'", "")], negative.split("'")
        yield [[negative], [verb, "not"], [f"{verb}not"], *without_apostrophe, *shorts]
    for word in ("i'm", "it's", "that's", "what's", "let's", "i've", "you're", "they're", "you've", "you'll"):
        first, _, rest = word.partition("'")
        yield [[first, f"'{rest}"], [first + rest]]


class Terms:
    """A glossary's forms as the normaliser spells them, by their first word."""

    def __init__(self, glossary: Glossary, language: str) -> None:
        self._by_first_word: dict[str, list[tuple[list[str], int]]] = {}
        self.words: set[str] = set()
        terms = ([Passage(form, language).texts for form in forms] for forms in (*_ABBREVIATIONS, *glossary))
        symbols = ([[symbol], way.split()] for symbol, ways in _SYMBOLS.items() for way in ways.split("/"))
        for entry, forms in enumerate((*terms, *symbols, *_contractions())):
            for words in filter(None, forms):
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
