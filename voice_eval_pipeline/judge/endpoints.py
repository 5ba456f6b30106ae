"""Where the judge is, and how to prove who is asking."""

import os
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from urllib.parse import quote

from voice_eval_pipeline.errors import InvalidInput
from voice_eval_pipeline.judge.service_account import ServiceAccount
from voice_eval_pipeline.providers.http import is_loopback
from voice_eval_pipeline.suite.judge import DEFAULT_VERTEX_MODEL, JudgeSettings

VERTEX_SCOPES = ("https://www.googleapis.com/auth/cloud-platform",)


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
        model = settings.model or DEFAULT_VERTEX_MODEL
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
