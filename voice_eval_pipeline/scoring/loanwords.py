"""English words and initials, recognised in an Indian script by their sound.

`cmudict.txt.gz` is the CMU Pronouncing Dictionary (see `cmudict.LICENSE`), cut to its words of plain letters
and sorted. It is American, and Indian English follows the spelling more closely, so a vowel may also take
the sound of the letters that spell it.
"""

import gzip
import re
from bisect import bisect_left
from collections.abc import Iterable, Iterator
from functools import cache, lru_cache
from itertools import product
from pathlib import Path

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
from voice_eval_pipeline.scoring.spelling import folded_words

_CONSONANTS = {
    **{"B": "b", "CH": "c", "D": "D", "DH": "d θ", "F": "f", "G": "g", "HH": "h", "JH": "j", "K": "k"},
    **{"L": "l", "M": "m", "N": "n N", "NG": "Ng ng ŋ ŋg N n", "P": "p", "R": "r", "S": "s", "SH": "S"},
    **{"T": "T", "TH": "θ", "V": "v", "W": "v", "Y": "y iy", "Z": "j s", "ZH": "j S"},
}
_VOWELS = {
    **{"AA": "A", "AE": "E æ A e", "AH": "ə", "AO": "ɔ o A O", "AW": "Au AU Av O Ao", "EH": "e E"},
    **{"AY": "Ai AI Ay Ayə Ae", "ER": "ər", "EY": "e ei", "IH": "i", "IY": "I", "OW": "o", "UH": "u"},
    **{"OY": "ɔy ɔi oy oi Ay ɔI oI", "UW": "U"},
}
# What a vowel may be by its spelling, when it is unstressed.
_WEAK_VOWELS = {"a": "ə A e E", "e": "e i I ə E", "i": "i I", "o": "o ɔ ə A", "u": "u U ə yu yU", "y": "i I"}
_VOWEL_LETTERS = re.compile(r"(?:(?<!q)u|[aeio]|(?<=.)y(?![aeiou]))+")
_SILENT_E = re.compile(r"(?<=[^aeiou])e(?=[sd]?$|ment|ly|ful|less)")
# As they are said in India, where the dictionary lacks them or has another word.
_ADDED = {
    **{"lakh": "L AE1 K", "lakhs": "L AE1 K S", "crore": "K R OW1 R", "crores": "K R OW1 R Z"},
    **{"zero": "Z IY1 R OW0", "eighth": "EY1 T AH0 TH", "twelfth": "T W EH1 L TH", "mobile": "M OW0 B AY1 L"},
    **{"of": "AO1 F", "police": "P UH0 L IH1 S", "delivery": "D IH0 L IY1 V ER0 IY0"},
}

_UNVOICED = str.maketrans("gDdθbfj", "kTttppc")
_SHORT = str.maketrans("IU", "iu")
_SHORTEST_HALF = 3
_PAGE_SIZE = 4096


@lru_cache(maxsize=1 << 14)
def ways_to_write(word: str, script: Script) -> tuple[Steps, ...]:
    """One for each pronunciation. A word that the dictionary lacks may be two that it has: cashback."""
    return tuple(tuple(_steps(word, phones, script)) for phones in _pronunciations(word) or _compounds(word))


@lru_cache(maxsize=1 << 14)
def is_english(word: str) -> bool:
    """Whether the dictionary has the word. It has many names too."""
    return bool(_pronunciations(word))


def plainest_sounds(word: str) -> list[str]:
    return ["".join(ways[0] for ways in steps) for steps in ways_to_write(word, Script.DEVANAGARI)]


