"""The phone network's side of Twilio's, Exotel's and Plivo's media streams: what is sent and understood."""

import base64
import hmac
import os
import time
import uuid
from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, ClassVar, Literal
from urllib.parse import urlencode

import msgspec

from voice_eval_pipeline.calls.lines.line import KEY_PRESS_MS
from voice_eval_pipeline.errors import InvalidInput
from voice_eval_pipeline.faults import Fault, Kind
from voice_eval_pipeline.suite.agent import Encoding, PhoneSettings, Protocol, Secret

EXOTEL_MAX_QUERY_CHARACTERS = 256


@dataclass(frozen=True, slots=True)
class Credentials:
    """The settings' parameters with their secrets filled in, and the carrier's token."""

    parameters: dict[str, str] = field(repr=False)
    query: dict[str, str] = field(repr=False)
    token: str | None = field(repr=False)
    # What must be taken out of anything that the agent says back.
    secrets: set[str] = field(repr=False)


def read_credentials(settings: PhoneSettings, *, live: bool) -> Credentials:
    """Raises InvalidInput for what a live call could not send. No other call is sent a secret."""
    # Its path may hold a token.
    secrets = {settings.url}

    def secret(variable: str) -> str:
        value = os.environ.get(variable, "").strip() if live else "simulated:secret"
        if not value:
            raise InvalidInput(variable, "is not set; the call to the agent needs it")
        secrets.add(value)
        return value

    def filled(values: Mapping[str, str | Secret]) -> dict[str, str]:
        return {
            name: value if isinstance(value, str) else secret(value.env) for name, value in values.items()
        }

    token = secret(settings.auth_env) if settings.auth_env else None
    credentials = Credentials(filled(settings.parameters), filled(settings.query), token, secrets)
    CARRIERS[settings.protocol].check(settings, credentials)
    return credentials


class _Media(msgspec.Struct, rename="camel"):
    payload: bytes
    content_type: str | None = None
    sample_rate: int | str | None = None


class _Message(msgspec.Struct):
    """Whatever an agent may send to any of the three."""

    event: str = ""
    media: _Media | None = None
    # Read leniently, since a malformed mark does not end a call.
    mark: Any = None
    name: Any = None
    stream_sid: str | None = msgspec.field(default=None, name="streamSid")


@dataclass(frozen=True, slots=True)
class Command:
    kind: Literal["play", "mark", "clear"]
    audio: bytes = b""
    name: str | int = ""


_read_message = msgspec.json.Decoder(_Message).decode


class Carrier(ABC):
    """One call's messages. Times are milliseconds since `start`."""

    protocol: ClassVar[Protocol]
    frame_ms: ClassVar[int] = 20
    # The agent's events for playing audio, for marking a place in it and for emptying the queue.
    events: ClassVar[tuple[str, str, str]] = ("media", "mark", "clear")
    stream_key: ClassVar[str]
    needs_stream_id: ClassVar[bool] = False

    def __init__(self, settings: PhoneSettings, credentials: Credentials) -> None:
        self.settings, self._credentials = settings, credentials
        self.encoding, self.rate = settings.audio_format
        self.call_id, self.stream_id = self._new_id("CA"), self._new_id("MZ")
        # How the agent departed from the protocol, and what was dropped for it.
        self.notes: set[str] = set()
        self._sequence = self._chunks = 0

    @classmethod  # noqa: B027
    def check(cls, settings: PhoneSettings, credentials: Credentials) -> None:
        """Raises InvalidInput for what this carrier could not send."""

    @abstractmethod
    def request(self, url: str) -> tuple[str, dict[str, str]]:
        """The URL to open, and the headers that prove who opens it."""

    @abstractmethod
    def start(self) -> list[bytes]: ...

    @abstractmethod
    def media(self, audio: bytes, at_ms: int) -> bytes: ...

    @abstractmethod
    def dtmf(self, digit: str, at_ms: int) -> bytes: ...

    @abstractmethod
    def stop(self) -> list[bytes]: ...

    def played(self, name: str | int) -> bytes:
        return self._message("mark", mark={"name": name})

    def cleared(self, unplayed: list[str | int]) -> list[bytes]:
        """Marks come back although their audio was dropped, or an agent would wait for them for ever."""
        return [self.played(name) for name in unplayed]

    def objection(self, message_bytes: int, audio_bytes: int, queued_ms: float) -> str | None:
        """How an audio message departs from the carrier's documented limits. It is played all the same."""
        return None

    def read(self, data: bytes | str) -> Command | None:
        """None for what the carrier would not act on. Raises a Fault for what ends the call."""
        try:
            message = _read_message(data)
        except (msgspec.DecodeError, UnicodeDecodeError, RecursionError) as error:
            self._reject("a malformed message", str(error))
            return None
        play, mark, clear = self.events
        name = message.mark.get("name") if isinstance(message.mark, dict) else message.name
        if message.event not in self.events:
            if any(message.event in other.events for other in CARRIERS.values()):
                self._reject(f"another carrier's `{message.event}`; check agent.protocol")
        elif message.stream_sid is None and self.needs_stream_id:
            self._reject(f"`{message.event}` without its `{self.stream_key}`")
        elif message.stream_sid not in (None, self.stream_id):
            self._reject(f"`{message.event}` for another stream")
        elif message.event == clear:
            return Command("clear")
        elif message.event == mark:
            if isinstance(name, str | int):
                return Command("mark", name=name)
            self._drop(f"`{mark}` without a name")
        elif message.media:
            self._check_format(message.media)
            return Command("play", audio=message.media.payload)
        else:
            self._reject(f"`{play}` without its body")
        return None

    def _reject(self, what: str, detail: str = "") -> None:
        """Ends the call, unless the carrier is known only to warn."""
        raise Fault(Kind.PROTOCOL, f"the agent sent {self.protocol} {what}", detail=detail)

    def _drop(self, what: str) -> None:
        self.notes.add(f"{self.protocol.title()} would have dropped what the agent sent: {what}")

    def _check_format(self, media: _Media) -> None:  # noqa: B027
        """Only Plivo's audio says what it is."""

    def _new_id(self, prefix: str) -> str:
        return uuid.uuid4().hex

    def _next_chunk(self) -> int:
        self._chunks += 1
        return self._chunks

    def _message(self, event: str, **body: object) -> bytes:
        self._sequence += 1
        return msgspec.json.encode({"event": event, self.stream_key: self.stream_id, **self._head(), **body})

    @abstractmethod
    def _head(self) -> dict[str, Any]: ...


