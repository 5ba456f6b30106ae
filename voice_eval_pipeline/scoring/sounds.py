"""A word in any Brahmic script as a string with one character for each sound.

The Unicode blocks share a layout, so one table written in Devanagari serves them all. Capitals are the
long vowels (A I U), the diphthongs ai and au (E O), the retroflex stops (T D), sh (S) and the anusvara (N).
`ə` is the vowel that a consonant carries unless a sign replaces it, and `x` a sound that English lacks.
"""

import re
from enum import IntEnum, auto

from voice_eval_pipeline.scoring.memo import Memo

_DEVANAGARI, _END_OF_BLOCKS = 0x900, 0xD80


class Script(IntEnum):
    """In the order of the blocks."""

    DEVANAGARI = 0
    BENGALI = auto()
    GURMUKHI = auto()
    GUJARATI = auto()
    ODIA = auto()
    TAMIL = auto()
    TELUGU = auto()
    KANNADA = auto()
    MALAYALAM = auto()


_SCRIPTS = tuple(Script)
_CONSONANTS = dict(
    zip("कखगघङचछजझञटठडढणतथदधनऩपफबभमयरऱलळऴवशषसह", "kxgxŋcxjjnTxDxntθdxnnpfbxmyrrlllvSSsh", strict=True)
)
_VOWELS = dict(zip("अआइईउऊऍऎएऐऑऒओऔ", "əAiIuUæeeEɔooO", strict=True)) | {"ऋ": "ri", "ं": "N", "ः": "h"}
# A sign takes the place of the consonant's own vowel; `<` stands for that until it is taken out.
_SIGNS = dict(zip("ािीुूॅॆेैॉॊोौ", "AiIuUæeeEɔooO", strict=True)) | {"ृ": "ri", "्": ""}
_BY_OFFSET = {
    **{letter: f"{sound}ə" for letter, sound in _CONSONANTS.items()},
    **_VOWELS,
    **{sign: f"<{sound}" for sign, sound in _SIGNS.items()},
}
_SOUNDS = {
    **{
        ord(letter) - _DEVANAGARI + block: sound
        for block in range(_DEVANAGARI, _END_OF_BLOCKS, 0x80)
        for letter, sound in _BY_OFFSET.items()
    },
    **str.maketrans(
        {"ॲ": "æ", "ভ": "və", "ଭ": "və", "ৱ": "və", "ୱ": "və", "ୟ": "yə", "ছ": "sə", "ং": "ŋ", "ற": "xə"}
    ),
    **str.maketrans(
        {"\u0a71": "", "\u0d57": "<O", "ൺ": "n", "ൻ": "n", "ർ": "r", "ൽ": "l", "ൾ": "l", "ൿ": "k"}
    ),
}
# Letters that stand together for one English sound.
_DIGRAPHS = {
    **{"ஃப": "फ", "ஃஜ": "ज", "റ്റ": "ട", "ന്റ": "ന്ട", "ങ്ങ": "ങ", "ஞ்ச": "ன்ஜ"},
    **{"অ্যা": "ऍ", "এ্যা": "ऍ", "্যা": "ॅ", "୍ୟା": "ॅ", "ওয": "व"},
}
_DIGRAPH = re.compile("|".join(_DIGRAPHS))
_DOUBLED = re.compile(r"([^əAiIuUeEoOæɔ])\1")
_ONLY_SOUNDS = re.compile(r"[a-zA-Zəæɔθŋ]+")
_OUTLINE = str.maketrans("gDtdθbfSjcmNŋ", "kTTTTppsssnnn", "əAiIuUeEoOæɔyvh")


def script_of_letter(letter: str) -> Script:
    return _SCRIPTS[(ord(letter) - _DEVANAGARI) // 0x80]


def sounds_of(word: str) -> str:
    """Empty unless the whole word is in a Brahmic script. The word is already folded."""
    return _SOUNDS_OF[word]


def outline(sounds: str) -> str:
    """The consonants that every spelling of a word keeps, without their voicing."""
    return _DOUBLED.sub(r"\1", sounds.translate(_OUTLINE).replace("nk", "n"))


def _sounds_of(word: str) -> str:
    if not word or not _DEVANAGARI <= ord(min(word)) <= ord(max(word)) < _END_OF_BLOCKS:
        return ""
    word = _DIGRAPH.sub(lambda found: _DIGRAPHS[found[0]], word)
    sounds = word.translate(_SOUNDS).replace("ə<", "").replace("<", "")
    return _DOUBLED.sub(r"\1", sounds) if _ONLY_SOUNDS.fullmatch(sounds) else ""


_SOUNDS_OF = Memo(_sounds_of)
