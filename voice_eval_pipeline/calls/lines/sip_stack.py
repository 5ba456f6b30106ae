"""One SIP call on baresip, in a process of its own, and the messages between it and the measuring process.

baresip allows one configuration in a process, sends on its own clock, and must be polled for audio. Kept
apart, it can neither delay nor crash another call. Times are `time.perf_counter` in milliseconds, a clock
that processes share.
"""

import asyncio
import logging
import socket
import sys
import time
from collections import deque
from contextlib import suppress
from typing import TYPE_CHECKING

import msgspec

if TYPE_CHECKING:
    from baresip import Call, StackEvent

BYTES_PER_MS = 16
PACKET_MS = 20
# Polling is most of a call's CPU time, so it starts only this long before the next packet is expected.
POLL_MS, EARLY_MS = 2, 3
# A delay is corrected once it has lasted this long. A shorter one is jitter.
SETTLE_MS = 200
TOLERANCE_MS = 3
# More than this is queued only while the stack is not sending, as on hold.
MAX_QUEUED_MS = 300
MAX_MESSAGE_BYTES = 2**20
# For the BYE to be answered, or challenged and sent again.
GOODBYE_SECONDS = 0.2


class Invite(msgspec.Struct, tag=True):
    uri: str
    transport: str
    # The two parts of the caller's address.
    caller: str
    domain: str
    user: str | None
    password: str
    headers: dict[str, str]
    codecs: tuple[str, ...]
    srtp: bool
    stun_server: str | None
    local_address: str | None
    certificates: str


class Speak(msgspec.Struct, tag=True):
    audio: bytes
    # When its last sample is due on the wire.
    due_ms: float
    keys: str


class Answered(msgspec.Struct, tag=True):
    call_id: str


class Heard(msgspec.Struct, tag=True):
    audio: bytes
    at_ms: float
    # The furthest that a packet of the caller's has been from its time.
    timing_error_ms: float


class Ended(msgspec.Struct, tag=True):
    # In the stack's words, which begin with the status if the agent gave one.
    reason: str
    is_transfer: bool = False


Message = Invite | Speak | Answered | Heard | Ended
_decode = msgspec.json.Decoder(Message).decode


def write(writer: asyncio.StreamWriter, message: Message) -> None:
    if not writer.is_closing():
        writer.write(msgspec.json.encode(message) + b"\n")


async def read(reader: asyncio.StreamReader) -> Message | None:
    """None once the other process has gone."""
    with suppress(ConnectionError, asyncio.IncompleteReadError):
        message: Message = _decode(await reader.readuntil())
        return message
    return None


class LastingDelay:
    """The least of a delay's recent readings, which is the part that is not jitter."""

    def __init__(self) -> None:
        self._readings: deque[tuple[float, float]] = deque()

    def add(self, at_ms: float, delay_ms: float) -> float | None:
        """Returns the lasting delay, once there are enough readings since the last `reset`."""
        self._readings.append((at_ms, delay_ms))
        if at_ms - self._readings[0][0] < SETTLE_MS:
            return None
        least = min(delay for _, delay in self._readings)
        self._readings.popleft()
        return least

    def reset(self) -> None:
        self._readings.clear()


