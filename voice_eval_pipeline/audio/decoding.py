"""Audio files and bytes, as mono samples between -1 and 1."""

import hashlib
import io
import re
import struct
import sys
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
import soundfile
import soxr
from numpy.typing import NDArray

Samples: TypeAlias = NDArray[np.float32]

MOST_BYTES = 512 * 2**20
MOST_SECONDS = 1800
WAV_HEADER_BYTES = 44
UNKNOWN_LENGTH = 0xFFFFFFFF
BLOCK_FRAMES = 2**16
# An MP3's largest frame over its smallest.
MP3_BIT_RATE_RANGE = 21
MP3_FRAMES = 576
ID3V1_BYTES = 128


class UnreadableAudio(Exception):
    """Its message completes a sentence that starts with the file's name."""


class TooLong(UnreadableAudio):
    pass


@dataclass(frozen=True, slots=True)
class Sound:
    samples: Samples
    rate: int

    @property
    def seconds(self) -> float:
        return len(self.samples) / self.rate

    def at_rate(self, rate: int) -> "Sound":
        return self if rate == self.rate else Sound(soxr.resample(self.samples, self.rate, rate), rate)

    def pcm(self) -> bytes:
        """Signed 16-bit little-endian."""
        return np.clip(np.rint(self.samples * 32768), -32768, 32767).astype("<i2").tobytes()


@dataclass(frozen=True, slots=True)
class ClipFacts:
    sha256: str
    seconds: float


def inspect_clip(path: Path) -> ClipFacts:
    """Decodes the whole file, since a header can promise audio that is not there."""
    data = _read(path)
    return ClipFacts(hashlib.sha256(data).hexdigest(), decode(data).seconds)


def read_clip(path: Path) -> Sound:
    """A float file may pass full scale. It is turned down, since clipping would distort the speech."""
    sound = decode(_read(path))
    peak = np.abs(sound.samples).max()
    return Sound(sound.samples / peak, sound.rate) if peak > 1 else sound


class _Stream(soundfile.SoundFile):  # type: ignore[misc]
    def seekable(self) -> bool:
        """Soundfile seeks after each read, which fails in a FLAC stream that does not state its length."""
        return False


class _Overstated(io.BytesIO):
    """Claims to be far longer than it is.

    Without a Xing header, libsndfile guesses an MP3's length from its size and first frame, and stops there.
    """

    def __init__(self, data: bytes) -> None:
        super().__init__(data)
        self._claimed = len(data) * MP3_BIT_RATE_RANGE + ID3V1_BYTES

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        return super().seek(self._claimed + offset) if whence == io.SEEK_END else super().seek(offset, whence)

    def readinto(self, buffer: Any) -> int:
        if self.tell() != self._claimed - ID3V1_BYTES:
            return super().readinto(buffer)
        # The decoder looks for a tag at the very end, and gives up if it cannot read there.
        return io.BytesIO(bytes(ID3V1_BYTES)).readinto(buffer)


def _source(data: bytes) -> io.BytesIO:
    is_mp3 = re.match(rb"ID3|\xff[\xe2\xe3\xf2\xf3\xfa\xfb]", data)
    if is_mp3 and not re.search(rb"(Xing|Info)\0\0\0", data):
        return _Overstated(data)
    return io.BytesIO(_with_true_length(data))


def starts_to_play(data: bytes) -> bool:
    """Whether the start of a stream decodes to at least one sample."""
    try:
        with _Stream(io.BytesIO(data)) as file:
            return len(file.read(1)) > 0
    except soundfile.SoundFileError:
        return False


def decode(data: bytes, most_samples: int = sys.maxsize, **raw_format: Any) -> Sound:
    """`raw_format` describes audio that has no header, in soundfile's terms."""
    source = io.BytesIO(data) if raw_format else _source(data)
    overstated = isinstance(source, _Overstated)
    size = MP3_FRAMES if overstated else BLOCK_FRAMES
    blocks = []
    try:
        with _Stream(source, **raw_format) as file:
            rate = file.samplerate
            # Block by block, because a streamed file does not know its own length.
            while len(block := file.read(size, dtype="float32", always_2d=True)):
                blocks.append(block.mean(axis=1))
                if (len(blocks) - 1) * size > (most := min(MOST_SECONDS * rate, most_samples)):
                    raise TooLong(f"is longer than the limit of {most // rate} s; cut it into turns")
    except soundfile.SoundFileError:
        # A streamed MP3 may stop in the middle of its last frame.
        if not (overstated and blocks and source.tell() >= len(data)):
            raise UnreadableAudio("is not readable audio; save it as WAV, FLAC, MP3 or Ogg") from None
    if not blocks:
        raise UnreadableAudio("holds no audio; record or export it again")
    samples = np.concatenate(blocks)
    if not np.isfinite(samples).all():
        raise UnreadableAudio("holds samples that are not numbers; export it again")
    return Sound(samples, rate)


def wav_header(rate: int, data_bytes: int | None = None) -> bytes:
    """For mono 16-bit PCM. Without a length, it is the header of a stream."""
    riff, data = (UNKNOWN_LENGTH, UNKNOWN_LENGTH) if data_bytes is None else (36 + data_bytes, data_bytes)
    fields = (b"RIFF", riff, b"WAVE", b"fmt ", 16, 1, 1, rate, rate * 2, 2, 16, b"data", data)
    return struct.pack("<4sI4s4sIHHIIHH4sI", *fields)


def wav_data_start(data: bytes) -> int | None:
    """Where a WAV file's samples begin; None for anything else."""
    if data[:4] != b"RIFF" or data[8:12] != b"WAVE":
        return None
    position = 12
    while position + 8 <= len(data):
        name, size = struct.unpack_from("<4sI", data, position)
        if name == b"data":
            return position + 8
        position += 8 + size + size % 2
    return None


def _with_true_length(data: bytes) -> bytes:
    """A WAV written to a pipe has a placeholder for its length, often 0."""
    start = wav_data_start(data)
    if start is None:
        return data
    (stated,) = struct.unpack_from("<I", data, start - 4)
    if start + stated <= len(data) and _only_metadata(data, start + stated):
        return data
    sizes = struct.pack("<I", len(data) - 8), struct.pack("<I", len(data) - start)
    return b"".join((data[:4], sizes[0], data[8 : start - 4], sizes[1], data[start:]))


def _only_metadata(data: bytes, position: int) -> bool:
    position += position % 2
    head = data[position : position + 8]
    if len(head) < 8 or head[:3] in (b"ID3", b"TAG"):
        return True
    fits = position + 8 + int.from_bytes(head[4:], "little") <= len(data)
    return fits and re.fullmatch(rb"[\w ]{4}", head[:4]) is not None


def _read(path: Path) -> bytes:
    try:
        if not path.is_file():
            raise UnreadableAudio("is not a file" if path.exists() else "does not exist; correct the path")
        if path.stat().st_size > MOST_BYTES:
            raise UnreadableAudio(f"is larger than the limit of {MOST_BYTES // 2**20} MiB; cut it into turns")
        return path.read_bytes()
    except OSError as error:
        raise UnreadableAudio(f"cannot be read: {error.strerror}") from None
