"""Replaces each number in a text, in words or in words and digits, by one word of digits."""

import re
from decimal import Decimal
from itertools import accumulate, chain, compress, count

from voice_eval_pipeline.scoring.memo import per_language
from voice_eval_pipeline.scoring.numbers.borrowed import in_english
from voice_eval_pipeline.scoring.numbers.compounds import Parts
from voice_eval_pipeline.scoring.numbers.grammar import Part, Role, readings
from voice_eval_pipeline.scoring.numbers.lexicon import word_parts
from voice_eval_pipeline.scoring.numbers.reading import word_at
from voice_eval_pipeline.scoring.tokens import COMMA, HYPHEN, Word

# Longer strings of digits are identifiers, and would pass the precision of Decimal.
_DIGITS = re.compile(r"(-?)((?:0|[1-9]\d{0,11})(?:\.\d{1,6})?)|(0\d{1,11})")
_COMMA = (Part(Role.COMMA),)


def number_parts(token: str, language: str) -> Parts:
    """What a word adds to a number, in the language or as English in its script. Empty for any other."""
    return _NUMBER_PARTS[language](token)


def is_borrowed(token: str, language: str) -> bool:
    return bool(number_parts(token, language)) and not _OWN_PARTS[language](token)


def source_parts(word: Word, language: str) -> Parts:
    """The parts that a word was read from; `Role.OTHER` stands for whatever is no number."""
    return tuple(
        part
        for token in word.source
        for part in number_parts(token, language) or _written_parts(token) or (Part(Role.OTHER),)
    )


def read_numbers(words: list[Word], language: str) -> list[Word]:
    """Digits merge with number words, as in "5 lakh", but never with other digits."""
    spoken = list(map(_NUMBER_PARTS[language], [word.text for word in words]))
    for index in [at for at in compress(count(), spoken) if _is_doubtful(words, at, language)]:
        spoken[index] = ()
    read: list[Word] = []
    position = 0
    for index in compress(count(), spoken):
        if index < position:
            continue
        # Only the run of words and digits around a number word needs the grammar.
        follows_digits = (
            index > position and _continues(words[index]) and _written_parts(words[index - 1].text)
        )
        start = end = index - 1 if follows_digits else index
        run: list[Parts] = []
        while end < len(words) and (found := spoken[end] or _written_parts(words[end].text)):
            if run and not _continues(words[end]):
                break
            run.append(_COMMA + found if run and words[end].mark == COMMA else found)
            end += 1
        read += words[position:start]
        read += _read_run(words[start:end], run)
        position = end
    return read + words[position:]


def _is_doubtful(words: list[Word], index: int, language: str) -> bool:
    """वन is a forest as well as "one". It is a number beside more English, or where it meets a scale."""
    if not is_borrowed(words[index].text, language):
        return False
    before, text, after = (word_at(words, at).text for at in (index - 1, index, index + 1))
    if any(
        in_english(other) or (other.isascii() and number_parts(other, language)) for other in (before, after)
    ):
        return False
    follows_count = number_parts(before, language) or _written_parts(before)
    return not (_is_scale(after, language) or (_is_scale(text, language) and follows_count))


def _is_scale(token: str, language: str) -> bool:
    return [part.role for part in number_parts(token, language)] in ([Role.SCALE], [Role.BOUND_SCALE])


def _continues(word: Word) -> bool:
    return word.mark in ("", HYPHEN, COMMA)


def _read_run(words: list[Word], run: list[Parts]) -> list[Word]:
    parts = list(chain.from_iterable(run))
    starts = list(accumulate(map(len, run), initial=0))
    word_starting_at = {start: index for index, start in enumerate(starts)}
    read = []
    index = 0
    while index < len(words):
        text, after = words[index].text, index + 1
        # The longest reading that ends where a word ends.
        for end, value in readings(parts, starts[index] + (run[index][0].role is Role.COMMA)):
            if end in word_starting_at:
                text, after = f"{value:f}", word_starting_at[end]
        read.append(Word(text, tuple(word.text for word in words[index:after]), words[index].mark))
        index = after
    return read


def _written_parts(token: str) -> Parts:
    if not (found := _DIGITS.fullmatch(token)):
        return ()
    minus, digits, padded = found.groups()
    if padded:
        return (Part(Role.PADDED_DIGITS, Decimal(f"0.{padded}")),)
    amount = Part(Role.DIGITS, Decimal(digits))
    return (Part(Role.MINUS), amount) if minus else (amount,)


def _number_parts(token: str, language: str) -> Parts:
    if token.isdecimal():
        return ()
    return _OWN_PARTS[language](token) or _OWN_PARTS[language](in_english(token))


_OWN_PARTS = per_language(word_parts)
_NUMBER_PARTS = per_language(_number_parts)
