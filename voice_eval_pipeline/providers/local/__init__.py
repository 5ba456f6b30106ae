"""Open models on this machine. They are served on loopback in OpenAI's protocol, so they need no client."""

from collections.abc import Collection, Iterator

from voice_eval_pipeline.languages import iso_code
from voice_eval_pipeline.providers.openai import OpenAiChat, OpenAiRecognizer, OpenAiVoice
from voice_eval_pipeline.providers.settings import Provider, StageSettings, Tts, Vendor


def _warnings(stage: StageSettings, languages: Collection[str]) -> Iterator[str]:
    if isinstance(stage, Tts):
        locale = stage.speaker.partition("_")[0]
        if foreign := sorted(code for code in languages if iso_code(code) != locale):
            yield f"the voice {stage.speaker} cannot speak {', '.join(foreign)}; those timings mean little"


LOCAL = Vendor("local", "free", simulated=False, warnings=_warnings)
STT = {
    "local": Provider(
        LOCAL, OpenAiRecognizer, "openai/whisper-small", sample_rates=(16000,), ignores=("mode",)
    )
}
LLM = {"local": Provider(LOCAL, OpenAiChat, "HuggingFaceTB/SmolLM2-135M-Instruct")}
TTS = {
    "local": Provider(
        LOCAL,
        OpenAiVoice,
        "rhasspy/piper-voices",
        default_speaker="en_US-ljspeech-medium",
        codecs=("wav",),
        ignores=("temperature",),
    )
}
