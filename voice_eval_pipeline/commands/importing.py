"""A case table from recorded calls and the timed transcripts beside them."""

import json
import math
import os
import re
import tempfile
from bisect import bisect_left, bisect_right
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Literal

from voice_eval_pipeline.audio.decoding import END_TOLERANCE_MS, UnreadableAudio
from voice_eval_pipeline.audio.speech_spans import Span, speech_by_channel
from voice_eval_pipeline.commands.answer_drafts import Draft, draft_answers
from voice_eval_pipeline.errors import InvalidInput
from voice_eval_pipeline.languages import UNKNOWN, resolve_language
from voice_eval_pipeline.records.digests import last_digits_only
from voice_eval_pipeline.reports.spreadsheets import Cell, write_csv
from voice_eval_pipeline.store.files import write_atomically
from voice_eval_pipeline.suite.case import MAX_TURNS_IN_A_CASE
from voice_eval_pipeline.timed_transcripts import SUFFIXES, read_segments, transcript_beside
from voice_eval_pipeline.timed_transcripts.segments import Segment

# A transcript's times are rough, so a turn takes up to this much more, as far as the next words.
BEFORE_MS, AFTER_MS = 200, 500
# Subtitles break a sentence where the screen is full. Pieces this close are one turn, up to this length.
MIN_PAUSE_MS, MAX_TURN_MS = 500, 30_000
# A segment is on the channel whose speech fits its times this well, and this much better than any other's.
MIN_FIT, CLEAR_MARGIN = 0.1, 1.5
# A single word is on the channel that has this many times more speech during it than any other.
CLEAR_WORD_MARGIN = 3
# A drafted conversation may take this many more turns than the recorded one did.
SPARE_TURNS = 3

# What a call becomes: a case for each turn, one conversation of turns, or one of answers.
Form = Literal["cases", "conversations", "answers"]
Row = dict[str, Cell]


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
    recordings: Sequence[Path], out: Path, caller: Caller, language: str, form: Form, *, force: bool
) -> Imported:
    """Write the callers' turns as a case table. Raises InvalidInput, and then writes nothing.

    `language` is written into each row, and may be blank.
    """
    if out.suffix.lower() != ".csv" or out.is_dir():
        raise InvalidInput("--out", "must name a .csv file")
    if folder := next(filter(os.path.isdir, recordings), None):
        raise InvalidInput(str(folder), f"is a folder; name its recordings, as in {folder / '*'}")
    # `calls/*` names the transcripts too.
    calls = list(
        {path.resolve(): path for path in recordings if path.suffix.lower() not in SUFFIXES}.values()
    )
    rows: list[Row] = []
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
        others += len(passed_over)
        if form != "cases" and len(turns) > MAX_TURNS_IN_A_CASE:
            problems.append(f"{recording}: has over {MAX_TURNS_IN_A_CASE} turns; leave out --{form}")
        # A spreadsheet would take +919876543210.wav for a formula.
        audio = re.sub(r"^(?=[^\w.])", "./", Path(os.path.relpath(recording, out.parent)).as_posix())
        placed: list[tuple[Row, Segment]]
        if form == "answers":
            draft = draft_answers(turns, passed_over, resolve_language(language or UNKNOWN))
            warnings += (
                f"{recording.name} {turn.place} is left out: it {why}" for turn, why in draft.left_out
            )
            if not (placed := _drafted(name, draft)):
                warnings.append(f"{recording.name} is left out: no turn of the caller's answers the agent")
        elif form == "conversations":
            placed = [({"id": name, "turn": number}, turn) for number, turn in enumerate(turns, 1)]
        else:
            placed = [({"id": f"{name}-{number:03}"}, turn) for number, turn in enumerate(turns, 1)]
        for cells, turn in placed:
            cells |= {"audio": audio, "channel": caller.channel or 0}
            cells |= {"start_ms": round(turn.start_ms), "end_ms": round(turn.end_ms)}
            rows.append(cells | {"language": language, "reference": turn.text})
    if problems or not rows:
        raise InvalidInput(
            "import",
            problems or [*warnings, "no turn was found; check the recordings, --channel and --speaker"],
        )
    if form == "answers":
        warnings.append(
            "each `when` and `outcome` is a guess from one call; review them, and add the other ways in "
            "which your agent asks"
        )
    _write(out, list(rows[0]), [list(row.values()) for row in rows], force)
    return Imported(len({row["id"] for row in rows}), len(rows), others, warnings)


