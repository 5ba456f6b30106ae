"""The data folder, the settings that hold for every suite in it, and the files that come with the package."""

import math
import os
import secrets
import time
from dataclasses import dataclass
from functools import cache, cached_property, partial
from pathlib import Path
from typing import TYPE_CHECKING, Self

from voice_eval_pipeline.errors import InvalidInput
from voice_eval_pipeline.records.digests import use_folder_key
from voice_eval_pipeline.store.files import Location, write_atomically, write_if_absent

_PACKAGE = Path(__file__).resolve().parents[1]
# A wheel holds copies, made at build time, of the files at the top of a checkout.
SHIPPED = _PACKAGE / "shipped" if (_PACKAGE / "shipped" / "workspace.yaml").exists() else _PACKAGE.parent
# Retention passes over names that start with a dot.
DIGEST_KEY_FILE = ".digest-key"
KEY_BYTES = 32

if TYPE_CHECKING:
    from voice_eval_pipeline.budget.ledger import Ledger


def suites_folder() -> Path:
    return Path(os.environ.get("VOICE_EVAL_SUITES") or "suites").expanduser().resolve()


@dataclass(frozen=True)
class Workspace:
    root: Location
    daily_cap_inr: float | None = None
    ledger_url: str | None = None

    @classmethod
    def from_environment(cls, *, makes_key: bool = True) -> Self:
        """The data folder, whose key this process's digests then use. `makes_key` makes one if need be."""
        workspace = cls(
            _location(os.environ.get("VOICE_EVAL_DATA") or "data"),
            _daily_cap(os.environ.get("VOICE_EVAL_DAILY_CAP_INR", "")),
            os.environ.get("VOICE_EVAL_LEDGER_URL") or None,
        )
        use_folder_key(cache(partial(workspace._digest_key, makes_key)))
        return workspace

    @cached_property
    def private(self) -> Location:
        """The only folder that holds callers' words: owner-only, and ignored by git wherever it lies."""
        folder = self.root / "private"
        if isinstance(folder, Path):
            folder.mkdir(parents=True, exist_ok=True, mode=0o700)
            if folder.stat().st_mode & 0o077:
                folder.chmod(0o700)
            if not (folder / ".gitignore").exists():
                write_atomically(folder / ".gitignore", b"*\n", private=True)
        return folder

    def _digest_key(self, may_make: bool) -> str:
        path = self.root / "private" / DIGEST_KEY_FILE
        if not path.exists():
            if not may_make:
                return ""
            made = write_if_absent(self.private / DIGEST_KEY_FILE, secrets.token_hex(KEY_BYTES).encode())
            if made and isinstance(path, Path):
                path.chmod(0o600)
        # A process that won the race to make it may still be writing.
        for wait in (0, 0.1, 1):
            time.sleep(wait)
            if key := os.fsdecode(path.read_bytes().strip()):
                return key
        # It was killed before it wrote, so no digest has this key.
        write_atomically(path, secrets.token_hex(KEY_BYTES).encode(), private=True)
        return self._digest_key(may_make)

    @property
    def judge_cache(self) -> Location:
        return self.private / "cache"

    @cached_property
    def ledger(self) -> "Ledger":
        # SQLAlchemy takes a while to import, and a replay never needs it.
        from voice_eval_pipeline.budget.ledger import Ledger

        if self.ledger_url:
            return Ledger(self.ledger_url)
        if not isinstance(self.root, Path):
            raise InvalidInput(
                "VOICE_EVAL_LEDGER_URL", "is not set; a remote data folder needs a database for the ledger"
            )
        self.root.mkdir(parents=True, exist_ok=True)
        return Ledger(self.root / "ledger.sqlite")


def _location(typed: str) -> Location:
    if "://" not in typed:
        return Path(typed).expanduser().resolve()
    from upath import UPath

    try:
        # Other machines write here too, so a remembered listing would be stale.
        folder = UPath(typed, use_listings_cache=False)
        if folder.protocol == "s3":
            # A bucket that is missing or closed to us would otherwise read as an empty folder.
            bucket, _, prefix = folder.path.partition("/")
            folder.fs.call_s3("list_objects_v2", Bucket=bucket, Prefix=prefix and f"{prefix}/", MaxKeys=1)
        return Path(folder.path) if folder.protocol in ("file", "local") else folder
    # Each storage library has errors of its own.
    except Exception as error:
        raise InvalidInput("VOICE_EVAL_DATA", f"cannot be opened: {error}") from error


def _daily_cap(typed: str) -> float | None:
    if not typed.strip():
        return None
    try:
        cap = float(typed)
    except ValueError:
        cap = math.nan
    if not 0 <= cap < math.inf:
        raise InvalidInput("VOICE_EVAL_DAILY_CAP_INR", f"is {typed!r}; set a number of rupees, such as 500")
    return cap
