"""The reviewed run that later runs are compared with: a copy of its report, without text, for each mode."""

from pathlib import Path

from voice_eval_pipeline.analysis.aggregates import has_unmarked_spoilt_timings, too_few_timings
from voice_eval_pipeline.errors import VoiceEvalError
from voice_eval_pipeline.records.report import Mode, Report
from voice_eval_pipeline.reports.documents import MAX_REPORT_BYTES, json_chunks, parse_report, without_text
from voice_eval_pipeline.store.batches import Batch, SuiteStore
from voice_eval_pipeline.store.files import atomic_writer
from voice_eval_pipeline.suite.file import SuiteFile
from voice_eval_pipeline.text_files import read_text

LATEST = "latest"


def read_baseline(store: SuiteStore, mode: Mode) -> Report | None:
    path = store.baseline_path(mode)
    return parse_report(path.read_bytes(), path) if path.exists() else None


def find_batch(store: SuiteStore, mode: Mode, name: str) -> Batch:
    """The batch with this id or, for `latest`, the newest that got as far as a verdict."""
    for batch in store.batches(mode):
        if batch.id == name or (name == LATEST and batch.outcome_path.exists()):
            return batch
    wanted = f"finished {mode} run" if name == LATEST else f"{mode} run or file named {name}"
    raise VoiceEvalError(f"{store.key} has no {wanted}; `voice-eval history` lists its runs")


def promote(file: SuiteFile, store: SuiteStore, name: str) -> Report:
    """Makes a run the baseline. `name` is the run's, or the path of its report.json."""
    if Path(name).is_file():
        report = parse_report(read_text(Path(name), MAX_REPORT_BYTES), name)
    else:
        report = report_of(find_batch(store, file.suite.mode, name))
    if failed := sum(result.status == "failed" for result in report.results):
        raise VoiceEvalError(
            f"that run is incomplete ({failed} of its turns failed), so it cannot be a baseline"
        )
    if not all(result.is_complete for result in report.results):
        raise VoiceEvalError("that run has expectations that were not checked, so it cannot be a baseline")
    if too_few_timings(report.mode, report.aggregates) or has_unmarked_spoilt_timings(report):
        raise VoiceEvalError(
            "that run's timings were spoilt by an overloaded machine, so it cannot be a baseline"
        )
    if report.complete is False:
        raise VoiceEvalError("that run is incomplete, so it cannot be a baseline")
    if (batch := report.provenance and store.batch(report.provenance.batch)) and batch.manifest.subset:
        raise VoiceEvalError("that run is of some cases only, so it cannot be a baseline")
    if report.mixed:
        raise VoiceEvalError("that run mixes languages from different runs, so it cannot be a baseline")
    if report.mode != file.suite.mode:
        raise VoiceEvalError(f"that run is {report.mode} and the suite is {file.suite.mode}; modes never mix")
    if not {result.case_id for result in report.results} & {case.id for case in file.suite.cases}:
        raise VoiceEvalError("that run has no case in common with the suite")
    with atomic_writer(store.baseline_path(report.mode)) as baseline:
        baseline.writelines(json_chunks(without_text(report)))
    return report


def report_of(batch: Batch) -> Report:
    folders = [batch.artifacts, *([Path(batch.manifest.out)] if batch.manifest.out else [])]
    for path in (folder / "report.json" for folder in folders):
        if path.exists():
            report = parse_report(path.read_bytes(), path)
            if report.provenance and report.provenance.batch == batch.id:
                return report
    raise VoiceEvalError(f"the report of {batch.id} has been moved or overwritten; give its path instead")