class Twilio(Carrier):
    protocol, stream_key, needs_stream_id = "twilio", "streamSid", True
    account = "AC" + "0" * 32

    def request(self, url: str) -> tuple[str, dict[str, str]]:
        token = self._credentials.token
        return url, {"X-Twilio-Signature": _signature(token, url, "sha1")} if token else {}

    def start(self) -> list[bytes]:
        start = {
            "streamSid": self.stream_id,
            "callSid": self.call_id,
            "accountSid": self.account,
            "tracks": ["inbound"],
            "customParameters": self._credentials.parameters,
            "mediaFormat": {"encoding": "audio/x-mulaw", "sampleRate": self.rate, "channels": 1},
        }
        connected = {"event": "connected", "protocol": "Call", "version": "1.0.0"}
        return [msgspec.json.encode(connected), self._message("start", start=start)]

    def media(self, audio: bytes, at_ms: int) -> bytes:
        media = {"track": "inbound", "chunk": str(self._next_chunk()), "timestamp": str(at_ms)}
        return self._message("media", media=media | {"payload": audio})

    def dtmf(self, digit: str, at_ms: int) -> bytes:
        return self._message("dtmf", dtmf={"track": "inbound_track", "digit": digit})

    def stop(self) -> list[bytes]:
        return [self._message("stop", stop={"accountSid": self.account, "callSid": self.call_id})]

    def read(self, data: bytes | str) -> Command | None:
        if isinstance(data, bytes):
            self._drop("a binary frame, where only text frames are read")
            return None
        return super().read(data)

    def _reject(self, what: str, detail: str = "") -> None:
        """Twilio logs a warning, and the call goes on."""
        self._drop(what)

    def _new_id(self, prefix: str) -> str:
        return prefix + uuid.uuid4().hex

    def _head(self) -> dict[str, Any]:
        return {"sequenceNumber": str(self._sequence)}


