"""`voice-eval recordings`."""

from pathlib import Path
from typing import Annotated

import typer

from voice_eval_pipeline.cli.terminal import print_json, say
from voice_eval_pipeline.errors import ExitCode


def recordings(
    paths: Annotated[list[Path], typer.Argument(help="Two-channel recordings, or folders of them.")],
    caller_channel: Annotated[int, typer.Option(min=0, max=1, help="The caller's channel: 0 left, 1 right.")],
    out: Annotated[Path, typer.Option(help="Folder for report.json, report.html and calls.csv.")],
) -> None:
    """Time the waits and interruptions in recorded calls. Needs no key and no transcript."""
    from voice_eval_pipeline.commands.recordings import report_recordings
    from voice_eval_pipeline.metrics.figures import FIGURES
    from voice_eval_pipeline.reports.display import counted, short_label, show, show_interval
    from voice_eval_pipeline.store.outputs import REPORT_HTML, REPORT_JSON

    summary = report_recordings(paths, caller_channel, out)
    say(f"Measured {counted(summary.turn_count, 'turn')} in {counted(summary.call_count, 'call')}.")
    for name, estimate in summary.figures.items():
        label, unit = short_label(FIGURES[name].label), FIGURES[name].unit
        value, turns = show(estimate.value, unit), counted(estimate.sample_count, "turn")
        say(f"  {label:<28}{value:>10}{turns:>14}  {show_interval(estimate.interval, unit)}".rstrip())
    for flag, count in summary.unknown_counts.items():
        turns = counted(count, "turn")
        say(f"  Unknown from sound alone: {flag} in {turns} with a brief word over the agent.")
    say(*(f"Warning: {warning}" for warning in summary.warnings), f"Report: {out / REPORT_HTML}")
    figures = {name: estimate.value for name, estimate in summary.figures.items()}
    report = str((out / REPORT_JSON).absolute())
    print_json({"report": report, "call_count": summary.call_count, "figures": figures})
    if summary.unreadable_count:
        raise typer.Exit(ExitCode.INCOMPLETE)
