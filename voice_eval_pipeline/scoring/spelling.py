"""One spelling for each word, whichever of several encodings or look-alike letters it was typed with."""

import re
import unicodedata

from voice_eval_pipeline.scoring.memo import Memo

CURRENCY_SIGNS = "$¢£¥₹€৳"
CHILLUS = {"ൺ": "ണ്", "ൻ": "ന്", "ർ": "ര്", "ൽ": "ല്", "ൾ": "ള്", "ൿ": "ക്", "ൔ": "മ്", "ൕ": "യ്", "ൖ": "ഴ്"}
_WITHOUT_CHILLUS = str.maketrans(CHILLUS)

_NUKTAS = "\u093c\u09bc\u0a3c\u0abc\u0b3c\u0c3c\u0cbc"
_TATWEEL = "\u0640"
_VARIATION_SELECTORS = "".join(map(chr, range(0xFE00, 0xFE10)))

_LETTERS = {
    **dict.fromkeys(_NUKTAS + _TATWEEL + _VARIATION_SELECTORS, ""),
    # Letters with the nukta built in.
    **{"\u0929": "न", "\u0931": "र", "\u0934": "ळ"},
    # Chandrabindu, and the Gurmukhi tippi, to each script's anusvara.
    **{chr(block + 1): chr(block + 2) for block in (0x900, 0x980, 0xA00, 0xA80, 0xB00, 0xC00, 0xC80, 0xD00)},
    "\u0a70": "\u0a02",
    # Khanda ta, the Assamese ra, the Malayalam dot reph and two-part au, the Meetei final i.
    **{"ৎ": "ত্", "ৰ": "র", "ൎ": "ര്", "\u0d4c": "\u0d57", "ꯢ": "ꯏ"},
    # What an Arabic keyboard gives for the Urdu yeh, kaf and heh.
    **{"\u064a": "\u06cc", "\u0649": "\u06cc", "\u0643": "\u06a9"},
    **{"\u0647": "\u06c1", "\u0629": "\u06c3", "\u06c0": "\u06c2"},
}

# Punctuation shrinks to the few marks that `tokenize` tells apart: "(" may stand before a minus sign,
# "'" and "-" do not end a number, ":" and "+" are part of times and phone numbers, and ";" is all the rest.
_MARKS = {
    **{mark: mark for mark in ".,/%?':+" + CURRENCY_SIGNS},
    **{"\u066b": ".", "\u066c": ",", "،": ",", "⁄": "/", "٪": "%", "؟": "?", "꫱": "?", "૱": "₹", "௹": "₹"},
    **{"−": " -", "’": "'", "ʼ": "'", "=": "(", '"': "(", "<": "(", ">": "("},
}
_MARK_BY_CATEGORY = {"Cf": "", "Cc": " ", "Pd": "-", "Ps": "(", "Pi": "("}

# Sequences that look the same as another on the page.
_LOOKALIKES = {
    **{"अा": "आ", "अो": "ओ", "अौ": "औ", "आे": "ओ", "आै": "औ", "एे": "ऐ", "अॅ": "ॲ", "अॉ": "ऑ"},
    **{"ाे": "ो", "ाै": "ौ", "ॅं": "ं", "ॉं": "ां", "ाॅ": "ॉ", "आॅ": "ऑ"},
    # The two halves of a vowel sign, typed in the wrong order.
    **{"\u0d3e\u0d46": "ൊ", "\u0d3e\u0d47": "ോ", "\u0d57\u0d46": "\u0d57", "\u0d46\u0d46": "ൈ"},
    **{"\u0bbe\u0bc6": "ொ", "\u0bbe\u0bc7": "ோ", "\u09be\u09c7": "ো", "\u0b3e\u0b47": "ୋ"},
    **{"\u0947\u093e": "ो", "\u0948\u093e": "ौ"},
    **{"অা": "আ", "અા": "આ", "ଅା": "ଆ", "ஶ்ரீ": "ஸ்ரீ", "ൻ്": "ന്"},
    **{"ਅਾ": "ਆ", "ੲਿ": "ਇ", "ੲੀ": "ਈ", "ੲੇ": "ਏ", "ੳੁ": "ਉ", "ੳੂ": "ਊ"},
    **{"\u06cc\u0654": "\u0626", "ᱸᱹ": "ᱺ", "ᱹᱸ": "ᱺ"},
}
_LOOKALIKE = re.compile("|".join(_LOOKALIKES))

