"""A recording's transcript with its times: SRT, WebVTT, or the JSON segments that recognisers write."""

import glob
import html
import json
import math
import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from voice_eval_pipeline.errors import InvalidInput
from voice_eval_pipeline.tables.grid import column_key
from voice_eval_pipeline.text_files import read_text

SUFFIXES = (".srt", ".vtt", ".json")
MAX_BYTES = 200_000_000

_TIME = r"(?:(\d{1,3}):)?([0-5]?\d):([0-5]?\d)(?:[.,](\d{1,6}))?"
_TIMING = re.compile(rf"{_TIME}\s*-->\s*{_TIME}(?:\s.*)?")
_VOICE = re.compile(r"<v(?:\.[^\s>]*)?\s+([^>]*)>")
_MARKUP = re.compile(
    r"</?(?:[bciuv]|font|lang|ruby|rt)\b[^>]*>|<[\d:.]+>|\{\\[^}]*\}|[\ufeff♪♫]", re.IGNORECASE
)
# "Agent:", "Speaker 1:" or "[SPEAKER_00]:".
_LABEL = re.compile(
    r"^[-\s]*\[?([^\W\d][^\s:\[\]]{0,30}(?: [^\s:\[\]]{1,30}){0,2})\]?:(?!\d)\s*", re.MULTILINE
)
_DASH = re.compile(r"^\s*(?:[-–](?!\d)|>>)\s*", re.MULTILINE)
_NOT_MADE_OUT = re.compile(r"[\[(<]\s*(inaudible|unintelligible|unclear|crosstalk|unk)\b", re.IGNORECASE)
_SOUND = re.compile(r"\[[^\]]*\]|^\s*\([^)]*\)\s*$")

# The keys of Whisper, Deepgram, Sarvam and Hugging Face's pipelines.
_LISTS = ("segments", "utterances", "chunks", "entries", "diarized_transcript", "results")
_TIME_KEYS = {"": 1000, "_time": 1000, "_seconds": 1000, "_time_seconds": 1000, "_ms": 1}


@dataclass(frozen=True, slots=True)
class Segment:
    # For messages, as in "line 12".
    place: str
    start_ms: float
    end_ms: float
    text: str
    speaker: str | None = None
    # As the transcript numbers them, which may be from 1.
    channel: int | None = None
    # Why its text is not all that one person said, if it is not.
    flaw: str | None = None


def transcript_beside(recording: Path) -> Path:
    """For call.wav: call.srt, call.wav.srt or call.hi.srt, or the same with another suffix."""
    stem = glob.escape(recording.stem)
    beside = [path for path in sorted(recording.parent.glob(f"{stem}.*")) if path.suffix.lower() in SUFFIXES]
    exact = [path for path in beside if path.stem in (recording.stem, recording.name)]
    tagged = [
        path for path in beside if re.fullmatch(r"\.[a-z]{2,3}(-\w+)?", path.stem[len(recording.stem) :])
    ]
    if not (found := exact or tagged):
        raise InvalidInput(recording, f"has no transcript; put {recording.stem}.srt, .vtt or .json beside it")
    if len({path.stem for path in found}) > 1 and not exact:
        raise InvalidInput(
            recording, f"has several transcripts; rename the right one {recording.stem}{found[0].suffix}"
        )
    return min(found, key=lambda path: SUFFIXES.index(path.suffix.lower()))


def read_segments(path: Path) -> list[Segment]:
    """Those that hold words, in order of time. Raises InvalidInput, whose message never quotes them."""
    text = re.sub(r"\r\n?", "\n", read_text(path, MAX_BYTES))
    segments = list(_from_json(path, text) if path.suffix.lower() == ".json" else _from_subtitles(path, text))
    if backwards := [
        f"{each.place}: ends before it starts" for each in segments if each.end_ms < each.start_ms
    ]:
        raise InvalidInput(path, backwards)
    # One colon is punctuation. Labels are what most segments start with.
    labelled = sum(bool(_LABEL.match(_MARKUP.sub("", each.text))) for each in segments) > max(
        1, len(segments) / 2
    )
    spoken = (_as_spoken(segment, labelled) for segment in segments)
    return sorted((each for each in spoken if each.text or each.flaw), key=lambda each: each.start_ms)


