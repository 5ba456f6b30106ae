"""The commands that run a suite: `plan`, `run` and `compare`, and those that do it through Dagster."""

import os
import signal
import sys
from contextlib import suppress
from pathlib import Path
from typing import Annotated

import typer

from voice_eval_pipeline.cli.terminal import print_json, say, show_result, show_table, turn_progress
from voice_eval_pipeline.errors import ExitCode

SuitePath = Annotated[Path, typer.Argument(metavar="SUITE", help="A suite file (YAML).")]
RetryFailed = Annotated[
    bool, typer.Option("--retry-failed", help="Repair the last run, paying only for its failed turns.")
]


def plan(suite: SuitePath) -> None:
    """Check a suite, and print what a run would do and at most cost. Spends nothing."""
    from voice_eval_pipeline.steps.budget_projection import budget_projection
    from voice_eval_pipeline.steps.suite_config import suite_config

    planned = budget_projection(suite_config(suite))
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
        # However this run ends, no other run's verdict may be taken for its own.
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


def materialize(
    suite: SuitePath,
    language: Annotated[
        list[str] | None,
        typer.Option(
            metavar="CODE", help="Measure this language alone, and carry the others over. Repeatable."
        ),
    ] = None,
    resume: Annotated[
        bool, typer.Option("--resume", help="Go on with the last run, paying only for what is left.")
    ] = False,
    retry_failed: RetryFailed = False,
) -> None:
    """Run a suite's Dagster job in the instance that the UI shows."""
    from voice_eval_pipeline.orchestration.launching import launch
    from voice_eval_pipeline.steps.report import stored_report

    with turn_progress() as progress:
        run, outcome = launch(suite, language or [], progress, resume=resume, retry_failed=retry_failed)
    if outcome.exit_code == ExitCode.INTERRUPTED:
        say("Interrupted. Finished turns are kept: run again with --resume.")
    elif run is None:
        say(*outcome.reasons)
    else:
        report = stored_report(run)
        folder = run.batch.artifacts if run.batch.is_superseded else run.batch.store.latest
        show_result(report, outcome, folder, run.batch.id)
    raise typer.Exit(outcome.exit_code)


def dev(
    port: Annotated[int, typer.Option(min=1, max=65535, help="The UI's port.")] = 3000,
    reports_port: Annotated[
        int | None,
        typer.Option(min=1, max=65535, help="The reports' port.", show_default="3100, if it is free"),
    ] = None,
) -> None:
    """Serve the Dagster UI and the reports on loopback, with the daemon that runs schedules and sensors."""
    from voice_eval_pipeline.orchestration.launching import prepare_ui
    from voice_eval_pipeline.orchestration.webserver import run_dagster_dev
    from voice_eval_pipeline.store.workspace import SHIPPED

    say(f"Links to reports start with {prepare_ui(reports_port, port)}")
    own = Path("workspace.yaml")
    workspace = own if own.exists() else SHIPPED / own
    # The UI has no login, so it is never offered to the network.
    options = ["--workspace", str(workspace), "--host", "127.0.0.1", "--port", str(port)]
    # A script's background job ignores SIGINT, and Dagster would then ignore SIGTERM too.
    if signal.getsignal(signal.SIGINT) is signal.SIG_IGN:
        signal.signal(signal.SIGINT, signal.default_int_handler)
    # In this process, which goes on serving the reports.
    run_dagster_dev(options)


def worker() -> None:
    """Execute a cluster's runs on this machine, one at a time."""
    from voice_eval_pipeline.cluster.settings import broker_url
    from voice_eval_pipeline.orchestration.launching import prepare_home

    broker_url()
    prepare_home()
    celery = [sys.executable, "-P", "-m", "celery", "--app", "voice_eval_pipeline.cluster.worker"]
    options = [
        "--hostname",
        f"{os.getpid()}@%h",
        "--loglevel",
        "INFO",
        "--without-mingle",
        "--without-gossip",
    ]
    os.execv(sys.executable, [*celery, "worker", *options])


def cluster(
    workers: Annotated[int, typer.Option(min=1, max=16, help="How many runs go on at once.")] = 2,
    port: Annotated[int, typer.Option(min=1, max=65535, help="The UI's port.")] = 3000,
    folder: Annotated[Path, typer.Option(help="Where its databases, bucket and logs stay.")] = Path(
        ".cluster"
    ),
) -> None:
    """Start Postgres, Redis, an S3 bucket, workers and the UI on loopback, until Ctrl-C."""
    from voice_eval_pipeline.cluster.local import local_cluster

    folder, url = folder.resolve(), f"http://127.0.0.1:{port}"
    say(f"Starting the cluster in {folder}.")
    with local_cluster(folder, workers, port) as running:
        say(f"The UI is at {url}. Reports appear in {folder / 'bucket'}. Ctrl-C stops everything.")
        pids = [each.process.pid for each in running.workers]
        print_json({"ui": url, "environment": str(running.environment_file), "workers": pids})
        with suppress(KeyboardInterrupt):
            running.watch()
        say("Stopping. Finished turns are kept.")
