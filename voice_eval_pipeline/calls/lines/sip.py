"""A line over SIP and RTP. The stack runs in `sip_stack.py`; this is the measuring process's side of it."""

import asyncio
import errno
import ipaddress
import os
import re
import socket
import subprocess
import sys
import time
from collections import deque
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from importlib.util import find_spec
from math import inf
from tempfile import TemporaryDirectory

from voice_eval_pipeline.calls.lines import sip_stack
from voice_eval_pipeline.calls.lines.line import (
    CallDetails,
    Ending,
    Line,
    Outgoing,
    Pcm,
    Receiver,
    decode,
    encode,
    unanswered,
)
from voice_eval_pipeline.calls.lines.sip_stack import Answered, Ended, Heard, Invite, LastingDelay, Speak
from voice_eval_pipeline.clock import Stopwatch
from voice_eval_pipeline.errors import InvalidInput, how_to_install
from voice_eval_pipeline.faults import Fault, Kind
from voice_eval_pipeline.providers.transport import connection_faults, tls_context
from voice_eval_pipeline.suite.agent import SIP_URI, PhoneSettings, sip_transport

SAMPLES_PER_MS = 8
TLS_PORT = 5061
CLOSE_SECONDS = 2
# A packet is quiet if its peak is below this, or at most twice the lowest of this many packets.
QUIET_PEAK, RECENT_PACKETS = 300, 100
# Far above the rate of any RTP stream.
BURST_MS, MAX_SPEED = 300_000, 2
CODECS = {"mulaw": ("pcmu",), "alaw": ("pcma",), None: ("pcmu", "pcma")}
_CHECK_LOGIN = Kind.AUTH, "check agent.auth_env"
_CHECK_MEDIA = Kind.INVALID_REQUEST, "check agent.encoding and agent.srtp"
_BUSY = Kind.SERVER, "it is busy or unavailable"
_REFUSALS = {
    **{401: _CHECK_LOGIN, 407: _CHECK_LOGIN, 415: _CHECK_MEDIA, 488: _CHECK_MEDIA, 606: _CHECK_MEDIA},
    **{480: _BUSY, 486: _BUSY, 600: _BUSY},
    302: (Kind.INVALID_REQUEST, "redirects are not followed, so put the new address in agent.url"),
    402: (Kind.QUOTA, "the account is out of credit"),
    403: (Kind.INVALID_REQUEST, "check agent.auth_env, and the addresses and numbers that the trunk allows"),
    408: (Kind.TIMEOUT, "nobody answered"),
    603: (Kind.INVALID_REQUEST, "it declined, so check which callers and numbers it takes"),
}


def check(settings: PhoneSettings, login: str | None) -> None:
    """Raises InvalidInput unless a call can be placed from this machine with this login."""
    if not find_spec("baresip"):
        raise InvalidInput("agent.protocol", f"sip needs a SIP stack; {how_to_install('sip')}")
    if login and not re.fullmatch(r'[^\x00-\x20:;<>"\\]+:[^\x00-\x1f"\\]+', login):
        raise InvalidInput(settings.auth_env, "must hold user:password, with no double quote or backslash")
    # This reads SSL_CERT_FILE.
    tls_context()


@asynccontextmanager
async def open_call(
    details: CallDetails, settings: PhoneSettings, timeout_seconds: float
) -> AsyncIterator[Line]:
    """Sends the INVITE. Raises a Fault if the call is not answered, or if no audio ever comes."""
    async with _stack() as (reader, writer):
        try:
            async with asyncio.timeout(timeout_seconds):
                sip_stack.write(writer, invite := await _invite(details, settings))
                answer = await sip_stack.read(reader)
        except TimeoutError:
            raise unanswered(timeout_seconds) from None
        if not isinstance(answer, Answered):
            raise _refusal(answer.reason, invite) if isinstance(answer, Ended) else _stack_failed()
        yield (line := SipLine(reader, writer, answer.call_id, settings.reply_wait_ms))
        line.require_audio()


