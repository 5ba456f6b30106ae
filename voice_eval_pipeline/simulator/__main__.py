"""The simulator's process: every provider's endpoints on one loopback port."""

from functools import partial
from pathlib import Path
from typing import Any

import msgspec
from starlette.applications import Starlette
from starlette.routing import BaseRoute, Route, WebSocketRoute

from voice_eval_pipeline.providers.loopback import serve
from voice_eval_pipeline.simulator import phone, recognition, replies
from voice_eval_pipeline.simulator.recognition import DIALECTS
from voice_eval_pipeline.simulator.scripts import Scripts
from voice_eval_pipeline.suite.fixture import Simulation, load_fixture

POSTS = {
    "/v1/chat/completions": replies.chat,
    "/v2/chat/completions": replies.chat,
    "/speech-to-text": recognition.upload,
    "/text-to-speech/stream": replies.speech,
    "/chat/completions": replies.chat,
    "/audio/speech": replies.speech,
    "/audio/transcriptions": recognition.upload,
}


def build_app(settings: dict[str, Any]) -> Starlette:
    simulation = msgspec.convert(settings, Simulation)
    return simulator(Scripts(load_fixture(Path(simulation.fixture)), simulation.references))


def simulator(scripts: Scripts) -> Starlette:
    routes: list[BaseRoute] = [
        *(Route(path, partial(handler, scripts), methods=["POST"]) for path, handler in POSTS.items()),
        *(WebSocketRoute(path, partial(recognition.stream, scripts, say)) for path, say in DIALECTS.items()),
        WebSocketRoute("/text-to-speech/ws", partial(replies.speech_socket, scripts)),
        WebSocketRoute(phone.PATH, partial(phone.answer, scripts)),
    ]
    return Starlette(routes=routes)


if __name__ == "__main__":
    serve(build_app)
