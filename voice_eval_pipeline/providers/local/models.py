"""Whisper, a chat model and Piper, each by its Hugging Face name or from a folder."""

import threading
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import torch
import transformers
from huggingface_hub import hf_hub_download
from piper import PiperVoice, SynthesisConfig

from voice_eval_pipeline.audio.decoding import Sound, wav_header

WHISPER_RATE = 16000
WHISPER_WINDOW_SECONDS = 30
# Whisper can loop for ever. Indic scripts take up to about 30 of its tokens for a second of speech.
WHISPER_TOKENS_PER_SECOND, WHISPER_MAX_TOKENS = 40, 440

transformers.logging.set_verbosity_error()
transformers.logging.disable_progress_bar()


class Whisper:
    def __init__(self, name: str) -> None:
        self._processor = transformers.AutoProcessor.from_pretrained(name)
        self._model = transformers.AutoModelForSpeechSeq2Seq.from_pretrained(name, dtype=torch.float32)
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
        self._tokenizer = transformers.AutoTokenizer.from_pretrained(name)
        self._model = transformers.AutoModelForCausalLM.from_pretrained(name, dtype=torch.float32)
        list(self.reply([{"role": "user", "content": "Hello"}], 2, 0, {}))

    def reply(
        self, messages: list[dict[str, str]], max_tokens: int, temperature: float, usage: dict[str, int]
    ) -> Iterator[str]:
        """Fills `usage` once the reply is complete."""
        prompt = self._tokenizer.apply_chat_template(
            messages, add_generation_prompt=True, return_tensors="pt", return_dict=True
        )
        pieces = transformers.TextIteratorStreamer(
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
        self._voice = PiperVoice.load(
            *(_voice_file(repository, voice, end) for end in (".onnx", ".onnx.json"))
        )
        list(self.speak("Hello.", 1))

    def speak(self, text: str, pace: float) -> Iterator[bytes]:
        """A WAV stream, a sentence at a time."""
        header = wav_header(self._voice.config.sample_rate)
        # Piper scales each sentence to full scale, which would read as clipping.
        config = SynthesisConfig(length_scale=1 / pace, volume=0.8)
        for sentence in self._voice.synthesize(text, config):
            yield header + sentence.audio_int16_bytes
            header = b""


def _voice_file(repository: str, voice: str, ending: str) -> str:
    if Path(repository).is_dir():
        return str(Path(repository, voice + ending))
    if voice.count("-") != 2:
        raise ValueError("a voice is named locale-speaker-quality, such as en_US-ljspeech-medium")
    locale, speaker, quality = voice.split("-")
    path = f"{locale.partition('_')[0]}/{locale}/{speaker}/{quality}/{voice}{ending}"
    return str(hf_hub_download(repository, path))
