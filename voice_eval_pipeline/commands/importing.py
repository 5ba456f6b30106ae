"""A case table from recorded calls and the timed transcripts beside them."""

import os
import re
import tempfile
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from voice_eval_pipeline.audio.decoding import END_TOLERANCE_MS, UnreadableAudio
from voice_eval_pipeline.audio.speech_spans import Span, speech_by_channel
from voice_eval_pipeline.errors import InvalidInput
from voice_eval_pipeline.reports.spreadsheets import Cell, write_csv
from voice_eval_pipeline.store.files import write_atomically
from voice_eval_pipeline.suite.case import MAX_TURNS_IN_A_CASE
from voice_eval_pipeline.timed_transcripts import SUFFIXES, Segment, read_segments, transcript_beside

# A transcript's times are rough, so a turn takes up to this much more, as far as the next words.
BEFORE_MS, AFTER_MS = 200, 500
# Subtitles break a sentence where the screen is full. Pieces this close are one turn, up to this length.
SHORTEST_PAUSE_MS, LONGEST_TURN_MS = 500, 30_000
# A segment is on the channel whose speech fits its times this well, and this much better than any other's.
LEAST_FIT, CLEAR_MARGIN = 0.1, 1.5


@dataclass(frozen=True, slots=True)
class Caller:
    """Whose words become cases."""

    channel: int | None = None
    speaker: str | None = None


@dataclass(frozen=True, slots=True)
class Imported:
    cases: int
    turns: int
    # Segments that were someone else's.
    others: int
    warnings: list[str]


def import_calls(
    recordings: Sequence[Path], out: Path, caller: Caller, language: str, *, conversations: bool, force: bool
) -> Imported:
    """Raises InvalidInput, and then writes nothing."""
    if out.suffix.lower() != ".csv" or out.is_dir():
        raise InvalidInput("--out", "must name a .csv file")
    if folder := next(filter(os.path.isdir, recordings), None):
        raise InvalidInput(str(folder), f"is a folder; name its recordings, as in {folder / '*'}")
    # `calls/*` names the transcripts too.
    calls = list(
        {path.resolve(): path for path in recordings if path.suffix.lower() not in SUFFIXES}.values()
    )
    rows: list[list[Cell]] = []
    warnings: list[str] = []
    problems, others = [], 0
    for recording, name in zip(calls, _names(calls), strict=True):
        try:
            turns, passed_over = _turns(recording, caller, warnings)
        except UnreadableAudio as error:
            problems.append(f"{recording}: {error}")
            continue
        except InvalidInput as error:
            problems += (f"{error.source}: {problem}" for problem in error.problems)
            continue
        others += passed_over
        if conversations and len(turns) > MAX_TURNS_IN_A_CASE:
            problems.append(f"{recording}: has over {MAX_TURNS_IN_A_CASE} turns; leave out --conversations")
        # A spreadsheet would take +919876543210.wav for a formula.
        audio = re.sub(r"^(?=[^\w.])", "./", Path(os.path.relpath(recording, out.parent)).as_posix())
        for number, turn in enumerate(turns, 1):
            case: list[Cell] = [name, number] if conversations else [f"{name}-{number:03}"]
            stretch = [caller.channel or 0, round(turn.start_ms), round(turn.end_ms)]
            rows.append([*case, audio, *stretch, language, turn.text])
    if problems or not rows:
        raise InvalidInput(
            "import",
            problems or [*warnings, "no turn was found; check the recordings, --channel and --speaker"],
        )
    header = ["id", "turn"] if conversations else ["id"]
    header += ["audio", "channel", "start_ms", "end_ms", "language", "reference"]
    _write(out, header, rows, force)
    return Imported(len({row[0] for row in rows}), len(rows), others, warnings)


def _names(calls: Sequence[Path]) -> Iterator[str]:
    """Each file's stem, with its folder's where stems repeat."""
    stems, used = Counter(call.stem for call in calls), Counter[str]()
    for call in calls:
        name = call.stem if stems[call.stem] == 1 else f"{call.absolute().parent.name}-{call.stem}"
        name = re.sub(r"^\W+", "", name[-180:]) or "call"
        used[name] += 1
        yield name if used[name] == 1 else f"{name} ({used[name]})"


def _write(out: Path, header: list[str], rows: list[list[Cell]], force: bool) -> None:
    """A table that is there may have been corrected by hand."""
    with tempfile.TemporaryDirectory() as folder:
        write_csv(draft := Path(folder) / out.name, header, rows)
        table = draft.read_bytes()
    if not force and out.exists() and out.read_bytes() not in (b"", table):
        raise InvalidInput(out, "holds another table; choose another --out, or replace it with --force")
    write_atomically(out, table)


