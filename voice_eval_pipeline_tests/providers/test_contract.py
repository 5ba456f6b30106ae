"""What every provider must do. Each one in the table of providers is tested here."""

import base64
import gzip
import json
import socket
from types import SimpleNamespace

import pytest
from starlette.responses import HTMLResponse, JSONResponse, RedirectResponse

from voice_eval_pipeline.agents import listening
from voice_eval_pipeline.audio.decoding import decode
from voice_eval_pipeline.faults import Fault, Kind
from voice_eval_pipeline.providers import http, sockets
from voice_eval_pipeline.providers.protocols import Tokens
from voice_eval_pipeline.providers.settings import PROVIDERS
from voice_eval_pipeline_tests.project import KEY
from voice_eval_pipeline_tests.providers.server import (
    DROP,
    FINAL,
    FLUSH,
    Close,
    Stream,
    delta,
    refusal,
    spoken,
    sse,
)
from voice_eval_pipeline_tests.providers.stacks import (
    call,
    error_message,
    farewell,
    kinds,
    settings,
    utterance,
)

OWN = [(stage, name) for stage, providers in PROVIDERS.items() for name in providers if name != "livekit"]
# Real plugins, each of which speaks its own vendor's protocol to the test's server.
PLUGINS = [("stt", "elevenlabs:scribe_v2_realtime"), ("stt", "elevenlabs:scribe_v1")]
PLUGINS += [("tts", "elevenlabs:eleven_flash_v2_5"), ("tts", "cartesia:sonic-3")]
SCRIBE, SCRIBE_UPLOAD, *PLUGIN_VOICES = (pytest.param(name, marks=pytest.mark.livekit) for _, name in PLUGINS)
EVERY = [*OWN, *(pytest.param(*plugin, marks=pytest.mark.livekit) for plugin in PLUGINS)]
UPLOADS = [name for stage, name in OWN if stage == "stt" and not PROVIDERS[stage][name].streams]
SOCKETS = [name for stage, name in OWN if stage == "stt" and name not in UPLOADS]
OVER_HTTP = [(stage, name) for stage, name in OWN if PROVIDERS[stage][name].over_http]
HTTP_VOICES = [name for stage, name in OVER_HTTP if stage == "tts"]
MEDIA_TYPES = {"stt": "application/json", "llm": "text/event-stream", "tts": "audio/wav"}
OPENINGS = {"stt": b'{"text": "half', "llm": sse(delta("half"))[0], "tts": bytes(100)}


def fault_of(server, stage, provider, reply):
    server.reply = reply
    with pytest.raises(Fault) as raised:
        call(server, settings(stage, provider))
    return raised.value


@pytest.mark.parametrize("provider", SOCKETS)
def test_finals_are_joined_and_partials_are_only_timed(server, provider):
    server.reply = [*utterance(provider, " एक "), *utterance(provider, "दो"), FLUSH, *farewell(provider)]
    # Unpaced, so that the first END_SPEECH is never taken for the last, however late it comes.
    log, made = call(server, settings("stt", provider, realtime_pacing=False))
    assert (log.spoken.transcript, made.request_id) == ("एक दो", "req-1")
    assert kinds(log).count("stt_partial") == (0 if provider == "sarvam" else 2)
    assert kinds(log).count("vad_end") == 2


@pytest.mark.parametrize("provider", [*UPLOADS, SCRIBE_UPLOAD])
def test_an_upload_gives_one_transcript(server, provider):
    server.reply = JSONResponse(
        {"text": " एक दो ", "transcript": " एक दो "}, headers={"x-request-id": "req-1"}
    )
    log, made = call(server, settings("stt", provider))
    assert (log.spoken.transcript, made.request_id) == ("एक दो", "req-1" if provider in UPLOADS else None)


