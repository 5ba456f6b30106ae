"""Open models on this machine. They are served on loopback in OpenAI's protocol, so they need no client."""

from voice_eval_pipeline.providers.openai import Chat, Speech, Transcription
from voice_eval_pipeline.providers.settings import Provider, Vendor

LOCAL = Vendor("local", "free")
STT = {"local": Provider(LOCAL, Transcription, "openai/whisper-small", sample_rates=(16000,))}
LLM = {"local": Provider(LOCAL, Chat, "HuggingFaceTB/SmolLM2-135M-Instruct")}
TTS = {
    "local": Provider(
        LOCAL, Speech, "rhasspy/piper-voices", default_speaker="en_US-ljspeech-medium", codecs=("wav",)
    )
}
