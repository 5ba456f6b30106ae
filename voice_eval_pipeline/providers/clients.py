"""One worker's clients, built from the suite's settings."""

import math
import os
import time
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field

from voice_eval_pipeline.errors import InvalidInput
from voice_eval_pipeline.providers import livekit
from voice_eval_pipeline.providers.http import warm_up
from voice_eval_pipeline.providers.protocols import ChatModel, Link, SpeechToText, TextToSpeech
from voice_eval_pipeline.providers.settings import LLM, STT, TTS, Llm, StageSettings, Stt, Tts
from voice_eval_pipeline.providers.transport import http_client

# Servers drop idle connections, so one that is this old is checked again before the next turn.
REWARM_AFTER_SECONDS = 30


@dataclass(frozen=True, slots=True)
class Address:
    url: str
    key: str | None = field(default=None, repr=False)
    # LiveKit lets only a main thread import a plugin. Unpickling this does so in a measuring process.
    plugin: type | None = None


def key_in(variable: str) -> str:
    """The key that an environment variable holds, or "". Raises InvalidInput if it cannot be a key."""
    key = os.environ.get(variable, "").strip()
    if not (key.isascii() and key.isprintable()):
        raise InvalidInput(variable, "holds characters that no key has; paste the key again")
    return key


def read_key(stage: StageSettings) -> str | None:
    """Raises InvalidInput when the stage needs a key and its variable holds none."""
    if (variable := stage.key_variable) and not key_in(variable):
        raise InvalidInput(variable, f"is not set; the live {stage.stage} stage needs its key there")
    return variable and key_in(variable)


class Clients:
    """One worker's clients. It has its own connections, since workers would queue for a shared pool."""

    def __init__(self, addresses: Mapping[StageSettings, Address]) -> None:
        self._warmed_at: dict[Link, float] = {}
        # With overlap the LLM and the voice work at once, so each stage has a connection of its own.
        places = {(stage.stage, address.url) for stage, address in addresses.items()}
        http = {(name, url): http_client(url) for name, url in places}
        self._links = {
            stage: Link(address.url, http[stage.stage, address.url], address.key)
            for stage, address in addresses.items()
        }
        links = self._links.items()
        self._stt = {s: STT[s.provider].client(s, link) for s, link in links if isinstance(s, Stt)}
        self._llm = {s: LLM[s.provider].client(s, link) for s, link in links if isinstance(s, Llm)}
        self._tts = {s: TTS[s.provider].client(s, link) for s, link in links if isinstance(s, Tts)}

    def stt(self, settings: Stt) -> SpeechToText:
        return self._stt[settings]

    def llm(self, settings: Llm) -> ChatModel:
        return self._llm[settings]

    def tts(self, settings: Tts) -> TextToSpeech:
        return self._tts[settings]

    async def warm_up(self, stages: Iterable[StageSettings]) -> None:
        for link in (self._links[stage] for stage in stages if stage.facts.over_http):
            if time.monotonic() - self._warmed_at.get(link, -math.inf) > REWARM_AFTER_SECONDS:
                await warm_up(link)
                self._warmed_at[link] = time.monotonic()

    def forget_connections(self) -> None:
        """A failed request may have lost its connection, so the next turn is warmed up again."""
        self._warmed_at.clear()

    async def aclose(self) -> None:
        for link in self._links.values():
            await link.closing.aclose()
            await link.http.aclose()


def live_addresses(stages: Iterable[StageSettings]) -> dict[StageSettings, Address]:
    """The address and key of each stage that does not run on this machine. Contacts no one.

    Raises InvalidInput for a key, a proxy, a certificate file or a plugin that would fail every turn.
    """
    addresses = {s: Address(s.endpoint, read_key(s), livekit.load(s)) for s in stages if s.endpoint}
    # Building them is the check, and opens nothing.
    Clients(addresses)
    return addresses
