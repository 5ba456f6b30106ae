"""Words of an Indian language in Latin letters: "nahi" is नहीं, and "nahin" is "nahi".

People follow no standard, so each letter has several spellings. The Brahmic blocks of Unicode share a layout,
and the tables below are written in Devanagari for all of them.
"""

import re
from collections.abc import Iterable, Iterator
from functools import cache, lru_cache
from itertools import accumulate

from voice_eval_pipeline.languages import LANGUAGES
from voice_eval_pipeline.scoring.loanwords import is_english
from voice_eval_pipeline.scoring.memo import Memo
from voice_eval_pipeline.scoring.scripts import (
    DRAVIDIAN,
    EASTERN,
    Script,
    Steps,
    follow,
    script_of_letter,
    sounds_of,
)
from voice_eval_pipeline.scoring.spelling import spell_out_chillus

# An entry is `letters:spelling/spelling`. A vowel's sign is spelt as the vowel is.
_SPELLINGS = (
    "क:k/c/q/ck ख:kh ग:g/gh घ:gh ङ:n/ng च:ch छ:chh/ch ज:j/z झ:jh/z ञ:n/ny/nj/gn ट:t ठ:th "
    "ड:d ढ:dh/d/rh ण:n त:t थ:th द:d ध:dh न:n ऩ:n प:p फ:ph/f ब:b भ:bh म:m य:y र:r ऱ:r ल:l ळ:l "
    "ऴ:zh/l/z व:v/w श:sh/s ष:sh/s स:s ह:h क्ष:ksh/x/ks/sh क्स:ks/x/cs ज्ञ:gy/gn/jn/dny/gny ं:n/m ः:h/ "
    "अ:a आ:a/aa इ:i ई:i/ee/ii उ:u ऊ:u/oo/uu ऋ:ri/ru/r ऍ:a/e/ae ऎ:e ए:e/ei/ae ऐ:ai/ei/ae/e "
    "ऑ:o/a/au/aw ऒ:o ओ:o औ:au/ou/o"
)
_SOUTHERN = "त:th थ:t द:dh ठ:t ध:d ए:ee/ea/ay/ey ऐ:ay/ey ओ:oa/oo औ:ow/av ज:jh ृ:ru"
_EASTERN = "अ:o य:j स:sh भ:v व:b ऐ:oi ं:ng क्ष:kkh/kh/khy ज्ञ:gg ण:d"
# What each script adds. Tamil and Malayalam write a voiced sound with the letter of the unvoiced one.
_MORE_SPELLINGS = {
    Script.BENGALI: _EASTERN,
    Script.ODIA: _EASTERN,
    Script.GURMUKHI: "ण:nh",
    Script.TAMIL: f"{_SOUTHERN} क:g/kh/gh च:s/sh/j ट:d त:d/dh प:b/bh/f ळ:zh ऱ्ऱ:tr/ttr/rr/r/tt/tch "
    "ऩ्ऱ:ndr/nr/ntr/nd ञ्च:nj/nch/ns/njch/njj ङ्क:ng/nk/ngk/ngg ःप:f/ph ः:k य्य:yy/y/iy/iyy",
    Script.TELUGU: _SOUTHERN,
    Script.KANNADA: _SOUTHERN,
    Script.MALAYALAM: f"{_SOUTHERN} क:g च:j ट:d त:d/dh प:b ऱ्ऱ:tt/t न्ऱ:nt/nd ञ्च:nj/nch ङ्क:nk/ng",
}
_SIGNS = dict(zip("ािीुूृॅॆेैॉॊोौ", "आइईउऊऋऍऎएऐऑऒओऔ", strict=True))
_IN_DEVANAGARI: dict[int, str] = {
    **{code: chr(0x900 + code % 0x80) for code in range(0x900, 0xD80)},
    # Letters that only one script has, and the Gurmukhi sign that doubles a consonant.
    **str.maketrans({"ॲ": "ऍ", "ৱ": "व", "ୱ": "व", "ୟ": "य", "ੜ": "ड", "\u0d57": "ौ", "\u0a71": "+"}),
}
_CONSONANT = re.compile("[क-ह]")
# Consonants with the vowel that follows them, or any other letter.
_SYLLABLE = re.compile("(क्ष|क्स|ज्ञ|ऱ्ऱ|[ऩन]्ऱ|ञ्च|ङ्क|ःप|य्य|[क-ह])([ा-्]?)|(.)")
_FIRST_CLUSTER = re.compile("[कज]्|ः")
_LONGEST_WORD = 40

