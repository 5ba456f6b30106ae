"""What a call needs of the line that carries it, and the encodings in which lines carry samples."""

import io
from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from typing import Literal, NamedTuple, Protocol

import numpy as np
import soundfile
import soxr
from numpy.typing import NDArray

from voice_eval_pipeline.audio.speech_spans import Span
from voice_eval_pipeline.clock import Stopwatch
from voice_eval_pipeline.faults import Fault, Kind
from voice_eval_pipeline.suite.agent import Encoding

Pcm = NDArray[np.int16]
# How the agent ended a call: it hung up, or it passed the caller on.
Ending = Literal["agent", "transfer"]

KEY_PRESS_MS = 100
# Longer than half of the resampler's filter.
RESAMPLER_MARGIN_MS = 20
_MU_LAW = {"format": "RAW", "subtype": "ULAW", "samplerate": 8000}


@dataclass(frozen=True, slots=True, repr=False)
class CallDetails:
    """What one call is placed with. Its secrets are filled in, so it is never shown."""

    url: str
    token: str | None
    parameters: dict[str, str]
    query: dict[str, str]
    caller_number: str
    called_number: str
    encoding: Encoding
    sample_rate: int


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
    # A line that sends on a clock of its own is given each frame this long before it is due.
    lead_ms: int = 0
    # The furthest that such a line has been from the call's clock.
    timing_error_ms: float = 0.0
    # The id that the agent was given for this call.
    call_id: str
    # How the agent departed from the protocol, for the report's warnings.
    notes: set[str]

    @abstractmethod
    async def send(self, outgoing: Outgoing) -> None:
        """Called at every tick. Raises a Fault if the line has closed, which `listen` then explains."""

    @abstractmethod
    async def listen(self, receiver: Receiver, clock: Stopwatch) -> Ending:
        """Passes on what the agent sends until it ends the call. Raises a Fault if the line fails."""

    @abstractmethod
    async def hang_up(self) -> None:
        """Ends the call from the caller's side."""


def refused(fault: Fault, key: str = "url", *, was_signed: bool = True) -> Fault:
    """Rewords an HTTP refusal for a call, since the usual advice is about a vendor's models and keys."""
    if not (status := fault.status_code):
        return fault
    fault.message = f"the agent refused the call (HTTP {status})"
    if status < 400:
        fault.kind = Kind.INVALID_REQUEST
        fault.message += f"; redirects are not followed, so check agent.{key}, including a trailing slash"
    elif status in (401, 402):
        fault.message += "; check agent.auth_env"
    elif status < 429:
        fault.message += f"; check the path of agent.{key}, including a trailing slash, and agent.auth_env"
    # FastAPI answers 403 to a socket on an unknown path.
    if status == 403 and not was_signed:
        fault.kind = Kind.INVALID_REQUEST
    return fault


def unanswered(seconds: float) -> Fault:
    return Fault(Kind.TIMEOUT, f"the agent did not answer within {seconds:g} s")


def dropped(close_code: int, reason: str = "") -> Fault:
    return Fault(Kind.TRANSPORT, f"the agent dropped the line (close code {close_code})", close_code, reason)


class Resampler:
    """Converts a stream piece by piece. A streaming resampler would hold samples back, adding to waits."""

    def __init__(self, from_rate: int, to_rate: int) -> None:
        self._from_rate, self._to_rate = from_rate, to_rate
        self._before: Pcm = np.zeros(from_rate * RESAMPLER_MARGIN_MS // 1000, np.int16)

    def convert(self, samples: Pcm) -> Pcm:
        if self._from_rate == self._to_rate or not len(samples):
            return samples
        margin, ratio = len(self._before), self._to_rate / self._from_rate
        known = np.concatenate([self._before, samples])
        self._before = known[-margin:]
        # A mirror image stands in for what has not come yet, so that the piece does not end in a click.
        padded = np.pad(known.astype(np.float32), (0, margin), "reflect", reflect_type="odd")
        converted = soxr.resample(padded, self._from_rate, self._to_rate, "MQ")
        piece = converted[round(margin * ratio) :][: round(len(samples) * ratio)]
        result: Pcm = piece.clip(-32768, 32767).astype(np.int16)
        return result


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
