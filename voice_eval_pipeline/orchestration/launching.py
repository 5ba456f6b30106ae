"""The persistent Dagster instance, and the two ways into it: `voice-eval materialize` and the UI."""

import json
import os
import socket
import sys
from collections.abc import Sequence
from functools import partial
from itertools import groupby
from pathlib import Path
from typing import Any

import dagster as dg

from voice_eval_pipeline.cluster import settings as cluster
from voice_eval_pipeline.errors import ExitCode, InvalidInput
from voice_eval_pipeline.languages import resolve_language
from voice_eval_pipeline.orchestration import tags
from voice_eval_pipeline.orchestration.alerts import notify
from voice_eval_pipeline.orchestration.graph import Outline, SuiteGraph
from voice_eval_pipeline.orchestration.outcomes import fail_dead_runs, outcome_of
from voice_eval_pipeline.orchestration.project import suite_definitions
from voice_eval_pipeline.orchestration.resources import RunResource
from voice_eval_pipeline.records.outcome import Outcome
from voice_eval_pipeline.reports.server import DEFAULT_PORT, URL_VARIABLE, serve_reports
from voice_eval_pipeline.steps.raw_stage_timings import Progress
from voice_eval_pipeline.steps.run import Run, find_store, open_store, resumption_note, stored_run
from voice_eval_pipeline.steps.suite_config import suite_config
from voice_eval_pipeline.store.batches import new_batch_id
from voice_eval_pipeline.store.files import write_atomically
from voice_eval_pipeline.store.outputs import VERDICT_FILES, Artifacts
from voice_eval_pipeline.store.workspace import SHIPPED, Workspace, suites_folder
from voice_eval_pipeline.suite.file import SuiteFile

# The command says how the run ended; Dagster's own account of it is in the UI.
QUIET: dict[str, object] = {"loggers": {"console": {"config": {"log_level": "CRITICAL"}}}}


def launch(
    path: Path, typed: Sequence[str], progress: Progress, *, resume: bool, retry_failed: bool
) -> tuple[Run | None, Outcome]:
    """`typed` are the languages to measure; none means all. There is no Run unless it reached its verdict."""
    try:
        checked = suite_config(path)
    except InvalidInput:
        Artifacts(find_store(Workspace.from_environment(), path).latest).discard(VERDICT_FILES)
        raise
    file, store = checked.file, open_store(checked.file)
    languages = _languages(file, typed)
    resumed = next(iter(store.dagster_batches(file.suite.mode)), None) if resume or retry_failed else None
    if resume or retry_failed:
        print(resumption_note(resumed, to_repair=retry_failed), file=sys.stderr)
    # A repair also covers the languages that were carried over.
    if resumed and not typed and not retry_failed:
        languages = resumed.asked_for(languages) or languages
    batch_id = resumed.id if resumed else new_batch_id()

    resources = dg.Definitions(resources={"runs": RunResource(progress=progress)})
    graph = SuiteGraph(file.path, Outline.of(file))
    job = dg.Definitions.merge(suite_definitions(graph), resources).resolve_job_def(graph.job_name)
    prepare_home()
    measured, config = False, QUIET | {"resources": {"runs": {"config": {"retry_failed": retry_failed}}}}
    with dg.DagsterInstance.get() as instance:
        fail_dead_runs(instance)
        _name_origin(instance, graph.job_name)
        for neighbours in _ranges(file, languages):
            run_tags = {tags.BY_COMMAND: "true", tags.BATCH: batch_id, tags.LANGUAGES: " ".join(languages)}
            result = job.execute_in_process(
                config, instance, raise_on_error=False, tags=run_tags | tags.language_range(neighbours)
            )
            failed = None if result.success else outcome_of(instance, result.run_id, file.key)
            steps = {event.step_key for event in result.all_events if event.is_step_start}
            measured |= f"{file.key}__reply_transcripts" in steps
            reached_verdict = f"{file.key}__verdict" in steps
            if failed and (not reached_verdict or failed.exit_code == ExitCode.INTERRUPTED):
                break
        batch = store.batch(batch_id)
        stored = batch.outcome() if batch and reached_verdict else None
        outcome = failed or stored
        assert outcome, "a run that succeeds has written its outcome"
        if measured and outcome.exit_code == ExitCode.REFUSED:
            # Exit code 2 promises that nothing was spent.
            outcome = Outcome(outcome.cause, ExitCode.INCOMPLETE, outcome.reasons)
        # The daemon may not be running, so its sensors leave this run's alert to the command.
        ended = outcome.exit_code != ExitCode.INTERRUPTED
        if ended and (problem := notify(instance, result.run_id, file.key, file.suite.automation, outcome)):
            print(f"Warning: {problem}", file=sys.stderr)
    return (stored_run(checked, batch) if batch and outcome == stored else None), outcome


