"""Bulbul's socket, on which one turn's sentences are all under way at once."""

import asyncio
from contextlib import aclosing

import pytest
import uvloop

from voice_eval_pipeline.faults import Fault, Kind
from voice_eval_pipeline.providers import sockets
from voice_eval_pipeline.providers.clients import Address, Clients
from voice_eval_pipeline.providers.protocols import StageRequest
from voice_eval_pipeline_tests.providers.server import FINAL, FLUSH, Close, Received, spoken
from voice_eval_pipeline_tests.providers.stacks import settings


def say(server, *texts, language="hi-IN"):
    """Each text's audio, or its fault."""
    stage = settings("tts", "sarvam-realtime")

    async def hear(voice, text):
        return b"".join([chunk async for chunk in voice.speak(text, StageRequest(language, {}))])

    async def run():
        async with (
            asyncio.timeout(30),
            aclosing(Clients({stage: Address(server.url, "key")})) as clients,
            clients.tts(stage).open(StageRequest("hi-IN", {})) as voice,
        ):
            return await asyncio.gather(*(hear(voice, text) for text in texts), return_exceptions=True)

    return uvloop.run(run())


def test_a_sentence_is_sent_without_waiting_for_the_last_and_each_gets_its_own_audio(server):
    server.reply = [Received(5), spoken(b"a"), spoken(b"b"), FINAL, spoken(b"c"), FINAL]
    assert say(server, "एक।", "दो।") == [b"ab", b"c"]
    (seen,) = server.seen
    assert (seen.path, seen.query) == ("/text-to-speech/ws", {"model": "m", "send_completion_event": "true"})
    voice = {"speaker": "v", "pace": 1, "temperature": 0.6, "output_audio_codec": "wav"}
    assert seen.frames == [
        {"type": "config", "data": voice | {"language_code": "hi-IN", "speech_sample_rate": 24000}},
        {"type": "text", "data": {"text": "एक।"}},
        {"type": "flush"},
        {"type": "text", "data": {"text": "दो।"}},
        {"type": "flush"},
    ]


def test_another_language_is_configured_and_a_long_text_is_split(server):
    server.reply = [FLUSH, spoken(b"a"), FINAL]
    say(server, "க" * 2501, language="ta-IN")
    _, config, *texts, _ = server.seen[0].frames
    assert (config["data"]["language_code"], [len(each["data"]["text"]) for each in texts]) == (
        "ta-IN",
        [2500, 1],
    )


def test_an_idle_socket_is_pinged(server, monkeypatch):
    monkeypatch.setattr(sockets, "PING_SECONDS", 0.01)
    server.reply = [Received(4), FINAL]
    say(server, "एक।")
    assert {"type": "ping"} in server.seen[0].frames


@pytest.mark.parametrize(
    ("step", "kind"),
    [
        ({"type": "error", "data": {"message": "no", "code": 422}}, Kind.INVALID_REQUEST),
        ({"type": "audio", "data": {"audio": "not base64"}}, Kind.PROTOCOL),
        (Close(1003, "Credits exhausted"), Kind.QUOTA),
        (Close(), Kind.TRANSPORT),
        (spoken(bytes(2000)), Kind.PROTOCOL),
    ],
    ids=["error", "nonsense", "refused", "closed", "too much"],
)
def test_a_failure_reaches_every_sentence_that_is_owed(server, monkeypatch, step, kind):
    monkeypatch.setattr(sockets, "MAX_REPLY_BYTES", 2000)
    server.reply = [Received(7), spoken(b"a"), FINAL, step]
    first, *rest = say(server, "1", "2", "3")
    assert (first, [(type(fault), fault.kind) for fault in rest]) == (b"a", [(Fault, kind)] * 2)