@pytest.mark.parametrize("provider", PROVIDERS["llm"])
def test_a_reply_streams_with_its_usage_and_without_its_reasoning(server, provider):
    usage = {"prompt_tokens": 9, "completion_tokens": 4, "prompt_tokens_details": {"cached_tokens": 2}}
    thought = {"id": "req-1", "choices": [{"delta": {"reasoning_content": "hmm", "content": None}}]}
    chunks = thought, delta("जी\u2028"), delta("हाँ", "length"), {"choices": [], "usage": usage}, "[DONE]"
    whole = b": keep-alive\n\n" + b"".join(sse(*chunks))
    inside_a_letter = whole.index("जी".encode()) + 1
    server.reply = Stream("text/event-stream", [whole[:inside_a_letter], 0.01, whole[inside_a_letter:]])
    deltas, made = call(server, settings("llm", provider))
    assert ("".join(each.content for each in deltas), made.request_id) == ("जी\u2028हाँ", "req-1")
    assert [each.finish_reason for each in deltas if each.finish_reason] == ["length"]
    assert [each.tokens for each in deltas if each.tokens] == [Tokens(9, 4, 2)]


@pytest.mark.parametrize("provider", [SCRIBE])
@pytest.mark.parametrize("server_vad", [None, {}])
def test_a_plugins_finals_are_joined_and_its_partials_only_timed(server, monkeypatch, provider, server_vad):
    monkeypatch.setattr(listening, "QUIET_SECONDS", 0.3)
    said = [("partial", "wrong"), ("committed", " एक "), ("partial", "wrong"), ("committed", "दो")]
    *early, last = ({"message_type": f"{kind}_transcript", "text": text} for kind, text in said)
    server.reply = [*early, FLUSH, last]
    stage = settings("stt", provider, realtime_pacing=False, options={"server_vad": server_vad})
    log, _ = call(server, stage, clip_ms=400, speech_end_ms=400)
    assert (log.spoken.transcript, kinds(log).count("stt_partial")) == ("एक दो", 2)
    sent = b"".join(base64.b64decode(frame["audio_base_64"]) for frame in server.seen[0].frames)
    assert (sent, server.seen[0].query["language_code"]) == (b"\x00\x20" * 6400, "hi")


@pytest.mark.parametrize("provider", [SCRIBE])
def test_a_plugin_whose_socket_closes_mid_clip_fails(server, provider):
    server.reply = [{"message_type": "partial_transcript", "text": "half"}, Close(1011)]
    with pytest.raises(Fault) as raised:
        call(server, settings("stt", provider), clip_ms=30_000)
    assert raised.value.kind == Kind.SERVER


@pytest.mark.parametrize("provider", PLUGIN_VOICES)
def test_a_plugins_speech_arrives_sample_for_sample(server, provider):
    pcm = bytes(range(256)) * 75
    server.reply = Stream("audio/pcm", [pcm[:9001], 0.01, pcm[9001:]])
    options = {"encoding": "pcm_24000"} if "elevenlabs" in provider else None
    chunks, _ = call(server, settings("tts", provider, options=options))
    sound, (seen,) = decode(b"".join(chunks)), server.seen
    assert (sound.rate, sound.pcm()[: len(pcm)], sound.pcm()[len(pcm) :].strip(b"\0")) == (24_000, pcm, b"")
    assert "नमस्ते" in json.loads(seen.body).values()


@pytest.mark.parametrize("provider", [name for stage, name in OWN if stage == "tts"])
def test_speech_arrives_byte_for_byte(server, provider):
    server.reply = Stream("audio/wav", [b"one", 0.01, b"two"], {"x-request-id": "req-1"})
    if provider not in HTTP_VOICES:
        server.reply = [FLUSH, spoken(b"one"), 0.01, spoken(b"two"), FINAL]
    chunks, made = call(server, settings("tts", provider))
    assert (b"".join(chunks), made.request_id) == (b"onetwo", "req-1")


