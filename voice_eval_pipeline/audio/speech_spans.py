"""When something sounds on one side of a call, to a few milliseconds.

A sound is what stands out, in some band, from the steady noise around it and from the other side's echo.
That leaves out hiss, hum and padding. `voice.py` says which of the sounds are speech.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache
from itertools import chain
from pathlib import Path
from typing import NamedTuple, TypeAlias

import numpy as np
import soxr
from numpy.typing import NDArray

from voice_eval_pipeline.audio.decoding import Samples, Sound, UnreadableAudio
from voice_eval_pipeline.audio.reading import read_blocks

LINE_RATE = 8000
FRAME_MS, STEP_MS = 10, 2
STEPS = FRAME_MS // STEP_MS
# Rumble and mains hum lie below the first edge.
BAND_EDGES_HZ = (200, 600, 1200, 2200, 3600)
AUDIBLE_DBFS = -55
# No line's noise is this loud, so a held vowel or a tone at this level is never taken for it.
ALWAYS_SPEECH_DBFS = -26
ABOVE_NOISE_DB = 7
# Against the side's loud frames: where a word fades out, and what is only a breath or a distant voice.
FADED_DB, DISTANT_DB = 35, 22
# Sound is steady while each band, averaged over a block of frames, stays within this range.
BLOCK_FRAMES, STEADY_DB = 5, 6
# Speech can be steady for a moment, so a brief stretch is noise only when it is also faint.
STEADY_BLOCKS, BRIEF_BLOCKS, FAINT_DB = 10, 4, 20
# A gap inside a word or between two is shorter than the first, and a click than the second.
GAP_MS, CLICK_MS = 200, 70
LONGEST_ECHO_MS, LOUDEST_ECHO_DB = 800, -5
# An echo rings on in a room, fading by at least this much in each frame.
ECHO_TAIL_FRAMES, ECHO_FADE_DB = 12, 2

# Places of frames, in order.
Frames: TypeAlias = NDArray[np.intp]


class Span(NamedTuple):
    start_ms: float
    end_ms: float

    @property
    def length_ms(self) -> float:
        return self.end_ms - self.start_ms


@dataclass(frozen=True, slots=True)
class Levels:
    """A tape's power: of each band in each frame, and of the whole in each step."""

    bands: Samples
    steps: Samples

    @property
    def power(self) -> Samples:
        """Of each frame."""
        total: Samples = self.bands.sum(axis=1)
        return total


