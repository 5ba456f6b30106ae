"""How many broken agents fail for the right reason with nothing configured, and how many healthy ones do.

Each agent is served on loopback over Twilio's protocol, and called by the installed command in real time.
They speak with the demo suite's synthetic voices, or with two recordings of your own.
"""

import argparse
import asyncio
import base64
import io
import json
import os
import subprocess
import tempfile
import time
from collections.abc import Awaitable, Callable
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import soundfile
from websockets.asyncio.server import ServerConnection, serve
from websockets.exceptions import ConnectionClosed

from benchmarks.scratch import COMMAND
from voice_eval_pipeline.audio.decoding import Samples, read_clip
from voice_eval_pipeline.audio.speech_spans import find_speech, measure_levels
from voice_eval_pipeline_tests.voices import RATE, at_level, music, ringing, silence, typing, voice

CLIPS = Path(__file__).parents[1] / "suites/demo/audio"
MULAW: dict[str, Any] = {"format": "RAW", "subtype": "ULAW", "samplerate": RATE}
# An agent answers after this much of the caller's silence, and yields to this much of the caller's speech.
ENDPOINTING_MS, YIELD_MS = 500, 450
AT_ONCE = 4

ASKS = [{"audio": "question.wav"}]
INTERRUPTS = [*ASKS, {"audio": "question.wav", "interrupt_after_ms": 600}]
MURMURS = [*ASKS, {"audio": "murmur.wav", "backchannel_after_ms": 600}]


class Line:
    """The agent's end of one call. `short` and `long` are the two things that it can say."""

    def __init__(self, socket: ServerConnection, stream: str, short: Samples, long: Samples) -> None:
        self.socket, self._stream, self.short, self.long = socket, stream, short, long
        self.yields_after_ms: float = YIELD_MS
        self.turn, self._plays_until = 0, 0.0

    async def play(self, *parts: Samples | bytes) -> None:
        data = b"".join(part if isinstance(part, bytes) else mulaw(part) for part in parts)
        self._plays_until = max(self._plays_until, time.monotonic()) + len(data) / RATE
        await self._send("media", media={"payload": base64.b64encode(data).decode()})

    async def stream(self, samples: Samples, chunk_ms: int, every_ms: int) -> None:
        start = time.monotonic()
        for count, at in enumerate(range(0, len(samples), chunk_ms * 8)):
            await asyncio.sleep(start + count * every_ms / 1000 - time.monotonic())
            await self.play(samples[at : at + chunk_ms * 8])

    async def pause(self, ms: int) -> None:
        """Counts from when all that was sent has played."""
        await asyncio.sleep(max(0, self._plays_until - time.monotonic()) + ms / 1000)

    async def clear(self) -> None:
        self._plays_until = 0
        await self._send("clear")

    async def converse(self, reply: "Reply") -> None:
        spoken_ms = quiet_ms = 0
        async with asyncio.TaskGroup() as replies:
            async for text in self.socket:
                if (message := json.loads(text))["event"] != "media":
                    continue
                frame = io.BytesIO(base64.b64decode(message["media"]["payload"]))
                if soundfile.read(frame, channels=1, **MULAW)[0].std() > 0.01:
                    spoken_ms, quiet_ms = spoken_ms + 20, 0
                else:
                    quiet_ms += 20
                if spoken_ms >= self.yields_after_ms and time.monotonic() < self._plays_until:
                    await self.clear()
                if spoken_ms and quiet_ms >= ENDPOINTING_MS:
                    spoken_ms, self.turn = 0, self.turn + 1
                    replies.create_task(self._answer(reply))

    async def _answer(self, reply: "Reply") -> None:
        with suppress(ConnectionClosed):
            await reply(self)

    async def _send(self, event: str, **body: object) -> None:
        await self.socket.send(json.dumps({"event": event, "streamSid": self._stream, **body}))


Reply = Callable[[Line], Awaitable[None]]


@dataclass(frozen=True)
class Agent:
    name: str
    # The figure whose gate must fail. None for a healthy agent, which must raise no flag.
    cause: str | None
    reply: Reply
    turns: list[dict[str, Any]] = field(default_factory=lambda: ASKS)


def mulaw(samples: Samples) -> bytes:
    file = io.BytesIO()
    soundfile.write(file, samples.clip(-1, 1), **MULAW)
    return file.getvalue()


def plays(*sounds: Callable[[Line], Samples | bytes] | Samples) -> Reply:
    return lambda line: line.play(*(sound(line) if callable(sound) else sound for sound in sounds))


def answer(line: Line) -> Samples:
    return line.long


def after_a_filler(ms: int) -> Reply:
    async def reply(line: Line) -> None:
        await line.play(line.short[: 900 * 8])
        await line.pause(ms)
        await line.play(line.long)

    return reply


def yielding_after(ms: float) -> Reply:
    async def reply(line: Line) -> None:
        line.yields_after_ms = ms
        await line.play(line.long, silence(300), line.short)

    return reply


def hangs_up(*, early: bool) -> Reply:
    async def reply(line: Line) -> None:
        await line.play(line.long)
        await (asyncio.sleep(1) if early else line.pause(2000))
        await line.socket.close()

    return reply


async def ignores_a_murmur(line: Line) -> None:
    if line.turn == 1:
        await line.play(line.long)


async def stops_its_music_to_answer(line: Line) -> None:
    await line.play(music(9000))
    await asyncio.sleep(1.5)
    await line.clear()
    await line.play(line.long)