@pytest.mark.parametrize(("stage", "provider"), EVERY)
def test_a_refusal_is_classed_by_the_vendors_code_and_then_by_status(server, stage, provider):
    expected = {
        (400, None): Kind.INVALID_REQUEST,
        (401, None): Kind.AUTH,
        (402, None): Kind.QUOTA,
        (403, "invalid_api_key_error"): Kind.AUTH,
        (408, None): Kind.TIMEOUT,
        (429, None): Kind.RATE_LIMIT,
        (500, "something_new"): Kind.SERVER,
        (429, "insufficient_quota_error"): Kind.QUOTA,
        (503, "rate_limit_exceeded_error"): Kind.RATE_LIMIT,
    }
    if (stage, provider) in PLUGINS:
        # A plugin keeps the vendor's code to itself.
        expected = {
            (status, code): kind for (status, code), kind in expected.items() if "_error" not in str(code)
        }
    faults = {reply: fault_of(server, stage, provider, refusal(*reply)) for reply in expected}
    assert {reply: fault.kind for reply, fault in faults.items()} == expected
    assert all(fault.status_code == status for (status, _), fault in faults.items())
    assert len(server.seen) == len(expected)


@pytest.mark.parametrize(("stage", "provider"), EVERY)
def test_the_key_is_sent_in_a_header_and_is_in_no_error(server, stage, provider):
    fault = fault_of(server, stage, provider, refusal(403, KEY, f"{KEY} may not say नमस्ते"))
    (seen,) = server.seen
    assert any(KEY in value for value in seen.headers.values())
    assert KEY not in repr((seen.path, seen.query, seen.body))
    shown = repr((fault, fault.recorded(stage), fault.__cause__))
    assert KEY not in shown
    assert "नमस्ते" not in shown


@pytest.mark.parametrize(("stage", "provider"), OWN)
def test_a_refusal_carries_how_long_to_wait(server, stage, provider):
    fault = fault_of(server, stage, provider, JSONResponse({"why": "busy"}, 503, {"retry-after": "7"}))
    assert (fault.retry_after_seconds, fault.sent, fault.body) == (7, True, '{"why":"busy"}')


@pytest.mark.parametrize(("stage", "provider"), EVERY)
def test_a_redirect_is_not_followed(server, stage, provider):
    fault = fault_of(server, stage, provider, RedirectResponse(f"{server.url}/elsewhere"))
    assert (fault.status_code, fault.retryable, len(server.seen)) == (307, False, 1)


@pytest.mark.parametrize(("stage", "provider"), EVERY)
def test_a_server_that_is_down_is_a_transport_fault(stage, provider):
    with socket.socket() as not_listening:
        not_listening.bind(("127.0.0.1", 0))
        down = SimpleNamespace(url=f"http://127.0.0.1:{not_listening.getsockname()[1]}")
        fault = fault_of(down, stage, provider, None)
    assert (fault.kind, fault.sent) == (Kind.TRANSPORT, (stage, provider) in PLUGINS)


@pytest.mark.parametrize(("stage", "provider"), OVER_HTTP)
def test_a_reply_that_breaks_off_is_a_transport_fault(server, stage, provider):
    broken = Stream(MEDIA_TYPES[stage], [OPENINGS[stage], DROP])
    assert fault_of(server, stage, provider, broken).kind == Kind.TRANSPORT


@pytest.mark.parametrize("finish_reason", [None, ""])
@pytest.mark.parametrize("provider", PROVIDERS["llm"])
def test_a_chat_stream_that_just_stops_ended_early(server, provider, finish_reason):
    stopped = Stream("text/event-stream", sse(delta("half", finish_reason)))
    assert fault_of(server, "llm", provider, stopped).message == "the stream ended before it was complete"


@pytest.mark.parametrize("provider", SOCKETS)
@pytest.mark.parametrize("after", [[], [FLUSH]], ids=["mid-clip", "after the flush"])
def test_a_socket_that_closes_with_a_transcript_owed_ended_early(server, provider, after):
    steps = [utterance(provider, "")[0], *after, Close()]
    assert fault_of(server, "stt", provider, steps).kind == Kind.TRANSPORT


@pytest.mark.parametrize(("stage", "provider"), OWN)
def test_a_model_that_the_account_lacks_does_not_stop_the_run_as_a_bad_key_does(server, stage, provider):
    no_model = fault_of(server, stage, provider, refusal(403, "forbidden", "No access to model m"))
    bad_key = fault_of(server, stage, provider, refusal(403, "invalid_api_key_error", "Bad key for model m"))
    assert (no_model.stops_run, no_model.retryable, bad_key.stops_run) == (False, False, True)


