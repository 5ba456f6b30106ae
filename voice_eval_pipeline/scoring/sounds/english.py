"""The ways in which an English word may be written in an Indian script, in the sounds of `brahmic`.

`cmudict.txt.gz` is the CMU Pronouncing Dictionary (see `cmudict.LICENSE`), cut to its words of plain letters
and sorted. It is American, and Indian English follows the spelling more closely, so a vowel may also take
the sound of the letters that spell it.
"""

import gzip
import re
from bisect import bisect_left
from collections.abc import Iterator
from functools import cache, lru_cache
from importlib.resources import files
from itertools import product

from voice_eval_pipeline.scoring.sounds.brahmic import Script

# For each sound of a word in turn, the ways to write it.
Steps = tuple[tuple[str, ...], ...]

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
_DRAVIDIAN = (Script.TAMIL, Script.TELUGU, Script.KANNADA, Script.MALAYALAM)
_EASTERN = (Script.BENGALI, Script.ODIA)
_SHORTEST_HALF = 3


@lru_cache(maxsize=1 << 14)
def ways_to_write(word: str, script: Script) -> tuple[Steps, ...]:
    """One for each pronunciation. A word that the dictionary lacks may be two that it has: cashback."""
    return tuple(tuple(_steps(word, phones, script)) for phones in _pronunciations(word) or _compounds(word))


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
            if not _is_vowel(after) and (index or not after or script in (Script.GURMUKHI, *_EASTERN)):
                ways += [f"{way}ə" for way in ways if not (script in _DRAVIDIAN and not after)]
            if not _is_vowel(after) and script in _DRAVIDIAN:
                added = "u" if not after else "iu" if script is Script.TAMIL else ""
                ways += [way + vowel for way in ways for vowel in added]
        yield tuple(dict.fromkeys(spelt for way in ways for spelt in _in_script(way, script)))


def _consonant(phone: str, before: str, after: str, script: Script) -> list[str]:
    ways = _CONSONANTS[phone].split()
    if phone == "M" and (after in ("P", "B", "F") or (not after and script in _DRAVIDIAN)):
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
    elif phone == "W" and script in _EASTERN:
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
        ways += [f"{way}r" for way in weak] if stress == "0" else []
        ways += [] if _is_vowel(after) else [way + ("u" if script in _DRAVIDIAN else "ə") for way in ways]
    elif name == "UW":
        ways += ["u"] if stress != "1" or not after or _is_vowel(after) or "u" in letters else []
        ways += [f"y{way}" for way in ways] if before in ("T", "D", "N", "SH") and "o" not in letters else []
    elif name in ("AH", "IH") and stress != "1":
        ways = [*ways, *weak] if name == "IH" or after else ["A", *weak]
        # The vowel of a last syllable such as -ble or -tion is hardly there.
        ways += ["", "u", "i"] if name == "AH" and after == "L" and script in _DRAVIDIAN else []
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
    if script in _DRAVIDIAN:
        ways = [way for way in ways if "E" not in way] + (["yA"] if name == "AE" else [])
        ways += ["E"] if name == "EY" and letters == "ai" else []
    if name == "AY" and script in (*_DRAVIDIAN, Script.GURMUKHI):
        ways += ["E", "Ayi", "əy"]
    if name in ("EY", "OY") and script in _DRAVIDIAN:
        ways += ["eyi", "ey"] if name == "EY" else ["Ayi", "oyi"]
    if name == "AW" and script in _DRAVIDIAN:
        ways += ["əvu", "əv", "Avu"]
    if name in ("AA", "AO", "OW") and script in _EASTERN:
        ways.append("ə")
    if name in ("AH", "ER") and script in _EASTERN:
        ways.append("A" if name == "AH" else "Ar")
    # A glide is written between two vowels, and in the south before a first one.
    if _is_vowel(before) or (not before and script in _DRAVIDIAN and name in ("EH", "EY", "AE")):
        glides = "vy" if before[:2] in ("UW", "OW", "AW") else "y"
        ways += [glide + way for way in ways for glide in glides]
    return ways


def _in_script(way: str, script: Script) -> Iterator[str]:
    """Without the distinctions that the script does not make."""
    yield way
    if script is Script.TAMIL:
        yield way.translate(_UNVOICED)
        yield way.replace("s", "c")
    elif script in (*_EASTERN, Script.GUJARATI):
        yield from (way.translate(_SHORT), way.replace("i", "I"))
        if script in _EASTERN:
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
    lines, start = _dictionary(), f"{word} ".encode()

    def line_after(offset: int) -> bytes:
        begins = lines.find(b"\n", offset) + 1
        return lines[begins : begins + len(start)]

    # Searched where it lies: splitting it into lines would take longer than a run's every look-up.
    offset = lines.find(b"\n", bisect_left(range(len(lines) - 2), start, key=line_after)) + 1
    found = []
    while lines.startswith(start, offset):
        end = lines.index(b"\n", offset)
        found.append(lines[offset + len(start) : end].decode().split())
        offset = end + 1
    return [*found, _ADDED[word].split()] if word in _ADDED else found


@cache
def _dictionary() -> bytes:
    packed = files("voice_eval_pipeline.scoring.sounds").joinpath("cmudict.txt.gz").read_bytes()
    return b"\n" + gzip.decompress(packed) + b"~"
