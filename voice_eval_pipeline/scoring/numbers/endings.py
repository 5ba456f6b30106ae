"""Numbers with an ending: ordinals such as इक्कीसवाँ and 21st, and cases such as ஐந்நூறுக்கு and 500க்கு."""

import re
from collections.abc import Iterator, Sequence
from decimal import Decimal
from functools import cache
from itertools import islice, pairwise
from typing import NamedTuple

from voice_eval_pipeline.scoring.case_endings import is_declined
from voice_eval_pipeline.scoring.memo import per_language
from voice_eval_pipeline.scoring.numbers.grammar import Part, Parts, Role, value_of
from voice_eval_pipeline.scoring.numbers.reader import ENGLISH_ORDINALS, Reading, in_english, source_parts
from voice_eval_pipeline.scoring.numbers.vocabulary import (
    could_begin_a_number,
    number_languages,
    parse_entries,
    word_parts,
)
from voice_eval_pipeline.scoring.scripts import script_of
from voice_eval_pipeline.scoring.spelling import fold_spelling, folded_words, spell_out_chillus
from voice_eval_pipeline.scoring.tokens import HYPHEN, Word


class _Ordinals(NamedTuple):
    # Added to a number's word or to its digits.
    suffixes: str
    irregular: str = ""
    # The ends of irregular words, which are added only to digits: 1ला, 2nd.
    after_digits: str = ""


