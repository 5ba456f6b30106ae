"""`plan`, `run` and `compare`, none of which needs Dagster."""

from pathlib import Path
from typing import Annotated

import typer

from voice_eval_pipeline.errors import ExitCode

SuitePath = Annotated[Path, typer.Argument(metavar="SUITE", help="A suite file (YAML).")]
RetryFailed = Annotated[
    bool, typer.Option("--retry-failed", help="Repair the last run, paying only for its failed turns.")
]


def plan(suite: SuitePath) -> None:
    """Check a suite, and print what a run would do and at most cost. Spends nothing."""
    from voice_eval_pipeline.cli.terminal import print_json, say
    from voice_eval_pipeline.steps.budget_projection import budget_projection, guessable_text_warnings
    from voice_eval_pipeline.steps.suite_config import suite_config

    planned = budget_projection(checked := suite_config(suite))
    planned.warnings = [*planned.warnings, *guessable_text_warnings(checked)]
    print_json(planned, indent=2)
    for warning in planned.warnings:
        say(f"Warning: {warning}")


def run(
    suite: SuitePath,
    out: Annotated[Path, typer.Option(help="Folder for the report and the exports.")],
    mock_events: Annotated[
        Path | None, typer.Option(help="Replay this fixture in place of the agent.")
    ] = None,
    include_transcripts: Annotated[
        bool, typer.Option("--include-transcripts", help="Put callers' words in the artifacts.")
    ] = False,
    retain_audio: Annotated[bool, typer.Option("--retain-audio", help="Keep the spoken replies.")] = False,
    concurrency: Annotated[int | None, typer.Option(help="Turns at once; wins over the suite's.")] = None,
    retries: Annotated[int | None, typer.Option(help="Retries for a turn; wins over the suite's.")] = None,
    resume: Annotated[
        bool,
        typer.Option("--resume", help="Go on with the last run into --out, paying only for what is left."),
    ] = False,
    retry_failed: RetryFailed = False,
    case: Annotated[
        list[str] | None,
        typer.Option(metavar="ID", help="Only this case, outside history and baselines. Repeatable."),
    ] = None,
    tag: Annotated[list[str] | None, typer.Option(help="Only the cases with this tag, likewise.")] = None,
) -> None:
    """Measure a suite, and gate it against its limits and its baseline."""
    from voice_eval_pipeline.store.artifacts import Artifacts, earlier_report

    out, subset, resumed = out.resolve(), bool(case or tag), None
    try:
        from voice_eval_pipeline.cli.terminal import say, show_result, turn_progress
        from voice_eval_pipeline.commands.run import batch_to_resume, repair_note, run_whole, select_cases
        from voice_eval_pipeline.steps.run import Run, new_batch, resumption_note
        from voice_eval_pipeline.steps.suite_config import suite_config
        from voice_eval_pipeline.steps.suite_store import open_store
        from voice_eval_pipeline.store.batches import new_batch_id
        from voice_eval_pipeline.suite.loading import Overrides

        overrides = Overrides(mock_events, include_transcripts, retain_audio, concurrency, retries)
        checked = suite_config(suite, overrides)
        store = open_store(checked.file)
        if subset:
            checked = select_cases(checked, case or (), tag or ())
        if resume or retry_failed:
            resumed = batch_to_resume(checked.file, store, out, subset=subset, to_repair=retry_failed)
            say(repair_note(resumed) if retry_failed else resumption_note(resumed))
    finally:
        # However this run ends, no other run's verdict may be taken for its own.
        if resumed and (earlier := earlier_report(out)) and earlier.provenance.batch == resumed.id:
            Artifacts(out).discard_verdict()
        else:
            Artifacts(out).discard_earlier_run()
    batch = resumed or new_batch(checked.file, store, new_batch_id(), "run", str(out))
    batch.manifest.subset = subset
    try:
        with turn_progress() as progress:
            # A replay of another fixture says nothing about how the suite itself is doing.
            report, outcome = run_whole(
                Run(checked, batch, Artifacts(out)),
                progress,
                in_history=not mock_events,
                retry_failed=retry_failed,
            )
    except (KeyboardInterrupt, OSError) as stop:
        interrupted = isinstance(stop, KeyboardInterrupt)
        if not (interrupted or batch.has_begun):
            raise
        say(f"{'Interrupted' if interrupted else stop}. Finished turns are kept: run again with --resume.")
        raise typer.Exit(ExitCode.INTERRUPTED if interrupted else ExitCode.INCOMPLETE) from None
    show_result(report, outcome, out, batch.id)
    raise typer.Exit(outcome.exit_code)


def compare(
    baseline: Annotated[Path, typer.Argument(help="The earlier run's report.json, or its folder.")],
    candidate: Annotated[Path, typer.Argument(help="The later run's. Its suite sets the limits.")],
    out: Annotated[Path, typer.Option(help="Folder for the comparison's report.json and report.html.")],
) -> None:
    """Gate one report against another."""
    from voice_eval_pipeline.cli.terminal import print_json, say, show_table
    from voice_eval_pipeline.reports.gate_lines import gate_lines
    from voice_eval_pipeline.reports.reasons import failed_expectations, worsened
    from voice_eval_pipeline.steps.comparing import compare_files
    from voice_eval_pipeline.steps.reporting import REPORT_HTML, REPORT_JSON
    from voice_eval_pipeline.store.outputs import require_own_folder

    out = out.resolve()
    require_own_folder(out, "compare")
    compared, later = compare_files(baseline, candidate, out)
    rows = [[line.name, line.actual, line.limit, line.status] for line in gate_lines(compared.gates)]
    show_table(["Gate", "Change", "Limit", "Status"], rows)
    say(
        *(f"Warning: {warning}" for warning in compared.warnings),
        *worsened(compared),
        *(f"In the candidate, {line}" for line in failed_expectations(later.results)),
        f"Report: {out / REPORT_HTML}",
    )
    print_json({"report": str(out / REPORT_JSON), "gate_status": compared.gate_status})
    raise typer.Exit(ExitCode.GATE_FAILED if compared.gate_status == "failed" else ExitCode.PASSED)
