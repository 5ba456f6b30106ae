"""The languages that can be recognised, and the ways people name them."""

from dataclasses import dataclass
from difflib import get_close_matches

UNKNOWN = "unknown"


@dataclass(frozen=True, slots=True)
class Language:
    code: str
    name: str
    # Unicode script names, the usual one first.
    scripts: tuple[str, ...]
    has_voice: bool = False
    other_names: tuple[str, ...] = ()


LANGUAGES = {
    language.code: language
    for language in (
        Language("as-IN", "Assamese", ("Bengali",), other_names=("asm", "অসমীয়া")),
        Language("bn-IN", "Bengali", ("Bengali",), True, ("ben", "bangla", "বাংলা")),
        Language("brx-IN", "Bodo", ("Devanagari",)),
        Language("doi-IN", "Dogri", ("Devanagari",)),
        Language("en-IN", "English", ("Latin",), True, ("eng",)),
        Language("gu-IN", "Gujarati", ("Gujarati",), True, ("guj", "ગુજરાતી")),
        Language("hi-IN", "Hindi", ("Devanagari",), True, ("hin", "हिन्दी", "हिंदी")),
        Language("kn-IN", "Kannada", ("Kannada",), True, ("kan", "ಕನ್ನಡ")),
        Language("kok-IN", "Konkani", ("Devanagari",)),
        Language("ks-IN", "Kashmiri", ("Arabic", "Devanagari"), other_names=("kas",)),
        Language("mai-IN", "Maithili", ("Devanagari",)),
        Language("ml-IN", "Malayalam", ("Malayalam",), True, ("mal", "മലയാളം")),
        Language("mni-IN", "Manipuri", ("Meetei_Mayek", "Bengali"), other_names=("meitei",)),
        Language("mr-IN", "Marathi", ("Devanagari",), True, ("mar", "मराठी")),
        Language("ne-IN", "Nepali", ("Devanagari",), other_names=("nep",)),
        Language("od-IN", "Odia", ("Oriya",), True, ("or", "ori", "ory", "oriya", "ଓଡ଼ିଆ")),
        Language("pa-IN", "Punjabi", ("Gurmukhi",), True, ("pan", "panjabi", "ਪੰਜਾਬੀ")),
        Language("sa-IN", "Sanskrit", ("Devanagari",), other_names=("san",)),
        Language("sat-IN", "Santali", ("Ol_Chiki", "Devanagari")),
        Language("sd-IN", "Sindhi", ("Devanagari", "Arabic"), other_names=("snd",)),
        Language("ta-IN", "Tamil", ("Tamil",), True, ("tam", "தமிழ்")),
        Language("te-IN", "Telugu", ("Telugu",), True, ("tel", "తెలుగు")),
        Language("ur-IN", "Urdu", ("Arabic",), other_names=("urd", "اردو")),
    )
}

# A language mixed with English, which people write in its own script or in Latin letters.
_MIXED = {
    **{"hinglish": "hi-IN", "tanglish": "ta-IN", "tenglish": "te-IN", "kanglish": "kn-IN"},
    **{"manglish": "ml-IN", "banglish": "bn-IN", "benglish": "bn-IN"},
    **{f"{code.removesuffix('-IN')}-latn": code for code in LANGUAGES},
}
_CODE_BY_NAME = {UNKNOWN: UNKNOWN, "auto": UNKNOWN, **_MIXED} | {
    name.casefold(): language.code
    for language in LANGUAGES.values()
    for name in (language.code.removesuffix("-IN"), language.name, *language.other_names)
}


def resolve_language(typed: str) -> str:
    """The code for `hindi`, `hi`, `HI-in`, `hi_IN` and the like. Raises ValueError for anything else."""
    name = _plain_name(typed)
    if code := _CODE_BY_NAME.get(name):
        return code
    close = get_close_matches(name.partition("-")[0], _CODE_BY_NAME, n=1, cutoff=0.7)
    fix = f"did you mean {_CODE_BY_NAME[close[0]]}?" if close else "use a code such as hi-IN, or unknown"
    # A long value is a misplaced sentence, which may be a caller's words.
    shown = repr(typed) if len(typed.split()) == 1 and len(typed) <= 16 else "this"
    raise ValueError(f"{shown} is not a supported language; {fix}")


def names_either_script(typed: str) -> bool:
    """Whether a language was named as one that may also be written in Latin letters: hinglish, or hi-Latn."""
    return _plain_name(typed) in _MIXED


def _plain_name(typed: str) -> str:
    return typed.strip().casefold().replace("_", "-").removesuffix("-in")


def language_name(code: str) -> str:
    return LANGUAGES[code].name if code in LANGUAGES else code


def iso_code(code: str) -> str | None:
    """The ISO 639 code that providers other than Sarvam want; None asks them to detect the language."""
    if code == UNKNOWN:
        return None
    return "or" if code == "od-IN" else code.removesuffix("-IN")
