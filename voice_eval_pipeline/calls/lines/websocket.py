"""A line over a carrier's WebSocket: its messages and marks, and a limit on what an agent sends."""

import asyncio
from collections import deque
from collections.abc import AsyncIterator, Iterable, Mapping
from contextlib import AsyncExitStack, asynccontextmanager, suppress

import msgspec
from websockets.asyncio.client import ClientConnection
from websockets.exceptions import ConnectionClosed

from voice_eval_pipeline.calls.lines.carriers import Carrier, Command
from voice_eval_pipeline.calls.lines.line import (
    Ending,
    Line,
    Outgoing,
    Pcm,
    Receiver,
    Resampler,
    decode,
    dropped,
    encode,
    refused,
    unanswered,
)
from voice_eval_pipeline.clock import Stopwatch
from voice_eval_pipeline.faults import Fault, Kind
from voice_eval_pipeline.providers import sockets
from voice_eval_pipeline.suite.agent import PhoneSettings

# Far above what a whole reply sent at once, or any paced stream, comes to.
BURST_BYTES, BYTES_PER_SECOND = 32 * 2**20, 256 * 2**10
BURST_MESSAGES, MESSAGES_PER_SECOND = 20_000, 500
CUE_EVENT = "simulated_turn"


@asynccontextmanager
async def open_stream(
    carrier: Carrier, settings: PhoneSettings, timeout_seconds: float, simulator_headers: Mapping[str, str]
) -> AsyncIterator[Line]:
    """Opens the agent's socket as the carrier would. Raises a Fault if the call is not answered."""
    signature = carrier.proof(url := carrier.stream_url, {})
    async with AsyncExitStack() as stack:
        try:
            async with asyncio.timeout(timeout_seconds):
                opening = sockets.connect(url, {**signature, **simulator_headers})
                socket = await stack.enter_async_context(opening)
        except TimeoutError:
            raise unanswered(timeout_seconds) from None
        except Fault as fault:
            key = "answer_url's stream" if settings.answer_url else "url"
            refused(fault, key, was_signed=bool(signature))
            if settings.answer_url and fault.kind is Kind.TRANSPORT:
                fault.message = f"at the stream that the agent's webhook named, {fault.message}"
            # What the webhook's answer lacked may be the cause.
            fault.message = "; ".join([fault.message, *sorted(carrier.notes)])
            raise
        line = WebSocketLine(carrier, socket, settings, sends_cues=bool(simulator_headers))
        try:
            await line.start()
            yield line
        except BaseException:
            # An agent that floods or has stopped reading would never finish a polite close.
            socket.transport.abort()
            raise


class WebSocketLine(Line):
    def __init__(
        self, carrier: Carrier, socket: ClientConnection, settings: PhoneSettings, *, sends_cues: bool
    ) -> None:
        self.frame_ms, self.call_id, self.notes = settings.frame_ms, carrier.call_id, carrier.notes
        self._carrier, self._socket, self._sends_cues = carrier, socket, sends_cues
        # The agent's marks, each after the time at which the audio before it will have been played.
        self._marks: deque[tuple[float, str | int]] = deque()
        self._queued_until_ms = 0.0
        self._answers: list[bytes] = []
        self._tape_rate, self._half_sample = settings.sample_rate, b""
        # A webhook may ask for another rate than the call's, and Plivo plays each message at its own.
        self._to_line = Resampler(self._tape_rate, carrier.details.sample_rate)
        self._played_format = carrier.details.encoding, carrier.details.sample_rate
        self._to_tape = Resampler(carrier.details.sample_rate, self._tape_rate)
        self._received_bytes = self._received_messages = 0

    async def start(self) -> None:
        # If a send fails, the reason is in what is still to be received.
        with suppress(Fault):
            await self._send(self._carrier.start())

    async def send(self, outgoing: Outgoing) -> None:
        carrier, (now_ms, frames, keys, cues) = self._carrier, outgoing
        due, self._answers = self._answers, []
        if self._sends_cues:
            due += (msgspec.json.encode({"event": CUE_EVENT, "speech": cue}) for cue in cues)
        for at_ms, frame in frames:
            due.append(carrier.media(encode(self._to_line.convert(frame), carrier.details.encoding), at_ms))
        due += (carrier.dtmf(key, round(now_ms)) for key in keys)
        await self._send([*due, *self._played_marks(now_ms)])

    async def listen(self, receiver: Receiver, clock: Stopwatch) -> Ending:
        with suppress(ConnectionClosed):
            while True:
                # Read directly, since only the socket tells a text frame from a binary one.
                message = await self._socket.recv()
                self._receive(message, receiver, clock.now())
        try:
            # On a closed socket, this says why it closed.
            await sockets.receive(self._socket)
        except Fault as fault:
            raise dropped(fault.status_code, fault.detail) if fault.status_code else fault from None
        return "agent"

    async def hang_up(self) -> None:
        await self._send(self._carrier.stop())

    def _receive(self, message: bytes | str, receiver: Receiver, now_ms: float) -> None:
        self._received_bytes += len(message)
        self._received_messages += 1
        if (
            self._received_bytes > BURST_BYTES + BYTES_PER_SECOND * now_ms / 1000
            or self._received_messages > BURST_MESSAGES + MESSAGES_PER_SECOND * now_ms / 1000
        ):
            raise Fault(Kind.PROTOCOL, "the agent flooded the line with messages")
        carrier = self._carrier
        if (command := carrier.read(message)) is None:
            return
        if command.kind == "play":
            self._queued_until_ms = receiver.play(self._samples(command), now_ms)
            if note := carrier.objection(len(message), len(command.audio), self._queued_until_ms - now_ms):
                self.notes.add(note)
        elif command.kind == "mark":
            self._marks.append((self._queued_until_ms, command.name))
        else:
            receiver.clear(now_ms)
            self._answers += self._played_marks(now_ms)
            self._answers += carrier.cleared([name for _, name in self._marks])
            self._marks.clear()
            self._queued_until_ms, self._half_sample = now_ms, b""

    def _samples(self, command: Command) -> Pcm:
        details = self._carrier.details
        encoding, rate = command.audio_format or (details.encoding, details.sample_rate)
        if (encoding, rate) != self._played_format:
            self._played_format, self._half_sample = (encoding, rate), b""
            self._to_tape = Resampler(rate, self._tape_rate)
        audio = self._half_sample + command.audio
        whole = len(audio) // 2 * 2 if encoding == "linear16" else len(audio)
        self._half_sample = audio[whole:]
        return self._to_tape.convert(decode(audio[:whole], encoding))

    def _played_marks(self, now_ms: float) -> list[bytes]:
        played = []
        while self._marks and self._marks[0][0] <= now_ms:
            played.append(self._carrier.played(self._marks.popleft()[1]))
        return played

    async def _send(self, messages: Iterable[bytes]) -> None:
        for message in messages:
            await sockets.send(self._socket, message)
