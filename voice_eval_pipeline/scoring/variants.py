"""Two accepted spellings of one word in one script: ऑर्डर and आर्डर, कैंसल and कैंसिल, "nahi" and "nahin".

The normaliser cannot fold these, since some pairs that look alike are two words. So words are first grouped
by a loose key, and each pair in a group is then checked.
"""

import re
from functools import lru_cache

from voice_eval_pipeline.scoring.loanwords import is_native, spell_one_english_word
from voice_eval_pipeline.scoring.memo import per_language
from voice_eval_pipeline.scoring.romanised import (
    ROMANISED_LANGUAGES,
    are_two_english_words,
    plain_romanisation,
)

# A nasal sign beside a nasal consonant is not heard: मैंने and मैने, में and मे.
_UNHEARD_NASAL = re.compile("(?<=[ा-ौ])ं(?=[नम])|(?<=[नम][ाेैो])ं$|(?<=^नही)ं$")
# The south may close an English word with a short u: కార్డ్ and కార్డు.
_CLOSING_U = re.compile("(?<=..[கசடபஜஷஸ])ு$|(?<=...)[ుು]$")
_VIRAMAS = {"ு": "்", "ు": "్", "ು": "್"}
# The vowel of "order", which many write as a plain ā.
_OPEN_O = str.maketrans("ऑॉઑૉ", "आाઆા")
# Spellings of an English word differ in weak vowels after the first syllable, and a little in the first.
_WEAK_VOWEL = re.compile("(?<=...)[िीेैિીેૈਿੀੇੈ](?=.)|[्્੍]")
_NEAR_SOUNDS = str.maketrans("ैऐएीૈઐીੈਐੀं", "ेअअिેએિੇਏਿन")


def are_variants(one: str, other: str) -> bool:
    """Whether two different words with one `LOOSE_KEY` are the same word."""
    if one.isascii():
        return not are_two_english_words(one, other)
    return _are_native_variants(one, other)


@lru_cache(maxsize=1 << 12)
def _are_native_variants(one: str, other: str) -> bool:
    first, second = _as_heard(one), _as_heard(other)
    if first == second:
        return True
    # माल is goods, and मॉल a mall.
    if is_native(one) or is_native(other):
        return False
    return first.translate(_OPEN_O) == second.translate(_OPEN_O) or spell_one_english_word(one, other)


def _as_heard(word: str) -> str:
    return _CLOSING_U.sub(lambda found: _VIRAMAS[found[0]], _UNHEARD_NASAL.sub("", word))


def _loose_key(word: str, language: str) -> str:
    if not word.isascii():
        return _WEAK_VOWEL.sub("", _as_heard(word).translate(_OPEN_O)).translate(_NEAR_SOUNDS)
    return plain_romanisation(word, language) if word.isalpha() and language in ROMANISED_LANGUAGES else word


# `LOOSE_KEY[language](word)` is equal for any two spellings of one word, and for few other pairs.
LOOSE_KEY = per_language(_loose_key)
