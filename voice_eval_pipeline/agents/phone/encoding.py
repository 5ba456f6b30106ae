"""Samples as a phone line carries them: mu-law, or 16-bit PCM."""

import io
from functools import cache

import numpy as np
import soundfile
from numpy.typing import NDArray

from voice_eval_pipeline.suite.agent import Encoding

Pcm = NDArray[np.int16]

_MU_LAW = {"format": "RAW", "subtype": "ULAW", "samplerate": 8000}


def encode(samples: Pcm, encoding: Encoding) -> bytes:
    if encoding == "linear16":
        return samples.astype("<i2").tobytes()
    encoded = io.BytesIO()
    soundfile.write(encoded, samples, **_MU_LAW)
    return encoded.getvalue()


def decode(data: bytes, encoding: Encoding) -> Pcm:
    if encoding == "linear16":
        return np.frombuffer(data, "<i2")
    return _mu_law_table().take(np.frombuffer(data, np.uint8))


@cache
def _mu_law_table() -> Pcm:
    table: Pcm = soundfile.read(io.BytesIO(bytes(range(256))), dtype="int16", channels=1, **_MU_LAW)[0]
    return table
