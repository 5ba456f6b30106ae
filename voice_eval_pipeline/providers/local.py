"""Open models on this machine, served on loopback in OpenAI's protocol by a process of their own.

A model is named as on Hugging Face, or by its folder. Its libraries are imported only when it is loaded.
"""

import os
import re
import shutil
import subprocess
import threading
from collections.abc import Callable, Collection, Iterator
from pathlib import Path
from typing import Any, TypeVar

import msgspec
import numpy as np
from starlette.applications import Starlette
from starlette.concurrency import run_in_threadpool
from starlette.datastructures import UploadFile
from starlette.requests import Request
from starlette.responses import JSONResponse, Response, StreamingResponse
from starlette.routing import Route

from voice_eval_pipeline.audio.decoding import Sound, decode, wav_header
from voice_eval_pipeline.errors import VoiceEvalError, how_to_install
from voice_eval_pipeline.languages import iso_code
from voice_eval_pipeline.providers.loopback import serve
from voice_eval_pipeline.providers.openai import OpenAiChat, OpenAiRecognizer, OpenAiVoice
from voice_eval_pipeline.providers.protocols import StageRequest
from voice_eval_pipeline.providers.stages import Provider, StageFields, TtsFields, Vendor

WHISPER_RATE = 16000
WHISPER_WINDOW_SECONDS = 30
# Whisper can loop for ever. Indic scripts take up to about 30 of its tokens for a second of speech.
WHISPER_TOKENS_PER_SECOND, WHISPER_MAX_TOKENS = 40, 440

ESPEAK, ESPEAK_SPEAKER = "espeak-ng", "default"
ESPEAK_LANGUAGES = (
    "as", "bn", "en", "gu", "hi", "kn", "kok", "ml", "mr", "ne", "or", "pa", "sd", "ta", "te", "ur"
)  # fmt: skip
ESPEAK_WORDS_PER_MINUTE = 160
Model = TypeVar("Model")


def _transformers() -> Any:
    import transformers

    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    return transformers