_HINDI = _Ordinals(
    "वाँ वां वीं वें वी वा वे",
    "1:पहला/पहली/पहले/प्रथम 2:दूसरा/दूसरी/दूसरे/द्वितीय 3:तीसरा/तीसरी/तीसरे/तृतीय 4:चौथा/चौथी/चौथे "
    "6:छठा/छठी/छठे/छठवाँ/छठवीं/छठवें 9:नवाँ/नवीं/नवें",
    "ला ली ले रा री रे था थी थे ठा ठी ठे",
)
_BENGALI = _Ordinals(
    "তম ই শে",
    "1:প্রথম/পয়লা 2:দ্বিতীয়/দোসরা 3:তৃতীয়/তেসরা 4:চতুর্থ/চৌঠা 5:পঞ্চম 6:ষষ্ঠ 7:সপ্তম 8:অষ্টম 9:নবম 10:দশম",
    "ম য় র্থ ষ্ঠ লা রা ঠা",
)
_ORDINALS = {
    "en-IN": _Ordinals(
        "th",
        " ".join(f"{value}:{word}" for value, word in enumerate(ENGLISH_ORDINALS.split()[:19], start=1)),
        "st nd rd",
    ),
    **dict.fromkeys(("hi-IN", "mai-IN"), _HINDI),
    **dict.fromkeys(("bn-IN", "as-IN"), _BENGALI),
    "mr-IN": _Ordinals(
        "ावा ावी ावे ाव्या वा वी वे व्या",
        "1:पहिला/पहिली/पहिले/पहिल्या 2:दुसरा/दुसरी/दुसरे/दुसऱ्या 3:तिसरा/तिसरी/तिसरे/तिसऱ्या "
        "4:चौथा/चौथी/चौथे/चौथ्या 9:नववा/नववी/नववे/नवव्या 20:विसावा/विसावी/विसावे/विसाव्या",
        "ला ली ले ल्या रा री रे ऱ्या था थी थे थ्या",
    ),
    "ne-IN": _Ordinals("ौं औं", "1:पहिलो 2:दोस्रो 3:तेस्रो 4:चौथो 6:छैटौं 9:नवौं"),
    "gu-IN": _Ordinals(
        "મો મી મું મા મે",
        "1:પહેલો/પહેલી/પહેલું 2:બીજો/બીજી/બીજું 3:ત્રીજો/ત્રીજી/ત્રીજું 4:ચોથો/ચોથી/ચોથું 6:છઠ્ઠો/છઠ્ઠી/છઠ્ઠું",
        "લો લી લું જો જી જું થો થી થું ઠો ઠી ઠું",
    ),
    "pa-IN": _Ordinals(
        "ਵਾਂ ਵੀਂ ਵੇਂ",
        "1:ਪਹਿਲਾ/ਪਹਿਲੀ/ਪਹਿਲੇ 2:ਦੂਜਾ/ਦੂਜੀ/ਦੂਜੇ 3:ਤੀਜਾ/ਤੀਜੀ/ਤੀਜੇ 4:ਚੌਥਾ/ਚੌਥੀ/ਚੌਥੇ",
        "ਲਾ ਲੀ ਲੇ ਜਾ ਜੀ ਜੇ ਥਾ ਥੀ ਥੇ",
    ),
    "od-IN": _Ordinals(
        "ତମ", "1:ପ୍ରଥମ/ପହିଲା 2:ଦ୍ୱିତୀୟ 3:ତୃତୀୟ 4:ଚତୁର୍ଥ 5:ପଞ୍ଚମ 6:ଷଷ୍ଠ 7:ସପ୍ତମ 8:ଅଷ୍ଟମ 9:ନବମ 10:ଦଶମ", "ମ ୟ ର୍ଥ ଷ୍ଠ"
    ),
    "ur-IN": _Ordinals(
        "واں ویں", "1:پہلا/پہلی/پہلے/یکم 2:دوسرا/دوسری/دوسرے 3:تیسرا/تیسری/تیسرے 4:چوتھا/چوتھی/چوتھے"
    ),
    "ta-IN": _Ordinals("ாவது ாம்", "1:முதல்/முதலாவது/முதலாம்", "ஆவது ஆம் வது ம்"),
    "te-IN": _Ordinals("య్యవ య్యో వ ో", "1:మొదటి 20:ఇరవయ్యవ/ఇరవయ్యో 30:ముప్పయ్యవ/ముప్పయ్యో"),
    "kn-IN": _Ordinals("ನೆಯ ನೇ ನೆ", "1:ಮೊದಲ/ಮೊದಲನೇ/ಮೊದಲನೆಯ"),
    "ml-IN": _Ordinals("ാമത്തെ ാമത് ാം", after_digits="ആമത്തെ ആമത് ആം ം"),
}
# Ordinals in these scripts agree with their noun, and दसवाँ for दसवीं is an error.
_GENDERS = {"ा": "m", "ी": "f", "े": "p", "ો": "m", "ી": "f", "ਾ": "m", "ੀ": "f", "ੇ": "p"}
_ANY_GENDER = ("", "m", "f", "p")
# Bengali and Assamese count with a classifier, which is often left out after digits.
_CLASSIFIERS = folded_words("টা টি টো")
# What a number's word loses before an ending.
_LOST_ENDS = ("", "ு", "்", "ు", "ి", "ು", "്", "ം")
_OBLIQUE_STEMS = {"த்த": "ம்", "ற்ற": "று", "ത്ത": "ം", "റ്റ": "റ്", "ie": "y"}
_DIGITS_AND_ENDING = re.compile(r"(0|[1-9]\d{0,11}(?:\.\d{1,6})?)(\D+)")
# The vowel or glide that joins an ending to a word, which digits go without.
_LINK = re.compile("^[ிுஇஉയിുഇಿುಇుిাे]")
_MAX_WORDS_BEFORE = 2


class Ended(NamedTuple):
    """The last word of a number, and its ending."""

    parts: Parts
    # "ordinal", "decade" or "case".
    kind: str
    # Each form that the ending may stand for: a gender, or a case.
    forms: tuple[str, ...]
    is_written: bool


class EndedNumber(NamedTuple):
    start: int
    end: int
    value: Decimal
    last: Ended


def ended_numbers(words: Sequence[Word], language: str) -> Iterator[EndedNumber]:
    """Only the last word has the ending, so "twenty first" gives both 1 and 21."""
    for index, word in enumerate(words):
        for last in _ENDED[language](word.text):
            parts = last.parts
            for start in range(index, max(index - _MAX_WORDS_BEFORE, 0) - 1, -1):
                if start < index:
                    if last.is_written or words[start + 1].mark not in ("", HYPHEN):
                        break
                    parts = source_parts(words[start], language) + parts
                if (value := value_of(parts)) is not None:
                    yield EndedNumber(start, index + 1, value, last)


