"""The commands. Each imports what it needs only when it runs, so `--help` is quick.

The list in `--help` shows the first sentence of each docstring, and cuts it off after about 60 characters.
"""

from typing import Annotated

import typer

import voice_eval_pipeline
from voice_eval_pipeline.cli import importing, orchestration, recordings, running, tables, workspace

app = typer.Typer(
    help="Is your voice agent less accurate, slower, dearer or less reliable in any Indian language?",
    epilog="Exit codes: 0 passed, 1 a gate failed, 2 refused, 3 incomplete, 130 interrupted.",
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)


def _show_version(asked: bool) -> None:
    if asked:
        typer.echo(f"voice-eval {voice_eval_pipeline.__version__}")
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[
        bool, typer.Option("--version", callback=_show_version, is_eager=True, help="Show the version.")
    ] = False,
) -> None:
    pass


for command in (
    workspace.init,
    importing.import_,
    running.plan,
    running.check,
    running.run,
    orchestration.materialize,
    orchestration.dev,
    orchestration.worker,
    orchestration.cluster,
    running.compare,
    tables.score,
    recordings.recordings,
    tables.judge,
    workspace.baseline,
    workspace.history,
    workspace.review,
    workspace.record,
    workspace.prune,
    workspace.schemas,
):
    app.command(command.__name__.removesuffix("_"))(command)
