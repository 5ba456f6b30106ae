"""Where the audio lies in a file's bytes. A decoder believes the first header, and that is often wrong."""

import re
import struct
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from itertools import pairwise
from mmap import mmap

UNKNOWN_LENGTH = 0xFFFFFFFF
ID3V1_BYTES = 128
# An MP3's largest frame over its smallest.
MP3_BIT_RATE_RANGE = 21
# Fewer frames than this are chance bytes in a tag, or an encoder's own way of counting.
MIN_MP3_FRAMES = 4
MP3_FRAMES_A_MARK = 256
GSM_BLOCK_BYTES, GSM_BLOCK_FRAMES = 65, 320

_MP3_START = re.compile(rb"ID3|\xff[\xe2\xe3\xf2\xf3\xfa\xfb]")
_MP3_KBITS = {
    1152: (0, 32, 40, 48, 56, 64, 80, 96, 112, 128, 160, 192, 224, 256, 320, 0),
    576: (0, 8, 16, 24, 32, 40, 48, 56, 64, 80, 96, 112, 128, 144, 160, 0),
}
_MP3_RATES = {3: (44100, 48000, 32000, 0), 2: (22050, 24000, 16000, 0), 0: (11025, 12000, 8000, 0)}
_XING = re.compile(rb"(?:Xing|Info)\0\0\0(.)(.{4})", re.DOTALL)

Data = bytes | mmap


