"""`voice-eval import`."""

from pathlib import Path
from typing import Annotated

import typer


def import_(
    recordings: Annotated[
        list[Path], typer.Argument(help="Calls, each with an .srt, .vtt or .json transcript beside it.")
    ],
    out: Annotated[Path, typer.Option(help="The case table to write, a .csv file.")],
    channel: Annotated[
        int | None, typer.Option(min=0, help="The caller's channel, counted from 0. A mono file needs none.")
    ] = None,
    language: Annotated[
        str | None, typer.Option(help="What the caller speaks.", show_default="the suite's")
    ] = None,
    speaker: Annotated[str | None, typer.Option(help="Keep only the speaker that has this label.")] = None,
    conversations: Annotated[
        bool, typer.Option("--conversations", help="Write each call as one conversation.")
    ] = False,
    answers: Annotated[
        bool, typer.Option("--answers", help="Draft each call as a caller who answers what is asked.")
    ] = False,
    force: Annotated[bool, typer.Option("--force", help="Replace a table that is already there.")] = False,
) -> None:
    """Make cases from recorded calls and their timed transcripts. The table holds callers' words."""
    from voice_eval_pipeline.cli.terminal import print_json, say
    from voice_eval_pipeline.commands.importing import Caller, Form, import_calls
    from voice_eval_pipeline.errors import InvalidInput
    from voice_eval_pipeline.languages import names_either_script, resolve_language
    from voice_eval_pipeline.reports.display import counted

    try:
        code = resolve_language(language) if language else ""
    except ValueError as error:
        raise InvalidInput("--language", str(error)) from None
    # Its code would not say that Latin letters are right too.
    written = language.strip() if language and names_either_script(language) else code
    form: Form = "answers" if answers else "conversations" if conversations else "cases"
    done = import_calls(recordings, out, Caller(channel, speaker), written, form, force=force)
    turns = f" of {counted(done.turns, 'turn')}" if form != "cases" else ""
    say(
        *(f"Warning: {warning}" for warning in done.warnings),
        f"Wrote {counted(done.cases, 'case')}{turns} to {out}, "
        f"and passed over {counted(done.others, 'segment')} of other speakers.",
    )
    print_json({"cases": str(out.absolute()), "case_count": done.cases, "turn_count": done.turns})