class LevelMeter:
    """Takes a tape in blocks of any size. `rate` is in whole kHz."""

    def __init__(self, rate: int) -> None:
        self._hop = rate * FRAME_MS // 1000
        self._bands = [np.empty((0, len(BAND_EDGES_HZ) - 1), np.float32)]
        self._steps = [np.empty(0, np.float32)]
        # Each frame's window reaches half a frame beyond it on both sides.
        self._waiting: Samples = np.zeros(self._hop // 2, np.float32)

    def add(self, block: Samples) -> None:
        hop, samples = self._hop, np.concatenate([self._waiting, block])
        count = max(0, len(samples) // hop - 1)
        self._waiting = samples[count * hop :]
        if count:
            window, edges = _analysis(hop)
            halves = samples[: (count + 1) * hop].reshape(-1, hop)
            # Most of an agent's tape is digital silence, which needs no analysis.
            has_sound = np.abs(halves).max(axis=1) > 0
            at = np.flatnonzero(has_sound[:-1] | has_sound[1:])
            frames = np.hstack([halves[at], halves[at + 1]])
            bands, steps = np.zeros((count, len(edges) - 1), np.float32), np.zeros((count, STEPS), np.float32)
            bands[at] = np.add.reduceat(np.abs(np.fft.rfft(frames * window)) ** 2, edges, axis=1)[:, :-1]
            steps[at] = frames[:, hop // 2 :][:, :hop].reshape(len(at), STEPS, hop // STEPS).var(axis=2)
            self._bands.append(bands)
            self._steps.append(steps.ravel())

    def levels(self, from_ms: int = 0) -> Levels:
        """`from_ms` is a whole number of frames."""
        self._bands, self._steps = [np.concatenate(self._bands)], [np.concatenate(self._steps)]
        return Levels(self._bands[0][from_ms // FRAME_MS :], self._steps[0][from_ms // STEP_MS :])


def measure_levels(sound: Sound) -> Levels:
    meter = LevelMeter(sound.rate)
    meter.add(sound.samples)
    return meter.levels()


def sounding_frames(
    side: Levels, echo_of: Levels | None = None, among: NDArray[np.bool_] | bool = True
) -> Frames:
    """The frames that stand out from the line's noise, and from the echo of the call's other side."""
    total = side.power
    audible = (total > power_of(AUDIBLE_DBFS)) & among
    if not audible.any():
        return np.empty(0, np.intp)
    masking = _noise(side.bands, loud_power(total[audible])) + power_of(AUDIBLE_DBFS - 20)
    certain = total > power_of(ALWAYS_SPEECH_DBFS)
    if echo_of:
        echo = _echo(side.bands, masking, echo_of.bands)
        masking += echo
        certain &= total > echo.sum(axis=1) * power_of(ABOVE_NOISE_DB)
    stands_out = (side.bands / masking).mean(axis=1) > power_of(ABOVE_NOISE_DB)
    return np.flatnonzero((stands_out | certain) & audible)


def runs_of(frames: Frames, gap_ms: float = GAP_MS, at_least_ms: float = CLICK_MS) -> list[Frames]:
    """Splits frames at each longer gap, and leaves out the runs that are too brief."""
    runs = np.split(frames, np.flatnonzero(np.diff(frames) > gap_ms // FRAME_MS) + 1)
    return [run for run in runs if len(run) * FRAME_MS >= at_least_ms]


def loud_power(power: Samples) -> float:
    """The power of the loud ones among these frames."""
    return _quantile(power, 0.95)


def find_speech(side: Levels, echo_of: Levels | None = None) -> list[Span]:
    """The sounds on a side that is known to hold speech and nothing else, such as a case's clip."""
    frames, total = sounding_frames(side, echo_of), side.power
    if not len(frames):
        return []
    loud = loud_power(total[total > power_of(AUDIBLE_DBFS)])
    return [
        exact_span(side.steps, run[0], run[-1])
        for run in runs_of(frames[total[frames] > loud / power_of(FADED_DB)])
        if total[run].max() > loud / power_of(DISTANT_DB)
    ]


def line_blocks(path: Path) -> Iterator[Samples]:
    """A recording at `LINE_RATE`, in blocks with a row for each channel. Raises UnreadableAudio."""
    blocks = read_blocks(path)
    if (first := next(blocks, None)) is None:
        raise UnreadableAudio("holds no audio; record or export it again")
    resampler = soxr.ResampleStream(first.rate, LINE_RATE, first.samples.shape[1])
    for block in chain([first], blocks):
        yield resampler.resample_chunk(block.samples).T
    yield resampler.resample_chunk(first.samples[:0], last=True).T


def speech_by_channel(path: Path) -> tuple[list[list[Span]], float]:
    """What `find_speech` finds on each channel of a recording, and the recording's length in milliseconds."""
    meters: list[LevelMeter] = []
    length = 0
    for block in line_blocks(path):
        meters = meters or [LevelMeter(LINE_RATE) for _ in block]
        length += block.shape[1]
        for meter, side in zip(meters, block, strict=True):
            meter.add(side)
    sides = [meter.levels() for meter in meters]
    speech = [find_speech(side, sides[1 - n] if len(sides) == 2 else None) for n, side in enumerate(sides)]
    return speech, length * 1000 / LINE_RATE


def power_of(db: float) -> float:
    return float(10 ** (db / 10))


def _quantile(values: Samples, share: float) -> float:
    return float(np.sort(values)[int(share * (len(values) - 1))])


@cache
def _analysis(hop: int) -> tuple[Samples, list[int]]:
    """A window two frames long, scaled so that its spectrum sums to the power; and each band's first bin."""
    window = np.hanning(2 * hop)
    window /= np.sqrt(hop * (window**2).sum())
    return window.astype(np.float32), [hertz * 2 * FRAME_MS // 1000 for hertz in BAND_EDGES_HZ]


def _noise(bands: Samples, loud: float) -> Samples:
    """For each frame, the louder of the steady sounds before and after it."""
    count = len(bands) // BLOCK_FRAMES
    blocks = bands[: count * BLOCK_FRAMES].reshape(count, BLOCK_FRAMES, bands.shape[1]).mean(axis=1)
    blocks += power_of(AUDIBLE_DBFS - 20)
    # One more row than there are blocks: silence, for frames with no steady sound on one side.
    levels = np.zeros((count + 1, bands.shape[1]), np.float32)
    for length, loudest in (
        (BRIEF_BLOCKS, loud / power_of(FAINT_DB)),
        (STEADY_BLOCKS, power_of(ALWAYS_SPEECH_DBFS)),
    ):
        if count >= length:
            stretches = np.stack([blocks[at : count - length + 1 + at] for at in range(length)])
            mean = stretches.mean(axis=0)
            steady = (stretches.max(axis=0) < stretches.min(axis=0) * power_of(STEADY_DB)).all(axis=1)
            starts = np.flatnonzero(steady & (mean.sum(axis=1) < loudest))
            levels[starts + length // 2] = mean[starts]
    known, places = levels[:, 0] > 0, np.arange(count + 1)
    before = np.maximum.accumulate(np.where(known, places, -1))
    after = np.minimum.accumulate(np.where(known, places, count)[::-1])[::-1]
    noise: Samples = np.maximum(levels[before], levels[after])
    return noise.repeat(BLOCK_FRAMES, axis=0)[: len(bands)]


def _echo(near: Samples, noise: Samples, far: Samples) -> Samples:
    """The most of each frame that the far side's voice could account for."""
    speaking = far.sum(axis=1) > max(power_of(AUDIBLE_DBFS), _quantile(far.sum(axis=1), 0.99) / power_of(20))
    delay = _echo_delay(near, far)
    frames = np.flatnonzero(speaking[: len(far) - delay])
    echo = np.zeros_like(near)
    if not len(frames):
        return echo
    # The median holds as long as this side is mostly quiet while the other speaks.
    returned = (near - noise)[frames + delay].clip(0)
    if np.median(returned.sum(axis=1) / far[frames].sum(axis=1)) > power_of(LOUDEST_ECHO_DB):
        return echo
    source = far * np.median(returned / (far[frames] + power_of(AUDIBLE_DBFS - 20)), axis=0)
    for late in range(max(-2, -delay), ECHO_TAIL_FRAMES):
        shift, fade = min(delay + late, len(far)), power_of(-ECHO_FADE_DB * max(0, late - 2))
        np.maximum(echo[shift:], source[: len(far) - shift] * fade, out=echo[shift:])
    return echo


def _echo_delay(near: Samples, far: Samples) -> int:
    """In frames: the lag at which the two sides' bands rise and fall together."""
    heard, said = (np.diff(np.log(side + power_of(AUDIBLE_DBFS - 20)), axis=0) for side in (near, far))
    lags = range(min(LONGEST_ECHO_MS // FRAME_MS, len(said)))
    return max(lags, key=lambda lag: np.einsum("fb,fb", heard[lag:], said[: len(said) - lag]), default=0)


def exact_span(steps: Samples, first: int, last: int) -> Span:
    """A window smears a sharp edge over its neighbours, so each edge is looked for again, step by step."""

    def sounding(from_frame: int) -> NDArray[np.intp]:
        start = max(0, from_frame * STEPS)
        power = steps[start : (from_frame + 3) * STEPS]
        return start + np.flatnonzero(power >= power.max() / power_of(13))

    return Span(float(sounding(first)[0] * STEP_MS), float((sounding(last - 2)[-1] + 1) * STEP_MS))
