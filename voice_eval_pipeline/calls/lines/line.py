"""What a call needs of the line that carries it, and the encodings in which lines carry samples."""

import io
from abc import ABC, abstractmethod
from collections.abc import Sequence
from functools import cache
from typing import NamedTuple, Protocol

import numpy as np
import soundfile
from numpy.typing import NDArray

from voice_eval_pipeline.audio.speech_spans import Span
from voice_eval_pipeline.clock import Stopwatch
from voice_eval_pipeline.faults import Fault, Kind
from voice_eval_pipeline.suite.agent import Encoding

Pcm = NDArray[np.int16]

KEY_PRESS_MS = 100
_MU_LAW = {"format": "RAW", "subtype": "ULAW", "samplerate": 8000}


class Outgoing(NamedTuple):
    """What the caller sends at one tick of a call. Times are milliseconds since the call was answered."""

    now_ms: float
    # Each frame of the caller's audio, after the time at which it starts.
    frames: Sequence[tuple[int, Pcm]]
    keys: str
    # When the caller's next words start and end. Only a scripted agent is told.
    cues: Sequence[Span]


class Receiver(Protocol):
    """The caller's end of a line, which plays what the agent sends."""

    def play(self, samples: Pcm, now_ms: float) -> float:
        """Queues audio, and returns when it will have been played."""

    def clear(self, now_ms: float) -> None:
        """Drops the audio that is still queued."""


class Line(ABC):
    """An answered call's connection to the agent: audio and keys out; audio, `clear` and hang-up in."""

    # The length of each frame that it is sent.
    frame_ms: int
    # The id that the agent was given for this call.
    call_id: str
    # How the agent departed from the protocol, for the report's warnings.
    notes: set[str]

    @abstractmethod
    async def send(self, outgoing: Outgoing) -> None:
        """Called at every tick. Raises a Fault if the line has closed, which `listen` then explains."""

    @abstractmethod
    async def listen(self, receiver: Receiver, clock: Stopwatch) -> None:
        """Passes on what the agent sends until it hangs up. Raises a Fault if the line fails."""

    @abstractmethod
    async def hang_up(self) -> None:
        """Ends the call from the caller's side."""


def refused(fault: Fault) -> Fault:
    """Rewords a refusal for a call, since the usual advice is about a vendor's models and keys."""
    if fault.status_code:
        advice = "; check agent.url and agent.auth_env" if 400 <= fault.status_code < 429 else ""
        fault.message = f"the agent refused the call (HTTP {fault.status_code}){advice}"
    return fault


def dropped(close_code: int, reason: str = "") -> Fault:
    return Fault(Kind.TRANSPORT, f"the agent dropped the line (close code {close_code})", close_code, reason)


def encode(samples: Pcm, encoding: Encoding) -> bytes:
    if encoding == "linear16":
        return samples.astype("<i2", copy=False).tobytes()
    return _to_mu_law().take(samples.view(np.uint16)).tobytes()


def decode(data: bytes, encoding: Encoding) -> Pcm:
    if encoding == "linear16":
        return np.frombuffer(data, "<i2")
    return _from_mu_law().take(np.frombuffer(data, np.uint8))


@cache
def _to_mu_law() -> NDArray[np.uint8]:
    """A table, since calling the codec for each frame of each call would take too long."""
    soundfile.write(encoded := io.BytesIO(), np.arange(2**16, dtype=np.uint16).view(np.int16), **_MU_LAW)
    return np.frombuffer(encoded.getvalue(), np.uint8)


@cache
def _from_mu_law() -> Pcm:
    table: Pcm = soundfile.read(io.BytesIO(bytes(range(256))), dtype="int16", channels=1, **_MU_LAW)[0]
    return table
