"""Stored records and tables. Each carries a format version, and one from a later release is refused."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import TypeVar

import msgspec
import pyarrow as pa
import pyarrow.parquet as pq

from voice_eval_pipeline.errors import InvalidInput
from voice_eval_pipeline.records.result import Record
from voice_eval_pipeline.store.files import Location, atomic_writer, write_atomically

R = TypeVar("R", bound=Record)

FORMAT_VERSION = 1
_VERSION_KEY = "format_version"
ROWS_IN_A_PART = 2048


class DamagedFile(InvalidInput):
    def __init__(self, path: Location) -> None:
        super().__init__(path, "is damaged; restore it or remove it")


class _Envelope(Record):
    format_version: int
    data: msgspec.Raw


def write_record(path: Location, record: Record, *, private: bool = False) -> None:
    envelope = {"format_version": FORMAT_VERSION, "data": record}
    write_atomically(path, msgspec.json.encode(envelope), private=private)


def read_record(path: Location, kind: type[R]) -> R | None:
    """The stored record, or None when there is no such file."""
    try:
        envelope = msgspec.json.decode(path.read_bytes(), type=_Envelope)
        _check_version(path, envelope.format_version)
        return msgspec.json.decode(envelope.data, type=kind)
    except (FileNotFoundError, NotADirectoryError):
        return None
    except (msgspec.DecodeError, UnicodeDecodeError):
        raise DamagedFile(path) from None


def write_table(path: Location, table: pa.Table, **labels: str) -> None:
    """Writes a Parquet file, with `labels` in its metadata."""
    with atomic_writer(path) as file:
        labelled = table.replace_schema_metadata({_VERSION_KEY: str(FORMAT_VERSION), **labels})
        pq.write_table(labelled, file, write_page_checksum=True)


def read_table(path: Location, columns: list[str] | None = None) -> pa.Table:
    with _opened(path) as stored:
        return stored.read(columns, use_threads=False)


def read_parts(path: Location) -> Iterator[pa.Table]:
    """A table a few thousand rows at a time, so that a large one is never in memory whole."""
    with _opened(path) as stored:
        for part in stored.iter_batches(ROWS_IN_A_PART, use_threads=False):
            yield pa.Table.from_batches([part])


@contextmanager
def _opened(path: Location) -> Iterator[pq.ParquetFile]:
    with path.open("rb") as file:
        try:
            stored = pq.ParquetFile(file, page_checksum_verification=True)
            _check_version(path, int((stored.schema_arrow.metadata or {})[_VERSION_KEY.encode()]))
            yield stored
        # Arrow reports a page that it cannot decode as an OSError.
        except (pa.ArrowException, OSError, KeyError, ValueError):
            raise DamagedFile(path) from None


def label_of(table: pa.Table, name: str) -> str:
    label: bytes = table.schema.metadata.get(name.encode(), b"")
    return label.decode()


def _check_version(path: Location, version: int) -> None:
    if version > FORMAT_VERSION:
        raise InvalidInput(path, f"has format {version}, from a later release; upgrade voice-eval")
