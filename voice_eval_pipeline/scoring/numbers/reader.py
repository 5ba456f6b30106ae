"""Replaces each number in a text's tokens, in words or in words and digits, by one token of digits."""

import re
from collections.abc import Iterable
from decimal import Decimal
from itertools import accumulate, chain, compress, count

from voice_eval_pipeline.scoring.memo import per_language
from voice_eval_pipeline.scoring.numbers.compounds import Parts
from voice_eval_pipeline.scoring.numbers.grammar import Part, Role, readings
from voice_eval_pipeline.scoring.numbers.lexicon import word_parts
from voice_eval_pipeline.scoring.tokens import COMMA

# Longer strings of digits are identifiers, and would pass the precision of Decimal.
_DIGITS = re.compile(r"(-?)((?:0|[1-9]\d{0,11})(?:\.\d{1,6})?)|(0\d{1,11})")

_WORD_PARTS = per_language(word_parts)


def has_number_word(tokens: Iterable[str], language: str) -> bool:
    return any(map(_WORD_PARTS[language], tokens))


def read_numbers(tokens: list[str], language: str) -> list[str]:
    """Digits merge with number words, as in "5 lakh", but never with other digits."""
    spoken = list(map(_WORD_PARTS[language], tokens))
    read: list[str] = []
    position = 0
    for index in compress(count(), spoken):
        if index < position:
            continue
        # Only the run of words and digits around a number word needs the grammar.
        start = index - 1 if index > position and _written_parts(tokens[index - 1]) else index
        run: list[Parts] = []
        end = start
        while end < len(tokens) and (found := spoken[end] or _written_parts(tokens[end])):
            run.append(found)
            end += 1
        read += tokens[position:start]
        read += _read_run(tokens[start:end], run)
        position = end
    return read + tokens[position:]


def _read_run(tokens: list[str], run: list[Parts]) -> list[str]:
    parts = list(chain.from_iterable(run))
    starts = list(accumulate(map(len, run), initial=0))
    token_starting_at = {start: index for index, start in enumerate(starts)}
    read = []
    index = 0
    while index < len(tokens):
        token, after = tokens[index], index + 1
        # The longest reading that ends where a word ends.
        for end, value in readings(parts, starts[index]):
            if end in token_starting_at:
                token, after = f"{value:f}", token_starting_at[end]
        read.append(token)
        index = after
    return read


def _written_parts(token: str) -> Parts:
    if token == COMMA:
        return (Part(Role.COMMA),)
    if not (found := _DIGITS.fullmatch(token)):
        return ()
    minus, digits, padded = found.groups()
    if padded:
        return (Part(Role.PADDED_DIGITS, Decimal(f"0.{padded}")),)
    amount = Part(Role.DIGITS, Decimal(digits))
    return (Part(Role.MINUS), amount) if minus else (amount,)
