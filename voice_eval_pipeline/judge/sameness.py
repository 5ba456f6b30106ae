"""Whether two texts so plainly say the same that no judge need be asked."""

import re
import unicodedata

from voice_eval_pipeline.scoring.indic import indic_normalize

# Normalisation drops these, yet -5 is not 5, 2.5 is not 2 5, and 1/2 is not 1:2.
_NUMBER_WITH_MARKS = re.compile(r"(?:(?<!\w)[-−–.])*\d+(?:[-−–./:]\d+|,\d(?!\d))*")
_DIGITS = re.compile(r"\d+")
_MEANINGFUL_PUNCTUATION = "%‰@#&"


def comparable(text: str, language: str) -> str:
    return indic_normalize(text, language, keep_questions=True)


def say_the_same(reference: str, hypothesis: str, language: str) -> bool:
    """A wrong no costs one call and a wrong yes hides an error, so any doubt is a no."""
    same_words = comparable(reference, language) == comparable(hypothesis, language)
    return same_words and _marks(reference) == _marks(hypothesis)


def _marks(text: str) -> tuple[list[str], list[str]]:
    text = unicodedata.normalize("NFKC", text)
    numbers = [
        _DIGITS.sub(lambda digits: "".join(str(int(digit)) for digit in digits[0]), number)
        for number in _NUMBER_WITH_MARKS.findall(text)
        if not number.isdecimal()
    ]
    # Recognisers write the danda as a bar.
    symbols = [
        character
        for character in text.replace("|", "")
        if character in _MEANINGFUL_PUNCTUATION or unicodedata.category(character) in ("Sc", "Sm")
    ]
    return numbers, symbols