def _steps(word: str, phones: list[str], script: Script) -> Iterator[tuple[str, ...]]:
    spellings = iter(_vowel_spellings(word, sum(phone[-1].isdigit() for phone in phones)))
    for index, phone in enumerate(phones):
        before, after = phones[index - 1] if index else "", "".join(phones[index + 1 : index + 2])
        if _is_vowel(phone):
            ways = _vowel(phone, next(spellings), before, after, script)
        else:
            ways = _consonant(phone, before, after, script)
            # An unwritten virama. Not in a first cluster, where सपोर्ट is "support" and never "sport".
            if not _is_vowel(after) and (index or not after or script in (Script.GURMUKHI, *EASTERN)):
                ways += [f"{way}ə" for way in ways if not (script in DRAVIDIAN and not after)]
            if not _is_vowel(after) and script in DRAVIDIAN:
                added = "u" if not after else "iu" if script is Script.TAMIL else ""
                ways += [way + vowel for way in ways for vowel in added]
        yield tuple(dict.fromkeys(spelt for way in ways for spelt in _in_script(way, script)))


def _consonant(phone: str, before: str, after: str, script: Script) -> list[str]:
    ways = _CONSONANTS[phone].split()
    if phone == "M" and (after in ("P", "B", "F") or (not after and script in DRAVIDIAN)):
        ways.append("N")
    elif phone == "N" and not after:
        ways.remove("N")
    elif phone == "NG" and after not in ("K", "G"):
        ways = ["Ng", "ng", "ŋ", "ŋg", *(["ŋk"] if script is Script.TAMIL else [])]
    elif phone == "Z" and not after and not _is_vowel(before):
        ways.reverse()
    elif phone == "Y" and before:
        ways.append("")
    elif phone == "W" and before:
        ways += ["uv", "u"]
    elif phone == "W" and script in EASTERN:
        ways += ["u", "o"]
    elif phone == "T" and before in ("K", "P", "F", "SH", "CH") and not after:
        ways.append("D")
    elif phone in ("SH", "ZH") and after == "AH0":
        ways += [f"{way}iy" for way in ways]
    # A doubled sound is written once.
    return [*ways, ""] if phone == before or (phone == "R" and before.startswith("ER")) else ways


def _vowel(phone: str, letters: str, before: str, after: str, script: Script) -> list[str]:
    name, stress = phone[:-1], phone[-1]
    ways = _VOWELS[name].split()
    weak = [way for letter in letters for way in _WEAK_VOWELS[letter].split()]
    if name == "AA" and ("o" in letters or before == "W" or "u" in letters):
        ways += ["ɔ", "o"]
    elif name == "ER":
        ways += [f"{way}r" for way in weak] if stress == "0" else ["er"] if script in DRAVIDIAN else []
        ways += ["e"] if stress != "0" and script is Script.MALAYALAM else []
        ways += [] if _is_vowel(after) else [way + ("u" if script in DRAVIDIAN else "ə") for way in ways]
    elif name == "UW":
        ways += ["u"] if stress != "1" or not after or _is_vowel(after) or "u" in letters else []
        ways += [f"y{way}" for way in ways] if before in ("T", "D", "N", "SH") and "o" not in letters else []
    elif name in ("AH", "IH") and stress != "1":
        ways = [*ways, *weak] if name == "IH" or after else ["A", *weak]
        # The vowel of a last syllable such as -ble or -tion is hardly there.
        ways += ["", "u", "i"] if name == "AH" and after == "L" and script in DRAVIDIAN else []
    elif name == "IY" and (stress != "1" or not after or _is_vowel(after)):
        ways += ["i", *(["e"] if "e" in letters and stress != "1" and after else [])]
    elif name in ("AE", "EH", "AA") and stress != "1":
        ways += weak
    if name == "OY" and after == "L":
        ways += ["ɔyə", "Ayə"]
    if name == "EH" and not before and after == "N":
        ways.append("i")
    if name in ("AY", "AW", "OY") and (after.startswith("ER") or after in ("AH0", "IH0")):
        ways += {"AY": ["A"], "AW": ["A"], "OY": ["ɔ"]}[name]
    if after == "R" and name in ("IH", "IY", "EH", "UH"):
        ways += {"EH": ["eyə", "eə"], "UH": ["U", "o", "uə"]}.get(name, ["I", "iyə", "Iyə", "iə"])
    # Marathi's बँक, whose sign the normaliser has made an anusvara.
    if name == "AE" and after == "NG" and script is Script.DEVANAGARI:
        ways.append("ə")
    # In the south, ai is always the vowel of "time".
    if script in DRAVIDIAN:
        ways = [way for way in ways if "E" not in way] + (["yA"] if name == "AE" else [])
        ways += ["E"] if name == "EY" and letters == "ai" else []
    if name == "AY" and script in (*DRAVIDIAN, Script.GURMUKHI):
        ways += ["E", "Ayi", "əy"]
    if name in ("EY", "OY") and script in DRAVIDIAN:
        ways += ["eyi", "ey"] if name == "EY" else ["Ayi", "oyi"]
    if name == "AW" and script in DRAVIDIAN:
        ways += ["əvu", "əv", "Avu"]
    if name in ("AA", "AO", "OW") and script in EASTERN:
        ways.append("ə")
    if name in ("AH", "ER") and script in EASTERN:
        ways.append("A" if name == "AH" else "Ar")
    # A glide is written between two vowels, and in the south before a first one.
    if _is_vowel(before) or (not before and script in DRAVIDIAN and name in ("EH", "EY", "AE")):
        glides = "vy" if before[:2] in ("UW", "OW", "AW") else "y"
        ways += [glide + way for way in ways for glide in glides]
    return ways


