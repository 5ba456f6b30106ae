"""Where the sentences of a reply end, also while it is still being written."""

import re
from collections.abc import Iterator

# A full stop counts only before a space, and not after an initial or a short title, as in "Rs. 7.5".
# A word's start is spelt out, because to \b every Indic vowel sign ends a word.
_ABBREVIATIONS = (r"\w", "Rs|Mr|Ms|Dr|रु|रू|डॉ|ரூ|రూ|ರೂ|രൂ|રૂ|ਰੁ", "Mrs")
_NOT_ABBREVIATED = "".join(rf"(?<!(?<![^\s.(])(?:{words}))" for words in _ABBREVIATIONS)
_SENTENCE_END = re.compile(rf"[।॥?!۔؟᱾꯫]|{_NOT_ABBREVIATED}\.(?=\s)|(?<=\S)\n")
_CLOSING_MARKS = re.compile(r"[।॥?!۔؟.\"'”’)]*")
_WORD = re.compile(r"\w")


def first_sentence_length(reply: str) -> int:
    """A reply without a sentence mark is one sentence."""
    mark = _SENTENCE_END.search(reply)
    return mark.end() if mark else len(reply)


class Sentences:
    """A piece without a word is never given on its own, since a voice would refuse it."""

    def __init__(self) -> None:
        self._text, self._given = "", 0

    def add(self, piece: str) -> Iterator[tuple[str, int]]:
        """Each sentence that is now known to be whole, and where it ends in the reply."""
        # A full stop at the very end was waiting for what follows it.
        searched = max(self._given, len(self._text) - 1)
        self._text += piece
        while mark := _SENTENCE_END.search(self._text, searched):
            closing = _CLOSING_MARKS.match(self._text, mark.end())
            searched = closing.end() if closing else mark.end()
            if _WORD.search(sentence := self._text[self._given : searched]):
                self._given = searched
                yield sentence.strip(), searched

    def rest(self) -> str:
        rest = self._text[self._given :].strip()
        return rest if _WORD.search(rest) or not self._given else ""
