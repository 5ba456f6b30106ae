"""The phone network's side of Twilio's, Exotel's and Plivo's media streams: what is sent and understood."""

import base64
import hmac
import time
import uuid
from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, ClassVar, Literal
from urllib.parse import parse_qsl, urlencode, urlsplit

import msgspec

from voice_eval_pipeline.calls.lines.line import KEY_PRESS_MS, CallDetails
from voice_eval_pipeline.faults import Fault, Kind
from voice_eval_pipeline.suite.agent import Encoding, Protocol

PLIVO_CONTENT_TYPES: dict[str, Encoding] = {"audio/x-mulaw": "mulaw", "audio/x-l16": "linear16"}
MIN_RATE, MAX_RATE = 8000, 48_000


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
    # Of the audio, if the message states its own.
    audio_format: tuple[Encoding, int] | None = None


_read_message = msgspec.json.Decoder(_Message).decode


class Carrier(ABC):
    """One call's messages. Times are milliseconds since `start`."""

    protocol: ClassVar[Protocol]
    # The agent's events for playing audio, for marking a place in it and for emptying the queue.
    events: ClassVar[tuple[str, str, str]] = ("media", "mark", "clear")
    stream_key: ClassVar[str]
    account: ClassVar[str]
    needs_stream_id: ClassVar[bool] = False

    def __init__(self, details: CallDetails, *, guesses_encoding: bool = False) -> None:
        """`guesses_encoding` is true when neither the suite nor a webhook has said what the agent reads."""
        self.details, self._guesses_encoding = details, guesses_encoding
        self.call_id, self.stream_id = self._new_id("CA"), self._new_id("MZ")
        # How the agent departed from the protocol, and what was dropped for it.
        self.notes: set[str] = set()
        self._sequence = self._chunks = 0

    @property
    def stream_url(self) -> str:
        return with_query(self.details.url, dict(sorted(self.details.query.items())))

    def proof(self, url: str, form: Mapping[str, str]) -> dict[str, str]:
        """The headers that prove who asks for this URL with this form. Without a token there are none."""
        return self._sign(self.details.token, url, form) if self.details.token else {}

    @abstractmethod
    def _sign(self, token: str, url: str, form: Mapping[str, str]) -> dict[str, str]: ...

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
            return self._play(message.media)
        else:
            self._reject(f"`{play}` without its body")
        return None

    def _reject(self, what: str, detail: str = "") -> None:
        """Ends the call, unless the carrier is known only to warn."""
        raise Fault(Kind.PROTOCOL, f"the agent sent {self.protocol} {what}", detail=detail)

    def _drop(self, what: str) -> None:
        self.notes.add(f"{self.protocol.title()} would have dropped what the agent sent: {what}")

    def _play(self, media: _Media) -> Command:
        return Command("play", audio=media.payload)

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

    def _sign(self, token: str, url: str, form: Mapping[str, str]) -> dict[str, str]:
        return {"X-Twilio-Signature": _signature(token, url + _joined(form), "sha1")}

    def start(self) -> list[bytes]:
        start = {
            "streamSid": self.stream_id,
            "callSid": self.call_id,
            "accountSid": self.account,
            "tracks": ["inbound"],
            "customParameters": self.details.parameters,
            "mediaFormat": {"encoding": "audio/x-mulaw", "sampleRate": 8000, "channels": 1},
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
    protocol, stream_key = "exotel", "stream_sid"
    account = "voice-eval"

    @property
    def stream_url(self) -> str:
        url, rate = self.details.url, self.details.sample_rate
        # Only a webhook's URL has a query, and the parameters and the rate were read from it.
        if "?" in url:
            return url
        return with_query(url, self.details.parameters | ({} if rate == 8000 else {"sample-rate": str(rate)}))

    def _sign(self, token: str, url: str, form: Mapping[str, str]) -> dict[str, str]:
        return {"Authorization": f"Basic {base64.b64encode(token.encode()).decode()}"}

    def start(self) -> list[bytes]:
        start = {
            "stream_sid": self.stream_id,
            "call_sid": self.call_id,
            "account_sid": self.account,
            "from": self.details.caller_number,
            "to": self.details.called_number,
            "custom_parameters": self.details.parameters,
            "media_format": {
                "encoding": "raw",
                "sample_rate": str(self.details.sample_rate),
                "bit_rate": str(self.details.sample_rate * 16 // 1000),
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

    def _sign(self, token: str, url: str, form: Mapping[str, str]) -> dict[str, str]:
        nonce, parts = str(uuid.uuid4().int)[:20], urlsplit(url)
        query = "&".join(map("=".join, sorted(parse_qsl(parts.query, keep_blank_values=True))))
        rest = ".".join(filter(None, [query, _joined(form)]))
        # Plivo's validators check a socket's URL in its http form, and one of its guides in its ws form.
        # Any signature in the header may match.
        schemes = dict.fromkeys([parts.scheme.replace("ws", "http"), parts.scheme])
        paths = dict.fromkeys([parts.path or "/", parts.path])
        bases = (f"{scheme}://{parts.netloc}{path}" for scheme in schemes for path in paths)
        signed = (f"{base}{'?' if rest else ''}{rest}.{nonce}" for base in bases)
        signatures = ",".join(_signature(token, text, "sha256") for text in signed)
        return {"X-Plivo-Signature-V3": signatures, "X-Plivo-Signature-V3-Nonce": nonce}

    def start(self) -> list[bytes]:
        if self._guesses_encoding:
            self.notes.add(
                "the agent was sent μ-law, but Plivo sends linear16 unless a webhook asks otherwise; "
                "set agent.encoding, or use answer_url"
            )
        self._epoch_ms = round(time.time() * 1000)
        self._extra_headers = ";".join(map("=".join, self.details.parameters.items()))
        [label] = (label for label, each in PLIVO_CONTENT_TYPES.items() if each == self.details.encoding)
        start = {
            "callId": self.call_id,
            "streamId": self.stream_id,
            "accountId": self.account,
            "tracks": ["inbound"],
            "mediaFormat": {"encoding": label, "sampleRate": self.details.sample_rate},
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

    def _play(self, media: _Media) -> Command:
        """Each message says what its audio is, which need not be what the agent is sent."""
        label = media.content_type or ""
        # Bolna labels its cached greeting, which is raw PCM, "wav".
        is_wav = label.lower() in ("wav", "audio/wav")
        if is_wav and self._guesses_encoding:
            fix = "as Bolna does, which reads linear16; set agent.encoding, or use answer_url"
            self._reject(f"audio labelled wav, {fix}")
        stream = self.details.encoding, self.details.sample_rate
        stated = plivo_format(label, media.sample_rate, ("linear16", stream[1]) if is_wav else stream)
        if stated is None:
            self._reject(f"audio that is neither {' nor '.join(PLIVO_CONTENT_TYPES)} at a usual rate")
        return Command("play", audio=media.payload, audio_format=stated)

    def _new_id(self, prefix: str) -> str:
        return str(uuid.uuid4())

    def _head(self) -> dict[str, Any]:
        return {"sequenceNumber": self._sequence, "extra_headers": self._extra_headers}


CARRIERS: dict[Protocol, type[Carrier]] = {carrier.protocol: carrier for carrier in (Twilio, Exotel, Plivo)}


def plivo_format(
    content_type: str, rate: int | str | None, otherwise: tuple[Encoding, int]
) -> tuple[Encoding, int] | None:
    """Reads a label such as `audio/x-l16;rate=16000`. None if Plivo could not play that."""
    kind, _, stated_rate = content_type.lower().replace(" ", "").partition(";rate=")
    encoding = otherwise[0] if kind in ("", "wav", "audio/wav") else PLIVO_CONTENT_TYPES.get(kind)
    digits = str(rate or stated_rate or otherwise[1])
    is_usual = len(digits) < 6 and digits.isdecimal() and MIN_RATE <= int(digits) <= MAX_RATE
    return (encoding, int(digits)) if encoding and is_usual else None


def with_query(url: str, query: Mapping[str, str]) -> str:
    return f"{url}?{urlencode(query)}" if query else url


def _joined(form: Mapping[str, str]) -> str:
    return "".join(name + value for name, value in sorted(form.items()))


def _signature(token: str, signed: str, digest: str) -> str:
    return base64.b64encode(hmac.digest(token.encode(), signed.encode(), digest)).decode()
