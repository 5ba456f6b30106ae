"""`score` and `judge`, which work on a table of transcripts."""

import json
import re
from collections.abc import Iterator
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from voice_eval_pipeline.cli.terminal import say
from voice_eval_pipeline.errors import ExitCode, InvalidInput, VoiceEvalError

if TYPE_CHECKING:
    from voice_eval_pipeline.reports.scores import ScoreSummary


def score(
    table: Annotated[Path, typer.Argument(help="A CSV, XLSX, JSONL or Parquet file of transcripts.")],
    out: Annotated[Path, typer.Option(help="Folder for scores.csv, summary.json and report.html.")],
    reference_column: Annotated[
        str | None,
        typer.Option(help="The column with what was said.", show_default="ground_truth, or reference"),
    ] = None,
    hypothesis_column: Annotated[
        list[str] | None,
        typer.Option(
            help="The column with what was heard. Repeat it to compare others with the first.",
            show_default="asr_output, or hypothesis",
            metavar="NAME",
        ),
    ] = None,
    language_column: Annotated[
        str | None,
        typer.Option(help="The column with each row's language.", show_default="language, if it is there"),
    ] = None,
    scoring: Annotated[
        Path | None, typer.Option(help="A suite, or any YAML file, whose scoring section is to be used.")
    ] = None,
    no_loanwords: Annotated[
        bool, typer.Option("--no-loanwords", help="Count an English word in another script as an error.")
    ] = False,
) -> None:
    """Score transcripts that you already have. The CSV and the page hold their text."""
    from voice_eval_pipeline.commands.score import PAGE_FILE, SCORES_FILE, SUMMARY_FILE, score_table
    from voice_eval_pipeline.suite.scoring import Scoring, read_scoring

    equivalents = (read_scoring(scoring) if scoring else Scoring()).equivalents
    summary = score_table(
        table,
        out,
        reference_column=reference_column,
        hypothesis_columns=hypothesis_column or (),
        language_column=language_column,
        equivalents=equivalents._replace(loanwords=False) if no_loanwords else equivalents,
    )
    say(*_lines(summary), f"Report: {out / PAGE_FILE}")
    files = {"report": PAGE_FILE, "summary": SUMMARY_FILE, "scores": SCORES_FILE}
    paths = {key: str((out / name).absolute()) for key, name in files.items()}
    typer.echo(json.dumps({**paths, "row_count": summary.row_count, "corpus": summary.corpus}))


def _lines(summary: "ScoreSummary") -> Iterator[str]:
    from voice_eval_pipeline.languages import UNKNOWN
    from voice_eval_pipeline.metrics.figures import FIGURES
    from voice_eval_pipeline.reports.display import counted, show, show_interval

    yield f"Scored {counted(summary.row_count, 'row')}."
    first = next(iter(summary.by_hypothesis))
    for column, scores in summary.by_hypothesis.items():
        changes = summary.evidence[column].suite if column != first else {}
        heading = f"{column:<18}{'corpus':>8}{'mean':>8}  {'95% interval':<16}"
        yield f"{heading}against {first}" if changes else heading.rstrip()
        recall = {} if scores.entity_recall is None else {"entity_recall": scores.entity_recall}
        for name, value in (scores.mean | recall).items():
            corpus, mean = (scores.corpus[name], value) if name in scores.corpus else (value, None)
            line = f"  {FIGURES[name].metric.title:<16}{show(corpus, 'ratio'):>8}{show(mean, 'ratio'):>8}"
            line += f"  {show_interval(scores.intervals[name], 'ratio'):<16}"
            if change := changes.get(name):
                line += f"{show(change.delta, 'ratio', signed=True)} {change.verdict or ''}"
            yield line.rstrip()
    if unknown := summary.by_language.get(UNKNOWN):
        yield f"No language is given for {counted(unknown.row_count, 'row')}; see --language-column."
    yield from (f"Warning: {warning}" for warning in summary.warnings)


class JudgeMetric(StrEnum):
    INTENT_ENTITY = "intent-entity"
    LLM_WER = "llm-wer"


def _option(panel: str, text: str, default: str | bool = False, metavar: str | None = None) -> Any:
    """Defaults live in the settings model, which is too slow to import for --help."""
    return typer.Option(help=text, rich_help_panel=panel, show_default=default, metavar=metavar)


