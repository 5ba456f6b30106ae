"""One text as the words that `indic_wer` counts. `pair` then settles what needs both texts."""

import re
from functools import lru_cache
from itertools import chain, pairwise

from voice_eval_pipeline.scoring.memo import per_language
from voice_eval_pipeline.scoring.numbers.reader import (
    DIGIT_WORDS,
    SHORT_SCALES,
    close_up_dictation,
    in_english,
    is_counted,
    is_scale,
    number_parts,
    read_numbers,
    sign_for,
    spell_out_scales,
)
from voice_eval_pipeline.scoring.tokens import (
    CURRENCIES,
    MARKS,
    QUESTION,
    SIGN_BY_WORD,
    Word,
    is_number,
    put_currency_last,
    split_chunks,
    tokenize,
    written_addresses,
)

# Raise this with any change to what is forgiven: scores from different versions are not comparable.
NORMALIZER_VERSION = 3

# The kinds of chunk: "lakh" and ₹ join a neighbour, 500 and a lone comma may be joined, and others stay.
_JOINS, _IS_JOINED, _INERT = "j", "i", "-"
_DEPENDENT = re.compile(f"{_JOINS}[^{_INERT}]|{_IS_JOINED}{_JOINS}")
# A card network, unless it follows a number.
_RUPAY = "rupay"
_MONEY = CURRENCIES | {_RUPAY}
_DIGIT = re.compile(r"\d")
_DIGITS_AND_WORD = re.compile(r"(-?[\d.]+)([^\x00-\x7f]+|[a-z]{2,})")


class Passage:
    """A text's words, each in one spelling, with each number as one word of digits."""

    __slots__ = ("_chunks", "_language", "_words", "spellings", "texts")

    def __init__(self, text: str, language: str) -> None:
        self._language = language
        self._words: list[Word] | None = None
        self._chunks = chunks = split_chunks(text)
        # In most texts no word depends on its neighbours, and `words` is then seldom needed.
        if None not in (plain := list(map(_PLAIN_TEXT[language], chunks))):
            self.texts = self.spellings = " ".join(filter(None, plain)).split()
            return
        texts, spellings, kinds = zip(*map(_CHUNKS[language], chunks), strict=True)
        if _DEPENDENT.search("".join(kinds)):
            texts, spellings = _texts(self.words), _spellings(self.words)
        self.texts = " ".join(texts).split()
        # The same, but with a number of one word still in its letters.
        self.spellings = " ".join(spellings).split()

    @property
    def words(self) -> list[Word]:
        if self._words is None:
            self._words = _read_words(self._chunks, self._language)
        return self._words

    def address_places(self) -> set[int]:
        """The positions of the words that belong to an address written with its marks."""
        places: set[int] = set()
        for address in set(chain.from_iterable(map(written_addresses, self._chunks))):
            texts = Passage(address, self._language).texts
            for start in range(len(self.texts)):
                if self.texts[start : start + len(texts)] == texts:
                    places.update(range(start, start + len(texts)))
        return places


# A transcript is read for each of its references and again for its entities.
read_passage = lru_cache(maxsize=8)(Passage)


def indic_normalize(text: str, language: str, *, keep_questions: bool = False) -> str:
    """The text's words, joined by single spaces."""
    if not keep_questions:
        return " ".join(Passage(text, language).texts)
    # A word is added to carry the last question mark.
    words = _read_words([*split_chunks(text), "end"], language)
    tokens = [token for word in words for token in (QUESTION, word.text)[word.mark != QUESTION :]]
    return " ".join(tokens[:-1])


def _read_words(chunks: list[str], language: str) -> list[Word]:
    words, mark = [], ""
    for word in chain.from_iterable(map(_TOKENS[language], chunks)):
        if word.text in MARKS:
            mark = QUESTION if mark == QUESTION else word.text
        else:
            words.append(Word(word.text, word.source, mark) if mark else word)
            mark = ""
    if _MONEY.isdisjoint([word.text for word in words]):
        return close_up_dictation(read_numbers(words, language))
    words = close_up_dictation(read_numbers(spell_out_scales(words), language))
    for at, (before, word) in enumerate(pairwise(words), start=1):
        if word.text == _RUPAY and is_number(before.text):
            words[at] = Word("₹", ("₹",))
    return put_currency_last(words)


def _tokens(chunk: str, language: str) -> tuple[Word, ...]:
    if chunk.isascii() and chunk.isdecimal():
        return (Word(chunk, (chunk,)),)
    tokens: list[str] = []
    for token in tokenize(chunk, language):
        # 500रुपये and 5लाख are two tokens, but 5वीं is one.
        found = _DIGITS_AND_WORD.fullmatch(token)
        tokens += found.groups() if found and _stands_apart(found[2], language) else [token]
    signed = (token if token == _RUPAY else _sign(token, language) or token for token in tokens)
    return tuple(Word(token, (token,)) for token in signed)


def _stands_apart(ending: str, language: str) -> bool:
    """Of Latin number words only a scale does, since others may be part of a code."""
    is_number_word = is_scale(ending, language) if ending.isascii() else number_parts(ending, language)
    return bool(is_number_word or _sign(ending, language))


def _sign(token: str, language: str) -> str:
    return SIGN_BY_WORD.get(token) or sign_for(token, language)


def _chunk(chunk: str, language: str) -> tuple[str, str, str]:
    """Its words' texts and spellings when it stands alone, and its kind."""
    if chunk.isascii() and chunk.isdecimal():
        return chunk, chunk, _JOINS if len(chunk) == 1 else _IS_JOINED
    words = [word for word in _TOKENS[language](chunk) if word.text not in MARKS]
    if any(_joins(word.text, language) for word in words):
        words, kind = _read_words([chunk], language), _JOINS
    else:
        is_joined = not words or is_counted(words[0].text) or _DIGIT.search(words[0].text + words[-1].text)
        kind = _IS_JOINED if is_joined else _INERT
    return " ".join(_texts(words)), " ".join(_spellings(words)), kind


def _plain_text(chunk: str, language: str) -> str | None:
    text, _, kind = _CHUNKS[language](chunk)
    return None if kind == _JOINS else text


def _joins(text: str, language: str) -> bool:
    is_digit = len(text) == 1 and text.isdecimal()
    return (
        is_digit
        or text in CURRENCIES
        or text in DIGIT_WORDS
        or text.lstrip("0123456789.") in SHORT_SCALES
        or text == _RUPAY
        or bool(number_parts(text, language) or in_english(text))
    )


def _texts(words: list[Word]) -> tuple[str, ...]:
    return tuple(word.text for word in words)


def _spellings(words: list[Word]) -> tuple[str, ...]:
    return tuple(text if len(source) > 1 else source[0] for text, source, _ in words)


_TOKENS = per_language(_tokens)
_CHUNKS = per_language(_chunk)
_PLAIN_TEXT = per_language(_plain_text)
