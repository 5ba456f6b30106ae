"""Which script a word is in, and whether a text is in a script foreign to its language."""

import re
import unicodedata
from itertools import chain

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
    for character in unicodedata.normalize("NFKC", word):
        if unicodedata.category(character) in ("Lo", "Ll", "Lu"):
            return unicodedata.name(character, "UNNAMED").partition(" ")[0]
    return None


def _other_scripts(language: str) -> re.Pattern[str]:
    """Finds what may be a foreign letter. Most texts have none, and need no counting."""
    characters = map(chr, chain(range(0x80), range(0x600, 0xE00)))
    own = (each for each in characters if script_of(each) in (None, *OWN_SCRIPTS[language]))
    return re.compile(f"[^{re.escape(''.join(own))}]")


_SCRIPTS, _OTHER_SCRIPTS = Memo(script_of), Memo(_other_scripts)


def in_wrong_script(text: str, language: str) -> bool:
    """Words are counted, not letters, since Latin spends more letters on a word than Indic scripts do."""
    if language not in OWN_SCRIPTS:
        return False
    if not _OTHER_SCRIPTS[language].search(text):
        return False
    scripts = list(filter(None, map(_SCRIPTS.__getitem__, text.split())))
    own = sum(map(scripts.count, OWN_SCRIPTS[language]))
    latin = 0 if LATIN in OWN_SCRIPTS[language] else scripts.count(LATIN)
    foreign = len(scripts) - own - latin
    return foreign > own or latin > max(_MAX_LATIN_WORDS_ALONE, _MAX_LATIN_WORDS_PER_OWN_WORD * own)
