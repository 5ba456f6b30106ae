"""The case endings that nine languages attach to a noun, and what they do to its last letter.

Endings are listed, because any letters at all would find राम in रामायण.
"""

import re
from dataclasses import dataclass
from functools import cache, lru_cache

from voice_eval_pipeline.languages import UNKNOWN
from voice_eval_pipeline.scoring.scripts import LATIN, OWN_SCRIPTS, script_of
from voice_eval_pipeline.scoring.spelling import fold_spelling, spell_out_chillus


@dataclass(frozen=True, slots=True)
class _Declension:
    """A noun takes up to two links (glide, plural, oblique), then one or two cases, then a particle."""

    cases: str
    links: str = ""
    particles: str = ""
    # `last letters>what replaces them` before an ending.
    stem_changes: str = ""
    # The same, where the change is itself the ending.
    fused_cases: str = ""
    # Cases so distinctive that anything may follow, as a verb often does: ಮೈಸೂರಿನಲ್ಲಿದ್ದೇನೆ.
    open_cases: str = ""


_DECLENSIONS = {
    "as-IN": _Declension(
        cases="ৰ ক ত লৈ ে ই েৰে ৰে পৰা লৈকে টো টা টি খন জন বোৰ",
        links="য়",
        particles="ও ো ই েই হে",
    ),
    "bn-IN": _Declension(
        cases="র ের এর কে তে েতে ে এ য় রা েরা দের টা টি গুলো গুলি থেকে",
        links="য়",
        particles="ও ই",
    ),
    "gu-IN": _Declension(
        cases="ને નો ની નું ના નાં માં થી એ ે પર વાળા વાળી વાળો વાળું",
        links="ઓ ો",
        particles="જ ય",
        stem_changes="ો>ા ું>ા",
    ),
    "kn-IN": _Declension(
        cases="ಗೆ ಿಗೆ ಕ್ಕೆ ಲ್ಲಿ ನ್ನು ನ್ನ ಿಂದ ಇಂದ ದ ಯ ನ ಿನ ರ ಳ ಗಳು ಗಳ ಗಾಗಿ ಿಗಾಗಿ ಕ್ಕಾಗಿ ೊಂದಿಗೆ ವರೆಗೆ ಗಿಂತ ಿಗಿಂತ "
        "ಕ್ಕಿಂತ ಲ್ಲೇ ಲ್ಲೂ ಗೂ ಿಗೂ ಕ್ಕೂ ವು ಯು ನು",
        links="ಯ ವ ದ ನ ಿನ ರ ಳ ಗಳ",
        particles="ಯೇ ಯೂ ೇ ೂ",
        stem_changes="ು> ್>",
        open_cases="ಲ್ಲಿ",
    ),
    "ml-IN": _Declension(
        cases="ിൽ ിലെ ിലേക്ക് ിലേയ്ക്ക് ിലും ിലാണ് ിലൂടെ ിലുള്ള േക്ക് േയ്ക്ക് ക്ക് ക്കും ിന് ിനും ിനെ ിനോട് ിന്റെ "
        "ന്റെ റെ ുടെ െ ോട് ാൽ ിനാൽ ന് നെ നോട് ത്ത് ത്തെ ും ാണ് നിന്ന് കൾ",
        links="യ വ യ് കള മാര ത്ത",
        stem_changes="്> ു> ം>ത്ത ം>ത്ത് ട്>ട്ട ട്>ട്ട് റ്>റ്റ",
        fused_cases="ം>ത്ത് ട്>ട്ട്",
        open_cases="ിലേക്ക ിലേയ്ക്ക ിലായിര ിൽനിന്ന േക്കുള്ള ിന്റേ യുടേ",
    ),
    "mr-IN": _Declension(
        cases="ला ना स ने नी शी त हून ून तून चा ची चे चं च्या तील तला तली तले तल्या मध्ये मधे मधून मधील वर वरून "
        "कडे कडून साठी पासून पर्यंत जवळ मुळे सोबत बद्दल",
        links="ा ां ं े",
        particles="च ही",
        stem_changes="े>्या ा>्या ा>े ूर>ुरा",
    ),
    "od-IN": _Declension(
        cases="ର ରେ ରୁ କୁ ଠାରୁ ଠାରେ ଠୁ ଙ୍କ ଙ୍କୁ ଙ୍କର ଟି ଟା ମାନେ ପାଇଁ",
        links="ମାନ ଗୁଡ଼ିକ",
    ),
    "ta-IN": _Declension(
        cases="க்கு ுக்கு கு ிற்கு க்காக ுக்காக ிற்காக க்கும் ுக்கும் ிற்கும் ில் ல் ல ுல ிலே ிலும் ிலிருந்து "
        "லிருந்து லேருந்து ிலுள்ள ை ின் ினை ுடைய ுடன் ோடு ோட ால் ிடம் ிடமிருந்து கிட்ட ும் கள்",
        links="ய வ கள",
        # A hard consonant that begins the next word is doubled at the end of this one.
        particles="தான் க் ச் த் ப்",
        stem_changes="்> ு> ம்>த்த டு>ட்ட று>ற்ற ன்>ன்ன ல்>ல்ல ண்>ண்ண",
        open_cases="ிலிருந்த ிலிருக்க ிலேயே ினுடைய க்குள் ுக்குள் ிற்குள்",
    ),
    "te-IN": _Declension(
        cases="కు కి కే కీ దాకా ను ని లో లోని లోకి తో నుండి నుంచి పై కోసం వరకు యొక్క చే లు ల గారు",
        links="ల గారి ు",
        particles="నే నూ కూడా",
        stem_changes="ం>ాని ు>ి డు>డి డు>ని",
    ),
}
# The commonest cases as they are romanised: Chennaila, Maduraikku. After a short noun they make other names.
_ROMANISED_CASE = re.compile("[uiy]?(?:la|le|il|lo|k?k[uie]|ge|n?alli|oda|nundi|nunchi|lerundhu|madhe)")
_SHORTEST_ROMANISED_NOUN = 5


