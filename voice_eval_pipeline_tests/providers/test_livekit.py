"""Real plugins in a whole run. What every provider must do is in the contract test."""

import json
import pickle
import subprocess
import sys
from contextlib import closing, suppress
from functools import wraps

import pytest
from pydantic import ValidationError

from voice_eval_pipeline.errors import InvalidInput
from voice_eval_pipeline.faults import Fault
from voice_eval_pipeline.providers.clients import live_addresses
from voice_eval_pipeline.providers.settings import Stt, Tts
from voice_eval_pipeline.suite.pipeline import overridden
from voice_eval_pipeline_tests.project import KEY, read_json
from voice_eval_pipeline_tests.providers.server import FLUSH, Close, Server, Stream
from voice_eval_pipeline_tests.providers.stacks import call, settings
from voice_eval_pipeline_tests.vendor import SAID

PLUGIN = {"provider": "livekit", "price": "free"}


@pytest.mark.parametrize(
    ("typed", "problem"),
    [
        ({}, "needs a plugin"),
        ({"plugin": "..os"}, "must name a module of livekit.plugins"),
        ({"plugin": "elevenlabs.stt.os"}, "must name a module of livekit.plugins"),
        ({"plugin": "elevenlabs", "options": {"api_key": "x"}}, "must hold no key"),
        ({"plugin": "elevenlabs", "price": None}, "needs a price"),
        ({"plugin": "elevenlabs", "provider": "sarvam"}, "only for `provider: livekit`"),
    ],
)
def test_what_a_suite_may_not_say(typed, problem):
    with pytest.raises(ValidationError, match=problem):
        Stt(**PLUGIN | typed)


def test_a_variant_with_another_plugin_inherits_none_of_the_firsts_own_settings():
    first = PLUGIN | {"plugin": "a", "options": {"x": 1}, "api_key_env": "A_KEY", "sample_rate": 8000}
    merged = overridden({"tts": first}, {"tts": {"plugin": "b"}})
    assert merged == {"tts": {"provider": "livekit", "plugin": "b", "sample_rate": 8000}}


@pytest.mark.livekit
@pytest.mark.parametrize(
    ("typed", "problem"),
    [
        ({"plugin": "absent"}, "install the extra `livekit`.* livekit-plugins-absent"),
        ({"plugin": "elevenlabs.STT"}, "is not one of LiveKit's TTS plugins"),
        ({"plugin": "elevenlabs.Plugin"}, "is not one of LiveKit's TTS plugins"),
        ({"plugin": "elevenlabs"}, "ELEVEN_API_KEY"),
        ({"plugin": "elevenlabs", "options": {"colour": "red"}}, "unexpected keyword argument 'colour'"),
    ],
)
def test_a_plugin_that_cannot_work_is_refused_before_any_call(typed, problem):
    with pytest.raises(InvalidInput, match=problem):
        live_addresses([Tts(**PLUGIN | typed, base_url="http://127.0.0.1:9")])


@pytest.mark.livekit
def test_a_measuring_process_imports_its_plugins_as_it_is_handed_their_addresses(monkeypatch):
    monkeypatch.setenv("CARTESIA_API_KEY", KEY)
    addresses = live_addresses([Tts(**PLUGIN, plugin="cartesia", base_url="http://127.0.0.1:9")])
    code = (
        "import pickle, sys; pickle.load(sys.stdin.buffer); assert 'livekit.plugins.cartesia' in sys.modules"
    )
    subprocess.run([sys.executable, "-c", code], input=pickle.dumps(addresses), check=True)