def _drafted(name: str, draft: Draft) -> list[tuple[Row, Segment]]:
    """Each turn of a draft after its own cells. The first also has those of the whole conversation."""
    if not draft.answers:
        return []
    blank: Row = {"id": name, "turn": "", "answer": "", "when": "", "max_turns": "", "outcome": ""}
    placed = [(blank | {"turn": number}, turn) for number, turn in enumerate(draft.opening, 1)]
    placed += (
        (blank | {"answer": f"answer-{number}", "when": answer.when}, answer.turn)
        for number, answer in enumerate(draft.answers, 1)
    )
    placed[0][0].update(
        max_turns=min(len(placed) + len(draft.left_out) + SPARE_TURNS, MAX_TURNS_IN_A_CASE),
        outcome=json.dumps({"says": [draft.closing]}, ensure_ascii=False),
    )
    return placed


def _names(calls: Sequence[Path]) -> Iterator[str]:
    """Each file's stem, with its folder's where stems repeat."""
    stems, used = Counter(call.stem for call in calls), Counter[str]()
    for call in calls:
        name = call.stem if stems[call.stem] == 1 else f"{call.absolute().parent.name}-{call.stem}"
        name = re.sub(r"^\W+", "", last_digits_only(name)[-180:]) or "call"
        used[name] += 1
        yield name if used[name] == 1 else f"{name} ({used[name]})"


def _write(out: Path, header: list[str], rows: list[list[Cell]], force: bool) -> None:
    """Write the table for its owner alone. A different one that is there may hold corrections, and stays."""
    with tempfile.TemporaryDirectory() as folder:
        write_csv(draft := Path(folder) / out.name, header, rows, private=True)
        table = draft.read_bytes()
    if not force and out.exists() and out.read_bytes() not in (b"", table):
        raise InvalidInput(out, "holds another table; choose another --out, or replace it with --force")
    write_atomically(out, table, private=True)


def _turns(recording: Path, caller: Caller, warnings: list[str]) -> tuple[list[Segment], list[Segment]]:
    """The caller's turns, and the segments that were someone else's."""
    speech, length_ms = speech_by_channel(recording)
    channel = caller.channel or 0
    if channel >= len(speech) or (caller.channel is None and len(speech) > 1):
        choices = " or ".join(map(str, range(len(speech))))
        raise InvalidInput(recording, f"--channel must say which of its channels is the caller's: {choices}")
    transcript = transcript_beside(recording)
    segments = [_closed(segment, speech) for segment in read_segments(transcript)]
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
    others: list[Segment] = []
    for segment, heard_on in _placed(segments, speech):
        named = caller.speaker is not None and _label_key(caller.speaker) == _label_key(segment.speaker or "")
        is_other = heard_on not in (channel, None) or (caller.speaker is not None and not named)
        flaw = segment.flaw or (None if named or heard_on is not None else "is not clearly on one channel")
        if min(segment.end_ms, length_ms) <= segment.start_ms:
            # A cue without times may be anyone's, so it is always reported.
            flaw = segment.flaw or "has no length in the recording"
            is_other = is_other and not segment.flaw
        if flaw and not is_other:
            warnings.append(f"{transcript.name} {segment.place} is left out: it {flaw}")
        if is_other:
            others.append(segment)
        if heard_on in (channel, None):
            audible.append((segment, not is_other and not flaw))
    turns = list(_padded(_joined(audible), length_ms))
    if not turns:
        warnings.append(f"{transcript.name} has nothing that the caller said on channel {channel}")
    return turns, others


def _label_key(speaker: str) -> str:
    """Fold a label, so that `speaker 0` and `SPEAKER_0` are equal."""
    return re.sub(r"[\s_+()-]", "", speaker).casefold()


def _closed(segment: Segment, speech: list[list[Span]]) -> Segment:
    """End a segment that has no end where the recording's speech does."""
    if math.isfinite(segment.end_ms):
        return segment
    return replace(segment, end_ms=max([segment.start_ms, *(spans[-1].end_ms for spans in speech if spans)]))


def _placed(segments: list[Segment], speech: list[list[Span]]) -> list[tuple[Segment, int | None]]:
    """Pair each segment with its channel. Single words are placed one by one, and then joined in phrases."""
    by_word = len(segments) > 3 and sum(" " not in each.text for each in segments) > 0.9 * len(segments)
    placed: list[tuple[Segment, int | None]] = []
    for segment, channel in zip(segments, _channels(segments, speech, by_word), strict=True):
        last, last_channel = placed[-1] if by_word and placed else (None, None)
        if last and channel == last_channel and segment.flaw == last.flaw and _continues(last, segment):
            placed[-1] = _merged(last, segment), channel
        else:
            placed.append((segment, channel))
    return placed


