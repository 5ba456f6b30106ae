"""The simulated STT endpoints: each vendor's messages, its socket, and uploads."""

import asyncio
import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import msgspec
from starlette.requests import Request
from starlette.responses import JSONResponse, Response
from starlette.websockets import WebSocket, WebSocketDisconnect

from voice_eval_pipeline.simulator.scripts import Clock, Scripts, refuse
from voice_eval_pipeline.suite.fixture import ScriptedError, SttEvent

REQUEST_ID = "simulated"
# Deepgram's errors carry a name in place of a status.
DEEPGRAM_ERRORS = {
    400: "INVALID_REQUEST",
    401: "INVALID_AUTH",
    402: "ASR_PAYMENT_REQUIRED",
    403: "INVALID_AUTH",
    429: "TOO_MANY_REQUESTS",
} | dict.fromkeys(range(500, 600), "INTERNAL_SERVER_ERROR")

Message = dict[str, Any]
Script = Iterator[tuple[float, Message]]


@dataclass(frozen=True)
class SttDialect:
    script: Callable[[list[SttEvent]], Script]
    # The client's message that ends the audio, and the server's last word after it.
    end_of_audio: Message | None = None
    farewell: Message | None = None


def _saaras(events: list[SttEvent]) -> Script:
    for event in events:
        data: Message
        if event.type == "events":
            data = {"signal_type": event.signal_type, "occured_at": time.time() + event.at_ms / 1000}
        elif event.type == "data":
            metrics = {"audio_duration": event.at_ms / 1000, "processing_latency": 0.0}
            data = {"request_id": REQUEST_ID, "transcript": event.transcript, "metrics": metrics}
        elif event.type == "error":
            data = {"error": event.message, "code": str(event.status_code or "error")}
        else:
            continue
        yield event.at_ms, {"type": event.type, "data": data}


def _realtime(events: list[SttEvent]) -> Script:
    yield 0, {"event": "session.begin", "request_id": REQUEST_ID}
    utterance = 0
    for event in events:
        message: Message = {"utterance_idx": utterance}
        if event.type == "events":
            message["event"] = "vad.speech_start" if event.signal_type == "START_SPEECH" else "vad.speech_end"
        elif event.type == "error":
            message = {"event": "error", "code": "error", "is_fatal": True, "message": event.message}
            message["status_code"] = event.status_code
        else:
            final = event.type == "data"
            message |= {"event": f"transcript.{'final' if final else 'partial'}", "text": event.transcript}
            utterance += final
        yield event.at_ms, message


def _deepgram(events: list[SttEvent]) -> Script:
    """Deepgram has no END_SPEECH of its own: the final result that ends an utterance says so."""

    def results(text: str, *, final: bool, ends: bool) -> Message:
        model = {"name": REQUEST_ID, "version": "1", "arch": REQUEST_ID}
        return {
            "type": "Results",
            "channel_index": [0, 1],
            "start": 0.0,
            "duration": 0.0,
            "is_final": final,
            "speech_final": ends,
            "channel": {"alternatives": [{"transcript": text, "confidence": 1.0, "words": []}]},
            "metadata": {"request_id": REQUEST_ID, "model_info": model, "model_uuid": REQUEST_ID},
        }

    ended = transcribed = False
    for event in events:
        if event.signal_type == "START_SPEECH":
            transcribed = False
            yield event.at_ms, {"type": "SpeechStarted", "channel": [0, 1], "timestamp": event.at_ms / 1000}
        elif event.type == "events" and transcribed:
            transcribed = False
            yield event.at_ms, results("", final=True, ends=True)
        elif event.type == "events":
            ended = True
        elif event.type == "error":
            variant = DEEPGRAM_ERRORS.get(event.status_code or 0, "Error")
            yield event.at_ms, {"type": "Error", "variant": variant, "description": event.message}
        else:
            final = event.type == "data"
            yield event.at_ms, results(event.transcript, final=final, ends=final and ended)
            if final:
                transcribed, ended = not ended, False


DIALECTS = {
    "/speech-to-text/ws": SttDialect(_saaras),
    "/speech-to-text-realtime/ws": SttDialect(
        _realtime, {"event": "end"}, {"event": "session.end", "request_id": REQUEST_ID, "audio_duration_s": 0}
    ),
    "/v1/listen": SttDialect(
        _deepgram,
        {"type": "CloseStream"},
        {"type": "Metadata", "request_id": REQUEST_ID, "duration": 0.0, "channels": 1}
        | dict.fromkeys(("transaction_key", "sha256", "created"), ""),
    ),
}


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