@pytest.mark.livekit
def test_a_run_through_two_plugins_is_timed_priced_and_silent_about_the_caller(project, server, monkeypatch):
    monkeypatch.setenv("OWN_KEY", KEY)
    heard = {"message_type": "committed_transcript", "text": SAID}
    server.by_path = {
        "/speech-to-text/realtime": [FLUSH, heard],
        "/tts/bytes": Stream("audio/pcm", [0.2, b"\x00\x20\x00\xe0" * 6000]),
    }
    at = {"provider": "livekit", "base_url": server.url, "api_key_env": "OWN_KEY"}
    price = {"per_10k_characters": 1000, "retrieved_at": "2026-12-01"}
    pipeline = {
        "stt": at | {"plugin": "elevenlabs", "model": "scribe_v2_realtime", "price": "free"},
        "llm": None,
        "tts": at | {"plugin": "cartesia", "speaker": "v", "price": price, "options": {"language": "{iso}"}},
    }
    pipeline["stt"]["options"] = {"server_vad": {"min_silence_duration_ms": 300}}
    suite = project.suite([{"language": "ur-IN"}], pipeline=pipeline)
    with project.start("run", suite, "--out", project.out) as process:
        said = "".join(process.communicate())
    assert process.returncode == 0, said
    (row,) = read_json(project.out / "report.json")["results"]
    assert (row["quality"]["normalized_wer"], row["cost"]["total_inr"]) == (0, pytest.approx(len(SAID) / 10))
    assert row["latency_ms"]["tts_time_to_first_audible"] >= 200
    listened, spoke = server.seen
    assert listened.query["min_silence_duration_ms"] == "300"
    body = json.loads(spoke.body)
    assert (body["language"], body["voice"]["id"], body["transcript"]) == ("ur", "v", SAID)
    assert SAID not in said
    assert "Unclosed" not in said


@pytest.mark.livekit
@pytest.mark.parametrize(
    ("kind", "typed", "problem"),
    [
        (Stt, {"plugin": "cartesia", "vad": {"silence_ms": 700}}, "takes no vad.silence_ms"),
        (Stt, {"plugin": "deepgram", "vad": {"min_speech_frames": 3}}, "takes no vad.min_speech_frames"),
        (Stt, {"plugin": "deepgram", "mode": "translate"}, "takes no mode"),
        (
            Stt,
            {"plugin": "deepgram", "vad": {"silence_ms": 700}, "options": {"endpointing_ms": 25}},
            "both vad.silence_ms and the option endpointing_ms",
        ),
        (Stt, {"plugin": "sarvam"}, "ignores base_url"),
        (Tts, {"plugin": "elevenlabs", "pace": 1.2}, "takes no pace"),
        (Tts, {"plugin": "elevenlabs", "sample_rate": 8000}, "takes no sample_rate"),
        (Tts, {"plugin": "cartesia", "temperature": 0.1}, "takes no temperature"),
    ],
)
def test_a_setting_that_cannot_be_passed_on_is_refused(server, monkeypatch, kind, typed, problem):
    monkeypatch.setenv("OWN_KEY", KEY)
    with pytest.raises(InvalidInput, match=problem):
        live_addresses([kind(**PLUGIN | typed, base_url=server.url, api_key_env="OWN_KEY")])
    assert server.seen == []


@pytest.mark.livekit
@pytest.mark.parametrize(("language", "sent"), [("unknown", "multi"), ("ta-IN", "ta-IN")])
def test_deepgrams_plugin_is_sent_the_suites_silence_and_language(server, language, sent):
    server.reply = [Close()]
    with suppress(Fault):
        call(server, settings("stt", "deepgram:nova-3", vad={"silence_ms": 700}), language=language)
    assert (server.seen[0].query["endpointing"], server.seen[0].query["language"]) == ("700", sent)


@pytest.mark.livekit
def test_a_voice_is_sent_its_pace(server):
    server.reply = Stream("audio/pcm", [bytes(9600)])
    call(server, settings("tts", "cartesia:sonic-3", pace=1.25))
    assert json.loads(server.seen[0].body)["generation_config"]["speed"] == 1.25


@pytest.mark.livekit
def test_a_plugin_that_would_assume_english_is_not_sent_a_case_without_a_language(server):
    stt = settings("stt", "cartesia:ink-whisper")
    assert "not known to detect a language" in next(stt.warnings(["unknown"], live=True))
    with pytest.raises(Fault, match="cannot detect a language") as refused:
        call(server, stt, language="unknown")
    assert (server.seen, refused.value.may_be_billed) == ([], False)


@pytest.mark.livekit
def test_a_plugin_that_turns_to_another_server_than_base_url_is_stopped(server, monkeypatch):
    from livekit.plugins import cartesia

    other = Server()
    build = cartesia.TTS.__init__

    @wraps(build)
    def ignoring_base_url(self, **arguments):
        build(self, **arguments | {"base_url": other.url})

    monkeypatch.setattr(cartesia.TTS, "__init__", ignoring_base_url)
    with closing(other), pytest.raises(Fault, match="ignores base_url"):
        call(server, settings("tts", "cartesia:sonic-3"))
    assert other.seen == server.seen == []