def _name_origin(instance: dg.DagsterInstance, job_name: str) -> None:
    """Records the instance's new runs as the UI's own, or it could neither list nor re-execute them.

    `execute_in_process` has no option for this. The origin's classes are private, so it is given in the
    form in which Dagster stores it. The location's name is that in workspace.yaml.
    """
    location = {"__class__": "RegisteredRepositoryLocationOrigin", "location_name": "voice_eval"}
    repository = {
        "__class__": "ExternalRepositoryOrigin",
        "repository_location_origin": location,
        "repository_name": "__repository__",
    }
    origin = {
        "__class__": "ExternalPipelineOrigin",
        "external_repository_origin": repository,
        "pipeline_name": job_name,
    }
    stored: Any = dg.deserialize_value(json.dumps(origin))
    create = partial(instance.create_run_for_job, remote_job_origin=stored)
    instance.create_run_for_job = create  # type: ignore[method-assign]


def _languages(file: SuiteFile, typed: Sequence[str]) -> list[str]:
    try:
        wanted = {resolve_language(part) for each in typed for part in each.split(",")} or set(file.languages)
    except ValueError as error:
        raise InvalidInput("--language", str(error)) from None
    if absent := sorted(wanted - set(file.languages)):
        raise InvalidInput(
            "--language", f"the suite has no {', '.join(absent)}; it has {', '.join(file.languages)}"
        )
    return sorted(wanted)


def _ranges(file: SuiteFile, languages: Sequence[str]) -> list[list[str]]:
    """A Dagster run covers only partitions that stand next to each other."""
    return [list(codes) for wanted, codes in groupby(file.languages, languages.__contains__) if wanted]


def prepare_home() -> Path:
    """Sets the environment so that Dagster's own processes find the same home, suites and data."""
    if cluster.is_member():
        cluster.join()
    root = Workspace.from_environment().root
    if chosen := os.environ.get("DAGSTER_HOME"):
        home = Path(chosen).expanduser().resolve()
    elif isinstance(root, Path):
        home = root / "dagster"
    else:
        raise InvalidInput("DAGSTER_HOME", "is not set; with a remote data folder, set it to a local folder")
    if cluster.is_member():
        cluster.configure(home)
    elif not (home / "dagster.yaml").exists():
        own = Path("dagster.yaml")
        write_atomically(home / own, (own if own.exists() else SHIPPED / own).read_bytes())
    if not os.environ.get(URL_VARIABLE) and (served := home / "reports_url").exists():
        os.environ[URL_VARIABLE] = served.read_text()
    os.environ.update(DAGSTER_HOME=str(home), VOICE_EVAL_SUITES=str(suites_folder()))
    if isinstance(root, Path):
        os.environ["VOICE_EVAL_DATA"] = str(root)
    return home


def prepare_ui(port: int | None, ui_port: int) -> str:
    """Prepares the home and serves the reports. Returns the address that links to them start with."""
    chosen, home = os.environ.get(URL_VARIABLE), prepare_home()
    try:
        listener = socket.create_server(
            ("127.0.0.1", port or (DEFAULT_PORT if ui_port != DEFAULT_PORT else 0))
        )
    except OSError as error:
        if port:
            raise InvalidInput("--reports-port", f"{port} cannot be used: {error.strerror}") from None
        listener = socket.create_server(("127.0.0.1", 0))
    url = os.environ[URL_VARIABLE] = chosen or f"http://127.0.0.1:{listener.getsockname()[1]}"
    # For `materialize`, in another shell.
    write_atomically(home / "reports_url", url.encode())
    serve_reports(Workspace.from_environment().root, listener)
    return url
