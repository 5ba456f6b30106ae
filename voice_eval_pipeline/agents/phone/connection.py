"""A call over a real socket, in real time."""

import asyncio
from collections.abc import Mapping
from contextlib import AsyncExitStack, suppress
from math import ceil

from websockets.asyncio.client import ClientConnection

from voice_eval_pipeline.agents.clock import Stopwatch
from voice_eval_pipeline.agents.phone.call import PhoneCall, dropped, refused
from voice_eval_pipeline.faults import Fault, Kind
from voice_eval_pipeline.providers import sockets

# A call whose agent has stopped reading cannot keep its own time limit, since it is stuck in a send.
STUCK_SECONDS = 2


async def place_call(call: PhoneCall, url: str, headers: Mapping[str, str]) -> None:
    """Raises a Fault if the call cannot be made, or does not reach its end."""
    signed_url, signature = call.carrier.request(url)
    async with AsyncExitStack() as stack:
        try:
            async with asyncio.timeout(call.turn_seconds):
                socket = await stack.enter_async_context(
                    sockets.connect(signed_url, {**signature, **headers})
                )
        except TimeoutError:
            raise Fault(Kind.TIMEOUT, f"the agent did not answer within {call.turn_seconds:g} s") from None
        except Fault as fault:
            raise refused(fault) from None
        try:
            await _Line(call, socket).hold()
        except BaseException:
            # An agent that floods or has stopped reading would never finish a polite close.
            socket.transport.abort()
            raise


class _Line:
    def __init__(self, call: PhoneCall, socket: ClientConnection) -> None:
        self._call, self._socket = call, socket
        self._clock = Stopwatch()

    async def hold(self) -> None:
        call = self._call
        # If a send fails, the reason is in what is still to be received.
        with suppress(Fault):
            await self._send(call.carrier.start())
        self._clock, call.connected = Stopwatch(), True
        sides = asyncio.create_task(self._listen()), asyncio.create_task(self._speak())
        try:
            while not any(side.done() for side in sides):
                if (left := (call.deadline_ms - self._clock.now()) / 1000 + STUCK_SECONDS) <= 0:
                    call.now_ms = self._clock.now()
                    raise Fault(Kind.TIMEOUT, "the agent stopped reading the caller's audio")
                await asyncio.wait(sides, timeout=left, return_when=asyncio.FIRST_COMPLETED)
        finally:
            failures = [side.exception() for side in sides if not side.cancel()]
        if failure := next(filter(None, failures), None):
            raise failure
        with suppress(Fault, TimeoutError):
            async with asyncio.timeout(STUCK_SECONDS):
                await self._send(call.carrier.stop())

    async def _speak(self) -> None:
        """Each deadline counts from the call's start, so that lateness never adds up."""
        call = self._call
        while not call.over:
            if (wait_ms := call.next_tick_ms - self._clock.now()) > 0:
                await asyncio.sleep(ceil(wait_ms) / 1000)
                continue
            try:
                await self._send(call.tick(self._clock.now()))
            except Fault:
                # Left to the listener, which learns why the line closed.
                await asyncio.Event().wait()
            if not call.over:
                call.think()

    async def _listen(self) -> None:
        while True:
            try:
                message = await sockets.receive(self._socket)
            except Fault as fault:
                raise dropped(fault.status_code, fault.detail) if fault.status_code else fault from None
            if message is None:
                return self._call.hang_up(self._clock.now())
            self._call.receive(message, self._clock.now())

    async def _send(self, messages: list[bytes]) -> None:
        for message in messages:
            await sockets.send(self._socket, message)