@pytest.mark.parametrize("provider", SOCKETS)
def test_errors_and_closes_on_an_open_socket_are_classed(server, provider):
    for step, kind in [
        (error_message(provider, "invalid_subscription_key"), Kind.AUTH),
        (error_message(provider, "quota_exceeded"), Kind.QUOTA),
        (error_message(provider, "rate_limit_exceeded"), Kind.RATE_LIMIT),
        (error_message(provider, "503"), Kind.SERVER),
        (error_message(provider, None, "my credit card"), Kind.VENDOR),
        (Close(1003, "Rate limit exceeded"), Kind.RATE_LIMIT),
        (Close(1003, "Credits exhausted"), Kind.QUOTA),
        (Close(4003), Kind.AUTH),
        (Close(4000, "bad model"), Kind.INVALID_REQUEST),
        (Close(1011), Kind.SERVER),
        (Close(1001), Kind.TRANSPORT),
        (Close(1009, "your chunk is too large"), Kind.VENDOR),
        ("not json", Kind.PROTOCOL),
        ("[]", Kind.PROTOCOL),
    ]:
        assert fault_of(server, "stt", provider, [FLUSH, step]).kind == kind, step


@pytest.mark.parametrize("provider", PROVIDERS["llm"])
def test_errors_and_nonsense_inside_a_chat_stream_are_classed(server, provider):
    for chunk, kind in [
        ({"error": {"code": "rate_limit_exceeded", "message": "slow down"}}, Kind.RATE_LIMIT),
        ({"error": {"code": 502}}, Kind.SERVER),
        ({"error": {"code": "502"}}, Kind.SERVER),
        ({"error": "broken"}, Kind.VENDOR),
        (delta(7), Kind.PROTOCOL),
        ("{", Kind.PROTOCOL),
    ]:
        reply = Stream("text/event-stream", sse(delta("half"), chunk, "[DONE]"))
        assert fault_of(server, "llm", provider, reply).kind == kind, chunk


@pytest.mark.parametrize(("stage", "provider"), OVER_HTTP)
def test_a_web_page_is_not_an_answer(server, stage, provider):
    assert fault_of(server, stage, provider, HTMLResponse("<p>Log in")).kind in (Kind.PROTOCOL, Kind.VENDOR)
    assert fault_of(server, stage, provider, HTMLResponse("<p>Bad gateway", 502)).kind == Kind.SERVER


@pytest.mark.parametrize("compressed", [False, True])
@pytest.mark.parametrize(("stage", "provider"), OVER_HTTP)
def test_an_http_reply_has_a_size_limit(server, monkeypatch, stage, provider, compressed):
    monkeypatch.setattr(http, "MAX_REPLY_BYTES", 2**20)
    body = b" " * (2**20 + 1)
    reply = Stream(MEDIA_TYPES[stage], [body])
    if compressed:
        reply = Stream(MEDIA_TYPES[stage], [gzip.compress(body)], {"content-encoding": "gzip"})
    assert fault_of(server, stage, provider, reply).message == "the server's reply passed the limit of 1 MiB"


@pytest.mark.parametrize("provider", SOCKETS)
def test_a_message_and_a_transcript_have_size_limits(server, monkeypatch, provider):
    monkeypatch.setattr(sockets, "MAX_MESSAGE_BYTES", 2**20)
    assert "1 MiB in one message" in fault_of(server, "stt", provider, [FLUSH, " " * (2**20 + 1)]).message
    assert (
        "100,000 characters" in fault_of(server, "stt", provider, utterance(provider, "a" * 100_001)).message
    )


def test_a_bare_403_is_a_bad_key_except_on_the_socket_that_says_401_for_one(server):
    stops = {
        name: fault_of(server, "stt", name, HTMLResponse("Forbidden", 403)).stops_run for name in SOCKETS
    }
    assert stops == {"sarvam": True, "sarvam-realtime": False, "deepgram": True}