# The languages in which a Latin word may be the language's own, as well as English.
ROMANISED_LANGUAGES = frozenset(LANGUAGES) - {"en-IN"}


def is_surely_romanised(token: str) -> bool:
    """Whether the token is a Latin word that English does not have."""
    is_a_word = token.isascii() and token.isalpha() and len(token) <= _LONGEST_WORD
    return is_a_word and bool(_PRONOUNCEABLE.search(token)) and not is_english(token)


def romanise(word: str) -> str:
    """The plainest way to write the word, which is folded and in a Brahmic script."""
    return "".join(ways[0] for ways in _steps(word) if ways)


def romanises(latin: str, word: str) -> bool:
    """Whether `latin` is a way to write the word, which is folded and in a Brahmic script."""
    return len(latin) in follow(_steps(word), latin, {0})


@lru_cache(maxsize=1 << 14)
def romanised_sizes(latin: tuple[str, ...], words: tuple[str, ...]) -> list[tuple[int, int]]:
    """How many of up to two Latin words spell how many of up to two native ones, from the first of each."""
    ends = follow(_steps(words[0]), "".join(latin), {0})
    sizes = [(size, 1) for size, end in enumerate(accumulate(map(len, latin)), start=1) if end in ends]
    if len(words) > 1 and (steps := _steps(words[1])) and len(latin[0]) in follow(steps, latin[0], ends):
        sizes.append((1, 2))
    return sizes


def _first_letters(word: str) -> frozenset[str]:
    # Only a cluster such as ज्ञ needs more than the first letter, whose steps are soon all cached.
    start = word[:3] if _FIRST_CLUSTER.match(word[:2].translate(_IN_DEVANAGARI)) else word[0]
    return frozenset(way[:1] for ways in _steps(start)[:1] for way in ways)


# The letters that a romanisation of each word may begin with.
FIRST_LETTERS = Memo(_first_letters)


class RomanisedIndex:
    """Finds which of some native words a Latin text begins with."""

    def __init__(self, words: Iterable[str]) -> None:
        self._by_first_letter: dict[str, list[str]] = {}
        for word in words:
            for letter in _first_letters(word):
                self._by_first_letter.setdefault(letter, []).append(word)

    def beginnings(self, latin: str) -> Iterator[tuple[str, str]]:
        """Each word, with the rest of the text. A Dravidian word may lose its last vowel to the next."""
        for word in self._by_first_letter.get(latin[:1], ()):
            steps = _steps(word)
            if not (stems := follow(steps[:-1], latin, {0})):
                continue
            ends = follow(steps[-1:], latin, stems)
            if script_of_letter(word[0]) in DRAVIDIAN and any(ways[0] in ("u", "i") for ways in steps[-1:]):
                ends |= {end for end in stems if latin.startswith(tuple("aeiou"), end)}
            yield from ((word, latin[end:]) for end in ends if end)

    def words(self, latin: str) -> list[str]:
        return [word for word, rest in self.beginnings(latin) if not rest]


@cache
def _spellings(script: Script) -> dict[str, tuple[str, ...]]:
    table: dict[str, tuple[str, ...]] = {}
    for entry in f"{_SPELLINGS} {_MORE_SPELLINGS.get(script, '')}".split():
        letters, _, ways = entry.partition(":")
        table[letters] = (*table.get(letters, ()), *ways.split("/"))
    return table


