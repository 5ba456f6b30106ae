"""Every step in order, without Dagster, into a folder of the user's: what `voice-eval run` does."""

from pathlib import Path
from tempfile import TemporaryFile

from voice_eval_pipeline.errors import InvalidInput, Unreported, VoiceEvalError
from voice_eval_pipeline.records.outcome import Outcome
from voice_eval_pipeline.records.report import Report
from voice_eval_pipeline.reports.exports import LLM_INTENT_ENTITY, LLM_WER
from voice_eval_pipeline.steps import comparing, judging, reporting, scoring
from voice_eval_pipeline.steps.capturing import Progress, raw_stage_timings
from voice_eval_pipeline.steps.history import history
from voice_eval_pipeline.steps.planning import require_within_budget
from voice_eval_pipeline.steps.run import Run
from voice_eval_pipeline.steps.verdict import verdict
from voice_eval_pipeline.store.batches import Batch, SuiteStore
from voice_eval_pipeline.store.retention import expire_private
from voice_eval_pipeline.suite.file import SuiteFile


def batch_to_resume(file: SuiteFile, store: SuiteStore, out: Path) -> Batch | None:
    """An unfinished run wins: the last into `out`, else this file's last. Else the last into `out`."""
    batches = [batch for batch in store.batches(file.suite.mode) if batch.manifest.origin == "run"]
    into_out = next((batch for batch in batches if batch.manifest.out == str(out)), None)
    of_file = next((batch for batch in batches if batch.manifest.suite_path == str(file.path)), None)
    unfinished = (batch for batch in (into_out, of_file) if batch and not batch.is_finished)
    return next(unfinished, into_out)


def run_whole(run: Run, progress: Progress, *, in_history: bool = True) -> tuple[Report, Outcome]:
    file = run.file
    require_within_budget(run.plan)
    _require_writable(Path(str(run.artifacts.folder)))
    try:
        raw_stage_timings(run, file.languages, progress)
        return _derive(run, in_history=in_history)
    finally:
        expire_private(run.workspace, {file.key: file.suite.retention.private_days})


def _derive(run: Run, *, in_history: bool) -> tuple[Report, Outcome]:
    try:
        report = reporting.report(run, scoring.aggregates(run))
        for name in (LLM_WER, LLM_INTENT_ENTITY):
            reporting.export(run, report, name)
        compared, judge = comparing.comparison(run, report), run.file.suite.judge
        judged = judging.judgments(run, report, judge) if judge else None
        if in_history:
            history(run, report, judged)
        return report, verdict(run, report, compared, judged)
    except VoiceEvalError as error:
        raise Unreported(f"{error}\nFinished turns are kept: run again with --resume.") from None


def _require_writable(out: Path) -> None:
    """Found out before anything is paid for."""
    try:
        out.mkdir(parents=True, exist_ok=True)
        TemporaryFile(dir=out).close()
    except OSError as error:
        raise InvalidInput(
            "--out", f"{out} cannot be written to ({error.strerror}); choose a folder"
        ) from None
