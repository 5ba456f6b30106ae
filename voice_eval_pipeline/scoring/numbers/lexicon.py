"""What a word means as part of a number. A language's words are loaded when its script is first met."""

from collections.abc import Iterator
from decimal import Decimal
from functools import cache

from voice_eval_pipeline.languages import UNKNOWN, iso_code
from voice_eval_pipeline.scoring.numbers.compounds import Lexicon, Parts
from voice_eval_pipeline.scoring.numbers.grammar import THOUSAND, Part, Role
from voice_eval_pipeline.scoring.numbers.vocabulary import VOCABULARIES
from voice_eval_pipeline.scoring.scripts import LATIN, OWN_SCRIPTS, script_of
from voice_eval_pipeline.scoring.spelling import fold_spelling

# Marathi's 13 is Hindi's "your".
_UNSAFE_WITHOUT_A_LANGUAGE = frozenset({"तेरा"})
# Their script is more often another language's, in which some of their numbers are ordinary words.
_ONLY_WHEN_NAMED = frozenset({"as-IN", "mai-IN", "ne-IN"})


def word_parts(word: str, language: str) -> Parts:
    """Empty for an ordinary word. English numbers are read in every language, as callers mix them in."""
    if language == UNKNOWN and word in _UNSAFE_WITHOUT_A_LANGUAGE:
        return ()
    for code in number_languages(script_of(word), language):
        if parts := _lexicon(code).parts(word):
            return parts
    return ()


def could_begin_a_number(word: str, language: str) -> bool:
    return any(_lexicon(code).could_begin(word) for code in number_languages(script_of(word), language))


@cache
def number_languages(script: str | None, language: str) -> list[str]:
    """The languages whose numbers a word in this script may be."""
    return [
        code
        for code in VOCABULARIES
        if script in OWN_SCRIPTS[code]
        and (language == code or script == LATIN or (language == UNKNOWN and code not in _ONLY_WHEN_NAMED))
    ]


@cache
def _lexicon(language: str) -> Lexicon:
    words: dict[str, Parts] = {}
    for word, parts in _entries(language):
        # The first meaning wins: the library gives Kannada's 82 again for 83.
        words.setdefault(fold_spelling(word, language), parts)
    if language in ("ml-IN", "kn-IN"):
        # The final half-u is written either way.
        endings = "്ു" if language == "ml-IN" else "್ು"
        for word, parts in list(words.items()):
            if word[-1] in endings:
                for ending in endings:
                    words.setdefault(word[:-1] + ending, parts)
    return Lexicon(words)


def _entries(language: str) -> Iterator[tuple[str, Parts]]:
    vocabulary = VOCABULARIES[language]
    counts = [*_library_counts(language), *parse_entries(vocabulary.counts)]
    for old, new in (respelling.split(">") for respelling in vocabulary.respellings.split()):
        counts += [(word.removesuffix(old) + new, value) for word, value in counts if word.endswith(old)]
    for word, value in counts:
        if value >= THOUSAND:
            yield word, (Part(Role.COUNT, value / THOUSAND), Part(Role.SCALE, Decimal(THOUSAND)))
        else:
            is_tens = vocabulary.units_follow_tens and value >= 20 and value % 10 == 0
            yield word, (Part(Role.TENS if is_tens else Role.COUNT, value),)
    for role, entries in (
        (Role.SCALE, vocabulary.scales),
        (Role.BOUND_COUNT, vocabulary.bound_counts),
        (Role.BOUND_SCALE, vocabulary.bound_scales),
        (Role.HUNDREDS, vocabulary.hundreds),
        (Role.OFFSET, vocabulary.offsets),
        (Role.FRACTION, vocabulary.fractions),
    ):
        yield from ((word, (Part(role, value),)) for word, value in parse_entries(entries))
    yield from ((word, (Part(Role.POINT),)) for word in vocabulary.point.split())
    yield from ((word, (Part(Role.MINUS),)) for word in vocabulary.minus.split())
    if language == "en-IN":
        for word, role in (("and", Role.AND), ("half", Role.HALF), ("oh", Role.OH), ("o", Role.OH)):
            yield word, (Part(role),)


def _library_counts(language: str) -> Iterator[tuple[str, Decimal]]:
    # Imported late: it loads all of its languages at once.
    from indic_numtowords import num2words

    for number in range(100):
        for spelling in num2words(number, lang=iso_code(language), variations=True):
            words = spelling.split()
            values = (number,) if len(words) == 1 else (number - number % 10, number % 10)
            yield from zip(words, map(Decimal, values), strict=True)


def parse_entries(entries: str) -> Iterator[tuple[str, Decimal]]:
    for entry in entries.split():
        value, _, words = entry.partition(":")
        yield from ((word, Decimal(value)) for word in words.split("/"))
