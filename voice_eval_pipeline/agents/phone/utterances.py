"""The caller's side of a call, made ready before it starts: at a stated level, over a seeded line."""

import zlib
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import accumulate

import numpy as np

from voice_eval_pipeline.agents.phone.carriers import KEY_PRESS_MS
from voice_eval_pipeline.agents.phone.encoding import encode
from voice_eval_pipeline.audio.conditions import Condition, degrade, speech_power
from voice_eval_pipeline.audio.decoding import Samples, Sound
from voice_eval_pipeline.audio.speech_spans import Span, find_speech, measure_levels
from voice_eval_pipeline.suite.agent import PhoneSettings
from voice_eval_pipeline.suite.case import CaseTurn

# The noise between utterances repeats after this long.
LINE_NOISE_SECONDS = 4
KEY_EVERY_MS = 2 * KEY_PRESS_MS


@dataclass(frozen=True, slots=True)
class Speaking:
    """A turn with its recording at the line's rate, and the end of its speech where that is known."""

    stated: CaseTurn
    sound: Sound | None
    speech_end_ms: float | None


@dataclass(frozen=True, slots=True)
class Utterance:
    """Times count from the start of `audio`, which is encoded for the wire."""

    audio: bytes
    speech: Span
    digits: Sequence[tuple[int, str]]
    # From the start of the agent's reply; None waits until that is over.
    after_ms: float | None
    backchannel: bool


@dataclass(frozen=True, slots=True)
class CallerAudio:
    utterances: list[Utterance]
    line_noise: bytes


def prepare_caller(
    turns: Sequence[Speaking],
    settings: PhoneSettings,
    condition: Condition,
    identity: str,
    noise: Sound | None = None,
) -> CallerAudio:
    """`identity` names the case and repetition, so that every variant hears the very same audio."""
    encoding, rate = settings.audio_format
    level = settings.caller_level_dbfs
    clean = [_at_level(turn.sound, level) if turn.sound else _silence(0) for turn in turns]
    # Degraded as one piece with the pause between utterances, so that the noise does not start and stop.
    parts = [*clean, _silence(LINE_NOISE_SECONDS * rate)]
    line = degrade(Sound(np.concatenate(parts), rate), condition, identity, noise).samples
    # Never digital silence, which no phone sends, and which slows some agents' volume gates.
    hiss = np.random.default_rng(zlib.crc32(identity.encode())).standard_normal(len(line), dtype=np.float32)
    line = line + hiss * np.float32(10 ** (settings.noise_floor_dbfs / 20))
    pcm = np.frombuffer(Sound(line, rate).pcm(), "<i2")
    *spoken, pause = (encode(part, encoding) for part in np.split(pcm, list(accumulate(map(len, clean)))))
    utterances = []
    for speaking, samples, audio in zip(turns, clean, spoken, strict=True):
        turn = speaking.stated
        digits = [(place * KEY_EVERY_MS, digit) for place, digit in enumerate(turn.dtmf)]
        speech = (
            Span(0, digits[-1][0]) if digits else _speech(turn, Sound(samples, rate), speaking.speech_end_ms)
        )
        backchannel = turn.backchannel_after_ms is not None
        after_ms = turn.backchannel_after_ms if backchannel else turn.interrupt_after_ms
        utterances.append(Utterance(audio, speech, digits, after_ms, backchannel))
    return CallerAudio(utterances, pause)


def _silence(samples: int) -> Samples:
    return np.zeros(samples, np.float32)


def _at_level(sound: Sound, dbfs: float) -> Samples:
    if not sound.samples.any():
        return sound.samples
    gain = np.sqrt(10 ** (dbfs / 10) / speech_power(sound))
    # A clip with sharp peaks stays a little softer, since clipping would distort it.
    return sound.samples * np.float32(min(gain, 1 / np.abs(sound.samples).max()))


def _speech(turn: CaseTurn, sound: Sound, end_ms: float | None) -> Span:
    """A cough is not speech to the detector that found `end_ms`, and is then timed by its sound."""
    start_ms, length_ms = turn.speech_start_ms, sound.seconds * 1000
    if start_ms is None or end_ms is None:
        sounds = find_speech(measure_levels(sound)) or [Span(0, length_ms)]
        start_ms = sounds[0].start_ms if start_ms is None else start_ms
        end_ms = sounds[-1].end_ms if end_ms is None else end_ms
    end_ms = min(end_ms, length_ms)
    return Span(min(start_ms, end_ms), end_ms)
