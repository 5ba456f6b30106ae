"""Sound that passes for speech, with edges at known times."""

import numpy as np

RATE = 8000


def voice(ms, dbfs=-22, seed=0, rate=RATE):
    """A buzz whose pitch, timbre and level wander as a voice's do."""
    random, count = np.random.default_rng(seed), ms * rate // 1000

    def wander(low, high):
        return np.interp(
            np.arange(count), np.arange(0, count + rate, rate // 12)[: ms // 80 + 2], points(low, high)
        )

    def points(low, high):
        return random.uniform(low, high, ms // 80 + 2)

    pitch, formant = wander(110, 190), wander(300, 2400)
    phase = 2 * np.pi * np.cumsum(pitch) / rate
    buzz = sum(np.sin(n * phase) / (1 + ((n * pitch - formant) / 300) ** 2) for n in range(2, 19))
    buzz *= wander(0.4, 1)
    return (buzz / buzz.std() * 10 ** (dbfs / 20)).astype(np.float32)


def tape(seconds, spans, dbfs=-22, noise_dbfs=None, seed=0):
    """One side of a call at 8 kHz, which speaks from each start to each end, in ms."""
    level = 0 if noise_dbfs is None else 10 ** (noise_dbfs / 20)
    samples = np.random.default_rng(seed).normal(0, level, seconds * RATE).astype(np.float32)
    for start, end in spans:
        samples[start * 8 : end * 8] += voice(end - start, dbfs, seed + start)
    return samples
