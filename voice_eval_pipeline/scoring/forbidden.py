"""Whether a reply says something that it must never say, in any form of the words.

A miss would pass a broken agent, so this finds more than an entity would: a plural, a tense, a spoken case
ending, or the word run into digits. It does not find a word inside an unrelated one.
"""

import re
from collections.abc import Iterator, Sequence
from functools import lru_cache

from voice_eval_pipeline.scoring.case_endings import attaches_endings, nouns_in
from voice_eval_pipeline.scoring.entities import holds
from voice_eval_pipeline.scoring.equivalents import DEFAULT_EQUIVALENTS, Equivalents
from voice_eval_pipeline.scoring.indic import Passage, read_passage
from voice_eval_pipeline.scoring.loanwords import initials, is_english, is_native, sounds_like
from voice_eval_pipeline.scoring.numbers.edges import lacks_its_end, low_end_of_a_range
from voice_eval_pipeline.scoring.respellings import initials_by_ear, is_respelling
from voice_eval_pipeline.scoring.romanised import ROMANISED_LANGUAGES, romanises
from voice_eval_pipeline.scoring.scripts import sounds_of
from voice_eval_pipeline.scoring.spelling import fold_spelling, folded_words, spell_out_chillus
from voice_eval_pipeline.scoring.variants import LOOSE_KEY, are_variants

# The letters of a word, but not those of "can't".
_LETTERS = re.compile(r"[A-Za-z]+(?:['’][Tt])?|[\u0600-\u0963\u0970-\u0dff\u200c\u200d]+")
# Where words that are run together part: yourOTP, OTPcode, and letters beside three digits or more.
_JOINT = re.compile(
    r"(?<=[a-z])(?=[A-Z]{2})|(?<=[A-Z]{3})(?=[a-z])|(?<=[A-Za-z])(?=\d{3})|(?<=\d{3})(?=[A-Za-z]{3})"
)

_INFLECTIONS = ("s", "ed", "ing")
# These make too many unrelated words from short ones: "off" and "offer".
_DERIVATIONS = tuple(sorted(folded_words("er ers ly able ment ments ful ness ish ulent en ened ening")))
_SHORTEST_DERIVED = 4
_IRREGULAR = {
    **{"pay": "paid", "say": "said", "sell": "sold", "buy": "bought", "lose": "lost", "send": "sent"},
    **{"tell": "told", "win": "won", "give": "gave given", "steal": "stole stolen", "lie": "lied lying"},
}
# Common words that look like a form of another, and are not.
_UNDERIVED = folded_words(
    "news customer customers corner number numbers shower master center tender hardly lately department "
    "apartment business evening"
)
_ONE_CLOSED_SYLLABLE = re.compile("[^aeiou]*[aeiou][^aeiouwxy]")
# The endings of Indian languages as they are romanised: passwordai, OTPlo, guaranteeyan.
_ROMANISED_ENDING = re.compile(
    "[uiyv]?(?:kal|gal|lu)?(?:a+h?|ai|e|[aoe]n|um|il|la|le|lo|n[iu]|k?k[aeiou]|oda|annu?|ge|ch[aie]|t[ai]|se|me)"
    "|i|[vw]aa?l(?:[aei]|on?)"
)
# The plurals and genders of the northern languages, as `ending>what the plain word has in its place`.
_NORTHERN_ENDINGS = (
    "ों> ें> ों>ा े>ा ी>ा ो>ा ियों>ी ियां>ी ियो>ी ओं> एं> ुओं>ू ज> ीड>ी स> ्स> ਾਂ> ਆਂ> ੇ>ਾ ਿਆਂ>ਾ وں> یں> اں> ز> ે>ો ો> ઓ>"
    " वाला> वाले> वाली> वालों>"
)
_SYLLABLE = re.compile("[əAiIuUeEoOæɔ]")
# Spoken endings are too many to list. So any may follow a long word, and one sound may follow a short one.
_SYLLABLES_BEFORE_ANY_ENDING = 3
_SPOKEN_ENDING = re.compile("[yv]?[əAe]|[ui]?[lkn][əAeu]")
_WEAK_A = re.compile("(?<=[aeiou][^aeiou])a(?=[^aeiou][aeiou][^aeiou])")
_LONGEST_WORD = 40


