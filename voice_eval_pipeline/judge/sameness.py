"""Whether two texts so plainly say the same that no judge need be asked."""

import re

from voice_eval_pipeline.scoring.indic import indic_normalize

# Normalisation keeps signs, decimal points and units but drops these, and 2-3 is neither 2:3 nor 2+3.
_DROPPED_MARKS = re.compile(r"(?<=\d)[-–−:](?=\d)|[+×÷=<>≤≥±@#&]")


def comparable(text: str, language: str) -> str:
    return indic_normalize(text, language, keep_questions=True)


def say_the_same(reference: str, hypothesis: str, language: str) -> bool:
    """A wrong no costs one call and a wrong yes hides an error, so any doubt is a no."""
    same_words = comparable(reference, language) == comparable(hypothesis, language)
    return same_words and _DROPPED_MARKS.findall(reference) == _DROPPED_MARKS.findall(hypothesis)