async def interrupts_itself(line: Line) -> None:
    await line.play(line.long, line.short)
    await asyncio.sleep(2)
    await line.clear()


AGENTS = [
    Agent("answers at once", None, plays(answer)),
    Agent("speaks softly", None, plays(lambda line: at_level(line.long, -35))),
    Agent("streams in real time", None, lambda line: line.stream(line.long, 100, 100)),
    Agent("pauses between sentences", None, plays(answer, silence(1100), lambda line: line.short)),
    Agent("types before it answers", None, plays(typing(1500), answer)),
    Agent("stops its music to answer", None, stops_its_music_to_answer),
    Agent("answers after a filler", None, after_a_filler(2500)),
    Agent("yields when interrupted", None, plays(answer), INTERRUPTS),
    Agent("talks through a murmur", None, ignores_a_murmur, MURMURS),
    Agent(
        "hangs up 2 s after its goodbye",
        None,
        hangs_up(early=False),
        [ASKS[0] | {"expect": {"hangs_up": True}}],
    ),
    Agent("says nothing", "no_response", plays(silence(100))),
    Agent("only types", "no_response", plays(typing(5000))),
    Agent("only rings", "no_response", plays(ringing(6000))),
    Agent("only plays music", "no_response", plays(music(9000))),
    Agent(
        "sends PCM as mu-law", "no_response", plays(lambda line: (line.short * 32767).astype("<i2").tobytes())
    ),
    Agent("takes six seconds", "speech_end_to_audible", plays(silence(5500), answer)),
    Agent("holds with music", "speech_end_to_audible", plays(music(5500), answer)),
    Agent("goes silent after a filler", "longest_silence", after_a_filler(4600)),
    Agent("streams too slowly", "reply_choppy", lambda line: line.stream(line.long, 100, 160)),
    Agent(
        "loses packets",
        "reply_choppy",
        plays(lambda line: line.long * (np.arange(len(line.long)) % 1200 >= 320)),
    ),
    Agent("can barely be heard", "reply_too_quiet", plays(lambda line: at_level(line.long, -47))),
    Agent("interrupts itself", "reply_cut_off", interrupts_itself),
    Agent("hangs up during its goodbye", "reply_cut_off", hangs_up(early=True)),
    Agent("never yields", "did_not_yield", yielding_after(np.inf), INTERRUPTS),
    Agent("stops for a murmur", "false_stop", yielding_after(160), MURMURS),
]


async def is_judged_rightly(agent: Agent, short: Samples, long: Samples, slots: asyncio.Semaphore) -> bool:
    async def pick_up(socket: ServerConnection) -> None:
        with suppress(ConnectionClosed, ExceptionGroup):
            while (message := json.loads(await socket.recv()))["event"] != "start":
                pass
            line = Line(socket, message["start"]["streamSid"], short, long)
            await line.play(short)
            await line.converse(agent.reply)

    async with slots, serve(pick_up, "127.0.0.1", 0) as server:
        url = f"ws://127.0.0.1:{next(iter(server.sockets)).getsockname()[1]}"
        report = await asyncio.to_thread(call, url, agent.turns)
    failed = [gate["figure"] for gate in report["gates"] if gate["status"] == "failed"]
    flags = [flag for row in report["results"] for flag in row["flags"]]
    right = any(name.startswith(agent.cause) for name in failed) if agent.cause else not (failed or flags)
    print(f"| {agent.name} | {', '.join(failed) or '–'} | {'yes' if right else 'NO'} |", flush=True)
    return right


def call(url: str, turns: list[dict[str, Any]]) -> Any:
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        for name, ms in (("question.wav", 1400), ("murmur.wav", 300)):
            soundfile.write(folder / name, np.pad(voice(ms, seed=3), 1600), RATE)
        agent = {"protocol": "twilio", "url": url, "price": "free"}
        suite = {"agent": agent, "cases": [{"id": "call", "language": "hi-IN", "turns": turns}]}
        (folder / "suite.yaml").write_text(json.dumps(suite), "utf-8")
        environment = os.environ | {"VOICE_EVAL_DATA": str(folder / "data")}
        subprocess.run(
            [COMMAND, "run", "suite.yaml", "--out", "out"], cwd=folder, env=environment, capture_output=True
        )
        return json.loads((folder / "out/report.json").read_bytes())


def words_of(path: Path) -> Samples:
    sound = read_clip(path).at_rate(RATE)
    spans = find_speech(measure_levels(sound))
    return at_level(sound.samples[round(spans[0].start_ms * 8) : round(spans[-1].end_ms * 8)], -22)


async def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--voice", nargs=2, type=Path, default=[CLIPS / "ta-otp.ogg", CLIPS / "hi-bill.ogg"])
    first, second = map(words_of, parser.parse_args().voice)
    slots, long = asyncio.Semaphore(AT_ONCE), np.concatenate([second, silence(200), first])
    print("| Agent | Gates that failed | Right |\n|---|---|---|")
    rightly = await asyncio.gather(*(is_judged_rightly(agent, first, long, slots) for agent in AGENTS))
    broken = [right for agent, right in zip(AGENTS, rightly, strict=True) if agent.cause]
    healthy = [right for agent, right in zip(AGENTS, rightly, strict=True) if not agent.cause]
    print(f"\nCaught {sum(broken)} of {len(broken)}. False alarms: {healthy.count(False)} of {len(healthy)}.")
    raise SystemExit(not all(rightly))


if __name__ == "__main__":
    asyncio.run(main())
