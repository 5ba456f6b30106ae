"""A synthetic voice without words, for scripted agents. It starts and stops sharply wherever it is cut."""

from functools import cache

import numpy as np

from voice_eval_pipeline.audio.decoding import Samples

# The first three formants of each sound, in Hz, and the order in which the voice glides through them.
FORMANTS = {
    "a": (750, 1250, 2600),
    "e": (480, 1900, 2600),
    "i": (300, 2250, 3000),
    "o": (500, 900, 2500),
    "u": (340, 850, 2350),
    "n": (260, 1500, 2500),
}
SOUNDS, LOOP_SECONDS = "anienoaunaienoeanu", 2
BANDWIDTH_HZ, HIGHEST_HZ = 90, 3200


def babble(ms: float, rate: int, dbfs: float = -22, pitch_hz: int = 110) -> Samples:
    return np.resize(_loop(rate, pitch_hz), round(ms * rate / 1000)) * np.float32(10 ** (dbfs / 20))


@cache
def _loop(rate: int, pitch_hz: int) -> Samples:
    """Harmonics of a wavering pitch, shaped by moving formants. It repeats without a seam, at unit power."""
    seconds = np.arange(LOOP_SECONDS * rate) / rate

    def glide(values: list[float]) -> np.ndarray:
        return np.interp(
            seconds, np.arange(len(SOUNDS)) * LOOP_SECONDS / len(SOUNDS), values, period=LOOP_SECONDS
        )

    pitch = pitch_hz * (1 + 0.08 * np.cos(3 * np.pi * seconds) + 0.04 * np.cos(8 * np.pi * seconds))
    harmonics = np.arange(1, HIGHEST_HZ // pitch_hz)[:, None]
    hertz, gains = harmonics * pitch, 1 / harmonics
    for place in range(3):
        formant = glide([FORMANTS[sound][place] for sound in SOUNDS])
        gains = gains / (1 - (hertz / formant) ** 2 + 1j * hertz * BANDWIDTH_HZ / formant**2)
    voice = (gains * np.exp(2j * np.pi * harmonics * np.cumsum(pitch) / rate)).imag.sum(axis=0)
    voice *= glide([0.5 if sound == "n" else 1 for sound in SOUNDS]) / np.linalg.norm(gains, axis=0)
    samples: Samples = (voice / voice.std()).astype(np.float32)
    return samples