class SipLine(Line):
    frame_ms, lead_ms = 20, 60

    def __init__(
        self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter, call_id: str, reply_wait_ms: float
    ) -> None:
        self.call_id, self.notes = call_id, set()
        self._reader, self._writer, self._reply_wait_ms = reader, writer, reply_wait_ms
        self._clock: Stopwatch | None = None
        self._received_ms, self._was_transferred = 0.0, False
        # An agent need not send silence, so audio is missed only once its first reply is overdue.
        self._audio_due_ms = inf
        self._backlog, self._excess_ms, self._queued_until_ms = LastingDelay(), 0.0, 0.0
        self._peaks: deque[int] = deque(maxlen=RECENT_PACKETS)

    async def send(self, outgoing: Outgoing) -> None:
        now_ms, frames, keys, cues = outgoing
        self._audio_due_ms = min([self._audio_due_ms, *(cue.end_ms + self._reply_wait_ms for cue in cues)])
        if now_ms > self._audio_due_ms and not self._received_ms:
            self._reader.set_exception(_no_audio())
        if self._clock and frames:
            start_ms = time.perf_counter() * 1000 - self._clock.now()
            audio = b"".join(encode(frame, "linear16") for _, frame in frames)
            sip_stack.write(self._writer, Speak(audio, start_ms + frames[-1][0] + self.frame_ms, keys))
            with connection_faults():
                await self._writer.drain()

    async def listen(self, receiver: Receiver, clock: Stopwatch) -> Ending:
        self._clock = clock
        while isinstance(message := await sip_stack.read(self._reader), Heard):
            self.timing_error_ms = message.timing_error_ms
            self._play(decode(message.audio, "linear16"), receiver, max(0, clock.at(message.at_ms / 1000)))
        if not isinstance(message, Ended):
            raise _stack_failed()
        if message.is_transfer:
            self._was_transferred = True
            return "transfer"
        # The stack's words for a BYE.
        if not message.reason.startswith(os.strerror(errno.ECONNRESET)):
            raise Fault(Kind.TRANSPORT, "the SIP call broke off", detail=message.reason)
        return "agent"

    async def hang_up(self) -> None:
        """The stack sends its BYE when its link closes, and so also if this process dies."""
        self._writer.close()

    def require_audio(self) -> None:
        if not (self._received_ms or self._was_transferred):
            raise _no_audio()

    def _play(self, samples: Pcm, receiver: Receiver, at_ms: float) -> None:
        """Catches up during quiet, as a phone does, since one late packet would delay all that follow."""
        self._received_ms += len(samples) / SAMPLES_PER_MS
        if self._received_ms > BURST_MS + MAX_SPEED * at_ms:
            raise Fault(Kind.PROTOCOL, "the agent flooded the line with audio")
        lasting_ms = self._backlog.add(at_ms, self._queued_until_ms - at_ms)
        self._peaks.append(peak := max(int(samples.max()), -int(samples.min())))
        is_quiet = peak < QUIET_PEAK or (peak < 10 * QUIET_PEAK and peak <= 2 * min(self._peaks))
        if lasting_ms is not None and lasting_ms > 1:
            self._excess_ms = lasting_ms
        if self._excess_ms and is_quiet:
            skipped = min(len(samples), round(self._excess_ms * SAMPLES_PER_MS))
            self._excess_ms = self._excess_ms - skipped / SAMPLES_PER_MS if skipped == len(samples) else 0
            self._backlog.reset()
            samples = samples[skipped:]
        self._queued_until_ms = receiver.play(samples, at_ms)


