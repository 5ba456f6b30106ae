"""The error of a wait that is measured over SIP, against an agent on loopback that knows each true wait."""

import asyncio
import json
import re
import struct
import sys
import tempfile
import time
from collections import defaultdict
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
import soundfile

from benchmarks.scratch import take
from voice_eval_pipeline.calls.lines.line import Pcm, decode, encode
from voice_eval_pipeline.calls.lines.scripted import scripted_voice

RATE, FRAME_BYTES, LOUD = 8000, 160, 1000
SPEECH_MS, REPLY_AFTER_MS, TURNS = 1000, 800, 5
# Calls at once, and calls in all.
LOADS = ((1, 4), (20, 20))


@cache
def speech() -> Pcm:
    """A voice that begins and ends loudly, so that its edges are beyond doubt."""
    samples = scripted_voice(SPEECH_MS, RATE)
    loud = np.flatnonzero(abs(samples) > 3 * LOUD)
    return samples[loud[0] : loud[-1] + 1]


class Media(asyncio.DatagramProtocol):
    """One call's RTP. It answers each utterance, and notes when it really did."""

    def __init__(self, waits_ms: list[float]) -> None:
        self._waits_ms, self._speech_ended = waits_ms, 0.0

    def datagram_received(self, packet: bytes, _: Any) -> None:
        samples = decode(packet[12:], "mulaw")
        if packet[1] & 127 == 0 and len(loud := np.flatnonzero(abs(samples) > LOUD)):
            self._speech_ended = time.perf_counter() - (len(samples) - 1 - loud[-1]) / RATE

    async def send(self, transport: asyncio.DatagramTransport, caller: tuple[str, int]) -> None:
        start, reply, voice = time.perf_counter(), b"", encode(speech(), "mulaw")
        for number in range(2**16):
            await asyncio.sleep(start + number * FRAME_BYTES / RATE - time.perf_counter())
            waited_ms = (time.perf_counter() - self._speech_ended) * 1000
            if self._speech_ended and waited_ms >= REPLY_AFTER_MS:
                self._waits_ms.append(waited_ms)
                reply, self._speech_ended = voice, 0.0
            frame, reply = reply[:FRAME_BYTES].ljust(FRAME_BYTES, b"\xff"), reply[FRAME_BYTES:]
            transport.sendto(struct.pack(">BBHII", 128, 0, number, number * FRAME_BYTES, 1) + frame, caller)


class Agent(asyncio.DatagramProtocol):
    """Accepts every request."""

    def __init__(self) -> None:
        # By the case that a call's header names.
        self.waits_ms: dict[str, list[float]] = defaultdict(list)
        self._calls: dict[str, asyncio.Task[None]] = {}

    def connection_made(self, transport: Any) -> None:
        self._transport = transport
        self.uri = f"sip:agent@127.0.0.1:{transport.get_extra_info('sockname')[1]}"

    def datagram_received(self, data: bytes, sender: Any) -> None:
        request = data.decode()
        headers = dict(re.findall(r"(?m)^([\w-]+): (.*)\r$", request))
        if request.startswith("INVITE") and headers["Call-ID"] not in self._calls:
            port = int(re.findall(r"m=audio (\d+)", request)[0])
            self._calls[headers["Call-ID"]] = asyncio.create_task(self._hold(headers, sender, port))
        elif request.startswith("BYE"):
            self._calls[headers["Call-ID"]].cancel()
            self._accept(headers, sender)

    async def _hold(self, headers: dict[str, str], sender: Any, port: int) -> None:
        transport, media = await asyncio.get_running_loop().create_datagram_endpoint(
            lambda: Media(self.waits_ms[headers["X-case"]]), ("127.0.0.1", 0)
        )
        own_port = transport.get_extra_info("sockname")[1]
        offer = ["v=0", "o=- 0 0 IN IP4 127.0.0.1", "s=-", "c=IN IP4 127.0.0.1", "t=0 0"]
        sdp = "\r\n".join([*offer, f"m=audio {own_port} RTP/AVP 0", ""])
        self._accept(headers | {"To": headers["To"] + ";tag=1"}, sender, sdp)
        try:
            await media.send(transport, ("127.0.0.1", port))
        finally:
            transport.close()

    def _accept(self, headers: dict[str, str], sender: Any, sdp: str = "") -> None:
        lines = [f"{name}: {headers[name]}" for name in ("Via", "From", "To", "Call-ID", "CSeq")]
        lines += [f"Contact: <{self.uri}>", "Content-Type: application/sdp", f"Content-Length: {len(sdp)}"]
        self._transport.sendto("\r\n".join(["SIP/2.0 200 OK", *lines, "", sdp]).encode(), sender)


async def measure(folder: Path, at_once: int, calls: int) -> None:
    transport, agent = await asyncio.get_running_loop().create_datagram_endpoint(Agent, ("127.0.0.1", 0))
    soundfile.write(folder / "clip.wav", np.pad(speech(), RATE // 5), RATE)
    turns = [{"audio": "clip.wav", "speech_start_ms": 200, "speech_end_ms": 200 + len(speech()) / 8}] * TURNS
    waits = {"greeting_wait_ms": 1000, "quiet_ms": 400, "filler_wait_ms": 0, "hang_up_wait_ms": 0}
    suite = {
        "agent": {"protocol": "sip", "url": agent.uri, "price": "free"} | waits,
        "execution": {"concurrency": at_once},
        "cases": [{"id": f"c{n}", "parameters": {"case": f"c{n}"}, "turns": turns} for n in range(calls)],
    }
    (folder / "suite.yaml").write_text(json.dumps(suite), "utf-8")
    await asyncio.to_thread(take, folder, "run", "suite.yaml", "--out", "out")
    transport.close()
    report = json.loads((folder / "out/report.json").read_bytes())
    rows, errors = report["results"], []
    for case, true_ms in agent.waits_ms.items():
        measured_ms = [row["latency_ms"]["speech_end_to_audible"] for row in rows if row["case_id"] == case]
        # A call in which the two sides count different turns cannot be compared.
        if len(measured_ms) == len(true_ms) and None not in measured_ms:
            errors.extend(np.subtract(measured_ms, true_ms))
    if not errors:
        sys.exit(f"no call of {at_once} at once could be compared; free the machine")
    figures = *np.percentile(np.abs(errors), (50, 95, 100)), report["instrument"]["pacing_error_p95_ms"]
    cells = (f"{each:.0f} ms" for each in figures)
    print(f"| {at_once}", f"{len(errors)} of {len(rows)}", *cells, sep=" | ", end=" |\n", flush=True)


def main() -> None:
    print(
        "| SIP calls at once | Turns compared | Error P50 | Error P95 | Worst | Reported pacing error P95 |"
    )
    print("|---" * 6 + "|")
    for load in LOADS:
        with tempfile.TemporaryDirectory() as scratch:
            asyncio.run(measure(Path(scratch), *load))


if __name__ == "__main__":
    main()
