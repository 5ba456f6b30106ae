"""Which of a backfill's runs writes the report. Several may finish their languages at the same moment."""

import hashlib
from collections.abc import Collection
from itertools import count

import dagster as dg

from voice_eval_pipeline.orchestration import tags
from voice_eval_pipeline.orchestration.lineage import Request
from voice_eval_pipeline.store.batches import Batch
from voice_eval_pipeline.store.files import write_if_absent


def left_to_another_run(
    instance: dg.DagsterInstance, run: dg.DagsterRun, request: Request, batch: Batch
) -> str | None:
    """Why this run must not write the report, or None if it is the one to."""
    if batch.id != request.batch_id:
        return None
    if waiting := sorted(code for code in request.languages if not batch.capture(code).is_sealed):
        return f"The run that finishes {', '.join(waiting)} will write the report."
    # The runs of `voice-eval materialize` name their batch, and follow one another.
    may_race = len(request.languages) > 1 and tags.BATCH not in run.tags
    if may_race and not _claim(instance, run.run_id, batch, request.languages):
        return "Another run of this backfill writes the report."
    return None


def _claim(instance: dg.DagsterInstance, run_id: str, batch: Batch, languages: Collection[str]) -> bool:
    """The first run to ask wins, for each state of the captures. A run begun after it ended may again."""
    state = hashlib.sha256()
    for language in sorted(languages):
        state.update(batch.capture(language).timings_path.read_bytes())
    claims = (batch.folder / "reported_by" / f"{state.hexdigest()[:16]}-{number}" for number in count())
    while not write_if_absent(claim := next(claims), run_id.encode()):
        # A request that was sent again finds its own claim.
        if (holder := claim.read_text()) == run_id:
            break
        # An empty claim is being written at this moment.
        if not holder or not _ended_before(instance, holder, run_id):
            return False
    return True


def _ended_before(instance: dg.DagsterInstance, earlier_id: str, later_id: str) -> bool:
    earlier, later = map(instance.get_run_record_by_id, (earlier_id, later_id))
    if earlier is None or later is None:
        return True
    return earlier.end_time is not None and earlier.end_time <= (later.start_time or 0)
