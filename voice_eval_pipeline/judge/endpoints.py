"""Where the judge is, and how to prove who is asking."""

import json
import os
import threading
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from urllib.parse import quote

from voice_eval_pipeline.errors import InvalidInput, VoiceEvalError
from voice_eval_pipeline.faults import Fault, Kind
from voice_eval_pipeline.providers.transport import is_loopback
from voice_eval_pipeline.suite.judge import JudgeSettings
from voice_eval_pipeline.text_files import read_text

VERTEX_SCOPES = ("https://www.googleapis.com/auth/cloud-platform",)
MAX_KEY_FILE_BYTES = 1_000_000
TOKEN_TIMEOUT_SECONDS = 30
INSTALL_HINT = "Vertex AI and Sheets need an extra: pip install 'voice-eval-pipeline[google]'"
_SIGN_IN_DOWN = "Google's sign-in service could not be reached"
_KEY_REVOKED = "Google refused the service account's key; check that it is still active"


@dataclass(frozen=True, slots=True)
class Endpoint:
    base_url: str
    model: str
    # Asked before each request, since a token expires during a long run. "" sends none.
    bearer_token: Callable[[], str] = field(repr=False)


def open_endpoint(settings: JudgeSettings, base_folder: Path, *, keyless_loopback: bool = False) -> Endpoint:
    """Read the key or the credentials, without contacting anyone."""
    if settings.credentials:
        account = ServiceAccount(base_folder / settings.credentials.expanduser(), VERTEX_SCOPES)
        model = settings.model_name
        return Endpoint(
            settings.base_url or vertex_url(account.project, settings.location),
            model if "/" in model else f"google/{model}",
            account.token,
        )
    assert settings.base_url and settings.model
    variable = settings.api_key_env
    key = os.environ.get(variable, "").strip()
    if not key and not (keyless_loopback and is_loopback(settings.base_url)):
        raise InvalidInput(variable, "is not set; set it to the judge's key, or to any word if it needs none")
    if not (key.isascii() and key.isprintable()):
        raise InvalidInput(variable, "holds a character that no key has; copy the key again")
    return Endpoint(settings.base_url, settings.model, lambda: key)


def vertex_url(project: str, location: str | None) -> str:
    location = location or "global"
    if location == "global":
        host = "aiplatform.googleapis.com"
    elif location in ("us", "eu"):
        host = f"aiplatform.{location}.rep.googleapis.com"
    else:
        host = f"{location}-aiplatform.googleapis.com"
    return f"https://{host}/v1/projects/{quote(project, safe=':')}/locations/{location}/endpoints/openapi"


class ServiceAccount:
    """Reading the key file contacts no one. Safe to share between threads."""

    def __init__(self, path: Path, scopes: Sequence[str]) -> None:
        try:
            from google.oauth2.service_account import Credentials
        except ImportError:
            raise VoiceEvalError(INSTALL_HINT) from None
        text = read_text(path, MAX_KEY_FILE_BYTES)
        try:
            key_file = json.loads(text)
            self.project: str = key_file["project_id"]
            self.email: str = key_file["client_email"]
            self.credentials = Credentials.from_service_account_info(key_file, scopes=scopes)  # type: ignore[no-untyped-call]
        except Exception:  # The library's errors vary with its crypto backend, and may quote the key.
            raise InvalidInput(path, "is not a service account's JSON key file; download it again") from None
        self._lock = threading.Lock()

    def token(self) -> str:
        """An access token, renewed shortly before it expires. Raises a Fault."""
        from google.auth.exceptions import GoogleAuthError, TransportError
        from google.auth.transport.requests import Request

        with self._lock:
            if not self.credentials.valid:
                try:
                    self.credentials.refresh(partial(Request(), timeout=TOKEN_TIMEOUT_SECONDS))
                except GoogleAuthError as error:
                    if isinstance(error, TransportError) or error.retryable:
                        raise Fault(Kind.TRANSPORT, _SIGN_IN_DOWN, sent=False) from None
                    raise Fault(Kind.AUTH, _KEY_REVOKED, sent=False) from None
            return str(self.credentials.token)
