"""The JSON that recognisers write. Each layout is an entry in LAYOUTS, and one reader follows them all."""

import json
import math
import re
from bisect import bisect_right
from dataclasses import dataclass, replace
from pathlib import Path
from statistics import median
from typing import Any

from voice_eval_pipeline.errors import InvalidInput
from voice_eval_pipeline.tables.grid import column_key
from voice_eval_pipeline.timed_transcripts.segments import CLOCK, Segment, clock_ms

# No word takes this many seconds or this few milliseconds, so it tells the two units apart.
_WORD_LENGTH_BETWEEN_UNITS = 30

# Whisper starts a new word at a mark, without the space that starts a real one: " 4", ",500" and ".50".
_REST_OF_A_WORD = re.compile(r"[-.,:/@_'’]\w\S*|%\S*")

_Item = dict[str, Any]


@dataclass(frozen=True, slots=True)
class Layout:
    """Where a tool puts its segments or words. Each field lists paths, of which the first found is read.

    A path is keys and list positions with dots between them. `*` stands for each object of a list, and
    the items below such an object also have its keys, and its `position`.
    """

    items: tuple[str, ...]
    text: tuple[str, ...] = ("text", "transcript")
    start: tuple[str, ...] = ("start", "start_time", "start_seconds", "start_time_seconds", "start_ms")
    end: tuple[str, ...] = ("end", "end_time", "end_seconds", "end_time_seconds", "end_ms")
    speaker: tuple[str, ...] = ("speaker", "speaker_id", "speaker_label")
    channel: tuple[str, ...] = ("channel", "channel_label")
    # What messages call an item.
    noun: str = "segment"
    # Times are in milliseconds. Otherwise they are in seconds, except under a key that ends in _ms.
    in_ms: bool = False
    # `items` is an object of parallel lists.
    parallel: bool = False
    # An item without an end lasts until the next one, or to the end of the recording.
    open_ends: bool = False
    # A word starts with a space, so an item without one is the rest of the word before it.
    splits_words: bool = False
    # A separate list that says who speaks from which time on.
    speaker_turns: str | None = None


_LISTS = ("segments", "utterances", "chunks", "entries", "results")
_SEGMENTS = ("", *(f"{top}{name}" for top in ("", "results.", "diarized_transcript.") for name in _LISTS))

# The first that fits is read, so a tool's segments come before its words.
LAYOUTS = {
    "AssemblyAI": Layout(("utterances", "sentences", "paragraphs"), text=("text",), in_ms=True),
    "Hugging Face": Layout(_SEGMENTS, start=("timestamp.0",), end=("timestamp.1",), open_ends=True),
    "Whisper, Deepgram's utterances, Sarvam with speakers": Layout((*_SEGMENTS, "diarized_transcript")),
    "Sarvam": Layout(("timestamps",), text=("words", "chunks"), parallel=True),
    "whisper.cpp": Layout(
        ("transcription",),
        start=("offsets.from", "timestamps.from"),
        end=("offsets.to", "timestamps.to"),
        in_ms=True,
        splits_words=True,
    ),
    "AWS Transcribe": Layout(("results.audio_segments",)),
    "AWS Transcribe's words": Layout(
        ("results.channel_labels.channels.*.items", "results.items"),
        text=("alternatives.0.content",),
        noun="word",
        speaker_turns="results.speaker_labels.segments",
    ),
    "Deepgram's words": Layout(
        ("results.channels.*.alternatives.0.words",),
        text=("punctuated_word", "word"),
        channel=("position",),
        noun="word",
    ),
    "AssemblyAI's words": Layout(("words",), text=("text",), noun="word", in_ms=True),
    "OpenAI's words": Layout(("words",), text=("word", "text"), noun="word"),
}


def read_json(path: Path, text: str) -> list[Segment]:
    """Read the segments or words of the first layout that fits, with their text as written."""
    try:
        document = json.loads(text, object_hook=lambda item: {column_key(k): v for k, v in item.items()})
    except (ValueError, RecursionError) as error:
        raise InvalidInput(path, f"line {getattr(error, 'lineno', 1)}: is not valid JSON") from None
    found = [
        (layout, items)
        for layout in LAYOUTS.values()
        for place in layout.items
        if (items := _items(path, document, place, layout)) is not None
    ]
    for layout, items in found:
        if _fits(layout, items):
            return _with_speakers(_segments(path, layout, items), layout, document)
    example = '[{"start": 1, "end": 2.5, "text": "…"}]'
    if any(items for _, items in found):
        raise InvalidInput(path, f"segment 1: needs start and end in seconds, and text, as in {example}")
    if not found:
        raise InvalidInput(path, f"has no list of segments, such as {example}; transcribe it with timestamps")
    return []


