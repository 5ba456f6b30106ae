"""SRT and WebVTT. Subtitles are made to be read, so they may show the same words in several cues."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import accumulate, pairwise
from pathlib import Path

from voice_eval_pipeline.errors import InvalidInput
from voice_eval_pipeline.timed_transcripts.segments import CLOCK, Cue, Line, Segment, clock_ms, plain

# A cue that starts this soon after another replaces it on the screen.
MAX_REDRAW_MS = 100
# A cue with less time than this for each word probably shows words that were said before it.
MIN_WORD_MS = 200

_TIMING = re.compile(rf"{CLOCK}\s*-->\s*{CLOCK}(?:\s.*)?")
_NOT_A_CUE = re.compile(r"(NOTE|STYLE|REGION|WEBVTT)\b")
_CUE_NUMBER = re.compile(r"[0-9]{1,6}")


def read_subtitles(path: Path, text: str) -> Iterator[Segment]:
    """Yield each cue with its text as written. One without times has no length, and a flaw that says so."""
    lines = [line.strip().lstrip("\ufeff") for line in text.split("\n")]
    # Also a timing whose arrow is mistyped, which would otherwise pass for words.
    timings = [n for n, line in enumerate(lines) if "-->" in line or re.match(rf"{CLOCK}\W+{CLOCK}$", line)]
    if not timings:
        raise InvalidInput(path, "has no line of times, such as 00:00:01,000 --> 00:00:02,500")
    is_webvtt = next(filter(None, lines)).startswith("WEBVTT")
    numbered = any(_CUE_NUMBER.fullmatch(line) for line in list(filter(None, lines[: timings[0]]))[-1:])
    headings = {timing: _heading(lines, timing, numbered) for timing in timings}
    numbers = {timing: int(lines[at]) for timing, at in headings.items() if _CUE_NUMBER.fullmatch(lines[at])}

    end_ms = 0.0
    # The first stretch is what stands above the first cue.
    for timing, following in pairwise([-1, *timings, len(lines)]):
        skipped = range(numbers.get(timing, 0) + 1, numbers.get(following, 0))
        body = range(timing + 1, headings.get(following, following))
        blocks = _blocks(lines, body, skipped, numbered=numbered, is_webvtt=is_webvtt)
        if timing >= 0:
            if not (times := _TIMING.fullmatch(lines[timing])):
                fix = "write its times as 00:00:01,000 --> 00:00:02,500"
                raise InvalidInput(path, f"line {timing + 1}: {fix}")
            start_ms, end_ms = clock_ms(*times.groups()[:4]), clock_ms(*times.groups()[4:])
            yield Segment(f"line {timing + 1}", start_ms, end_ms, "\n".join(blocks.pop(body.start)))
        for first, words in blocks.items():
            if words:
                yield Segment(f"line {first + 1}", end_ms, end_ms, "\n".join(words), flaw="has no times")


def _heading(lines: list[str], timing: int, numbered: bool) -> int:
    """Find the line on which a cue starts: that of its number or name if it has one, else its times."""

    def line(above: int) -> str:
        return lines[timing - above] if above <= timing else ""

    if line(1) and "-->" not in line(1) and (not line(2) or (numbered and line(1).isdecimal())):
        return timing - 1
    double_spaced = numbered and not line(1) and line(2).isdecimal() and not line(3)
    return timing - 2 if double_spaced else timing


def _blocks(
    lines: list[str], body: range, skipped: range, *, numbered: bool, is_webvtt: bool
) -> dict[int, list[str]]:
    """Split the lines under a cue's times into its own text and any cues that lack times, by first line.

    `skipped` holds the numbers that are missing between this cue's and the next one's.
    """
    blocks: dict[int, list[str]] = {body.start: []}
    block, has_text = blocks[body.start], False
    for index in body:
        line, after_blank = lines[index], index == 0 or not lines[index - 1]
        number = int(line) if _CUE_NUMBER.fullmatch(line) else None
        if is_webvtt and after_blank and _NOT_A_CUE.match(line):
            block = []
        elif number is not None and (
            (after_blank and has_text) or (number in skipped and (after_blank or has_text))
        ):
            block = blocks[index] = []
        # Where cues have numbers, a blank line without one is only a blank line in the text.
        elif line and after_blank and has_text and not numbered:
            block = blocks[index] = [line]
        elif line:
            block.append(line)
        has_text = has_text or bool(line)
    return blocks


def without_repeats(cues: list[Cue]) -> list[Cue]:
    """Keep each spoken word once, in the cue that first shows it. What was said twice stays twice."""
    timed = _unrolled(_unhighlighted([cue for cue in cues if not cue.segment.flaw]))
    untimed = [cue for cue in cues if cue.segment.flaw]
    return sorted([*untimed, *timed], key=lambda cue: cue.segment.start_ms)


def _unhighlighted(cues: list[Cue]) -> list[Cue]:
    """Join the cues that show one text while a highlight moves through it, and exact copies of a cue."""
    joined: list[Cue] = []
    reached: list[int] = []
    for cue in cues:
        # Where each tag closes, counted in letters so that spacing does not matter.
        pieces = re.split(r"(?=</)", cue.segment.text)[:-1]
        marks = list(accumulate(len("".join(plain(piece).split())) for piece in pieces))
        if joined and _same_words(last := joined[-1], cue):
            # Whisper shows the text unmarked in the pauses between its words.
            in_a_pause = bool(marks) != bool(reached) and _replaces(last, cue)
            if marks > reached > [] or in_a_pause or cue.segment.start_ms == last.segment.start_ms:
                joined[-1], reached = _extended(last, cue), marks or reached
                continue
        joined.append(cue)
        reached = marks
    return joined


@dataclass(frozen=True, slots=True)
class _Overlap:
    """The words at the start of a cue that the cue before it ended with."""

    words: int = 0
    # Whether a speaker who repeats themselves is an unlikely cause of it.
    telling: bool = False


def _unrolled(cues: list[Cue]) -> list[Cue]:
    """If the captions roll or grow, take off each cue what the one before it showed.

    People repeat themselves too, so this is decided for the file as a whole.
    """
    pairs = list(pairwise(cues))
    overlaps = [_overlap(last, cue) for last, cue in pairs]
    found = [overlap for overlap in overlaps if overlap.words]
    chances = sum(_replaces(last, cue) or len(cue.lines) > 1 for last, cue in pairs)
    growing = sum(
        0 < each.words < len(_words(cue.lines)) for each, cue in zip(overlaps, cues[1:], strict=True)
    )
    if len(found) < chances / 2 or not (growing > 1 or any(overlap.telling for overlap in found)):
        return cues
    unrolled = cues[:1]
    for cue, overlap in zip(cues[1:], overlaps, strict=True):
        if lines := list(_after(cue.lines, overlap.words)):
            unrolled.append(Cue(cue.segment, lines))
        elif overlap.words:
            unrolled[-1] = _extended(unrolled[-1], cue)
    return unrolled


def _overlap(last: Cue, cue: Cue) -> _Overlap:
    before, words = _words(last.lines), _words(cue.lines)
    speakers = {line.speaker for line in last.lines} - {None}
    if not words or (speakers and cue.lines[0].speaker not in {None, *speakers}):
        return _Overlap()
    # The numbers of words that make whole lines: at the end of the last cue, and at the start of this one.
    tails = set(accumulate(len(line.text.split()) for line in reversed(last.lines)))
    heads = set(accumulate(len(line.text.split()) for line in cue.lines[:-1]))
    counts = [n for n in range(min(len(before), len(words)), 0, -1) if before[-n:] == words[:n]]
    # Lines that scroll up stay on the screen through a pause.
    if scrolled := [count for count in counts if count in tails & heads]:
        return _Overlap(scrolled[0], telling=scrolled[0] > 1 or _replaces(last, cue))
    if counts and _replaces(last, cue) and (counts[0] > 1 or counts[0] in tails):
        hurried = cue.segment.end_ms - cue.segment.start_ms < MIN_WORD_MS * len(words)
        return _Overlap(counts[0], telling=hurried and counts[0] > 1)
    return _Overlap()


def _after(lines: list[Line], words: int) -> Iterator[Line]:
    """Drop the first words. A line that loses its start keeps its speaker, but marks no change of one."""
    for line in lines:
        own = line.text.split()
        if len(own) > words:
            new_speaker = line.new_speaker and not words
            yield Line(" ".join(own[words:]), line.speaker, new_speaker, line.flaw)
        words = max(0, words - len(own))


def _words(lines: list[Line]) -> list[str]:
    return [word.strip(".,?!।…").casefold() for line in lines for word in line.text.split()]


def _same_words(last: Cue, cue: Cue) -> bool:
    same = bool(cue.lines) and _words(last.lines) == _words(cue.lines)
    return same and cue.lines[0].speaker in (None, last.lines[0].speaker)


def _replaces(last: Cue, cue: Cue) -> bool:
    return cue.segment.start_ms - last.segment.end_ms <= MAX_REDRAW_MS


def _extended(last: Cue, cue: Cue) -> Cue:
    return Cue(replace(last.segment, end_ms=max(last.segment.end_ms, cue.segment.end_ms)), last.lines)