def _in_script(way: str, script: Script) -> Iterator[str]:
    """Without the distinctions that the script does not make."""
    yield way
    if script is Script.TAMIL:
        yield way.translate(_UNVOICED)
        yield way.replace("s", "c")
    elif script in (*EASTERN, Script.GUJARATI):
        yield from (way.translate(_SHORT), way.replace("i", "I"))
        if script in EASTERN:
            yield from (way.replace("v", "b"), way.replace("S", "s"), way.replace("N", "ŋ"))


def _is_vowel(phone: str) -> bool:
    return phone[-1:].isdigit()


def _vowel_spellings(word: str, count: int) -> list[str]:
    """The letters of each vowel; all the word's, where they cannot be told apart."""
    for spelling in (word, _SILENT_E.sub("", word)):
        groups = _VOWEL_LETTERS.findall(spelling)
        if len(groups) == count:
            return groups
        if len(letters := "".join(groups)) == count:
            return list(letters)
    return [letters] * count


def _compounds(word: str) -> list[list[str]]:
    cuts = range(_SHORTEST_HALF, min(len(word), 24) - _SHORTEST_HALF + 1)
    halves = (product(_pronunciations(word[:cut]), _pronunciations(word[cut:])) for cut in cuts)
    return [first + second for pairs in halves for first, second in pairs]


def _pronunciations(word: str) -> list[list[str]]:
    lines, start = _dictionary(), f"\n{word} ".encode()
    # Only one page is searched: splitting the file into lines would take longer than a run's every look-up.
    page = max(bisect_left(_page_headings(), start) - 1, 0) * _PAGE_SIZE
    offset, found = lines.find(start, page, page + 2 * _PAGE_SIZE), []
    while offset >= 0 and lines.startswith(start, offset):
        end = lines.index(b"\n", offset + 1)
        found.append(lines[offset + len(start) : end].decode().split())
        offset = end
    return [*found, _ADDED[word].split()] if word in _ADDED else found


@cache
def _dictionary() -> bytes:
    return b"\n" + gzip.decompress(Path(__file__).with_name("cmudict.txt.gz").read_bytes())


@cache
def _page_headings() -> list[bytes]:
    """The first line that begins on each page of the dictionary."""
    lines = _dictionary()
    starts = (lines.index(b"\n", page) for page in range(0, len(lines), _PAGE_SIZE))
    return [lines[start : start + 40] for start in starts]


