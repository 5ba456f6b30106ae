"""What each vendor is sent, and what is peculiar to its replies."""

import base64
import json
import re
from types import SimpleNamespace

import pytest
from starlette.responses import JSONResponse

from voice_eval_pipeline.audio.decoding import decode
from voice_eval_pipeline.errors import InvalidInput
from voice_eval_pipeline.faults import Fault, Kind
from voice_eval_pipeline.providers.clients import read_key
from voice_eval_pipeline.providers.deepgram import Deepgram
from voice_eval_pipeline.providers.http import error_reply
from voice_eval_pipeline.providers.protocols import StageRequest
from voice_eval_pipeline.providers.settings import Llm
from voice_eval_pipeline_tests.project import KEY
from voice_eval_pipeline_tests.providers.server import FLUSH, Stream, delta, sse
from voice_eval_pipeline_tests.providers.stacks import call, farewell, results, settings, utterance

# 20 ms of the clip that `call` plays.
PCM = b"\x00\x20" * 320
BASE64 = base64.b64encode(PCM).decode()


def heard_by(server, provider, language="hi-IN", **more):
    server.reply = [
        *utterance(provider, "ok")[:1],
        FLUSH,
        *utterance(provider, "ok")[1:],
        *farewell(provider),
    ]
    call(server, settings("stt", provider, **more), language=language)
    return server.seen[-1]


def test_saaras_gets_raw_pcm_labelled_as_wav_and_only_the_vad_settings_that_are_set(server):
    seen = heard_by(server, "sarvam", vad={"min_speech_frames": 4, "silence_ms": 300})
    assert (seen.path, seen.headers["api-subscription-key"]) == ("/speech-to-text/ws", KEY)
    assert seen.query == {
        "language-code": "hi-IN",
        "model": "m",
        "mode": "transcribe",
        "sample_rate": "16000",
        "input_audio_codec": "pcm_s16le",
        "high_vad_sensitivity": "false",
        "vad_signals": "true",
        "flush_signal": "true",
        "min_speech_frames": "4",
    }
    audio = {"audio": {"data": BASE64, "sample_rate": 16000, "encoding": "audio/wav"}}
    assert seen.frames == [audio, audio, {"type": "flush"}]


def test_the_realtime_socket_and_deepgram_get_their_own_frames(server):
    seen = heard_by(server, "sarvam-realtime", vad={"silence_ms": 300})
    assert seen.frames == [{"event": "audio_input", "audio": BASE64}] * 2 + [{"event": "end"}]
    assert seen.query["silence_duration_ms"] == "300"
    seen = heard_by(server, "deepgram", vad={"silence_ms": 300})
    assert seen.frames == [PCM, PCM, {"type": "CloseStream"}]
    assert (seen.query["endpointing"], seen.headers["authorization"]) == ("300", f"Token {KEY}")


@pytest.mark.parametrize(
    ("provider", "name", "codes"),
    [
        ("sarvam", "language-code", ["od-IN", "en-IN", "unknown"]),
        ("sarvam-realtime", "language_code", ["or-IN", "en-IN", "auto"]),
        ("deepgram", "language", ["or", "en-IN", "multi"]),
    ],
)
def test_language_codes_are_the_vendors_own(server, provider, name, codes):
    assert [heard_by(server, provider, code).query[name] for code in ("od-IN", "en-IN", "unknown")] == codes


@pytest.mark.parametrize(
    ("model", "language", "field"),
    [
        ("whisper-1", "od-IN", b'name="language"\r\n\r\nor\r\n'),
        ("gpt-transcribe", "hi-IN", b'name="languages[]"\r\n\r\nhi\r\n'),
        ("whisper-1", "unknown", None),
    ],
)
def test_an_upload_is_a_whole_wav_file(server, model, language, field):
    server.reply = JSONResponse({"text": "ok"})
    call(server, settings("stt", "openai", model=model), language=language)
    body = server.seen[0].body
    assert field in body if field else b"language" not in body
    assert decode(body[body.index(b"RIFF") : body.rindex(b"\r\n--")]).pcm() == PCM * 2


def test_only_sarvam_is_sent_the_null_that_turns_reasoning_off(server):
    server.reply = Stream("text/event-stream", sse(delta("ok", "stop")))
    for provider in ("sarvam", "openai"):
        call(server, settings("llm", provider, system_prompt="Be brief."))
    messages = [{"role": "system", "content": "Be brief."}, {"role": "user", "content": "नमस्ते"}]
    shared = {"model": "m", "messages": messages, "temperature": 0.2, "stream": True, "max_tokens": 500}
    assert [(seen.path, json.loads(seen.body)) for seen in server.seen] == [
        ("/v1/chat/completions", shared | {"reasoning_effort": None}),
        ("/chat/completions", shared | {"stream_options": {"include_usage": True}}),
    ]


