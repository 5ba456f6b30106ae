"""Reads a recording of any length in blocks, from any moment in it, by libsndfile or else FFmpeg."""

import hashlib
import io
import math
import mmap
import re
from bisect import bisect_left
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from fractions import Fraction
from functools import cached_property, lru_cache
from importlib.util import find_spec
from itertools import accumulate, chain
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np
import soundfile
from numpy.typing import NDArray

from voice_eval_pipeline.audio.containers import ID3V1_BYTES, FilePart, parts_of
from voice_eval_pipeline.errors import how_to_install

if TYPE_CHECKING:
    from av import AudioFrame
    from av.container import InputContainer

Samples: TypeAlias = NDArray[np.float32]
# A file's size, and what else changes when it does.
_Version: TypeAlias = tuple[int, ...]

FILES_REMEMBERED = 4096
BLOCK_FRAMES = 2**16
MP3_FRAMES = 576
# A compressed format decodes correctly only once its decoder has run for a moment.
RUN_UP_SECONDS = 1
MIN_GAP_SECONDS = 0.05
# What only FFmpeg reads, by how the file starts.
FFMPEG_FORMATS = {
    rb"....ftyp": "M4A or MP4",
    rb"\xff[\xf0\xf1\xf8\xf9]": "AAC",
    rb"\x1a\x45\xdf\xa3": "WebM or Matroska",
    rb"#!AMR": "AMR",
    rb"\x30\x26\xb2\x75": "WMA",
    rb"OggS.{24}(\x7fFLAC|Speex)": "Ogg with FLAC or Speex inside",
    rb"RIFF....WAVE.*?fmt ....(\x8f\x02|[\x14\x42\x45\x64\x65]\0)": "WAV with G.722 or G.726 inside",
}
# FFmpeg would also follow a playlist to other files and addresses.
FFMPEG_OPTIONS = {"format_whitelist": "mov,aac,matroska,amr,asf,ogg,wav"}
NOT_AUDIO = "is not readable audio; save it as 16-bit WAV, FLAC, MP3 or Ogg"


class UnreadableAudio(Exception):
    """Its message completes a sentence that starts with the file's name."""


@dataclass(frozen=True, slots=True)
class Block:
    # A row for each frame, and a column for each channel.
    samples: Samples
    rate: int
    # How many frames of the recording come before it.
    start: int

    @property
    def stop(self) -> int:
        return self.start + len(self.samples)


def decode_blocks(data: bytes, **raw_format: Any) -> Iterator[Block]:
    """Never by FFmpeg, so that what is made of a vendor's reply does not depend on an extra."""
    parts = [FilePart(0, len(data))] if raw_format else parts_of(data)
    return _checked(_joined_blocks(io.BytesIO(data), parts, 0, {}, raw_format))


def _checked(blocks: Iterator[Block]) -> Iterator[Block]:
    layout = None
    for block in blocks:
        if (layout := layout or (block.rate, block.samples.shape[1])) != (block.rate, block.samples.shape[1]):
            raise UnreadableAudio("joins recordings that differ in rate or channels; convert it to one WAV")
        if not np.isfinite(block.samples).all():
            raise UnreadableAudio("holds samples that are not numbers; export it again")
        yield block


def _joined_blocks(
    file: io.BufferedIOBase,
    parts: list[FilePart],
    seconds: float,
    ends: dict[FilePart, Block],
    raw_format: dict[str, Any] | None,
) -> Iterator[Block]:
    """`ends` keeps where each part was found to end, so that a later read can pass over it."""
    before = 0
    for part in parts:
        end = ends.get(part)
        if end is None or (before + end.start) / end.rate > seconds:
            # Only the last part is entered midway until its length is known, since the next starts from that.
            known = end or part is parts[-1]
            rate = next(iter(ends.values())).rate if before else 1
            block = None
            for block in _part_blocks(file, part, seconds - before / rate if known else 0, raw_format):
                yield Block(block.samples, block.rate, before + block.start)
            if block and part is not parts[-1]:
                end = ends.setdefault(part, Block(block.samples[:0].copy(), block.rate, block.stop))
        before += end.start if end else 0


class _Window(io.RawIOBase):
    """A part, as a file of its own."""

    def __init__(self, file: io.BufferedIOBase, part: FilePart) -> None:
        self._file, self._part, self._size, self._position = file, part, part.size, 0

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        self._position = max(0, offset + (0, self._position, self._size)[whence])
        return self._position

    def readinto(self, buffer: Any) -> int:
        part, position = self._part, self._position
        data = part.header[position : position + len(buffer)]
        start = self._file.seek(part.start + max(0, position - len(part.header)))
        data += self._file.read(max(0, min(len(buffer) - len(data), part.stop - start)))
        if part.overstated and position == self._size - ID3V1_BYTES:
            # The decoder looks for a tag at the very end, and gives up if it cannot read there.
            data = bytes(min(len(buffer), ID3V1_BYTES))
        buffer[: len(data)] = data
        self._position += len(data)
        return len(data)


