"""Which part of the fixture a request is for, and the clock that plays it."""

import asyncio
import time
from dataclasses import dataclass

from starlette.requests import HTTPConnection
from starlette.responses import JSONResponse, Response

from voice_eval_pipeline.suite.fixture import (
    TURN_HEADER,
    Entry,
    Fixture,
    ScriptedError,
    SimulatedTurn,
    SttEvent,
    read_turn_header,
)

# A fixture's error is retried only if it says so by its status.
DEFAULT_STATUS = 400


@dataclass(frozen=True)
class Scripts:
    fixture: Fixture
    references: dict[str, list[str]]

    def turn(self, connection: HTTPConnection) -> SimulatedTurn:
        return read_turn_header(connection.headers[TURN_HEADER])

    def entry(self, connection: HTTPConnection) -> Entry:
        turn = self.turn(connection)
        references = self.references.get(turn.key.case_id, [])[(turn.key.turn or 1) - 1 :]
        entry = self.fixture.entry(turn.key).with_text(next(iter(references), ""))
        if turn.checks_reply:
            segment = SttEvent(0, "events", "START_SPEECH"), SttEvent(0, "events", "END_SPEECH")
            words = entry.agent.greeting_text if entry.agent and turn.key.turn == 0 else entry.heard_reply
            return Entry(stt=[*segment, SttEvent(0, "data", transcript=words or "")])
        return entry


def request_number(connection: HTTPConnection) -> int:
    """Which of its turn's requests to this stage it is."""
    header = connection.headers.get(TURN_HEADER)
    return read_turn_header(header).request if header else 0


class Clock:
    def __init__(self) -> None:
        self._start = time.monotonic()

    async def until(self, at_ms: float) -> None:
        await asyncio.sleep(self._start + at_ms / 1000 - time.monotonic())


def refuse(fault: ScriptedError) -> Response:
    error = {"message": fault.message, "code": fault.code, "request_id": None}
    headers = {"retry-after": str(fault.retry_after_seconds)} if fault.retry_after_seconds else None
    return JSONResponse({"error": error}, fault.status_code or DEFAULT_STATUS, headers)