def test_speech_requests_name_the_codec_as_each_vendor_does(server):
    server.reply = Stream("audio/pcm", [PCM])
    for provider in ("sarvam", "openai"):
        call(server, settings("tts", provider, codec="linear16"))
    bulbul, openai = (json.loads(seen.body) for seen in server.seen)
    assert bulbul == {
        "text": "नमस्ते",
        "language_code": "hi-IN",
        "model": "m",
        "speaker": "v",
        "pace": 1.0,
        "temperature": 0.6,
        "output_audio_codec": "linear16",
        "speech_sample_rate": 24000,
    }
    assert openai == {"model": "m", "input": "नमस्ते", "voice": "v", "speed": 1.0, "response_format": "pcm"}


def test_deepgram_is_told_to_wait_as_long_as_sarvam_and_says_what_audio_an_end_covers(server):
    assert heard_by(server, "deepgram").query["endpointing"] == "500"
    read = Deepgram(None, None).reader(StageRequest("hi-IN", {}))
    assert read(json.dumps(results("ok", ends=True) | {"start": 1.5, "duration": 0.75}))[-1].audio_ms == 2250
    assert read(json.dumps(results("ok", ends=True)))[-1].audio_ms is None


def test_sarvams_rest_endpoint_gets_a_form_and_names_the_language_that_it_heard(server):
    server.reply = JSONResponse({"transcript": "ok", "language_code": "ta-IN"})
    _, made = call(server, settings("stt", "sarvam-rest", mode="codemix"), language="unknown")
    (seen,) = server.seen
    fields = dict(re.findall(rb'name="(\w+)"\r\n\r\n(.*)\r\n', seen.body))
    assert fields == {b"model": b"m", b"mode": b"codemix", b"language_code": b"unknown"}
    assert (seen.path, made.detected_language) == ("/speech-to-text", "ta-IN")


@pytest.mark.parametrize(
    ("model", "ending", "path"),
    [("sarvam-105b", "", "/v1"), ("glm5.3", "", "/v2"), ("gemma4", "/v2", "/v2"), ("new", "/v2", "/v2")],
)
def test_sarvams_open_models_are_asked_under_v2(server, model, ending, path):
    server.reply = Stream("text/event-stream", sse(delta("ok", "stop")))
    call(SimpleNamespace(url=server.url + ending), settings("llm", "sarvam", model=model))
    (seen,) = server.seen
    assert (seen.path, b"include_usage" in seen.body) == (f"{path}/chat/completions", path == "/v2")


def test_a_realtime_error_that_is_not_fatal_does_not_fail_the_turn(server):
    warning = {"event": "error", "code": "bad_config", "is_fatal": False}
    server.reply = [warning, FLUSH, *utterance("sarvam-realtime", "ok"), *farewell("sarvam-realtime")]
    assert call(server, settings("stt", "sarvam-realtime"))[0].spoken.transcript == "ok"


@pytest.mark.parametrize(
    ("status", "body", "kind"),
    [
        (401, {"error": {"type": "invalid_request_error", "code": None}}, Kind.AUTH),
        (None, {"error": {"type": "invalid_request_error", "code": None}}, Kind.INVALID_REQUEST),
        (429, {"error": {"type": "insufficient_quota", "code": None}}, Kind.QUOTA),
        (400, {"err_code": "INVALID_AUTH", "err_msg": "no"}, Kind.AUTH),
        (400, [{"error": {"code": 400, "details": [{"reason": "API_KEY_INVALID"}]}}], Kind.AUTH),
        (500, [], Kind.SERVER),
    ],
)
def test_other_vendors_error_bodies_are_read(status, body, kind):
    assert error_reply(status, json.dumps(body)).kind == kind


def test_only_passing_faults_are_retried_and_only_lasting_ones_stop_the_run():
    assert {kind for kind in Kind if Fault(kind, "").retryable} == {
        Kind.SERVER,
        Kind.TRANSPORT,
        Kind.TIMEOUT,
        Kind.CALLER,
    }
    assert {kind for kind in Kind if Fault(kind, "").stops_run} == {Kind.AUTH, Kind.QUOTA, Kind.BUDGET}


def test_a_compatible_server_is_sent_only_the_key_named_for_it(monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "for-openai")
    monkeypatch.setenv("OWN_KEY", " for-own\n")
    own = {"base_url": "http://127.0.0.1/v1"}
    stages = [settings("llm", "openai", **more) for more in ({}, own, own | {"api_key_env": "OWN_KEY"})]
    assert list(map(read_key, stages)) == ["for-openai", None, "for-own"]


def test_a_mangled_key_is_refused_without_being_shown(monkeypatch):
    monkeypatch.setenv("SARVAM_API_KEY", f"“{KEY}”")
    with pytest.raises(InvalidInput, match="SARVAM_API_KEY") as raised:
        read_key(Llm())
    assert KEY not in str(raised.value)
