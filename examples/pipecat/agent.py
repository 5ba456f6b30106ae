"""A Pipecat agent that answers Twilio, Exotel and Plivo streams, and needs no key.

Its transport, voice detector and turn-taking are Pipecat's own. Recordings stand in for STT, LLM and TTS.
Call it at ws://127.0.0.1:PORT/ws/PAUSE_MS, where PAUSE_MS is how long it lets a silent caller think.
Its webhook, http://127.0.0.1:PORT/answer/CARRIER/PAUSE_MS, leads to the same address.
At ws://127.0.0.1:PORT/asks/FIRST it asks for a date of birth and a day of payment, and FIRST is `born` or
`day`. Those recordings are of Piper's voice en_US-ljspeech-medium.
"""

import argparse
import asyncio
import json
import os
import sys
from collections.abc import Iterator
from itertools import repeat
from pathlib import Path
from typing import Literal
from xml.sax.saxutils import escape, quoteattr

# Read when onnxruntime and OpenTelemetry are imported.
os.environ |= {"ORT_DISABLE_TELEMETRY": "1", "OTEL_SDK_DISABLED": "true"}

import soundfile
import soxr
import uvicorn
from fastapi import FastAPI, Request, Response, WebSocket
from loguru import logger
from pipecat.audio.vad.silero import SileroVADAnalyzer
from pipecat.audio.vad.vad_analyzer import VADParams
from pipecat.frames.frames import Frame, TTSAudioRawFrame, UserStartedSpeakingFrame, UserStoppedSpeakingFrame
from pipecat.pipeline.pipeline import Pipeline
from pipecat.pipeline.worker import PipelineParams, PipelineWorker
from pipecat.processors.audio.vad_processor import VADProcessor
from pipecat.processors.frame_processor import FrameDirection, FrameProcessor
from pipecat.runner.utils import parse_telephony_websocket
from pipecat.serializers.base_serializer import FrameSerializer
from pipecat.serializers.exotel import ExotelFrameSerializer
from pipecat.serializers.plivo import PlivoFrameSerializer
from pipecat.serializers.twilio import TwilioFrameSerializer
from pipecat.transports.websocket.fastapi import FastAPIWebsocketParams, FastAPIWebsocketTransport
from pipecat.turns.user_start import VADUserTurnStartStrategy
from pipecat.turns.user_stop import SpeechTimeoutUserTurnStopStrategy
from pipecat.turns.user_turn_processor import UserTurnProcessor
from pipecat.turns.user_turn_strategies import UserTurnStrategies
from pipecat.workers.runner import WorkerRunner

# The line's own rate. Pipecat's defaults resample both ways, which a caller hears as a longer wait.
RATE = 8000
VAD_STOP_SECONDS = 0.2
THINKING_SECONDS = 0.2
REPLY = Path(__file__).parents[2] / "suites/demo/audio/hi-upi.ogg"
QUESTIONS = Path(__file__).parent / "questions"
QUESTION_PAUSE_MS = 600


def read_recording(path: Path) -> bytes:
    samples, rate = soundfile.read(path, dtype="int16")
    samples = soxr.resample(samples, rate, RATE)
    sounding = (abs(samples) > 500).nonzero()[0]
    return samples[sounding[0] : sounding[-1]].tobytes()


class RecordedReplies(FrameProcessor):
    """Says the next recording after each finished turn and a moment's thought, unless the caller goes on."""

    def __init__(self, recordings: Iterator[bytes]) -> None:
        super().__init__()
        self._recordings = recordings
        self._thinking: asyncio.Task[None] | None = None

    async def process_frame(self, frame: Frame, direction: FrameDirection) -> None:
        await super().process_frame(frame, direction)
        if isinstance(frame, UserStartedSpeakingFrame):
            await self._stop_thinking()
        elif isinstance(frame, UserStoppedSpeakingFrame):
            self._thinking = self.create_task(self._reply())
        await self.push_frame(frame, direction)

    async def cleanup(self) -> None:
        await self._stop_thinking()
        await super().cleanup()

    async def _reply(self) -> None:
        await asyncio.sleep(THINKING_SECONDS)
        if audio := next(self._recordings, None):
            await self.push_frame(TTSAudioRawFrame(audio, RATE, 1))

    async def _stop_thinking(self) -> None:
        if self._thinking:
            await self.cancel_task(self._thinking)
            self._thinking = None


