"""The commands. Each imports what it needs only when it runs, so `--help` is quick."""

import typer

from voice_eval_pipeline.cli import benchmark, judge, orchestration, scaffold, score, stored

app = typer.Typer(
    help="Is your voice agent less accurate, slower, dearer or less reliable in any Indian language?",
    epilog="Exit codes: 0 passed, 1 a gate failed, 2 refused, 3 incomplete, 130 interrupted.",
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
for command in (
    scaffold.init,
    benchmark.plan,
    benchmark.run,
    orchestration.materialize,
    orchestration.dev,
    orchestration.worker,
    orchestration.cluster,
    benchmark.compare,
    score.score,
    judge.judge,
    stored.baseline,
    stored.history,
    stored.record,
    stored.prune,
    scaffold.schemas,
):
    app.command()(command)
