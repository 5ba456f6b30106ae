"""Dates and clock times: "the fifth of March", 05/03/2026, "half past three" and साढ़े तीन बजे."""

import re
from collections.abc import Iterator, Sequence
from decimal import Decimal

from voice_eval_pipeline.scoring.numbers.endings import EndedNumber
from voice_eval_pipeline.scoring.numbers.reader import Reading, group_at, whole_number, word_at
from voice_eval_pipeline.scoring.spelling import folded_words
from voice_eval_pipeline.scoring.tokens import DOT, HYPHEN, MEASURES, SIGNS, Word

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
    "tarikh tareekh taarikh thethi "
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


# The patterns below are written over one letter for each word. `n` is a whole number and `0` is "oh".
_KINDS = {
    "h": "hour hours oclock clock baje bajkar bajke ghanta ghante vajta mani manikku gantalaku gantege "
    "बजे बजकर बजके बज घंटा घंटे वाजता वाजून वाजले तास बजेर વાગ્યે વાગે વાગીને કલાક "
    "ਵਜੇ ਵੱਜੇ ਵੱਜਕੇ ਵੱਜ টা টায় টার বেজে বাজি বজাত ଟା ଟାରେ மணி மணிக்கு గంటలు గంటల గంటలకు గంటకు ಗಂಟೆ ಗಂಟೆಗೆ "
    "മണി മണിക്ക് بجے بجکر بج",
    "m": "minute minutes min mins minat मिनट मिनिट मिनिटे मिनिटं मिनिटांनी मिनेट મિનિટ મિનિટે ਮਿੰਟ মিনিট "
    "মিনিটে ମିନିଟ நிமிடம் நிமிஷம் நிமிடங்கள் నిమిషాలు నిమిషాలకు ನಿಮಿಷ ನಿಮಿಷಕ್ಕೆ മിനിറ്റ് منٹ",
    "s": "second seconds sec सेकंड सेकेंड सेकंद સેકન્ડ ਸਕਿੰਟ সেকেন্ড ସେକେଣ୍ଡ வினாடி సెకన్లు ಸೆಕೆಂಡ್ സെക്കൻഡ് سیکنڈ",
    "&": "and aur और आणि कर ਕੇ کر",
    "p": "past after",
    "t": "to before",
    "b": "बजने",
    "i": "में",
    "f": "half quarter",
    "a": "a",
    "0": "o oh",
}
_KIND_BY_WORD = {word: kind for kind, words in _KINDS.items() for word in folded_words(words)}
TIME_WORDS = frozenset({*_KIND_BY_WORD, "am", "pm", "p", "m"})
CLOCK_WORDS = frozenset({"am", "pm", *(word for word, kind in _KIND_BY_WORD.items() if kind in "hms")})
_AFTER_AN_AMOUNT = (SIGNS | MEASURES) - TIME_WORDS
_FRACTIONS = {"half": 30, "quarter": 15}
# Hindi has words of their own for a quarter past and a quarter to one.
QUARTERS = dict.fromkeys(folded_words("sawa sava सवा सव्वा"), (1, 15, 0)) | dict.fromkeys(
    folded_words("paune पौन पौने पाऊण"), (12, 45, 0)
)
_PATTERNS = [
    re.compile(pattern)
    for pattern in (
        r"(?P<hour>n)0?h",
        r"(?P<hour>n)(?P<minute>0?n)h?",
        r"(?P<hour>n)h&?(?P<minute>n)m?",
        r"(?P<hour>n)h&?(?P<minute>n)m&?(?P<second>n)s",
        r"(?P<minute>n)m&?(?P<second>n)s",
        r"(?P<minute>a?f|nm?)p(?P<hour>n)",
        r"(?P<early>a?f|nm?)t(?P<hour>n)",
        r"(?P<hour>n)bi(?P<early>n)m",
        # Marathi puts "to" on the hour: अकराला पाच मिनिटे.
        r"(?P<hour>d)(?P<early>n)m",
    )
]
_WITH_A_POINT = re.compile(r"(\d\d?)\.([0-5]\d)")
_Time = tuple[int, int, int]