def _items(path: Path, document: object, place: str, layout: Layout) -> list[_Item] | None:
    """List the objects at a path, or return None if there is no list there."""
    above, star, below = place.partition(".*.")
    listed = _at(document, above)
    if layout.parallel and isinstance(listed, dict):
        columns = {key: values for key, values in listed.items() if isinstance(values, list) and values}
        if len(set(map(len, columns.values()))) > 1:
            raise InvalidInput(
                path, f"the lists under {place} differ in length; give each text its two times"
            )
        return [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]
    if not isinstance(listed, list):
        return None
    items = [item if isinstance(item, dict) else {} for item in listed]
    if not star:
        return items
    return [
        parent | {"position": position} | item
        for position, parent in enumerate(items)
        for item in _items(path, parent, below, layout) or []
    ]


def _fits(layout: Layout, items: list[_Item]) -> bool:
    timed = [item for item in items if _has(item, layout.start) and _has(item, layout.text)]
    if not timed or not layout.in_ms or "start" not in layout.start:
        return bool(timed)
    # AssemblyAI's milliseconds stand under the keys that other tools use for seconds.
    word_lengths = [
        (end - start) / max(1, len(str(_first(item, layout.text)).split()))
        for item in timed
        if (start := _number(item.get("start"))) is not None and (end := _number(item.get("end"))) is not None
    ]
    return bool(word_lengths) and median(word_lengths) > _WORD_LENGTH_BETWEEN_UNITS


def _segments(path: Path, layout: Layout, items: list[_Item]) -> list[Segment]:
    starts = [_time_ms(item, layout.start, layout.in_ms) for item in items]
    spaced = any(str(_first(item, layout.text)).startswith(" ") for item in items)
    segments: list[Segment] = []
    for number, (item, start, following) in enumerate(
        zip(items, starts, [*starts[1:], math.inf], strict=True), 1
    ):
        place = f"{layout.noun} {number}"
        text, end = _first(item, layout.text), _time_ms(item, layout.end, layout.in_ms)
        if layout.open_ends and not _has(item, layout.end):
            end = following
        if isinstance(text, str) and text.strip() and segments:
            last = segments[-1]
            is_punctuation = start is None and not any(map(str.isalnum, text))
            is_split = layout.splits_words and start == last.end_ms and " " not in text
            if is_punctuation or (spaced and (is_split or _REST_OF_A_WORD.fullmatch(text))):
                segments[-1] = replace(last, text=last.text + _encodable(text), end_ms=end or last.end_ms)
                continue
        if start is None or end is None or not isinstance(text, str):
            raise InvalidInput(path, f"{place}: needs start and end times, and text")
        speaker = _first(item, layout.speaker)
        channel = re.fullmatch(r"(?:ch_)?(\d{1,3})(?:\.0)?", str(_first(item, layout.channel)).strip())
        segments.append(
            Segment(
                place,
                start,
                end,
                _encodable(text),
                # whisper.cpp writes "?" where it cannot tell.
                None if speaker in (None, "?") else str(speaker),
                int(channel[1]) if channel else None,
            )
        )
    return segments


def _with_speakers(segments: list[Segment], layout: Layout, document: object) -> list[Segment]:
    listed = _at(document, layout.speaker_turns) if layout.speaker_turns else None
    turns = sorted(
        (start, str(_first(turn, layout.speaker)))
        for turn in (listed if isinstance(listed, list) else [])
        if (start := _time_ms(turn, layout.start, layout.in_ms)) is not None
    )
    return [
        replace(segment, speaker=segment.speaker or turns[begun - 1][1])
        if (begun := bisect_right(turns, segment.start_ms, key=lambda turn: turn[0]))
        else segment
        for segment in segments
    ]


def _at(value: Any, place: str) -> Any:
    for step in filter(None, place.split(".")):
        if isinstance(value, list) and step.isdecimal() and int(step) < len(value):
            value = value[int(step)]
        else:
            value = value.get(step) if isinstance(value, dict) else None
    return value


def _first(item: _Item, places: tuple[str, ...]) -> Any:
    return next((value for place in places if (value := _at(item, place)) is not None), None)


def _has(item: _Item, places: tuple[str, ...]) -> bool:
    return _first(item, places) is not None


def _time_ms(item: _Item, places: tuple[str, ...], in_ms: bool) -> float | None:
    for place in places:
        if clock := re.fullmatch(CLOCK, str(value := _at(item, place)).strip()):
            return clock_ms(*clock.groups())
        if (number := _number(value)) is not None:
            return number if in_ms or place.endswith("_ms") else number * 1000
    return None


def _number(value: object) -> float | None:
    """Read a number that could be a time, which some tools write as text."""
    typed = str(value).strip()
    return float(typed) if re.fullmatch(r"\d{1,12}(\.\d*)?(e-\d+|e\+?0?\d)?", typed) else None


def _encodable(text: str) -> str:
    """Replace half of a surrogate pair, which JSON allows and UTF-8 does not."""
    return text.encode(errors="replace").decode()
