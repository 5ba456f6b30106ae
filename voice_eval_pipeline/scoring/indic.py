"""The normalisation behind `indic_wer` and `indic_cer`. It forgives how a thing is written, never meaning."""

import re
from itertools import chain, filterfalse

from voice_eval_pipeline.scoring.memo import per_language
from voice_eval_pipeline.scoring.numbers.reader import has_number_word, read_numbers
from voice_eval_pipeline.scoring.tokens import PAUSES, QUESTION, split_chunks, tokenize
from voice_eval_pipeline.scoring.units import SIGN_BY_WORD, put_currency_last

# Raise this with any change to the output: scores from different versions are not comparable.
NORMALIZER_VERSION = 1

_PAUSES_BUT_QUESTIONS = PAUSES - {QUESTION}
_REPEATED_QUESTION = re.compile(r"\?(?: \?)+")
# Four or more single digits are a code read out. Fewer may be a guess: "दो तीन दिन" is not 23 days.
_DICTATED_DIGITS = re.compile(r"[0-9](?<!\S.)(?: [0-9]){3,}(?!\S)")


def indic_normalize(text: str, language: str, *, keep_questions: bool = False) -> str:
    """Tokens joined by single spaces. Normalising the result again changes nothing."""
    chunks = split_chunks(text)
    if not keep_questions and None not in (plain := list(map(_PLAIN_TEXT[language], chunks))):
        return _close_up(" ".join(filter(None, plain)))
    silent = _PAUSES_BUT_QUESTIONS if keep_questions else PAUSES
    tokens = list(chain.from_iterable(map(_TOKENS[language], chunks)))
    while True:
        read = read_numbers(tokens, language)
        normalized = _close_up(" ".join(filterfalse(silent.__contains__, read)))
        # A word that is no number alone, such as "minus", may now stand next to one.
        previous, tokens = tokens, normalized.split()
        if tokens == previous or not has_number_word(tokens, language):
            return _REPEATED_QUESTION.sub(QUESTION, normalized) if keep_questions else normalized


def _close_up(text: str) -> str:
    return put_currency_last(_DICTATED_DIGITS.sub(lambda found: found[0].replace(" ", ""), text))


def _tokens(chunk: str, language: str) -> tuple[str, ...]:
    return tuple(SIGN_BY_WORD.get(token, token) for token in tokenize(chunk, language))


def _plain_text(chunk: str, language: str) -> str | None:
    """None if the chunk holds a number word, whose reading depends on its neighbours."""
    if chunk.isascii() and chunk.isdecimal():
        return chunk
    tokens = _TOKENS[language](chunk)
    return None if has_number_word(tokens, language) else " ".join(filterfalse(PAUSES.__contains__, tokens))


_TOKENS = per_language(_tokens)
_PLAIN_TEXT = per_language(_plain_text)
