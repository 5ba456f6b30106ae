"""A phone agent on a socket, which says what the fixture has for the call."""

import asyncio
import time
from contextlib import suppress
from math import inf

from msgspec.structs import replace
from starlette.websockets import WebSocket, WebSocketDisconnect

from voice_eval_pipeline.agents.phone.scripted import Close, ScriptedAgent
from voice_eval_pipeline.simulator.scripts import Scripts, refuse
from voice_eval_pipeline.suite.fixture import PhoneScript

PATH = "/phone/{protocol}/{encoding}/{rate:int}"


async def answer(scripts: Scripts, socket: WebSocket) -> None:
    key = scripts.turn(socket).key
    turns = range(1, len(scripts.references[key.case_id]) + 1)
    entries = [scripts.fixture.entry(replace(key, turn=turn)) for turn in turns]
    await asyncio.sleep(entries[0].connection_ms / 1000)
    if fault := entries[0].fault:
        await socket.send_denial_response(refuse(fault))
        return
    agent = ScriptedAgent(**socket.path_params, turns=[entry.agent or PhoneScript() for entry in entries])
    await socket.accept()
    with suppress(WebSocketDisconnect):
        await socket.receive_text()
        started = time.monotonic()
        while True:
            if (wait := started + agent.next_ms / 1000 - time.monotonic()) > 0:
                with suppress(TimeoutError):
                    async with asyncio.timeout(None if wait == inf else wait):
                        agent.hear(await socket.receive_text())
            elif isinstance(step := agent.take(), Close):
                await socket.close(step.code)
                return
            else:
                await socket.send_text(step.decode())
