"""The commands that set up a workspace, and those that work on the runs stored in it."""

import json
import sys
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from voice_eval_pipeline.cli.running import SuitePath
from voice_eval_pipeline.cli.terminal import print_json, say, show_table
from voice_eval_pipeline.errors import ExitCode, InvalidInput

if TYPE_CHECKING:
    from voice_eval_pipeline.store.batches import SuiteStore
    from voice_eval_pipeline.suite.file import SuiteFile

MAX_RUNS_SHOWN = 30
# Patterns under the shipped folder.
STARTER_FILES = ("workspace.yaml", "dagster.yaml", "data/.gitignore", "suites/*.yaml", "suites/demo/**/*")


def init(folder: Annotated[Path, typer.Argument(help="Where the workspace goes.")] = Path()) -> None:
    """Start a workspace with the example suites. Overwrites nothing."""
    from voice_eval_pipeline.reports.documents import schema_files
    from voice_eval_pipeline.store.files import write_atomically
    from voice_eval_pipeline.store.workspace import SHIPPED

    shipped = (path for pattern in STARTER_FILES for path in sorted(SHIPPED.glob(pattern)) if path.is_file())
    files = {path.relative_to(SHIPPED).as_posix(): path.read_bytes() for path in shipped}
    files["docs/schemas/suite.schema.json"] = schema_files()["suite.schema.json"]
    if (folder / "data").is_dir() and any((folder / "data").iterdir()):
        # It would hide a user's own files from git. The private folder ignores itself.
        del files["data/.gitignore"]
    kept = [name for name in files if (folder / name).exists() or (folder / name).is_symlink()]
    created = [name for name in files if name not in kept]
    for name in created:
        write_atomically(folder / name, files[name])
    say(
        f"Created {len(created)} files in {folder.resolve()}, and left {len(kept)} that were there.",
        "Next, in that folder: voice-eval materialize suites/demo.yaml",
    )
    print_json({"created": created, "kept": kept})


def schemas(out: Annotated[Path, typer.Option(help="Folder for the schemas.")]) -> None:
    """Write JSON Schemas of suites, fixtures, plans and reports."""
    from voice_eval_pipeline.reports.documents import schema_files
    from voice_eval_pipeline.store.files import write_atomically

    files = schema_files()
    for name, content in files.items():
        # Version control changes these files too, so an earlier schema is recognised by what it describes.
        if (out / name).exists() and _described(out.joinpath(name).read_bytes()) != _described(content):
            raise InvalidInput("--out", f"would overwrite {out / name}, which is not this schema; remove it")
    for name, content in files.items():
        write_atomically(out / name, content)
    print_json({"schemas": [str(out.absolute() / name) for name in files]})


def _described(schema: bytes) -> object:
    """The name of the type that a JSON Schema describes, or None if this is not a schema."""
    with suppress(ValueError, AttributeError):
        document = json.loads(schema)
        return document.get("$ref") or document.get("title")
    return None


def baseline(
    suite: SuitePath,
    promote: Annotated[
        str | None,
        typer.Option(metavar="RUN", help="The new baseline: `latest`, a run's id, or a report.json."),
    ] = None,
) -> None:
    """Show or set the run that a suite is compared with."""
    from voice_eval_pipeline.metrics.figures import headline_figures
    from voice_eval_pipeline.reports.display import short_label, show, show_time
    from voice_eval_pipeline.steps import baselines

    file, store = _open(suite)
    mode = file.suite.mode
    report = (
        baselines.promote(file, store, store.batch_id(promote))
        if promote
        else baselines.read_baseline(store, mode)
    )
    if report is None:
        say(f"{file.key} has no {mode} baseline. Review a run, then add --promote latest.")
        print_json({"baseline": None, "run": None})
        return
    cohort = report.aggregates.suite
    say(f"The baseline of {file.key} is the {mode} run of {show_time(report.created_at)}.")
    rows = [[short_label(each.label), show(each.of(cohort), each.unit)] for each in headline_figures(cohort)]
    show_table(["Figure", "Value"], rows)
    for warning in report.warnings:
        say(f"Warning: {warning}")
    run = report.provenance.batch if report.provenance else None
    print_json({"baseline": str(store.baseline_path(mode)), "run": run})


