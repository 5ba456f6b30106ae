"""Text as words in one spelling, numbers in digits kept whole, and the signs that are spoken."""

import re

from voice_eval_pipeline.scoring.spelling import CURRENCY_SIGNS, fold_spelling

COMMA = ","
QUESTION = "?"
PAUSES = frozenset(",?;.(/")
SIGNS = frozenset("%" + CURRENCY_SIGNS)

_IN_WORD = rf"[^\s,?;.(/'%{CURRENCY_SIGNS}-]"
_CURRENCY = f"[{CURRENCY_SIGNS}]"
# Only real grouping, Western or Indian: 1,2,3 and 10,20 are lists.
_GROUPED = re.compile(r"(?<!\d)(?<!\d[.,])[1-9]\d{0,2}(?:(?:,\d{3})+|(?:,\d\d)+,\d{3})(?!,?\d)")
_BARE_POINT = re.compile(r"(?<![^\s(-])\.(?=\d)")
_DATE = re.compile(r"(?<!\d)\d+([./])\d+(?:\1\d+)+")
_ATTACHED_RUPEES = re.compile(rf"(?<!{_IN_WORD})(rs|inr)(?=\d)")
_MINUS_BEFORE_CURRENCY = re.compile(rf"(?<![^\s(,])-({_CURRENCY})(?=\d)")
# A dash is a minus sign only where it cannot be a hyphen: not in 5-10 or KA-01.
_MINUS = rf"(?<![^\s(,{CURRENCY_SIGNS}])-(?=\d)"
_TOKEN = re.compile(rf"(?:{_MINUS})?{_IN_WORD}+(?:(?<=\d)[./]\d{_IN_WORD}*)*|[^\s'-]")
_DIGIT = re.compile(r"\d")


def split_chunks(text: str) -> list[str]:
    """What whitespace separates. Chunks recur, so callers cache their work by chunk."""
    return text.replace("− ", "−").split()


def tokenize(chunk: str, language: str) -> list[str]:
    """Punctuation other than hyphens and apostrophes is kept as `PAUSES`, since it ends a spoken number."""
    if chunk.isascii() and chunk.isdecimal():
        return [chunk]
    chunk = fold_spelling(chunk, language)
    if _DIGIT.search(chunk):
        chunk = _GROUPED.sub(lambda found: found[0].replace(",", ""), chunk)
        chunk = _BARE_POINT.sub("0.", chunk)
        chunk = _DATE.sub(lambda found: found[0].replace(found[1], ";"), chunk)
        chunk = _ATTACHED_RUPEES.sub(r"\1 ", chunk)
        chunk = _MINUS_BEFORE_CURRENCY.sub(r"\1-", chunk)
    return _TOKEN.findall(chunk)
