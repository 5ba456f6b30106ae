"""Serves the suite's local models in OpenAI's protocol."""

import os
from collections.abc import Callable, Iterator
from typing import TypeVar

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

Model = TypeVar("Model")


def build_app(wanted: list[list[str]]) -> Starlette:
    """Each of `wanted` is a stage, a model and, for speech, a voice."""
    os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")
    os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
    try:
        from voice_eval_pipeline.providers.local import models
    except ImportError as error:
        raise VoiceEvalError(f"local models need the extra `local`, and {error.name} is missing") from error
    listeners, writers = _load(wanted, "stt", models.Whisper), _load(wanted, "llm", models.LanguageModel)
    voices = _load(wanted, "tts", models.Piper)

    async def transcribe(request: Request) -> Response:
        async with request.form() as form:
            model, language, upload = listeners[str(form["model"]),], form.get("language"), form["file"]
            assert isinstance(upload, UploadFile) and not isinstance(language, UploadFile)
            sound = decode(await upload.read())
        if not model.knows(language):
            return JSONResponse({"error": {"code": "language_not_supported"}}, 400)
        return JSONResponse({"text": await run_in_threadpool(model.transcribe, sound, language)})

    async def chat(request: Request) -> Response:
        body = await request.json()
        usage: dict[str, int] = {}
        pieces = writers[body["model"],].reply(
            body["messages"], body["max_tokens"], body.get("temperature", 1), usage
        )
        return StreamingResponse(_events(pieces, usage, body["max_tokens"]), media_type="text/event-stream")

    async def speech(request: Request) -> Response:
        body = await request.json()
        audio = voices[body["model"], body["voice"]].speak(body["input"], body["speed"])
        return StreamingResponse(audio, media_type="audio/wav")

    routes = {"/audio/transcriptions": transcribe, "/chat/completions": chat, "/audio/speech": speech}
    return Starlette(routes=[Route(path, handler, methods=["POST"]) for path, handler in routes.items()])


def _load(wanted: list[list[str]], stage: str, load: Callable[..., Model]) -> dict[tuple[str, ...], Model]:
    loaded = {}
    for names in (tuple(names) for kind, *names in wanted if kind == stage):
        try:
            loaded[names] = load(*names)
        except Exception as error:
            raise VoiceEvalError(f"the {stage} model {' '.join(names)} cannot be loaded: {error}") from error
    return loaded


def _events(pieces: Iterator[str], usage: dict[str, int], max_tokens: int) -> Iterator[bytes]:
    def event(choice: dict[str, object], **more: object) -> bytes:
        return b"data: %s\n\n" % msgspec.json.encode({"choices": [choice], **more})

    for piece in pieces:
        yield event({"delta": {"content": piece}})
    # Without usage, generation failed, and the stream must not look complete.
    if usage:
        cut_short = usage["completion_tokens"] >= max_tokens
        yield event({"finish_reason": "length" if cut_short else "stop"}, usage=usage)
        yield b"data: [DONE]\n\n"


if __name__ == "__main__":
    serve(build_app)