_JOINED_CHILLUS = {f"{spelt_out}\u200d": chillu for chillu, spelt_out in CHILLUS.items()}
_JOINED_CHILLU = re.compile("|".join(_JOINED_CHILLUS))
# At the end of a word the chillu carries meaning: അവൻ is "he" and അവന് is "to him".
_INNER_CHILLU = re.compile(f"[{''.join(CHILLUS)}](?=[അ-ഺൺ-ൿ])")

# A nasal before a stop of its own class may be written as anusvara (हिन्दी, हिंदी). The blocks share a layout.
_CLASS_NASAL = re.compile(
    "|".join(
        f"{chr(block + nasal)}{chr(block + 0x4D)}(?=[{chr(block + first_stop)}-{chr(block + nasal - 1)}])"
        for block in (0x900, 0xA80, 0xC00, 0xC80)
        for first_stop, nasal in ((0x15, 0x19), (0x1A, 0x1E), (0x1F, 0x23), (0x24, 0x28), (0x2A, 0x2E))
    )
)
# After a vowel, the y of गये and नयी is not heard, and is as often left out.
_SILENT_GLIDES = {"ये": "ए", "यी": "ई", "यि": "इ"}
_SILENT_GLIDE = re.compile(f"(?<=[अ-हा-ौ])(?:{'|'.join(_SILENT_GLIDES)})")
_OPTIONAL_ARABIC_MARKS = re.compile("[\u064b-\u0652\u0658\u0670]")


def _fold_character(character: str) -> str:
    category = unicodedata.category(character)
    if (known := _LETTERS.get(character, _MARKS.get(character))) is not None:
        return known
    if category == "Nd":
        return str(unicodedata.decimal(character))
    if (expanded := unicodedata.normalize("NFKC", character)) != character:
        folded = "".join(map(_fold_character, expanded))
        # Or 1½ would read 11/2, and 10² would read 102.
        return f" {folded} " if category == "No" else folded
    return _MARK_BY_CATEGORY.get(category, ";" if category[0] in "PS" else character)


_CHARACTERS = Memo[int, str](lambda code_point: _fold_character(chr(code_point)))


def fold_spelling(text: str, language: str) -> str:
    """Lower case, ASCII digits, one form of each letter, and punctuation reduced to `_MARKS`."""
    if text.isascii():
        return text.lower().translate(_CHARACTERS)
    if "\u200d" in text:
        text = _JOINED_CHILLU.sub(lambda found: _JOINED_CHILLUS[found[0]], text)
    # One change can expose another, as when a joiner stood between two signs that compose.
    while (folded := _fold_once(text, language)) != text:
        text = folded
    return text


def _fold_once(text: str, language: str) -> str:
    text = unicodedata.normalize("NFKC", text.translate(_CHARACTERS).casefold())
    # Urdu and Sindhi normally leave short vowels unwritten; Kashmiri spelling requires them.
    if language != "ks-IN":
        text = _OPTIONAL_ARABIC_MARKS.sub("", text)
    text = _LOOKALIKE.sub(lambda found: _LOOKALIKES[found[0]], text)
    text = _SILENT_GLIDE.sub(lambda found: _SILENT_GLIDES[found[0]], text)
    text = _INNER_CHILLU.sub(lambda found: CHILLUS[found[0]], text)
    return _CLASS_NASAL.sub(lambda found: chr(ord(found[0][0]) & ~0x7F | 2), text)


def folded_words(words: str) -> frozenset[str]:
    """A list of words from the source code, spelt as tokens are."""
    return frozenset(fold_spelling(words, "").split())


def spell_out_chillus(text: str) -> str:
    """Writes each Malayalam chillu as its consonant and a virama, as it is once an ending is attached."""
    return text.translate(_WITHOUT_CHILLUS)
