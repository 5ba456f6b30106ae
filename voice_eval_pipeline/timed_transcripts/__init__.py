"""A recording's transcript with its times: SRT, WebVTT, or the JSON that recognisers write."""

import glob
import re
from pathlib import Path

from voice_eval_pipeline.errors import InvalidInput
from voice_eval_pipeline.text_files import read_text
from voice_eval_pipeline.timed_transcripts.layouts import read_json
from voice_eval_pipeline.timed_transcripts.segments import Segment, as_spoken, to_cues
from voice_eval_pipeline.timed_transcripts.subtitles import read_subtitles, without_repeats

SUFFIXES = (".srt", ".vtt", ".json")
MAX_BYTES = 200_000_000


def transcript_beside(recording: Path) -> Path:
    """Find the transcript of call.wav: call.srt, call.wav.srt or call.hi.srt, or a .vtt or .json so named."""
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
    """Read what was said, in order of time, without labels, markup or lines that are only shown again.

    Raises InvalidInput, whose message never quotes the words.
    """
    text = re.sub(r"\r+\n|\r", "\n", read_text(path, MAX_BYTES))
    is_json = path.suffix.lower() == ".json"
    written = read_json(path, text) if is_json else list(read_subtitles(path, text))
    if backwards := [each.place for each in written if each.end_ms < each.start_ms]:
        raise InvalidInput(path, [f"{place}: ends before it starts" for place in backwards])
    cues = to_cues(sorted(written, key=lambda each: each.start_ms))
    return [each for each in as_spoken(cues if is_json else without_repeats(cues)) if each.text or each.flaw]
