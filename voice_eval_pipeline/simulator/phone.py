"""A phone agent on a socket, which says what the fixture has for the call."""

import asyncio
import time
from contextlib import suppress
from math import inf

import msgspec
from msgspec.structs import replace
from starlette.websockets import WebSocket, WebSocketDisconnect

from voice_eval_pipeline.audio.speech_spans import Span
from voice_eval_pipeline.calls.lines.carriers import CARRIERS
from voice_eval_pipeline.calls.lines.line import encode
from voice_eval_pipeline.calls.lines.scripted import SERVER_ERROR, ScriptedAgent
from voice_eval_pipeline.calls.lines.websocket import CUE_EVENT
from voice_eval_pipeline.simulator.scripts import Scripts, refuse
from voice_eval_pipeline.suite.fixture import PhoneScript

PATH = "/phone/{protocol}/{encoding}/{rate:int}"


async def answer(scripts: Scripts, socket: WebSocket) -> None:
    key, line = scripts.turn(socket).key, socket.path_params
    carrier, first = CARRIERS[line["protocol"]], scripts.fixture.entry(key)
    await asyncio.sleep(first.connection_ms / 1000)
    if fault := first.fault:
        await socket.send_denial_response(refuse(fault))
        return
    agent = ScriptedAgent(
        line["rate"], lambda n: scripts.fixture.entry(replace(key, turn=n)).agent or PhoneScript()
    )
    (play, mark, clear), stream = carrier.events, ""

    async def send(event: str, **body: object) -> None:
        await socket.send_text(
            msgspec.json.encode({"event": event, carrier.stream_key: stream, **body}).decode()
        )

    await socket.accept()
    with suppress(WebSocketDisconnect):
        while not stream:
            stream = (await socket.receive_json()).get(carrier.stream_key)
        started = time.monotonic()
        while True:
            if (wait := started + agent.next_ms / 1000 - time.monotonic()) > 0:
                with suppress(TimeoutError):
                    async with asyncio.timeout(None if wait == inf else wait):
                        if CUE_EVENT in (text := await socket.receive_text())[:30]:
                            agent.answer(Span(*msgspec.json.decode(text)["speech"]))
            elif not isinstance(step := agent.take(), str):
                # All at once, a second to a message, and then a mark.
                for at in range(0, len(step), line["rate"]):
                    await send(
                        play, media={"payload": encode(step[at : at + line["rate"]], line["encoding"])}
                    )
                await send(mark, mark={"name": "reply"}, name="reply")
            elif step == "clear":
                await send(clear)
            else:
                await socket.close(SERVER_ERROR if step == "crash" else 1000)
                return