def _as_spoken(segment: Segment, labelled: bool) -> Segment:
    text, speakers = html.unescape(_MARKUP.sub("", segment.text)), _VOICE.findall(segment.text)
    if labelled:
        text, speakers = _LABEL.sub("", text), speakers or _LABEL.findall(text)
    text, dashes = _DASH.subn("", text)
    flaw = "holds words that were not made out" if _NOT_MADE_OUT.search(text) else None
    if len(set(speakers)) > 1 or dashes > 1:
        flaw = "holds two speakers"
    speaker = segment.speaker or (speakers[0].strip() if speakers else None)
    return replace(segment, text=" ".join(_SOUND.sub(" ", text).split()), speaker=speaker, flaw=flaw)


def _from_subtitles(path: Path, text: str) -> Iterator[Segment]:
    lines = [line.strip().lstrip("\ufeff") for line in text.split("\n")]
    # Also a timing whose arrow is mistyped, which would otherwise pass for words.
    starts = [n for n, line in enumerate(lines) if "-->" in line or re.match(rf"{_TIME}\W+{_TIME}$", line)]
    if not starts:
        raise InvalidInput(path, "has no line of times, such as 00:00:01,000 --> 00:00:02,500")
    is_webvtt = text.lstrip().startswith("WEBVTT")
    for start, stop in zip(starts, [*starts[1:], len(lines)], strict=True):
        if not (timing := _TIMING.fullmatch(lines[start])):
            raise InvalidInput(path, f"line {start + 1}: write its times as 00:00:01,000 --> 00:00:02,500")
        body = lines[start + 1 : stop]
        # The next cue's number or name stands just above its times.
        if stop < len(lines) and body and (body[-1].isdecimal() or body[-2:-1] == [""]):
            body.pop()
        blocks = re.split(r"\n{2,}", "\n".join(body).strip())
        words = (b for b in blocks if not (is_webvtt and re.match(r"(NOTE|STYLE|REGION|WEBVTT)\b", b)))
        times = timing.groups()
        yield Segment(f"line {start + 1}", _clock_ms(*times[:4]), _clock_ms(*times[4:]), "\n".join(words))


def _clock_ms(hours: str | None, minutes: str, seconds: str, fraction: str | None) -> float:
    return ((int(hours or 0) * 60 + int(minutes)) * 60 + float(f"{seconds}.{fraction or 0}")) * 1000


def _from_json(path: Path, text: str) -> Iterator[Segment]:
    try:
        listed = json.loads(text)
    except (ValueError, RecursionError) as error:
        raise InvalidInput(path, f"line {getattr(error, 'lineno', 1)}: is not valid JSON") from None
    while isinstance(listed, dict):
        listed = _first(_by_key(listed), *_LISTS)
    if not isinstance(listed, list):
        raise InvalidInput(path, 'has no list of segments, such as [{"start": 1, "end": 2.5, "text": "…"}]')
    for number, item in enumerate(listed, 1):
        keys = _by_key(item) if isinstance(item, dict) else {}
        if isinstance(pair := keys.get("timestamp"), list):
            keys |= dict(zip(("start", "end"), pair, strict=False))
        start, end, words = _time_ms(keys, "start"), _time_ms(keys, "end"), _first(keys, "text", "transcript")
        if start is None or end is None or not isinstance(words, str):
            raise InvalidInput(path, f"segment {number}: needs start and end in seconds, and text")
        speaker, channel = _first(keys, "speaker", "speaker_id"), str(keys.get("channel", ""))
        yield Segment(
            f"segment {number}",
            start,
            end,
            words.encode(errors="replace").decode(),
            None if speaker is None else str(speaker),
            int(float(channel)) if re.fullmatch(r"\d{1,3}(\.0)?", channel) else None,
        )


def _by_key(item: dict[str, Any]) -> dict[str, Any]:
    return {column_key(key): value for key, value in item.items()}


def _first(item: dict[str, Any], *keys: str) -> Any:
    return next((item[key] for key in keys if item.get(key) is not None), None)


def _time_ms(item: dict[str, Any], edge: str) -> float | None:
    for ending, scale in _TIME_KEYS.items():
        typed = str(item.get(edge + ending)).strip()
        if clock := re.fullmatch(_TIME, typed):
            return _clock_ms(*clock.groups())
        if re.fullmatch(r"\d+(\.\d*)?(e[-+]?\d+)?", typed) and math.isfinite(ms := float(typed) * scale):
            return ms
    return None
