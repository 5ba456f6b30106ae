"""What an earlier report left in the folder that a new one is about to go into."""

from collections.abc import Iterator
from contextlib import suppress

import msgspec

from voice_eval_pipeline.records.result import Record
from voice_eval_pipeline.reports.exports import LLM_INTENT_ENTITY, LLM_WER
from voice_eval_pipeline.stages.run import Run
from voice_eval_pipeline.store.files import remove

# A batch's own notes of what its judge and its baseline found.
JUDGED, COMPARED = "judged.json", "compared.json"
FOLLOWERS = (LLM_WER, LLM_INTENT_ENTITY, "comparison.json", "comparison.html", "summary.md", "junit.xml")


class _Turn(Record):
    retained_audio: str | None = None


class _Origin(Record):
    batch: str


class _EarlierReport(Record):
    provenance: _Origin
    results: list[_Turn]


def discard_leftovers(run: Run) -> None:
    """They would pass for the new report's own, and may hold words that it was not asked to include."""
    run.artifacts.discard(
        *((*FOLLOWERS, "audio", "judge") if run.artifacts.latest else _in_users_folder(run))
    )
    for name in (JUDGED, COMPARED):
        remove(run.batch.folder / name)


def _in_users_folder(run: Run) -> Iterator[str]:
    """Only what a run wrote there: the folder may hold the user's own `audio` or `judge`."""
    with suppress(FileNotFoundError, msgspec.DecodeError):
        earlier = msgspec.json.decode(
            (run.artifacts.folder / "report.json").read_bytes(), type=_EarlierReport
        )
        yield from FOLLOWERS
        replies = filter(None, (turn.retained_audio for turn in earlier.results))
        yield from (name for name in replies if name.startswith("audio/") and ".." not in name.split("/"))
        batch = run.batch.store.batch(earlier.provenance.batch)
        if batch and (batch.folder / JUDGED).exists():
            yield "judge"
