"""One text as the words that `indic_wer` counts. `pair` then settles what needs both texts."""

import re
from collections.abc import Iterable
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

    __slots__ = ("_chunks", "_is_plain", "_language", "_words", "spellings", "texts")

    def __init__(self, text: str, language: str) -> None:
        self._language = language
        self._words: list[Word] | None = None
        self._chunks = chunks = split_chunks(text)
        # In most texts no word depends on its neighbours, and `words` is then seldom needed.
        plain = list(map(_PLAIN_TEXTS[language], chunks))
        self._is_plain = all(plain)
        if self._is_plain:
            self.texts = self.spellings = list(chain.from_iterable(plain))
            return
        texts, spellings, kinds = zip(*map(_CHUNKS[language], chunks), strict=True)
        if _DEPENDENT.search("".join(kinds)):
            self._words = words = _read_words(chunks, language)
            texts, spellings = (_texts(words),), (_spellings(words),)
        self.texts = list(chain.from_iterable(texts))
        # The same, but with a number of one word still in its letters.
        self.spellings = list(chain.from_iterable(spellings))

    @property
    def words(self) -> list[Word]:
        if self._words is None and self._is_plain:
            self._words = _attach_marks(chain.from_iterable(map(_TOKENS[self._language], self._chunks)))
        elif self._words is None:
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
    words = list(chain.from_iterable(map(_TOKENS[language], chunks)))
    texts = [word.text for word in words]
    if not MARKS.isdisjoint(texts):
        words = _attach_marks(words)
    if _MONEY.isdisjoint(texts):
        return close_up_dictation(read_numbers(words, language))
    words = close_up_dictation(read_numbers(spell_out_scales(words), language))
    for at, (before, word) in enumerate(pairwise(words), start=1):
        if word.text == _RUPAY and is_number(before.text):
            words[at] = Word("₹", ("₹",))
    return put_currency_last(words)


def _attach_marks(tokens: Iterable[Word]) -> list[Word]:
    words, mark = [], ""
    for word in tokens:
        if word.text in MARKS:
            mark = QUESTION if mark == QUESTION else word.text
        else:
            words.append(Word(word.text, word.source, mark) if mark else word)
            mark = ""
    return words


def _tokens(chunk: str, language: str) -> tuple[Word, ...]:
    if chunk.isascii() and chunk.isdecimal():
        return (Word(chunk, (chunk,)),)
    words = []
    for token in tokenize(chunk, language):
        # 500रुपये and 5लाख are two tokens, but 5वीं is one.
        found = _DIGITS_AND_WORD.fullmatch(token)
        for part in found.groups() if found and _stands_apart(found[2], language) else (token,):
            text = part if part == _RUPAY else _sign(part, language) or part
            words.append(Word(text, (text,)))
    return tuple(words)


def _stands_apart(ending: str, language: str) -> bool:
    """Of Latin number words only a scale does, since others may be part of a code."""
    is_number_word = is_scale(ending, language) if ending.isascii() else number_parts(ending, language)
    return bool(is_number_word or _sign(ending, language))


def _sign(token: str, language: str) -> str:
    return SIGN_BY_WORD.get(token) or sign_for(token, language)


def _chunk(chunk: str, language: str) -> tuple[tuple[str, ...], tuple[str, ...], str]:
    """Its words' texts and spellings when it stands alone, and its kind."""
    if chunk.isascii() and chunk.isdecimal():
        return (chunk,), (chunk,), _JOINS if len(chunk) == 1 else _IS_JOINED
    texts = tuple([word.text for word in _TOKENS[language](chunk) if word.text not in MARKS])
    for text in texts:
        if _joins(text, language):
            words = _read_words([chunk], language)
            return _texts(words), _spellings(words), _JOINS
    is_joined = not texts or is_counted(texts[0]) or _DIGIT.search(texts[0] + texts[-1])
    return texts, texts, _IS_JOINED if is_joined else _INERT


def _plain_texts(chunk: str, language: str) -> tuple[str, ...]:
    """The chunk's words, or none if it may join a neighbour."""
    texts, _, kind = _CHUNKS[language](chunk)
    return () if kind == _JOINS else texts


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
    return tuple([word.text for word in words])


def _spellings(words: list[Word]) -> tuple[str, ...]:
    return tuple([text if len(source) > 1 else source[0] for text, source, _ in words])


_TOKENS = per_language(_tokens)
_CHUNKS = per_language(_chunk)
_PLAIN_TEXTS = per_language(_plain_texts)
