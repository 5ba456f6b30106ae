"""Whether a sound is a voice, by Silero VAD.

The model beside this file is the one from the makers' `silero-vad` 6.3, unchanged and with its
licence. It is shipped here because that package depends on torch.
"""

import os
from functools import cache
from importlib.resources import files
from math import ceil
from typing import Any

import numpy as np
import soxr
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from voice_eval_pipeline.audio.decoding import Samples, Sound

MODEL_VERSION = "silero-6.3"
MODEL_RATE, MODEL_FRAME, CONTEXT = 16000, 512, 64
MODEL_FRAME_MS = MODEL_FRAME * 1000 // MODEL_RATE
# The model drifts over a long sound, so it starts afresh in each window of this many frames. It first hears
# some frames before the window, since it takes any sudden start for a syllable.
WINDOW_FRAMES, RUN_UP_FRAMES = 40, 8
# Each window is brought to this level, so that a soft voice is judged like a loud one.
WINDOW_RMS = 0.1
# A stretch may be a voice while its probability is above this, with dips of at most so many frames.
MAYBE_ABOVE, MAX_DIP_FRAMES = 0.4, 4
# It is one if this many of its frames are above this.
SURE_FRAMES, SURE_ABOVE = 6, 0.9
# Or if its best frames are, and this many are above this.
SUSTAINED_FRAMES, SUSTAINED_ABOVE = 10, 0.7
# If not, its best frames decide, averaged with the best when it is repeated. A short sound that stands alone
# is likelier to be a word than a moment of a longer one is.
PEAK_FRAMES, WORD_ABOVE, LONE_WORD_ABOVE = 3, 0.88, 0.73
# A window that is too short says nothing at double speed.
MIN_FRAMES_TO_SPEED_UP = 28


@cache
def load_model() -> Any:
    """Takes a quarter of a second the first time, so call it before a clock starts."""
    # Read by onnxruntime when it is imported.
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"
    import onnxruntime

    onnxruntime.disable_telemetry_events()
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = options.inter_op_num_threads = 1
    model = files(__package__).joinpath("silero_vad_16k_sequence.onnx").read_bytes()
    return onnxruntime.InferenceSession(model, options, providers=["CPUExecutionProvider"])


def model_probabilities(samples: Samples) -> Samples:
    """The model's own probability of speech in each whole frame of samples at `MODEL_RATE`."""
    if len(samples) < MODEL_FRAME:
        return np.empty(0, np.float32)
    padded = np.concatenate([np.zeros(CONTEXT, np.float32), samples])
    frames = sliding_window_view(padded, CONTEXT + MODEL_FRAME)[::MODEL_FRAME].copy()
    state = np.zeros((1, 1, 128), np.float32)
    found: Samples = load_model().run(["speech_probs"], {"input": frames, "h": state, "c": state})[0]
    return found


def voiced_frames(sound: Sound, *, lone: bool = False) -> NDArray[np.bool_]:
    """Whether there is a voice in each `MODEL_FRAME_MS` of a sound, which is `lone` if short and isolated."""
    frames = _frames(sound)
    windows = np.array_split(np.arange(len(frames)), ceil(len(frames) / WINDOW_FRAMES))
    heard = (
        _at_any_speed(_leveled(frames[max(0, at[0] - RUN_UP_FRAMES) : at[-1] + 1]))[-len(at) :]
        for at in windows
    )
    likely = np.concatenate(list(heard))
    voiced, maybe = np.zeros(len(frames), bool), np.flatnonzero(likely > MAYBE_ABOVE)
    needed = LONE_WORD_ABOVE if lone else WORD_ABOVE
    for stretch in filter(len, np.split(maybe, np.flatnonzero(np.diff(maybe) > MAX_DIP_FRAMES + 1) + 1)):
        around = slice(None) if lone else slice(max(0, stretch[0] - 1), stretch[-1] + 2)
        # What the repetition must reach for the average to be enough.
        short_of = 2 * needed - _peak(likely[around])
        voiced[stretch[0] : stretch[-1] + 1] = _is_plainly_voice(likely[stretch]) or (
            short_of < 1 and _peak_when_repeated(frames[around][:WINDOW_FRAMES]) > short_of
        )
    return voiced


def is_surely_voice(sound: Sound) -> bool:
    """A quick test of a third of a second. False only means that it takes `voiced_frames` to tell."""
    return bool((model_probabilities(_leveled(_frames(sound))) > SURE_ABOVE).sum() >= SURE_FRAMES - 1)


def _is_plainly_voice(likely: Samples) -> bool:
    is_sustained = (likely > SUSTAINED_ABOVE).sum() >= SUSTAINED_FRAMES and _peak(likely) > SURE_ABOVE
    return bool(is_sustained or (likely > SURE_ABOVE).sum() >= SURE_FRAMES)


def _frames(sound: Sound) -> Samples:
    samples = soxr.resample(sound.samples, sound.rate, MODEL_RATE, "LQ")
    return np.pad(samples, (0, -len(samples) % MODEL_FRAME)).reshape(-1, MODEL_FRAME)


def _leveled(frames: Samples) -> Samples:
    samples: Samples = frames.ravel() - frames.mean()
    return samples * np.float32(WINDOW_RMS / max(samples.std(), 1e-6))


def _at_any_speed(samples: Samples) -> Samples:
    """Speech played at half its sample rate is still a voice, but the model knows it only when sped up."""
    likely = model_probabilities(samples)
    if (
        len(likely) >= MIN_FRAMES_TO_SPEED_UP
        and likely.max() > MAYBE_ABOVE / 2
        and np.median(likely) < LONE_WORD_ABOVE
    ):
        faster = model_probabilities(soxr.resample(samples, 2, 1, "LQ"))
        if np.median(faster) > SURE_ABOVE:
            return np.interp(np.arange(len(likely)), 2 * np.arange(len(faster)), faster).astype(np.float32)
    return likely


def _peak_when_repeated(frames: Samples) -> float:
    """The model takes the start of a tone or a chord for a syllable, but not once it has heard that sound."""
    once = np.pad(_leveled(frames), 2 * MODEL_FRAME)
    likely = model_probabilities(np.tile(once, 3))
    return _peak(likely[len(likely) // 3 :])


def _peak(likely: Samples) -> float:
    return float(np.sort(likely)[-PEAK_FRAMES:].mean())