# Everyday words that happen to sound like English ones: की is not "key", nor कम "come".
_NATIVE = folded_words(
    "की कि के का को से में मैं मे ने है हैं हे हो ही हूँ हम तो दो दे दी ले ली लो जो जा जी ये यह वो वे इस इन उस और पर "
    "कर कम कल सब अब जब सो सी सा ना न नी आ आए आई भी बी मन बन हर हट पल फल फिर फूल रोज़ सच चल मिल दिल बात साल माल "
    "था थी थे लोग नाम काम मेरी मेरे मेरा सारी बोल मी तू ती ते हा ला वर पण काय "
    "কি কে না সে এ ও যে আর কম আমি মন বল ਕੀ ਕਿ ਕੇ ਨੇ ਹੈ ਹੋ ਮੈਂ ਸੀ ਦੇ ਇਸ ਪਰ ਕਰ ਕੰਮ ਵੀ કે ને છે હું શું તો પણ કામ "
    "କି ସେ ନା ଏ நீ ஏன் என் போ வா நான் மேல் பால் கால் பேர் போல் போர் எடு எடுத்து "
    "డబ్బులు డబ్బలు డబ్బుల కి కు లో నీ నా మీ మా ఏ ಈ ಆ ನೀ ഈ ആ നീ മേൽ"
)
# The names of the letters, in the notation of `scripts`.
_LETTER_NAMES = (
    "a:e/ye b:bI/pI c:sI/cI d:DI/TI e:I f:ef/ep g:jI h:ec/hec/eyc i:AI/E/Ay j:je k:ke l:el m:em/eN "
    "n:en/eN o:o p:pI q:kyU r:Ar s:es t:TI u:yU/iU v:vI w:DəblyU/DəbəlyU/DəpilyU x:eks/ekəs "
    "y:vAI/vAy/vE z:jeD/jEd/jED"
)
# Tamil has no letters for b and d. Elsewhere, पी is never B.
_TAMIL_ONLY = {("b", "pI"), ("d", "TI"), ("c", "cI"), ("f", "ep")}
_LINKS = ("", "u", "i", "y", "v")
_LONG = str.maketrans("iu", "IU")
_NAMES = [(each[0], name.translate(_LONG)) for each in _LETTER_NAMES.split() for name in each[2:].split("/")]
_NAMES_OUTSIDE_TAMIL = [name for name in _NAMES if name not in _TAMIL_ONLY]
_NAME_SOUNDS = tuple(name for _, name in _NAMES)
_MAX_INITIALS = 8
# As `_by_consonants` has them. A letter that stays in lower case is a sound that English lacks.
_CONSONANT_CLASSES = str.maketrans("kgcjsθdpfbmnrl", "KGCSSTDPFBNNRL", "əAiIuUeEoOæɔyvh")
# Shorter words that differ in a vowel are too often two words.
_MIN_CONSONANTS = 3


@lru_cache(maxsize=1 << 14)
def sounds_like(english: str, *words: str) -> bool:
    """Whether the words, run together, are the English word. It may be several, with spaces between."""
    sounds = _run_together(words)
    return bool(sounds) and len(sounds) in _ends(english, sounds, words[0])


@lru_cache(maxsize=1 << 15)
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


def spell_one_english_word(one: str, other: str) -> bool:
    """Whether two words of a northern script both sound like one English word: कैंसल and कैंसिल."""
    consonants = sounds_of(one).translate(_CONSONANT_CLASSES)
    if not consonants.isupper() or len(consonants) < _MIN_CONSONANTS:
        return False
    lines, wanted, end = _by_consonants(), f"{consonants}\n".encode(), 0
    while (end := lines.find(wanted, end + 1)) > 0:
        word = lines[lines.rfind(b"\n", 0, end) + 1 : end]
        if word.islower() and sounds_like(word.decode(), one) and sounds_like(word.decode(), other):
            return True
    return False


@cache
def _by_consonants() -> bytes:
    """The dictionary with only a letter for each consonant after its words, as in `cancelKNSL`."""
    classes = _dictionary().translate(bytes.maketrans(b"MJZ", b"NSS"), b" 012AEIOUHVWY")
    return classes.replace(b"NGK", b"NK")


def is_native(word: str) -> bool:
    return word in _NATIVE


def letter_names(letter: str) -> list[str]:
    """The sounds of each name of a Latin letter."""
    return [name for each, name in _NAMES_OUTSIDE_TAMIL if each == letter]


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
        ends = {end for steps in ways_to_write(word, script) for end in follow(steps, sounds, ends)}
    return ends


def _initials(word: str) -> frozenset[str]:
    if not (sounds := sounds_of(word).translate(_LONG)).startswith(_NAME_SOUNDS):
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