class Whisper:
    def __init__(self, name: str) -> None:
        self._processor = _transformers().AutoProcessor.from_pretrained(name)
        self._model = _transformers().AutoModelForSpeechSeq2Seq.from_pretrained(name, dtype="float32")
        self._languages = getattr(self._model.generation_config, "lang_to_id", None) or {}
        self.transcribe(Sound(np.zeros(WHISPER_RATE // 10, np.float32), WHISPER_RATE), None)

    def knows(self, language: str | None) -> bool:
        return language is None or not self._languages or f"<|{language}|>" in self._languages

    def transcribe(self, sound: Sound, language: str | None) -> str:
        samples, window = sound.at_rate(WHISPER_RATE).samples, WHISPER_RATE * WHISPER_WINDOW_SECONDS
        task = {"language": language, "task": "transcribe"} if self._languages else {}
        texts = []
        for start in range(0, len(samples), window):
            piece = samples[start : start + window]
            features = self._processor(piece, sampling_rate=WHISPER_RATE, return_tensors="pt").input_features
            most = min(WHISPER_MAX_TOKENS, 8 + WHISPER_TOKENS_PER_SECOND * len(piece) // WHISPER_RATE)
            tokens = self._model.generate(features, max_new_tokens=most, **task)
            texts.append(self._processor.batch_decode(tokens, skip_special_tokens=True)[0].strip())
        return " ".join(texts)


class LanguageModel:
    def __init__(self, name: str) -> None:
        self._tokenizer = _transformers().AutoTokenizer.from_pretrained(name)
        self._model = _transformers().AutoModelForCausalLM.from_pretrained(name, dtype="float32")
        list(self.reply([{"role": "user", "content": "Hello"}], 2, 0, {}))

    def reply(
        self, messages: list[dict[str, str]], max_tokens: int, temperature: float, usage: dict[str, int]
    ) -> Iterator[str]:
        """Fills `usage` once the reply is complete."""
        prompt = self._tokenizer.apply_chat_template(
            messages, add_generation_prompt=True, return_tensors="pt", return_dict=True
        )
        pieces = _transformers().TextIteratorStreamer(
            self._tokenizer, skip_prompt=True, skip_special_tokens=True
        )
        sampling = {"do_sample": True, "temperature": temperature} if temperature else {"do_sample": False}

        def generate() -> None:
            try:
                tokens = self._model.generate(
                    **prompt, **sampling, max_new_tokens=max_tokens, streamer=pieces
                )
                usage["prompt_tokens"] = prompt["input_ids"].shape[1]
                usage["completion_tokens"] = tokens.shape[1] - usage["prompt_tokens"]
            finally:
                pieces.end()

        writer = threading.Thread(target=generate)
        writer.start()
        yield from pieces
        writer.join()


class Piper:
    def __init__(self, repository: str, voice: str) -> None:
        from piper import PiperVoice

        self._voice = PiperVoice.load(
            *(_voice_file(repository, voice, end) for end in (".onnx", ".onnx.json"))
        )
        list(self.speak("Hello.", 1, "en"))

    def knows(self, language: str) -> bool:
        """A voice reads any script, however badly."""
        return True

    def speak(self, text: str, pace: float, language: str) -> Iterator[bytes]:
        """A WAV stream, a sentence at a time."""
        from piper import SynthesisConfig

        header = wav_header(self._voice.config.sample_rate)
        # Piper scales each sentence to full scale, which would read as clipping.
        config = SynthesisConfig(length_scale=1 / pace, volume=0.8)
        for sentence in self._voice.synthesize(text, config):
            yield header + sentence.audio_int16_bytes
            header = b""


def _voice_file(repository: str, voice: str, ending: str) -> str:
    from huggingface_hub import hf_hub_download

    if Path(repository).is_dir():
        return str(Path(repository, voice + ending))
    if voice.count("-") != 2:
        raise ValueError("a voice is named locale-speaker-quality, such as en_US-ljspeech-medium")
    locale, speaker, quality = voice.split("-")
    path = f"{locale.partition('_')[0]}/{locale}/{speaker}/{quality}/{voice}{ending}"
    return str(hf_hub_download(repository, path))


class Espeak:
    """The program espeak-ng, which has a voice for each language. A speaker is one of its variants."""

    def __init__(self, speaker: str) -> None:
        if not shutil.which(ESPEAK):
            raise ValueError("the program is not on PATH; install it (on Debian, the package espeak-ng)")
        # It would take an unknown variant for the default one.
        variants = re.findall(r"!v/(\S+)", self._run("--voices=variant").decode(errors="replace"))
        if speaker not in (ESPEAK_SPEAKER, *variants):
            raise ValueError(
                "a speaker is a variant, such as f3 or m3; the case's language chooses the voice"
            )
        self._variant = "" if speaker == ESPEAK_SPEAKER else f"+{speaker}"

    def knows(self, language: str) -> bool:
        return language in ESPEAK_LANGUAGES

    def speak(self, text: str, pace: float, language: str) -> Iterator[bytes]:
        # It would read control characters as commands, and what stands in [[ ]] as phonemes.
        plain = re.sub(r"[\x00-\x1f]|(?<=\[)(?=\[)", " ", text)
        speed = str(round(ESPEAK_WORDS_PER_MINUTE * pace))
        # At its usual amplitude of 100, some voices clip.
        options = "-v", language + self._variant, "-s", speed, "-a", "70", "-b", "1"
        yield self._run(*options, "--stdin", "--stdout", text=plain)

    @staticmethod
    def _run(*options: str, text: str = "") -> bytes:
        return subprocess.run([ESPEAK, *options], input=text.encode(), capture_output=True, check=True).stdout


def _voice(model: str, speaker: str) -> Piper | Espeak:
    return Espeak(speaker) if model == ESPEAK else Piper(model, speaker)


def build_app(wanted: list[list[str]]) -> Starlette:
    """Each of `wanted` is a stage, a model and, for speech, a voice."""
    os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")
    os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
    listeners, writers = _load(wanted, "stt", Whisper), _load(wanted, "llm", LanguageModel)
    voices = _load(wanted, "tts", _voice)
    unsupported = JSONResponse({"error": {"code": "language_not_supported"}}, 400)

    async def transcribe(request: Request) -> Response:
        async with request.form() as form:
            model, language, upload = listeners[str(form["model"]),], form.get("language"), form["file"]
            assert isinstance(upload, UploadFile) and not isinstance(language, UploadFile)
            sound = decode(await upload.read())
        if not model.knows(language):
            return unsupported
        return JSONResponse({"text": await run_in_threadpool(model.transcribe, sound, language)})

    async def chat(request: Request) -> Response:
        body = await request.json()
        usage: dict[str, int] = {}
        pieces = writers[body["model"],].reply(
            body["messages"], body["max_tokens"], body.get("temperature", 1), usage
        )
        return StreamingResponse(_events(pieces, usage, body["max_tokens"]), media_type="text/event-stream")

    async def speech(request: Request) -> Response:
        body = await request.json()
        voice = voices[body["model"], body["voice"]]
        if not voice.knows(body["language"]):
            return unsupported
        audio = voice.speak(body["input"], body["speed"], body["language"])
        return StreamingResponse(audio, media_type="audio/wav")

    routes = {"/audio/transcriptions": transcribe, "/chat/completions": chat, "/audio/speech": speech}
    return Starlette(routes=[Route(path, handler, methods=["POST"]) for path, handler in routes.items()])


def _load(wanted: list[list[str]], stage: str, load: Callable[..., Model]) -> dict[tuple[str, ...], Model]:
    loaded = {}
    for names in (tuple(names) for kind, *names in wanted if kind == stage):
        try:
            loaded[names] = load(*names)
        except ImportError as error:
            raise VoiceEvalError(f"local models need {error.name}; {how_to_install('local')}") from error
        except Exception as error:
            raise VoiceEvalError(f"the {stage} model {' '.join(names)} cannot be loaded: {error}") from error
    return loaded


def _events(pieces: Iterator[str], usage: dict[str, int], max_tokens: int) -> Iterator[bytes]:
    def event(choice: dict[str, object], **more: object) -> bytes:
        return b"data: %s\n\n" % msgspec.json.encode({"choices": [choice], **more})

    for piece in pieces:
        yield event({"delta": {"content": piece}})
    # Without usage, generation failed, and the stream must not look complete.
    if usage:
        cut_short = usage["completion_tokens"] >= max_tokens
        yield event({"finish_reason": "length" if cut_short else "stop"}, usage=usage)
        yield b"data: [DONE]\n\n"


class LocalVoice(OpenAiVoice):
    def body(self, text: str, request: StageRequest) -> dict[str, object]:
        return super().body(text, request) | {"language": iso_code(request.language)}


def _warnings(stage: StageFields, url: str, languages: Collection[str]) -> Iterator[str]:
    if stage.model == ESPEAK:
        if missing := sorted(code for code in languages if iso_code(code) not in ESPEAK_LANGUAGES):
            yield f"{ESPEAK} has no voice for {', '.join(missing)}; give those cases a tts_language"
    elif isinstance(stage, TtsFields):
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
        LocalVoice,
        "rhasspy/piper-voices",
        default_speaker="en_US-ljspeech-medium",
        codecs=("wav",),
        ignores=("temperature",),
        speaker_by_model={ESPEAK: ESPEAK_SPEAKER},
    )
}

if __name__ == "__main__":
    serve(build_app)
