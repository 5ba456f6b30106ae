"""Bounded caches for work done per word or per character."""

from collections.abc import Callable
from functools import lru_cache
from typing import TypeVar

Key = TypeVar("Key")
Value = TypeVar("Value")

_MAX_REMEMBERED = 1 << 15


class Memo(dict[Key, Value]):
    """A dict that computes what it lacks, and starts afresh when full.

    Unlike `lru_cache`, a hit is a plain lookup, and `str.translate` takes it as a table.
    """

    def __init__(self, compute: Callable[[Key], Value]) -> None:
        self._compute = compute

    def __missing__(self, key: Key) -> Value:
        if len(self) >= _MAX_REMEMBERED:
            self.clear()
        value = self[key] = self._compute(key)
        return value


# A text is split once for all its scores, so each of its words is also hashed once. Do not change the list.
split_words = lru_cache(maxsize=8)(str.split)


def per_language(compute: Callable[[str, str], Value]) -> Memo[str, Callable[[str], Value]]:
    """`compute(word, language)` as `[language](word)`, to be mapped over the words of a text."""
    return Memo(lambda language: Memo[str, Value](lambda word: compute(word, language)).__getitem__)