class Stream(soundfile.SoundFile):  # type: ignore[misc]
    def seekable(self) -> bool:
        """Soundfile seeks after each read, which fails in a FLAC stream that does not state its length."""
        return False


def _part_blocks(
    file: io.BufferedIOBase, part: FilePart, seconds: float, raw_format: dict[str, Any] | None
) -> Iterator[Block]:
    seconds = max(0, seconds - RUN_UP_SECONDS)
    try:
        with Stream(_Window(file, part), **raw_format or {}) as stream:
            wanted = math.floor(seconds * stream.samplerate)
    except soundfile.SoundFileError:
        if raw_format is not None:
            raise UnreadableAudio(NOT_AUDIO) from None
        return _by_ffmpeg(_Window(file, part), seconds)
    return _by_libsndfile(file, part, wanted, raw_format or {})


def _by_libsndfile(
    file: io.BufferedIOBase, part: FilePart, wanted: int, raw_format: dict[str, Any]
) -> Iterator[Block]:
    part, position = part.skipping(wanted)
    window, size = _Window(file, part), MP3_FRAMES if part.overstated else BLOCK_FRAMES
    try:
        # Given a name, libsndfile reads for itself, which makes a seek through an MP3 many times quicker.
        name = (
            getattr(file, "name", None) if wanted and part == FilePart(0, file.seek(0, io.SEEK_END)) else None
        )
        with Stream(name or window, **raw_format) as stream:
            if wanted and not position:
                try:
                    position = stream.seek(min(wanted, stream.frames))
                except soundfile.SoundFileError:
                    yield from _by_libsndfile(file, part, 0, raw_format)
                    return
            # Until nothing comes, because a streamed file does not know its own length.
            while len(samples := stream.read(size, dtype="float32", always_2d=True)):
                yield Block(samples, stream.samplerate, position)
                position += len(samples)
    except soundfile.SoundFileError:
        # A streamed MP3 may stop in the middle of its last frame.
        if not (part.overstated and position and window.tell() >= part.stop - part.start):
            raise UnreadableAudio(NOT_AUDIO) from None


def _by_ffmpeg(window: _Window, seconds: float) -> Iterator[Block]:
    if find_spec("av") is None:
        head = window.read(1024) or b""
        for start, name in FFMPEG_FORMATS.items():
            if re.match(start, head, re.DOTALL):
                raise UnreadableAudio(
                    f"is {name}, which needs FFmpeg; convert it to FLAC, or {how_to_install('ffmpeg')}"
                )
        raise UnreadableAudio(NOT_AUDIO)
    import av

    # Before version 19, which dropped the option, a tag that is not UTF-8 is an error.
    lenient: dict[str, Any] = {"metadata_errors": "ignore"} if int(av.__version__.split(".")[0]) < 19 else {}
    try:
        with av.open(window, "r", container_options=FFMPEG_OPTIONS, **lenient) as container:
            if (tracks := len(container.streams.audio)) != 1:
                raise UnreadableAudio(f"has {tracks} audio tracks; export one, with a channel for each side")
            to_float, position = av.AudioResampler(format="flt"), None
            for stamped, frame in _frames_from(container, seconds):
                position, channels = stamped if position is None else position, frame.layout.nb_channels
                # Samples are counted, as timestamps are rounded; but a recorder may have left out a silence.
                while (gap := min(stamped - position, BLOCK_FRAMES)) > MIN_GAP_SECONDS * frame.rate:
                    yield Block(np.zeros((gap, channels), np.float32), frame.rate, position)
                    position += gap
                for converted in to_float.resample(frame):
                    samples = np.asarray(converted.to_ndarray(), np.float32).reshape(-1, channels)
                    yield Block(samples, frame.rate, position)
                    position += len(samples)
    except (av.FFmpegError, ValueError):
        raise UnreadableAudio(NOT_AUDIO) from None


def _frames_from(container: "InputContainer", seconds: float) -> Iterator[tuple[int, "AudioFrame"]]:
    """Each frame, with how many samples its timestamp puts before it."""
    track = container.streams.audio[0]
    frames = container.decode(track)
    if (first := next(frames, None)) is None:
        return
    origin, tick = first.pts or 0, track.time_base or Fraction(1, first.rate)
    wanted = origin + int(seconds / tick)
    if not seconds:
        frames = chain([first], frames)
    elif container.format.name == "wav":
        # A seek would go by the header's byte rate, which writers of G.722 get wrong.
        late = (
            packet for packet in container.demux(track) if (packet.pts or 0) + (packet.duration or 0) > wanted
        )
        frames = (frame for packet in late for frame in packet.decode())
    else:
        container.seek(wanted, stream=track)
        frames = container.decode(track)
    for frame in frames:
        yield round(((frame.pts or 0) - origin) * tick * frame.rate), frame