def time_readings(words: Sequence[Word], ended: Sequence[EndedNumber]) -> Iterator[Reading]:
    numbers = [whole_number(word) for word in words]
    kinds = [
        _KIND_BY_WORD.get(word.text, "-" if n is None else "n")
        for word, n in zip(words, numbers, strict=True)
    ]
    for number in ended:
        if number.last.forms == ("ला",) and number.end - number.start == 1:
            numbers[number.start], kinds[number.start] = int(number.value), "d"
    letters = "".join(kinds)
    for start, word in enumerate(words):
        if letters[start] == "-" and not word.text[0].isdecimal() and word.text not in QUARTERS:
            continue
        for end, time, is_sure in _times(words, numbers, letters, start):
            hour, minute, second = time
            # साढ़े दस प्रतिशत is no time of day.
            following = word_at(words, end)
            is_amount = not is_sure and not following.mark and following.text in _AFTER_AN_AMOUNT
            if hour <= 24 and minute < 60 and second < 60 and not is_amount:
                yield Reading(start, end, ("time", *time), is_sure)
                if hour < 12 and (meridiem := _meridiem(words, end)) and meridiem[0] == "pm":
                    yield Reading(start, meridiem[1], ("time", hour + 12, minute, second), is_sure)


def written_time_end(words: Sequence[Word], start: int) -> int | None:
    """Where a time such as 3:30 or 3:30:15 ends, if one starts here."""
    end = start + 1
    while (part := word_at(words, end)).mark == ":" and part.text.isdecimal():
        if len(part.text) != 2 or part.is_spoken or end - start > 2:
            return None
        end += 1
    hour = words[start]
    continues = hour.mark == ":" and word_at(words, start - 1).text.isdecimal()
    return (
        end if end > start + 1 and hour.text.isdecimal() and len(hour.text) <= 2 and not continues else None
    )


def _times(
    words: Sequence[Word], numbers: list[int | None], letters: str, start: int
) -> Iterator[tuple[int, _Time, bool]]:
    word, is_before_clock_word = words[start], letters.startswith("h", start + 1)
    if end := written_time_end(words, start):
        hour, minute, second = (*(int(part.text) for part in words[start:end]), 0)[:3]
        yield end, (hour, minute, second), True
        return
    if time := _in_one_word(word):
        is_clock = is_before_clock_word or _meridiem(words, start + 1) is not None
        yield start + 1, time, is_clock and bool(_WITH_A_POINT.fullmatch(word.source[0]))
        if is_before_clock_word:
            yield start + 2, time, False
    if letters[start] not in "nfad":
        return
    for pattern in _PATTERNS:
        if not (found := pattern.match(letters, start)):
            continue
        values = dict.fromkeys(("hour", "minute", "second", "early"), 0)
        for name in found.groupdict():
            for index in range(*found.span(name)):
                values[name] += numbers[index] or _FRACTIONS.get(words[index].text, 0)
        hour, minute, second, early = values.values()
        # "Eight six" is no time: that is "eight oh six".
        is_terse = letters.startswith("nn", start) and len(words[start + 1].text) != 2
        if is_terse and not _meridiem(words, start + 2):
            continue
        time = ((hour - 1) or 12, 60 - early, 0) if early else (hour, minute, second)
        if min(time) >= 0:
            yield found.end(), time, False
            if found[0].endswith("h"):
                yield found.end() - 1, time, False


def _in_one_word(word: Word) -> _Time | None:
    if (hour := whole_number(word)) is not None:
        return hour, 0, 0
    if found := _WITH_A_POINT.fullmatch(word.source[0]):
        return (int(found[1]), int(found[2]), 0) if len(word.source) == 1 else None
    # साढ़े तीन, but not "three point five", which takes three words.
    if word.is_spoken and len(word.source) <= 2 and word.text.endswith((".25", ".5", ".75")):
        hour, minute = divmod(int(Decimal(word.text) * 60), 60)
        return (hour, minute, 0) if hour > 0 else None
    return QUARTERS.get(word.text)


def _meridiem(words: Sequence[Word], index: int) -> tuple[str, int] | None:
    """The "am" or "pm" that starts here, in one word or two, and where it ends."""
    first, second = word_at(words, index).text, word_at(words, index + 1).text
    spellings = ((first, index + 1), (first + second, index + 2))
    return next((spelling for spelling in spellings if spelling[0] in ("am", "pm")), None)
