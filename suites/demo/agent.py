"""A small voice agent to practise on, which answers calls as an agent behind Twilio does.

It needs no key and no model. It knows the five questions of the tutorial's call by their rhythm,
and answers each with the reply that was recorded there.
"""

import argparse
import asyncio
import base64
import io
import json
import re
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import soundfile
import soxr
from numpy.typing import NDArray
from websockets.asyncio.server import ServerConnection, serve
from websockets.exceptions import ConnectionClosed

Samples = NDArray[np.float64]

CALL = Path(__file__).with_name("tutorial") / "call.ogg"
RATE = 8000
FRAME = 160
MULAW: dict[str, Any] = {"format": "RAW", "subtype": "ULAW", "samplerate": RATE}
SPEECH_LEVEL = 0.01
# The caller has finished after this many silent frames of 20 ms.
ENDPOINTING_FRAMES = 30
SLOW_LOOKUP_SECONDS = 4


@dataclass(frozen=True)
class Exchange:
    question: str
    rhythm: Samples
    reply: bytes


def rhythm_of(samples: Samples) -> Samples:
    """The loudness of each frame, centred and scaled so that two rhythms can be correlated."""
    levels = samples[: len(samples) // FRAME * FRAME].reshape(-1, FRAME).std(axis=1)
    centred: Samples = levels - levels.mean()
    return centred / (float(np.linalg.norm(centred)) or 1)


def read_exchanges() -> list[Exchange]:
    """The call's cues alternate between the caller, on channel 0, and the agent, on channel 1."""
    samples, rate = soundfile.read(CALL)
    channels = soxr.resample(samples, rate, RATE).T
    subtitles = CALL.with_suffix(".srt").read_text("utf-8").replace(",", "")
    cues = [
        (slice(int(start) * RATE // 1000, int(end) * RATE // 1000), words)
        for start, end, words in re.findall(r"00:00:(\d+) --> 00:00:(\d+)\n(.+)", subtitles)
    ]
    exchanges = []
    for (asked, question), (answered, _) in zip(cues[::2], cues[1::2], strict=True):
        reply = io.BytesIO()
        soundfile.write(reply, channels[1][answered], **MULAW)
        exchanges.append(Exchange(question, rhythm_of(channels[0][asked]), reply.getvalue()))
    return exchanges


class Agent:
    def __init__(self, *, slow_lookup: bool) -> None:
        self._exchanges, self._slow_lookup = read_exchanges(), slow_lookup

    async def take_call(self, socket: ServerConnection) -> None:
        heard: list[Samples] = []
        silent_frames = 0
        with suppress(ConnectionClosed):
            async for text in socket:
                if (message := json.loads(text))["event"] != "media":
                    continue
                payload = io.BytesIO(base64.b64decode(message["media"]["payload"]))
                frame = soundfile.read(payload, channels=1, **MULAW)[0]
                silent_frames = 0 if frame.std() > SPEECH_LEVEL else silent_frames + 1
                if heard or not silent_frames:
                    heard.append(frame)
                if heard and silent_frames == ENDPOINTING_FRAMES:
                    media = {"payload": base64.b64encode(await self._reply(np.concatenate(heard))).decode()}
                    await socket.send(
                        json.dumps({"event": "media", "streamSid": message["streamSid"], "media": media})
                    )
                    heard = []

    async def _reply(self, speech: Samples) -> bytes:
        rhythm = rhythm_of(speech)
        exchange = max(self._exchanges, key=lambda known: np.correlate(rhythm, known.rhythm, "full").max())
        if self._slow_lookup and "पार्सल" in exchange.question:
            await asyncio.sleep(SLOW_LOOKUP_SECONDS)
        return exchange.reply


async def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--port", type=int, default=8770)
    parser.add_argument(
        "--slow-lookup", action="store_true", help="plant a fault: a parcel takes 4 s to find"
    )
    options = parser.parse_args()
    agent = Agent(slow_lookup=options.slow_lookup)
    async with serve(agent.take_call, "127.0.0.1", options.port, max_queue=None) as server:
        print(f"Taking calls at ws://127.0.0.1:{options.port}", flush=True)
        await server.serve_forever()


if __name__ == "__main__":
    with suppress(KeyboardInterrupt):
        asyncio.run(main())
