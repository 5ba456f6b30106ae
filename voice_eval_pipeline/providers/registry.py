"""The providers that a suite may name, with what is known of each before its module is imported."""

from dataclasses import dataclass
from typing import Literal

from voice_eval_pipeline.records.result import Stage


@dataclass(frozen=True, slots=True)
class Vendor:
    """Whose account a provider draws on. A vendor's providers share a key, a pool and a turn rate."""

    name: str
    prices: Literal["built in", "stated in the suite", "free"]
    key_variable: str | None = None


@dataclass(frozen=True, slots=True)
class Provider:
    vendor: Vendor
    # "module:Class" under voice_eval_pipeline.providers.
    client: str
    default_model: str | None = None
    default_url: str | None = None
    url_variable: str | None = None
    default_speaker: str | None = None
    # None means any that the suite model allows.
    sample_rates: tuple[int, ...] | None = None
    codecs: tuple[str, ...] | None = None


SARVAM = Vendor("sarvam", "built in", "SARVAM_API_KEY")
OPENAI = Vendor("openai", "stated in the suite", "OPENAI_API_KEY")
DEEPGRAM = Vendor("deepgram", "stated in the suite", "DEEPGRAM_API_KEY")
LOCAL = Vendor("local", "free")

_SARVAM_SOCKET = ("wss://api.sarvam.ai", "SARVAM_WS_URL")
_SARVAM_HTTP = ("https://api.sarvam.ai", "SARVAM_BASE_URL")
_OPENAI_HTTP = "https://api.openai.com/v1"

# Local models are served on loopback in OpenAI's protocol, so they need no client of their own.
PROVIDERS: dict[Stage, dict[str, Provider]] = {
    "stt": {
        "sarvam": Provider(
            SARVAM, "sarvam.streaming:Saaras", "saaras:v3", *_SARVAM_SOCKET, sample_rates=(8000, 16000)
        ),
        "sarvam-realtime": Provider(
            SARVAM,
            "sarvam.realtime:SaarasRealtime",
            "saaras:v3-realtime",
            *_SARVAM_SOCKET,
            sample_rates=(8000, 16000),
        ),
        "deepgram": Provider(DEEPGRAM, "deepgram:Deepgram", None, "wss://api.deepgram.com"),
        "openai": Provider(OPENAI, "openai:Transcription", None, _OPENAI_HTTP),
        "local": Provider(LOCAL, "openai:Transcription", "openai/whisper-small", sample_rates=(16000,)),
    },
    "llm": {
        "sarvam": Provider(SARVAM, "sarvam.chat:SarvamChat", "sarvam-105b-conversations", *_SARVAM_HTTP),
        "openai": Provider(OPENAI, "openai:OpenAiChat", None, _OPENAI_HTTP),
        "local": Provider(LOCAL, "openai:OpenAiChat", "HuggingFaceTB/SmolLM2-135M-Instruct"),
    },
    "tts": {
        "sarvam": Provider(
            SARVAM,
            "sarvam.speech:Bulbul",
            "bulbul:v3",
            *_SARVAM_HTTP,
            default_speaker="shubh",
            sample_rates=(8000, 16000, 22050, 24000),
        ),
        "openai": Provider(
            OPENAI,
            "openai:Speech",
            None,
            _OPENAI_HTTP,
            sample_rates=(24000,),
            codecs=("wav", "linear16", "mp3", "flac", "aac", "opus"),
        ),
        "local": Provider(
            LOCAL,
            "openai:Speech",
            "rhasspy/piper-voices",
            default_speaker="en_US-ljspeech-medium",
            codecs=("wav",),
        ),
    },
}

# Sarvam's retired models, and what replaces each.
SUCCESSORS = {
    "sarvam-30b": "sarvam-105b-conversations",
    "sarvam-30b-16k": "sarvam-105b-conversations",
    "sarvam-m": "sarvam-105b",
    "sarvam-105b-32k": "sarvam-105b",
    "saarika:v2.5": "saaras:v3",
    "bulbul:v2": "bulbul:v3",
}
