"""Every way to read the numbers in a text, beyond the one that `reader` chose."""

from collections.abc import Iterable, Iterator, Sequence
from functools import lru_cache

from voice_eval_pipeline.scoring.memo import per_language
from voice_eval_pipeline.scoring.numbers.amounts import AMOUNT_WORDS, amount_readings, paise_end
from voice_eval_pipeline.scoring.numbers.borrowed import in_english
from voice_eval_pipeline.scoring.numbers.dates import DATE_WORDS, date_readings
from voice_eval_pipeline.scoring.numbers.digits import DIGIT_WORDS, digit_readings, group_at
from voice_eval_pipeline.scoring.numbers.endings import ended_numbers, ending_readings
from voice_eval_pipeline.scoring.numbers.reading import Reading, word_at
from voice_eval_pipeline.scoring.numbers.times import QUARTERS, TIME_WORDS, time_readings, written_time_end
from voice_eval_pipeline.scoring.tokens import SIGNS, Word

# Words that are no numbers, but belong to a stretch that is one.
COMPANIONS = AMOUNT_WORDS | DATE_WORDS | DIGIT_WORDS | TIME_WORDS | SIGNS
# The most words in an ordinal, a written time or an amount with paise.
_LONGEST_VALUE = 5


def are_numeric(texts: Iterable[str], language: str) -> bool:
    """Whether any of the words holds a value, as 5, fifth, फाइव and "double" do."""
    return any(map(_IS_NUMERIC[language], texts))


def numeric_runs(texts: Sequence[str], places: Iterable[int], language: str) -> Iterator[tuple[int, int]]:
    """The start and end of each run of words that a number's stretch through one of the places could take."""
    has_value, end = _IS_NUMERIC[language], 0

    def belongs(at: int) -> bool:
        return 0 <= at < len(texts) and (texts[at] in COMPANIONS or has_value(texts[at]))

    for place in sorted(places):
        if place >= end and has_value(texts[place]):
            start, end = place, place + 1
            while belongs(start - 1):
                start -= 1
            while belongs(end):
                end += 1
            # One word more, which may be an ending written apart.
            yield start, end + 1


@lru_cache(maxsize=1 << 12)
def number_readings(words: tuple[Word, ...], language: str) -> tuple[Reading, ...]:
    return tuple(_readings(words, language))


def _readings(words: Sequence[Word], language: str) -> Iterator[Reading]:
    ended = list(ended_numbers(words, language))
    yield from amount_readings(words, language)
    yield from digit_readings(words)
    yield from ending_readings(words, ended)
    yield from time_readings(words, ended)
    yield from date_readings(words, ended)
    # A comma can part the words of a number: "twenty, five" against "twenty five".
    for start, word in enumerate(words):
        if word.is_spoken:
            yield Reading(start, start + 1, word.source, is_sure=True)
            yield Reading(start, start + 2, word.source + word_at(words, start + 1).source, is_sure=False)


def cuts_a_value(words: Sequence[Word], edge: int, language: str) -> bool:
    """Whether one value lies on both sides of the gap before a word, as in 3:30 and "twenty first"."""
    offset = max(edge - _LONGEST_VALUE, 0)
    near = words[offset : edge + _LONGEST_VALUE]
    values = [(number.start, number.end) for number in ended_numbers(near, language)]
    for index, word in enumerate(near):
        if word.text.isdecimal():
            values.append((index, written_time_end(near, index) or paise_end(near, index) or index))
        elif group := group_at(near, index):
            values.append((index, group.end))
    return any(start < edge - offset < end for start, end in values)


def _is_numeric(text: str, language: str) -> bool:
    if text.removeprefix("-")[:1].isdecimal() or text in DIGIT_WORDS or text in QUARTERS or in_english(text):
        return True
    return any(ended_numbers([Word(text, (text,))], language))


_IS_NUMERIC = per_language(_is_numeric)