class _Sender:
    """Keeps the caller's audio on the call's clock, although the stack takes it on its own."""

    def __init__(self, call: "Call") -> None:
        self._audio, self._delay = call.audio, LastingDelay()
        # When the last sample that was queued is due, and how many bytes were queued at the last look.
        self._due_ms, self._queued = 0.0, 0
        self.sent_at_ms = 0.0
        # To be left out of the next frames or, if negative, added before them.
        self._correction_ms = 0
        self._is_aligned = False
        self.timing_error_ms = 0.0

    def queue(self, speak: Speak) -> None:
        left_out_ms = min(self._correction_ms, len(speak.audio) // BYTES_PER_MS)
        self._correction_ms -= left_out_ms
        padding = bytes(max(0, -left_out_ms) * BYTES_PER_MS)
        self._due_ms = speak.due_ms
        self._queued += self._audio.write(padding + speak.audio[max(0, left_out_ms) * BYTES_PER_MS :])

    def watch(self) -> None:
        """Each time that a packet has left, compares that moment with when it was due."""
        queued, now_ms = self._audio.info().tx_buffered, _now_ms()
        has_sent, self._queued = queued < self._queued, queued
        if queued > MAX_QUEUED_MS * BYTES_PER_MS:
            self._audio.flush_tx()
            self.restart()
        elif has_sent:
            self.sent_at_ms = now_ms
            late_ms = now_ms - (self._due_ms - queued / BYTES_PER_MS)
            if self._is_aligned:
                self.timing_error_ms = max(self.timing_error_ms, abs(late_ms))
            if self._correction_ms or (lasting_ms := self._delay.add(now_ms, late_ms)) is None:
                return
            if abs(lasting_ms) > TOLERANCE_MS:
                self._correction_ms = round(lasting_ms)
                self._delay.reset()
            else:
                self._is_aligned = True

    def restart(self) -> None:
        self._is_aligned, self._queued = False, 0
        self._delay.reset()


async def _hold_call(link: socket.socket) -> None:
    import baresip

    reader, writer = await asyncio.open_connection(sock=link, limit=MAX_MESSAGE_BYTES)
    if not isinstance(invite := await read(reader), Invite):
        return
    options = ["mediaenc=srtp-mand"] if invite.srtp else []
    options += ["medianat=stun", f"stunserver=stun:{invite.stun_server}"] if invite.stun_server else []
    # The jitter buffer would add 100 ms to every wait.
    lines = ["audio_jitter_buffer_type off", "dns_getaddrinfo yes", f"sip_transports {invite.transport}"]
    lines += ["sip_verify_server yes", f'sip_cafile "{invite.certificates}"']
    config = baresip.Config(invite.local_address, max_concurrent_calls=1, extra_config_text="\n".join(lines))
    runtime, events = baresip.Runtime(), asyncio.Queue["StackEvent"]()
    # From before the call is placed, since a quick answer may come before `dial` returns.
    runtime.subscribe(events.put_nowait)
    try:
        await runtime.start(config)
        account = baresip.Account(
            invite.caller,
            invite.domain,
            invite.password,
            reg_interval=0,
            transport=invite.transport,
            audio_codecs=invite.codecs,
            auth_user=invite.user,
            extra_params=tuple(options),
        )
        call = await (await baresip.UserAgent.create(runtime, account)).dial(invite.uri, invite.headers)
    except (baresip.BaresipError, ValueError) as error:
        write(writer, Ended(str(error)))
        return
    await _carry(call, events, reader, writer)
    with suppress(baresip.BaresipError):
        await call.hangup()
        await asyncio.sleep(GOODBYE_SECONDS)
    await runtime.close()


async def _carry(
    call: "Call",
    events: asyncio.Queue["StackEvent"],
    reader: asyncio.StreamReader,
    writer: asyncio.StreamWriter,
) -> None:
    """Passes audio and keys along until the measuring process closes its end."""
    from baresip import BaresipError, Event

    sender, keys, answered = _Sender(call), asyncio.Queue[str](), asyncio.Event()

    async def report() -> None:
        while True:
            if (event := await events.get()).call != call.handle:
                continue
            if event.event is Event.CALL_ESTABLISHED:
                # What came before the answer was ringing.
                with suppress(BaresipError):
                    call.audio.read(MAX_MESSAGE_BYTES // 2)
                write(writer, Answered(event.call_id or ""))
                answered.set()
            elif event.event is Event.CALL_REDIRECT:
                write(writer, Ended("302 Redirected"))
            elif event.event in (Event.CALL_CLOSED, Event.CALL_TRANSFER):
                write(writer, Ended(event.text or "", is_transfer=event.event is Event.CALL_TRANSFER))

    async def poll() -> None:
        heard_at_ms = 0.0
        await answered.wait()
        while True:
            try:
                if audio := call.audio.read(1000 * BYTES_PER_MS):
                    heard_at_ms = _now_ms()
                    write(writer, Heard(audio, heard_at_ms, sender.timing_error_ms))
                    await writer.drain()
                sender.watch()
            except BaresipError:
                # A re-INVITE has replaced the streams, or the call is on hold.
                sender.restart()
            next_ms = min(heard_at_ms, sender.sent_at_ms) + PACKET_MS - EARLY_MS
            await asyncio.sleep(max(POLL_MS, next_ms - _now_ms()) / 1000)

    async def press() -> None:
        while True:
            with suppress(BaresipError):
                await call.send_dtmf(await keys.get())

    chores = asyncio.gather(report(), poll(), press(), return_exceptions=True)
    while isinstance(speak := await read(reader), Speak):
        with suppress(BaresipError):
            sender.queue(speak)
        for key in speak.keys:
            keys.put_nowait(key)
    chores.cancel()
    with suppress(asyncio.CancelledError):
        await chores


def _now_ms() -> float:
    return time.perf_counter() * 1000


if __name__ == "__main__":
    # Not at the top, since Windows has neither it nor baresip.
    import uvloop

    # The stack's log quotes addresses and headers.
    logging.disable()
    uvloop.run(_hold_call(socket.socket(fileno=sys.stdin.fileno())))