def ending_readings(words: Sequence[Word], numbers: Sequence[EndedNumber]) -> Iterator[Reading]:
    for start, end, value, last in numbers:
        yield from (Reading(start, end, (last.kind, value, form), last.is_written) for form in last.forms)
        if last.kind == "case" and last.forms[0] in _CLASSIFIERS:
            yield Reading(start, end, ("digits", f"{value:f}"), is_sure=False)
        if last.kind == "decade" and start and (century := words[start - 1]).is_spoken and value < 100:
            yield Reading(start - 1, end, ("decade", Decimal(century.text) * 100 + value, ""), is_sure=False)
    # 15-ஆம் and "500 க்கு" are written apart as often as not.
    for start, (number, ending) in enumerate(pairwise(words)):
        if number.text.isdecimal() and not number.is_spoken and not ending.text.isascii():
            for last in _ENDED[""](number.text + ending.text):
                for form in last.forms:
                    yield Reading(start, start + 2, (last.kind, last.parts[0].value, form), is_sure=True)


def _ended(token: str, language: str) -> tuple[Ended, ...]:
    if found := _DIGITS_AND_ENDING.fullmatch(token):
        return (_written(Decimal(found[1]), found[2]),)
    token = in_english(token) or token
    codes = [code for code in number_languages(script_of(token), language) if code in _ORDINALS]
    if not codes or word_parts(token, language):
        return ()
    for code in codes:
        if parts := _ordinal_parts(token, code):
            return (Ended(parts, "ordinal", (_gender(token),), is_written=False),)
    if token.isascii():
        parts = _stem_parts(token[:-1], language) if token.endswith("s") else ()
        return (Ended(parts, "decade", ("",), is_written=False),) if parts else ()
    return tuple(islice(_declined(token, language), 1)) if could_begin_a_number(token, language) else ()


def _written(value: Decimal, ending: str) -> Ended:
    parts = (Part(Role.DIGITS, value),)
    if ending in _written_suffixes():
        return Ended(
            parts, "ordinal", _ANY_GENDER if ending.isascii() else (_gender(ending),), is_written=True
        )
    if ending == "s":
        return Ended(parts, "decade", ("",), is_written=True)
    return Ended(parts, "case", (_case(ending),), is_written=True)


def _ordinal_parts(token: str, language: str) -> Parts:
    irregular, suffixes = _spoken_ordinals(language)
    if token in irregular:
        return (Part(Role.COUNT, irregular[token]),)
    stems = (token.removesuffix(suffix) for suffix in suffixes if token.endswith(suffix))
    return next(filter(None, (_stem_parts(stem, language) for stem in stems)), ())


def _declined(token: str, language: str) -> Iterator[Ended]:
    word = spell_out_chillus(token)
    for cut in range(min(len(word), 40) - 1, 1, -1):
        for number in _unended(word[:cut]):
            if (parts := word_parts(number, language)) and is_declined(number, word, language):
                yield Ended(parts, "case", (_case(word[cut:]),), is_written=False)


def _stem_parts(stem: str, language: str) -> Parts:
    return next(filter(None, (word_parts(number, language) for number in _unended(stem))), ())


def _unended(stem: str) -> Iterator[str]:
    """What the word may have been before an ending was added."""
    yield from (stem + end for end in _LOST_ENDS if not end or ord(end) >> 7 == ord(stem[-1:] or " ") >> 7)
    yield from (stem.removesuffix(old) + new for old, new in _OBLIQUE_STEMS.items() if stem.endswith(old))


def _gender(ending: str) -> str:
    return _GENDERS.get(ending.rstrip("ंਂં")[-1:], "")


def _case(ending: str) -> str:
    return _LINK.sub("", spell_out_chillus(ending)) or ending


@cache
def _spoken_ordinals(language: str) -> tuple[dict[str, Decimal], list[str]]:
    ordinals = _ORDINALS[language]
    irregular = {fold_spelling(word, language): value for word, value in parse_entries(ordinals.irregular)}
    return irregular, fold_spelling(ordinals.suffixes, language).split()


@cache
def _written_suffixes() -> frozenset[str]:
    return folded_words(" ".join(f"{each.suffixes} {each.after_digits}" for each in _ORDINALS.values()))


_ENDED = per_language(_ended)
