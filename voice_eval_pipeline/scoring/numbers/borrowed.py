"""English number words in an Indian script, such as फाइव and டபுள், told by their sound."""

from functools import cache

from voice_eval_pipeline.scoring.memo import Memo
from voice_eval_pipeline.scoring.sounds.brahmic import outline, sounds_of
from voice_eval_pipeline.scoring.sounds.english import plainest_sounds
from voice_eval_pipeline.scoring.sounds.loanwords import is_native, sounds_like

ENGLISH_DIGITS = "zero one two three four five six seven eight nine"
ENGLISH_ORDINALS = (
    "first second third fourth fifth sixth seventh eighth ninth tenth eleventh twelfth thirteenth fourteenth "
    "fifteenth sixteenth seventeenth eighteenth nineteenth twentieth"
)
_WORDS = (
    f"{ENGLISH_DIGITS} ten eleven twelve thirteen fourteen fifteen sixteen "
    "seventeen eighteen nineteen twenty thirty forty fifty sixty seventy eighty ninety hundred thousand lakh "
    f"lakhs million crore crores billion point minus double triple plus thirtieth {ENGLISH_ORDINALS}"
)


def in_english(token: str) -> str:
    """The English number word that the token sounds like, or an empty string."""
    return _IN_ENGLISH[token]


def _in_english(token: str) -> str:
    if not (sounds := sounds_of(token)) or is_native(token):
        return ""
    found = [word for word in _by_outline().get(outline(sounds), ()) if sounds_like(word, token)]
    return found[0] if len(found) == 1 else ""


@cache
def _by_outline() -> dict[str, set[str]]:
    words: dict[str, set[str]] = {}
    for word in _WORDS.split():
        for sounds in plainest_sounds(word):
            words.setdefault(outline(sounds), set()).add(word)
    return words


_IN_ENGLISH = Memo(_in_english)