@lru_cache(maxsize=1 << 14)
def _steps(word: str) -> Steps:
    """For each sound of the word in turn, its spellings. Empty unless the word is in a Brahmic script."""
    if len(word) > _LONGEST_WORD or not sounds_of(word):
        return ()
    script = script_of_letter(word[0])
    table = _spellings(script)
    sounds: list[str] = []
    letters = spell_out_chillus(word).translate(_IN_DEVANAGARI)
    for consonants, sign, other in _SYLLABLE.findall(re.sub(r"\+([क-ह])", r"\1्\1", letters)):
        sounds += [other] if other else [consonants] if consonants in table else consonants.split("्")
        if consonants and sign != "्":
            sounds.append(_SIGNS.get(sign, "अ"))
    steps = [_spellings_at(sounds, at, script) for at in range(len(sounds))]
    if sounds[-3:] == ["अ", "ह", "अ"] and script not in DRAVIDIAN:
        # A last ह is hardly heard: बारह is "bara", and वह "wo".
        steps[-3:] = [("ah", "a", "aha", "eh", "oh", *(("e", "o") if len(sounds) == 4 else ()))]
    # Malayalam's last virama is a short u.
    return (*steps, ("u", "")) if word.endswith("്") else tuple(steps)


def _spellings_at(sounds: list[str], at: int, script: Script) -> tuple[str, ...]:
    sound, before, after = sounds[at], sounds[at - 1] if at else "", "".join(sounds[at + 1 : at + 2])
    ways = list(_spellings(script).get(sound, ()))
    if _CONSONANT.match(sound):
        ways += _more_for_consonant(sound, before, after, script, ways)
    elif sound == "ं":
        # After a long vowel it is often only a nasal tone, which many leave out.
        ways += [""] if script not in DRAVIDIAN and (not after or before in ("आ", "ऊ", "ओ", "ऐ")) else []
    elif sound == "अ" and _CONSONANT.match(before) and script not in DRAVIDIAN:
        ways = _inherent_vowel(sounds, at, script, ways)
    else:
        if sound == "ऐ" and not before and script in DRAVIDIAN:
            ways.remove("e")
        if not after and at > 1:
            ways += {"ई": ["y"], "इ": ["y", "ee"], "ए": ["ey", "ay"], "उ": ["oo"]}.get(sound, [])
        # क्यों is "kyun", and बहुत "bohot". Spoken Tamil has a for a last ai.
        ways += ["u", "oo"] if (before, sound, after) == ("य", "ओ", "ं") else []
        ways += ["o"] if before == "ह" and sound == "उ" and at > 1 else []
        ways += ["a"] if sound == "ऐ" and before and script is Script.TAMIL else []
        if not after and sound in ("ए", "ओ"):
            ways.append(f"{ways[0]}h")
        # A glide is heard between two vowels, and in the south before a first one.
        if not _CONSONANT.match(before) and (before or script in DRAVIDIAN):
            glides = "y" if sound in "इईऎएऐ" or before in ("इ", "ई") else "vw" if sound in "उऊऒओ" else ""
            ways += [glide + way for way in ways for glide in glides]
    return tuple(dict.fromkeys(ways))


def _more_for_consonant(sound: str, before: str, after: str, script: Script, ways: list[str]) -> list[str]:
    # A doubled consonant is often written once. An aspirate is doubled by the letter before it: च्छ.
    if after == sound or (sound in "कगचजटडतदपब" and after == chr(ord(sound) + 1)):
        return ["", "c"] if sound == "च" else [""]
    if after in ("य", "ब") and script in EASTERN:
        return [way * 2 for way in ways]
    if sound == "य" and before:
        is_silent = before in ("इ", "ई", "ऐ") or after in ("इ", "ई", "ए") or script in EASTERN
        return ["i", "e", ""] if is_silent else ["i"]
    if sound == "ड" and before and script not in DRAVIDIAN:
        return ["r"]
    if sound == "व" and before:
        return ["u", "o"]
    if sound == "ब" and script in EASTERN and _CONSONANT.match(before):
        return ["w", "v", ""]
    if sound == "क" and script is Script.TAMIL and before and not _CONSONANT.match(before):
        return ["h", "kk"]
    return [way * 2 for way in ways] if script in DRAVIDIAN and before and before != sound else []


