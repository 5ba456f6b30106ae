"""Dates: "the fifth of March", 5 मार्च 2026 and 05/03/2026."""

from collections.abc import Iterator, Sequence

from voice_eval_pipeline.scoring.numbers.digits import group_at
from voice_eval_pipeline.scoring.numbers.endings import EndedNumber
from voice_eval_pipeline.scoring.numbers.reading import Reading, whole_number, word_at
from voice_eval_pipeline.scoring.tokens import DOT, HYPHEN, Word, folded_words

_MONTHS = (
    "january jan जनवरी जानेवारी জানুয়ারি જાન્યુઆરી ਜਨਵਰੀ ଜାନୁଆରୀ ஜனவரி జనవరి ಜನವರಿ ജനുവരി جنوری",
    "february feb फ़रवरी फेब्रुवारी ফেব্রুয়ারি ફેબ્રુઆરી ਫਰਵਰੀ ଫେବୃଆରୀ பிப்ரவரி ఫిబ్రవరి ಫೆಬ್ರವರಿ ഫെബ്രുവരി فروری",
    "march mar मार्च মার্চ માર્ચ ਮਾਰਚ ମାର୍ଚ୍ଚ மார்ச் మార్చి ಮಾರ್ಚ್ മാർച്ച് مارچ",
    "april apr अप्रैल एप्रिल এপ্রিল એપ્રિલ ਅਪ੍ਰੈਲ ଏପ୍ରିଲ ஏப்ரல் ఏప్రిల్ ಏಪ್ರಿಲ್ ഏപ്രിൽ اپریل",
    "may मई मे মে મે ਮਈ ମଇ மே మే ಮೇ മേയ് മെയ് مئی",
    "june jun जून জুন જૂન ਜੂਨ ଜୁନ ஜூன் జూన్ ಜೂನ್ ജൂൺ جون",
    "july jul जुलाई जुलै জুলাই જુલાઈ ਜੁਲਾਈ ଜୁଲାଇ ஜூலை జూలై జులై ಜುಲೈ ജൂലൈ جولائی",
    "august aug अगस्त ऑगस्ट আগস্ট ઓગસ્ટ ઑગસ્ટ ਅਗਸਤ ଅଗଷ୍ଟ ஆகஸ்ட் ఆగస్టు ಆಗಸ್ಟ್ ഓഗസ്റ്റ് اگست",
    "september sep sept सितंबर सप्टेंबर সেপ্টেম্বর સપ્ટેમ્બર ਸਤੰਬਰ ସେପ୍ଟେମ୍ବର செப்டம்பர் సెప్టెంబర్ ಸೆಪ್ಟೆಂಬರ್ സെപ്റ്റംബർ ستمبر",
    "october oct अक्टूबर अक्तूबर ऑक्टोबर অক্টোবর ઓક્ટોબર ਅਕਤੂਬਰ ଅକ୍ଟୋବର அக்டோபர் అక్టోబర్ ಅಕ್ಟೋಬರ್ ഒക്ടോബർ اکتوبر",
    "november nov नवंबर नोव्हेंबर নভেম্বর નવેમ્બર ਨਵੰਬਰ ନଭେମ୍ବର நவம்பர் నవంబర్ ನವೆಂಬರ್ നവംബർ نومبر",
    "december dec दिसंबर डिसेंबर ডিসেম্বর ડિસેમ્બર ਦਸੰਬਰ ଡିସେମ୍ବର டிசம்பர் డిసెంబర్ ಡಿಸೆಂಬರ್ ഡിസംബർ دسمبر",
)
_MONTH_BY_WORD = {word: month for month, words in enumerate(_MONTHS, start=1) for word in folded_words(words)}
# Before one of these, "first" and 1 are the same day.
_DAY_OF_MONTH = folded_words(
    "तारीख तारिख तारखेला तारखेपर्यंत তারিখ তারিখে તારીખ તારીખે ਤਰੀਕ ਤਾਰੀਖ ତାରିଖ ତାରିଖରେ தேதி தேதிக்கு தேதியில் "
    "தேதிக்குள் తేదీ తేదీన తారీఖు ತಾರೀಖು ತಾರೀಖಿಗೆ തീയതി തിയതി تاریخ"
)
_LINKS = folded_words("of the की")
DATE_WORDS = _LINKS.union(_MONTH_BY_WORD)
_YEARS = range(1000, 2200)
# The days that start at each word, as where each ends and its number.
_Days = dict[int, list[tuple[int, int]]]