def mentions(
    spellings: Sequence[str], reply: str, language: str, equivalents: Equivalents = DEFAULT_EQUIVALENTS
) -> bool:
    """Whether the reply holds any of the spellings of a forbidden item, or an inflected form of one."""
    if holds(spellings, reply, language, equivalents, qualified=True):
        return True
    forms = [
        *spellings,
        *(form for term in equivalents.glossary if set(term) & {*spellings} for form in term),
    ]
    wanted = frozenset(word for form in forms for word in Passage(form, language).spellings)

    def uninflected(found: re.Match[str]) -> str:
        plain = _plain_form(fold_spelling(found[0], language), wanted, language)
        # The spaces part it from any digits that touch it.
        return f" {plain} " if plain else found[0]

    texts = {_LETTERS.sub(uninflected, text) for text in {reply, _JOINT.sub(" ", reply)}}
    if any(word[0].isdecimal() for form in forms for word in Passage(form, language).texts):
        texts.update(_low_ends(reply, language))
    texts |= {_with_initials(text, wanted) for text in texts}
    return any(holds(spellings, text, language, equivalents, qualified=True) for text in texts - {reply})


def _with_initials(text: str, wanted: frozenset[str]) -> str:
    """The text with each wanted word in place of its letters' names: OTP for "otipi" and "o tee pee"."""
    for word in sorted(wanted):
        if names := initials_by_ear(word):
            text = re.sub(
                rf"(?i)(?<![a-z]){names}(?:s|{_ROMANISED_ENDING.pattern})?(?![a-z])", f" {word} ", text
            )
    return text


def _low_ends(reply: str, language: str) -> Iterator[str]:
    """The amounts that the reply's ranges begin at: 50000 for "50-60k"."""
    words = read_passage(reply, language).words
    for at in range(len(words)):
        if lacks_its_end(words, at, language) and (low := low_end_of_a_range(words, at, language)):
            yield f"{low:f}"


@lru_cache(maxsize=1 << 14)
def _plain_form(word: str, wanted: frozenset[str], language: str) -> str:
    """The word without its ending, if it is then one of the wanted words in either script. Else empty."""
    if word in wanted:
        return word
    if len(word) > _LONGEST_WORD or is_native(word) or word in _UNDERIVED:
        return ""
    for each in sorted(wanted):
        forms = _english_family(each) if each.isascii() and each.isalpha() else frozenset()
        if word in forms:
            return each
        for stem in _stems(word, language):
            if _is_same_word(stem, each, language):
                return stem
        if word.isascii() and _is_respelt(word, each, language):
            return each
        # गारंटीड is "guaranteed".
        if not word.isascii() and any(sounds_like(form, word) for form in forms):
            return each
    return ""


def _is_respelt(word: str, wanted: str, language: str) -> bool:
    """Whether a Latin word, with or without an ending, is the wanted Latin word as someone else spells it."""
    if not (word and wanted.isascii() and wanted.isalpha()):
        return False
    # An ending of one letter makes too many other words: "polisi" is a policy.
    stems = {word, *(stem for stem in _stems(word, language) if len(stem) < len(word) - 1 or word[-1] == "s")}
    stems = {word} if is_english(word) else stems
    if is_english(wanted):
        return any(is_respelling(stem, wanted, with_an_ending=stem != word) for stem in stems)
    # A weak a is written or left out at will: "bewakoof" and "bevkoof".
    keys = {_WEAK_A.sub("", LOOSE_KEY[language](stem)) for stem in stems if not is_english(stem)}
    return _WEAK_A.sub("", LOOSE_KEY[language](wanted)) in keys


