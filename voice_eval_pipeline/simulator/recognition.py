"""The simulated STT endpoints: the vendors' sockets, and their uploads."""

import asyncio
from contextlib import suppress

import msgspec
from starlette.requests import Request
from starlette.responses import JSONResponse, Response
from starlette.websockets import WebSocket, WebSocketDisconnect

from voice_eval_pipeline.simulator.dialects import REQUEST_ID, SttDialect
from voice_eval_pipeline.simulator.scripts import Clock, Scripts, refuse
from voice_eval_pipeline.suite.fixture import ScriptedError, SttEvent


async def stream(scripts: Scripts, dialect: SttDialect, socket: WebSocket) -> None:
    entry = scripts.entry(socket)
    await Clock().until(entry.connection_ms)
    if entry.fault:
        await socket.send_denial_response(refuse(entry.fault))
        return
    await socket.accept()
    audio_ended = asyncio.Event()
    player = asyncio.create_task(_play(socket, dialect, entry.stt, audio_ended))
    try:
        while (message := await socket.receive())["type"] != "websocket.disconnect":
            if message.get("text") and msgspec.json.decode(message["text"]) == dialect.end_of_audio:
                audio_ended.set()
    finally:
        player.cancel()


async def _play(
    socket: WebSocket, dialect: SttDialect, events: list[SttEvent], audio_ended: asyncio.Event
) -> None:
    clock = Clock()
    # The client may hang up at any moment.
    with suppress(WebSocketDisconnect, RuntimeError):
        for at_ms, message in dialect.script(events):
            await clock.until(at_ms)
            await socket.send_json(message)
        if dialect.farewell:
            await audio_ended.wait()
            await socket.send_json(dialect.farewell)
            await socket.close()


async def upload(scripts: Scripts, request: Request) -> Response:
    """Answers after the time that the fixture puts between the last END_SPEECH and the transcript."""
    clock, entry = Clock(), scripts.entry(request)
    await request.body()
    errors = (ScriptedError(event.message, event.status_code) for event in entry.stt if event.type == "error")
    if fault := entry.fault or next(errors, None):
        return refuse(fault)
    transcripts = [event for event in entry.stt if event.type == "data"]
    ends = [event for event in entry.stt if event.signal_type == "END_SPEECH"]
    if transcripts and ends:
        await clock.until(transcripts[-1].at_ms - ends[-1].at_ms)
    text = " ".join(event.transcript for event in transcripts if event.transcript)
    at_sarvam = request.url.path == "/speech-to-text"
    return JSONResponse({"request_id": REQUEST_ID, "transcript": text} if at_sarvam else {"text": text})
