"""`comparison`, the `compare` command, and the baseline that runs are compared with."""

from contextlib import suppress
from pathlib import Path

from voice_eval_pipeline.analysis.comparison import NotComparable, compare, paired_rows
from voice_eval_pipeline.errors import InvalidInput
from voice_eval_pipeline.records.comparison import Comparison
from voice_eval_pipeline.records.report import Report
from voice_eval_pipeline.records.result import CLEAN, ONLY_VARIANT, Record
from voice_eval_pipeline.records.turn import Spoken, TurnKey
from voice_eval_pipeline.reports.documents import MOST_REPORT_BYTES, json_chunks, parse_report
from voice_eval_pipeline.reports.pages.comparison import render_comparison
from voice_eval_pipeline.reports.pages.replies import reply_changes
from voice_eval_pipeline.steps.baselines import read_baseline
from voice_eval_pipeline.steps.leftovers import COMPARED
from voice_eval_pipeline.steps.reporting import include_text
from voice_eval_pipeline.steps.run import Run
from voice_eval_pipeline.store.artifacts import Artifacts
from voice_eval_pipeline.store.batches import SuiteStore
from voice_eval_pipeline.store.formats import read_record, write_record
from voice_eval_pipeline.text_files import read_text

COMPARISON_HTML = "comparison.html"


class Compared(Record):
    """Neither is set when the suite has no baseline."""

    comparison: Comparison | None = None
    refusal: str | None = None


def comparison(run: Run, report: Report) -> Compared:
    """A baseline that cannot be used fails the run: a gate must not fall silent."""
    try:
        baseline = read_baseline(run.batch.store, report.mode)
        compared = Compared(compare(baseline, report) if baseline else None)
    except (NotComparable, InvalidInput) as error:
        compared = Compared(refusal=f"{error}; promote a new baseline")
    if compared.comparison and baseline:
        if report.includes_text:
            _restore_replies(baseline, run.batch.store)
        _write(run.artifacts, "comparison", compared.comparison, baseline, report)
    write_record(run.batch.folder / COMPARED, compared)
    return compared


def stored_comparison(run: Run, report: Report) -> Compared:
    return read_record(run.batch.folder / COMPARED, Compared) or comparison(run, report)


def compare_files(baseline: Path, candidate: Path, out: Path) -> Comparison:
    paths = [path / "report.json" if path.is_dir() else path for path in (baseline, candidate)]
    reports = [parse_report(read_text(path, MOST_REPORT_BYTES), path) for path in paths]
    for path in paths:
        for name in ("report.json", "report.html"):
            if (out / name).exists() and (out / name).samefile(path):
                raise InvalidInput("--out", f"would overwrite {path}; choose another folder")
    compared = compare(reports[0], reports[1])
    _write(Artifacts(out), "report", compared, reports[0], reports[1])
    return compared


def _restore_replies(baseline: Report, store: SuiteStore) -> None:
    """A baseline is kept without text, but its captures have theirs until it expires."""
    spoken: dict[TurnKey, Spoken] = {}
    for language, source in baseline.provenance.captures.items() if baseline.provenance else ():
        with suppress(InvalidInput):
            if (batch := store.batch(source.batch)) and batch.capture(language).has_text:
                spoken |= batch.capture(language).spoken()
    for row in baseline.results:
        key = TurnKey(
            row.case_id, row.repetition, row.variant or ONLY_VARIANT, row.condition or CLEAN, row.turn or None
        )
        if key in spoken:
            include_text(row, spoken[key])


def _write(
    artifacts: Artifacts, stem: str, compared: Comparison, baseline: Report, candidate: Report
) -> None:
    """Replies go on the page alone."""
    replies = reply_changes(baseline, candidate, paired_rows(baseline, candidate))
    artifacts.write(f"{stem}.json", json_chunks(compared))
    artifacts.write(
        f"{stem}.html", render_comparison(compared, replies, beside_report=stem != "report").encode()
    )