def date_readings(words: Sequence[Word], ended: Sequence[EndedNumber]) -> Iterator[Reading]:
    days: _Days = {}
    for start, word in enumerate(words):
        if (day := whole_number(word)) and day <= 31 and len(word.text) <= 2:
            days[start] = [(start + 1, day)]
        yield from _in_digits(words, start)
    for start, end, value, last in ended:
        if last.kind == "ordinal" and 1 <= value <= 31:
            days.setdefault(start, []).append((end, int(value)))
    for start, found in days.items():
        for end, day in found:
            if word_at(words, end).text in _DAY_OF_MONTH:
                yield Reading(start, end, ("day", day), is_sure=words[start].source[0][0].isdecimal())
            yield from _day_first(words, start, end, day)
    for start, word in enumerate(words):
        if month := _MONTH_BY_WORD.get(word.text):
            yield from _month_first(words, start, month, days)


def _day_first(words: Sequence[Word], start: int, end: int, day: int) -> Iterator[Reading]:
    end += word_at(words, end).text == "of"
    if month := _MONTH_BY_WORD.get(word_at(words, end).text):
        for after, year in [(end + 1, None), *_years(words, end + 1)]:
            yield Reading(start, after, ("date", day, month, year), is_sure=True)
            if word_at(words, start - 1).text == "the":
                yield Reading(start - 1, after, ("date", day, month, year), is_sure=True)


def _month_first(words: Sequence[Word], start: int, month: int, days: _Days) -> Iterator[Reading]:
    for end, year in _years(words, start + 1):
        yield Reading(start, end, ("date", None, month, year), is_sure=True)
    for end, day in days.get(start + 1 + (word_at(words, start + 1).text in _LINKS), ()):
        for after, dated in [(end, None), *_years(words, end)]:
            yield Reading(start, after, ("date", day, month, dated), is_sure=True)
            yield Reading(start, after, ("month first", month, day, dated), is_sure=True)


def _years(words: Sequence[Word], start: int) -> Iterator[tuple[int, int]]:
    """In one word, or in pairs: "twenty twelve" and "nineteen oh five"."""
    digits, position = "", start
    while len(digits) < 4 and (group := group_at(words, position)):
        digits, position = digits + group.digits, group.end
        is_whole = position == start + 1
        if (len(digits) == 2 and is_whole) or (len(digits) == 4 and int(digits) in _YEARS):
            yield position, int(digits)
        if not words[start].is_spoken or (is_whole and len(digits) != 2):
            return


def _in_digits(words: Sequence[Word], start: int) -> Iterator[Reading]:
    """The day comes first, as in India, unless that is impossible or the month was also said first."""
    word, end = words[start], start + 1
    if not word.text[0].isdecimal() or (
        word.mark in (HYPHEN, DOT) and word_at(words, start - 1).text.isdecimal()
    ):
        return
    while (part := word_at(words, end)).mark in (HYPHEN, DOT) and part.text.isdecimal():
        end += 1
    parts = [part for each in words[start:end] for part in each.text.split("/")]
    if len(parts) not in (2, 3) or not all(part.isdecimal() and len(part) in (1, 2, 4) for part in parts):
        return
    first, second, year = int(parts[0]), int(parts[1]), int(parts[2]) if len(parts) == 3 else None
    is_sure = year is not None
    if len(parts[0]) == 4:
        yield Reading(start, end, ("date", year, second, first), is_sure)
    elif len(parts[1]) == 4:
        if year is None:
            yield Reading(start, end, ("date", None, first, second), is_sure)
    else:
        day, month = (second, first) if second > 12 else (first, second)
        yield Reading(start, end, ("date", day, month, year), is_sure and month <= 12)
        yield Reading(start, end, ("month first", first, second, year), is_sure=False)