def _channels(segments: list[Segment], speech: list[list[Span]], by_word: bool) -> list[int | None]:
    """Find each one's channel: as the transcript states, else by the sound, else its speaker's usual one."""
    if len(speech) == 1:
        return [0] * len(segments)
    heard = (
        _words_heard_on(segments, speech) if by_word else [_heard_on(s, segments, speech) for s in segments]
    )
    stated = [segment.channel for segment in segments]
    # A recogniser that mixed the channels down puts both sides on its one channel.
    if len(set(stated)) == 1 and len(set(heard) - {None}) > 1:
        stated = [None] * len(segments)
    # Numbers that count from 1, or that leave it open, only tell the speakers apart.
    if 0 in stated and (len(set(stated)) > 1 or 1 not in heard):
        heard = [
            by_sound if number is None else number for number, by_sound in zip(stated, heard, strict=True)
        ]

    voices = [(number, segment.speaker) for number, segment in zip(stated, segments, strict=True)]
    usual: defaultdict[tuple[int | None, str | None], Counter[int]] = defaultdict(Counter)
    for voice, channel in zip(voices, heard, strict=True):
        if channel is not None and voice != (None, None):
            usual[voice][channel] += 1
    for index, voice in enumerate(voices):
        sure = [channel for channel, count in usual[voice].items() if count > 0.75 * usual[voice].total()]
        if heard[index] is None and sure:
            heard[index] = sure[0]
    return heard


def _words_heard_on(words: list[Segment], speech: list[list[Span]]) -> list[int | None]:
    """Find the one channel that has speech during each word, or else nearest to it."""
    heard: list[int | None] = []
    for word in words:
        # A word's times may miss its sound, and a soft word may not count as speech.
        for slack in (0, BEFORE_MS, MIN_PAUSE_MS):
            during = Span(word.start_ms - slack, word.end_ms + slack)
            amounts = [sum(_shared_ms(span, during) for span in _touched(spans, during)) for spans in speech]
            if any(amounts):
                break
        second, best = sorted(amounts)[-2:]
        heard.append(amounts.index(best) if best > second * CLEAR_WORD_MARGIN else None)
    return heard


def _touched(spans: list[Span], stretch: Span | Segment) -> list[Span]:
    first = bisect_right(spans, stretch.start_ms, key=lambda span: span.end_ms)
    return spans[first : bisect_left(spans, stretch.end_ms, key=lambda span: span.start_ms)]


def _heard_on(segment: Segment, segments: list[Segment], speech: list[list[Span]]) -> int | None:
    fits = [_fit(segment, segments, spans) for spans in speech]
    second, best = sorted(fits)[-2:]
    return fits.index(best) if best >= max(MIN_FIT, second * CLEAR_MARGIN) else None


def _fit(segment: Segment, segments: list[Segment], spans: list[Span]) -> float:
    """Shared time over joint time. An "हाँ" over the agent's long sentence thus fits the caller's side."""
    if segment.end_ms <= segment.start_ms or not (touched := _touched(spans, segment)):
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
            joined[-1] = _merged(last, segment), True
        else:
            joined.append((segment, usable))
    return joined


def _merged(last: Segment, segment: Segment) -> Segment:
    return replace(last, end_ms=max(last.end_ms, segment.end_ms), text=f"{last.text} {segment.text}")


def _continues(last: Segment, segment: Segment) -> bool:
    close = segment.start_ms - last.end_ms < MIN_PAUSE_MS
    return close and segment.speaker == last.speaker and segment.end_ms - last.start_ms <= MAX_TURN_MS


def _padded(audible: list[tuple[Segment, bool]], length_ms: float) -> Iterator[Segment]:
    for index, (segment, usable) in enumerate(audible):
        if usable:
            earliest = min(segment.start_ms, audible[index - 1][0].end_ms) if index else 0
            following = audible[index + 1][0].start_ms if index + 1 < len(audible) else length_ms
            end_ms = min(segment.end_ms + AFTER_MS, max(segment.end_ms, following), length_ms)
            yield replace(segment, start_ms=max(earliest, segment.start_ms - BEFORE_MS), end_ms=end_ms)
