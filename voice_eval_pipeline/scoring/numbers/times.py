"""Clock times: 3:30, "half past three", साढ़े तीन बजे and "तीन बजकर तीस मिनट"."""

import re
from collections.abc import Iterator, Sequence
from decimal import Decimal

from voice_eval_pipeline.scoring.numbers.endings import EndedNumber
from voice_eval_pipeline.scoring.numbers.reading import Reading, whole_number, word_at
from voice_eval_pipeline.scoring.tokens import Word, folded_words

# The patterns below are written over one letter for each word. `n` is a whole number and `0` is "oh".
_KINDS = {
    "h": "hour hours oclock clock बजे बजकर बजके बज घंटा घंटे वाजता वाजून वाजले तास बजेर વાગ્યે વાગે વાગીને કલાક "
    "ਵਜੇ ਵੱਜੇ ਵੱਜਕੇ ਵੱਜ টা টায় টার বেজে বাজি বজাত ଟା ଟାରେ மணி மணிக்கு గంటలు గంటల గంటలకు గంటకు ಗಂಟೆ ಗಂಟೆಗೆ "
    "മണി മണിക്ക് بجے بجکر بج",
    "m": "minute minutes min mins मिनट मिनिट मिनिटे मिनिटं मिनिटांनी मिनेट મિનિટ મિનિટે ਮਿੰਟ মিনিট মিনিটে ମିନିଟ "
    "நிமிடம் நிமிஷம் நிமிடங்கள் నిమిషాలు నిమిషాలకు ನಿಮಿಷ ನಿಮಿಷಕ್ಕೆ മിനിറ്റ് منٹ",
    "s": "second seconds sec सेकंड सेकेंड सेकंद સેકન્ડ ਸਕਿੰਟ সেকেন্ড ସେକେଣ୍ଡ வினாடி సెకన్లు ಸೆಕೆಂಡ್ സെക്കൻഡ് سیکنڈ",
    "&": "and और आणि कर ਕੇ کر",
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
_FRACTIONS = {"half": 30, "quarter": 15}
# Hindi has words of their own for a quarter past and a quarter to one.
QUARTERS = dict.fromkeys(folded_words("सवा सव्वा"), (1, 15, 0)) | dict.fromkeys(
    folded_words("पौन पौने पाऊण"), (12, 45, 0)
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
            if hour <= 24 and minute < 60 and second < 60:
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