@dataclass(frozen=True, slots=True)
class FilePart:
    """One recording, as a decoder is to see it: `header`, then the file's bytes from `start` to `stop`."""

    start: int
    stop: int
    header: bytes = b""
    # Without a Xing frame, libsndfile guesses an MP3's length from its size and first frame, and stops there.
    overstated: bool = False
    # Of such an MP3: now and then, how many samples come before a frame, and where that frame is.
    marks: tuple[tuple[int, int], ...] = field(default=(), compare=False)

    @property
    def size(self) -> int:
        true = len(self.header) + self.stop - self.start
        return true * MP3_BIT_RATE_RANGE + ID3V1_BYTES if self.overstated else true

    def skipping(self, frames: int) -> tuple["FilePart", int]:
        """This part less at most so many frames, and how many. libsndfile is slow to seek in these."""
        if passed := [mark for mark in self.marks if 0 < mark[0] <= frames]:
            return replace(self, start=passed[-1][1], marks=()), passed[-1][0]
        if not re.search(rb"fmt .{4}\x31\0\x01\0", self.header, re.DOTALL):
            return self, 0
        blocks = min(frames // GSM_BLOCK_FRAMES, (self.stop - self.start) // GSM_BLOCK_BYTES)
        start = self.start + blocks * GSM_BLOCK_BYTES
        header = _with_length(self.header, self.stop - start)
        return replace(self, start=start, header=header), blocks * GSM_BLOCK_FRAMES


def parts_of(data: Data) -> list[FilePart]:
    """More than one where files were joined end to end."""
    if wav_data_start(data):
        return list(_wav_parts(data))
    if _MP3_START.match(data):
        return _mp3_parts(data)
    starts = [0]
    if data[:4] == b"OggS":
        # A stream's first page follows another such page only when the two streams play together.
        firsts = (page.start() for page in re.finditer(rb"OggS\0\x02\0{8}", data) if page.start())
        starts += (first for first in firsts if data[data.rfind(b"OggS\0", 0, first) + 5] != 2)
    elif data[:4] == b"fLaC":
        starts += (head.start() for head in re.finditer(rb"fLaC[\0\x80]\0\0\x22", data) if head.start())
    return [FilePart(start, stop) for start, stop in pairwise([*starts, len(data)])]


def wav_data_start(data: Data, start: int = 0) -> int | None:
    """Where a WAV file's samples begin; None for anything else."""
    if data[start : start + 4] != b"RIFF" or data[start + 8 : start + 12] != b"WAVE":
        return None
    position = start + 12
    while position + 8 <= len(data):
        name, size = struct.unpack_from("<4sI", data, position)
        if name == b"data":
            return position + 8
        position += 8 + size + size % 2
    return None


def _wav_parts(data: Data) -> Iterator[FilePart]:
    start = 0
    while samples := wav_data_start(data, start):
        stop = samples + struct.unpack_from("<I", data, samples - 4)[0]
        following = start + 8 + struct.unpack_from("<I", data, start + 4)[0]
        # A WAV written to a pipe has a placeholder for its length, often 0.
        if stop > len(data) or not _only_metadata(data, stop):
            stop = following = len(data)
        yield FilePart(samples, stop, _with_length(data[start:samples], stop - samples))
        start = max(stop, following)


def _with_length(header: bytes, data_bytes: int) -> bytes:
    riff, data = (
        struct.pack("<I", min(n, UNKNOWN_LENGTH)) for n in (len(header) - 8 + data_bytes, data_bytes)
    )
    return b"".join((header[:4], riff, header[8:-4], data))


def _only_metadata(data: Data, position: int) -> bool:
    position += position % 2
    head = data[position : position + 8]
    if len(head) < 8 or head[:3] in (b"ID3", b"TAG"):
        return True
    fits = position + 8 + int.from_bytes(head[4:], "little") <= len(data)
    return fits and re.fullmatch(rb"[\w ]{4}", head[:4]) is not None


def _mp3_parts(data: Data) -> list[FilePart]:
    """A recording starts at a Xing frame, after the frames that one counted, or where the format changes."""
    starts: list[tuple[int, bool, list[tuple[int, int]]]] = []
    first, counted, layout, seen, stated = 0, False, None, 0, None
    for position, this_layout in _mp3_frames(data):
        xing = _XING.search(data, position, position + 52)
        if xing or this_layout != layout or seen == stated:
            first, counted, layout, seen = position, bool(xing), this_layout, 0
            stated = int.from_bytes(xing[2]) + 1 if xing and xing[1][0] & 1 and any(xing[2]) else None
        elif not counted and seen % MP3_FRAMES_A_MARK == 0:
            starts[-1][2].append((seen * (1152 if this_layout[0] >= 32000 else 576), position))
        if (seen := seen + 1) == MIN_MP3_FRAMES:
            starts.append((first if starts else 0, counted, []))
    starts = starts or [(0, counted, [])]
    stops = [start for start, _, _ in starts[1:]] + [len(data)]
    return [
        FilePart(start, stop, overstated=not xing, marks=tuple(marks))
        for (start, xing, marks), stop in zip(starts, stops, strict=True)
    ]


def mp3_frame(head: bytes) -> tuple[int, int]:
    """The bytes and the sample rate of the Layer III frame that starts so. Its size is 0 if it is none."""
    if head[0] != 0xFF or not _MP3_START.match(head):
        return 0, 0
    version = head[1] >> 3 & 3
    samples, rate = 1152 if version == 3 else 576, _MP3_RATES[version][head[2] >> 2 & 3]
    size = rate and samples * 125 * _MP3_KBITS[samples][head[2] >> 4] // rate
    return size and size + (head[2] >> 1 & 1), rate


def _mp3_frames(data: Data) -> Iterator[tuple[int, tuple[int, bool]]]:
    """Where each frame is, with its rate and whether it is mono."""
    position, expected = 0, 0
    while (found := _MP3_START.search(data, position)) and (position := found.start()) + 10 <= len(data):
        head = data[position : position + 10]
        if found[0] == b"ID3":
            is_tag = head[3] in (2, 3, 4) and max(head[6:]) < 128
            position += 10 + sum(byte << 7 * n for n, byte in enumerate(head[:5:-1])) if is_tag else 1
            continue
        size, rate = mp3_frame(head)
        end = position + size
        # Among other bytes, a header is believed only if another follows its frame.
        if size and (position == expected or data[end : end + 2] == head[:2]):
            yield position, (rate, head[3] >> 6 == 3)
            position = expected = end
        else:
            position += 1
