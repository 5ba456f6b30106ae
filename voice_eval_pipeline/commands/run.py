"""Every step in order, without Dagster, into a folder of the user's: what `voice-eval run` does."""

from collections.abc import Collection
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryFile

from voice_eval_pipeline.errors import InvalidInput, Unreported, VoiceEvalError
from voice_eval_pipeline.records.outcome import Outcome
from voice_eval_pipeline.records.report import Report
from voice_eval_pipeline.reports.documents import json_chunks, without_text
from voice_eval_pipeline.reports.exports import LLM_INTENT_ENTITY, LLM_WER
from voice_eval_pipeline.steps import comparing, expectations, judging, reporting, scoring
from voice_eval_pipeline.steps.budget_projection import require_within_budget
from voice_eval_pipeline.steps.history import history
from voice_eval_pipeline.steps.raw_stage_timings import Progress, raw_stage_timings
from voice_eval_pipeline.steps.run import Run
from voice_eval_pipeline.steps.suite_config import CheckedSuite
from voice_eval_pipeline.steps.verdict import verdict
from voice_eval_pipeline.store.artifacts import Artifacts, earlier_report
from voice_eval_pipeline.store.batches import Batch, SuiteStore
from voice_eval_pipeline.store.files import copy_atomically
from voice_eval_pipeline.store.outputs import require_own_folder
from voice_eval_pipeline.store.retention import expire_private
from voice_eval_pipeline.suite.file import SuiteFile


def select_cases(checked: CheckedSuite, ids: Collection[str], tags: Collection[str]) -> CheckedSuite:
    """The cases with one of these ids or tags, under the gates that still have a cohort."""
    suite = checked.file.suite
    problems = [f"has no case {id_}" for id_ in sorted(set(ids) - {case.id for case in suite.cases})]
    known_tags = {tag for case in suite.cases for tag in case.tags}
    problems += (f"has no case with the tag {tag}" for tag in sorted(set(tags) - known_tags))
    if problems:
        raise InvalidInput(checked.file.path, problems)
    cases = [case for case in suite.cases if case.id in ids or not set(case.tags).isdisjoint(tags)]
    cohorts = {
        "by_language": {case.language for case in cases},
        "by_tag": {tag for case in cases for tag in case.tags},
    }
    limits = {
        section: {name: each for name, each in getattr(suite.gates, section).items() if name in names}
        for section, names in cohorts.items()
    }
    subset = suite.model_copy(update={"cases": cases, "gates": suite.gates.model_copy(update=limits)})
    file = replace(checked.file, suite=subset)
    return replace(checked, file=file)


def batch_to_resume(
    file: SuiteFile, store: SuiteStore, out: Path, *, subset: bool, to_repair: bool
) -> Batch | None:
    """The last into `out`, else the last of all. Unless it is to be repaired, an unfinished one wins."""
    stored = store.batches(file.suite.mode, subsets=True)
    batches = [each for each in stored if (each.manifest.origin, each.manifest.subset) == ("run", subset)]
    # A folder that has moved is known by its report.
    report = earlier_report(out)
    reported = report and report.provenance.batch
    into_out = next((each for each in batches if each.manifest.out == str(out) or each.id == reported), None)
    if to_repair:
        return into_out or next(iter(batches), None)
    unfinished = (batch for batch in (into_out, *batches[:1]) if batch and not batch.is_finished)
    return next(unfinished, into_out)


def repair_note(batch: Batch | None) -> str:
    """Raises if there is no batch: whoever asks for a repair does not expect to pay for a whole run."""
    if batch is None:
        raise VoiceEvalError("there is no run whose failed turns could be tried again")
    if batch.is_finished and not batch.may_have_failed_turns:
        return f"No turn of {batch.id} had failed."
    return f"Trying the failed turns of {batch.id} again."


def run_whole(
    run: Run, progress: Progress, *, in_history: bool = True, retry_failed: bool = False
) -> tuple[Report, Outcome]:
    file, out = run.file, Path(str(run.artifacts.folder))
    require_within_budget(file, run.projection)
    _require_writable(out)
    require_own_folder(out, "run")
    if file.suite.judge:
        require_own_folder(out / "judge", "judge")
    try:
        raw_stage_timings(run, file.languages, progress, retry_failed=retry_failed)
        return _derive(run, in_history=in_history)
    finally:
        expire_private(run.workspace, {run.batch.store.key: file.suite.retention.private_days})


def _derive(run: Run, *, in_history: bool) -> tuple[Report, Outcome]:
    subset, judge = run.batch.manifest.subset, run.file.suite.judge
    try:
        expectations.judge_replies(run)
        report = reporting.report(run, scoring.aggregates(run))
        for name in (LLM_WER, LLM_INTENT_ENTITY):
            reporting.export(run, report, name)
        judged = judging.judgments(run, report, judge) if judge else None
        _keep_report(run, report)
        compared = comparing.Compared() if subset else comparing.comparison(run, report)
        if in_history and not subset:
            history(run, report)
        return report, verdict(run, report, compared, judged)
    except VoiceEvalError as error:
        raise Unreported(f"{error}\nFinished turns are kept: run again with --resume.") from None


def _keep_report(run: Run, report: Report) -> None:
    """The next run clears the user's folder, and this one may yet be reviewed or promoted."""
    name = reporting.REPORT_JSON
    if run.file.suite.output.include_transcripts:
        Artifacts(run.batch.artifacts).write(name, json_chunks(without_text(report)))
    else:
        copy_atomically(run.artifacts.folder / name, run.batch.artifacts / name)


def _require_writable(out: Path) -> None:
    """Found out before anything is paid for."""
    try:
        out.mkdir(parents=True, exist_ok=True)
        TemporaryFile(dir=out).close()
    except OSError as error:
        raise InvalidInput(
            "--out", f"{out} cannot be written to ({error.strerror}); choose a folder"
        ) from None