class Exotel(Carrier):
    protocol, stream_key, frame_ms = "exotel", "stream_sid", 100
    account = "voice-eval"

    @classmethod
    def check(cls, settings: PhoneSettings, credentials: Credentials) -> None:
        if credentials.token and ":" not in credentials.token:
            raise InvalidInput(settings.auth_env, "must hold Exotel's key and token as key:token")
        if len(urlencode(credentials.parameters)) > EXOTEL_MAX_QUERY_CHARACTERS:
            raise InvalidInput("agent.parameters", f"exotel passes {EXOTEL_MAX_QUERY_CHARACTERS} characters")

    def request(self, url: str) -> tuple[str, dict[str, str]]:
        query = self._credentials.parameters | ({} if self.rate == 8000 else {"sample-rate": str(self.rate)})
        token = self._credentials.token
        headers = {"Authorization": f"Basic {base64.b64encode(token.encode()).decode()}"} if token else {}
        return _with_query(url, query), headers

    def start(self) -> list[bytes]:
        start = {
            "stream_sid": self.stream_id,
            "call_sid": self.call_id,
            "account_sid": self.account,
            "from": self.settings.caller_number,
            "to": self.settings.called_number,
            "custom_parameters": self._credentials.parameters,
            "media_format": {
                "encoding": "raw",
                "sample_rate": str(self.rate),
                "bit_rate": str(self.rate * 16 // 1000),
            },
        }
        return [msgspec.json.encode({"event": "connected"}), self._message("start", start=start)]

    def media(self, audio: bytes, at_ms: int) -> bytes:
        media = {"chunk": self._next_chunk(), "timestamp": str(at_ms), "payload": audio}
        return self._message("media", media=media)

    def dtmf(self, digit: str, at_ms: int) -> bytes:
        return self._message("dtmf", dtmf={"digit": digit, "duration": str(KEY_PRESS_MS)})

    def stop(self) -> list[bytes]:
        stop = {"call_sid": self.call_id, "account_sid": self.account, "reason": "callended"}
        return [self._message("stop", stop=stop)]

    def objection(self, message_bytes: int, audio_bytes: int, queued_ms: float) -> str | None:
        if 3200 <= audio_bytes <= 100_000 and audio_bytes % 320 == 0:
            return None
        return "Exotel asks for audio in chunks of 3,200 to 100,000 bytes that are multiples of 320"

    def _head(self) -> dict[str, Any]:
        return {"sequence_number": self._sequence}


class Plivo(Carrier):
    protocol, stream_key = "plivo", "streamId"
    events = ("playAudio", "checkpoint", "clearAudio")
    account = "MA" + "0" * 18
    content_types: ClassVar[dict[Encoding, str]] = {"mulaw": "audio/x-mulaw", "linear16": "audio/x-l16"}

    @classmethod
    def check(cls, settings: PhoneSettings, credentials: Credentials) -> None:
        for name, value in credentials.parameters.items():
            if ";" in name + value or "=" in name:
                raise InvalidInput("agent.parameters", f"{name}: plivo joins parameters with ; and =")

    def request(self, url: str) -> tuple[str, dict[str, str]]:
        query, token = dict(sorted(self._credentials.query.items())), self._credentials.token
        if not token:
            return _with_query(url, query), {}
        nonce, signed = str(uuid.uuid4().int)[:20], "&".join(map("=".join, query.items()))
        signature = _signature(token, f"{url}{'?' if signed else ''}{signed}.{nonce}", "sha256")
        headers = {"X-Plivo-Signature-V3": signature, "X-Plivo-Signature-V3-Nonce": nonce}
        return _with_query(url, query), headers

    def start(self) -> list[bytes]:
        self._epoch_ms = round(time.time() * 1000)
        self._extra_headers = ";".join(map("=".join, self._credentials.parameters.items()))
        start = {
            "callId": self.call_id,
            "streamId": self.stream_id,
            "accountId": self.account,
            "tracks": ["inbound"],
            "mediaFormat": {"encoding": self.content_types[self.encoding], "sampleRate": self.rate},
        }
        return [self._message("start", start=start)]

    def media(self, audio: bytes, at_ms: int) -> bytes:
        media = {"track": "inbound", "chunk": self._next_chunk(), "timestamp": str(self._epoch_ms + at_ms)}
        return self._message("media", media=media | {"payload": audio})

    def dtmf(self, digit: str, at_ms: int) -> bytes:
        dtmf = {"track": "inbound", "digit": digit, "timestamp": str(self._epoch_ms + at_ms)}
        return self._message("dtmf", dtmf=dtmf)

    def stop(self) -> list[bytes]:
        return []

    def played(self, name: str | int) -> bytes:
        return self._message("playedStream", name=name)

    def cleared(self, unplayed: list[str | int]) -> list[bytes]:
        """Only a checkpoint that was played is answered."""
        return [self._message("clearedAudio")]

    def objection(self, message_bytes: int, audio_bytes: int, queued_ms: float) -> str | None:
        if message_bytes <= 64 * 1024 and queued_ms <= 60_000:
            return None
        return "Plivo takes messages of at most 64 KB, and queues at most 60 s of audio"

    def _check_format(self, media: _Media) -> None:
        content_type = self.content_types[self.encoding]
        stated = (media.content_type or content_type).split(";")[0], str(media.sample_rate or self.rate)
        if stated != (content_type, str(self.rate)):
            problem = f"audio that is not {content_type} at {self.rate}; check encoding and sample_rate"
            self._reject(problem)

    def _new_id(self, prefix: str) -> str:
        return str(uuid.uuid4())

    def _head(self) -> dict[str, Any]:
        return {"sequenceNumber": self._sequence, "extra_headers": self._extra_headers}


CARRIERS: dict[Protocol, type[Carrier]] = {carrier.protocol: carrier for carrier in (Twilio, Exotel, Plivo)}


def _with_query(url: str, query: Mapping[str, str]) -> str:
    return f"{url}?{urlencode(query)}" if query else url


def _signature(token: str, signed: str, digest: str) -> str:
    return base64.b64encode(hmac.digest(token.encode(), signed.encode(), digest)).decode()