def _turns(recording: Path, caller: Caller, warnings: list[str]) -> tuple[list[Segment], int]:
    """The caller's turns, and how many segments were someone else's."""
    speech, length_ms = speech_by_channel(recording)
    channel = caller.channel or 0
    if channel >= len(speech) or (caller.channel is None and len(speech) > 1):
        choices = " or ".join(map(str, range(len(speech))))
        raise InvalidInput(recording, f"--channel must say which of its channels is the caller's: {choices}")
    transcript = transcript_beside(recording)
    segments = read_segments(transcript)
    if late := [each for each in segments if each.start_ms >= length_ms + END_TOLERANCE_MS]:
        raise InvalidInput(
            transcript,
            f"{late[0].place}: starts after the recording's end at {length_ms / 1000:.1f} s; "
            "check that it is this call's, and name times that are in milliseconds start_ms and end_ms",
        )
    if len(speech) == 1 and caller.speaker is None:
        warnings.append(
            f"{recording.name} has one channel, so everyone on it is taken for the caller; see --speaker"
        )

    # All that is audible on the channel, and whether each is the caller's and usable.
    audible: list[tuple[Segment, bool]] = []
    others = 0
    for segment, heard_on in zip(segments, _channels(segments, speech), strict=True):
        named = caller.speaker is not None and caller.speaker.casefold() == (segment.speaker or "").casefold()
        is_other = heard_on not in (channel, None) or (caller.speaker is not None and not named)
        flaw = segment.flaw or (None if named or heard_on is not None else "is not clearly on one channel")
        if min(segment.end_ms, length_ms) <= segment.start_ms:
            flaw = "has no length in the recording"
        if flaw and not is_other:
            warnings.append(f"{transcript.name} {segment.place} is left out: it {flaw}")
        others += is_other
        if heard_on in (channel, None):
            audible.append((segment, not is_other and not flaw))
    turns = list(_padded(_joined(audible), length_ms))
    if not turns:
        warnings.append(f"{transcript.name} has nothing that the caller said on channel {channel}")
    return turns, others


def _channels(segments: list[Segment], speech: list[list[Span]]) -> list[int | None]:
    """Where each was said: as the transcript states, else by the sound, else where its speaker usually is."""
    if len(speech) == 1:
        return [0] * len(segments)
    # Numbers that count from 1, or that leave it open, only tell the speakers apart.
    from_zero = any(segment.channel == 0 for segment in segments)
    heard = [
        s.channel if from_zero and s.channel is not None else _heard_on(s, segments, speech) for s in segments
    ]
    usual: defaultdict[tuple[int | None, str | None], Counter[int]] = defaultdict(Counter)
    for segment, channel in zip(segments, heard, strict=True):
        if channel is not None and (segment.channel, segment.speaker) != (None, None):
            usual[segment.channel, segment.speaker][channel] += 1
    for index, segment in enumerate(segments):
        votes = usual[segment.channel, segment.speaker]
        sure = [channel for channel, count in votes.items() if count > 0.75 * votes.total()]
        if heard[index] is None and sure:
            heard[index] = sure[0]
    return heard


def _heard_on(segment: Segment, segments: list[Segment], speech: list[list[Span]]) -> int | None:
    fits = [_fit(segment, segments, spans) for spans in speech]
    second, best = sorted(fits)[-2:]
    return fits.index(best) if best >= max(LEAST_FIT, second * CLEAR_MARGIN) else None


def _fit(segment: Segment, segments: list[Segment], spans: list[Span]) -> float:
    """Shared time over joint time. An "हाँ" over the agent's long sentence thus fits the caller's side."""
    if not (touched := [span for span in spans if _shared_ms(span, segment)]):
        return 0
    length, reach = _shared_ms(segment, segment), Span(touched[0].start_ms, touched[-1].end_ms)
    shared = sum(_shared_ms(span, segment) for span in touched)
    # Speech that runs on into the segments before and after is theirs, and does not count against this one.
    neighbours = [s for s in segments if _shared_ms(s, reach) and _shared_ms(s, segment) < length / 4]
    theirs = sum(_shared_ms(span, neighbour) for span in touched for neighbour in neighbours)
    return shared / (length + max(0, sum(end - start for start, end in touched) - shared - theirs))


def _shared_ms(one: Span | Segment, other: Span | Segment) -> float:
    return max(0, min(one.end_ms, other.end_ms) - max(one.start_ms, other.start_ms))


def _joined(audible: list[tuple[Segment, bool]]) -> list[tuple[Segment, bool]]:
    joined: list[tuple[Segment, bool]] = []
    for segment, usable in audible:
        if usable and joined and joined[-1][1] and _continues(last := joined[-1][0], segment):
            end_ms = max(last.end_ms, segment.end_ms)
            joined[-1] = replace(last, end_ms=end_ms, text=f"{last.text} {segment.text}"), True
        else:
            joined.append((segment, usable))
    return joined


def _continues(last: Segment, segment: Segment) -> bool:
    close = segment.start_ms - last.end_ms < SHORTEST_PAUSE_MS
    return close and segment.speaker == last.speaker and segment.end_ms - last.start_ms <= LONGEST_TURN_MS


def _padded(audible: list[tuple[Segment, bool]], length_ms: float) -> Iterator[Segment]:
    for index, (segment, usable) in enumerate(audible):
        if usable:
            earliest = min(segment.start_ms, audible[index - 1][0].end_ms) if index else 0
            following = audible[index + 1][0].start_ms if index + 1 < len(audible) else length_ms
            end_ms = min(segment.end_ms + AFTER_MS, max(segment.end_ms, following), length_ms)
            yield replace(segment, start_ms=max(earliest, segment.start_ms - BEFORE_MS), end_ms=end_ms)
