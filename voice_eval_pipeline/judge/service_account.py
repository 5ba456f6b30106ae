"""A Google service account, for Vertex AI and Sheets."""

import json
import threading
from collections.abc import Sequence
from functools import partial
from pathlib import Path

from voice_eval_pipeline.errors import InvalidInput, VoiceEvalError
from voice_eval_pipeline.text_files import read_text

MOST_KEY_FILE_BYTES = 1_000_000
TOKEN_TIMEOUT_SECONDS = 30
INSTALL_HINT = "Vertex AI and Sheets need an extra: pip install 'voice-eval-pipeline[google]'"


class SignInFailed(Exception):
    def __init__(self, *, transient: bool) -> None:
        self.transient = transient
        super().__init__(
            "Google's sign-in service could not be reached"
            if transient
            else "Google refused the service account's key; check that it is still active"
        )


class ServiceAccount:
    """Reading the key file contacts no one. Safe to share between threads."""

    def __init__(self, path: Path, scopes: Sequence[str]) -> None:
        try:
            from google.oauth2.service_account import Credentials
        except ImportError:
            raise VoiceEvalError(INSTALL_HINT) from None
        text = read_text(path, MOST_KEY_FILE_BYTES)
        try:
            key_file = json.loads(text)
            self.project: str = key_file["project_id"]
            self.email: str = key_file["client_email"]
            self.credentials = Credentials.from_service_account_info(key_file, scopes=scopes)  # type: ignore[no-untyped-call]
        except Exception:  # The library's errors vary with its crypto backend, and may quote the key.
            raise InvalidInput(path, "is not a service account's JSON key file; download it again") from None
        self._lock = threading.Lock()

    def token(self) -> str:
        """An access token, renewed shortly before it expires. Raises SignInFailed."""
        from google.auth.exceptions import GoogleAuthError, TransportError
        from google.auth.transport.requests import Request

        with self._lock:
            if not self.credentials.valid:
                try:
                    self.credentials.refresh(partial(Request(), timeout=TOKEN_TIMEOUT_SECONDS))
                except GoogleAuthError as error:
                    raise SignInFailed(
                        transient=isinstance(error, TransportError) or error.retryable
                    ) from None
            return str(self.credentials.token)