def history(suite: SuitePath) -> None:
    """List a suite's runs, and draw its trend pages."""
    from voice_eval_pipeline.reports.display import outcome_title
    from voice_eval_pipeline.steps.history import draw_trends

    file, store = _open(suite)
    runs, rows = [], []
    for batch in store.batches(file.suite.mode):
        outcome, origin = batch.outcome(), batch.manifest.origin
        cause = outcome.cause if outcome else "unfinished"
        runs.append({"run": batch.id, "started_by": origin, "outcome": cause})
        rows.append([batch.id, origin, outcome_title(outcome) if outcome and cause == "passed" else cause])
    trends = {cohort: str(page) for cohort, page in draw_trends(file, store).items()}
    show_table(["Run", "Started by", "Outcome"], rows[:MAX_RUNS_SHOWN])
    say(f"Trend: {trends['suite']}" if trends else f"{file.key} has no history yet.")
    print_json({"runs": runs, "table": str(store.history), "trends": trends})


def review(
    suite: SuitePath,
    run: Annotated[str, typer.Argument(help="`latest` or a run's id.")] = "latest",
    case: Annotated[
        list[str] | None, typer.Option(metavar="ID", help="Show this case, however it did. Repeatable.")
    ] = None,
) -> None:
    """Hear and read a run's worst conversations. It writes a private page, and measures nothing."""
    from voice_eval_pipeline.commands.review import local_copy
    from voice_eval_pipeline.commands.review import review as write_review
    from voice_eval_pipeline.reports.display import counted

    file, store = _open(suite)
    written = write_review(file, store, store.batch_id(run), case or ())
    found = f"{counted(written.conversations, 'conversation')} of {written.run} to review"
    print_json({"review": str(written.page), "run": written.run, "turns": written.turns})
    if isinstance(written.page, Path):
        say(f"{found}: {written.page.as_uri()}")
    elif sys.stdin.isatty():
        with local_copy(written.page) as page:
            say(f"{found}: {page.as_uri()}", "Press Enter when you have finished, and this copy is removed.")
            sys.stdin.readline()
    else:
        say(f"{found}, in {written.page}. Run this in a terminal for a copy that a browser can open.")


def record(
    suite: SuitePath,
    out: Annotated[Path, typer.Option(help="The fixture to write, for --mock-events.")],
    run: Annotated[str, typer.Option(help="`latest` or a run's id.")] = "latest",
    include_transcripts: Annotated[
        bool, typer.Option("--include-transcripts", help="Put callers' words and the replies in the fixture.")
    ] = False,
) -> None:
    """Save a run as a fixture, to replay it at no cost."""
    from voice_eval_pipeline.commands.record import record_fixture
    from voice_eval_pipeline.steps.baselines import find_batch
    from voice_eval_pipeline.steps.run import open_store, stored_run
    from voice_eval_pipeline.steps.suite_config import suite_config
    from voice_eval_pipeline.store.outputs import OwnFiles

    checked = suite_config(suite)
    if out.suffix.lower() != ".json":
        raise InvalidInput("--out", "is the fixture's own name; end it in .json")
    store = open_store(checked.file)
    batch = find_batch(store, checked.file.suite.mode, store.batch_id(run))
    with OwnFiles(out.parent, "record").writing(out.name):
        turns = record_fixture(stored_run(checked, batch), out, include_text=include_transcripts)
    print_json({"fixture": str(out.absolute()), "run": batch.id, "turns": turns})


def prune(
    suites: Annotated[
        list[Path] | None, typer.Argument(metavar="[SUITE]...", help="By default, all in the suites folder.")
    ] = None,
) -> None:
    """Remove private text and runs that are past their retention. Baselines and history stay."""
    from voice_eval_pipeline.commands import prune as pruning
    from voice_eval_pipeline.store.workspace import Workspace, suites_folder
    from voice_eval_pipeline.suite.file import suite_paths
    from voice_eval_pipeline.suite.loading import load_suite

    files, paths = [], suites or suite_paths(suites_folder())
    for path in paths:
        try:
            files.append(load_suite(path))
        except InvalidInput as error:
            # Go on, since private text must expire even when a suite is broken.
            say(f"Its runs are left alone: {error}")
    print_json(pruning.prune(Workspace.from_environment(), files))
    raise typer.Exit(ExitCode.PASSED if len(files) == len(paths) else ExitCode.REFUSED)


def _open(suite: Path) -> tuple["SuiteFile", "SuiteStore"]:
    from voice_eval_pipeline.steps.run import open_store
    from voice_eval_pipeline.suite.loading import load_suite

    file = load_suite(suite)
    return file, open_store(file)