def read_blocks(path: Path, start_ms: float = 0, end_ms: float | None = None) -> Iterator[Block]:
    """Blocks of any size, all at one rate and with the same channels. Raises UnreadableAudio."""
    with _named_failures():
        for block in _checked(audio_file(path).blocks(start_ms / 1000)):
            first = max(block.start, round(start_ms * block.rate / 1000))
            stop = block.stop if end_ms is None else min(block.stop, round(end_ms * block.rate / 1000))
            if first < stop:
                yield Block(block.samples[first - block.start : stop - block.start], block.rate, first)
            if stop < block.stop:
                return


class AudioFile:
    """What takes a pass over the whole file is found once, however many turns are cut from it."""

    def __init__(self, path: Path, size: int) -> None:
        self._path, self.size = path, size
        self._part_ends: dict[FilePart, Block] = {}

    def _open(self) -> io.BufferedIOBase:
        return self._path.open("rb")

    @cached_property
    def sha256(self) -> str:
        with _named_failures(), self._open() as file:
            return hashlib.file_digest(file, "sha256").hexdigest()

    @cached_property
    def parts(self) -> list[FilePart]:
        if not self.size:
            raise UnreadableAudio(NOT_AUDIO)
        return self._find_parts()

    def _find_parts(self) -> list[FilePart]:
        with self._open() as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as data:
            return parts_of(data)

    def blocks(self, seconds: float) -> Iterator[Block]:
        """From that time, or from before it."""
        with self._open() as file:
            yield from _joined_blocks(file, self.parts, seconds, self._part_ends, None)


class _ParquetCell(AudioFile):
    """Audio as Hugging Face keeps it. It is read in place, so that no copy of a caller's voice is left."""

    def __init__(self, path: Path, version: _Version, column: str, row: int) -> None:
        self._cell = (path, version, column, row)
        super().__init__(path, len(self._data()))

    def _data(self) -> bytes:
        import pyarrow as pa

        try:
            cell = _parquet_cell(*self._cell)
            if isinstance(cell, dict) and cell.get("array") is not None:
                soundfile.write(
                    wav := io.BytesIO(), cell["array"], cell["sampling_rate"], "FLOAT", format="WAV"
                )
                return wav.getvalue()
        except (pa.ArrowException, LookupError):
            raise UnreadableAudio("is not a cell of audio; check the column, or download it again") from None
        if isinstance(cell, dict):
            cell = cell.get("bytes") or (
                cell.get("path") and (self._cell[0].parent / cell["path"]).read_bytes()
            )
        return cell if isinstance(cell, bytes) else b""

    def _open(self) -> io.BufferedIOBase:
        return io.BytesIO(self._data())

    def _find_parts(self) -> list[FilePart]:
        return parts_of(self._data())


def _parquet_cell(path: Path, version: _Version, column: str, row: int) -> object:
    starts = _row_group_starts(path, version)
    if not 0 < row <= starts[-1]:
        raise IndexError
    group = bisect_left(starts, row) - 1
    return _row_group(path, version, column, group)[row - 1 - starts[group]].as_py()


@lru_cache(8)
def _row_group_starts(path: Path, version: _Version) -> list[int]:
    import pyarrow.parquet as pq

    groups = pq.read_metadata(path)
    return [0, *accumulate(groups.row_group(n).num_rows for n in range(groups.num_row_groups))]


@lru_cache(2)
def _row_group(path: Path, version: _Version, column: str, group: int) -> Any:
    import pyarrow.parquet as pq

    with pq.ParquetFile(path) as file:
        return file.read_row_group(group, [column]).column(0)


def audio_file(path: Path) -> AudioFile:
    """`train.parquet#audio=12` is the audio in that column's twelfth row."""
    cell = re.fullmatch(r"(?i)(.+\.parquet)#(.+)=(\d+)", path.name)
    file = path.with_name(cell[1]) if cell else path
    with _named_failures():
        if not file.is_file():
            raise UnreadableAudio("is not a file" if file.exists() else "does not exist; correct the path")
        stat = file.stat()
        version = (stat.st_size, stat.st_ino, stat.st_mtime_ns, stat.st_ctime_ns)
        return _remembered(file.absolute(), version, (cell[2], int(cell[3])) if cell else None)


@lru_cache(FILES_REMEMBERED)
def _remembered(path: Path, version: _Version, cell: tuple[str, int] | None) -> AudioFile:
    return _ParquetCell(path, version, *cell) if cell else AudioFile(path, version[0])


@contextmanager
def _named_failures() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise UnreadableAudio(f"cannot be read: {error.strerror}") from None
