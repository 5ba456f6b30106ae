"""What an earlier report left in the folder that a new one is about to go into."""

from collections.abc import Iterable

import msgspec

from voice_eval_pipeline.judge.intent_entity import JUDGE_FILES
from voice_eval_pipeline.records.report import Provenance
from voice_eval_pipeline.records.result import Record
from voice_eval_pipeline.reports.exports import LLM_INTENT_ENTITY, LLM_WER
from voice_eval_pipeline.steps.run import Run, Source
from voice_eval_pipeline.store.artifacts import Artifacts
from voice_eval_pipeline.store.files import remove

# A batch's own notes of what its judge and its baseline found.
JUDGED, COMPARED = "judged.json", "compared.json"
FOLLOWERS = (LLM_WER, LLM_INTENT_ENTITY, "comparison.json", "comparison.html", "summary.md", "junit.xml")


class _Turn(Record):
    language: str
    retained_audio: str | None = None


class _EarlierReport(Record):
    provenance: Provenance
    results: list[_Turn]


def discard_leftovers(run: Run, sources: dict[str, Source]) -> set[str]:
    """They would pass for the new report's own, and may hold words that it was not asked to include.

    Returns the replies that stay, being of the same captures: their private copies may have expired.
    """
    if run.artifacts.latest:
        Artifacts(run.artifacts.latest).discard(*FOLLOWERS, "audio", "judge")
    staying: set[str] = set()
    # Only what a run wrote goes: the folder may hold the user's own `audio` or `judge`.
    if earlier := _earlier_report(run):
        if run.file.suite.output.retain_audio:
            before = earlier.provenance.captures
            same = {
                code for code in before.keys() & sources if before[code].batch == sources[code].header.batch
            }
            staying = _replies(turn for turn in earlier.results if turn.language in same)
        run.artifacts.discard(*FOLLOWERS, *(_replies(earlier.results) - staying))
        batch = run.batch.store.batch(earlier.provenance.batch)
        if batch and (batch.folder / JUDGED).exists():
            run.artifacts.discard(*(f"judge/{name}" for name in JUDGE_FILES))
    for name in (JUDGED, COMPARED):
        remove(run.batch.folder / name)
    return staying


def _earlier_report(run: Run) -> _EarlierReport | None:
    try:
        return msgspec.json.decode((run.artifacts.folder / "report.json").read_bytes(), type=_EarlierReport)
    except (FileNotFoundError, msgspec.DecodeError):
        return None


def _replies(turns: Iterable[_Turn]) -> set[str]:
    names = filter(None, (turn.retained_audio for turn in turns))
    return {name for name in names if name.startswith("audio/") and ".." not in name.split("/")}
