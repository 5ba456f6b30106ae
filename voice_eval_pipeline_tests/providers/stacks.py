"""Each provider's settings and wire messages, spelt here apart from the simulator's, and one call to each."""

import asyncio
from contextlib import aclosing

import numpy as np
import uvloop

from voice_eval_pipeline.agents.attempt import EventLog
from voice_eval_pipeline.agents.listening import Listener, cut
from voice_eval_pipeline.audio.decoding import Sound
from voice_eval_pipeline.clock import Stopwatch
from voice_eval_pipeline.providers.clients import Address, Clients
from voice_eval_pipeline.providers.protocols import StageRequest
from voice_eval_pipeline.providers.settings import Llm, Stt, Tts
from voice_eval_pipeline.records.turn import TurnKey
from voice_eval_pipeline_tests.project import KEY
from voice_eval_pipeline_tests.providers.server import Close

START = {"type": "events", "data": {"signal_type": "START_SPEECH"}}
END = {"type": "events", "data": {"signal_type": "END_SPEECH"}}


def data(text):
    return {"type": "data", "data": {"request_id": "req-1", "transcript": text}}


def results(text, *, final=True, ends=False):
    channel = {"alternatives": [{"transcript": text}]}
    message = {"type": "Results", "is_final": final, "speech_final": ends, "channel": channel}
    return message | {"metadata": {"request_id": "req-1"}}


def utterance(provider, text):
    """One segment, with a wrong partial where the protocol has partials."""
    return {
        "sarvam": [START, END, data(text)],
        "sarvam-realtime": [
            {"event": "vad.speech_start"},
            {"event": "transcript.partial", "text": "wrong"},
            {"event": "vad.speech_end"},
            {"event": "transcript.final", "text": text, "request_id": "req-1"},
        ],
        "deepgram": [{"type": "SpeechStarted"}, results("wrong", final=False), results(text, ends=True)],
    }[provider]


def farewell(provider):
    last_words = {"sarvam-realtime": [{"event": "session.end"}], "deepgram": [{"type": "Metadata"}]}
    return [*last_words.get(provider, []), Close()]


def error_message(provider, code, text="no"):
    return {
        "sarvam": {"type": "error", "data": {"error": text, "code": code}},
        "sarvam-realtime": {"event": "error", "code": code, "is_fatal": True, "message": text},
        "deepgram": {"type": "Error", "variant": code, "description": text},
    }[provider]


def settings(stage, provider, **more):
    """A LiveKit plugin is named as `plugin:model`."""
    stated = {"provider": provider, "model": "m", "price": "free"} | more
    if ":" in provider:
        plugin, model = provider.split(":")
        stated |= {"provider": "livekit", "plugin": plugin, "model": model}
    if stage == "tts":
        return Tts(speaker="v", **stated)
    return Llm(**stated) if stage == "llm" else Stt(**{"chunk_ms": 20} | stated)


def call(server, stage, *, language="hi-IN", clip_ms=40, speech_end_ms=None):
    """Returns the STT's log, the LLM's deltas or the TTS's chunks, and the call."""
    made = StageRequest(language, {})
    if stage.provider == "livekit":
        stage = stage.model_copy(update={"base_url": server.url})

    async def listen(stt):
        clip = Sound(np.full(16 * clip_ms, 0.25, np.float32), 16_000)
        recording = cut(clip, stage, stt, speech_end_ms, paced=stage.realtime_pacing)
        log, clock = EventLog(TurnKey("c", 1, "v", "clean")), Stopwatch()
        async with stt.open(made) as stream:
            await Listener(stt, stream, made, recording, log, clock).listen()
        return log

    async def run():
        async with asyncio.timeout(60), aclosing(Clients({stage: Address(server.url, KEY)})) as clients:
            if stage.stage == "stt":
                return await listen(clients.stt(stage))
            if stage.stage == "llm":
                messages = [{"role": "user", "content": "नमस्ते"}]
                return [delta async for delta in clients.llm(stage).reply(messages, made)]
            async with clients.tts(stage).open(made) as voice:
                return [chunk async for chunk in voice.speak("नमस्ते", made)]

    return uvloop.run(run()), made


def kinds(log):
    return [event.kind for event in log.events]
