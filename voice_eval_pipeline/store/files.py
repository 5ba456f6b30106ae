"""Files that appear whole or not at all, on a disk or in object storage."""

import os
import secrets
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from io import BytesIO
from pathlib import Path
from typing import IO, TYPE_CHECKING, TypeAlias, Union

# Slow to import, and needed only for object storage.
if TYPE_CHECKING:
    from upath import UPath

Location: TypeAlias = Union[Path, "UPath"]
BUFFER_BYTES = 2**18


@contextmanager
def atomic_writer(path: Location, *, private: bool = False) -> Iterator[IO[bytes]]:
    """A file that replaces `path` only once it is complete, so a full disk harms no earlier result."""
    if not isinstance(path, Path):
        # An object appears only once its upload has succeeded, so it needs no draft.
        yield (buffer := BytesIO())
        path.fs.pipe_file(path.path, buffer.getvalue())
        return
    # Readers of Parquet folders pass over names that start with a dot.
    draft = path.with_name(f".{secrets.token_hex(8)}.part")
    try:
        draft.parent.mkdir(parents=True, exist_ok=True)
        mode = 0o600 if private else 0o666
        with open(draft, "xb", BUFFER_BYTES, opener=lambda name, flags: os.open(name, flags, mode)) as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        draft.replace(path)
    except BaseException:
        with suppress(OSError):
            draft.unlink()
        raise


def write_atomically(path: Location, data: bytes, *, private: bool = False) -> None:
    with atomic_writer(path, private=private) as file:
        file.write(data)


def write_if_absent(path: Location, data: bytes) -> bool:
    """Of all who race to write `path`, on any machine, one is told True."""
    try:
        if isinstance(path, Path):
            path.parent.mkdir(parents=True, exist_ok=True)
            with path.open("xb") as file:
                file.write(data)
        else:
            path.fs.pipe_file(path.path, data, mode="create")
    except OSError as error:
        # Object stores do not agree on how to refuse.
        if isinstance(error, FileExistsError) or (not isinstance(path, Path) and path.exists()):
            return False
        raise
    return True


def copy_atomically(source: Location, target: Location) -> None:
    with source.open("rb") as original, atomic_writer(target) as copy:
        shutil.copyfileobj(original, copy)


def children(folder: Location) -> list[Location]:
    """What a folder holds, without drafts and hidden files; nothing if there is no such folder."""
    try:
        found: list[Location] = [child for child in folder.iterdir() if not child.name.startswith(".")]
    except (FileNotFoundError, NotADirectoryError):
        return []
    return sorted(found, key=lambda child: child.name)


def files_under(folder: Location) -> dict[Location, float]:
    """Every file at any depth, with when it was last written. A killed process's drafts are among them."""
    if not isinstance(folder, Path):
        remote = (folder / name.removeprefix(folder.path).lstrip("/") for name in folder.fs.find(folder.path))
        return {path: path.stat().st_mtime for path in remote}
    found: dict[Location, float] = {}
    for path in folder.rglob("*"):
        with suppress(FileNotFoundError):
            if path.is_file():
                found[path] = path.stat().st_mtime
    return found


def remove(path: Location) -> None:
    """Delete a file or a whole folder, if it is there."""
    with suppress(FileNotFoundError):
        if not isinstance(path, Path):
            # `rm` reads a name such as `run[1]` as a pattern.
            for name in path.fs.find(path.path):
                path.fs.rm_file(name)
        elif path.is_dir() and not path.is_symlink():
            shutil.rmtree(path)
        else:
            path.unlink()
