"""The simulated chat and speech endpoints, in Sarvam's and OpenAI's protocols."""

import asyncio
import time
from collections.abc import AsyncIterator, Iterable
from contextlib import suppress
from itertools import count
from typing import Any

import msgspec
from starlette.requests import Request
from starlette.responses import Response, StreamingResponse
from starlette.websockets import WebSocket, WebSocketDisconnect

from voice_eval_pipeline.agents.pipeline.scripted_audio import scripted_audio
from voice_eval_pipeline.simulator.recognition import REQUEST_ID
from voice_eval_pipeline.simulator.scripts import Clock, Scripts, refuse, request_number

DEFAULT_CODEC = "mp3"
SARVAM_DEFAULT_RATE, OPENAI_RATE = 22050, 24000


async def chat(scripts: Scripts, request: Request) -> Response:
    clock, body = Clock(), await request.json()
    script = scripts.entry(request).llm_script(number := request_number(request))
    if script.error:
        return refuse(script.error)

    def event(choices: list[dict[str, Any]], **more: Any) -> bytes:
        chunk = {"id": REQUEST_ID, "object": "chat.completion.chunk", "created": int(time.time())}
        return b"data: %s\n\n" % msgspec.json.encode(
            chunk | {"model": body["model"], "choices": choices} | more
        )

    events: list[tuple[float, bytes]] = []
    chunks = sorted(script.chunks, key=lambda chunk: chunk.at_ms)
    unstated = None if script.tool_calls or any(chunk.finish_reason for chunk in chunks) else "stop"
    for chunk in chunks:
        delta = {"content": chunk.content, "reasoning_content": chunk.reasoning_content}
        reason = chunk.finish_reason or (unstated if chunk is chunks[-1] else None)
        events.append((chunk.at_ms, event([{"index": 0, "delta": delta, "finish_reason": reason}])))
    for index, call in enumerate(script.calls(number)):
        opening = {"id": call.id, "type": "function", "function": {"name": call.name, "arguments": ""}}
        for fragment in (opening, {"function": {"arguments": call.arguments}}):
            events.append((0, event([{"index": 0, "delta": {"tool_calls": [{"index": index, **fragment}]}}])))
    if script.tool_calls:
        events.append((0, event([{"index": 0, "delta": {}, "finish_reason": "tool_calls"}])))
    # OpenAI sends usage only on request; Sarvam always does.
    if script.usage and ("api-subscription-key" in request.headers or "stream_options" in body):
        usage = script.usage
        counts = {"prompt_tokens": usage.prompt_tokens, "completion_tokens": usage.completion_tokens}
        details = {"total_tokens": sum(counts.values()), "prompt_tokens_details": usage.prompt_tokens_details}
        events.append((0, event([], usage=counts | details)))
    return _played(clock, [*events, (0, b"data: [DONE]\n\n")], "text/event-stream")


async def speech(scripts: Scripts, request: Request) -> Response:
    clock, body = Clock(), await request.json()
    script = scripts.entry(request).tts_script(request_number(request))
    if script.error:
        return refuse(script.error)
    codec = body.get("output_audio_codec") or body.get("response_format") or DEFAULT_CODEC
    rate = body.get("speech_sample_rate", OPENAI_RATE if "input" in body else SARVAM_DEFAULT_RATE)
    audio = scripted_audio(script, "linear16" if codec == "pcm" else codec, rate)
    return _played(clock, zip((chunk.at_ms for chunk in script.chunks), audio, strict=True), f"audio/{codec}")


async def speech_socket(scripts: Scripts, socket: WebSocket) -> None:
    """Bulbul's. Each flush starts the next script, whose audio waits for that of the one before."""
    entry, config = scripts.entry(socket), dict[str, Any]()
    flushes: asyncio.Queue[Clock] = asyncio.Queue()

    async def send(kind: str, **data: object) -> None:
        await socket.send_text(msgspec.json.encode({"type": kind, "data": data}).decode())

    async def play() -> None:
        # The client may hang up at any moment.
        with suppress(WebSocketDisconnect, RuntimeError):
            for request in count():
                clock, script = await flushes.get(), entry.tts_script(request)
                if error := script.error:
                    await send("error", message=error.message, code=error.code or error.status_code or 400)
                    return
                codec = config.get("output_audio_codec", DEFAULT_CODEC)
                audio = scripted_audio(script, codec, config.get("speech_sample_rate", SARVAM_DEFAULT_RATE))
                for chunk, piece in zip(script.chunks, audio, strict=True):
                    await clock.until(chunk.at_ms)
                    await send("audio", audio=piece, content_type=f"audio/{codec}", request_id=REQUEST_ID)
                if socket.query_params.get("send_completion_event", "").lower() == "true":
                    await send("event", event_type="final")

    await socket.accept()
    player = asyncio.create_task(play())
    try:
        async for message in socket.iter_json():
            if message["type"] == "config":
                config.update(message["data"])
            elif message["type"] == "flush":
                flushes.put_nowait(Clock())
    finally:
        player.cancel()


def _played(clock: Clock, chunks: Iterable[tuple[float, bytes]], media_type: str) -> Response:
    async def play() -> AsyncIterator[bytes]:
        for at_ms, data in chunks:
            await clock.until(at_ms)
            yield data

    return StreamingResponse(play(), media_type=media_type, headers={"x-request-id": REQUEST_ID})
