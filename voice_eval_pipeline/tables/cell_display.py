"""A workbook cell as a person sees it: the number 7 under the format 000 reads 007."""

import re
from datetime import date, datetime, time, timedelta
from decimal import ROUND_HALF_UP, Context, Decimal

from openpyxl.styles.numbers import BUILTIN_FORMATS
from openpyxl.utils.escape import unescape

# These look different on every computer, so they are read as ISO 8601.
_LOCAL_DATE_FORMATS = (BUILTIN_FORMATS[14], BUILTIN_FORMATS[22], "General")
_LITERAL = r'"[^"]*"|\[[^\]]*\]|[\\_*].'
_NUMBER_TOKEN = re.compile(rf"{_LITERAL}|.")
_DATE_TOKEN = re.compile(rf"{_LITERAL}|am/pm|y+|m+|d+|h+|s+|.", re.IGNORECASE)
_DIGIT_PLACES = ("0", "#", "?")
_DATE_CODES = {"yy": "%y", "yyyy": "%Y", "mmm": "%b", "mmmm": "%B", "ddd": "%a", "dddd": "%A", "am/pm": "%p"}
_ANY_SIZE = Context(prec=1000, rounding=ROUND_HALF_UP)


def displayed(value: object, number_format: str) -> str:
    if value is None:
        return ""
    if isinstance(value, bool):
        return str(value).upper()
    if isinstance(value, int | float):
        return _number(value, number_format)
    if isinstance(value, timedelta):
        minutes, seconds = divmod(round(value.total_seconds()), 60)
        return f"{minutes // 60}:{minutes % 60:02}" + (f":{seconds:02}" if "s" in number_format else "")
    if isinstance(value, date | time):
        return _moment(value, number_format)
    return unescape(str(value)).replace("\r\n", "\n")


def _number(value: float, number_format: str) -> str:
    # A spreadsheet keeps 15 significant digits, which is why it shows 0.1 + 0.2 as 0.3.
    number = Decimal(value if isinstance(value, int) else f"{value:.15g}")
    sections = number_format.split(";")
    # Conditions choose a section by size, as the lakh and crore formats do.
    for section in sections:
        least = re.search(r"\[>=?(\d+)\]", section)
        if not least or number >= int(least[1]):
            break
    tokens = _NUMBER_TOKEN.findall(section)
    # Scientific notation and fractions would hide digits that were typed.
    if not set(tokens) & set(_DIGIT_PLACES) or set(tokens) & set("Ee/") or not number.is_finite():
        return f"{number:f}"

    point = tokens.index(".") if "." in tokens else len(tokens)
    before, after = tokens[:point], tokens[point + 1 :]
    places = sum(token in _DIGIT_PLACES for token in after)
    size = _ANY_SIZE.quantize(abs(number) * 100 ** tokens.count("%"), Decimal(10) ** -places)
    whole, _, fraction = f"{size:f}".partition(".")
    whole = (f"{int(whole):,}" if "," in before else whole).lstrip("0").zfill(before.count("0"))
    fraction = fraction.rstrip("0").ljust(after.count("0"), "0")
    text = _fill(before, whole) + (f".{fraction}" if fraction else "")
    text += "".join(_literal(token) for token in after if token not in _DIGIT_PLACES)
    return ("-" if number < 0 else "") + text.strip().lstrip(",")


def _fill(tokens: list[str], digits: str) -> str:
    """Digits go into their places from the right, and the leftmost place takes all that remain."""
    leftmost = next((index for index, token in enumerate(tokens) if token in _DIGIT_PLACES), None)
    text = ""
    for index, token in reversed(list(enumerate(tokens))):
        if token in _DIGIT_PLACES:
            cut = 0 if index == leftmost else -1
            digits, text = digits[:cut], digits[cut:] + text
        elif token != "," and (digits or token != "\\,"):
            text = _literal(token) + text
    return digits + text


def _moment(value: date | time, number_format: str) -> str:
    if number_format in _LOCAL_DATE_FORMATS:
        return str(value).removesuffix(" 00:00:00")
    if isinstance(value, time):
        value = datetime.combine(date(1900, 1, 1), value)
    elif not isinstance(value, datetime):
        value = datetime.combine(value, time())
    tokens = _DATE_TOKEN.findall(number_format.split(";")[0])
    codes = [token.lower() for token in tokens]
    hour = (value.hour % 12 or 12) if "am/pm" in codes else value.hour
    text = ""
    for index, (token, code) in enumerate(zip(tokens, codes, strict=True)):
        if code in _DATE_CODES:
            text += value.strftime(_DATE_CODES[code])
        elif code[0] in "ymdhs":
            unit = {"y": value.year, "m": value.month, "d": value.day, "h": hour, "s": value.second}[code[0]]
            text += f"{value.minute if _means_minutes(codes, index) else unit:0{len(code)}}"
        else:
            text += _literal(token)
    return text


def _means_minutes(codes: list[str], index: int) -> bool:
    """An `m` is the month, except just after hours or just before seconds."""
    earlier = [code[0] for code in codes[:index] if code[0] in "ymdhs"]
    later = [code[0] for code in codes[index + 1 :] if code[0] in "ymdhs"]
    return codes[index][0] == "m" and (earlier[-1:] == ["h"] or later[:1] == ["s"])


def _literal(token: str) -> str:
    if len(token) == 1:
        return token
    if token.startswith("[$"):
        return token[2:-1].partition("-")[0]
    # What is left is a colour, a condition or padding.
    return {'"': token[1:-1], "\\": token[1:]}.get(token[0], "")
