"""The providers that a suite may name. Each vendor's module declares its own."""

from collections.abc import Mapping

from voice_eval_pipeline.providers import deepgram, livekit, local, openai, sarvam
from voice_eval_pipeline.providers.protocols import ChatModel, SpeechToText, TextToSpeech
from voice_eval_pipeline.providers.settings import AnyProvider, Llm, Provider, Stt, Tts
from voice_eval_pipeline.records.result import Stage

STT: dict[str, Provider[Stt, SpeechToText]] = {
    **sarvam.STT,
    **deepgram.STT,
    **openai.STT,
    **local.STT,
    **livekit.STT,
}
LLM: dict[str, Provider[Llm, ChatModel]] = {**sarvam.LLM, **openai.LLM, **local.LLM}
TTS: dict[str, Provider[Tts, TextToSpeech]] = {**sarvam.TTS, **openai.TTS, **local.TTS, **livekit.TTS}
PROVIDERS: dict[Stage, Mapping[str, AnyProvider]] = {"stt": STT, "llm": LLM, "tts": TTS}
