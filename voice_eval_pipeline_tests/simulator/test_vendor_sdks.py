"""The vendors' own SDKs as clients of the simulator, so that it cannot share a mistake with our clients."""

import base64

import openai
import pytest
from deepgram import DeepgramClient
from deepgram.environment import DeepgramClientEnvironment
from sarvamai import SarvamAI, SarvamAIEnvironment
from sarvamai.core.api_error import ApiError
from sarvamai.types import RealtimeAudioInput, RealtimeEnd

from voice_eval_pipeline.audio.decoding import decode, wav_header
from voice_eval_pipeline_tests.project import KEY
from voice_eval_pipeline_tests.vendor import REPLY, SAID, turn

PCM = bytes(640)
ASKED = [{"role": "user", "content": SAID}]
STT = [
    {"at_ms": 0, "type": "events", "signal_type": "START_SPEECH"},
    {"at_ms": 5, "type": "partial", "transcript": "please"},
    {"at_ms": 10, "type": "events", "signal_type": "END_SPEECH"},
    {"at_ms": 15, "type": "data", "transcript": SAID},
]


@pytest.fixture(autouse=True)
def _scripted(vendor, monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    vendor.default = turn(stt=STT)


@pytest.fixture
def sarvam(vendor):
    http, socket = f"http://{vendor.address}", f"ws://{vendor.address}"
    where = SarvamAIEnvironment(base=http, creative=http, production=socket)
    return SarvamAI(api_subscription_key=KEY, environment=where)


@pytest.fixture
def open_ai(vendor):
    with openai.OpenAI(api_key=KEY, base_url=f"http://{vendor.address}", max_retries=0) as client:
        yield client


@pytest.fixture
def deepgram(vendor):
    http, socket = f"http://{vendor.address}", f"ws://{vendor.address}"
    where = DeepgramClientEnvironment(base=http, production=socket, agent=socket, agent_rest=http)
    return DeepgramClient(api_key=KEY, environment=where, telemetry_opt_out=True)


def validated(message):
    """These SDKs build their models without checking them."""
    return type(message).model_validate(message.model_dump())


def test_sarvam_legacy_stt(sarvam):
    with sarvam.speech_to_text_streaming.connect(language_code="hi-IN", vad_signals="true") as socket:
        socket.transcribe(base64.b64encode(PCM).decode())
        socket.flush()
        start, end, final = (validated(socket.recv()) for _ in range(3))
    assert (start.data.signal_type, end.data.signal_type) == ("START_SPEECH", "END_SPEECH")
    assert (final.type, final.data.transcript, final.data.metrics.audio_duration) == ("data", SAID, 0.015)


def test_sarvam_realtime_stt(sarvam):
    with sarvam.speech_to_text_realtime_streaming.connect(language_code="hi-IN") as socket:
        socket.send_realtime_audio_input(RealtimeAudioInput(audio=base64.b64encode(PCM).decode()))
        socket.send_realtime_end(RealtimeEnd())
        messages = list(map(validated, socket))
    assert [(message.event, getattr(message, "text", None)) for message in messages] == [
        ("session.begin", None),
        ("vad.speech_start", None),
        ("transcript.partial", "please"),
        ("vad.speech_end", None),
        ("transcript.final", SAID),
        ("session.end", None),
    ]


def test_sarvam_socket_errors(sarvam, vendor):
    vendor.default = {"stt": [{"at_ms": 0, "type": "error", "message": "down", "status_code": 503}]}
    with sarvam.speech_to_text_streaming.connect(language_code="hi-IN") as socket:
        error = validated(socket.recv()).data
        assert (error.error, error.code) == ("down", "503")
    with sarvam.speech_to_text_realtime_streaming.connect(language_code="hi-IN") as socket:
        _, error = socket.recv(), validated(socket.recv())
        assert (error.message, error.status_code, error.is_fatal) == ("down", 503, True)


def test_sarvam_chat(sarvam):
    *chunks, last = map(validated, sarvam.chat.completions(model="sarvam-105b", messages=ASKED, stream=True))
    assert "".join(chunk.choices[0].delta.content for chunk in chunks) == REPLY
    assert [chunk.choices[0].finish_reason for chunk in chunks] == [None, "stop"]
    assert (last.choices, last.usage.prompt_tokens, last.usage.total_tokens) == ([], 30, 36)


def test_sarvam_speech(sarvam):
    asked = {"language_code": "hi-IN", "output_audio_codec": "wav", "speech_sample_rate": 8000}
    sound = decode(b"".join(sarvam.text_to_speech.convert_stream(text=REPLY, **asked)))
    assert (sound.rate, len(sound.samples)) == (8000, (9600 - 44) // 2)


def test_sarvam_speech_socket(sarvam):
    with sarvam.text_to_speech_streaming.connect(model="bulbul:v3", send_completion_event="true") as socket:
        socket.configure("hi-IN", speaker="shubh", output_audio_codec="linear16")
        for _ in range(2):
            socket.convert(REPLY)
            socket.flush()
        messages = [validated(socket.recv()) for _ in range(4)]
    assert [len(base64.b64decode(message.data.audio)) for message in messages[::2]] == [9600, 9600]
    assert [message.data.event_type for message in messages[1::2]] == ["final", "final"]


def test_sarvam_rest_stt(sarvam):
    clip = ("clip.wav", wav_header(16_000, len(PCM)) + PCM)
    assert validated(sarvam.speech_to_text.transcribe(file=clip, language_code="hi-IN")).transcript == SAID


def test_sarvam_refusal(sarvam, vendor):
    vendor.default = {"tts": {"error": {"status_code": 403, "code": "invalid_api_key_error"}}}
    with pytest.raises(ApiError) as raised:
        list(sarvam.text_to_speech.convert_stream(text=REPLY))
    assert (raised.value.status_code, raised.value.body["error"]["code"]) == (403, "invalid_api_key_error")


def test_openai_transcription(open_ai):
    clip = ("clip.wav", wav_header(16_000, len(PCM)) + PCM)
    assert open_ai.audio.transcriptions.create(model="m", file=clip, language="hi").text == SAID


def test_openai_chat_has_usage_only_on_request(open_ai):
    def chunks(**more):
        stream = open_ai.chat.completions.create(model="m", messages=ASKED, stream=True, **more)
        return list(map(validated, stream))

    assert "".join(chunk.choices[0].delta.content for chunk in chunks()) == REPLY
    assert chunks(stream_options={"include_usage": True})[-1].usage.completion_tokens == 6


def test_openai_speech(open_ai):
    speech = open_ai.audio.speech.create(model="m", voice="v", input=REPLY, response_format="pcm")
    assert len(speech.content) == 9600
    assert decode(open_ai.audio.speech.create(model="m", voice="v", input=REPLY).content).rate == 24_000


def test_openai_refusal(open_ai, vendor):
    vendor.default = {"llm": {"error": {"status_code": 429, "code": "insufficient_quota"}}}
    with pytest.raises(openai.RateLimitError) as raised:
        open_ai.chat.completions.create(model="m", messages=ASKED, stream=True)
    assert raised.value.code == "insufficient_quota"


@pytest.mark.parametrize(
    ("transcript_at_ms", "finals"),
    [(15, [(SAID, True)]), (7, [(SAID, False), ("", True)])],
    ids=["after the end", "before the end"],
)
def test_deepgram(deepgram, vendor, transcript_at_ms, finals):
    events = [*STT[:3], STT[3] | {"at_ms": transcript_at_ms}]
    vendor.default = {"stt": sorted(events, key=lambda event: event["at_ms"])}
    with deepgram.listen.v1.connect(model="nova-3", language="hi", encoding="linear16") as socket:
        socket.send_media(PCM)
        socket.send_close_stream()
        started, partial, *rest, metadata = map(validated, socket)
    assert (started.type, partial.is_final, metadata.type) == ("SpeechStarted", False, "Metadata")
    assert [(each.channel.alternatives[0].transcript, each.speech_final) for each in rest] == finals
