"""A recording of any length, block by block with its channels apart."""

import hashlib
import io
import mmap
import re
from bisect import bisect_left
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cached_property, lru_cache
from itertools import accumulate
from pathlib import Path
from typing import Any, TypeAlias

import soundfile

from voice_eval_pipeline.audio.blocks import NOT_AUDIO, Block, UnreadableAudio, checked, joined_blocks
from voice_eval_pipeline.audio.containers import FilePart, parts_of

# A file's size, and what else changes when it does.
_Version: TypeAlias = tuple[int, ...]

FILES_REMEMBERED = 4096


def read_blocks(path: Path, start_ms: float = 0, end_ms: float | None = None) -> Iterator[Block]:
    """Blocks of any size, all at one rate and with the same channels. Raises UnreadableAudio."""
    with _named_failures():
        for block in checked(audio_file(path).blocks(start_ms / 1000)):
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
            yield from joined_blocks(file, self.parts, seconds, self._part_ends, None)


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
