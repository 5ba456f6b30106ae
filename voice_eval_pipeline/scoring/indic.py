"""The normalisation behind `indic_wer` and `indic_cer`: it forgives how a thing is written, not what it says."""

import re
from itertools import filterfalse

from voice_eval_pipeline.scoring.numbers.reader import read_numbers
from voice_eval_pipeline.scoring.tokens import PAUSES, QUESTION, tokenize
from voice_eval_pipeline.scoring.units import SIGN_BY_WORD, put_currency_last

# Raise this with any change to the output: scores from different versions are not comparable.
NORMALIZER_VERSION = 1

_PAUSES_BUT_QUESTIONS = PAUSES - {QUESTION}
_REPEATED_QUESTION = re.compile(r"\?(?: \?)+")
# Four or more single digits are a code read out. Fewer may be a guess: "दो तीन दिन" is not 23 days.
_DICTATED_DIGITS = re.compile(r"\d(?<!\S\d)(?: \d){3,}(?!\S)")


def indic_normalize(text: str, language: str, *, keep_questions: bool = False) -> str:
    """Tokens joined by single spaces. Normalising the result again changes nothing."""
    tokens = tokenize(text, language)
    if not SIGN_BY_WORD.keys().isdisjoint(tokens):
        tokens = [SIGN_BY_WORD.get(token, token) for token in tokens]
    read = read_numbers(tokens, language)
    has_number_words = read is not tokens
    silent = _PAUSES_BUT_QUESTIONS if keep_questions else PAUSES
    normalized = _join(list(filterfalse(silent.__contains__, read)))
    # A word that is no number alone, such as "minus", may now stand next to one.
    while has_number_words:
        tokens = normalized.split()
        read = read_numbers(tokens, language)
        if has_number_words := read != tokens:
            normalized = _join(read)
    return _REPEATED_QUESTION.sub(QUESTION, normalized) if keep_questions else normalized


def _join(tokens: list[str]) -> str:
    text = _DICTATED_DIGITS.sub(lambda found: found[0].replace(" ", ""), " ".join(tokens))
    return put_currency_last(text)
