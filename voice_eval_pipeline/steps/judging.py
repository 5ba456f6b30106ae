"""`judgments`: an LLM's view of whether intent and entities survived, for a suite that has a `judge`."""

from pathlib import Path
from tempfile import TemporaryDirectory

from voice_eval_pipeline.errors import BudgetRefused, VoiceEvalError
from voice_eval_pipeline.judge.intent_entity import JudgeSummary, judge_meaning
from voice_eval_pipeline.judge.tables import UNJUDGED, Columns, Results, read_dataset
from voice_eval_pipeline.records.report import Report
from voice_eval_pipeline.records.result import Record, Result
from voice_eval_pipeline.reports.exports import LLM_INTENT_ENTITY, export_lines, exported
from voice_eval_pipeline.steps.expectations import suite_judge
from voice_eval_pipeline.steps.reporting import amend
from voice_eval_pipeline.steps.run import Run
from voice_eval_pipeline.store.files import children
from voice_eval_pipeline.store.formats import read_record, write_record
from voice_eval_pipeline.suite.judge import JudgeSettings


class Judged(Record):
    """A summary, or the reason why there is none."""

    summary: JudgeSummary | None = None
    refusal: str | None = None
    over_budget: bool = False


def judgments(run: Run, report: Report, settings: JudgeSettings) -> Judged:
    """Of the first variant on the clean line, which the gates describe. The scores join `report`."""
    private, out = run.batch.private, run.artifacts.folder / "judge"
    if isinstance(private, Path):
        # There, what a killed process leaves behind still expires.
        private.mkdir(parents=True, exist_ok=True)
    with TemporaryDirectory(dir=private if isinstance(private, Path) else None) as scratch:
        rows = Path(scratch, LLM_INTENT_ENTITY)
        rows.write_bytes(b"".join(export_lines(LLM_INTENT_ENTITY, report, run.file, main_only=True)))
        try:
            table, summary = judge_meaning(read_dataset(rows, Columns()), suite_judge(run, settings), out)
            _add_scores(exported(report, run.file, main_only=True), table)
            judged = Judged(summary, over_budget=summary.judge.out_of_budget)
        except VoiceEvalError as error:
            judged = Judged(refusal=str(error), over_budget=isinstance(error, BudgetRefused))
    for path in children(out):
        run.artifacts.publish(f"judge/{path.name}")
    amend(run, report)
    write_record(run.batch.judged_path, judged)
    return judged


def _add_scores(rows: list[Result], table: Results) -> None:
    columns = {
        "intent_accuracy": table.header.index("intent_score"),
        "entity_score": table.header.index("entity_score"),
    }
    for row, cells in zip(rows, table.rows, strict=True):
        scores = {metric: float(str(cells[place])) for metric, place in columns.items()}
        row.quality = (row.quality or {}) | {k: None if v == UNJUDGED else v for k, v in scores.items()}


def stored_judgments(run: Run) -> Judged | None:
    """None for a suite without a judge."""
    if not run.file.suite.judge:
        return None
    return read_record(run.batch.judged_path, Judged) or Judged(refusal="this report has not been judged")
