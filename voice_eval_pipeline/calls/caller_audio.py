"""The caller's side of a call, made ready before it is needed: at a stated level, over a seeded line."""

import zlib
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import accumulate

import numpy as np

from voice_eval_pipeline.audio.conditions import Condition, degrade, speech_power
from voice_eval_pipeline.audio.decoding import Samples, Sound
from voice_eval_pipeline.audio.speech_spans import Span, find_speech, measure_levels
from voice_eval_pipeline.callers.caller import Utterance
from voice_eval_pipeline.calls.lines.line import KEY_PRESS_MS, Pcm
from voice_eval_pipeline.suite.agent import PhoneSettings

# The noise between utterances repeats after this long.
LINE_NOISE_SECONDS = 4
KEY_EVERY_MS = 2 * KEY_PRESS_MS


@dataclass(frozen=True, slots=True)
class CallerAudio:
    """An utterance as the line carries it. Times count from the start of `samples`."""

    utterance: Utterance
    samples: Pcm
    speech: Span
    keys: Sequence[tuple[int, str]]

    @property
    def is_backchannel(self) -> bool:
        return self.utterance.stated.backchannel_after_ms is not None

    @property
    def silence_ms(self) -> float | None:
        return self.utterance.stated.silence_ms

    @property
    def is_owed_a_reply(self) -> bool:
        return not (self.is_backchannel or self.silence_ms)

    @property
    def after_ms(self) -> float | None:
        """How long after the start of the agent's reply it is said. None waits until that reply is over."""
        stated = self.utterance.stated
        return stated.backchannel_after_ms if self.is_backchannel else stated.interrupt_after_ms


def prepare_audio(
    utterances: Sequence[tuple[Utterance, Sound | None]],
    settings: PhoneSettings,
    condition: Condition,
    identity: str,
    noise: Sound | None = None,
) -> tuple[list[CallerAudio], Pcm]:
    """Each utterance, and the noise between them. Each comes with its sound at the line's rate, if any.

    `identity` names the case and repetition, so that every variant hears the very same audio.
    """
    rate, level = settings.sample_rate, settings.caller_level_dbfs
    clean = [_at_level(sound, level) if sound else np.zeros(0, np.float32) for _, sound in utterances]
    # Degraded as one piece with the pause between utterances, so that the noise does not start and stop.
    parts = [*clean, np.zeros(LINE_NOISE_SECONDS * rate, np.float32)]
    line = degrade(Sound(np.concatenate(parts), rate), condition, identity, noise).samples
    # Never digital silence, which no phone sends, and which slows some agents' volume gates.
    hiss = np.random.default_rng(zlib.crc32(identity.encode())).standard_normal(len(line), dtype=np.float32)
    line = line + hiss * np.float32(10 ** (settings.noise_floor_dbfs / 20))
    *pieces, pause = np.split(
        np.frombuffer(Sound(line, rate).pcm(), "<i2"), list(accumulate(map(len, clean)))
    )
    prepared = []
    for (utterance, _), samples, piece in zip(utterances, clean, pieces, strict=True):
        keys = [(place * KEY_EVERY_MS, key) for place, key in enumerate(utterance.stated.dtmf)]
        speech = Span(0, keys[-1][0]) if keys else _speech(utterance, Sound(samples, rate))
        prepared.append(CallerAudio(utterance, piece, speech, keys))
    return prepared, pause


def _at_level(sound: Sound, dbfs: float) -> Samples:
    if not sound.samples.any():
        return sound.samples
    gain = np.sqrt(10 ** (dbfs / 10) / speech_power(sound))
    # A clip with sharp peaks stays a little softer, since clipping would distort it.
    return sound.samples * np.float32(min(gain, 1 / np.abs(sound.samples).max()))


def _speech(utterance: Utterance, sound: Sound) -> Span:
    """When its words start and end. A cough has no detected end of speech, and is timed by its sound."""
    start_ms, end_ms, length_ms = (
        utterance.stated.speech_start_ms,
        utterance.speech_end_ms,
        sound.seconds * 1000,
    )
    if start_ms is None or end_ms is None:
        sounds = find_speech(measure_levels(sound)) or [Span(0, length_ms)]
        start_ms = sounds[0].start_ms if start_ms is None else start_ms
        end_ms = sounds[-1].end_ms if end_ms is None else end_ms
    end_ms = min(end_ms, length_ms)
    return Span(min(start_ms, end_ms), end_ms)
