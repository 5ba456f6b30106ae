"""The script that a word is in, whether a text is in the wrong one, and the sounds of Brahmic letters.

The Brahmic blocks of Unicode share a layout, so one table of sounds in Devanagari serves them all. Each sound
is one character. Capitals are the long vowels (A I U), the diphthongs ai and au (E O), the retroflex stops
(T D), sh (S) and the anusvara (N). `ə` is a consonant's own vowel, and `x` a sound that English lacks.
"""

import re
import unicodedata
from enum import IntEnum, auto
from itertools import chain
from operator import itemgetter

from voice_eval_pipeline.languages import LANGUAGES
from voice_eval_pipeline.scoring.memo import Memo

LATIN = "LATIN"
# "OK sir" is an ordinary thing to say in any language.
_MAX_LATIN_WORDS_ALONE = 2
# Code-mixing can leave only the verb in the language's own script: "credit card bill download करो".
_MAX_LATIN_WORDS_PER_OWN_WORD = 4

# As the first word of a letter's Unicode name has them: OL for Ol Chiki.
OWN_SCRIPTS = {
    code: tuple(script.upper().partition("_")[0] for script in language.scripts)
    for code, language in LANGUAGES.items()
}


def script_of(word: str) -> str | None:
    """The script of the word's first letter; None if it has none."""
    return next(filter(None, map(_CHARACTER_SCRIPTS.__getitem__, word)), None)


def _script_of_character(character: str) -> str | None:
    for letter in unicodedata.normalize("NFKC", character):
        if unicodedata.category(letter) in ("Lo", "Ll", "Lu"):
            return unicodedata.name(letter, "UNNAMED").partition(" ")[0]
    return None


def _other_scripts(language: str) -> re.Pattern[str]:
    """Finds what may be a foreign letter. Most texts have none, and need no counting."""
    characters = map(chr, chain(range(0x80), range(0x600, 0xE00)))
    own = (each for each in characters if script_of(each) in (None, *OWN_SCRIPTS[language]))
    return re.compile(f"[^{re.escape(''.join(own))}]")


_CHARACTER_SCRIPTS = Memo(_script_of_character)
_SCRIPTS, _OTHER_SCRIPTS = Memo(script_of), Memo(_other_scripts)


def in_wrong_script(text: str, language: str, *, either_script: bool = False) -> bool:
    """Whether the text is mostly in a script foreign to the language. `either_script` allows Latin too.

    Words are counted, not letters, since Latin spends more letters on a word than Indic scripts do.
    """
    if language not in OWN_SCRIPTS:
        return False
    if not _OTHER_SCRIPTS[language].search(text):
        return False
    scripts = list(filter(None, map(_SCRIPTS.__getitem__, text.split())))
    allowed = {*OWN_SCRIPTS[language], *([LATIN] if either_script else [])}
    own = sum(map(scripts.count, allowed))
    latin = 0 if LATIN in allowed else scripts.count(LATIN)
    foreign = len(scripts) - own - latin
    return foreign > own or latin > max(_MAX_LATIN_WORDS_ALONE, _MAX_LATIN_WORDS_PER_OWN_WORD * own)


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


_IN_ORDER = tuple(Script)
DRAVIDIAN = (Script.TAMIL, Script.TELUGU, Script.KANNADA, Script.MALAYALAM)
EASTERN = (Script.BENGALI, Script.ODIA)
# For each sound of a word in turn, the ways to write it.
Steps = tuple[tuple[str, ...], ...]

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
_BRAHMIC = re.compile(f"[{chr(_DEVANAGARI)}-{chr(_END_OF_BLOCKS - 1)}]+")
_ONLY_SOUNDS = re.compile(r"[a-zA-Zəæɔθŋ]+")
_OUTLINE = str.maketrans("gDtdθbfSjcmNŋ", "kTTTTppsssnnn", "əAiIuUeEoOæɔyvh")


def script_of_letter(letter: str) -> Script:
    return _IN_ORDER[(ord(letter) - _DEVANAGARI) // 0x80]


def sounds_of(word: str) -> str:
    """Empty unless the whole word is in a Brahmic script. The word is already folded."""
    return _SOUNDS_OF[word]


def outline(sounds: str) -> str:
    """The consonants that every spelling of a word keeps, without their voicing."""
    return _DOUBLED.sub(itemgetter(1), sounds.translate(_OUTLINE).replace("nk", "n"))


def follow(steps: Steps, text: str, places: set[int]) -> set[int]:
    """Where in the text the steps can end, when they start at any of the places."""
    for ways in steps:
        reached = set()
        for at in places:
            if text.startswith(ways, at):
                for way in ways:
                    if text.startswith(way, at):
                        reached.add(at + len(way))
        if not (places := reached):
            break
    return places


def _sounds_of(word: str) -> str:
    if not _BRAHMIC.fullmatch(word):
        return ""
    word = _DIGRAPH.sub(lambda found: _DIGRAPHS[found[0]], word)
    sounds = word.translate(_SOUNDS).replace("ə<", "").replace("<", "")
    return _DOUBLED.sub(itemgetter(1), sounds) if _ONLY_SOUNDS.fullmatch(sounds) else ""


_SOUNDS_OF = Memo(_sounds_of)
