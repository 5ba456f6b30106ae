"""Files that people hand in, read whole and within a stated size, and the damage that a spreadsheet does."""

import io
import json
import re
from pathlib import Path

from voice_eval_pipeline.errors import InvalidInput

BLOCK_BYTES = 2**20
ROUNDED_NUMBER = "has a long number that a spreadsheet rounded; format the column as text and type it again"
_SCIENTIFIC = re.compile(r"\s*-?\d(?:[.,](\d+))?[Ee]\+(\d\d)\s*")
# A number of ten digits or more is an identifier, in which every digit counts.
_IDENTIFIER_EXPONENT = 9


def read_text(path: Path, most_bytes: int) -> str:
    return decode(read_bytes(path, most_bytes), path)


def read_bytes(path: Path, most_bytes: int) -> bytes:
    data = io.BytesIO()
    try:
        with path.open("rb") as file:
            # A pipe has no size to ask for, so the limit is on what is read.
            # In blocks, because `read` first allocates all that it is asked for.
            while data.tell() <= most_bytes and (block := file.read(BLOCK_BYTES)):
                data.write(block)
    except (FileNotFoundError, ValueError):
        raise InvalidInput(path, "does not exist") from None
    except OSError as error:
        raise InvalidInput(path, f"cannot be read: {error.strerror}") from None
    if data.tell() > most_bytes:
        raise InvalidInput(path, f"is larger than the limit of {most_bytes / 1e6:g} MB; split it")
    return data.getvalue()


def decode(data: bytes, path: Path) -> str:
    """UTF-8, -16 or -32. A legacy code page is refused: a wrong guess would change words unnoticed."""
    try:
        return data.decode(json.detect_encoding(data))
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        fix = 'save the file as UTF-8 (in Excel, "CSV UTF-8")'
        raise InvalidInput(path, f"line {line} is not in a Unicode encoding; {fix}") from None


def lost_its_digits(cell: str) -> bool:
    """Whether a spreadsheet has rounded the number, as in 9.88E+09 or 4.82E+05. 4.500E+03 is whole."""
    if not (found := _SCIENTIFIC.fullmatch(cell)):
        return False
    decimals, exponent = found[1] or "", int(found[2])
    # A shorter number that fills its decimals may have had more digits too.
    fills_them = len(decimals) > 1 and not decimals.endswith("0")
    return len(decimals) < exponent and (exponent >= _IDENTIFIER_EXPONENT or fills_them)