def judge(
    context: typer.Context,
    table: Annotated[
        Path, typer.Argument(help="References and transcripts, as CSV, XLSX, JSONL or Parquet.")
    ],
    out: Annotated[Path, typer.Option(help="The folder for the results, which hold the table's text.")],
    metric: Annotated[JudgeMetric, typer.Option(help="What to judge.")] = JudgeMetric.INTENT_ENTITY,
    ignore_cache: Annotated[
        bool, typer.Option("--ignore-cache", help="Ask again for every judgment.")
    ] = False,
    base_url: Annotated[str | None, _option("Judge", "An OpenAI-compatible server.")] = None,
    model: Annotated[str | None, _option("Judge", "The model's name; optional on Vertex AI.")] = None,
    api_key_env: Annotated[str | None, _option("Judge", "The key's variable.", "JUDGE_API_KEY")] = None,
    credentials: Annotated[Path | None, _option("Judge", "A service-account file, for Vertex AI.")] = None,
    location: Annotated[str | None, _option("Judge", "The Vertex AI location.", "global")] = None,
    reference_column: Annotated[str | None, _option("Columns", "What was said.", "ground_truth")] = None,
    hypothesis_column: Annotated[str | None, _option("Columns", "What was heard.", "asr_output")] = None,
    language_column: Annotated[str | None, _option("Columns", "A code or a name.", "language")] = None,
    context_column: Annotated[str | None, _option("Columns", "The situation.", "context")] = None,
    concurrency: Annotated[int | None, _option("Limits", "Requests in flight at once.", "4")] = None,
    timeout_seconds: Annotated[float | None, _option("Limits", "For one request.", "120")] = None,
    retries: Annotated[int | None, _option("Limits", "After a time-out or a server fault.", "3")] = None,
    rate_limit_wait_seconds: Annotated[float | None, _option("Limits", "For one request.", "300")] = None,
    max_tokens: Annotated[int | None, _option("Limits", "For one reply, with its reasoning.", "4096")] = None,
    max_calls: Annotated[int | None, _option("Limits", "Refuse a table that needs more.", "5000")] = None,
    input_inr_per_million_tokens: Annotated[float | None, _option("Money", "The input price.")] = None,
    output_inr_per_million_tokens: Annotated[float | None, _option("Money", "The output price.")] = None,
    budget_inr: Annotated[float | None, _option("Money", "Stop before spending more.")] = None,
    min_intent_accuracy: Annotated[float | None, _option("Gates", "Exit 1 below this.")] = None,
    min_entity_score: Annotated[float | None, _option("Gates", "Exit 1 below this mean.")] = None,
    label_column: Annotated[str | None, _option("Calibration", "People's labels for intent.")] = None,
    preserved_label: Annotated[
        list[str] | None,
        _option("Calibration", "A label that means preserved; repeatable.", "1, true, yes", "LABEL"),
    ] = None,
    wer_threshold: Annotated[float | None, _option("Calibration", "For the WER baseline.", "0.25")] = None,
    sheet: Annotated[str | None, _option("Google Sheets", "A spreadsheet's title, address or key.")] = None,
    worksheet: Annotated[str, _option("Google Sheets", "The new worksheet's title.", True)] = "Results",
    sheet_credentials: Annotated[
        Path | None, _option("Google Sheets", "A service-account file.", "--credentials")
    ] = None,
) -> None:
    """Have an LLM judge whether transcripts kept the meaning."""
    from voice_eval_pipeline.judge import api, intent_entity, llm_wer
    from voice_eval_pipeline.judge.intent_entity import DEFAULT_WER_THRESHOLD, Labelling
    from voice_eval_pipeline.judge.sheets import SheetUpload
    from voice_eval_pipeline.judge.tables import Columns, read_dataset
    from voice_eval_pipeline.suite.judge import JudgeSettings, settings_from

    if metric is JudgeMetric.LLM_WER and (
        label_column or (min_intent_accuracy, min_entity_score) != (None, None)
    ):
        raise VoiceEvalError("gates and --label-column apply to intent and entity scores, not to llm-wer")
    if not label_column and (preserved_label or wer_threshold is not None):
        raise VoiceEvalError("--preserved-label and --wer-threshold need --label-column")
    wer_threshold = DEFAULT_WER_THRESHOLD if wer_threshold is None else wer_threshold
    if not 0 <= wer_threshold <= 1:
        raise VoiceEvalError("--wer-threshold is a share from 0 to 1, such as 0.25")
    given = {name: value for name, value in context.params.items() if name in JudgeSettings.model_fields}
    settings = settings_from(_as_options, **given)
    columns = Columns(reference_column, hypothesis_column, language_column, context_column, label_column)
    dataset = read_dataset(table, columns)
    if not dataset.samples:
        raise InvalidInput(table, "has no rows; a run's exports are empty without --include-transcripts")
    client = api.table_judge(settings, ignore_cache=ignore_cache)
    upload = SheetUpload(sheet_credentials or credentials, sheet, worksheet) if sheet else None

    summary: intent_entity.JudgeSummary | llm_wer.WerSummary
    with api.shown_progress(client) as watched:
        if metric is JudgeMetric.LLM_WER:
            results, summary = llm_wer.judge_spelling(dataset, watched, out)
            written, gates = out / llm_wer.RESULTS_FILE, []
        else:
            labelling = Labelling(preserved_label or (), wer_threshold) if label_column else None
            results, summary = intent_entity.judge_meaning(dataset, watched, out, labelling)
            written, gates = out / intent_entity.RESULTS_FILE, summary.gates
    say(*api.summary_lines(summary), f"Results: {written}")
    printed = {"results": str(written), **api.summary_with_upload(results, summary, upload)}
    if upload:
        say(
            f"Uploaded: {printed['sheet']}"
            if "sheet" in printed
            else f"Not uploaded: {printed['sheet_error']}"
        )
    typer.echo(json.dumps(printed))
    if not summary.complete or "sheet_error" in printed:
        raise typer.Exit(ExitCode.INCOMPLETE)
    if any(gate.status == "failed" for gate in gates):
        raise typer.Exit(ExitCode.GATE_FAILED)


def _as_options(problem: str) -> str:
    """Turn the settings' names in a refusal into the options that set them."""
    names = r"\b([a-z]+(_[a-z]+)+|model|credentials|location|concurrency|retries)\b"
    return re.sub(names, lambda name: "--" + name[0].replace("_", "-"), problem)
