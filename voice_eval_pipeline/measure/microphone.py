"""A clip made ready before the clock starts: decoded, degraded, cut into chunks and framed."""

from dataclasses import dataclass
from functools import lru_cache

from voice_eval_pipeline.audio.conditions import degrade
from voice_eval_pipeline.audio.decoding import Sound, UnreadableAudio, read_clip
from voice_eval_pipeline.errors import InvalidInput
from voice_eval_pipeline.measure.job import Job
from voice_eval_pipeline.providers.protocols import SpeechToText
from voice_eval_pipeline.providers.settings import Stt
from voice_eval_pipeline.suite.file import SuiteFile

# What an agent's own voice detector would wait before it uploads to an API that does not stream.
DEFAULT_SILENCE_MS = 500
# Enough for the variants of one case and a noise file. Memory must not grow with the audio sent.
CLIPS_KEPT = 4


@dataclass(frozen=True, slots=True)
class Recording:
    # Each frame, after the time at which a microphone would have it: the end of its audio.
    frames: list[tuple[float, bytes]]
    paced: bool
    speech_end_ms: float | None


def cut(
    sound: Sound, settings: Stt, stt: SpeechToText, speech_end_ms: float | None, *, paced: bool
) -> Recording:
    rate = settings.sample_rate
    pcm, size = sound.at_rate(rate).pcm(), 2 * (rate * settings.chunk_ms // 1000)
    length_ms = len(pcm) / 2 / rate * 1000
    if speech_end_ms is not None:
        speech_end_ms = min(speech_end_ms, length_ms)
    if not stt.streams:
        # The whole clip goes, so that no word is lost, but its trailing silence is not waited out.
        silence_ms = DEFAULT_SILENCE_MS if settings.vad.silence_ms is None else settings.vad.silence_ms
        due = length_ms if speech_end_ms is None else min(length_ms, speech_end_ms + silence_ms)
        return Recording([(due, stt.encode(pcm))], paced, speech_end_ms)
    frames = [
        (min(length_ms, (start + size) / 2 / rate * 1000), stt.encode(pcm[start : start + size]))
        for start in range(0, len(pcm), size)
    ]
    return Recording(frames, paced, speech_end_ms)


class Microphone:
    def __init__(self, file: SuiteFile) -> None:
        self._file = file
        self._clip = lru_cache(CLIPS_KEPT)(self._read)

    def record(self, job: Job, stt: SpeechToText) -> Recording:
        settings, condition = job.pipeline.stt, self._file.conditions[job.key.condition]
        noise = self._clip(condition.noise_file, settings.sample_rate) if condition.noise_file else None
        clip = self._clip(job.case.audio, settings.sample_rate)
        heard = degrade(clip, condition, f"{job.key.case_id}/{job.key.repetition}", noise)
        return cut(heard, settings, stt, job.speech_end_ms, paced=settings.realtime_pacing)

    def _read(self, typed: str, rate: int) -> Sound:
        try:
            return read_clip(self._file.resolve(typed)).at_rate(rate)
        except UnreadableAudio as error:
            raise InvalidInput(self._file.path, f"{typed} {error}") from None
