"""How the speech on a tape sounds: its level, and where it drops out."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from voice_eval_pipeline.audio.decoding import Sound
from voice_eval_pipeline.audio.speech_spans import Span, power_of
from voice_eval_pipeline.audio.voice import Tape

# Levels are in dB below the speech's loud parts. A dropout is a gap this deep and at most this long.
GAP_DB, LONGEST_DROPOUT_MS = 27, 1000
# A stop consonant is such a gap too, but the sound fades into it. A dropout has speech right up to its edges:
# this loud in the last millisecond before it, in the first after it, and in 10 ms on each side.
BEFORE_DB, AFTER_DB, AROUND_DB = 16, 19, 14
# A low voice is nearly silent between its pulses, so a gap this short counts only if it is empty.
PULSE_MS, SHORTEST_DROPOUT_MS, EMPTY_DB = 16, 4, 50
# Where the audio ran out for this long, this much of what follows must be this like what came before.
PHRASE_GAP_MS, SPLICE_MS, SPLICE_LIKENESS = 100, 8, 0.6


@dataclass(frozen=True, slots=True)
class VoiceQuality:
    # In dBFS, of each span of speech by its start.
    levels: dict[float, float]
    dropouts: Sequence[Span]

    @classmethod
    def of(cls, tape: Tape, speech: Sequence[Span], underruns: Sequence[Span] = ()) -> Self:
        """`underruns` are the gaps in which the side is known to have had no audio to play."""
        levels = {span.start_ms: round(_dbfs(tape.cut(*span)), 1) for span in speech}
        passages: list[Span] = []
        for span in speech:
            joins = passages and span.start_ms - passages[-1].end_ms <= LONGEST_DROPOUT_MS
            passages.append(Span(passages.pop().start_ms if joins else span.start_ms, span.end_ms))
        dropouts = [
            Span(passage.start_ms + start, passage.start_ms + end)
            for passage in passages
            for start, end in find_dropouts(
                tape.cut(*passage), [Span(*(ms - passage.start_ms for ms in gap)) for gap in underruns]
            )
        ]
        return cls(levels, dropouts)

    def during(self, speech: Sequence[Span]) -> Self:
        """What concerns these of the spans."""
        inside = [gap for gap in self.dropouts if speech and speech[0][0] <= gap.start_ms <= speech[-1][1]]
        return type(self)({span.start_ms: self.levels[span.start_ms] for span in speech}, inside)

    def level_dbfs(self, speech: Sequence[Span]) -> float:
        """The level that half of this speech reaches, so that one loud word does not hide a faint reply."""
        levels, lengths = zip(
            *sorted((self.levels[span.start_ms], span.length_ms) for span in speech), strict=True
        )
        return float(levels[np.searchsorted(np.cumsum(lengths), sum(lengths) / 2, "right")])


def find_dropouts(speech: Sound, underruns: Sequence[Span] = ()) -> list[Span]:
    """Where the sound is cut off in mid-flow and then cut back in."""
    # The power in each half millisecond, and then in each 10 ms.
    size = speech.rate // 2000
    samples = speech.samples[: len(speech.samples) // (20 * size) * 20 * size]
    if not len(samples):
        return []
    power = ((samples - samples.mean()) ** 2).reshape(-1, size).mean(axis=1)
    # Measured about zero as well, since lost audio is filled with zeros whatever the voice's offset.
    power = np.minimum(power, (samples**2).reshape(-1, size).mean(axis=1))
    loud = np.quantile(power.reshape(-1, 20).mean(axis=1), 0.9)

    def is_above(start: int, stop: int, db: float) -> bool:
        return bool(power[start:stop].mean() > loud / power_of(db))

    def is_cut(start: int, stop: int) -> bool:
        return (
            is_above(start - 2, start, BEFORE_DB)
            and is_above(stop, stop + 2, AFTER_DB)
            and is_above(start - 20, start, AROUND_DB)
            and is_above(stop, stop + 20, AROUND_DB)
            and (stop - start >= 2 * PULSE_MS or not is_above(start + 2, stop - 2, EMPTY_DB))
        )

    def is_dropout(start: int, stop: int) -> bool:
        # A reply may be sent in phrases, but a word goes on where it stopped.
        for gap in underruns:
            if gap.length_ms >= PHRASE_GAP_MS and start / 2 - 1 <= gap.start_ms < stop / 2:
                return _resumes(speech, gap)
        return is_cut(start, stop)

    is_gap = power < loud / power_of(GAP_DB)
    gaps = np.flatnonzero(np.diff(is_gap, prepend=False, append=False)).reshape(-1, 2)
    lengths_ms = (gaps[:, 1] - gaps[:, 0]) / 2
    fits = (lengths_ms >= SHORTEST_DROPOUT_MS) & (lengths_ms <= LONGEST_DROPOUT_MS)
    return [
        Span(start / 2, stop / 2)
        for start, stop in gaps[fits & (gaps[:, 0] >= 20) & (gaps[:, 1] <= len(power) - 20)].tolist()
        if is_dropout(start, stop)
    ]


def _resumes(speech: Sound, gap: Span) -> bool:
    """Whether the sound after a gap repeats the last pitch pulses before it, as a vowel that was cut does."""
    per_ms = speech.rate // 1000
    start, stop, size = round(gap.start_ms * per_ms), round(gap.end_ms * per_ms), SPLICE_MS * per_ms
    before, after = (
        speech.samples[max(0, start - PULSE_MS * per_ms) : start],
        speech.samples[stop : stop + size],
    )
    if len(before) < size or len(after) < size:
        return False
    pulses = sliding_window_view(np.concatenate([before, after]), size)[: len(before) - 2 * per_ms]
    likeness = 2 * (pulses @ after) / ((pulses**2).sum(axis=1) + after @ after + 1e-9)
    return bool(likeness.max() > SPLICE_LIKENESS)


def _dbfs(sound: Sound) -> float:
    return float(10 * np.log10(max(sound.samples.var(), 1e-12)))
