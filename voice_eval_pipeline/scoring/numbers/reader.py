"""Replaces each number in a text's tokens, in words or in words and digits, by one token of digits."""

import re
from decimal import Decimal
from functools import lru_cache
from itertools import accumulate, chain, repeat

from voice_eval_pipeline.scoring.numbers.compounds import Parts
from voice_eval_pipeline.scoring.numbers.grammar import Part, Role, readings
from voice_eval_pipeline.scoring.numbers.lexicon import word_parts
from voice_eval_pipeline.scoring.tokens import COMMA

# Longer strings of digits are identifiers, and would pass the precision of Decimal.
_DIGITS = re.compile(r"(-?)((?:0|[1-9]\d{0,11})(?:\.\d{1,6})?)|(0\d{1,11})")

_word_parts = lru_cache(maxsize=1 << 15)(word_parts)


def read_numbers(tokens: list[str], language: str) -> list[str]:
    """Returns the same list if it holds no number word. Digits never merge with digits."""
    spoken = list(map(_word_parts, tokens, repeat(language)))
    if not any(spoken):
        return tokens
    read: list[str] = []
    position = 0
    for index, parts in enumerate(spoken):
        if not parts or index < position:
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
    count = Part(Role.DIGITS, Decimal(digits))
    return (Part(Role.MINUS), count) if minus else (count,)
