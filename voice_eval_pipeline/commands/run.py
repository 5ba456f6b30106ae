"""`voice-eval run` and `voice-eval compare`, which work without Dagster and write into a user's folder."""

from collections.abc import Collection
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryFile

from voice_eval_pipeline.analysis.comparison import compare
from voice_eval_pipeline.errors import HOW_TO_RESUME, InvalidInput, Unreported, VoiceEvalError
from voice_eval_pipeline.records.comparison import Comparison
from voice_eval_pipeline.records.outcome import Outcome
from voice_eval_pipeline.records.report import Report
from voice_eval_pipeline.reports.documents import MAX_REPORT_BYTES, parse_report
from voice_eval_pipeline.steps.budget_projection import require_within_budget
from voice_eval_pipeline.steps.comparison import write_comparison
from voice_eval_pipeline.steps.order import derive
from voice_eval_pipeline.steps.raw_stage_timings import Progress, raw_stage_timings
from voice_eval_pipeline.steps.report import JUDGE_FILES, audio_in_the_way, stored_report
from voice_eval_pipeline.steps.run import Run
from voice_eval_pipeline.steps.suite_config import CheckedSuite
from voice_eval_pipeline.store.batches import Batch, SuiteStore
from voice_eval_pipeline.store.outputs import (
    REPORT_HTML,
    REPORT_JSON,
    VERDICT_FILES,
    Artifacts,
    OwnFiles,
    earlier_report,
)
from voice_eval_pipeline.store.retention import expire_private
from voice_eval_pipeline.store.workspace import Workspace
from voice_eval_pipeline.suite.file import SuiteFile
from voice_eval_pipeline.text_files import read_text

RUN_FILES = (
    *(REPORT_JSON, REPORT_HTML, *VERDICT_FILES),
    *("llm-wer.jsonl", "llm-intent-entity.jsonl", "comparison.json", "comparison.html"),
)


def select_cases(checked: CheckedSuite, ids: Collection[str], tags: Collection[str]) -> CheckedSuite:
    """The cases with one of these ids or tags."""
    suite = checked.file.suite
    problems = [f"has no case {id_}" for id_ in sorted(set(ids) - {case.id for case in suite.cases})]
    known_tags = {tag for case in suite.cases for tag in case.tags}
    problems += (f"has no case with the tag {tag}" for tag in sorted(set(tags) - known_tags))
    if problems:
        raise InvalidInput(checked.file.path, problems)
    cases = [case for case in suite.cases if case.id in ids or not set(case.tags).isdisjoint(tags)]
    return replace(checked, file=replace(checked.file, suite=suite.model_copy(update={"cases": cases})))


def batch_to_resume(
    file: SuiteFile, store: SuiteStore, out: Path, *, subset: bool, to_repair: bool
) -> Batch | None:
    """The batch that `--resume` or `--retry-failed` takes up, which is usually the last that wrote to `out`.

    A repair falls back on the newest batch. A resumption prefers the newest if only that one is unfinished.
    """
    stored = store.batches(file.suite.mode, subsets=True)
    batches = [each for each in stored if (each.manifest.origin, each.manifest.subset) == ("run", subset)]
    # If the folder has been moved, its report still names the batch.
    report = earlier_report(out)
    reported = report and report.provenance.batch
    into_out = next((each for each in batches if each.manifest.out == str(out) or each.id == reported), None)
    if to_repair:
        return into_out or next(iter(batches), None)
    unfinished = (batch for batch in (into_out, *batches[:1]) if batch and not batch.is_finished)
    return next(unfinished, into_out)


def run_whole(run: Run, progress: Progress, *, retry_failed: bool = False) -> tuple[Report, Outcome]:
    """Runs every step. It first checks that the results can be written, before anything is paid for."""
    file, out = run.file, Path(str(run.artifacts.folder))
    require_within_budget(file, run.projection)
    _require_writable(out)
    audio = audio_in_the_way(run, out) if file.suite.output.retain_audio else []
    OwnFiles(out, "run").require([*RUN_FILES, *(JUDGE_FILES if file.suite.judge else ()), *audio])
    try:
        raw_stage_timings(run, file.languages, progress, retry_failed=retry_failed)
        try:
            derive(run)
        except VoiceEvalError as error:
            raise Unreported(f"{error}\n{HOW_TO_RESUME}") from None
    finally:
        expire_private(run.workspace, {run.batch.store.key: file.suite.retention.private_days})
    return stored_report(run), run.results["verdict"]


def compare_files(baseline: Path, candidate: Path, out: Path) -> tuple[Comparison, Report]:
    """Compares two reports, or the folders that hold them. Returns the comparison and the candidate."""
    paths = [path / REPORT_JSON if path.is_dir() else path for path in (baseline, candidate)]
    # This loads the data folder's digest key, which is needed to match keyed digests with text or plain ones.
    Workspace.from_environment(makes_key=False)
    OwnFiles(out, "compare").require([REPORT_JSON, REPORT_HTML])
    before, after = (parse_report(read_text(path, MAX_REPORT_BYTES), path) for path in paths)
    compared = compare(before, after)
    write_comparison(Artifacts.of_user(out, "compare"), "report", compared, before, after)
    return compared, after


def _require_writable(out: Path) -> None:
    try:
        out.mkdir(parents=True, exist_ok=True)
        TemporaryFile(dir=out).close()
    except OSError as error:
        problem = f"{out} cannot be written to ({error.strerror}); choose a folder"
        raise InvalidInput("--out", problem) from None
