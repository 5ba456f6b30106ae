"""`voice-eval score`."""

import json
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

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
    typer.echo("\n".join([*_lines(summary), f"Report: {out / PAGE_FILE}"]), err=True)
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