def serializer(carrier: str, stream_id: str) -> FrameSerializer:
    if carrier == "exotel":
        return ExotelFrameSerializer(stream_id)
    kind = {"twilio": TwilioFrameSerializer, "plivo": PlivoFrameSerializer}[carrier]
    # Hanging up by itself would call the carrier's REST API.
    return kind(stream_id, params=kind.InputParams(auto_hang_up=False))


app = FastAPI()
reply = read_recording(REPLY)
sentences = {path.stem: read_recording(path) for path in QUESTIONS.glob("*.ogg")}


@app.api_route("/answer/{carrier}/{pause_ms}", methods=["GET", "POST"])
def webhook(request: Request, carrier: str, pause_ms: int) -> Response:
    """Tells the carrier where to stream the call."""
    url = str(request.url_for("answer", pause_ms=pause_ms))
    if carrier == "exotel":
        return Response(json.dumps({"url": url}), media_type="application/json")
    if carrier == "plivo":
        stream = (
            f'<Stream bidirectional="true" contentType="audio/x-mulaw;rate={RATE}">{escape(url)}</Stream>'
        )
    else:
        stream = f"<Connect><Stream url={quoteattr(url)}/></Connect>"
    return Response(f"<Response>{stream}</Response>", media_type="text/xml")


@app.websocket("/ws/{pause_ms}")
async def answer(socket: WebSocket, pause_ms: int) -> None:
    await converse(socket, pause_ms, repeat(reply))


@app.websocket("/asks/{first}")
async def ask(socket: WebSocket, first: Literal["born", "day"]) -> None:
    order = (first, "day" if first == "born" else "born", "goodbye")
    await converse(socket, QUESTION_PAUSE_MS, (sentences[name] for name in order))


async def converse(socket: WebSocket, pause_ms: int, recordings: Iterator[bytes]) -> None:
    # Loaded before the call is accepted, so that the caller does not speak to an agent that cannot hear yet.
    detector = await asyncio.to_thread(SileroVADAnalyzer, params=VADParams(stop_secs=VAD_STOP_SECONDS))
    await socket.accept()
    carrier, call = await parse_telephony_websocket(socket)
    line = FastAPIWebsocketParams(
        audio_in_enabled=True, audio_out_enabled=True, serializer=serializer(carrier, call["stream_id"])
    )
    transport = FastAPIWebsocketTransport(socket, line)
    turn_taking = UserTurnStrategies(
        start=[VADUserTurnStartStrategy()],
        stop=[
            SpeechTimeoutUserTurnStopStrategy(user_speech_timeout=pause_ms / 1000, wait_for_transcript=False)
        ],
    )
    processors = [
        transport.input(),
        VADProcessor(vad_analyzer=detector),
        UserTurnProcessor(user_turn_strategies=turn_taking),
        RecordedReplies(recordings),
        transport.output(),
    ]
    rates = PipelineParams(audio_in_sample_rate=RATE, audio_out_sample_rate=RATE)
    worker = PipelineWorker(Pipeline(processors), params=rates, enable_rtvi=False)

    @transport.event_handler("on_client_disconnected")
    async def hang_up(*_: object) -> None:
        await worker.cancel()

    runner = WorkerRunner(handle_sigint=False)
    await runner.add_workers(worker)
    await runner.run()


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--port", type=int, default=8765)
    logger.remove()
    logger.add(sys.stderr, level="WARNING")
    uvicorn.run(app, host="127.0.0.1", port=parser.parse_args().port, log_level="warning")
