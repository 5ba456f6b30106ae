"""English words and initials as they are spelt by ear in Latin letters: "pulis" and "otipi"."""

import re
from collections.abc import Iterable
from functools import lru_cache

from voice_eval_pipeline.scoring.loanwords import is_english, letter_names, ways_to_write
from voice_eval_pipeline.scoring.scripts import Script

# The spellings of each sound, in the notation of `scripts`. Any other sound is spelt as it is noted.
_SPELLINGS = {
    **{"ə": "a", "A": "aa?", "I": "(?:ee|ii|i\\b)", "U": "(?:oo|uu|u\\b)", "E": "(?:ai|ae|e)", "æ": "[ae]"},
    **{
        "ɔ": "(?:o|aw|au)",
        "O": "[ao]u",
        "T": "tt?",
        "D": "dd?",
        "S": "sh",
        "N": "(?:n|m(?=[pbf]))",
        "θ": "th",
        "ŋ": "ng",
    },
    **{
        "k": "(?:kk?|ck|c(?![eih]))",
        "c": "ch",
        "j": "[jz]",
        "f": "(?:ff?|ph)",
        "v": "[vw]",
        "s": "(?:ss?|ce)",
    },
    **{"l": "ll?", "n": "nn?", "p": "pp?", "r": "rr?", "m": "mm?", "i": "(?:i|y\\b)"},
}
# In a long word, vowel length does not matter, and an r before a consonant may be silent.
_LOOSER = _SPELLINGS | dict.fromkeys("iI", r"(?:ii?|ee|y\b)") | dict.fromkeys("uU", "(?:uu?|oo)")
_LOOSER["r"] = "(?:rr?|(?=[^aeiouy]))"
# The names of letters as English spells them, and Tamil's voiced t and p.
_MORE_NAMES = {"c": "cee", "o": "oh", "t": "di|dee", "p": "bi|bee", "e": "e", "u": "u|you"}
_INITIALS = range(3, 9)
# A shorter word has too many others that sound like it: "steal" and "still".
_SHORTEST_DISTINCT = 6


@lru_cache(maxsize=1 << 10)
def initials_by_ear(word: str) -> str | None:
    """A pattern for the names of the word's letters, joined or apart. None if it cannot be initials."""
    if not (word.isascii() and word.isalpha() and len(word) in _INITIALS):
        return None
    names = (f"{_any_of(letter_names(letter), _LOOSER)}|{_MORE_NAMES.get(letter, '(?!)')}" for letter in word)
    return "[ .-]?y?".join(f"(?:{name})" for name in names)


def is_respelling(latin: str, english: str, *, with_an_ending: bool = False) -> bool:
    """Whether `latin` spells the sounds of the English word, and is not likely to be another word."""
    if not _by_ear(english).fullmatch(latin):
        return False
    # The dictionary has many names, such as Polis, so a long word may be respelt as one of its words.
    if len(english) >= _SHORTEST_DISTINCT:
        return True
    return not (with_an_ending or is_english(latin)) and len(re.findall("[^aeiouhy]", latin)) > 1


@lru_cache(maxsize=1 << 10)
def _by_ear(english: str) -> re.Pattern[str]:
    spellings = _LOOSER if len(english) >= _SHORTEST_DISTINCT else _SPELLINGS
    patterns = []
    for *steps, last in ways_to_write(english, Script.DEVANAGARI):
        # The vowel that a last consonant carries is not written. Nor is an o written a: "kart" is no court.
        steps.append(tuple(way.removesuffix("ə") or way for way in last))
        kept = ([way for way in ways if way[:1] != "A" or f"ɔ{way[1:]}" not in ways] for ways in steps)
        patterns.append("".join(_any_of(ways, spellings) for ways in kept))
    return re.compile("|".join(patterns) or "(?!)")


def _any_of(ways: Iterable[str], spellings: dict[str, str]) -> str:
    return "(?:{})".format("|".join("".join(spellings.get(sound, sound) for sound in way) for way in ways))
