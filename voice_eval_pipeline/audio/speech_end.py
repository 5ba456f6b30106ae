"""Where the caller really stops speaking, by Silero VAD."""

import numpy as np

from voice_eval_pipeline.audio.decoding import Samples, Sound
from voice_eval_pipeline.audio.voice_model import MODEL_FRAME, MODEL_RATE, MODEL_VERSION, model_probabilities

# Silero's own hysteresis: speech starts above the first probability and lasts until below the second.
STARTS_ABOVE, ENDS_BELOW = 0.5, 0.35
# A click is shorter than this, and a word is not.
MIN_FRAMES = 2
# Silero stays on for some 75 ms after the last sound, which would come off every latency that starts there.
# So its end moves back, in steps of 8 ms and by at most 320 ms, over what is this far below the loudest step.
STEP, MAX_STEPS, QUIET_BELOW_DB = 128, 40, 35


def detector_version() -> str:
    """Names the cache of results, since another model would find other ends."""
    return f"{MODEL_VERSION}-v2"


def find_speech_end_ms(sound: Sound) -> float | None:
    """None when the clip holds no speech."""
    if not sound.samples.any():
        return None
    samples = sound.at_rate(MODEL_RATE).samples
    end, run = None, 0
    for count, probability in enumerate(model_probabilities(samples), start=1):
        run = run + 1 if probability >= (ENDS_BELOW if run else STARTS_ABOVE) else 0
        if run >= MIN_FRAMES:
            end = count * MODEL_FRAME
    return None if end is None else _end_of_sound(samples[:end]) * 1000 / MODEL_RATE


def _end_of_sound(speech: Samples) -> int:
    power = (speech.reshape(-1, STEP) ** 2).mean(axis=1)
    sounding = power[-MAX_STEPS:] > power.max() / 10 ** (QUIET_BELOW_DB / 10)
    # When none of it is that loud, the last words are soft, and Silero knows best.
    return len(speech) - STEP * int(np.argmax(sounding[::-1]))