def _is_same_word(stem: str, wanted: str, language: str) -> bool:
    if stem.isascii() == wanted.isascii():
        key = LOOSE_KEY[language]
        stem, wanted = spell_out_chillus(stem), spell_out_chillus(wanted)
        return stem == wanted or (key(stem) == key(wanted) and are_variants(stem, wanted))
    latin, native = sorted((stem, wanted))
    # The last letters of initials may stand alone: ஓ டி பிய.
    return latin.endswith(tuple(initials(native))) or sounds_like(latin, native) or romanises(latin, native)


def _stems(word: str, language: str) -> Iterator[str]:
    """What the word may be without an ending."""
    if word.isascii():
        yield from _english_bases(word)
        if not is_english(word):
            yield word.removesuffix("s")
            cuts = range(3, len(word)) if language in ROMANISED_LANGUAGES else ()
            stems = (word[:cut] for cut in cuts if _ROMANISED_ENDING.fullmatch(word, cut))
            # Pinki is a name, and no PIN.
            yield from (stem for stem in stems if len(stem) >= _SHORTEST_DERIVED or not is_english(stem))
        return
    for ending, _, plain in (change.partition(">") for change in _NORTHERN_ENDINGS.split()):
        if word.endswith(ending) and len(stem := word.removesuffix(ending) + plain) > 2:
            yield stem
    if attaches_endings(word, language):
        # Spoken Tamil drops the ை of பணத்தை.
        yield from nouns_in(word, language) | nouns_in(f"{word}ை", language)
        yield from _before_a_spoken_ending(spell_out_chillus(word))


def _before_a_spoken_ending(word: str) -> Iterator[str]:
    sounds, block = sounds_of(word), ord(word[0]) & ~0x7F
    # The plain word may end in a virama or a short u, which the ending replaced.
    for stem in (
        word[:cut] + end
        for cut in range(2, len(word) + 1)
        for end in ("", chr(block + 0x4D), chr(block + 0x41))
    ):
        kept = sounds_of(stem).removesuffix("u")
        if kept and sounds.startswith(kept):
            is_long = len(_SYLLABLE.findall(kept)) >= _SYLLABLES_BEFORE_ANY_ENDING or len(kept) > 5
            if is_long or _SPOKEN_ENDING.fullmatch(sounds, len(kept)):
                yield stem


@lru_cache(maxsize=1 << 10)
def _english_family(word: str) -> frozenset[str]:
    """The word's forms, and those of a word that it is a form of: "guaranteed" gives "guarantees" too."""
    family = set()
    for base in (word, *_english_bases(word)):
        suffixes = _INFLECTIONS + (_DERIVATIONS if len(base) >= _SHORTEST_DERIVED else ())
        family |= {base, *_with_suffixes(base, suffixes), *_IRREGULAR.get(base, "").split()}
    return frozenset(family)


def _english_bases(word: str) -> list[str]:
    """The English words that this one may be a plural or a tense of."""
    cuts = () if word in _UNDERIVED else range(max(len(word) - 4, 3), len(word))
    return [
        base
        for base in (word[:cut] + end for cut in cuts for end in ("", "e", "y"))
        if len(base) >= _SHORTEST_DERIVED and word in _with_suffixes(base, _INFLECTIONS) and is_english(base)
    ]


def _with_suffixes(word: str, suffixes: Sequence[str]) -> set[str]:
    """By the rules of English spelling, so that "pin" gives "pinned" and not "pined"."""
    forms = set()
    for suffix in suffixes:
        stems = [word]
        if re.search("[^aeiou]y$", word) and suffix[0] != "i":
            stems = [word[:-1] + ("ie" if suffix == "s" else "i")]
        elif suffix == "s":
            stems = [f"{word}e" if word.endswith(("s", "x", "z", "ch", "sh")) else word]
        elif suffix[0] in "aeiu" and word.endswith("e"):
            # "Feed" and "seed" are not past tenses.
            stems = (
                [] if re.fullmatch(".e?e", word) else [word[:-1], word] if suffix[0] != "e" else [word[:-1]]
            )
        elif suffix[0] in "aeiu":
            stems = [word + word[-1]] + ([] if _ONE_CLOSED_SYLLABLE.fullmatch(word) else [word])
        forms |= {stem + suffix for stem in stems}
    return forms
