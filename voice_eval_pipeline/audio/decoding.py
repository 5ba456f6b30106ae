"""A turn's audio, from a file, a stretch of one, or bytes, as mono samples between -1 and 1."""

import hashlib
import io
import struct
import sys
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import soundfile
import soxr

from voice_eval_pipeline.audio.containers import UNKNOWN_LENGTH
from voice_eval_pipeline.audio.reading import Block, Stream, audio_file, decode_blocks, read_blocks
from voice_eval_pipeline.audio.reading import Samples as Samples
from voice_eval_pipeline.audio.reading import UnreadableAudio as UnreadableAudio

MAX_BYTES = 512 * 2**20
MAX_SECONDS = 1800
WAV_HEADER_BYTES = 44
# A transcript's last time is often rounded up past the recording's last sample.
END_TOLERANCE_MS = 500
# The mix's share of the power that unrelated channels would give it.
CANCELLED_BELOW = 0.1
CUT_IT = "cut it into turns with start_ms and end_ms"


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

    def wav(self) -> bytes:
        return wav_header(self.rate, len(samples := self.pcm())) + samples

    def pcm(self) -> bytes:
        """Signed 16-bit little-endian."""
        return np.clip(np.rint(self.samples * 32768), -32768, 32767).astype("<i2").tobytes()


@dataclass(frozen=True, slots=True)
class ClipFacts:
    sha256: str
    seconds: float


@dataclass(frozen=True, slots=True)
class Stretch:
    """The piece of a recording that is one turn. Channels count from 0, and None mixes them all."""

    channel: int | None = None
    start_ms: float | None = None
    end_ms: float | None = None

    @property
    def is_whole(self) -> bool:
        return self.channel is None and not self.start_ms and self.end_ms is None


WHOLE = Stretch()


def inspect_clip(path: Path, stretch: Stretch | None = None) -> ClipFacts:
    """Decodes the whole clip, since a header can promise audio that is not there."""
    stretch = stretch or WHOLE
    return ClipFacts(seconds=_read(path, stretch).seconds, sha256=_digest(path, stretch))


def read_clip(path: Path, stretch: Stretch | None = None, *, sha256: str | None = None) -> Sound:
    """`sha256` is the digest that `inspect_clip` gave, if the clip must still be that one."""
    sound = _read(path, stretch or WHOLE)
    if sha256 and sha256 != _digest(path, stretch or WHOLE):
        raise UnreadableAudio("has changed since the run began")
    # A float file may pass full scale. It is turned down, since clipping would distort the speech.
    peak = np.abs(sound.samples).max()
    return Sound(sound.samples / peak, sound.rate) if peak > 1 else sound


def _digest(path: Path, stretch: Stretch) -> str:
    file = audio_file(path)
    # What is cached under a joined file's plain digest may be of its first part alone.
    if stretch.is_whole and len(file.parts) == 1:
        return file.sha256
    covered = f"{file.sha256} {stretch.channel} {stretch.start_ms or 0:.3f} {stretch.end_ms or 0:.3f}"
    return hashlib.sha256(covered.encode()).hexdigest()


def _read(path: Path, stretch: Stretch) -> Sound:
    start_ms, end_ms = stretch.start_ms or 0, stretch.end_ms
    if stretch.is_whole and audio_file(path).size > MAX_BYTES:
        raise UnreadableAudio(f"is larger than the limit of {MAX_BYTES // 2**20} MiB; {CUT_IT}")
    if end_ms is not None and end_ms <= start_ms:
        raise UnreadableAudio(f"has nothing from {start_ms:.0f} to {end_ms:.0f} ms; end_ms must be the later")
    sound, cancelled = _mono(read_blocks(path, start_ms, end_ms), stretch)
    if cancelled:
        raise UnreadableAudio("has channels that cancel when they are mixed; set channel, or save it as mono")
    if end_ms is not None and (last := start_ms + sound.seconds * 1000) < end_ms - END_TOLERANCE_MS:
        raise UnreadableAudio(f"ends at {last:.0f} ms, before end_ms {end_ms:.0f}; correct it")
    return sound


def _mono(blocks: Iterable[Block], stretch: Stretch, most_samples: int = sys.maxsize) -> tuple[Sound, bool]:
    """The sound, and whether the channels cancelled in it."""
    pieces, frames, apart, mixed, channel = [], 0, 0.0, 0.0, stretch.channel
    for block in blocks:
        channels = block.samples.shape[1]
        if channel is not None and not 0 <= channel < channels:
            held = "only channel 0" if channels == 1 else f"channels 0 to {channels - 1}"
            raise UnreadableAudio(f"has no channel {channel}, but {held}")
        pieces.append(block.samples.mean(axis=1) if channel is None else block.samples[:, channel].copy())
        if channel is None and channels > 1:
            apart += np.square(block.samples, dtype=float).sum() / channels**2
            mixed += np.square(pieces[-1], dtype=float).sum()
        if frames > (most := min(MAX_SECONDS * block.rate, most_samples)):
            raise TooLong(f"is longer than the limit of {most // block.rate} s; {CUT_IT}")
        frames += len(block.samples)
    if not pieces and stretch.start_ms:
        raise UnreadableAudio(f"ends before start_ms {stretch.start_ms:.0f}; correct it")
    if not pieces:
        raise UnreadableAudio("holds no audio; record or export it again")
    return Sound(np.concatenate(pieces), block.rate), mixed < CANCELLED_BELOW * apart


def starts_to_play(data: bytes) -> bool:
    """Whether the start of a stream decodes to at least one sample."""
    try:
        with Stream(io.BytesIO(data)) as file:
            return len(file.read(1)) > 0
    except soundfile.SoundFileError:
        return False


def decode(data: bytes, most_samples: int = sys.maxsize, **raw_format: Any) -> Sound:
    """`raw_format` describes audio that has no header, in soundfile's terms."""
    return _mono(decode_blocks(data, **raw_format), WHOLE, most_samples)[0]


def wav_header(rate: int, data_bytes: int | None = None) -> bytes:
    """For mono 16-bit PCM. Without a length, it is the header of a stream."""
    riff, data = (UNKNOWN_LENGTH, UNKNOWN_LENGTH) if data_bytes is None else (36 + data_bytes, data_bytes)
    fields = (b"RIFF", riff, b"WAVE", b"fmt ", 16, 1, 1, rate, rate * 2, 2, 16, b"data", data)
    return struct.pack("<4sI4s4sIHHIIHH4sI", *fields)
