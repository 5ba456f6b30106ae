"""Serves the suite's local models in OpenAI's protocol."""

import os
from collections.abc import Iterator
from typing import Any

import msgspec
from starlette.applications import Starlette
from starlette.concurrency import run_in_threadpool
from starlette.datastructures import UploadFile
from starlette.requests import Request
from starlette.responses import JSONResponse, Response, StreamingResponse
from starlette.routing import Route

from voice_eval_pipeline.audio.decoding import decode
from voice_eval_pipeline.errors import VoiceEvalError
from voice_eval_pipeline.providers.loopback import serve


def load(wanted: list[list[str]]) -> dict[tuple[str, ...], Any]:
    """Each of `wanted` is a stage, a model and, for speech, a voice."""
    os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")
    try:
        from voice_eval_pipeline.providers.local import models
    except ImportError as error:
        raise VoiceEvalError(f"local models need the extra `local`, and {error.name} is missing") from error
    loaders: dict[str, Any] = {"stt": models.Whisper, "llm": models.Chat, "tts": models.Piper}
    loaded = {}
    for stage, *names in wanted:
        try:
            loaded[stage, *names] = loaders[stage](*names)
        except Exception as error:
            raise VoiceEvalError(f"the {stage} model {' '.join(names)} cannot be loaded: {error}") from error
    return loaded


def build_app(wanted: list[list[str]]) -> Starlette:
    loaded = load(wanted)

    async def transcribe(request: Request) -> Response:
        async with request.form() as form:
            model, language, upload = loaded["stt", str(form["model"])], form.get("language"), form["file"]
            assert isinstance(upload, UploadFile)
            sound = decode(await upload.read())
        if not model.knows(language):
            return JSONResponse({"error": {"code": "language_not_supported"}}, 400)
        return JSONResponse({"text": await run_in_threadpool(model.transcribe, sound, language)})

    async def chat(request: Request) -> Response:
        body = await request.json()
        return StreamingResponse(_events(loaded["llm", body["model"]], body), media_type="text/event-stream")

    async def speech(request: Request) -> Response:
        body = await request.json()
        audio = loaded["tts", body["model"], body["voice"]].speak(body["input"], body["speed"])
        return StreamingResponse(audio, media_type="audio/wav")

    routes = {"/audio/transcriptions": transcribe, "/chat/completions": chat, "/audio/speech": speech}
    return Starlette(routes=[Route(path, handler, methods=["POST"]) for path, handler in routes.items()])


def _events(model: Any, body: dict[str, Any]) -> Iterator[bytes]:
    def event(choice: dict[str, Any], **more: Any) -> bytes:
        return b"data: %s\n\n" % msgspec.json.encode({"choices": [choice], **more})

    usage: dict[str, int] = {}
    for piece in model.reply(body["messages"], body["max_tokens"], body["temperature"], usage):
        yield event({"delta": {"content": piece}})
    # Without usage, generation failed, and the stream must not look complete.
    if usage:
        cut_short = usage["completion_tokens"] >= body["max_tokens"]
        yield event({"finish_reason": "length" if cut_short else "stop"}, usage=usage)
        yield b"data: [DONE]\n\n"


if __name__ == "__main__":
    serve(build_app)
