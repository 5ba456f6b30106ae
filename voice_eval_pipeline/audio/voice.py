"""When a voice is heard on one side of a call.

The sounds that stand out on a tape (`speech_spans.py`) are shown to a neural model (`voice_model`), which
tells a voice from typing, ringing, music and bytes in the wrong codec. The model's edges are up to 50 ms off,
so a span keeps the edges of its sound unless some other sound runs into it.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from statistics import median_low
from typing import Self

import numpy as np
from numpy.typing import NDArray

from voice_eval_pipeline.audio.decoding import Samples, Sound
from voice_eval_pipeline.audio.speech_spans import (
    DISTANT_DB,
    FADED_DB,
    FRAME_MS,
    GAP_MS,
    LINE_RATE,
    Frames,
    LevelMeter,
    Levels,
    Span,
    exact_span,
    line_blocks,
    loud_power,
    power_of,
    runs_of,
    sounding_frames,
)
from voice_eval_pipeline.audio.voice_model import MODEL_FRAME_MS, is_surely_voice, voiced_frames

# The model is also shown this much on both sides of a sound.
MARGIN_MS = 2 * MODEL_FRAME_MS
# A sound is isolated if this much on each side of it is this far below it. A note of music is not.
AROUND_MS, ISOLATED_DB = 320, 8
LONE_WORD_MS = 800
# Inside one sound, a voice that is missing for longer than this has stopped.
LONGEST_DOUBT_MS = 500
MIN_VOICE_MS, MIN_STUTTER_MS = 40, 700
# How far a word's soft start and end may reach beyond what the model is sure of.
LONGEST_ONSET_MS, LONGEST_TAIL_MS, ONSET_GAP_MS = 250, 300, 30
# A faint voice is the side's own only if it is this far above the noise, and lasts this long.
# After louder speech, it must last longer.
CLEAR_DB, CLEAR_MS, CLEAR_REST_MS = 12, 400, 1200
# Background talk is measured for this long before each reply, and may later peak this much higher.
CHATTER_SAMPLE_MS, CHATTER_PEAK_DB = 2000, 12
# A voice that comes this near the side's loud frames is never background talk.
STRONG_DB = 11
# During a call, background talk is told by level alone: in each frame, and in a whole span.
NEAR_FRAME_DB, NEAR_SPAN_DB = 15, 19
# During a call: how much of the past tells a sound from the line's noise, and how much of a long sound's
# start and end is shown to the model.
RECENT_MS, PROBE_MS = 3000, 320


@dataclass(frozen=True, slots=True)
class Tape:
    """One side of a call."""

    samples: NDArray[np.int16]
    rate: int
    levels: Levels

    @classmethod
    def of(cls, samples: NDArray[np.int16], rate: int) -> Self:
        meter = LevelMeter(rate)
        for at in range(0, len(samples), 10 * rate):
            meter.add(_as_float(samples[at : at + 10 * rate]))
        return cls(samples, rate, meter.levels())

    @property
    def length_ms(self) -> float:
        return len(self.samples) * 1000 / self.rate

    def cut(self, from_ms: float, until_ms: float) -> Sound:
        start, stop = (max(0, round(ms * self.rate / 1000)) for ms in (from_ms, until_ms))
        return Sound(_as_float(self.samples[start:stop]), self.rate)


def read_tapes(path: Path) -> list[Tape]:
    """Each channel of a recording. Raises UnreadableAudio."""
    blocks = [(block * 32768).round().clip(-32768, 32767).astype(np.int16) for block in line_blocks(path)]
    return [Tape.of(side, LINE_RATE) for side in np.concatenate(blocks, axis=1)]


def find_voice(tape: Tape, echo_of: Tape | None = None, replies: Sequence[Span] = ()) -> list[Span]:
    """The speech on a tape, without the echo of the other side, and without voices far below its own.

    `replies` are the parts of the call in which this side owes an answer. Where one ends in a faint, clear
    voice, that voice is the answer, unless such talk also went on while the other side spoke.
    """
    power, echo = tape.levels.power, echo_of.levels if echo_of else None
    sounding = sounding_frames(tape.levels, echo)
    if not len(voiced := _all_voiced(tape, sounding)):
        return []
    loud = np.full_like(power, usual := loud_power(power[voiced]))
    strong = voiced[power[voiced] > usual / power_of(STRONG_DB)]
    chatter = _chatter(power, voiced, strong, replies)
    # These are heard again by themselves, since beside loud speech a faint vowel passes for the line's noise.
    parts, among = [_after_strong_speech(reply, strong) for reply in replies], np.zeros(len(power), bool)
    for part, _ in parts:
        among[part] = True
    faint = sounding_frames(tape.levels, echo, among)
    for part, min_ms in parts:
        sounds = _within(faint, part)
        own = _all_voiced(tape, sounds) if len(sounds) * FRAME_MS >= min_ms else sounds[:0]
        if len(own) * FRAME_MS < min_ms or loud_power(power[own]) <= chatter:
            continue
        if np.median(power[own]) > np.quantile(power[part], 0.1) * power_of(CLEAR_DB):
            sounding, voiced = np.union1d(sounding, sounds), np.union1d(voiced, own)
            loud[part] = loud_power(power[own])
    faintest = np.maximum(loud[voiced] / power_of(DISTANT_DB), min(chatter, usual / power_of(STRONG_DB)))
    near = voiced[power[voiced] > faintest]
    runs = runs_of(sounding[power[sounding] > loud[sounding] / power_of(FADED_DB)])
    return [span for run in runs for span in _spans(tape.levels, run, near)]


class VoiceTracker:
    """Follows the agent's voice during a call, just well enough for the caller to decide when to speak.

    Many calls share one loop, so each sound is judged once, and a long one by its two ends where those are
    clear. The call's figures come from `find_voice` afterwards.
    """

    def __init__(self, rate: int) -> None:
        self._rate, self._meter, self._metered = rate, LevelMeter(rate), 0
        # Each span of speech, with the power of its loud frames.
        self._found: list[tuple[Span, float]] = []
        # What lies before this has been judged for good.
        self._settled_ms = 0

    @property
    def speech(self) -> list[Span]:
        """So far. Voices far below the loudest are left out."""
        faintest = max((loud for _, loud in self._found), default=0) / power_of(NEAR_SPAN_DB)
        return [span for span, loud in self._found if loud > faintest]

    def hear(self, samples: NDArray[np.int16]) -> None:
        """Takes the whole tape up to now, and judges what is new on it."""
        self._meter.add(_as_float(samples[self._metered :]))
        self._metered, now_ms = len(samples), len(samples) * 1000 // self._rate
        from_ms = max(0, min(now_ms - RECENT_MS, self._settled_ms - AROUND_MS)) // FRAME_MS * FRAME_MS
        tape = Tape(samples[from_ms * self._rate // 1000 :], self._rate, self._meter.levels(from_ms))
        sounding, power = sounding_frames(tape.levels), tape.levels.power
        settled = (self._settled_ms - from_ms) // FRAME_MS
        self._found = [(span, loud) for span, loud in self._found if span.end_ms <= self._settled_ms]
        self._settled_ms = max(self._settled_ms, now_ms - PROBE_MS)
        for run in runs_of(sounding):
            if not len(new := run[run >= settled]):
                continue
            start_ms, end_ms = (int(from_ms + frame * FRAME_MS) for frame in (new[0], new[-1] + 1))
            goes_on = bool(self._found) and start_ms - self._found[-1][0].end_ms <= GAP_MS
            if len(voiced := new if _is_all_voice(tape, new, goes_on) else _voiced(tape, new)):
                loud = loud_power(power[voiced])
                own = max(loud, self._found[-1][1]) if goes_on else loud
                audible = new[power[new] > own / power_of(FADED_DB)]
                near = voiced[power[voiced] > own / power_of(NEAR_FRAME_DB)]
                for start, end in _spans(tape.levels, audible, near) if len(near) else ():
                    self._found.append((Span(from_ms + start, min(from_ms + end, end_ms)), own))
            # A sound that has only just begun is judged again when there is more of it.
            is_young = now_ms - end_ms <= GAP_MS and end_ms - start_ms < 2 * PROBE_MS
            self._settled_ms = start_ms if is_young else max(self._settled_ms, end_ms)


def _is_all_voice(tape: Tape, run: Frames, goes_on: bool) -> bool:
    """Whether a sound ends as a voice and starts as one, or `goes_on` from one."""
    start_ms, end_ms = run[0] * FRAME_MS, (run[-1] + 1) * FRAME_MS
    if end_ms - start_ms < (PROBE_MS if goes_on else 2 * PROBE_MS):
        return goes_on
    probes = [end_ms - PROBE_MS] if goes_on else [end_ms - PROBE_MS, start_ms]
    return all(is_surely_voice(tape.cut(at, at + PROBE_MS)) for at in probes)


def _chatter(power: Samples, voiced: Frames, strong: Frames, replies: Sequence[Span]) -> float:
    """The power that background talk may reach, or 0. It shows in most turns while the other side speaks."""
    levels = []
    for reply in replies:
        asked = Span(reply.start_ms - CHATTER_SAMPLE_MS, reply.start_ms)
        part, _ = _after_strong_speech(asked, strong)
        if (part.stop - part.start) * FRAME_MS >= CHATTER_SAMPLE_MS / 2:
            heard = power[_within(voiced, part)]
            levels.append(loud_power(heard) if len(heard) * FRAME_MS >= CLEAR_MS / 2 else 0)
    return median_low(levels or [0]) * power_of(CHATTER_PEAK_DB)


def _after_strong_speech(span: Span, strong: Frames) -> tuple[slice, int]:
    """The frames of a span after its speech at the usual level, and how long a voice there must last."""
    start, stop = (max(0, int(ms // FRAME_MS)) for ms in span)
    said = _within(strong, slice(start, stop))
    if len(said) * FRAME_MS < MIN_VOICE_MS:
        return slice(start, stop), CLEAR_MS
    return slice(said[-1] + LONGEST_TAIL_MS // FRAME_MS, stop), CLEAR_REST_MS


def _within(frames: Frames, part: slice) -> Frames:
    return frames[np.searchsorted(frames, part.start) : np.searchsorted(frames, part.stop)]


def _all_voiced(tape: Tape, sounding: Frames) -> Frames:
    return np.concatenate([sounding[:0], *(_voiced(tape, run) for run in runs_of(sounding))])


def _voiced(tape: Tape, run: Frames) -> Frames:
    """The frames of one sound in which the model hears a voice."""
    around, after = AROUND_MS // FRAME_MS, run[-1] + 1
    beside = (tape.levels.bands[max(0, run[0] - around) : run[0]], tape.levels.bands[after : after + around])
    quiet = tape.levels.bands[run].sum(axis=1).mean() / power_of(ISOLATED_DB)
    quiet_before, quiet_after = (not len(side) or np.median(side.sum(axis=1)) < quiet for side in beside)
    start_ms = max(0, run[0] * FRAME_MS - (MARGIN_MS if quiet_before else AROUND_MS))
    lone = quiet_before and quiet_after and (after - run[0]) * FRAME_MS <= LONE_WORD_MS
    voiced = voiced_frames(tape.cut(start_ms, after * FRAME_MS + MARGIN_MS), lone=bool(lone))
    found = np.extract(voiced[(run * FRAME_MS - start_ms) // MODEL_FRAME_MS], run)
    return np.union1d(found, _voiced_without_gaps(tape, run)) if len(found) < 0.9 * len(run) else found


def _voiced_without_gaps(tape: Tape, run: Frames) -> Frames:
    """The model loses a stuttering voice, so it is shown the sound again with the empty gaps closed."""
    sound = tape.cut(run[0] * FRAME_MS, (run[-1] + 1) * FRAME_MS)
    pieces = sound.samples.reshape(-1, tape.rate // 1000)
    kept_ms = np.flatnonzero(pieces.any(axis=1))
    if not MIN_STUTTER_MS <= len(kept_ms) <= 0.85 * len(pieces):
        return run[:0]
    voiced = voiced_frames(Sound(pieces[kept_ms].ravel(), tape.rate)).repeat(MODEL_FRAME_MS)[: len(kept_ms)]
    return np.intersect1d(run, run[0] + kept_ms[voiced] // FRAME_MS)


def _spans(levels: Levels, run: Frames, near: Frames) -> list[Span]:
    """The speech in one sound, given the frames in which the side's own voice is certain."""
    spans = []
    for voice in runs_of(_within(near, slice(run[0], run[-1] + 1)), LONGEST_DOUBT_MS, MIN_VOICE_MS):
        first = runs_of(run[run <= voice[0]], ONSET_GAP_MS, 0)[-1][0]
        if (voice[0] - first) * FRAME_MS > (LONGEST_ONSET_MS if first == run[0] else MARGIN_MS):
            first = voice[0]
        last = run[-1] if (run[-1] - voice[-1]) * FRAME_MS <= LONGEST_TAIL_MS else voice[-1]
        spans.append(exact_span(levels.steps, first, last))
    return spans


def _as_float(samples: NDArray[np.int16]) -> Samples:
    return samples.astype(np.float32) / np.float32(32768)
