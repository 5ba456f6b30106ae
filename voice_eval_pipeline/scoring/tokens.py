"""Text as words in one spelling, numbers in digits kept whole, the signs that are spoken, and marks."""

import re
from typing import NamedTuple

from voice_eval_pipeline.scoring.spelling import CURRENCY_SIGNS, fold_spelling

COMMA = ","
QUESTION = "?"
HYPHEN = "-"
# A full stop between the parts of a date or an address, which is no decimal point.
DOT = "|"
MARKS = frozenset(",?;.(/:+-|")
SIGNS = frozenset("%" + CURRENCY_SIGNS)

_IN_WORD = rf"[^\s,?;.(/:+|'%{CURRENCY_SIGNS}-]"
_CURRENCY = f"[{CURRENCY_SIGNS}]"
# Only real grouping, Western or Indian: 1,2,3 and 10,20 are lists.
_GROUPED = re.compile(r"(?<!\d)(?<!\d[.,])[1-9]\d{0,2}(?:(?:,\d{3})+|(?:,\d\d)+,\d{3})(?!,?\d)")
_BARE_POINT = re.compile(r"(?<![^\s(:-])\.(?=\d)")
_DATE = re.compile(r"(?<!\d)\d+([./])\d+(?:\1\d+)+")
_ATTACHED_RUPEES = re.compile(rf"(?<!{_IN_WORD})(rs|inr)(?=\d)")
_ATTACHED_MERIDIEM = re.compile(rf"(?<!{_IN_WORD})(\d\d?)(?=[ap]\.?m(?!{_IN_WORD}))")
_MINUS_BEFORE_CURRENCY = re.compile(rf"(?<![^\s(:,])-({_CURRENCY})(?=\d)")
# A dash is a minus sign only where it cannot be a hyphen: not in 5-10 or KA-01.
_MINUS = rf"(?<![^\s(:,{CURRENCY_SIGNS}])-(?=\d)"
_TOKEN = re.compile(rf"(?:{_MINUS})?{_IN_WORD}+(?:(?<=\d)[./]\d{_IN_WORD}*)*|[^\s']")
# As a decimal, the 3.50 of "3.50 बजे" would equal साढ़े तीन. Words that also mean "hours" are not here.
_CLOCK_POINT = re.compile(
    r"\.(?<=\d\.)(?<!\d{3}\.)(?=[0-5]\d\s*"
    r"(?:बजे|वाजता|વાગ્યે|વાગે|ਵਜੇ|ਵੱਜੇ|টা|বজাত|ଟା|மணிக்கு|గంటలకు|ಗಂಟೆಗೆ|മണിക്ക്|بجے|(?i:o.?clock|[ap]\.?m\b)))"
)
_DIGIT = re.compile(r"\d")
_INDIAN_LETTER = "[\u0600-\u1cff\uabc0-\uabff]"
_SCRIPT_CHANGE = re.compile(f"(?<=[a-z])(?={_INDIAN_LETTER})|(?<={_INDIAN_LETTER})(?=[a-z0-9])")


class Word(NamedTuple):
    """What an error rate counts as one word: a token, or all the tokens of one number."""

    text: str
    source: tuple[str, ...]
    # The punctuation just before it.
    mark: str = ""

    @property
    def is_spoken(self) -> bool:
        """Whether it is a number that was written in words."""
        return self.source[-1] != self.text and not self.source[-1].isdecimal()


def split_chunks(text: str) -> list[str]:
    """What whitespace separates. Chunks recur, so callers cache their work by chunk."""
    return _CLOCK_POINT.sub(":", text).replace("− ", "−").split()


def tokenize(chunk: str, language: str) -> list[str]:
    """Punctuation other than apostrophes is kept as `MARKS`, since it tells how numbers belong together."""
    if chunk.isascii() and chunk.isdecimal():
        return [chunk]
    chunk = fold_spelling(chunk, language)
    if _DIGIT.search(chunk):
        chunk = _GROUPED.sub(lambda found: found[0].replace(",", ""), chunk)
        chunk = _BARE_POINT.sub("0.", chunk)
        chunk = _DATE.sub(lambda found: found[0].replace(".", DOT).replace("/", HYPHEN), chunk)
        chunk = _ATTACHED_RUPEES.sub(r"\1 ", chunk)
        chunk = _ATTACHED_MERIDIEM.sub(r"\1 ", chunk)
        chunk = _MINUS_BEFORE_CURRENCY.sub(r"\1-", chunk)
    return _TOKEN.findall(_SCRIPT_CHANGE.sub(" ", chunk))


def folded_words(words: str) -> frozenset[str]:
    """A list of words from the source code, spelt as tokens are."""
    return frozenset(fold_spelling(words, "").split())
