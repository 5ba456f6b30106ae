"""The local cluster's S3: moto, which holds objects in memory, with each change copied to a folder."""

import os
import signal
import sys
import threading
from collections.abc import Iterable
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from moto.core import DEFAULT_ACCOUNT_ID
from moto.moto_server.werkzeug_app import create_backend_app
from moto.s3.models import s3_backends
from werkzeug.serving import make_server

from voice_eval_pipeline.store.files import remove, write_atomically


class DurableBucket:
    """A WSGI app. A write is on disk before it is acknowledged, so stopping loses no paid turn."""

    def __init__(self, name: str, folder: Path, access_key: str) -> None:
        self._folder, self._access_key = folder, access_key
        self._app, self._lock = create_backend_app("s3"), threading.Lock()
        backend = s3_backends[DEFAULT_ACCOUNT_ID]["aws"]
        self._objects = backend.create_bucket(name, "us-east-1").keys
        for path in filter(Path.is_file, folder.rglob("*")):
            stored = backend.put_object(name, path.relative_to(folder).as_posix(), path.read_bytes())
            # Retention goes by this time.
            stored.last_modified = datetime.fromtimestamp(path.stat().st_mtime, UTC).replace(tzinfo=None)
        self._saved = dict(self._objects.items())

    def __call__(self, request: dict[str, Any], respond: Any) -> Iterable[bytes]:
        # Moto itself lets anyone in, a web page in this machine's browser included.
        if f"Credential={self._access_key}/" not in request.get("HTTP_AUTHORIZATION", ""):
            respond("403 Forbidden", [("Content-Length", "0")])
            return []
        with self._lock:
            body = list(self._app(request, respond))
            if request["REQUEST_METHOD"] not in ("GET", "HEAD"):
                self._save()
        return body

    def _save(self) -> None:
        # Other names, such as a folder's marker, are no file's.
        files = {
            name: each for name, each in self._objects.items() if not {"", ".", ".."} & {*name.split("/")}
        }
        for name in self._saved.keys() - files.keys():
            remove(self._folder / name)
        for name, stored in files.items():
            if self._saved.get(name) is not stored:
                write_atomically(self._folder / name, stored.value, private=True)
        self._saved = files


if __name__ == "__main__":
    # A shell starts its background jobs with Ctrl-C ignored.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    name, folder, port = sys.argv[1:]
    bucket = DurableBucket(name, Path(folder), os.environ["AWS_ACCESS_KEY_ID"])
    make_server("127.0.0.1", int(port), bucket, threaded=True).serve_forever()