def _inherent_vowel(sounds: list[str], at: int, script: Script, ways: list[str]) -> list[str]:
    """The vowel that a consonant carries is silent at the end of a word, and often inside it."""
    before, after = sounds[at - 1], "".join(sounds[at + 1 : at + 2])
    if not after:
        # "Bana" is बना and not बन, but "mitra" is मित्र.
        is_heard = at == 1 or before in "यव" or len(before) > 1 or _CONSONANT.match(sounds[at - 2])
        return [*ways, ""] if is_heard or script in EASTERN else [""]
    # पहले is said "pehle", and इंतज़ार "intezaar".
    ways += ["e", "o"] if after == "ह" else ["e"] if before == "ह" or (after == "ज" and at > 1) else []
    is_first = all(map(_CONSONANT.match, sounds[:at]))
    return ways if is_first else [*ways, ""]


# What two romanisations of one word differ in: first at the end of the word, then anywhere.
_SILENT_END = re.compile(
    r"(?<=[eo])h$|(?<=e)in$|(?:(?<=hi)|(?<=hee)|(?<=oo)|(?<=[hy][ua])|(?<=kyo)|(?<=...[eo]))n$"
)
_PLAINER = {
    "ee": "i",
    "oo": "u",
    "w": "v",
    "z": "j",
    "q": "k",
    "ph": "f",
    "chh": "ch",
    "ou": "au",
    "kyo": "kyu",
}
_PLAINER_IN_THE_SOUTH = {"th": "t", "dh": "d", "ae": "e", "oa": "o"}
_PLAINER_IN_TAMIL = {"th": "t", "dh": "t", "d": "t", "g": "k", "b": "p", "zh": "l", "ch": "s"}
_REPEATED = re.compile(r"(ch|.)\1+")
_SILENT_Y = re.compile(r"(?<=i)y|(?<=a)y(?=[ei])|(?<=..e)y$")
# With a long vowel these are other words: "kam" is less, and "kaam" is work.
_SHORT_WORDS = re.compile(r"(?:ka[lmr]|ma[nr]|[hp]a[lr]|[bj]al|chal|din|mil)")
# Letters without both a vowel and a consonant are initials or a code.
_PRONOUNCEABLE = re.compile("[aeiou][^aeiou]|[^aeiou][aeiou]")


def plain_romanisation(latin: str, language: str) -> str:
    """One spelling for all the usual romanisations of a word: "nahi" for "nahin" and "naheen"."""
    if _SHORT_WORDS.fullmatch(latin) or not _PRONOUNCEABLE.search(latin):
        return f"{latin}!"
    plainer, pattern = _plainer(language)
    plain = pattern.sub(lambda found: plainer[found[0]], _SILENT_END.sub("", latin))
    return _SILENT_Y.sub("", _REPEATED.sub(r"\1", plain))


def are_two_english_words(one: str, other: str) -> bool:
    """Whether spellings with one plain romanisation are different words even so: "feel" and "fill"."""
    # English has "hoon" and "hun" only as names. Its own words differ before the last vowel.
    first, second = (re.sub("oo$", "u", _SILENT_END.sub("", word)) for word in (one, other))
    return first != second and is_english(one) and is_english(other)


@cache
def _plainer(language: str) -> tuple[dict[str, str], re.Pattern[str]]:
    plainer = _PLAINER | (_PLAINER_IN_THE_SOUTH if language in ("kn-IN", "ml-IN", "ta-IN", "te-IN") else {})
    plainer |= _PLAINER_IN_TAMIL if language == "ta-IN" else {}
    return plainer, re.compile("|".join(sorted(plainer, key=len, reverse=True)))
