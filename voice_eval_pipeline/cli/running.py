"""The commands that measure a suite without Dagster: `plan`, `check`, `run` and `compare`."""

from pathlib import Path
from typing import Annotated

import typer

from voice_eval_pipeline.cli.terminal import print_json, say, show_result, show_table, turn_progress
from voice_eval_pipeline.errors import HOW_TO_RESUME, ExitCode

SuitePath = Annotated[Path, typer.Argument(metavar="SUITE", help="A suite file (YAML).")]
Resume = Annotated[bool, typer.Option("--resume", help="Finish the last run, paying only for what is left.")]
RetryFailed = Annotated[
    bool, typer.Option("--retry-failed", help="Repair the last run, paying only for its failed turns.")
]


def plan(suite: SuitePath) -> None:
    """Check a suite, and show what a run would cost. Spends nothing."""
    from voice_eval_pipeline.steps.budget_projection import budget_projection
    from voice_eval_pipeline.steps.suite_config import suite_config

    planned = budget_projection(suite_config(suite))
    print_json(planned, indent=2)
    for warning in planned.warnings:
        say(f"Warning: {warning}")


def check(
    suite: SuitePath,
    include_transcripts: Annotated[
        bool,
        typer.Option("--include-transcripts", help="Show vendors' own errors, which may quote a caller."),
    ] = False,
) -> None:
    """Try one short turn, and say what works and what to fix. Each stage or agent is tried alone."""
    from voice_eval_pipeline.commands.check import probe_agent
    from voice_eval_pipeline.steps.suite_config import suite_config
    from voice_eval_pipeline.store.workspace import Workspace
    from voice_eval_pipeline.suite.loading import Overrides

    checked, findings = suite_config(suite, Overrides(include_transcripts=include_transcripts)), []
    for warning in checked.warnings:
        say(f"Warning: {warning}")
    for finding in probe_agent(checked, Workspace.from_environment()):
        findings.append(finding)
        quoted = finding.detail and f"it said: {finding.detail!r}"
        lines = (f"       {line}" for line in (finding.problem, quoted, finding.fix, *finding.notes) if line)
        say(f"{'FAILS' if finding.problem else 'works'}  {finding.name}", *lines)
    mode, spent_inr = checked.file.suite.mode, round(sum(finding.spent_inr for finding in findings), 6)
    working = sum(not finding.problem for finding in findings)
    paid = f"₹{spent_inr:,.2f} was spent" if mode == "live" else "this was the simulator, and no vendor"
    say(f"{working} of {len(findings)} work; {paid}.")
    print_json({"mode": mode, "works": working == len(findings), "spent_inr": spent_inr, "checks": findings})
    if working < len(findings):
        raise typer.Exit(ExitCode.INCOMPLETE if any(each.tried for each in findings) else ExitCode.REFUSED)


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
    concurrency: Annotated[int | None, typer.Option(help="Overrides execution.concurrency.")] = None,
    retries: Annotated[int | None, typer.Option(help="Overrides execution.retries.")] = None,
    resume: Resume = False,
    retry_failed: RetryFailed = False,
    case: Annotated[
        list[str] | None,
        typer.Option(metavar="ID", help="Run only this case, outside the history and baseline. Repeatable."),
    ] = None,
    tag: Annotated[list[str] | None, typer.Option(metavar="NAME", help="Like --case, but by tag.")] = None,
) -> None:
    """Measure a suite against its limits and its baseline."""
    from voice_eval_pipeline.suite.yaml_reader import read_ahead

    # The imports below take a second, in which another core can parse the suite.
    read_ahead(suite)
    from voice_eval_pipeline.store.outputs import VERDICT_FILES, Artifacts, earlier_report

    out, subset, resumed = out.resolve(), bool(case or tag), None
    try:
        from voice_eval_pipeline.commands.run import batch_to_resume, run_whole, select_cases
        from voice_eval_pipeline.steps.run import Run, new_batch, open_store, resumption_note
        from voice_eval_pipeline.steps.suite_config import suite_config
        from voice_eval_pipeline.store.batches import new_batch_id
        from voice_eval_pipeline.suite.loading import Overrides

        overrides = Overrides(mock_events, include_transcripts, retain_audio, concurrency, retries)
        checked = suite_config(suite, overrides)
        store = open_store(checked.file)
        if subset:
            checked = select_cases(checked, case or (), tag or ())
        if resume or retry_failed:
            resumed = batch_to_resume(checked.file, store, out, subset=subset, to_repair=retry_failed)
            say(resumption_note(resumed, to_repair=retry_failed))
    finally:
        # Even a refused run removes the earlier verdict, which a CI job would otherwise read as this run's.
        if resumed and (earlier := earlier_report(out)) and earlier.provenance.batch == resumed.id:
            Artifacts.of_user(out).discard(VERDICT_FILES)
        else:
            Artifacts.of_user(out).clear()
    batch = resumed or new_batch(checked.file, store, new_batch_id(), "run", str(out))
    batch.manifest.subset = subset
    try:
        with turn_progress() as progress:
            started = Run(checked, batch, Artifacts.of_user(out), in_history=not mock_events)
            report, outcome = run_whole(started, progress, retry_failed=retry_failed)
    except (KeyboardInterrupt, OSError) as stop:
        interrupted = isinstance(stop, KeyboardInterrupt)
        if not (interrupted or batch.has_begun):
            raise
        say(f"{'Interrupted' if interrupted else stop}. {HOW_TO_RESUME}")
        raise typer.Exit(ExitCode.INTERRUPTED if interrupted else ExitCode.INCOMPLETE) from None
    show_result(report, outcome, out, batch.id)
    raise typer.Exit(outcome.exit_code)


def compare(
    baseline: Annotated[Path, typer.Argument(help="The earlier run's report.json, or its folder.")],
    candidate: Annotated[Path, typer.Argument(help="The later run's. Its suite sets the limits.")],
    out: Annotated[Path, typer.Option(help="Folder for the comparison's report.json and report.html.")],
) -> None:
    """Say whether one run's report is worse than another's."""
    from voice_eval_pipeline.commands.run import compare_files
    from voice_eval_pipeline.reports.gate_lines import gate_lines
    from voice_eval_pipeline.reports.reasons import failed_expectations, worsened
    from voice_eval_pipeline.store.outputs import REPORT_HTML, REPORT_JSON

    out = out.resolve()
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
