"""Uploading results to a Google Sheet that has been shared with a service account."""

import json
import re
import time
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from itertools import count
from pathlib import Path
from typing import TYPE_CHECKING, TypeVar

from voice_eval_pipeline.errors import VoiceEvalError
from voice_eval_pipeline.faults import Fault
from voice_eval_pipeline.judge.endpoints import INSTALL_HINT, ServiceAccount
from voice_eval_pipeline.judge.tables import Results
from voice_eval_pipeline.reports.spreadsheets import Cell

if TYPE_CHECKING:
    import gspread

# Drive is only searched, for a spreadsheet that is given by its title.
SCOPES = (
    "https://www.googleapis.com/auth/spreadsheets",
    "https://www.googleapis.com/auth/drive.metadata.readonly",
)
MAX_CELL_CHARACTERS = 50_000
MAX_CELLS = 10_000_000
MAX_REQUEST_BYTES = 1_500_000
TIMEOUT_SECONDS = 120
# Together longer than the minute over which Google counts requests.
PAUSES_SECONDS: Sequence[float] = (1, 4, 15, 45)
CUT_MARK = "… [cut]"

_SPREADSHEET_KEY = re.compile(r"(?:https://.*/spreadsheets/(?:u/\d+/)?d/|(?=[\w-]{40,}$))([\w-]+)", re.ASCII)

Reply = TypeVar("Reply")


class UploadFailed(VoiceEvalError):
    """Google's own message may quote a cell, so only its status is passed on."""


class SheetUpload:
    """Made before judging, so that a bad key file is found before any money is spent."""

    def __init__(self, credentials: Path | None, spreadsheet: str, worksheet: str) -> None:
        if credentials is None:
            raise VoiceEvalError(
                "uploading needs a service-account file: --sheet-credentials, or sheets_creds_path"
            )
        try:
            import gspread
        except ImportError:
            raise VoiceEvalError(INSTALL_HINT) from None
        self._account = ServiceAccount(credentials.expanduser(), SCOPES)
        self._spreadsheet, self._worksheet = spreadsheet, worksheet
        self._client = gspread.authorize(self._account.credentials, http_client=gspread.HTTPClient)
        self._client.set_timeout(TIMEOUT_SECONDS)

    def send(self, results: Results) -> str:
        """Fill a new worksheet and return its address. Raises UploadFailed."""
        from google.auth.exceptions import GoogleAuthError
        from gspread.exceptions import APIError, SpreadsheetNotFound

        rows = [list(map(_fitted, results.header)), *(list(map(_fitted, row)) for row in results.rows)]
        share = f"create it, and share it with {self._account.email} as an editor"
        try:
            self._account.token()
            return self._fill(_patiently(self._open), rows)
        except (SpreadsheetNotFound, PermissionError):
            problem = f"the spreadsheet {self._spreadsheet!r} was not found or is not shared; {share}"
        except APIError as error:
            status = error.response.status_code
            problem = f"Google answered HTTP {status}, so a new worksheet may be incomplete"
            if status == 403:
                problem = f"Google denied access; enable the Sheets and Drive APIs, {share}"
        except Fault as error:
            problem = str(error)
        except (OSError, GoogleAuthError):
            problem = "Google could not be reached, so a new worksheet may be incomplete"
        raise UploadFailed(problem)

    def _open(self) -> "gspread.Spreadsheet":
        # A service account has no storage, so it cannot create a spreadsheet of its own.
        key = _SPREADSHEET_KEY.match(self._spreadsheet)
        return self._client.open_by_key(key[1]) if key else self._client.open(self._spreadsheet)

    def _fill(self, spreadsheet: "gspread.Spreadsheet", rows: list[list[Cell]]) -> str:
        from gspread.utils import ValueInputOption

        existing = _patiently(spreadsheet.worksheets)
        width = len(rows[0])
        if len(rows) * width + sum(sheet.row_count * sheet.col_count for sheet in existing) > MAX_CELLS:
            raise UploadFailed(f"the spreadsheet would pass Google's limit of {MAX_CELLS:,} cells")
        taken = {sheet.title.casefold() for sheet in existing}
        titles = (self._worksheet if number == 1 else f"{self._worksheet} ({number})" for number in count(1))
        title = next(title for title in titles if title.casefold() not in taken)
        worksheet = _patiently(partial(spreadsheet.add_worksheet, title, rows=len(rows), cols=width))
        # RAW keeps 007 and =A1 as text, and a fixed range makes a repeated request harmless.
        for first, chunk in _chunks(rows):
            _patiently(
                partial(worksheet.update, chunk, f"A{first + 1}", value_input_option=ValueInputOption.raw)
            )
        return f"{spreadsheet.url}#gid={worksheet.id}"


def _patiently(request: Callable[[], Reply]) -> Reply:
    from gspread.exceptions import APIError

    for pause in PAUSES_SECONDS:
        try:
            return request()
        except APIError as error:
            if error.response.status_code != 429 and error.response.status_code < 500:
                raise
        time.sleep(pause)
    return request()


def _fitted(cell: Cell) -> Cell:
    if not isinstance(cell, str):
        return "" if cell is None else cell
    # Counted in UTF-16 units, in which an emoji is two, to be safe whichever way Google counts.
    units = cell.encode("utf-16-le")
    if len(units) <= 2 * MAX_CELL_CHARACTERS:
        return cell
    return units[: 2 * (MAX_CELL_CHARACTERS - len(CUT_MARK))].decode("utf-16-le", "ignore") + CUT_MARK


def _chunks(rows: list[list[Cell]]) -> Iterator[tuple[int, list[list[Cell]]]]:
    """Runs of rows that fit in one request, each with the index of its first."""
    first, size = 0, 0
    for index, row in enumerate(rows):
        # Escaped as it will be sent, at six bytes to an Indic letter.
        row_size = len(json.dumps(row))
        if size and size + row_size > MAX_REQUEST_BYTES:
            yield first, rows[first:index]
            first, size = index, 0
        size += row_size
    yield first, rows[first:]
