"""A voice and other sounds, with edges at known times."""

import numpy as np

from voice_eval_pipeline.audio.voice_babble import babble

RATE = 8000


def voice(ms, dbfs=-22, seed=0, rate=RATE):
    """Each seed gives another pitch, and starts at another syllable."""
    skip_ms = seed * 333 % 2000
    samples = babble(skip_ms + ms, rate, pitch_hz=110 + 10 * (seed % 7))[-(ms * rate // 1000) :]
    return at_level(samples, dbfs)


def tape(seconds, spans, dbfs=-22, noise_dbfs=None, seed=0):
    """One side of a call at 8 kHz, which speaks from each start to each end, in ms."""
    level = 0 if noise_dbfs is None else 10 ** (noise_dbfs / 20)
    samples = np.random.default_rng(seed).normal(0, level, seconds * RATE).astype(np.float32)
    for start, end in spans:
        samples[start * 8 : end * 8] += voice(end - start, dbfs, seed + start)
    return samples


def at_level(samples, dbfs):
    return (samples / samples.std() * 10 ** (dbfs / 20)).astype(np.float32)


def silence(ms):
    return np.zeros(ms * 8, np.float32)


def ringing(ms, dbfs=-24):
    """India's ringback tone."""
    t = np.arange(ms * 8) / RATE
    tone = sum(np.sin(2 * np.pi * hertz * t) for hertz in (375, 400, 425))
    return at_level(tone * ((t % 3 < 0.4) | (abs(t % 3 - 0.8) < 0.2)), dbfs)


def typing(ms, dbfs=-30):
    random = np.random.default_rng(0)
    keys = np.zeros(ms * 8)
    keys[random.integers(0, ms * 8, ms // 110)] = 1
    click = random.normal(size=400) * np.exp(-np.arange(400) / 90)
    return at_level(np.convolve(keys, click)[: ms * 8], dbfs)


def music(ms, dbfs=-24):
    """Plucked notes."""
    t = np.arange(2400) / RATE
    pitches = 220 * 2 ** (np.random.default_rng(0).integers(0, 14, ms // 300 + 1) / 12)
    notes = [sum(np.sin(2 * np.pi * n * pitch * t) / n for n in range(1, 8)) for pitch in pitches]
    return at_level((np.array(notes) * np.exp(-6 * t)).ravel()[: ms * 8], dbfs)
