"""`voice-eval score`."""

import json
from pathlib import Path
from typing import Annotated

import typer


def score(
    table: Annotated[Path, typer.Argument(help="A CSV, XLSX or JSONL file with a transcript in each row.")],
    out: Annotated[Path, typer.Option(help="Folder for scores.csv, summary.json and report.html.")],
    reference_column: Annotated[str, typer.Option(help="The column with what was said.")] = "ground_truth",
    hypothesis_column: Annotated[str, typer.Option(help="The column with what was heard.")] = "asr_output",
    language_column: Annotated[
        str | None,
        typer.Option(help="The column with each row's language.", show_default="language, if it is there"),
    ] = None,
) -> None:
    """Score transcripts that you already have. The CSV and the page hold their text."""
    from voice_eval_pipeline.languages import UNKNOWN
    from voice_eval_pipeline.metrics.figures import QUALITY_TITLES
    from voice_eval_pipeline.reports.display import counted, show
    from voice_eval_pipeline.steps.score_table import PAGE_FILE, SCORES_FILE, SUMMARY_FILE, score_table

    summary = score_table(
        table,
        out,
        reference_column=reference_column,
        hypothesis_column=hypothesis_column,
        language_column=language_column,
    )
    lines = [f"Scored {counted(summary.row_count, 'row')}.", f"  {'':<16}{'corpus':>8}{'mean':>8}"]
    for name, rate in summary.corpus.items():
        lines.append(
            f"  {QUALITY_TITLES[name]:<16}{show(rate, 'ratio'):>8}{show(summary.mean[name], 'ratio'):>8}"
        )
    if unknown := summary.by_language.get(UNKNOWN):
        lines.append(f"No language is given for {counted(unknown.row_count, 'row')}; see --language-column.")
    typer.echo("\n".join([*lines, f"Report: {out / PAGE_FILE}"]), err=True)
    files = {"report": PAGE_FILE, "summary": SUMMARY_FILE, "scores": SCORES_FILE}
    paths = {key: str((out / name).absolute()) for key, name in files.items()}
    typer.echo(json.dumps({**paths, "row_count": summary.row_count, "corpus": summary.corpus}))
