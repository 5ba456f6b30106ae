"""English words and initials, recognised in an Indian script."""

from collections.abc import Iterable
from functools import lru_cache

from voice_eval_pipeline.scoring.memo import Memo
from voice_eval_pipeline.scoring.sounds.brahmic import Script, script_of_letter, sounds_of
from voice_eval_pipeline.scoring.sounds.english import Steps, ways_to_write
from voice_eval_pipeline.scoring.tokens import folded_words

# Everyday words that happen to sound like English ones: की is not "key", nor कम "come".
_NATIVE = folded_words(
    "की कि के का को से में मैं मे ने है हैं हे हो ही हूँ हम तो दो दे दी ले ली लो जो जा जी ये यह वो वे इस इन उस और पर "
    "कर कम कल सब अब जब सो सी सा ना न नी आ आए आई भी बी मन बन हर हट पल फल फिर फूल रोज़ सच चल मिल दिल बात साल माल "
    "लोग नाम काम मेरी मेरे मेरा सारी बोल मी तू ती ते हा ला वर पण काय "
    "কি কে না সে এ ও যে আর কম আমি মন বল ਕੀ ਕਿ ਕੇ ਨੇ ਹੈ ਹੋ ਮੈਂ ਸੀ ਦੇ ਇਸ ਪਰ ਕਰ ਕੰਮ ਵੀ કે ને છે હું શું તો પણ કામ "
    "କି ସେ ନା ଏ நீ ஏன் என் போ வா நான் மேல் பால் கால் பேர் போல் போர் எடு எடுத்து "
    "డబ్బులు డబ్బలు డబ్బుల కి కు లో నీ నా మీ మా ఏ ಈ ಆ ನೀ ഈ ആ നീ മേൽ"
)
# The names of the letters, in the sounds of `brahmic`.
_LETTER_NAMES = {
    **{
        "a": "e ye",
        "b": "bI pI",
        "c": "sI cI",
        "d": "DI TI",
        "e": "I",
        "f": "ef ep",
        "g": "jI",
        "h": "ec hec eyc",
    },
    **{
        "i": "AI E Ay",
        "j": "je",
        "k": "ke",
        "l": "el",
        "m": "em eN",
        "n": "en eN",
        "o": "o",
        "p": "pI",
        "q": "kyU",
    },
    **{
        "r": "Ar",
        "s": "es",
        "t": "TI",
        "u": "yU iU",
        "v": "vI",
        "w": "DəblyU DəbəlyU DəpilyU",
        "x": "eks ekəs",
    },
    **{"y": "vAI vAy vE", "z": "jeD jEd jED"},
}
# Tamil has no letters for b and d. Elsewhere, पी is never B.
_TAMIL_ONLY = {("b", "pI"), ("d", "TI"), ("c", "cI"), ("f", "ep")}
_LINKS = ("", "u", "i", "y", "v")
_LONG = str.maketrans("iu", "IU")
_NAMES = [
    (letter, name.translate(_LONG)) for letter, names in _LETTER_NAMES.items() for name in names.split()
]
_NAMES_OUTSIDE_TAMIL = [name for name in _NAMES if name not in _TAMIL_ONLY]
_MAX_INITIALS = 8


@lru_cache(maxsize=1 << 14)
def sounds_like(english: str, *words: str) -> bool:
    """Whether the words, run together, are the English word. It may be several, with spaces between."""
    sounds = _run_together(words)
    return bool(sounds) and len(sounds) in _ends(english, sounds, words[0])


def begins_like(english: str, word: str) -> bool:
    """A quick test that any word which sounds like the English one passes, as does its first part."""
    sounds = sounds_of(word)
    return bool(sounds) and sounds[0] in _first_sounds(english, script_of_letter(word[0]))


def sounds_like_with_ending(english: str, ending: str, word: str) -> bool:
    """Whether the word is the English one with this ending attached: loan and க்கு make லோனுக்கு."""
    sounds, attached = sounds_of(word), sounds_of(ending)
    if not attached or not sounds.endswith(attached):
        return False
    stem = sounds.removesuffix(attached)
    return any(stem[end:] in _LINKS for end in _ends(english, stem, word))


def is_native(word: str) -> bool:
    return word in _NATIVE


def initials(word: str) -> frozenset[str]:
    """The Latin letters that the word may spell out: emi for ईएमआई, and l for एल."""
    return _INITIALS[word]


@lru_cache(maxsize=1 << 14)
def _first_sounds(english: str, script: Script) -> frozenset[str]:
    return frozenset(way[:1] for steps in ways_to_write(english, script) for way in steps[0])


def _run_together(words: Iterable[str]) -> str:
    each = list(map(sounds_of, words))
    return "".join(each) if all(each) else ""


def _ends(english: str, sounds: str, written: str) -> set[int]:
    script, ends = script_of_letter(written[0]), {0}
    for word in english.split():
        ends = {end for steps in ways_to_write(word, script) for end in _follow(steps, sounds, ends)}
    return ends


def _follow(steps: Steps, sounds: str, places: set[int]) -> set[int]:
    for ways in steps:
        places = {
            at + len(way)
            for at in places
            if sounds.startswith(ways, at)
            for way in ways
            if sounds.startswith(way, at)
        }
        if not places:
            break
    return places


def _initials(word: str) -> frozenset[str]:
    if not (sounds := sounds_of(word).translate(_LONG)):
        return frozenset()
    names = _NAMES if script_of_letter(word[0]) is Script.TAMIL else _NAMES_OUTSIDE_TAMIL
    found, partial = set(), {("", sounds)}
    for _ in range(_MAX_INITIALS):
        partial = {
            (letters + letter, after)
            for letters, rest in partial
            for letter, name in names
            if rest.startswith(name)
            for after in _after_name(name, rest[len(name) :])
        }
        found |= {letters for letters, rest in partial if not rest}
        if not partial:
            break
    return frozenset(found)


def _after_name(name: str, rest: str) -> set[str]:
    """A consonant may keep its own vowel, and a glide may part two vowels."""
    return {rest, rest.removeprefix("y" if name[-1] in "eIUoE" else "ə")}


_INITIALS = Memo(_initials)
