"""Each clip's end of speech, found once and kept by the clip's digest."""

from contextlib import suppress
from pathlib import Path

from voice_eval_pipeline.audio.decoding import Stretch, read_clip
from voice_eval_pipeline.audio.speech_end import detector_version, find_speech_end_ms
from voice_eval_pipeline.records.result import Record
from voice_eval_pipeline.store.formats import DamagedFile, read_record, write_record
from voice_eval_pipeline.store.workspace import Workspace


class _SpeechEnd(Record):
    at_ms: float | None


def speech_end_ms(workspace: Workspace, clip: Path, stretch: Stretch, sha256: str) -> float | None:
    path = workspace.root / "cache" / detector_version() / f"{sha256}.json"
    found = None
    with suppress(DamagedFile):
        found = read_record(path, _SpeechEnd)
    if found is None:
        found = _SpeechEnd(find_speech_end_ms(read_clip(clip, stretch, sha256=sha256)))
        write_record(path, found)
    return found.at_ms