def is_declined(noun: str, word: str, language: str) -> bool:
    """Whether `word` is `noun` with a case ending. Both are folded, with chillus spelt out."""
    if word.isascii():
        is_long = len(noun) >= _SHORTEST_ROMANISED_NOUN and word.startswith(noun)
        return is_long and language in _DECLENSIONS and bool(_ROMANISED_CASE.fullmatch(word, len(noun)))
    # The last letter's script, since the noun may begin in Latin.
    for code in _attaching_languages(script_of(word[::-1]), language):
        declension, ending = _DECLENSIONS[code], _ending(code)
        if word in _changed(noun, declension.fused_cases):
            return True
        stems = [noun, *_changed(noun, declension.stem_changes)]
        if any(stem and word.startswith(stem) and ending.fullmatch(word, len(stem)) for stem in stems):
            return True
    return False


@lru_cache(maxsize=65_536)
def nouns_in(word: str, language: str) -> frozenset[str]:
    """Every noun of which the folded `word` could be a declined form."""
    word, nouns = spell_out_chillus(word), set()
    for code in _attaching_languages(script_of(word[::-1]), language):
        changes = [change.split(">") for change in (">", *_DECLENSIONS[code].stem_changes.split())]
        for stem in (word[:cut] for cut in range(2, len(word)) if _ending(code).fullmatch(word, cut)):
            nouns |= {stem.removesuffix(new) + old for old, new in changes if stem.endswith(new)}
    return frozenset(nouns)


def attaches_endings(word: str, language: str) -> bool:
    """Whether the word is in a language that attaches its case endings."""
    return bool(_attaching_languages(script_of(word[::-1]), language))


def _attaching_languages(script: str | None, language: str) -> list[str]:
    # An English case may be answered in Tamil.
    if language != UNKNOWN and (script in OWN_SCRIPTS[language] or script in (None, LATIN)):
        return [language] if language in _DECLENSIONS else []
    # Devanagari is more often Hindi, which attaches nothing, than Marathi.
    return [code for code in _DECLENSIONS if script in OWN_SCRIPTS[code] and code != "mr-IN"]


def _changed(noun: str, changes: str) -> list[str]:
    pairs = (change.split(">") for change in changes.split())
    return [noun.removesuffix(old) + new for old, new in pairs if noun.endswith(old)]


@cache
def _ending(language: str) -> re.Pattern[str]:
    declension = _DECLENSIONS[language]
    links, cases, particles, open_cases = (
        # An empty list matches nothing.
        "|".join(spell_out_chillus(fold_spelling(form, language)) for form in forms.split()) or "(?!)"
        for forms in (declension.links, declension.cases, declension.particles, declension.open_cases)
    )
    return re.compile(f"(?:{links}){{0,2}}(?:(?:{cases}){{1,2}}(?:{particles})?|(?:{open_cases}).*)")