@asynccontextmanager
async def _stack() -> AsyncIterator[tuple[asyncio.StreamReader, asyncio.StreamWriter]]:
    """A link to a new process of the stack, which does not outlive it."""
    ours, theirs = socket.socketpair()
    with ours, TemporaryDirectory() as scratch:
        with theirs:
            child = await asyncio.to_thread(_start, theirs, scratch)
        reader, writer = await asyncio.open_connection(sock=ours.dup(), limit=sip_stack.MAX_MESSAGE_BYTES)
        ours.close()
        try:
            yield reader, writer
        finally:
            writer.transport.abort()
            await asyncio.to_thread(_end, child)


def _start(link: socket.socket, scratch: str) -> "subprocess.Popen[bytes]":
    # In a session of its own, so that it can still hang up after Ctrl-C.
    return subprocess.Popen(
        [sys.executable, "-P", sip_stack.__file__],
        stdin=link.fileno(),
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
        env=os.environ | {"TMPDIR": scratch},
        start_new_session=True,
    )


def _end(child: "subprocess.Popen[bytes]") -> None:
    with suppress(subprocess.TimeoutExpired):
        child.wait(CLOSE_SECONDS)
    child.kill()
    child.wait()


async def _invite(details: CallDetails, settings: PhoneSettings) -> Invite:
    import certifi

    uri, transport = SIP_URI.fullmatch(details.url), sip_transport(details.url)
    assert uri
    host, port = uri["host"].strip("[]"), int(uri["port"] or 0)
    # A name without a port may stand for other hosts, by its SRV records.
    if transport == "tls" and (port or _is_ip_address(host)):
        await _verify_certificate(host, port or TLS_PORT)
    user, _, password = (details.token or "").partition(":")
    target = re.sub(r"(?i);transport=\w+", "", details.url.partition(":")[2])
    return Invite(
        uri=f"sip:{target};transport={transport}",
        transport=transport,
        caller=details.caller_number,
        domain=uri["host"],
        user=user or None,
        password=password,
        headers={f"X-{name}": value for name, value in details.parameters.items()},
        codecs=CODECS[settings.encoding],
        srtp=settings.srtp,
        stun_server=settings.stun_server,
        local_address=await asyncio.to_thread(_local_address, host),
        certificates=os.environ.get("SSL_CERT_FILE") or certifi.where(),
    )


async def _verify_certificate(host: str, port: int) -> None:
    """The stack verifies it too, but it matches no IP address, and does not say why it refused."""
    with connection_faults(sent=False):
        _, writer = await asyncio.open_connection(host, port, ssl=tls_context())
        writer.close()


def _is_ip_address(host: str) -> bool:
    with suppress(ValueError):
        return bool(ipaddress.ip_address(host))
    return False


def _local_address(host: str) -> str | None:
    """The one address that leads to the host, so that the stack listens on no other. Nothing is sent."""
    with suppress(OSError, UnicodeError):
        family, kind, _, _, address = min(socket.getaddrinfo(host, TLS_PORT, type=socket.SOCK_DGRAM))
        with socket.socket(family, kind) as probe:
            probe.connect(address)
            return str(probe.getsockname()[0])
    return None


def _refusal(reason: str, invite: Invite) -> Fault:
    if not (stated := re.match(r"[3-6]\d\d\b", reason)):
        advice = "; check agent.url" + (", and the server's certificate" if invite.transport == "tls" else "")
        return Fault(Kind.TRANSPORT, f"the SIP call could not be set up{advice}", detail=reason)
    status = int(stated[0])
    usual = (
        (Kind.SERVER, "its server failed")
        if status // 100 == 5
        else (Kind.INVALID_REQUEST, "check agent.url")
    )
    kind, advice = _REFUSALS.get(status, usual)
    return Fault(
        kind, f"the agent refused the call (SIP {status}); {advice}", status, reason, turned_away=True
    )


def _no_audio() -> Fault:
    advice = "let UDP through the firewall, or behind NAT set agent.stun_server"
    return Fault(Kind.NO_AUDIO, f"the call was answered, but no audio came; {advice}")


def _stack_failed() -> Fault:
    return Fault(Kind.TRANSPORT, "the SIP stack's process ended unexpectedly")
